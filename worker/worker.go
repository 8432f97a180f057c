package worker

import (
	"runtime"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"

	"github.com/kalends/kalends/activities"
	"github.com/kalends/kalends/workflows"
)

// stopGrace is how long a running activity may take to finish at shutdown. After that another worker repeats it.
const stopGrace = 5 * time.Second

// Activities are structs whose methods are activities.
type Activities []any

// Work makes a process a worker, which polls for workflows, and for activities in each lane. Its slots fit in the pool.
// It must be called before Run.
func (m *Member) Work(all Activities, pool *pgxpool.Pool) {
	slots := slotsFor(int(pool.Config().MaxConns), runtime.GOMAXPROCS(0))
	for lane, size := range slots.lanes {
		m.posts = append(m.posts, post{
			queue: lane.Queue(m.settings.TaskQueue),
			options: worker.Options{
				MaxConcurrentActivityExecutionSize:      size,
				MaxConcurrentLocalActivityExecutionSize: slots.local,
				MaxConcurrentWorkflowTaskExecutionSize:  4 * slots.local,
				MaxHeartbeatThrottleInterval:            activities.HeartbeatInterval,
				WorkerStopTimeout:                       stopGrace,
				DisableWorkflowWorker:                   lane != workflows.LiveLane,
				Interceptors:                            []interceptor.WorkerInterceptor{&activities.Interceptor{Installation: m.settings.Installation}},
			},
			register: func(poller worker.Registry) {
				if lane == workflows.LiveLane {
					workflows.Register(poller)
				}
				for _, methods := range all {
					poller.RegisterActivity(methods)
				}
			},
		})
	}
	m.attend(workflows.Workers)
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
