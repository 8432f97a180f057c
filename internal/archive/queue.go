package archive

import (
	"sync"
	"time"

	"github.com/kalends/kalends/internal/fault"
)

// maxQueued is how many bytes of rows may wait for a commit.
const maxQueued = 256 << 20

// queue holds the requests that wait for the one goroutine that commits them.
type queue struct {
	mu       sync.Mutex
	waiting  []*request
	size     int
	draining bool
}

// push reports whether the caller has to start that goroutine.
func (q *queue) push(r *request) (idle bool, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.size > maxQueued {
		return false, fault.Overloaded.Errorf("writes are coming faster than PostgreSQL commits them. Try again shortly")
	}
	q.waiting, q.size = append(q.waiting, r), q.size+r.size
	idle, q.draining = !q.draining, true
	return idle, nil
}

// pop takes the oldest requests, about limit bytes of them. After it returns nil, the goroutine must end.
func (q *queue) pop(limit int) []*request {
	q.mu.Lock()
	defer q.mu.Unlock()
	var taken []*request
	for size := 0; len(q.waiting) > 0 && size < limit; q.waiting[0], q.waiting = nil, q.waiting[1:] {
		r := q.waiting[0]
		taken, size, q.size = append(taken, r), size+r.size, q.size-r.size
	}
	q.draining = taken != nil
	return taken
}

func (q *queue) len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.waiting)
}

// await returns when n requests wait, or after some time.
func (q *queue) await(n int, patience time.Duration) {
	for began := time.Now(); q.len() < n && time.Since(began) < patience; {
		time.Sleep(time.Millisecond)
	}
}
