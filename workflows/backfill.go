package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/kalends/kalends/activities"
	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/service/calendar"
	"github.com/kalends/kalends/internal/service/journal"
)

// What a Backfill answers to.
const (
	ProgressQuery = "progress"
	PauseSignal   = "pause"
	ResumeSignal  = "resume"
)

const backfillExample = `{"rollup":"meters_daily","from":"2024-01-01","to":"2024-07-01"}`

// BackfillInput is the input of Backfill. A missing bound is no bound.
type BackfillInput struct {
	Rollup string `json:"rollup"`
	From   string `json:"from,omitempty"`
	To     string `json:"to,omitempty"`
	Force  bool   `json:"force,omitempty"`
	// Spans narrows the range to some parts of it.
	Spans chrono.Set `json:"spans,omitempty"`
	// Continued is the progress of the execution that this one continues.
	Continued *calendar.Progress `json:"continued,omitempty"`
	// Lacking is what that execution found its sources to lack.
	Lacking []activities.Source `json:"lacking,omitempty"`
}

// UnmarshalJSON refuses unknown fields.
func (in *BackfillInput) UnmarshalJSON(data []byte) error {
	type input BackfillInput
	return decode(data, (*input)(in), backfillExample)
}

// Backfill computes a rollup's open and failed partitions in a range, its sources' first where they lack them.
// What is left to do is kept with its run in PostgreSQL, so an execution does one batch and continues as new.
func Backfill(ctx workflow.Context, in BackfillInput) (calendar.Progress, error) {
	if in.Rollup == "" {
		return calendar.Progress{}, missing("rollup", backfillExample)
	}
	b := &backfill{
		in:      in,
		request: activities.Request{Origin: origin(ctx), Rollup: in.Rollup, From: in.From, To: in.To, Spans: in.Spans, Force: in.Force},
		pause:   workflow.GetSignalChannel(ctx, PauseSignal),
		resume:  workflow.GetSignalChannel(ctx, ResumeSignal),
	}
	if err := workflow.SetQueryHandler(ctx, ProgressQuery, b.query); err != nil {
		return b.progress, err
	}
	err := end(ctx, b.run(ctx))
	b.paused = false // the buckets that were under way may have been the last
	return b.progress, err
}

type backfill struct {
	in       BackfillInput
	request  activities.Request
	progress calendar.Progress

	pause, resume workflow.ReceiveChannel
	paused        bool
	obeying       bool                         // a signal has been taken, and not yet recorded
	source        workflow.ChildWorkflowFuture // the source's backfill, while one runs
}

func (b *backfill) run(ctx workflow.Context) error {
	sources, err := b.open(ctx)
	if err != nil {
		return err
	}
	workflow.Go(ctx, b.obey)
	for _, source := range sources {
		if err := b.backfillSource(ctx, source); err != nil {
			return err
		}
	}

	batch, err := b.next(ctx, sources)
	if err != nil {
		return err
	}
	buckets := window{bucket: BucketInput{Rollup: b.in.Rollup, Force: b.in.Force, Backfill: true}, held: &b.paused, after: b.count}
	if err := buckets.run(ctx, batch.Spans); err != nil {
		return err
	}
	if err := b.count(ctx); err != nil {
		return err
	}
	if err := wakeDependents(ctx, b.in.Rollup); err != nil || len(batch.Spans)+len(batch.Sources) == 0 || b.progress.Done+b.progress.Failed == b.progress.Total {
		return err
	}

	if err := workflow.Await(ctx, b.undisturbed); err != nil {
		return err
	}
	b.in.Continued, b.in.Lacking = &b.progress, batch.Sources
	return workflow.NewContinueAsNewError(ctx, Backfill, b.in)
}

// open plans the backfill, unless an earlier execution has. It returns what the sources must do first.
func (b *backfill) open(ctx workflow.Context) ([]activities.Source, error) {
	if b.in.Continued != nil && workflow.GetInfo(ctx).ContinuedExecutionRunID != "" {
		b.progress = *b.in.Continued
		return b.in.Lacking, nil
	}
	sources, err := ask(ctx, rollups.OpenBackfill, b.request)
	if err != nil {
		return nil, err
	}
	return sources, b.count(ctx)
}

// next asks for a batch, once the sources have had their turn.
func (b *backfill) next(ctx workflow.Context, sources []activities.Source) (activities.Batch, error) {
	if workflow.GetVersion(ctx, "sources-again", workflow.DefaultVersion, 1) == workflow.DefaultVersion {
		spans, err := ask(ctx, rollups.NextSpans, b.request)
		return activities.Batch{Spans: spans}, err
	}
	return ask(ctx, rollups.NextBatch, activities.Attempt{Request: b.request, Sources: sources})
}

// backfillSource waits for a source's backfill. If that fails, so does only the time that it leaves undone.
func (b *backfill) backfillSource(ctx workflow.Context, source activities.Source) error {
	if err := workflow.Await(ctx, b.undisturbed); err != nil {
		return err
	}
	b.source = workflow.ExecuteChildWorkflow(workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID: IDs(queue(ctx)).Backfill(source.Rollup, tag(ctx)), Memo: Memo(journal.ByBackfill), WaitForCancellation: true,
	}), Backfill, BackfillInput{Rollup: source.Rollup, Spans: source.Spans})
	err := b.source.Get(ctx, nil)
	if b.source = nil; err == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	return tell(ctx, rollups.FailForSource, activities.SourceFailure{Source: source, Run: b.request.Workflow, Cause: Cause(err)})
}

func (b *backfill) count(ctx workflow.Context) error {
	progress, err := ask(ctx, runs.ReadProgress, b.request.Workflow)
	if err == nil && progress.Done+progress.Failed >= b.progress.Done+b.progress.Failed { // answers may cross
		b.progress = progress
	}
	return err
}

func (b *backfill) query() (calendar.Progress, error) {
	progress := b.progress
	progress.Paused = b.paused
	return progress, nil
}

func (b *backfill) signalled() bool { return b.pause.Len()+b.resume.Len() > 0 }

func (b *backfill) undisturbed() bool { return !b.paused && !b.obeying && !b.signalled() }

// obey follows the signals. Those that arrive together come with no order between the two
// channels, so it takes first the one that changes something, as a person would have sent it.
func (b *backfill) obey(ctx workflow.Context) {
	for workflow.Await(ctx, b.signalled) == nil {
		change, repeat, name := b.pause, b.resume, PauseSignal
		if b.paused {
			change, repeat, name = b.resume, b.pause, ResumeSignal
		}
		if !change.ReceiveAsync(nil) {
			repeat.ReceiveAsync(nil)
			continue
		}
		b.paused, b.obeying = !b.paused, true
		if b.source != nil {
			_ = b.source.SignalChildWorkflow(ctx, name, nil).Get(ctx, nil) // fails if it has just ended
		}
		if err := tell(ctx, runs.PauseRun, activities.Pause{Run: b.request.Workflow.ID, Paused: b.paused}); err != nil {
			workflow.GetLogger(ctx).Warn("cannot record the pause", "error", Cause(err))
		}
		b.obeying = false
	}
}
