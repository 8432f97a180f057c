package rollup

import "sync"

// bells wakes those who wait for a rollup's next run, by its name.
type bells struct {
	mu      sync.Mutex
	waiting map[string]chan struct{}
}

// NextRun returns a channel that is closed when this process has next run a span of a rollup.
// It only saves time: other processes run spans too.
func (b *bells) NextRun(name string) <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiting[name] == nil {
		b.waiting[name] = make(chan struct{})
	}
	return b.waiting[name]
}

func (b *bells) ring(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if bell := b.waiting[name]; bell != nil {
		close(bell)
		delete(b.waiting, name)
	}
}
