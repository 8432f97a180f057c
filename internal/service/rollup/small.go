package rollup

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/plumbing/postgres"
	"github.com/kalends/kalends/internal/service/archive"
)

// Passed is what a small pass did. One that is Alone did nothing: it is large or has failed, and needs a workflow of its own.
type Passed struct {
	Rollup *schema.Archive
	Spans  chrono.Set
	Result
	Alone bool
}

// passedTogether is the most passes that share a commit. A process holds twice as many at a time, in all its batches.
const passedTogether = 256

// small is the passes of a batch.
type small struct {
	*Service
	// room bounds the values that they read at one time.
	room *semaphore.Weighted
	busy []int64
}

// PassChains does the small work of a batch, a level at a time. The passes of a level share their round trips and their commit.
// It leaves alone the busy rollups, whose own pass is under way. After an error, it still returns what it did.
func (s *Service) PassChains(ctx context.Context, b Batch, busy []int64) (passed []Passed, err error) {
	snapshot, err := s.catalog.Snapshot(ctx)
	if err == nil && b.Newest != 0 && snapshot.ByID(b.Newest) == nil {
		snapshot, err = s.catalog.Reload(ctx)
	}
	if err != nil {
		return nil, err
	}
	piped := *s
	piped.q = db.New(postgres.NewPipeline(ctx, s.pool))
	piped.store = s.store.Through(piped.q)
	m := small{&piped, semaphore.NewWeighted(int64(s.spanValues)), busy}
	for _, level := range levelsOf(b.rollups(snapshot)) {
		for part := range slices.Chunk(level, passedTogether) {
			more, err := m.passLevel(ctx, part)
			if passed = append(passed, more...); err != nil {
				return passed, err
			}
		}
	}
	return passed, nil
}

// smallPass is a computation of a small pass.
type smallPass struct {
	computation
	replacement archive.Replacement
	alone       bool
	err         error
}

func (m small) passLevel(ctx context.Context, level []*schema.Archive) (passed []Passed, err error) {
	if err := m.passing.Acquire(ctx, int64(len(level))); err != nil {
		return nil, err
	}
	defer m.passing.Release(int64(len(level)))
	runs, err := m.open(ctx, schema.IDs(level))
	switch {
	case errors.Is(err, archive.ErrOvertaken):
		return nil, nil
	case postgres.TimedOut(err): // the work is made smaller
		for _, a := range level {
			passed = append(passed, Passed{Rollup: a, Alone: true})
		}
		return passed, nil
	case err != nil:
		return nil, err
	}
	var (
		committing   []*smallPass
		replacements []archive.Replacement
	)
	for _, r := range runs {
		if r.err == nil && r.replacement.Archive != nil {
			committing, replacements = append(committing, r), append(replacements, r.replacement)
		}
	}
	for i, outcome := range m.store.ReplaceAll(ctx, replacements...) {
		r := committing[i]
		r.RowsRead, r.RowsWritten, r.err = r.scanned.Load(), outcome.Rows, outcome.Err
	}
	for _, r := range runs {
		switch {
		case errors.Is(r.err, archive.ErrOvertaken): // what the others have left is for the next time
		case postgres.Unavailable(r.err) || ctx.Err() != nil && r.err != nil:
			err = cmp.Or(err, r.err)
		case r.err != nil || r.alone:
			passed = append(passed, Passed{Rollup: r.archive, Alone: true})
		case !r.progress.Computed.Empty():
			passed = append(passed, Passed{Rollup: r.archive, Spans: r.progress.Computed, Result: r.Result})
		}
	}
	return passed, err
}

// open prepares a computation for each of some rollups that has changes.
func (m small) open(ctx context.Context, ids []int64) (runs []*smallPass, err error) {
	changed, err := m.q.ListChangedRollups(ctx, ids)
	if err != nil || len(changed) == 0 {
		return nil, err
	}
	rollups, v, err := m.lookAtAll(ctx, changed)
	if err != nil {
		return nil, err
	}
	changed = slices.DeleteFunc(changed, func(id int64) bool {
		return rollups[id] == nil || v.of[id].Written == 0 && v.work(rollups[id]).Empty()
	})
	changes, err := m.q.ListChangesToTake(ctx, changed, widenBatch)
	if err != nil {
		return nil, err
	}
	own := map[int64][]change{}
	for _, c := range changes {
		own[c.RollupID] = append(own[c.RollupID], c)
	}
	var preparing sync.WaitGroup
	heads := m.storedAt(v).heads
	for _, id := range changed {
		r := &smallPass{computation: computation{Reading: &Reading{Service: m.Service, heads: heads}, archive: rollups[id], standings: v}}
		if runs = append(runs, r); slices.Contains(m.busy, id) || v.of[id].Written > widenBatch {
			r.alone = true
			continue
		}
		preparing.Go(func() { r.err = m.prepare(ctx, r, own[id]) })
	}
	preparing.Wait()
	return runs, nil
}

// prepare works out a computation's replacement. If that is not small, it only widens.
func (m small) prepare(ctx context.Context, r *smallPass, changes []change) (err error) {
	if err := r.take(ctx, changes); err != nil {
		return err
	}
	if r.archive.Rollup.State == schema.Active {
		err = r.choose(ctx, r.standings.automatic(r.archive))
	}
	if err != nil {
		return err
	}
	loads, err := r.weigh(ctx, r.archive, r.region)
	values := total(loads)
	if r.alone = values > m.spanValues/4 || !r.progress.Unfit.Empty(); r.alone {
		r.region, r.kept, r.progress = frame.Region{}, frame.Region{}, archive.Progress{}
	}
	if err != nil || r.progress.Computed.Empty() && len(r.taken.written) == 0 {
		return err
	}
	if r.replacement, err = r.computation.replacement(ctx); r.replacement.Rows != nil {
		r.replacement.Rows = m.inRoom(ctx, int64(values), r.replacement.Rows)
	}
	return err
}

func (m small) inRoom(ctx context.Context, values int64, rows frame.Stream) frame.Stream {
	return func(yield func(*frame.Frame, error) bool) {
		if err := m.room.Acquire(ctx, values); err != nil {
			yield(nil, err)
			return
		}
		defer m.room.Release(values)
		rows(yield)
	}
}
