package rollup

import (
	"bytes"
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/aggregate"
	"github.com/kalends/kalends/internal/archive"
	"github.com/kalends/kalends/internal/bucket"
	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/frame"
	"github.com/kalends/kalends/internal/postgres"
	"github.com/kalends/kalends/internal/schema"
	"github.com/kalends/kalends/internal/segment"
)

type change = db.KalendsChange

// regionOf returns all that some changes cover.
func regionOf(changes []change) frame.Region {
	var regions []frame.Region
	for len(changes) > 0 {
		// A steady sender's changes all list the same entities.
		entities, spans := changes[0].Entities, []chrono.Span(nil)
		for ; len(changes) > 0 && bytes.Equal(changes[0].Entities, entities); changes = changes[1:] {
			spans = append(spans, changes[0].Spans...)
		}
		// A list that cannot be read stands for all entities, which is never too few.
		regions = append(regions, frame.RegionOf(segment.UnpackKeys(entities), spans...))
	}
	return frame.UnionOf(regions...)
}

func idsOf(changes []change) []int64 {
	ids := make([]int64, len(changes))
	for i, c := range changes {
		ids[i] = c.ID
	}
	return ids
}

const (
	// widenBatch is how many new changes are widened together.
	widenBatch = 2000
	// maxWidened is how many widened changes may pile up, behind a freeze for one, before all are folded together.
	maxWidened = 512
)

// lookWidened is look, after widening the changes that were new at the call.
func (s *Service) lookWidened(ctx context.Context, name string) (a *schema.Archive, v view, err error) {
	err = again(func() error {
		if a, v, err = s.look(ctx, name, false); err != nil || v.standings[a.ID].Fresh == 0 {
			return err
		}
		for left := v.standings[a.ID].Fresh; left > 0 && err == nil; left -= widenBatch {
			if err = s.widen(ctx, a, v); err == nil {
				a, v, err = s.look(ctx, name, false)
			}
		}
		return err
	})
	return a, v, err
}

// widen replaces new changes by the buckets that they reach. It must be durable, as those
// buckets may be stored by several runs, or lie in the future.
//
// What is not due yet is folded into the earlier changes for that time, so a steady sender leaves a
// few rows, not one for each write. What is due stays apart, so that sync can tell old work from new.
func (s *Service) widen(ctx context.Context, a *schema.Archive, v view) error {
	fresh, err := s.q.ListNewChanges(ctx, a.ID, widenBatch)
	if err != nil || len(fresh) == 0 {
		return err
	}
	written := regionOf(fresh)
	reached, err := s.reach(ctx, a, written)
	if err != nil {
		return err
	}
	folding := chrono.Set{chrono.Since(dueEdge(a.Rollup, v.now))}
	if v.standings[a.ID].Widened > maxWidened {
		folding = chrono.Set{chrono.Always}
	}
	return postgres.InTx(ctx, s.pool, func(q *db.Queries, _ pgx.Tx) error {
		heads, err := q.TakeCommits(ctx, db.TakeCommitsParams{Ids: []int64{a.ID}})
		if err != nil {
			return err
		}
		if len(heads) == 0 {
			return errOvertaken
		}
		if !written.Others.Empty() {
			// "All entities" was resolved from the stored rows, so no run may add any that it did not see.
			if heads[0].LastCommit != v.standings[a.ID].LastCommit+1 {
				return errOvertaken
			}
			if err := logReplacement(ctx, q, heads[0], chrono.Set{chrono.Always}); err != nil {
				return err
			}
		}
		if found, err := q.SubtractChanges(ctx, idsOf(fresh), chrono.Set{chrono.Always}); err != nil {
			return err
		} else if found < int64(len(fresh)) {
			return errOvertaken
		}
		return storeWidened(ctx, q, fresh[0], reached, folding)
	})
}

// storeWidened stores the reach of changes, of which oldest is the first.
func storeWidened(ctx context.Context, q *db.Queries, oldest change, reached frame.Region, folding chrono.Set) error {
	var rows []db.InsertWidenedChangesParams
	add := func(region frame.Region, origin int64, recorded chrono.Time) {
		for _, group := range region.Groups() {
			rows = append(rows, db.InsertWidenedChangesParams{
				RollupID: oldest.RollupID, Entities: segment.PackKeys(group.Entities), Spans: group.Times, Origin: &origin, RecordedAt: recorded,
			})
		}
	}
	add(reached.Within(folding.Complement()), oldest.ID, oldest.RecordedAt)
	if later := reached.Within(folding); !later.Empty() {
		earlier, err := q.ListWidenedChanges(ctx, oldest.RollupID, folding)
		if err != nil {
			return err
		}
		if _, err := q.SubtractChanges(ctx, idsOf(earlier), folding); err != nil {
			return err
		}
		origin, recorded := oldest.ID, oldest.RecordedAt
		for _, c := range earlier {
			origin, recorded = min(origin, *c.Origin), min(recorded, c.RecordedAt)
		}
		add(later.Union(regionOf(earlier).Within(folding)), origin, recorded)
	}
	if len(rows) == 0 {
		return nil
	}
	_, err := q.InsertWidenedChanges(ctx, rows)
	return err
}

