package worker

import (
	"context"
	"log/slog"
	"runtime"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"

	"github.com/kalends/kalends/activities"
	"github.com/kalends/kalends/starter"
	"github.com/kalends/kalends/workflows"
)

const (
	// stopGrace is how long a running activity may take to finish at shutdown. After that another worker repeats it.
	stopGrace = 5 * time.Second
	// startPause is the time between attempts to reach Temporal.
	startPause = 2 * time.Second
)

// Activities are structs whose methods are activities.
type Activities []any

// Worker polls Temporal for workflows, and for activities in each lane.
type Worker struct {
	temporal   client.Client
	queue      string
	activities Activities
	slots      slots
	log        *slog.Logger
}

// New returns a worker whose slots fit in the pool.
func New(temporal client.Client, settings starter.Settings, activities Activities, pool *pgxpool.Pool, log *slog.Logger) *Worker {
	return &Worker{
		temporal: temporal, queue: settings.TaskQueue, activities: activities,
		slots: slotsFor(int(pool.Config().MaxConns), runtime.GOMAXPROCS(0)), log: log,
	}
}

// slots is how many activities of each sort run at once.
type slots struct {
	lanes map[workflows.Lane]int
	local int
}

// slotsFor leaves some of the pool to the API. A pass spends part of its time waiting
// for PostgreSQL, so it takes two for each core to keep them busy.
func slotsFor(connections, cores int) slots {
	return slots{
		lanes: map[workflows.Lane]int{
			workflows.LiveLane:     max(1, min(2*cores, connections/4)),
			workflows.BackfillLane: max(1, min(cores+1, connections/6)),
			workflows.JobLane:      max(1, connections/6),
		},
		local: max(2, connections/5),
	}
}

// Run works until ctx ends. While Temporal is down it waits.
func (w *Worker) Run(ctx context.Context) {
	var lanes sync.WaitGroup
	for lane := range w.slots.lanes {
		lanes.Go(func() { w.runLane(ctx, lane) })
	}
	lanes.Wait()
}

// runLane starts a new poller whenever one cannot start or gives up, as it does if Temporal has lost the namespace.
func (w *Worker) runLane(ctx context.Context, lane workflows.Lane) {
	for warned := false; ctx.Err() == nil; {
		err := w.poll(ctx, lane)
		if err != nil && ctx.Err() == nil && !warned && lane == workflows.LiveLane {
			w.log.WarnContext(ctx, "the worker cannot reach Temporal; trying again", "error", err)
			warned = true
		}
		select {
		case <-ctx.Done():
		case <-time.After(startPause):
		}
	}
}

func (w *Worker) poll(ctx context.Context, lane workflows.Lane) error {
	// Starting takes no context, and would hold up a shutdown while Temporal is down.
	if _, err := w.temporal.CheckHealth(ctx, nil); err != nil {
		return err
	}
	fatal := make(chan error, 1)
	poller := worker.New(w.temporal, lane.Queue(w.queue), worker.Options{
		MaxConcurrentActivityExecutionSize:      w.slots.lanes[lane],
		MaxConcurrentLocalActivityExecutionSize: w.slots.local,
		MaxConcurrentWorkflowTaskExecutionSize:  4 * w.slots.local,
		MaxHeartbeatThrottleInterval:            activities.HeartbeatInterval,
		WorkerStopTimeout:                       stopGrace,
		// A busy machine may stall a workflow for longer than the default second.
		DeadlockDetectionTimeout: 8 * time.Second,
		DisableWorkflowWorker:    lane != workflows.LiveLane,
		Interceptors:             []interceptor.WorkerInterceptor{&activities.Interceptor{}},
		OnFatalError:             func(err error) { fatal <- err },
	})
	if lane == workflows.LiveLane {
		workflows.Register(poller)
	}
	for _, methods := range w.activities {
		poller.RegisterActivity(methods)
	}
	if err := poller.Start(); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		poller.Stop()
		return nil
	case err := <-fatal: // it stops itself
		return err
	}
}
