package ops

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/kalends/kalends/internal/calendar"
	"github.com/kalends/kalends/internal/catalog"
	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/fault"
	"github.com/kalends/kalends/internal/rollup"
	"github.com/kalends/kalends/internal/schema"
	"github.com/kalends/kalends/starter"
)

const (
	// syncWidth is how many rollups one sync drives at once.
	syncWidth = 16
	// PostgreSQL is asked for progress at these intervals, at first and at last.
	firstPoll, lastPoll = 10 * time.Millisecond, 100 * time.Millisecond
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

// Stalled is an active rollup that cannot advance, because one below it is paused.
type Stalled struct {
	Rollup string `json:"rollup"`
	Source string `json:"source" doc:"The rollup below it that is created or disabled."`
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

// stage is one rollup's part in a sync. It begins when its sources' stages have ended.
type stage struct {
	name    string
	sources []*stage
	ended   chan struct{}
	blocked bool // by a source that failed
	err     error

	mu         sync.Mutex
	working    bool
	current    bool
	most, left float64 // outstanding time
}

// choose returns the rollups to wait for. One that was not named is left out if its user has paused it, or a rollup below it.
func (s *Syncs) choose(ctx context.Context, names []string) (wanted []*schema.Archive, leftOut []Stalled, err error) {
	snapshot, err := s.catalog.Reload(ctx)
	if err != nil {
		return nil, nil, err
	}
	var implied []string
	for _, name := range names {
		switch a, err := s.catalog.Archive(ctx, name); {
		case err != nil:
			return nil, nil, err
		case a.Rollup == nil:
			implied = above(a, implied)
		default:
			wanted = append(wanted, a)
		}
	}
	chains := pausedChains(snapshot)
	for a := range snapshot.Rollups() {
		if len(names) > 0 && !slices.Contains(implied, a.Name) {
			continue
		}
		switch paused := chains[a]; {
		case paused == nil || a.Rollup.State == schema.Failed:
			wanted = append(wanted, a)
		case paused != a:
			leftOut = append(leftOut, Stalled{Rollup: a.Name, Source: paused.Name})
		}
	}
	return wanted, leftOut, nil
}

// pausedChains gives each rollup one that is created or disabled: itself, or else one down its chain.
func pausedChains(snapshot *schema.Snapshot) map[*schema.Archive]*schema.Archive {
	paused := map[*schema.Archive]*schema.Archive{}
	for a := range snapshot.Rollups() {
		if a.Rollup.State == schema.Created || a.Rollup.State == schema.Disabled {
			paused[a] = a
		}
		for _, source := range a.Rollup.Sources {
			paused[a] = cmp.Or(paused[a], paused[source.Archive])
		}
	}
	return paused
}

// stagesOf returns a stage for each rollup that is wanted or read by one, sources first.
func stagesOf(wanted []*schema.Archive) []*stage {
	var stages []*stage
	byName := map[string]*stage{}
	var add func(*schema.Archive) *stage
	add = func(a *schema.Archive) *stage {
		if byName[a.Name] == nil {
			st := &stage{name: a.Name, ended: make(chan struct{})}
			for _, source := range a.Rollup.Sources {
				if source.Archive.Rollup != nil {
					st.sources = append(st.sources, add(source.Archive))
				}
			}
			byName[a.Name], stages = st, append(stages, st)
		}
		return byName[a.Name]
	}
	for _, a := range wanted {
		add(a)
	}
	return stages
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

func (st *stage) note(left chrono.Set) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.current, st.working, st.left = left.Empty(), !left.Empty(), 0
	if hull := left.Hull(); !hull.From.Finite() || !hull.To.Finite() {
		st.most = 0 // no pass has yet found where the data lies
		return
	}
	for _, span := range left {
		st.left += float64(span.To - span.From)
	}
	st.most = max(st.most, st.left)
}

func progressOf(stages []*stage) SyncProgress {
	progress := SyncProgress{Rollups: len(stages), Done: 1}
	var done float64
	for _, st := range slices.Backward(stages) {
		st.mu.Lock()
		if st.working {
			progress.Working = st.name
		}
		if st.current {
			progress.Current++
			done++
		} else if st.most > 0 {
			done += 1 - st.left/st.most
		}
		st.mu.Unlock()
	}
	if len(stages) > 0 {
		progress.Done = done / float64(len(stages))
	}
	return progress
}

// failures gives the cause of each stage that failed, and names the rollups that it held up.
func failures(stages []*stage) error {
	var errs []error
	for _, st := range stages {
		errs = append(errs, st.err)
		if i := slices.IndexFunc(st.sources, func(source *stage) bool { return source.err != nil }); i >= 0 {
			errs = append(errs, fault.Conflict.Errorf("rollup %q cannot be current while its source %q is not", st.name, st.sources[i].name))
		}
	}
	return errors.Join(errs...)
}

func whenDone(group *sync.WaitGroup) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		group.Wait()
		close(done)
	}()
	return done
}
