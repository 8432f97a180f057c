// Package convoy lets the calls that come while some work is under way share its next turn.
package convoy

import (
	"context"
	"sync"
	"time"

	"github.com/kalends/kalends/internal/core/fault"
)

const (
	// maxWaiting is how many bytes may wait for a turn.
	maxWaiting = 256 << 20
	// turnTimeout bounds a turn, which no single caller may cancel.
	turnTimeout = time.Minute
)

// Convoy holds the items that wait for the one goroutine that works on them.
type Convoy[T any] struct {
	// Work does a turn, and leaves its results in the items.
	Work func(context.Context, []T)
	// TurnBytes is about how much one turn takes on.
	TurnBytes int
	// Patience is the longest that a turn waits for the callers whom the last one has answered.
	// Unless it waits for All, half of them will do, so that the others get ready while it works.
	Patience time.Duration
	All      bool

	mu      sync.Mutex
	waiting []member[T]
	size    int
	working bool
	// The next turn begins once so many items wait, which closes enough, or at a deadline.
	expected int
	enough   chan struct{}
	deadline time.Time
}

type member[T any] struct {
	item T
	size int
	done chan struct{}
}

// Join returns once an item of so many bytes has had its turn. After an error it may still get one, so the caller must leave it alone.
func (c *Convoy[T]) Join(ctx context.Context, item T, size int) error {
	m := member[T]{item, size, make(chan struct{})}
	idle, err := c.push(m)
	if err != nil {
		return err
	}
	// The caller does the first turn itself, which saves a lone one two hand-overs.
	if shared := context.WithoutCancel(ctx); idle && c.turn(shared) {
		go func() {
			for c.turn(shared) {
			}
		}()
	}
	select {
	case <-m.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// turn reports whether more items wait. If none does, the next one's goroutine works.
func (c *Convoy[T]) turn(ctx context.Context) (more bool) {
	members := c.pop()
	items := make([]T, len(members))
	for i, m := range members {
		items[i] = m.item
	}
	ctx, cancel := context.WithTimeout(ctx, turnTimeout)
	defer cancel()
	began := time.Now()
	c.Work(ctx, items)
	c.expect(len(members), min(8*time.Since(began), c.Patience))
	for _, m := range members {
		close(m.done)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.working = len(c.waiting) > 0
	return c.working
}

// push reports whether the caller has to be the goroutine that works.
func (c *Convoy[T]) push(m member[T]) (idle bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.size > maxWaiting {
		return false, fault.Overloaded.Errorf("writes are coming faster than PostgreSQL commits them. Try again shortly")
	}
	if c.waiting, c.size = append(c.waiting, m), c.size+m.size; len(c.waiting) == c.expected {
		close(c.enough)
		c.expected = 0
	}
	idle, c.working = !c.working, true
	return idle, nil
}

// expect has the next turn wait, for some time from now, until some answered callers are back.
func (c *Convoy[T]) expect(answered int, patience time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.expected = len(c.waiting) + answered; !c.All {
		c.expected /= 2
	}
	if c.enough, c.deadline = make(chan struct{}), time.Now().Add(patience); c.expected <= len(c.waiting) {
		c.expected = 0
	}
}

// pop takes the oldest items.
func (c *Convoy[T]) pop() (taken []member[T]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if enough, left := c.enough, time.Until(c.deadline); c.expected > 0 && left > 0 {
		c.mu.Unlock()
		select {
		case <-enough:
		case <-time.After(left):
		}
		c.mu.Lock()
	}
	c.expected = 0
	for size := 0; len(c.waiting) > 0 && size < c.TurnBytes; c.waiting = c.waiting[1:] {
		m := c.waiting[0]
		taken, size, c.size, c.waiting[0] = append(taken, m), size+m.size, c.size-m.size, member[T]{}
	}
	return taken
}
