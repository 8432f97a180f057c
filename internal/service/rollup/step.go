package rollup

import (
	"context"
	"iter"
	"slices"

	"github.com/kalends/kalends/internal/core/aggregate"
	"github.com/kalends/kalends/internal/core/bucket"
	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/computed"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/service/archive"
)

// step is how buckets come from one source.
type step struct {
	source *schema.Archive
	plan   *aggregate.Plan
	grid   bucket.Grid
	// rollup is the id of the rollup that stores them, or zero.
	rollup  int64
	derived computed.Columns
	group   schema.Grouping
	// only, if set, leaves out the source's other rows. limit, if set, is how many rows its groups may have.
	only  *frame.Region
	limit int
}

func stepOf(a, source *schema.Archive) step {
	r := a.Rollup
	return step{source: source, plan: r.Plan, grid: r.Grid, rollup: a.ID, derived: r.Derived.Among(r.Plan.InputNames()), group: r.GroupBy}
}

// steps yields a rollup's step for each source that has a part in a region, with that part.
func steps(a *schema.Archive, region frame.Region) iter.Seq2[step, frame.Region] {
	return func(yield func(step, frame.Region) bool) {
		for _, source := range a.Rollup.Sources {
			part := region.Within(chrono.Set{source.Span})
			if !part.Empty() && !yield(stepOf(a, source.Archive), part) {
				return
			}
		}
	}
}

// compute returns the states of a rollup's buckets in a region.
func (r *Reading) compute(ctx context.Context, a *schema.Archive, region frame.Region) frame.Stream {
	var streams []frame.Stream
	for st, part := range steps(a, region) {
		streams = append(streams, r.aggregate(ctx, st, part))
	}
	return frame.Zip(streams...)
}

// inputs returns what a step's plan takes of its source: raw rows with the derived values, or states.
func (r *Reading) inputs(ctx context.Context, st step, region frame.Region) frame.Stream {
	source := st.source.Rollup
	if source == nil {
		return frame.Transform(r.read(ctx, st.source, region, st.derived.Reads(st.plan.InputNames()), st.plan.Ordered()), st.derived.Derive)
	}
	_, readings := st.plan.Split(source.Plan)
	if readings == nil {
		return r.read(ctx, st.source, region, storedNames(st.plan), true)
	}
	return frame.Transform(r.read(ctx, st.source, region, nil, true), func(f *frame.Frame) *frame.Frame {
		states := *f
		states.Columns = append(slices.Clip(f.Columns), readings.Lift(st.derived.Append(source.Computed.Append(source.Plan.Finish(f))))...)
		return &states
	})
}

func storedNames(plan *aggregate.Plan) (names []string) {
	for _, field := range plan.Stored() {
		names = append(names, field.Name)
	}
	return names
}

// aggregate returns the states of a step's buckets in a region, less those that are unknown.
func (r *Reading) aggregate(ctx context.Context, st step, region frame.Region) frame.Stream {
	return frame.Open(func() (frame.Stream, error) {
		unknown, err := r.lacking(ctx, st, region)
		if err != nil {
			return nil, err
		}
		known := region.Subtract(unknown.Of())
		r.drawOn(region.Times().Hull().From)
		states := r.rollOwing(ctx, st, known)
		if st.group != nil || st.only != nil {
			states = frame.Open(func() (frame.Stream, error) { return r.byLabel(ctx, st, known) })
		}
		if len(unknown) > 1 { // single columns are unknown too
			states = frame.Transform(states, unknown.Blank)
		}
		return st.plan.Bounded(states, st.source.Zone), nil
	})
}

// rollOwing is roll, with what a counter owes to final buckets.
func (r *Reading) rollOwing(ctx context.Context, st step, region frame.Region) frame.Stream {
	return frame.Open(func() (frame.Stream, error) {
		states := r.roll(ctx, st, region)
		owed, err := r.owed(ctx, st, region)
		if owed.Len() > 0 {
			states = frame.Add(states, owed)
		}
		return states, err
	})
}

// roll returns the states that the rows of a step's source give in a region.
func (r *Reading) roll(ctx context.Context, st step, region frame.Region) frame.Stream {
	plan := st.plan
	rows := func(region frame.Region) frame.Stream {
		return frame.Ahead(r.inputs(ctx, st, region))
	}
	switch {
	case st.source.Rollup != nil:
		return plan.Merge(rows(region), st.grid)
	case !plan.LooksAround():
		return plan.Roll(rows(region), st.grid, aggregate.Around{})
	}
	roller := roller{plan: plan, grid: st.grid, rows: rows, maxRows: max(r.heldValues/(1+len(plan.Stored())), 4)}
	roller.around = func(layer frame.Region) (aggregate.Around, error) {
		earlier, later, err := r.needed(ctx, st, layer)
		return aggregate.Around{Window: layer, Earlier: earlier, Later: later, Now: r.clock(), MaxRows: roller.maxRows}, err
	}
	return frame.Open(func() (frame.Stream, error) {
		listed, err := r.listed(ctx, region, plan, st.source)
		var parts []frame.Stream
		for _, batch := range batches(listed) {
			var streams []frame.Stream
			for _, layer := range batch.Map(func(set chrono.Set) chrono.Set { return set.Coarsen(archive.MaxSpans) }).Layers() {
				streams = append(streams, roller.layer(layer))
			}
			buckets := batch.Map(st.grid.CoverSet)
			parts = append(parts, frame.Transform(frame.Zip(streams...), func(f *frame.Frame) *frame.Frame { return f.Select(buckets) }))
		}
		return frame.Concat(parts...), err
	})
}

// unfit returns the buckets, in some finite time, that do not start and end on boundaries of their source.
func unfit(r *schema.Rollup, times chrono.Set) (set chrono.Set) {
	for _, source := range r.Sources {
		if source.Archive.Rollup == nil {
			continue
		}
		fine := source.Archive.Rollup.Grid
		if fine.Size.Unit == "" && r.Grid.Size.Unit == "" {
			continue // fixed sizes nest always or never, and apply has checked
		}
		for _, span := range times.Clip(source.Span) {
			for b := r.Grid.Of(span.From); b.From < span.To; b = r.Grid.Of(b.To) {
				if fine.Cover(b) != b {
					set = set.Extend(b)
				}
			}
		}
	}
	return set
}

// countBuckets counts the buckets of a finite span.
func countBuckets(g bucket.Grid, spans ...chrono.Span) (n int64) {
	for _, span := range spans {
		if g.Size.Unit == "" {
			n += int64(span.To-span.From) / g.Size.Fixed.Microseconds()
			continue
		}
		for t := span.From; t < span.To; t = g.Of(t).To {
			n++
		}
	}
	return n
}
