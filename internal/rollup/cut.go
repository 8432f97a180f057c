package rollup

import (
	"context"
	"slices"

	"github.com/kalends/kalends/internal/aggregate"
	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/frame"
	"github.com/kalends/kalends/internal/schema"
)

// Cut says what a plan needs of one entity's raw rows for its buckets before a time to be final.
type Cut struct {
	// Needed are the times of the rows before the cut that later buckets depend on.
	Needed []chrono.Time
	// Settled says that there is a time, After, from which on no write can alter a bucket before the cut.
	Settled bool
	After   chrono.Time
	// Open is the time of the first reading whose step crosses the cut, to move the cut before.
	Open chrono.Time
}

// Cuts looks at both sides of a cut for each entity of a region, which gives each the time before its cut.
func (s *Service) Cuts(ctx context.Context, source *schema.Archive, plan *aggregate.Plan, before frame.Region) (map[string]Cut, error) {
	return s.cuts(ctx, source, plan, before, s.clock())
}

func (s *Service) cuts(ctx context.Context, source *schema.Archive, plan *aggregate.Plan, before frame.Region, now chrono.Time) (map[string]Cut, error) {
	cuts := make(map[string]Cut, len(before.Entities))
	for _, batch := range batches(before) {
		edges := edgesAt(batch, func(span chrono.Span) chrono.Time { return span.To })
		earlier, later, err := s.around(ctx, source, plan, edges, false)
		if err != nil {
			return nil, err
		}
		for i, entity := range batch.Entities {
			cuts[entity] = cutAt(edges.Sets[i][0].To, earlier[entity], later[entity], now)
		}
	}
	return cuts, nil
}

func cutAt(edge chrono.Time, earlier, later []aggregate.Probe, now chrono.Time) Cut {
	cut := Cut{Settled: true, After: edge, Open: edge}
	for i := range earlier {
		times := earlier[i].Times()
		after, ok := earlier[i].Settled(later, edge, now)
		cut.Needed, cut.After, cut.Settled = append(cut.Needed, times...), max(cut.After, after), cut.Settled && ok
		if !ok || after > edge {
			cut.Open = min(cut.Open, times[0])
		}
	}
	return cut
}

// Leads returns the entities whose rows start with a cell at a boundary in every column that the plan
// looks around in, with the times of the rows that older history would need. The region gives each
// entity the time from its boundary on. Older rows can then alter no bucket after the boundary.
func (s *Service) Leads(ctx context.Context, source *schema.Archive, plan *aggregate.Plan, since frame.Region) (map[string][]chrono.Time, error) {
	leads := map[string][]chrono.Time{}
	search := search{store: s.store, source: source, layer: edgesAt(since, func(span chrono.Span) chrono.Time { return span.From }), extent: chrono.Always}
	found, err := search.side(ctx, aggregate.Later, plan.Probes(aggregate.Later, true))
	for entity, probes := range found {
		leads[entity] = nil
		for i := range probes {
			times := probes[i].Times()
			if len(times) == 0 || times[0] != since.Of(entity)[0].From {
				delete(leads, entity)
				break
			}
			if plan.Counts() {
				leads[entity] = append(leads[entity], times...)
			}
		}
	}
	return leads, err
}

// Surroundings look outwards from one span for each entity of a region. Altered is the time whose results a write
// to that span can alter. Needed is the time whose rows decide that, and the results in the span itself.
func (s *Service) Surroundings(ctx context.Context, source *schema.Archive, plan *aggregate.Plan, region frame.Region) (altered, needed frame.Region, err error) {
	for _, batch := range batches(region) {
		// What a change reaches and what a bucket reads differ in their side for carry.
		earlier, later, err := s.around(ctx, source, plan, batch, true)
		if err != nil {
			return altered, needed, err
		}
		carried, _, err := s.around(ctx, source, plan, batch, false)
		if err != nil {
			return altered, needed, err
		}
		for i, entity := range batch.Entities {
			edges := batch.Sets[i][0]
			looked := edges
			for _, probe := range carried[entity] {
				looked = looked.Hull(probe.Looked(edges.From))
			}
			for _, probe := range later[entity] {
				looked = looked.Hull(probe.Looked(edges.To))
			}
			altered.Put(entity, chrono.Set{reached(edges, earlier[entity], later[entity], (*aggregate.Probe).Reach)})
			needed.Put(entity, chrono.Set{looked})
		}
	}
	return altered, needed, nil
}

// edgesAt returns a layer of empty spans, which have both their edges at one time.
func edgesAt(region frame.Region, at func(chrono.Span) chrono.Time) frame.Region {
	edges := frame.Region{Entities: region.Entities}
	for _, set := range region.Sets {
		edges.Sets = append(edges.Sets, chrono.Set{{From: at(set.Hull()), To: at(set.Hull())}})
	}
	return edges
}

// Pending returns what a rollup has yet to take in, as its changes list it.
func (s *Service) Pending(ctx context.Context, a *schema.Archive) (frame.Region, error) {
	if a.Rollup.State == schema.Created {
		return frame.Everything, nil
	}
	changes, err := s.q.ListChainChanges(ctx, []int64{a.ID})
	return regionOf(changes), err
}

// Unsettled lists the entities whose counters have no reading yet that closes the buckets before a time.
func (s *Service) Unsettled(ctx context.Context, name string, until chrono.Time) ([]string, error) {
	a, err := s.catalog.Rollup(ctx, name)
	if err != nil || !a.Rollup.Plan.Counts() {
		return nil, err
	}
	plan, edge := a.Rollup.Plan, a.Rollup.Grid.Floor(until)
	var unsettled []string
	for _, root := range a.Roots() {
		recent := chrono.Span{From: edge.Add(-plan.MaxStep), To: edge}
		entities, err := s.store.Entities(ctx, root, recent)
		if err != nil {
			return nil, err
		}
		// A long silence settles nothing here: the missing reading may yet be imported.
		cuts, err := s.cuts(ctx, root, plan, frame.RegionOf(entities, recent), chrono.Min)
		if err != nil {
			return nil, err
		}
		unsettled = append(unsettled, slices.DeleteFunc(entities, func(entity string) bool { return cuts[entity].Settled })...)
	}
	slices.Sort(unsettled)
	return slices.Compact(unsettled), nil
}
