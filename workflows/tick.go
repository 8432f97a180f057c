package workflows

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/kalends/kalends/activities"
	"github.com/kalends/kalends/internal/job"
)

const (
	// wave is how many passes are started at once. Waiting for each wave keeps Temporal responsive.
	wave = 50
	// passesPerTick stays below the 2,000 children that Temporal lets a workflow have.
	passesPerTick = 1000
)

// TickInput is empty, unless a tick continues one that had too many passes to start.
type TickInput struct {
	Rollups []string `json:"rollups,omitempty"`
}

// RollupTick starts a pass for each rollup that has work, and whatever else is outstanding.
// It then settles the runs whose workflows have ended. It records no run of its own.
func RollupTick(ctx workflow.Context, in TickInput) (activities.Work, error) {
	work := activities.Work{Rollups: in.Rollups}
	if len(in.Rollups) == 0 {
		if err := workflow.ExecuteLocalActivity(local(ctx), upkeep.FindWork).Get(ctx, &work); err != nil {
			return work, plain(err)
		}
	}
	ids, trigger := IDs(queue(ctx)), origin(ctx).Trigger
	var started []workflow.ChildWorkflowFuture
	if work.Crowded {
		started = append(started, detach(ctx, ids.Job(job.Compaction, "urgent"), trigger, Compaction, JobInput{Urgent: true}))
	}
	for _, id := range work.Deleted[:min(len(work.Deleted), wave)] {
		started = append(started, detach(ctx, ids.DropRows(id), trigger, DropRows, DropInput{ID: id}))
	}
	now := min(len(work.Rollups), passesPerTick)
	if err := startPasses(ctx, work.Rollups[:now]); err != nil {
		return work, err
	}
	if err := awaitStarts(ctx, started); err != nil {
		return work, err
	}
	if rest := work.Rollups[now:]; len(rest) > 0 {
		return work, workflow.NewContinueAsNewError(ctx, RollupTick, TickInput{Rollups: rest})
	}
	return work, plain(workflow.ExecuteLocalActivity(local(ctx), runs.SettleRuns).Get(ctx, nil))
}

// startPasses starts a pass for each rollup that has none running.
func startPasses(ctx workflow.Context, names []string) error {
	ids, trigger := IDs(queue(ctx)), origin(ctx).Trigger
	for names := range slices.Chunk(names, wave) {
		passes := make([]workflow.ChildWorkflowFuture, len(names))
		for i, name := range names {
			passes[i] = detach(ctx, ids.Pass(name), trigger, RollupPass, PassInput{Rollup: name})
		}
		if err := awaitStarts(ctx, passes); err != nil {
			return err
		}
	}
	return nil
}
