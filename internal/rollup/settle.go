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
	// Open is the time of the first row that keeps the cut from being settled.
	Open chrono.Time
}

// Cuts looks at both sides of a cut for each entity of a region, which gives each the time before its cut.
func (s *Service) Cuts(ctx context.Context, source *schema.Archive, plan *aggregate.Plan, before frame.Region) (map[string]Cut, error) {
	cuts := make(map[string]Cut, len(before.Entities))
	for _, batch := range batches(before) {
		// An empty span has both its edges at the cut.
		edges := frame.Region{Entities: batch.Entities}
		for _, set := range batch.Sets {
			edges.Sets = append(edges.Sets, chrono.Set{{From: set.Hull().To, To: set.Hull().To}})
		}
		earlier, later, err := s.around(ctx, source, plan, edges, false)
		if err != nil {
			return nil, err
		}
		for i, entity := range batch.Entities {
			cuts[entity] = cutAt(edges.Sets[i][0].To, earlier[entity], later[entity], s.clock())
		}
	}
	return cuts, nil
}

func cutAt(edge chrono.Time, earlier, later []aggregate.Probe, now chrono.Time) Cut {
	cut := Cut{Settled: true, After: edge, Open: edge}
	for i := range earlier {
		times := earlier[i].Times()
		cut.Needed = append(cut.Needed, times...)
		if after, ok := earlier[i].Settled(later, edge, now); ok {
			cut.After = max(cut.After, after)
		} else {
			cut.Settled, cut.Open = false, min(cut.Open, slices.Min(times))
		}
	}
	return cut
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
		cuts, err := s.Cuts(ctx, root, plan, frame.RegionOf(entities, recent))
		if err != nil {
			return nil, err
		}
		unsettled = append(unsettled, slices.DeleteFunc(entities, func(entity string) bool { return cuts[entity].Settled })...)
	}
	slices.Sort(unsettled)
	return slices.Compact(unsettled), nil
}
