package activities

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"

	"github.com/kalends/kalends/internal/calendar"
	"github.com/kalends/kalends/internal/catalog"
	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/fault"
)

const (
	// A run is compared with Temporal once nobody has seen it for settleAfter.
	settleAfter = 20 * time.Second
	settleBatch = 1000
	// callers is how many calls to Temporal one activity makes at once.
	callers = 4
)

// Runs keeps the record of runs in step with their workflows.
type Runs struct {
	runs     *calendar.Runs
	calendar *calendar.Calendar
	catalog  *catalog.Catalog
	temporal client.Client
}

// NewRuns returns the activities that keep the record.
func NewRuns(runs *calendar.Runs, calendar *calendar.Calendar, catalog *catalog.Catalog, temporal client.Client) *Runs {
	return &Runs{runs: runs, calendar: calendar, catalog: catalog, temporal: temporal}
}

// Origin is the workflow that a run belongs to, and what started it.
type Origin struct {
	Workflow calendar.Workflow
	Trigger  calendar.Trigger
}

func (o Origin) start(p calendar.Pipeline, kind calendar.RunKind, spans chrono.Set) calendar.Start {
	return calendar.Start{Owner: p.Owner, Kind: kind, Trigger: o.Trigger, Workflow: o.Workflow, Spans: spans}
}

// Failure is some time that a run gives up on.
type Failure struct {
	Run   string // its workflow's id
	Span  chrono.Span
	Cause string
}

// FailSpan records a failure that the run outlives.
func (r *Runs) FailSpan(ctx context.Context, f Failure) error {
	return r.runs.Fail(ctx, f.Run, chrono.Set{f.Span}, f.Cause)
}

// Pause says whether a run is paused.
type Pause struct {
	Run    string
	Paused bool
}

// PauseRun records a pause, or its end.
func (r *Runs) PauseRun(ctx context.Context, p Pause) error {
	return r.runs.Pause(ctx, p.Run, p.Paused)
}

// ReadProgress counts the partitions of a workflow's run.
func (r *Runs) ReadProgress(ctx context.Context, w calendar.Workflow) (calendar.Progress, error) {
	run, err := r.runs.Of(ctx, w)
	if err != nil {
		return calendar.Progress{}, err
	}
	p, err := r.calendar.Pipeline(ctx, run.Pipeline)
	if err != nil {
		return calendar.Progress{}, err
	}
	return run.Progress(p.Partitions), nil
}

// Ending is how a workflow ends.
type Ending struct {
	Workflow calendar.Workflow
	Outcome  calendar.RunState
	Cause    string
}

// EndRun ends a workflow's run, if it has one. A run that gave up on some time has failed,
// whatever became of the rest: then the result has the outcome and the cause as recorded.
func (r *Runs) EndRun(ctx context.Context, e Ending) (Ending, error) {
	run, err := r.runs.Of(ctx, e.Workflow)
	switch {
	case err != nil || run.ID == 0:
		return e, err
	case run.Ended():
		return Ending{e.Workflow, run.State, run.Error}, nil
	case e.Outcome == calendar.Succeeded && !run.Failed.Empty():
		e.Outcome, e.Cause = calendar.RunFailed, run.Error
	}
	if err := r.runs.End(ctx, run, e.Outcome, e.Cause); err != nil {
		return e, err
	}
	// This comes second so that a retry, which finds the run ended, cannot count a failure twice.
	if run.Kind == calendar.PassRun {
		err = r.countPass(ctx, run.Pipeline, e)
	}
	return e, err
}

// countPass tells the catalog, which fails a rollup after several failed passes in a row.
func (r *Runs) countPass(ctx context.Context, rollup string, e Ending) (err error) {
	switch e.Outcome {
	case calendar.Succeeded:
		err = r.catalog.RecordSuccess(ctx, rollup)
	case calendar.RunFailed: // passing errors are retried, so this one has lasted
		_, err = r.catalog.RecordFailure(ctx, rollup, fault.Conflict.Errorf("%s", e.Cause))
	default:
	}
	if errors.Is(err, fault.NotFound) { // deleted meanwhile
		return nil
	}
	return err
}

// Crowd is many workflows of one type.
type Crowd struct {
	Type, Queue string
	Memo        map[string]any
	Members     []Member
}

// Member is one workflow of a Crowd.
type Member struct {
	ID    string
	Input any
}

// StartCrowd starts those of some workflows that are not running, with no parent.
func (r *Runs) StartCrowd(ctx context.Context, crowd Crowd) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(callers)
	for _, member := range crowd.Members {
		group.Go(func() error {
			options := client.StartWorkflowOptions{ID: member.ID, TaskQueue: crowd.Queue, Memo: crowd.Memo, EnableEagerStart: true}
			_, err := r.temporal.ExecuteWorkflow(ctx, options, crowd.Type, member.Input)
			return err
		})
	}
	return group.Wait()
}

// SettleRuns ends the runs whose workflows have ended without saying so.
func (r *Runs) SettleRuns(ctx context.Context) error {
	runs, err := r.runs.Unseen(ctx, settleAfter, settleBatch)
	if err != nil {
		return err
	}
	return r.Settle(ctx, runs)
}

// Settle ends those of some live runs whose workflows have ended.
func (r *Runs) Settle(ctx context.Context, runs []calendar.Run) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(callers)
	for _, run := range runs {
		group.Go(func() error {
			outcome, cause, err := r.fate(ctx, run)
			if err != nil || outcome.Live() {
				return err
			}
			return r.runs.End(ctx, run, outcome, cause)
		})
	}
	return group.Wait()
}

// fate asks Temporal what became of a run's workflow. Asking by id alone follows continue-as-new.
func (r *Runs) fate(ctx context.Context, run calendar.Run) (outcome calendar.RunState, cause string, err error) {
	described, err := r.temporal.DescribeWorkflowExecution(ctx, run.Workflow.ID, "")
	if _, missing := errors.AsType[*serviceerror.NotFound](err); missing {
		return calendar.RunFailed, "Temporal no longer knows its workflow", nil
	} else if err != nil {
		return "", "", err
	}
	info := described.GetWorkflowExecutionInfo()
	if first := info.GetFirstRunId(); first != "" && run.Workflow.Execution != "" && first != run.Workflow.Execution {
		return calendar.RunFailed, calendar.EndedEarly, nil
	}
	switch info.GetStatus() {
	case enums.WORKFLOW_EXECUTION_STATUS_CANCELED:
		return calendar.Cancelled, "", nil
	case enums.WORKFLOW_EXECUTION_STATUS_TERMINATED:
		return calendar.RunFailed, "its workflow was terminated in Temporal", nil
	case enums.WORKFLOW_EXECUTION_STATUS_TIMED_OUT:
		return calendar.RunFailed, "its workflow timed out in Temporal", nil
	case enums.WORKFLOW_EXECUTION_STATUS_FAILED, enums.WORKFLOW_EXECUTION_STATUS_COMPLETED:
		return calendar.RunFailed, calendar.EndedEarly, nil
	default:
		return calendar.Running, "", nil
	}
}

// attempt does one attempt at a part of a workflow's run, and records the retries.
func attempt(ctx context.Context, runs *calendar.Runs, workflowID string, work func() error) error {
	number := activity.GetInfo(ctx).Attempt
	if number > 1 {
		if err := runs.Attempt(ctx, workflowID, number); err != nil {
			return err
		}
	}
	err := work()
	if err != nil && ctx.Err() == nil && retried(ctx, err) {
		// The cause is often the database itself, and is what the retry needs to see.
		_ = runs.Defer(ctx, workflowID, number, err.Error())
	}
	return err
}
