package localtemporal

import (
	"context"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// kept is how many of the newest workflows stay, for each query. Those that failed stay for all of historyRetention.
var kept = map[string]int{
	"ExecutionStatus IN ('Completed', 'ContinuedAsNew')":                                     1000,
	"ExecutionStatus = 'ContinuedAsNew' AND TemporalNamespaceDivision = 'TemporalScheduler'": 10,
}

// keepPruned bounds the server's storage by count, since a retention in time allows any size.
func keepPruned(ctx context.Context, service workflowservice.WorkflowServiceClient, namespace string, log *zap.Logger) {
	for ticks := time.Tick(time.Minute); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		for query, keep := range kept {
			if err := Prune(ctx, service, namespace, query, keep); err != nil && ctx.Err() == nil {
				log.Warn("cannot delete old workflows; the next round tries again", zap.Error(err))
			}
		}
	}
}

// Prune deletes the histories and visibility rows of all but the newest workflows that match a query.
func Prune(ctx context.Context, service workflowservice.WorkflowServiceClient, namespace, query string, keep int) error {
	for request := (&workflowservice.ListWorkflowExecutionsRequest{Namespace: namespace, Query: query}); ; {
		page, err := service.ListWorkflowExecutions(ctx, request)
		for _, found := range page.GetExecutions() {
			if keep--; keep < 0 && err == nil {
				_, err = service.DeleteWorkflowExecution(ctx, &workflowservice.DeleteWorkflowExecutionRequest{Namespace: namespace, WorkflowExecution: found.GetExecution()})
			}
			if status.Code(err) == codes.NotFound { // its visibility row goes last
				err = nil
			}
		}
		if request.NextPageToken = page.GetNextPageToken(); err != nil || len(request.NextPageToken) == 0 {
			return err
		}
	}
}
