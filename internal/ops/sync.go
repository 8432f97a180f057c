package ops

import (
	"context"
	"sync"
	"time"

	"github.com/kalends/kalends/internal/calendar"
	"github.com/kalends/kalends/internal/catalog"
	"github.com/kalends/kalends/internal/fault"
	"github.com/kalends/kalends/internal/rollup"
	"github.com/kalends/kalends/starter"
)

const (
	// syncWidth is how many rollups one sync drives at once.
	syncWidth = 16
	// PostgreSQL is asked for progress at these intervals, at first and at last.
	firstPoll, lastPoll = 20 * time.Millisecond, 100 * time.Millisecond
	// workerCheck is how often a wait makes sure that somebody is there to end it.
	workerCheck = 4 * time.Second
	// idleLimit is how long passes may find nothing to do while work is outstanding. Clocks differ, but not by that much.
	idleLimit = 30 * time.Second
	// passGrace is how long a sync that is through waits for its last passes to close their runs.
	passGrace = 500 * time.Millisecond
)

// Syncs brings rollups up to date on demand.
type Syncs struct {
	catalog  *catalog.Catalog
	calendar *calendar.Calendar
	rollups  *rollup.Service
	starter  *starter.Starter
}

// NewSyncs returns the use case behind kalends sync.
func NewSyncs(catalog *catalog.Catalog, calendar *calendar.Calendar, rollups *rollup.Service, starter *starter.Starter) *Syncs {
	return &Syncs{catalog: catalog, calendar: calendar, rollups: rollups, starter: starter}
}

// SyncProgress is how far a sync has come.
type SyncProgress struct {
	Rollups int     `json:"rollups" doc:"Those asked for, and the rollups that they read."`
	Current int     `json:"current"`
	Done    float64 `json:"done" doc:"From 0 to 1."`
	Working string  `json:"working,omitempty" doc:"A rollup that is being computed."`
	// LeftOut is in the last report only.
	LeftOut []Stalled `json:"left_out,omitempty" doc:"Active rollups that were not waited for."`
}

// Sync returns once some rollups, or all active ones, have taken in every commit that came before the call.
// An archive stands for the active rollups above it. Later writes do not hold it up. A rollup that fails does not stop those that do not read it.
func (s *Syncs) Sync(ctx context.Context, names []string, report func(SyncProgress) error) error {
	wanted, leftOut, err := s.choose(ctx, names)
	if err != nil {
		return err
	}
	stages := stagesOf(wanted)
	ctx, abort := context.WithCancelCause(ctx)
	var driving, passes sync.WaitGroup
	defer passes.Wait()
	defer driving.Wait()
	defer abort(nil)
	slots := make(chan struct{}, syncWidth)
	for _, st := range stages {
		driving.Go(func() {
			defer close(st.ended)
			for _, source := range st.sources {
				<-source.ended
				st.blocked = st.blocked || source.blocked || source.err != nil
			}
			if st.blocked {
				return
			}
			slots <- struct{}{}
			defer func() { <-slots }()
			if st.err = s.drive(ctx, st, &passes); st.err != nil && !fault.Lasting(st.err) {
				abort(st.err) // the others would meet it too
			}
		})
	}
	if err := s.watch(ctx, stages, whenDone(&driving), report); err != nil {
		return err
	}
	last := progressOf(stages)
	last.LeftOut = leftOut
	if err := report(last); err != nil {
		return err
	}
	select {
	case <-whenDone(&passes):
	case <-time.After(passGrace):
	}
	return failures(stages)
}

// drive starts passes until a rollup has taken in what it had to when drive began.
// PostgreSQL says when that is, so it does not matter who started a pass, or whether Temporal remembers it.
func (s *Syncs) drive(ctx context.Context, st *stage, passes *sync.WaitGroup) error {
	if _, err := s.calendar.Active(ctx, st.name); err != nil {
		return err
	}
	mark, err := s.rollups.Mark(ctx, st.name)
	if err != nil {
		return err
	}
	var (
		running  <-chan passEnd
		last     passEnd
		lastWork = time.Now()
	)
	for pause := firstPoll; ; pause = min(pause*5/4, lastPoll) {
		ran := s.rollups.NextRun(st.name)
		left, err := s.rollups.Outstanding(ctx, mark)
		if err != nil {
			return err
		}
		st.note(left)
		switch {
		case left.Empty():
			return nil
		case running != nil:
		case fault.Lasting(last.err):
			return fault.Conflict.Errorf("rollup %q failed: %w", st.name, last.err)
		case time.Since(lastWork) > idleLimit:
			return fault.Conflict.Errorf("rollup %q has yet to take in %s, and its passes find nothing that they can do. See `kalends status %[1]s`", st.name, left.Hull())
		default:
			if running, err = s.startPass(ctx, st.name, last.idle, passes); err != nil {
				return err
			}
		}
		select {
		case last = <-running:
			if running = nil; !last.idle {
				lastWork = time.Now()
			}
		case <-ran:
		case <-time.After(pause):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// passEnd is how a pass ended.
type passEnd struct {
	idle bool // it computed nothing
	err  error
}

// startPass starts a pass or joins the one that runs. After an idle pass it is in no hurry.
func (s *Syncs) startPass(ctx context.Context, name string, afterIdle bool, passes *sync.WaitGroup) (<-chan passEnd, error) {
	if afterIdle {
		time.Sleep(lastPoll)
	}
	if _, err := s.calendar.Active(ctx, name); err != nil {
		return nil, err
	}
	pass, err := s.starter.Pass(ctx, name, calendar.ByCLI)
	if err != nil {
		return nil, err
	}
	ended := make(chan passEnd, 1)
	passes.Go(func() {
		result, err := pass.Wait(ctx)
		ended <- passEnd{idle: result.Idle, err: err}
	})
	return ended, nil
}

// watch reports progress until every stage has ended.
func (s *Syncs) watch(ctx context.Context, stages []*stage, ended <-chan struct{}, report func(SyncProgress) error) error {
	for reports, checks := time.Tick(lastPoll), time.Tick(workerCheck); ; {
		var err error
		select {
		case <-ended:
			return context.Cause(ctx)
		case <-reports:
			err = report(progressOf(stages))
		case <-checks:
			if progressOf(stages).Working != "" {
				err = s.starter.CheckWorkers(ctx)
			}
		}
		if err != nil && ctx.Err() == nil {
			return err
		}
	}
}

func whenDone(group *sync.WaitGroup) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		group.Wait()
		close(done)
	}()
	return done
}
