package rollup

import (
	"context"
	"sync/atomic"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/archive"
	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/fault"
	"github.com/kalends/kalends/internal/frame"
	"github.com/kalends/kalends/internal/schema"
	"github.com/kalends/kalends/internal/segment"
)

// RunOptions say who asks for a run.
type RunOptions struct {
	// Force computes every entity and bucket, not only those with changes.
	Force bool
	// Backfill also computes what passes leave alone.
	Backfill bool
}

// Result is what a run did.
type Result struct {
	RowsRead, RowsWritten int64
	// Buckets counts those computed for any entity, and Kept those left as they are
	// for any, because they are frozen or their source has expired.
	Buckets, Kept int64
}

// Run brings the due buckets that a span touches up to date, in one commit. It holds no lock while it
// computes. If another commit replaces any of its buckets meanwhile, it starts again with what is left.
func (s *Service) Run(ctx context.Context, name string, span chrono.Span, options RunOptions) (result Result, err error) {
	defer s.ring(name)
	err = again(func() error {
		a, v, err := s.lookWidened(ctx, name)
		if err != nil {
			return err
		}
		if state := a.Rollup.State; state != schema.Active {
			if options.Backfill || options.Force {
				return fault.Conflict.Errorf("rollup %q is %s. Start it with `kalends rollup activate %[1]s`", name, state)
			}
			return nil
		}
		r := &run{Service: s, archive: a, view: v, options: options, watermark: chrono.Min}
		if err := r.prepare(ctx, a.Rollup.Grid.Cover(span)); err != nil {
			return err
		}
		err = r.execute(ctx)
		result = r.Result
		return err
	})
	return result, err
}

// run is one try at a span.
type run struct {
	*Service
	Result
	archive *schema.Archive
	view    view
	options RunOptions

	times  chrono.Set // what the run settles
	seen   []int64    // the changes from which it takes that time
	region frame.Region
	unfit  chrono.Set
	// lacks is what a rollup's first run finds that it will never have.
	lacks frame.Region

	watermark       chrono.Time
	filled, emptied chrono.Set
}

// scope returns what there is to compute in some time, and the changes that say so.
func (s *Service) scope(ctx context.Context, a *schema.Archive, times chrono.Set, force bool) (frame.Region, []int64, error) {
	changes, err := s.q.ListWidenedChanges(ctx, a.ID, times)
	region := regionOf(changes)
	if force && err == nil {
		var extent chrono.Span
		extent, err = s.extent(ctx, a)
		region = region.Union(frame.RegionOf(nil, extent))
	}
	return region.Within(times), idsOf(changes), err
}

// prepare reads the changes after the view and before any row, so the rows are at least as new as both.
func (r *run) prepare(ctx context.Context, span chrono.Span) (err error) {
	a, rollup := r.archive, r.archive.Rollup
	r.times = r.view.automatic(a).Clip(span)
	if r.options.Backfill || r.options.Force {
		r.times = r.view.due(a).Clip(span)
		if held := frozen(rollup).Clip(span); !held.Empty() {
			stored, err := r.store.Span(ctx, a)
			if err != nil {
				return err
			}
			r.Kept = countBuckets(rollup.Grid, held.Clip(rollup.Grid.Cover(stored))...)
		}
	}
	if r.region, r.seen, err = r.scope(ctx, a, r.times, r.options.Force); err != nil {
		return err
	}
	if !r.view.standings[a.ID].HasRun {
		if r.lacks, err = r.findLacking(ctx, a, frame.Everything); err != nil {
			return err
		}
	}
	r.unfit = unfit(rollup, r.region.Times())
	r.times = r.times.Subtract(r.unfit)
	r.region = r.region.Within(r.times)
	kept, err := r.protected(ctx, a, r.region)
	r.region = r.region.Subtract(kept)
	r.Buckets = countBuckets(rollup.Grid, r.region.Times()...)
	r.Kept += countBuckets(rollup.Grid, kept.Times()...)
	return err
}

func (r *run) execute(ctx context.Context) error {
	if len(r.seen) == 0 && !r.options.Backfill && !r.options.Force {
		return nil
	}
	err := r.store.Replace(ctx, archive.Replacement{
		Archive: r.archive, Region: r.region, Rows: r.rows(ctx), Mend: r.options.Force,
		Conclude: func(q *db.Queries, replaced archive.Replaced) error { return r.conclude(ctx, q, replaced) },
	})
	if err != nil || r.unfit.Empty() {
		return err
	}
	first := r.archive.Rollup.Grid.Of(r.unfit[0].From)
	return fault.Invalid.Errorf("rollup %q: the buckets of its source do not nest in %d of its own, the first from %s to %s, as the zone's "+
		"offset was different then. The others are stored. For those, define a rollup that reads %q", r.archive.Name,
		countBuckets(r.archive.Rollup.Grid, r.unfit...), first.From, first.To, r.archive.Roots()[0].Name)
}

