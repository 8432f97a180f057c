package archive

import (
	"sync"
	"time"

	"github.com/kalends/kalends/internal/core/fault"
)

// maxQueued is how many bytes of rows may wait for a commit.
const maxQueued = 256 << 20

// queue holds the requests that wait for the one goroutine that commits them.
type queue struct {
	mu         sync.Mutex
	waiting    []*request
	size       int
	committing bool
	// The next commit begins once so many requests wait, which closes enough, or at a deadline.
	expected int
	enough   chan struct{}
	deadline time.Time
}

// push reports whether the caller has to be that goroutine.
func (q *queue) push(r *request) (idle bool, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.size > maxQueued {
		return false, fault.Overloaded.Errorf("writes are coming faster than PostgreSQL commits them. Try again shortly")
	}
	if q.waiting, q.size = append(q.waiting, r), q.size+r.size; len(q.waiting) == q.expected {
		close(q.enough)
		q.expected = 0
	}
	idle, q.committing = !q.committing, true
	return idle, nil
}

// expect has the next commit wait, for some time from now, until some answered senders are back.
// Unless it is to wait for all, half of the senders will do, so that the others are read while it commits.
func (q *queue) expect(answered int, patience time.Duration, all bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.expected = len(q.waiting) + answered; !all {
		q.expected /= 2
	}
	if q.enough, q.deadline = make(chan struct{}), time.Now().Add(patience); q.expected <= len(q.waiting) {
		q.expected = 0
	}
}

// pop takes the oldest requests, about limit bytes of them.
func (q *queue) pop(limit int) (taken []*request) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if enough, left := q.enough, time.Until(q.deadline); q.expected > 0 && left > 0 {
		q.mu.Unlock()
		select {
		case <-enough:
		case <-time.After(left):
		}
		q.mu.Lock()
	}
	q.expected = 0
	for size := 0; len(q.waiting) > 0 && size < limit; q.waiting[0], q.waiting = nil, q.waiting[1:] {
		r := q.waiting[0]
		taken, size, q.size = append(taken, r), size+r.size, q.size-r.size
	}
	return taken
}

// goOn reports whether more requests wait. If none does, the next one's goroutine commits.
func (q *queue) goOn() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.committing = len(q.waiting) > 0
	return q.committing
}
