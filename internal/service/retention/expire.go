package retention

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/kalends/kalends/internal/core/aggregate"
	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/job"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/plumbing/folder"
	"github.com/kalends/kalends/internal/service/archive"
	"github.com/kalends/kalends/internal/service/rollup"
)

// Report is what Expire did, or would do.
type Report struct {
	Rows int64
	// Cut is the time before which rows expire unless something holds them.
	Cut chrono.Time
	// Files are those written to cold storage.
	Files []string
}

const (
	// batchEntities is how many entities expire in one transaction.
	batchEntities = 10_000
	// grace is how long the scheduled job leaves an entity without a horizon, so that its history can be loaded in any order.
	grace = chrono.Day
)

// expiry is one run of retention.
type expiry struct {
	*Service
	job.Options
	Report
}

// Expire deletes the rows of an archive or rollup that are past its retention, and that every rollup above has taken in.
func (s *Service) Expire(ctx context.Context, name string, options job.Options) (Report, error) {
	a, err := s.catalog.Archive(ctx, name)
	if err != nil || a.Retention == 0 {
		return Report{}, err
	}
	e := &expiry{s, options, Report{Cut: floorAt(a, s.clock().Add(-a.Retention))}}
	err = e.expireAll(ctx, a, e.Cut, false)
	return e.Report, err
}

// expireAll goes through the entities that have rows before a time, or anchors to see to.
// Under a group, all floors move together: if any rows are that old, or a rollup above wants them moved.
func (e *expiry) expireAll(ctx context.Context, a *schema.Archive, before chrono.Time, wanted bool) error {
	entities, err := e.store.Entities(ctx, a, chrono.Before(before))
	if err != nil {
		return err
	}
	together := frame.Region{}
	if a.UnderGroup() {
		stored, err := e.store.Span(ctx, a)
		if err != nil {
			return err
		}
		if wanted || !stored.Empty() && stored.From < before {
			horizons, err := e.store.Horizons(ctx, a, nil, chrono.Min)
			if err != nil {
				return err
			}
			entities, together = slices.AppendSeq(entities, maps.Keys(horizons)), frame.Everything
		}
	}
	idle, err := e.q.ListIdleAnchors(ctx, a.ID, slices.AppendSeq([]string{}, maps.Keys(lookbacks(a))))
	for batch := range slices.Chunk(frame.RegionOf(append(entities, idle...), chrono.Always).Entities, batchEntities) {
		if err == nil {
			err = e.again(ctx, a.Name, func(a *schema.Archive) error { return e.expire(ctx, a, batch, together) })
		}
	}
	return err
}

// expire closes the old time of some entities, and then deletes their rows in it. A rollup above may want more time closed.
func (e *expiry) expire(ctx context.Context, a *schema.Archive, entities []string, wanted frame.Region) error {
	free, err := e.free(ctx, a, frame.RegionOf(entities, chrono.Always), e.mayExpire)
	if err != nil {
		return err
	}
	found := []frame.Region{wanted.Intersect(free)}
	if a.UnderGroup() {
		found[0] = found[0].Map(func(set chrono.Set) chrono.Set { return set.Clip(chrono.Since(set.End().Add(-time.Microsecond))) })
	}
	for f, err := range e.store.Scan(ctx, a, free, []string{}) {
		if err != nil {
			return err
		}
		if found = append(found, f.Hulls()); e.DryRun {
			e.Rows += int64(f.Len())
		}
	}
	if a.ColdStorage != "" {
		err = cmp.Or(folder.CheckKeeper(ctx, e.q), folder.Check(a.ColdStorage))
	}
	if err != nil || e.DryRun {
		return err
	}
	old, err := e.close(ctx, a, entities, frame.UnionOf(found...))
	// The horizons below go as far as it takes to make these rows final.
	for i := 0; err == nil && inTheMiddle(a) && i < len(a.Rollup.Sources); i++ {
		source, below := a.Rollup.Sources[i], &expiry{Service: e.Service, Options: e.Options}
		if part := closing(a, old).Within(chrono.Set{source.Span}); part.Empty() || source.Archive.Table != nil {
			continue
		} else if source.Archive.UnderGroup() {
			err = below.expireAll(ctx, source.Archive, e.clock().Add(-source.Archive.Retention), true)
		} else {
			err = below.expire(ctx, source.Archive, part.Entities, part)
		}
	}
	if err != nil || old.Empty() {
		return err
	}
	return e.cut(ctx, a, old, free)
}

// closing returns the time that has to be closed for some old rows to go.
func closing(a *schema.Archive, old frame.Region) frame.Region {
	return old.Map(func(set chrono.Set) chrono.Set { return chrono.SetOf(cover(a, set.Hull())) })
}

