package retention

import (
	"context"
	"time"

	"github.com/kalends/kalends/internal/archive"
	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/frame"
	"github.com/kalends/kalends/internal/schema"
)

// plan is the expiry of a batch of entities.
type plan struct {
	archive *schema.Archive
	// around are the dependents whose buckets depend on raw rows outside them.
	around []*schema.Archive
	// old is the time in which rows may go, and found holds the rows that are there.
	old, found frame.Region
	rows       int64
	// kept are the rows in old that stay, and after is where each entity's writes stop mattering to it.
	kept  map[string][]chrono.Time
	after map[string]chrono.Time
	// led are the entities whose first rows shield their expired buckets from older history.
	led map[string]bool
}

func (s *Service) plan(ctx context.Context, a *schema.Archive, entities []string) (*plan, error) {
	p := &plan{archive: a, around: lookingAround(a), kept: map[string][]chrono.Time{}, after: map[string]chrono.Time{}, led: map[string]bool{}}
	var pending frame.Region
	for _, dependent := range a.Dependents {
		region, err := s.rollups.Pending(ctx, dependent)
		if err != nil {
			return nil, err
		}
		pending = pending.Union(region)
	}
	cut := s.cut(a)
	for _, entity := range entities {
		end := cut
		if set := pending.Of(entity); !set.Empty() {
			end = min(end, p.floor(set[0].From))
		}
		p.old.Put(entity, chrono.SetOf(chrono.Before(end)))
	}
	steps := []func(context.Context, *plan, frame.Region) error{s.settleCuts, s.keepChangeable, s.survey, s.keepLeads}
	for _, step := range steps {
		if err := step(ctx, p, pending); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *plan) floor(t chrono.Time) chrono.Time {
	return cover(p.archive.Dependents, chrono.Since(t)).From
}

// settleCuts moves each entity's cut back until the rollups have taken in all that the buckets before it can
// depend on. It notes the rows that the buckets after it need.
func (s *Service) settleCuts(ctx context.Context, p *plan, pending frame.Region) error {
	if len(p.around) == 0 {
		return nil
	}
	var settled frame.Region
	// An entity that needs more tries waits for its next reading.
	for try := 0; try < 4 && !p.old.Empty(); try++ {
		earlier := map[string]chrono.Time{}
		for _, entity := range p.old.Entities {
			delete(p.kept, entity)
			delete(p.after, entity)
		}
		for _, dependent := range p.around {
			cuts, err := s.rollups.Cuts(ctx, p.archive, dependent.Rollup.Plan, p.old)
			if err != nil {
				return err
			}
			for entity, cut := range cuts {
				p.kept[entity] = append(p.kept[entity], cut.Needed...)
				if after, known := p.after[entity]; !known || after < cut.After {
					p.after[entity] = cut.After
				}
				if !cut.Settled || pending.Of(entity).Overlaps(chrono.Before(cut.After)) {
					earlier[entity] = cut.Open
				}
			}
		}
		var done, again frame.Region
		for i, entity := range p.old.Entities {
			if open, unsettled := earlier[entity]; unsettled {
				again.Put(entity, chrono.Set{chrono.Before(p.floor(open))})
			} else {
				done.Put(entity, p.old.Sets[i])
			}
		}
		settled, p.old = settled.Union(done), again
	}
	p.old = settled
	return nil
}

// keepChangeable leaves a rollup that others read only the whole buckets of theirs in which its rows can
// never change, as its sources are sealed. A late row anywhere else is folded into them from its rows.
func (s *Service) keepChangeable(ctx context.Context, p *plan, _ frame.Region) error {
	a := p.archive
	if a.Rollup == nil || len(a.Dependents) == 0 {
		return nil
	}
	changeable, err := s.rollups.Pending(ctx, a)
	if err != nil {
		return err
	}
	for _, source := range a.Rollup.Sources {
		expiry, err := s.store.Expiry(ctx, source.Archive, p.old)
		if err != nil {
			return err
		}
		open := frame.Everything.Subtract(expiry.Sealed)
		if source.Archive.Rollup == nil && a.Rollup.Plan.LooksAround() {
			open = open.Union(withinReach(expiry, a.Rollup.Plan.Distance()))
		}
		changeable = changeable.Union(open.Within(chrono.SetOf(source.Span.Intersect(chrono.Since(a.Rollup.Start)))))
	}
	changeable = changeable.Union(frame.Everything.Subtract(p.old))
	p.old = p.old.Subtract(changeable.Map(func(set chrono.Set) chrono.Set { return coverSet(a.Dependents, set) }))
	return nil
}

// withinReach returns the sealed time that a write outside it can alter: what lies within
// a distance of open time, with no expired time between.
func withinReach(expiry archive.Expiry, distance time.Duration) (reached frame.Region) {
	for i, entity := range expiry.Sealed.Entities {
		var set chrono.Set
		open := expiry.Sealed.Sets[i].Complement()
		for _, stretch := range expiry.Expired.Of(entity).Complement() {
			for _, span := range open.Clip(stretch) {
				set = set.Extend(span.Widen(distance).Intersect(stretch))
			}
		}
		reached.Put(entity, set)
	}
	return reached
}

func (s *Service) survey(ctx context.Context, p *plan, _ frame.Region) error {
	var parts []frame.Region
	for f, err := range s.store.Scan(ctx, p.archive, p.old, []string{}) {
		if err != nil {
			return err
		}
		parts, p.rows = append(parts, archive.Footprint(f)), p.rows+int64(f.Len())
	}
	p.found = frame.UnionOf(parts...).Map(func(set chrono.Set) chrono.Set { return set.Coarsen(archive.MaxSpans) }).Intersect(p.old)
	return nil
}

// keepLeads keeps each entity's first readings where that lets older history be imported later.
func (s *Service) keepLeads(ctx context.Context, p *plan, _ frame.Region) error {
	since := p.found.Map(func(set chrono.Set) chrono.Set {
		if set.Empty() {
			return nil
		}
		return chrono.Set{chrono.Since(p.floor(set[0].From))}
	})
	led, times := map[string]int{}, map[string][]chrono.Time{}
	for _, dependent := range p.around {
		leads, err := s.rollups.Leads(ctx, p.archive, dependent.Rollup.Plan, since)
		if err != nil {
			return err
		}
		for entity, lead := range leads {
			led[entity], times[entity] = led[entity]+1, append(times[entity], lead...)
		}
	}
	for entity, n := range led {
		if n == len(p.around) {
			p.led[entity], p.kept[entity] = true, append(p.kept[entity], times[entity]...)
		}
	}
	return nil
}

// doomed returns the region whose rows go, and their number.
func (p *plan) doomed() (region frame.Region, rows int64) {
	rows = p.rows
	for i, entity := range p.old.Entities {
		var instants []chrono.Span
		counted := map[chrono.Time]bool{}
		for _, t := range p.kept[entity] {
			if p.old.Sets[i].Contains(t) && !counted[t] {
				counted[t], instants, rows = true, append(instants, chrono.Span{From: t, To: t + 1}), rows-1
			}
		}
		region.Put(entity, p.old.Sets[i].Subtract(chrono.SetOf(instants...)))
	}
	return region, rows
}

// record is one entity's expiry.
type record struct{ expired, sealed, lost chrono.Set }

// next returns an entity's record once its rows are gone.
func (p *plan) next(entity string, r record) record {
	a, old, found := p.archive, p.old.Of(entity), p.found.Of(entity)
	if len(p.around) > 0 && !found.Empty() {
		// A value counts in the empty buckets after it too, and a write counts in those before it.
		span := chrono.Span{From: p.floor(found[0].From), To: old.Hull().To}
		guarded := chrono.Span{From: span.From, To: p.after[entity]}
		if !p.led[entity] && !r.expired.Contains(span.From) {
			guarded.From = p.guardFrom(span.From)
		}
		found, r.sealed = chrono.Set{span}, r.sealed.Union(chrono.Set{guarded})
	}
	if r.expired = r.expired.Union(found); a.ColdStorage == "" {
		r.lost = r.lost.Union(found)
	}
	if a.Rollup == nil {
		r.expired, r.lost = r.expired.Coarsen(maxRanges), r.lost.Coarsen(maxRanges)
	}
	above := coverSet(expiringAbove(a), r.expired).Intersect(old)
	r.sealed = r.sealed.Union(coverSet(a.Dependents, r.expired)).Union(above)
	if first := above.Hull().From; !above.Empty() && first < r.expired[0].From {
		// The first bucket up there starts before the entity's rows, and older history could reach into it.
		for _, dependent := range p.around {
			r.sealed = r.sealed.Union(chrono.Set{{From: first.Add(-dependent.Rollup.Plan.Distance()), To: first}})
		}
	}
	return r
}

// maxRanges bounds the record of an entity that reports now and then.
const maxRanges = 256

// guardFrom returns the earliest time from which a row could count at a boundary.
func (p *plan) guardFrom(boundary chrono.Time) chrono.Time {
	from := boundary
	for _, dependent := range p.around {
		plan := dependent.Rollup.Plan
		if plan.Carries() {
			from = min(from, boundary.Add(-plan.CarryLookback))
		}
		if plan.Counts() {
			from = min(from, boundary.Add(-plan.MaxStep))
		}
	}
	return from
}
