// Package catchup is the scheduler behind kalends sync: it starts passes until some rollups are current.
package catchup

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/service/archive"
	"github.com/kalends/kalends/internal/service/calendar"
	"github.com/kalends/kalends/internal/service/catalog"
	"github.com/kalends/kalends/internal/service/rollup"
	"github.com/kalends/kalends/starter"
)

const (
	// poll is how often PostgreSQL is asked for progress.
	poll = 100 * time.Millisecond
	// workerCheck is how often a wait makes sure that somebody is there to end it.
	workerCheck = 4 * time.Second
	// idleLimit is how long passes may end with nothing done while work is outstanding. Clocks differ, but not by that much.
	idleLimit = 30 * time.Second
	// passGrace is how long a sync that is through waits for its last passes to close their runs.
	passGrace = 500 * time.Millisecond
)

// Syncs brings rollups up to date on demand.
type Syncs struct {
	catalog  *catalog.Catalog
	calendar *calendar.Calendar
	rollups  *rollup.Service
	store    *archive.Store
	starter  *starter.Starter
}

// NewSyncs returns the use case behind kalends sync.
func NewSyncs(catalog *catalog.Catalog, calendar *calendar.Calendar, rollups *rollup.Service, store *archive.Store, starter *starter.Starter) *Syncs {
	return &Syncs{catalog: catalog, calendar: calendar, rollups: rollups, store: store, starter: starter}
}

// syncing is one sync. PostgreSQL says when it is through, so it does not matter who started a pass, or whether Temporal remembers it.
type syncing struct {
	*Syncs
	backlog *rollup.Backlog
	all     bool // no rollup is left out
	failed  map[*schema.Archive]error
	// awaited has the rollups whose own pass is under way, and nil while the chains are passed. Each sends one ending.
	awaited map[*schema.Archive]bool
	endings chan ending
	waiters sync.WaitGroup
	meter   meter
	// idleSince is when the backlog last shrank, or a pass computed anything. fruitless counts the starts since.
	idleSince time.Time
	fruitless int
}

// ending is how the pass of a rollup ended or, for nil, those of the chains.
type ending struct {
	rollup *schema.Archive
	idle   bool
	alone  []string
	err    error
}

// Sync returns once some rollups, or all active ones, have taken in every commit that came before the call.
// An archive stands for the active rollups above it. Later writes do not hold it up. A rollup that fails does not stop those that do not read it.
func (s *Syncs) Sync(ctx context.Context, names []string, report func(SyncProgress) error) error {
	wanted, leftOut, err := s.choose(ctx, names)
	if err != nil {
		return err
	}
	y := &syncing{
		Syncs: s, backlog: s.rollups.Backlog(wanted), all: len(names)+len(leftOut) == 0,
		failed: map[*schema.Archive]error{}, awaited: map[*schema.Archive]bool{}, meter: meter{most: map[int64]float64{}}, idleSince: time.Now(),
	}
	y.endings = make(chan ending, len(y.backlog.Rollups)+1)
	ctx, stop := context.WithCancel(ctx)
	defer y.waiters.Wait()
	defer stop()
	if err := y.follow(ctx); err != nil {
		return err
	}
	if err := y.drive(ctx, report); err != nil {
		return err
	}
	if err := y.requireFollowed(ctx); err != nil {
		return err
	}
	if err := y.tend(ctx); err != nil {
		return err
	}
	last, _ := y.meter.read(y.backlog)
	last.LeftOut, last.Working = leftOut, ""
	if err := report(last); err != nil {
		return err
	}
	delete(y.awaited, nil)
	for grace := time.After(passGrace); len(y.awaited) > 0; {
		select {
		case e := <-y.endings:
			delete(y.awaited, e.rollup)
		case <-grace:
			clear(y.awaited)
		}
	}
	return y.failures()
}

