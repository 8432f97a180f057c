package archive

import (
	"context"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/fault"
	"github.com/kalends/kalends/internal/frame"
	"github.com/kalends/kalends/internal/segment"
)

// Head is an archive's row, as a commit holds it locked.
type Head = db.TakeCommitsRow

// parcel is what one commit brings to one archive.
type parcel struct {
	*draft
	// changed is what the archive's dependents have to take in.
	changed frame.Region
	// checked is the last cut of retention that the rows were held against.
	checked int64
}

// commit is the last step of every write. It locks the archives' rows, so its commit numbers are
// in the order of commits, and the dependents that it reads next are all that there are.
func commit(ctx context.Context, q *db.Queries, parcels ...parcel) (map[int64]Head, error) {
	ids, touched := make([]int64, len(parcels)), make([]chrono.Time, len(parcels))
	for i, p := range parcels {
		if ids[i], touched[i] = p.archive.ID, chrono.Max; !p.changed.Empty() {
			touched[i] = p.changed.Times().Hull().From
		}
	}
	locked, err := q.TakeCommits(ctx, ids, touched)
	if err != nil {
		return nil, err
	}
	heads := make(map[int64]Head, len(locked))
	for _, head := range locked {
		heads[head.ID] = head
	}
	var segments []row
	for _, p := range parcels {
		head, live := heads[p.archive.ID]
		if !live {
			return nil, fault.NotFound.Errorf("%q was deleted", p.archive.Name)
		}
		if err := p.checkSeals(ctx, q, head); err != nil {
			return nil, err
		}
		inline, err := p.publish(ctx, q, head.LastCommit)
		if err != nil {
			return nil, err
		}
		segments = append(segments, inline...)
	}
	if err := insert(ctx, q, segments); err != nil {
		return nil, err
	}
	return heads, recordChanges(ctx, q, ids, parcels)
}

func insert(ctx context.Context, q *db.Queries, segments []row) (err error) {
	if len(segments) > 0 {
		_, err = q.InsertSegments(ctx, segments)
	}
	return err
}

func recordChanges(ctx context.Context, q *db.Queries, ids []int64, parcels []parcel) error {
	readers, err := q.ListReaders(ctx, ids)
	if err != nil {
		return err
	}
	rollups := map[int64][]int64{}
	for _, reader := range readers {
		rollups[reader.SourceID] = append(rollups[reader.SourceID], reader.RollupID)
	}
	var changes []db.InsertChangesParams
	for _, p := range parcels {
		if len(rollups[p.archive.ID]) == 0 {
			continue
		}
		for _, group := range changeGroups(p.changed) {
			entities := segment.PackKeys(group.Entities)
			for _, id := range rollups[p.archive.ID] {
				changes = append(changes, db.InsertChangesParams{RollupID: id, Entities: entities, Spans: group.Times})
			}
		}
	}
	if len(changes) > 0 {
		_, err = q.InsertChanges(ctx, changes)
	}
	return err
}