// reach returns the buckets of a rollup that changes to a region of its sources can alter. They are finite.
func (s *Service) reach(ctx context.Context, a *schema.Archive, written frame.Region) (frame.Region, error) {
	written, err := s.finite(ctx, a, written)
	if err != nil {
		return frame.Region{}, err
	}
	var reached frame.Region
	for _, source := range a.Rollup.Sources {
		part := written
		if source.Archive.Rollup == nil && a.Rollup.Plan.LooksAround() {
			if part, err = s.reachAround(ctx, a, source.Archive, written); err != nil {
				return frame.Region{}, err
			}
		}
		reached = reached.Union(part.Map(a.Rollup.Grid.CoverSet).Within(chrono.Set{source.Span}))
	}
	return reached.Within(Wanted(a.Rollup)), nil
}

// finite cuts a region's missing bounds to the time in which a rollup has rows, or could get them.
func (s *Service) finite(ctx context.Context, a *schema.Archive, region frame.Region) (frame.Region, error) {
	if hull := region.Times().Hull(); hull.From.Finite() && hull.To.Finite() {
		return region, nil
	}
	extent, err := s.extent(ctx, a)
	return region.Map(func(set chrono.Set) chrono.Set {
		var bounded chrono.Set
		for _, span := range set {
			if !span.From.Finite() || !span.To.Finite() {
				span = span.Intersect(extent)
			}
			bounded = bounded.Extend(span)
		}
		return bounded
	}), err
}

// extent returns the buckets in which a rollup has rows, or its sources' stored rows give it any.
func (s *Service) extent(ctx context.Context, a *schema.Archive) (chrono.Span, error) {
	extent, err := s.store.Span(ctx, a)
	for _, source := range a.Rollup.Sources {
		if err != nil {
			break
		}
		var span chrono.Span
		if span, err = s.store.Span(ctx, source.Archive); !span.Empty() && source.Archive.Rollup == nil && a.Rollup.Plan.Carries() {
			span.To = span.To.Add(a.Rollup.Plan.CarryLookback)
		}
		extent = extent.Hull(span)
	}
	return a.Rollup.Grid.Cover(extent), err
}

// reachAround widens changes to raw rows: forward for carry, and to the readings on each side for counters.
func (s *Service) reachAround(ctx context.Context, a, source *schema.Archive, written frame.Region) (frame.Region, error) {
	plan, grid := a.Rollup.Plan, a.Rollup.Grid
	written, err := s.listed(ctx, written, plan, source, a) // a deleted entity is known only to the rollup
	if err != nil {
		return frame.Region{}, err
	}
	written = written.Map(func(set chrono.Set) chrono.Set {
		var joined chrono.Set
		for _, buckets := range grid.CoverSet(set) {
			joined = joined.Extend(set.Clip(buckets).Hull())
		}
		return joined.Coarsen(archive.MaxSpans)
	})
	// Rounding the end of a carry that lies ahead lets most entities share one change.
	now, ahead := s.clock(), bucket.Grid{Size: bucket.Size{Fixed: max(plan.CarryLookback/16, grid.Size.Length())}}
	var parts []frame.Region
	for _, layer := range layers(written) {
		earlier, later, err := s.around(ctx, source, plan, layer, true)
		if err != nil {
			return frame.Region{}, err
		}
		var part frame.Region
		for i, entity := range layer.Entities {
			edges := layer.Sets[i][0]
			span := reached(edges, earlier[entity], later[entity], (*aggregate.Probe).Reach)
			if span.To > max(now, edges.To) && plan.Carries() {
				span.To = ahead.Ceil(span.To)
			}
			part.Put(entity, chrono.Set{span})
		}
		parts = append(parts, part)
	}
	return frame.UnionOf(parts...), nil
}

// reached widens a changed span by what the probes of its two sides have found.
func reached(changed chrono.Span, earlier, later []aggregate.Probe, reach func(*aggregate.Probe, chrono.Time) chrono.Time) chrono.Span {
	span := changed
	for i := range earlier {
		span.From = min(span.From, reach(&earlier[i], changed.From))
	}
	for i := range later {
		span.To = max(span.To, reach(&later[i], changed.To))
	}
	return span
}