func (y *syncing) drive(ctx context.Context, report func(SyncProgress) error) error {
	if err := y.requireActive(ctx, y.backlog.Rollups); err != nil {
		return err
	}
	for reported, checks := time.Now(), time.Tick(workerCheck); ; {
		ran, began := y.rollups.NextCommit(), time.Now()
		if err := y.backlog.Update(ctx); err != nil {
			return err
		}
		// Asking must not take the time from the work.
		pause := max(poll, 10*time.Since(began))
		progress, shrunk := y.meter.read(y.backlog)
		if shrunk {
			y.idleSince, y.fruitless = time.Now(), 0
		}
		if through, err := y.start(ctx); through || err != nil {
			return err
		}
		if time.Since(reported) >= poll {
			if err := report(progress); err != nil {
				return err
			}
			reported = time.Now()
		}
		var err error
		select {
		case e := <-y.endings:
			err = y.note(ctx, e)
		case <-checks:
			err = y.starter.CheckWorkers(ctx)
		case <-ran:
		case <-time.After(pause):
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
	}
}

// requireActive fails those of some rollups that are not.
func (y *syncing) requireActive(ctx context.Context, rollups []*schema.Archive) error {
	for _, a := range rollups {
		if _, err := y.calendar.Active(ctx, a.Name); fault.Lasting(err) {
			y.failed[a] = err
		} else if err != nil {
			return err
		}
	}
	return nil
}

// start passes the chains of the rollups that have work left and no pass, unless it is doing so already.
func (y *syncing) start(ctx context.Context) (through bool, err error) {
	open := slices.DeleteFunc(slices.Clone(y.backlog.Rollups), func(a *schema.Archive) bool { return y.backlog.Left[a.ID] == nil || y.blocked(a) })
	unserved := slices.DeleteFunc(slices.Clone(open), func(a *schema.Archive) bool { return y.awaited[a] })
	if y.awaited[nil] || len(unserved) == 0 {
		return len(open) == 0, nil
	}
	if y.fruitless++; y.fruitless > 2 {
		time.Sleep(poll)
	}
	for i := 0; time.Since(y.idleSince) > idleLimit && i < len(unserved); i++ {
		a := unserved[i]
		y.failed[a] = fault.Conflict.Errorf("rollup %q has yet to take in %s, and its passes find nothing that they can do. See `kalends status %[1]s`", a.Name, y.backlog.Left[a.ID].Hull())
	}
	if err := y.requireActive(ctx, unserved); err != nil {
		return false, err
	}
	passing := slices.DeleteFunc(slices.Clone(y.backlog.Rollups), func(a *schema.Archive) bool { return y.backlog.Through(a) || y.blocked(a) || y.awaited[a] })
	if len(passing) == 0 {
		return y.start(ctx)
	}
	wait, err := y.starter.PassChains(ctx, rollup.Batches(passing, !y.all || len(y.failed)+len(y.awaited) > 0))
	if err == nil {
		y.await(nil, func() (e ending) { e.alone, e.err = wait(ctx); return e })
	}
	return false, err
}

func (y *syncing) await(a *schema.Archive, wait func() ending) {
	y.awaited[a] = true
	y.waiters.Go(func() {
		e := wait()
		e.rollup = a
		y.endings <- e
	})
}

// note takes in an ending. Temporal's own errors are left to the next start.
func (y *syncing) note(ctx context.Context, e ending) error {
	delete(y.awaited, e.rollup)
	switch {
	case fault.Lasting(e.err) && e.rollup == nil:
		return e.err
	case fault.Lasting(e.err):
		y.failed[e.rollup] = fault.Conflict.Errorf("rollup %q failed: %w", e.rollup.Name, e.err)
	case e.rollup != nil && !e.idle:
		y.idleSince, y.fruitless = time.Now(), 0
	}
	for _, a := range y.backlog.Rollups {
		if slices.Contains(e.alone, a.Name) && !y.awaited[a] {
			y.await(a, func() (e ending) { e.idle, e.err = y.starter.AwaitPass(ctx, a.Name); return e })
		}
	}
	return nil
}

// blocked reports whether a rollup, or one that it reads, has failed.
func (y *syncing) blocked(a *schema.Archive) bool {
	return y.failed[a] != nil || len(y.failed) > 0 && a.Rollup != nil && slices.ContainsFunc(a.Rollup.Sources, func(s schema.Source) bool { return y.blocked(s.Archive) })
}

// failures gives the cause of each rollup that failed, and names those that it held up.
func (y *syncing) failures() error {
	var errs []error
	for _, a := range y.backlog.Rollups {
		if i := slices.IndexFunc(a.Rollup.Sources, func(s schema.Source) bool { return y.failed[s.Archive] != nil }); i >= 0 {
			errs = append(errs, fault.Conflict.Errorf("rollup %q cannot be current while its source %q is not", a.Name, a.Rollup.Sources[i].Archive.Name))
		} else {
			errs = append(errs, y.failed[a])
		}
	}
	return errors.Join(errs...)
}
