package activities

import (
	"context"

	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"
)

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
