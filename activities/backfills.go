package activities

import (
	"context"
	"fmt"
	"slices"

	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/service/calendar"
	"github.com/kalends/kalends/internal/service/journal"
)

// Request is time of a rollup that somebody wants computed.
type Request struct {
	Origin
	Rollup   string
	From, To string     // as typed
	Spans    chrono.Set // if not empty, only this time between From and To
	Force    bool
}

// Source is time that a source rollup must compute before its dependent can.
type Source struct {
	Rollup string
	Spans  chrono.Set
	// Revision is that of the chain, if a batch found the lack. A changed definition opens the same time again.
	Revision int64 `json:",omitempty"`
}

func (s Source) equal(other Source) bool {
	return s.Rollup == other.Rollup && s.Revision == other.Revision && slices.Equal(s.Spans, other.Spans)
}

// OpenBackfill plans a backfill and records its run. It returns what the sources must do first.
func (r *Rollups) OpenBackfill(ctx context.Context, req Request) ([]Source, error) {
	a, err := r.calendar.Active(ctx, req.Rollup)
	if err != nil {
		return nil, err
	}
	span, err := chrono.ParseSpan(req.From, req.To, a.Zone, r.clock())
	if err != nil {
		return nil, err
	}
	selection := calendar.Selection{Time: chrono.Set{span}, Force: req.Force, Exact: req.Trigger == journal.ByBackfill}
	if !req.Spans.Empty() {
		selection.Time = chrono.SetOf(req.Spans...).Clip(span)
	}
	// A run that is already there was planned by whoever queued it, and must not make way for itself.
	run, err := r.runs.Of(ctx, req.Workflow)
	if err != nil {
		return nil, err
	}
	if run.ID != 0 {
		selection.Time, selection.Exact = run.Spans, true
	}
	preview, err := r.calendar.Preview(ctx, a, selection)
	if err != nil {
		return nil, err
	}
	sources := make([]Source, len(preview.Sources))
	for i, source := range preview.Sources {
		sources[i] = Source{Rollup: source.Rollup, Spans: source.Spans}
	}
	_, err = r.runs.Begin(ctx, req.start(calendar.PipelineOf(a), journal.BackfillRun, preview.Spans))
	return sources, err
}

// SourceFailure is why the backfill of a source has failed.
type SourceFailure struct {
	Source
	Run   journal.Workflow // the one that needed it
	Cause string
}

// FailForSource fails the time of a run that its source has left undone, so that those cells show the cause.
func (r *Rollups) FailForSource(ctx context.Context, f SourceFailure) error {
	run, err := r.runs.Of(ctx, f.Run)
	if err != nil {
		return err
	}
	a, err := r.catalog.Rollup(ctx, run.Pipeline)
	if err != nil {
		return err
	}
	covered, err := r.rollups.Coverage(ctx, f.Rollup)
	if err != nil {
		return err
	}
	undone := a.Rollup.Grid.CoverSet(f.Spans.Subtract(covered.Done))
	return r.runs.Fail(ctx, f.Run.ID, undone, fmt.Sprintf("the backfill of its source %q failed: %s", f.Rollup, f.Cause))
}

// OpenBucket records the run of a RollupBucket that was started on its own. Without To it is over one bucket.
func (r *Rollups) OpenBucket(ctx context.Context, req Request) error {
	a, err := r.calendar.Active(ctx, req.Rollup)
	if err != nil {
		return err
	}
	span, err := chrono.ParseSpan(req.From, req.To, a.Zone, r.clock())
	if err != nil {
		return err
	}
	if req.To == "" {
		span = a.Rollup.Grid.Of(span.From)
	}
	preview, err := r.calendar.Preview(ctx, a, calendar.Selection{Time: chrono.Set{span}, Force: req.Force, Exact: true})
	switch {
	case err != nil:
		return err
	case preview.Asked == 0:
		return fault.Invalid.Errorf("rollup %q has no bucket at %s: that is before its start or after today. `kalends calendar %s` shows its time",
			a.Name, span.From.Format(a.Zone), a.Name)
	case preview.Spans.Empty() && preview.NotDue > 0:
		return fault.Conflict.Errorf("that bucket of rollup %q is not due until its end and its lag have passed. A pass will compute it then", a.Name)
	}
	_, err = r.runs.Begin(ctx, req.start(calendar.PipelineOf(a), journal.BucketRun, preview.Spans))
	return err
}

// Attempt is a backfill, and what its sources have just been asked to compute.
type Attempt struct {
	Request
	Sources []Source
}

// Batch is what a run does next: some spans, and then the time that its sources still lack.
type Batch struct {
	Spans   []chrono.Span
	Sources []Source
}

// NextBatch cuts what is left of a backfill into spans, and returns the first of them. A source that had nothing to compute
// when it was planned may lack time after a write, so it is asked again. Time fails only when asking has changed nothing.
func (r *Rollups) NextBatch(ctx context.Context, last Attempt) (Batch, error) {
	return r.next(ctx, last.Request, func(lacking []Source) bool { return !slices.EqualFunc(lacking, last.Sources, Source.equal) })
}

// NextSpans is NextBatch for a run that starts no sources. Time that they lack fails here.
func (r *Rollups) NextSpans(ctx context.Context, req Request) ([]chrono.Span, error) {
	batch, err := r.next(ctx, req, func([]Source) bool { return false })
	return batch.Spans, err
}

func (r *Rollups) next(ctx context.Context, req Request, worthAsking func([]Source) bool) (batch Batch, err error) {
	run, err := r.runs.Of(ctx, req.Workflow)
	if err != nil || run.Ended() || run.Remaining.Empty() {
		return batch, err
	}
	a, err := r.catalog.Rollup(ctx, req.Rollup) // if it is not active, the spans wait
	if err != nil {
		return batch, err
	}
	covered, err := r.rollups.Coverage(ctx, req.Rollup)
	if err != nil {
		return batch, err
	}
	lacking := run.Remaining.Intersect(covered.Blocked)
	for _, source := range a.Rollup.Sources {
		if spans := lacking.Clip(source.Span); !spans.Empty() {
			batch.Sources = append(batch.Sources, Source{source.Archive.Name, spans, covered.Revision})
		}
	}
	if !lacking.Empty() && !worthAsking(batch.Sources) {
		cause := fmt.Sprintf("the source of rollup %q has not been computed from %s to %s. `kalends backfill %[1]s` computes the source first",
			a.Name, lacking.Hull().From.Format(a.Zone), lacking.Hull().To.Format(a.Zone))
		if batch.Sources, err = nil, r.runs.Fail(ctx, req.Workflow.ID, lacking, cause); err != nil {
			return batch, err
		}
	}
	batch.Spans, err = r.cut(ctx, req, run.Remaining.Subtract(covered.Blocked), covered.Done)
	return batch, err
}

// cut returns the first spans of the time that is left.
func (r *Rollups) cut(ctx context.Context, req Request, left, done chrono.Set) ([]chrono.Span, error) {
	const batch = 64
	cuts, err := r.rollups.Split(ctx, req.Rollup, left, req.Force)
	// A cut may bridge time that was not asked for. That is harmless only where there is nothing to compute.
	harmless := left
	if !req.Force {
		harmless = left.Union(done)
	}
	var spans []chrono.Span
	for _, cut := range cuts {
		for _, part := range harmless.Clip(cut) {
			if span := left.Clip(part).Hull(); !span.Empty() {
				spans = append(spans, span)
			}
		}
	}
	return spans[:min(len(spans), batch)], err
}
