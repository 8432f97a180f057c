package rollup

import (
	"context"

	"github.com/kalends/kalends/internal/aggregate"
	"github.com/kalends/kalends/internal/archive"
	"github.com/kalends/kalends/internal/bucket"
	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/frame"
	"github.com/kalends/kalends/internal/schema"
)

// reader reads the stored columns of an archive or rollup: as stored for a run, and fresh for a query.
type reader func(ctx context.Context, a *schema.Archive, region frame.Region, columns []string) frame.Stream

// compute returns the states of a rollup's buckets in a region.
func (s *Service) compute(ctx context.Context, a *schema.Archive, region frame.Region, read reader) frame.Stream {
	var streams []frame.Stream
	for _, source := range a.Rollup.Sources {
		if part := region.Within(chrono.Set{source.Span}); !part.Empty() {
			streams = append(streams, s.aggregate(ctx, source.Archive, a.Rollup.Plan, a.Rollup.Grid, part, read))
		}
	}
	return frame.Zip(streams...)
}

// reads lists the columns that a plan takes from a source.
func reads(plan *aggregate.Plan, source *schema.Archive) []string {
	fields := plan.Inputs
	if source.Rollup != nil {
		fields = plan.Stored()
	}
	names := make([]string, len(fields))
	for i, field := range fields {
		names[i] = field.Name
	}
	return names
}

func (s *Service) aggregate(ctx context.Context, source *schema.Archive, plan *aggregate.Plan, grid bucket.Grid, region frame.Region, read reader) frame.Stream {
	rows := func(region frame.Region) frame.Stream {
		return frame.Ahead(read(ctx, source, region, reads(plan, source)))
	}
	switch {
	case source.Rollup != nil:
		return plan.Merge(rows(region), grid)
	case !plan.LooksAround():
		return plan.Roll(rows(region), grid, aggregate.Around{})
	}
	roller := roller{plan: plan, grid: grid, rows: rows, maxRows: max(s.heldValues/(1+len(plan.Stored())), 4)}
	roller.around = func(layer frame.Region) (aggregate.Around, error) {
		earlier, later, err := s.around(ctx, source, plan, layer, false)
		return aggregate.Around{Window: layer, Earlier: earlier, Later: later, Now: s.clock(), MaxRows: roller.maxRows}, err
	}
	return frame.Open(func() (frame.Stream, error) {
		listed, err := s.listed(ctx, region, plan, source)
		var parts []frame.Stream
		for _, batch := range batches(listed) {
			var streams []frame.Stream
			for _, layer := range batch.Map(func(set chrono.Set) chrono.Set { return set.Coarsen(archive.MaxSpans) }).Layers() {
				streams = append(streams, roller.layer(layer))
			}
			parts = append(parts, frame.Transform(frame.Zip(streams...), func(f *frame.Frame) *frame.Frame { return f.Select(batch) }))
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