// free returns the time before the latest floor that each entity of a region can have: past the retention, and before all that
// a's readers have yet to take in. For a rollup in the middle, expired gives the time before the floors of a source.
func (s *Service) free(ctx context.Context, a *schema.Archive, region frame.Region, expired floors) (free frame.Region, err error) {
	r, err := s.rollups.Stored(ctx, a.Dependents...)
	if err != nil || a.Retention == 0 {
		return free, err
	}
	var pending, open frame.Region
	for _, reader := range a.Dependents {
		own, err := r.Pending(ctx, reader, region.Entities)
		if err != nil {
			return free, err
		}
		pending = pending.Union(own)
	}
	if a.UnderGroup() {
		pending = frame.Region{Others: pending.Times()}
	}
	for i := 0; inTheMiddle(a) && i < len(a.Rollup.Sources); i++ {
		below, err := expired(ctx, a.Rollup.Sources[i].Archive, region.Entities)
		if err != nil {
			return free, err
		}
		if a.Rollup.Sources[i].Archive.Table != nil {
			below = frame.RegionOf(nil, chrono.Before(r.Floor(a)))
		}
		open = open.Union(region.Within(chrono.Set{a.Rollup.Sources[i].Span}).Subtract(below))
	}
	oldest := s.clock().Add(-a.Retention)
	for _, entity := range region.Entities {
		floor := min(floorAt(a, min(oldest, open.Of(entity).Start())), pending.Of(entity).Start())
		free.Put(entity, chrono.SetOf(chrono.Before(floor)))
	}
	return free, nil
}

// floors gives the time before a floor for each of some entities.
type floors func(context.Context, *schema.Archive, []string) (frame.Region, error)

// mayExpire gives the floors that an archive can have, and hasExpired those that it has.
func (s *Service) mayExpire(ctx context.Context, a *schema.Archive, entities []string) (frame.Region, error) {
	return s.free(ctx, a, frame.RegionOf(entities, chrono.Always), s.mayExpire)
}

func (s *Service) hasExpired(ctx context.Context, a *schema.Archive, entities []string) (frame.Region, error) {
	if a.UnderGroup() { // they share one floor
		floors, err := s.q.GetFloors(ctx, []int64{a.ID})
		if floors.Empty() {
			return frame.Region{}, err
		}
		return frame.RegionOf(nil, chrono.Before(floors.To-1)), err
	}
	missing, err := s.store.Missing(ctx, a, frame.RegionOf(entities, chrono.Always))
	return missing[archive.Expired].Map(func(set chrono.Set) chrono.Set { return chrono.SetOf(chrono.Before(set.End())) }), err
}

// close raises each horizon just so far that some old time lies before the floor, and drops the anchors that no rollup
// can use. Closed time cannot change, so all that follows needs no lock. It returns the old time of those that need not wait.
func (e *expiry) close(ctx context.Context, a *schema.Archive, entities []string, old frame.Region) (closed frame.Region, err error) {
	r, err := e.rollups.Stored(ctx, append(slices.Clone(a.Dependents), a)...)
	if err != nil {
		return closed, err
	}
	horizons, err := e.store.Horizons(ctx, a, entities, chrono.Min)
	changed, now, lookback := archive.Horizons{}, e.clock(), lookbacks(a)
	patient := e.Scheduled
	if a.UnderGroup() { // the first entity whose wait is over ends that of all
		patient = patient && !slices.ContainsFunc(slices.Collect(maps.Values(horizons)), func(h archive.Horizon) bool { return h.At != chrono.Min || now >= h.Noticed.Add(grace) })
	}
	for _, entity := range entities {
		was, set := horizons.Of(entity), old.Of(entity)
		h := was
		if !set.Empty() && patient && h.At == chrono.Min && now < h.Noticed.Add(grace) {
			h.Noticed = min(h.Noticed, now)
		} else if !set.Empty() {
			closed.Put(entity, set)
			h.At = max(h.At, cover(a, set.Hull()).To)
		}
		if released := h.Anchors.Clone(); released.Release(lookback) {
			h.Anchors = released
		}
		if h != was {
			changed[entity] = h
		}
	}
	if err == nil && len(changed) > 0 {
		_, err = e.store.Replace(ctx, archive.Replacement{Archive: a, Horizons: changed, Expiring: true, Basis: basisOf(r, a, nil)})
	}
	return closed, err
}

// lookbacks returns how far back the carry and counters of a's readers look, by column.
func lookbacks(a *schema.Archive) map[string]time.Duration {
	lookback := map[string]time.Duration{}
	for i := 0; a.Rollup == nil && i < len(a.Dependents); i++ {
		r := a.Dependents[i].Rollup
		for _, probe := range r.Plan.Probes(aggregate.Earlier, false) {
			name := probe.Column.Name
			for _, derived := range r.Derived.Among([]string{name}) {
				name = derived.Key()
			}
			lookback[name] = max(lookback[name], probe.Limit)
		}
	}
	return lookback
}

// basisOf says that a and its readers must have stored nothing in some time, and that no other cut may have come between.
func basisOf(r *rollup.Reading, a *schema.Archive, times chrono.Set) []archive.Seen {
	basis := []archive.Seen{r.Seen(a, nil), r.Seen(a, times)}
	for _, reader := range a.Dependents {
		basis = append(basis, r.Seen(reader, times))
	}
	for i := 0; a.Rollup != nil && i < len(a.Rollup.Sources); i++ {
		basis = append(basis, r.Seen(a.Rollup.Sources[i].Archive, nil))
	}
	return basis
}
