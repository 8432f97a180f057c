package workflows

import (
	"cmp"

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
func RollupPass(ctx workflow.Context, in PassInput) (PassResult, error) {
	if in.Rollup == "" {
		return PassResult{}, missing("rollup", passExample)
	}
	rounds, err := runRounds(ctx, in)
	// The dependents come last: one that ended while this task still worked would make Temporal repeat it.
	if err = end(ctx, err); rounds > 0 && ctx.Err() == nil {
		err = cmp.Or(wakeDependents(ctx, in.Rollup), err)
	}
	return PassResult{Idle: rounds == 0 && workflow.GetInfo(ctx).ContinuedExecutionRunID == ""}, err
}

func runRounds(ctx workflow.Context, in PassInput) (rounds int, err error) {
	for small := 0; small < smallRounds; rounds++ {
		if workflow.GetInfo(ctx).GetCurrentHistoryLength() > longHistory && rounds > 0 {
			return rounds, workflow.NewContinueAsNewError(ctx, RollupPass, in)
		}
		spans, err := ask(ctx, rollups.PlanPass, activities.Pass{Origin: origin(ctx), Rollup: in.Rollup})
		if err != nil || len(spans) == 0 {
			return rounds, err
		}
		if len(spans) <= windowSize {
			small++
		}
		if rounds > 0 && len(spans) > windowSize { // they need not wait for the end of a long pass
			if err := wakeDependents(ctx, in.Rollup); err != nil {
				return rounds, err
			}
		}
		if err := (window{bucket: BucketInput{Rollup: in.Rollup}}).run(ctx, spans); err != nil {
			return rounds, err
		}
	}
	return rounds, nil
}

func wakeDependents(ctx workflow.Context, rollup string) error {
	dependents, err := ask(ctx, rollups.ListDependents, rollup)
	if err != nil {
		return err
	}
	return startPasses(ctx, dependents)
}
