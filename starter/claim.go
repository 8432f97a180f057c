package starter

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"

	"github.com/kalends/kalends/activities"
	"github.com/kalends/kalends/internal/fault"
	"github.com/kalends/kalends/workflows"
)

// installationMemo names, in a schedule's action, the database that the schedule is for.
const installationMemo = "installation"

// Claim makes sure that the task queue is this database's, which the tick's schedule says. If it is another's, the error is fault.Conflict.
//
// The first time that a process reaches Temporal, it takes the queue over from a database that has no process left, as after a restore.
// It never does so later, or one that was turned away would take the queue while the rightful ones restart.
func (s *Starter) Claim(ctx context.Context) error {
	first := s.holding.Load() == nil
	holder, err := s.holder(ctx)
	if err != nil {
		return err
	}
	holding := holder == s.settings.Installation
	if !holding && first {
		if holding, err = s.takeOver(ctx, holder); err != nil {
			return err
		}
	}
	if s.holding.Store(&holding); !holding {
		return s.errTaken()
	}
	return nil
}

// callAsHolder is call, for what only the database that holds the task queue may do.
func (s *Starter) callAsHolder(ctx context.Context, do func(context.Context) error) error {
	if holding := s.holding.Load(); holding == nil || !*holding {
		if err := s.Claim(ctx); err != nil {
			return err
		}
	}
	return call(ctx, do)
}

func (s *Starter) errTaken() error {
	return fault.Conflict.Errorf("the task queue %q in the Temporal namespace %q is in use by kalends on another database, and two cannot share one. "+
		"Set KALENDS_TASK_QUEUE to a name of its own in each process of this database. If this database replaces the other, "+
		"stop the other's processes and start this one again", s.settings.TaskQueue, s.settings.Namespace)
}

// holder returns the database that the tick's schedule is for. If there is no schedule it makes one, which only one process can.
func (s *Starter) holder(ctx context.Context) (holder activities.Installation, err error) {
	schedules := s.temporal.ScheduleClient()
	err = call(ctx, func(ctx context.Context) error {
		for {
			described, err := schedules.GetHandle(ctx, s.ids.Tick()).Describe(ctx)
			if err == nil {
				holder = installationOf(described.Schedule)
			}
			if _, missing := errors.AsType[*serviceerror.NotFound](err); !missing {
				return err
			}
			holder = s.settings.Installation
			if _, err := schedules.Create(ctx, s.tick()); !errors.Is(err, temporal.ErrScheduleAlreadyRunning) {
				return err
			}
		}
	})
	return holder, err
}

// installationOf returns "" for a schedule that kalends did not make.
func installationOf(schedule client.Schedule) (installation activities.Installation) {
	if action, ok := schedule.Action.(*client.ScheduleWorkflowAction); ok {
		payload, _ := action.Memo[installationMemo].(*common.Payload)
		_ = converter.GetDefaultDataConverter().FromPayload(payload, &installation)
	}
	return installation
}

// takeOver takes the task queue unless a process of its holder is alive. It ends the workflows that the holder has left:
// they could only fail here, and until then a pass would keep out this database's pass of the same name.
func (s *Starter) takeOver(ctx context.Context, holder activities.Installation) (taken bool, err error) {
	// This comes first, since another process of this database may take the queue during the roll call, and start work.
	left, err := s.running(ctx)
	if err != nil {
		return false, err
	}
	if alive, err := s.answers(ctx, workflows.Processes, holder); err != nil || alive {
		return false, err
	}
	if now, err := s.holder(ctx); err != nil || now != holder {
		return now == s.settings.Installation, err
	}
	for _, execution := range left {
		err := s.temporal.TerminateWorkflow(ctx, execution.GetWorkflowId(), execution.GetRunId(), "another database has taken over the task queue")
		if _, ended := errors.AsType[*serviceerror.NotFound](err); err != nil && !ended {
			return false, unreachable(ctx, err)
		}
	}
	err = call(ctx, func(ctx context.Context) error { return s.put(ctx, s.tick()) })
	return err == nil, err
}

// running lists the workflows on the task queue that have not ended.
func (s *Starter) running(ctx context.Context) (executions []*common.WorkflowExecution, err error) {
	queue := strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(s.settings.TaskQueue)
	request := &workflowservice.ListWorkflowExecutionsRequest{Query: fmt.Sprintf("TaskQueue = '%s' AND ExecutionStatus = 'Running'", queue)}
	for {
		err := call(ctx, func(ctx context.Context) error {
			page, err := s.temporal.ListWorkflow(ctx, request)
			for _, info := range page.GetExecutions() {
				executions = append(executions, info.GetExecution())
			}
			request.NextPageToken = page.GetNextPageToken()
			return err
		})
		if err != nil || len(request.NextPageToken) == 0 {
			return executions, err
		}
	}
}
