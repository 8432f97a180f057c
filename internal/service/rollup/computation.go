package rollup

import (
	"context"

	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/service/archive"
)

// ComputeOptions say who asks for a computation.
type ComputeOptions struct {
	// Force computes every entity and bucket, not only those with changes.
	Force bool
	// Backfill also computes what passes leave alone.
	Backfill bool
}

// Result is what a computation did.
type Result struct {
	RowsRead, RowsWritten int64
	// Buckets counts those computed for any entity, and Kept those left as they are
	// for any, because they are frozen or their source has expired.
	Buckets, Kept int64
	// Blocked is the time that a backfill left out, because a source has not been computed over it.
	Blocked chrono.Set
}

// Compute brings the due buckets that a span touches up to date, in one commit. It holds no lock while it
// computes. If another commit replaces any of its buckets meanwhile, it starts again with what is left.
func (s *Service) Compute(ctx context.Context, name string, span chrono.Span, options ComputeOptions) (result Result, err error) {
	err = archive.Again(func() error {
		a, v, err := s.lookWidened(ctx, name)
		if err != nil {
			return err
		}
		if state := a.Rollup.State; state != schema.Active {
			if options.Backfill || options.Force {
				return fault.Overloaded.Errorf("rollup %q is %s, so this waits for `kalends rollup activate %[1]s`", name, state)
			}
			return nil
		}
		r := &computation{Reading: s.storedAt(v), archive: a, standings: v, options: options}
		r.reopening = options.Force
		times, err := r.due(ctx, a.Rollup.Grid.Cover(span))
		if err == nil {
			err = r.execute(ctx, times)
		}
		result = r.Result
		return err
	})
	return result, err
}

// computation is one try at some time of a rollup.
type computation struct {
	*Reading
	Result
	archive   *schema.Archive
	standings standings
	options   ComputeOptions

	// taken are the changes that it has read, and region the buckets that it computes.
	taken  taken
	region frame.Region
	// kept has those with changes that it cannot compute, as their source has expired.
	kept     frame.Region
	progress archive.Progress
}

// due returns the time of a span that the computation may compute.
func (r *computation) due(ctx context.Context, span chrono.Span) (chrono.Set, error) {
	a := r.archive
	if !r.options.Backfill && !r.options.Force {
		return r.standings.automatic(a).Clip(span), nil
	}
	if held := frozen(a.Rollup).Clip(span); !held.Empty() {
		stored, err := r.store.Span(ctx, a)
		if err != nil {
			return nil, err
		}
		r.Kept = countBuckets(a.Rollup.Grid, held.Clip(a.Rollup.Grid.Cover(stored))...)
	}
	r.Blocked = r.standings.blocked(a).Clip(span)
	return r.standings.due(a).Clip(span), nil
}

// execute computes what has changed in some time, as far as that is widened, and commits.
func (r *computation) execute(ctx context.Context, times chrono.Set) error {
	a := r.archive
	changes, err := r.q.ListWidenedChanges(ctx, a.ID, times)
	if err != nil || len(changes) == 0 && !r.options.Backfill && !r.options.Force {
		return err
	}
	if err := r.take(ctx, changes); err != nil {
		return err
	}
	if err := r.choose(ctx, times); err != nil {
		return err
	}
	if err := r.commit(ctx); err != nil {
		return err
	}
	if unfit := r.progress.Unfit; !unfit.Empty() {
		first := a.Rollup.Grid.Of(unfit[0].From)
		return fault.Invalid.Errorf("rollup %q: the buckets of its source do not nest in %d of its own, the first from %s to %s, as the zone's "+
			"offset was different then. The others are stored. For those, define a rollup that reads %q",
			a.Name, countBuckets(a.Rollup.Grid, unfit...), first.From, first.To, a.Roots()[0].Name)
	}
	return nil
}

