package rollup

import (
	"context"
	"slices"
	"time"

	"github.com/kalends/kalends/internal/core/aggregate"
	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/service/archive"
	"github.com/kalends/kalends/internal/service/catalog"
)

// unsettledListed is how many entities a freeze names.
const unsettledListed = 100

// Frozen is what a freeze did.
type Frozen struct {
	Until time.Time `json:"frozen_until"`
	// Behind is set if the rollup had yet to take in changes to the buckets that are now frozen.
	Behind         bool     `json:"behind" doc:"Whether changes to the frozen buckets are held already."`
	Future         bool     `json:"future" doc:"Whether buckets that have not ended are frozen too."`
	Unsettled      []string `json:"unsettled" doc:"Entities whose counter has no reading past the cut yet; at most 100."`
	UnsettledCount int      `json:"unsettled_count"`
}

// FreezeUntil is Freeze for a time as a user types it.
func (s *Service) FreezeUntil(ctx context.Context, name, until string) (Frozen, error) {
	a, t, err := s.resolve(ctx, name, until)
	if err != nil {
		return Frozen{}, err
	}
	unsettled, err := s.Unsettled(ctx, name, t)
	if err != nil {
		return Frozen{}, err
	}
	if err := s.Freeze(ctx, name, t); err != nil {
		return Frozen{}, err
	}
	progress, err := s.Progress(ctx, a.ID)
	return Frozen{
		Until: t.In(a.Zone), Behind: progress[a.ID].Held > 0, Future: t >= a.Rollup.Grid.Of(s.clock()).To,
		Unsettled: append([]string{}, unsettled[:min(len(unsettled), unsettledListed)]...), UnsettledCount: len(unsettled),
	}, err
}

// Freeze keeps a rollup's buckets that end by a time as a read shows them now. Those that no pass
// would compute yet become unknown, so that no level above takes them for empty.
func (s *Service) Freeze(ctx context.Context, name string, until chrono.Time) error {
	if !until.Finite() {
		return s.catalog.Freeze(ctx, name, until) // which says why not
	}
	return archive.Again(func() error {
		if _, _, err := s.lookWidened(ctx, name); err != nil {
			return err
		}
		a, v, err := s.look(ctx, name, true)
		if err != nil {
			return err
		}
		v.patient = true
		own, freezing := v.of[a.ID], writable(a.Rollup).Clip(chrono.Before(a.Rollup.Grid.Floor(until)))
		never := v.uncomputed(a).Subtract(own.Computed).Subtract(own.Rewound).Intersect(freezing)
		never = never.Clip(chrono.Since(min(v.first(a), v.edge(a))))
		unchanged, err := s.catchUp(ctx, a, v, freezing.Subtract(never))
		if err == nil {
			err = s.giveUp(ctx, a, frame.Region{Others: never})
		}
		if err != nil {
			return err
		}
		return s.catalog.Freeze(ctx, name, until, unchanged...)
	})
}

// catchUp stores what a fresh read computes in some time. A pass reads only stored rows, and could put
// older numbers back, so it returns the condition that nothing has replaced those buckets since.
func (s *Service) catchUp(ctx context.Context, a *schema.Archive, v standings, times chrono.Set) ([]catalog.Condition, error) {
	fresh, err := s.Fresh(ctx, a, nil)
	if err != nil {
		return nil, err
	}
	stale := fresh.dirty[a.ID].Within(times)
	if delete(fresh.dirty, a.ID); stale.Empty() {
		return nil, nil
	}
	r := &computation{Reading: fresh, archive: a, standings: v}
	changes, err := s.q.ListWidenedChanges(ctx, a.ID, stale.Times())
	if err == nil {
		err = r.take(ctx, changes)
	}
	if r.taken.covered = r.taken.covered.Union(stale); err == nil {
		err = r.choose(ctx, stale.Times())
	}
	if err != nil {
		return nil, err
	}
	replacement, err := r.replacement(ctx)
	if err != nil {
		return nil, err
	}
	// A source hands on only what differs from its stored rows. So buckets that rest on rows which it has
	// yet to store stay pending: if those rows are gone before its next pass, no change would tell of it.
	replacement.Redo = r.region.Within(throughSources(a, func(source *schema.Archive) chrono.Set { return fresh.dirty[source.ID].Times() }))
	stored := s.store.ReplaceAll(ctx, replacement)[0]
	return []catalog.Condition{archive.Seen{ID: a.ID, Commit: stored.Commit, Times: stale.Times()}.Check}, stored.Err
}

// giveUp makes some buckets unknown until they are computed.
func (s *Service) giveUp(ctx context.Context, a *schema.Archive, region frame.Region) error {
	r, err := s.Stored(ctx, a)
	if err != nil || region.Empty() {
		return err
	}
	was, err := r.Recorded(ctx, a, region)
	if err == nil {
		_, err = s.store.Replace(ctx, archive.Replacement{
			Archive: a, Basis: []archive.Seen{r.Seen(a, region.Times())},
			Was: was, Missing: was.Without(region).With(archive.Missing{archive.Unknown: region}), Redo: region,
		})
	}
	return err
}

// Unsettled lists the entities whose counters have no reading yet that closes the buckets before a time.
func (s *Service) Unsettled(ctx context.Context, name string, until chrono.Time) ([]string, error) {
	a, v, err := s.look(ctx, name, false)
	if err != nil || !a.Rollup.Plan.Counts() {
		return nil, err
	}
	r, plan, edge := s.storedAt(v), a.Rollup.Plan, a.Rollup.Grid.Floor(until)
	var unsettled []string
	for _, root := range a.Roots() {
		recent, err := r.listed(ctx, frame.RegionOf(nil, chrono.Span{From: edge - 1, To: edge}), plan, root)
		if err != nil {
			return nil, err
		}
		for _, batch := range batches(recent) {
			batch.Sets = slices.Repeat([]chrono.Set{{{From: edge, To: edge}}}, len(batch.Entities))
			earlier, later, err := r.needed(ctx, step{source: root, plan: plan}, batch)
			if err != nil {
				return nil, err
			}
			for entity, probes := range earlier {
				if slices.ContainsFunc(probes, func(p aggregate.Probe) bool { return !p.Settled(later[entity], edge) }) {
					unsettled = append(unsettled, entity)
				}
			}
		}
	}
	slices.Sort(unsettled)
	return slices.Compact(unsettled), nil
}