// rows computes the region, and notes on the way what the commit has to say of the result.
func (r *run) rows(ctx context.Context) frame.Stream {
	grid := r.archive.Rollup.Grid
	var read atomic.Int64 // sources are read on other goroutines
	counting := func(ctx context.Context, a *schema.Archive, region frame.Region, columns []string) frame.Stream {
		return frame.Transform(r.store.Scan(ctx, a, region, columns), func(f *frame.Frame) *frame.Frame {
			read.Add(int64(f.Len()))
			return f
		})
	}
	computed := frame.Transform(r.compute(ctx, r.archive, r.region, counting), func(f *frame.Frame) *frame.Frame {
		r.watermark, r.filled = max(r.watermark, grid.Ceil(f.Span().To)), withRows(r.filled, f, grid)
		return f
	})
	return frame.Concat(computed, frame.Open(func() (frame.Stream, error) {
		r.RowsRead = read.Load()
		return frame.Rows(), r.findEmptied(ctx)
	}))
}

// findEmptied finds the partitions that had rows, and will have none.
func (r *run) findEmptied(ctx context.Context) error {
	grid := r.archive.Rollup.Grid
	doubtful := grid.Partitions().CoverSet(r.region.Times()).Intersect(r.view.standings[r.archive.ID].Filled).Subtract(r.filled)
	var others chrono.Set
	for f, err := range r.store.Scan(ctx, r.archive, frame.RegionOf(nil, grid.CoverSet(doubtful)...).Subtract(r.region), []string{}) {
		if err != nil {
			return err
		}
		if others = withRows(others, f, grid); doubtful.Subtract(others).Empty() {
			break
		}
	}
	r.emptied = doubtful.Subtract(others)
	return nil
}

// conclude commits, with the rows and the next level's changes, all that says how far the rollup is.
func (r *run) conclude(ctx context.Context, q *db.Queries, replaced archive.Replaced) error {
	a, began := r.archive, r.view.standings[r.archive.ID]
	check := db.IsOvertakenParams{RollupID: a.ID, SinceCommit: began.LastCommit, Spans: r.region.Times().Union(r.emptied)}
	check.SourceIds, check.SealedCommits = r.view.sourceSeals(a)
	overtaken, err := q.IsOvertaken(ctx, check)
	if err != nil {
		return err
	}
	if overtaken || replaced.Revision != a.Revision || replaced.LastCommit-began.LastCommit > replacementsKept {
		return errOvertaken
	}
	if err := logReplacement(ctx, q, replaced.Head, r.region.Times()); err != nil {
		return err
	}
	if !r.lacks.Empty() {
		if err := changeLacking(ctx, q, a, r.view, r.lacks, frame.Region{}); err != nil {
			return err
		}
	}
	if _, err := q.SubtractChanges(ctx, r.seen, r.times); err != nil {
		return err
	}
	if err := addChanges(ctx, q, a, replaced.Lost.Subtract(r.region)); err != nil {
		return err
	}
	r.RowsWritten = replaced.Written.Rows
	return q.AdvanceCoverage(ctx, db.AdvanceCoverageParams{
		RollupID: a.ID, Computed: r.times, Due: r.view.automatic(a), Watermark: r.watermark,
		Filled: r.filled, Emptied: r.emptied, Unfit: r.unfit,
	})
}

// replacementsKept is how many of a rollup's commits a run can look back over.
const replacementsKept = 1024

func logReplacement(ctx context.Context, q *db.Queries, head archive.Head, times chrono.Set) error {
	return q.LogReplacement(ctx, db.LogReplacementParams{
		RollupID: head.ID, CommitNo: head.LastCommit, Spans: times, ForgetThrough: head.LastCommit - replacementsKept,
	})
}

// addChanges has a rollup compute a region again.
func addChanges(ctx context.Context, q *db.Queries, a *schema.Archive, region frame.Region) (err error) {
	var rows []db.InsertChangesParams
	for _, group := range region.Groups() {
		rows = append(rows, db.InsertChangesParams{RollupID: a.ID, Entities: segment.PackKeys(group.Entities), Spans: group.Times})
	}
	if len(rows) > 0 {
		_, err = q.InsertChanges(ctx, rows)
	}
	return err
}