// choose settles which buckets of some time the computation computes.
func (r *computation) choose(ctx context.Context, times chrono.Set) (err error) {
	a, grid := r.archive, r.archive.Rollup.Grid
	changed := r.taken.all()
	if r.options.Force {
		extent, err := r.extent(ctx, a)
		if changed = changed.Union(frame.RegionOf(nil, extent)); err != nil {
			return err
		}
	}
	if changed = changed.Within(times); !r.options.Backfill && !r.options.Force {
		times = changed.Times()
	}
	r.progress = archive.Progress{Due: r.standings.automatic(a), Watermark: chrono.Min, Unfit: unfit(a.Rollup, changed.Times())}
	r.progress.Computed = times.Subtract(r.progress.Unfit)
	r.region, err = r.computable(ctx, a, changed)
	r.Buckets = countBuckets(grid, r.region.Times()...)
	r.kept = changed.Within(r.progress.Computed).Subtract(r.region)
	r.Kept += countBuckets(grid, r.kept.Times()...)
	return err
}

func (r *computation) commit(ctx context.Context) error {
	replacement, err := r.replacement(ctx)
	if err != nil {
		return err
	}
	written, err := r.store.Replace(ctx, replacement)
	r.RowsRead, r.RowsWritten = r.scanned.Load(), written.Rows
	return err
}

// replacement has, with the rows and the next level's changes, what is unknown among them and how far the rollup is.
func (r *computation) replacement(ctx context.Context) (c archive.Replacement, err error) {
	a := r.archive
	r.settle()
	c = archive.Replacement{Archive: a, Region: r.region, Mend: r.options.Force, Progress: &r.progress}
	c.Basis = []archive.Seen{r.Seen(a, r.region.Times().Union(r.progress.Overtakes))}
	for _, source := range a.Rollup.Sources {
		if source.Archive.Table == nil {
			c.Basis = append(c.Basis, r.Seen(source.Archive, nil))
		}
	}
	for st, part := range steps(a, r.region) {
		if st.source.Table != nil {
			c.Basis = append(c.Basis, r.Seen(st.source, chrono.SetOf(r.drawnFromTable(st, part))))
		}
	}
	if r.region.Empty() {
		err = r.restate(ctx, &c)
		return c, err
	}
	if c.Was, err = r.Recorded(ctx, a, r.region); err != nil {
		return c, err
	}
	unknown, err := r.unknown(ctx, a, r.region)
	if c.Rows, c.Missing = r.rows(ctx), c.Was.Without(r.region).With(unknown); a.Rollup.GroupBy != nil {
		labelGroups(ctx, &c)
	}
	if err == nil {
		err = r.restate(ctx, &c)
	}
	return c, err
}

// rows computes the region, and notes on the way what the commit has to say of the result.
func (r *computation) rows(ctx context.Context) frame.Stream {
	grid, p := r.archive.Rollup.Grid, &r.progress
	computed := frame.Transform(r.compute(ctx, r.archive, r.region), func(f *frame.Frame) *frame.Frame {
		p.Watermark, p.Filled = max(p.Watermark, grid.Ceil(f.Span().To)), withRows(p.Filled, f, grid)
		return f
	})
	return frame.Concat(computed, frame.Open(func() (frame.Stream, error) {
		for st, part := range steps(r.archive, r.region) {
			if err := r.noticeCleanUps(ctx, r.drawnFromTable(st, part).From, st.source); err != nil {
				return nil, err
			}
		}
		return frame.Rows(), r.findEmptied(ctx)
	}))
}

// findEmptied finds the partitions that had rows, and will have none.
func (r *computation) findEmptied(ctx context.Context) error {
	grid := r.archive.Rollup.Grid
	doubtful := grid.Partitions().CoverSet(r.region.Times()).Intersect(r.standings.of[r.archive.ID].Filled).Subtract(r.progress.Filled)
	var others chrono.Set
	for f, err := range r.store.Scan(ctx, r.archive, frame.RegionOf(nil, grid.CoverSet(doubtful)...).Subtract(r.region), []string{}) {
		if err != nil {
			return err
		}
		if others = withRows(others, f, grid); doubtful.Subtract(others).Empty() {
			break
		}
	}
	r.progress.Emptied = doubtful.Subtract(others)
	return nil
}
