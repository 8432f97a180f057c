package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/kalends/kalends/activities"
)

const (
	// smallRounds ends a pass that steady late writes would keep going for ever. The next tick takes over.
	smallRounds = 3
	// longHistory is the number of events after which a pass continues as new.
	longHistory = 1000

	passExample = `{"rollup":"meters_daily"}`
)

// PassInput is the input of RollupPass.
type PassInput struct {
	Rollup string `json:"rollup"`
}

// UnmarshalJSON refuses unknown fields.
func (in *PassInput) UnmarshalJSON(data []byte) error {
	type input PassInput
	return decode(data, (*input)(in), passExample)
}

// PassResult is the result of RollupPass.
type PassResult struct {
	// Idle is true if the pass found nothing to compute.
	Idle bool `json:"idle"`
}

// RollupPass computes a rollup's due buckets and late changes, and wakes its dependents.
// It plans again after each round, since more may have become due. A span that fails does not stop the others.
func RollupPass(ctx workflow.Context, in PassInput) (result PassResult, err error) {
	if in.Rollup == "" {
		return result, missing("rollup", passExample)
	}
	result.Idle = workflow.GetInfo(ctx).ContinuedExecutionRunID == ""
	err = end(ctx, runRounds(ctx, in, &result))
	return result, err
}

func runRounds(ctx workflow.Context, in PassInput, result *PassResult) error {
	for small := 0; small < smallRounds; {
		spans, err := ask(ctx, rollups.PlanPass, activities.Pass{Origin: origin(ctx), Rollup: in.Rollup})
		if err != nil || len(spans) == 0 {
			return err
		}
		if err := (window{bucket: BucketInput{Rollup: in.Rollup}}).run(ctx, spans); err != nil {
			return err
		}
		if err := wakeDependents(ctx, in.Rollup); err != nil {
			return err
		}
		if result.Idle = false; len(spans) <= windowSize {
			small++
		}
		if workflow.GetInfo(ctx).GetCurrentHistoryLength() > longHistory {
			return workflow.NewContinueAsNewError(ctx, RollupPass, in)
		}
	}
	return nil
}

func wakeDependents(ctx workflow.Context, rollup string) error {
	dependents, err := ask(ctx, rollups.ListDependents, rollup)
	if err != nil {
		return err
	}
	return startPasses(ctx, dependents)
}
