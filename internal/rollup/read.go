package rollup

import (
	"context"
	"maps"
	"slices"

	"github.com/kalends/kalends/internal/aggregate"
	"github.com/kalends/kalends/internal/bucket"
	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/fault"
	"github.com/kalends/kalends/internal/frame"
	"github.com/kalends/kalends/internal/schema"
)

// ReadOptions say how to read.
type ReadOptions struct {
	// Stored leaves out what has not been stored yet.
	Stored bool
	// Columns names the stored columns that are needed, or is nil for all. Frames may have more.
	Columns []string
}

// Read returns an archive's rows in a region, or the states of a rollup's buckets that start in it.
// Buckets that are open or have changes pending anywhere in the chain are computed on the way.
func (s *Service) Read(ctx context.Context, a *schema.Archive, region frame.Region, options ReadOptions) frame.Stream {
	if a.Rollup == nil || options.Stored {
		return s.store.Scan(ctx, a, region, options.Columns)
	}
	return frame.Open(func() (frame.Stream, error) {
		f, err := s.freshen(ctx, a, region)
		if err != nil {
			return nil, err
		}
		return f.read(ctx, a, startingIn(a.Rollup.Grid, region), options.Columns), nil
	})
}

// Aggregate computes a plan's states on the spot, for the buckets that start in a region.
// If a is a rollup, the plan must be able to read it, and the grid must nest its own.
func (s *Service) Aggregate(ctx context.Context, a *schema.Archive, plan *aggregate.Plan, grid bucket.Grid, region frame.Region) frame.Stream {
	return s.aggregate(ctx, a, plan, grid, startingIn(grid, region), func(ctx context.Context, a *schema.Archive, region frame.Region, columns []string) frame.Stream {
		return s.Read(ctx, a, region, ReadOptions{Columns: columns})
	})
}

// startingIn returns the whole buckets that start in a region.
func startingIn(g bucket.Grid, region frame.Region) frame.Region {
	return region.Map(func(set chrono.Set) (buckets chrono.Set) {
		for _, span := range set {
			buckets = buckets.Extend(chrono.Span{From: g.Ceil(span.From), To: g.Ceil(span.To)})
		}
		return buckets
	})
}

// fresh knows, for each rollup of a chain, where its stored rows may not be the truth.
type fresh struct {
	*Service
	entities frame.Region
	changes  map[int64][]change
	dirty    map[int64]frame.Region
}

// freshen finds that for the entities of a region.
func (s *Service) freshen(ctx context.Context, a *schema.Archive, region frame.Region) (*fresh, error) {
	f := &fresh{Service: s, entities: frame.Everything, changes: map[int64][]change{}, dirty: map[int64]frame.Region{}}
	if region.Others.Empty() {
		f.entities = frame.RegionOf(append([]string{}, region.Entities...), chrono.Always)
	}
	changes, err := s.q.ListChainChanges(ctx, slices.Collect(maps.Keys(chain(a, map[int64]*schema.Archive{}))))
	if err != nil {
		return nil, err
	}
	for _, c := range changes {
		f.changes[c.RollupID] = append(f.changes[c.RollupID], c)
	}
	return f, f.findDirty(ctx, a)
}

func (f *fresh) findDirty(ctx context.Context, a *schema.Archive) error {
	if _, known := f.dirty[a.ID]; known || a.Rollup == nil {
		return nil
	}
	changes := f.changes[a.ID]
	written := regionOf(slices.DeleteFunc(slices.Clone(changes), func(c change) bool { return c.Origin != nil }))
	if a.Rollup.State == schema.Created {
		written = frame.Everything
	}
	dirty := regionOf(slices.DeleteFunc(changes, func(c change) bool { return c.Origin == nil }))
	if written = written.Intersect(f.entities); !written.Empty() {
		reached, err := f.reach(ctx, a, written)
		if err != nil {
			return err
		}
		dirty = dirty.Union(reached)
	}
	for _, source := range a.Rollup.Sources {
		if err := f.findDirty(ctx, source.Archive); err != nil {
			return err
		}
		dirty = dirty.Union(f.dirty[source.Archive.ID].Map(a.Rollup.Grid.CoverSet).Within(chrono.Set{source.Span}))
	}
	dirty = dirty.Intersect(f.entities)
	dirty = dirty.Within(writable(a.Rollup).Subtract(unfit(a.Rollup, dirty.Times())))
	kept, err := f.protected(ctx, a, dirty)
	f.dirty[a.ID] = dirty.Subtract(kept)
	return err
}

func (f *fresh) read(ctx context.Context, a *schema.Archive, region frame.Region, columns []string) frame.Stream {
	dirty := f.dirty[a.ID].Intersect(region)
	stored := f.store.Scan(ctx, a, region.Subtract(dirty), columns)
	if dirty.Empty() {
		return stored
	}
	return frame.Zip(stored, frame.Concat(f.compute(ctx, a, dirty, f.read), frame.Open(func() (frame.Stream, error) {
		return frame.Rows(), f.stillWhole(ctx, a, dirty)
	})))
}

// stillWhole fails if retention has taken rows from under the buckets that were just computed.
func (f *fresh) stillWhole(ctx context.Context, a *schema.Archive, computed frame.Region) error {
	if !slices.ContainsFunc(a.Rollup.Sources, func(source schema.Source) bool { return source.Archive.Retention > 0 }) {
		return nil
	}
	expired, err := f.protected(ctx, a, computed)
	if err == nil && !expired.Empty() {
		return fault.Overloaded.Errorf("retention deleted source rows of %q during the read, so the result is incomplete. Read it again", a.Name)
	}
	return err
}
