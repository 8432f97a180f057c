package rollup

import (
	"context"
	"time"

	"github.com/kalends/kalends/internal/core/bucket"
	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/service/archive"
)

// Coverage is where a rollup stands, over time.
type Coverage struct {
	// First is the rollup's start, or else the time of its source's first row. It is chrono.Max if there is neither.
	First chrono.Time
	// Due is the end of the last bucket whose lag has passed.
	Due chrono.Time
	// Active is the time from the first bucket to Due.
	Active chrono.Span
	// Done is stored and current, or frozen. It includes the time before the first bucket.
	Done chrono.Set
	// Uncomputed was frozen before it was computed. It is not Done.
	Uncomputed chrono.Set
	// Behind is due, and has changes that the rollup has not taken in.
	Behind chrono.Set
	// Blocked is due, but a source rollup has not been computed over it.
	Blocked chrono.Set
	// Blocking lies before the first bucket, and holds up the rollups above until it has been computed. A deleted first row leaves such time.
	Blocking chrono.Set
	// Filled is the hours, days or months, by the size of the buckets, that hold rows.
	Filled chrono.Set
	// Revision grows with every change to a definition in the chain.
	Revision int64
	// HasPast is set if the chain has horizons or missing time.
	HasPast bool
}

// Coverage reads a rollup's coverage in one query, or two if it is frozen.
func (s *Service) Coverage(ctx context.Context, name string) (Coverage, error) {
	a, v, err := s.look(ctx, name, true)
	if err != nil {
		return Coverage{}, err
	}
	c := Coverage{First: v.start(a), Due: v.edge(a), Filled: v.of[a.ID].Filled}
	for _, level := range v.of {
		c.HasPast, c.Revision = c.HasPast || level.ClosedBefore != chrono.Min, c.Revision+level.Revision
	}
	c.Active = chrono.Span{From: v.first(a), To: c.Due}
	c.Behind, c.Blocked = v.stale(a).Clip(c.Active), v.blocked(a).Clip(c.Active)
	c.Blocking = v.uncomputed(a).Clip(chrono.Before(min(c.Active.From, c.Due)))
	open := v.unopened(a).Intersect(writable(a.Rollup)).Clip(c.Active)
	// No entity has the empty key, so this finds what is missing of all.
	missing, err := s.storedAt(v).Recorded(ctx, a, frame.RegionOf([]string{""}, frozen(a.Rollup)...))
	c.Uncomputed = missing[archive.Unknown].Others.Intersect(frozen(a.Rollup))
	c.Done = chrono.Set{chrono.Before(c.Due)}.Subtract(c.Behind).Subtract(c.Blocked).Subtract(open).Union(frozen(a.Rollup)).Subtract(c.Uncomputed)
	return c, err
}

// withRows adds the partitions in which a frame has rows to a set.
func withRows(filled chrono.Set, f *frame.Frame, g bucket.Grid) chrono.Set {
	for e := range f.Entities {
		from, to := f.Rows(e)
		if filled.Covers(chrono.Span{From: f.Times[from], To: g.Of(f.Times[to-1]).To}) {
			continue
		}
		var own chrono.Set
		for _, t := range f.Times[from:to] {
			if t.Add(g.Size.Length()) > own.Hull().To || own.Empty() || g.Size.Unit != "" {
				own = own.Extend(g.Partitions().Cover(g.Of(t)))
			}
		}
		filled = filled.Union(own)
	}
	return filled
}

// Progress is how far a rollup is behind its sources.
type Progress struct {
	// Watermark is the end of the newest bucket that was stored, or chrono.Min.
	Watermark chrono.Time
	// Lag is how long the oldest due change has waited.
	Lag time.Duration
	// Pending counts the changes to due buckets, and Held those to frozen ones.
	Pending, Held int64
}

// Progress returns, by id, that of the rollups with some ids, or of all if none is given.
func (s *Service) Progress(ctx context.Context, ids ...int64) (map[int64]Progress, error) {
	rollups, v, err := s.lookAtAll(ctx, ids)
	if err != nil {
		return nil, err
	}
	changes, err := s.q.ListChangeTimes(ctx, ids)
	if err != nil {
		return nil, err
	}
	all := make(map[int64]Progress, len(rollups))
	for id := range rollups {
		all[id] = Progress{Watermark: v.of[id].Watermark}
	}
	automatic := map[int64]chrono.Set{}
	for _, change := range changes {
		a, p := rollups[change.RollupID], all[change.RollupID]
		if a == nil {
			continue
		}
		if _, known := automatic[a.ID]; !known {
			automatic[a.ID] = v.automatic(a)
		}
		if !change.Spans.Intersect(frozen(a.Rollup)).Empty() {
			p.Held += change.Changes
		}
		if due := change.Spans.Intersect(automatic[a.ID]); !due.Empty() {
			since := max(change.RecordedAt, a.Rollup.Grid.Ceil(min(due[0].From+1, due[0].To)).Add(a.Rollup.Lag))
			if due[0].From == chrono.Min {
				since = change.RecordedAt
			}
			p.Pending, p.Lag = p.Pending+change.Changes, max(p.Lag, v.now.Sub(since))
		}
		all[a.ID] = p
	}
	return all, nil
}

// lookAtAll is look for the live rollups with some ids, or for all of them.
func (s *Service) lookAtAll(ctx context.Context, ids []int64) (rollups map[int64]*schema.Archive, v standings, err error) {
	only := make(map[int64]bool, len(ids))
	for _, id := range ids {
		only[id] = true
	}
	err = archive.Again(func() error {
		snapshot, err := s.catalog.Snapshot(ctx)
		if err != nil {
			return err
		}
		chains := map[int64]*schema.Archive{}
		rollups = map[int64]*schema.Archive{}
		for a := range snapshot.Rollups() {
			if ids == nil || only[a.ID] {
				rollups[a.ID] = a
				chain(a, chains)
			}
		}
		v, err = s.standings(ctx, chains, false)
		return err
	})
	return rollups, v, err
}
