package rollup

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/kalends/kalends/internal/core/aggregate"
	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/computed"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/service/archive"
)

// probes are those of each entity, for one side.
type probes = map[string][]aggregate.Probe

// listed returns a region with "all entities" spelt out: those that have rows or anchors in some archives near enough to matter.
func (r *Reading) listed(ctx context.Context, region frame.Region, plan *aggregate.Plan, archives ...*schema.Archive) (frame.Region, error) {
	if region.Others.Empty() {
		return region, nil
	}
	reach := plan.Distance()
	near := chrono.Span{From: region.Others.Hull().From.Add(-reach), To: region.Others.Hull().To.Add(reach)}
	entities := append([]string{}, region.Entities...)
	for _, a := range archives {
		found, err := r.store.Entities(ctx, a, near)
		if err != nil {
			return frame.Region{}, err
		}
		exchanged, err := r.exchanged(ctx, a, plan)
		if err != nil {
			return frame.Region{}, err
		}
		if entities = append(append(entities, found...), exchanged.Within(chrono.Set{near}).Entities...); a.Table != nil { // it lists those with anchors too
			continue
		}
		anchors, err := r.anchored(ctx, step{source: a}, nil, near.From)
		if err != nil {
			return frame.Region{}, err
		}
		entities = slices.AppendSeq(entities, maps.Keys(anchors))
	}
	return region.Intersect(frame.RegionOf(entities, chrono.Always)), nil
}

// batchEntities bounds the entities that are probed together.
const batchEntities = 20_000

// batches cuts a region that lists its entities into consecutive parts.
func batches(region frame.Region) []frame.Region {
	var parts []frame.Region
	for from := 0; from < len(region.Entities); from += batchEntities {
		to := min(from+batchEntities, len(region.Entities))
		parts = append(parts, frame.Region{Entities: region.Entities[from:to], Sets: region.Sets[from:to]})
	}
	return parts
}

// layers cuts a region that lists its entities into parts for around.
func layers(region frame.Region) []frame.Region {
	var all []frame.Region
	for _, batch := range batches(region) {
		all = append(all, batch.Layers()...)
	}
	return all
}

// needed probes for what computing a layer needs.
func (r *Reading) needed(ctx context.Context, st step, layer frame.Region) (earlier, later probes, err error) {
	return r.around(ctx, st, layer, st.plan.Probes(aggregate.Earlier, false), st.plan.Probes(aggregate.Later, false))
}

// around sends copies of some probes to both sides of a layer: a region with one span for each of its entities.
func (r *Reading) around(ctx context.Context, st step, layer frame.Region, before, after []aggregate.Probe) (earlier, later probes, err error) {
	if len(layer.Entities) == 0 {
		return nil, nil, nil
	}
	extent, err := r.store.Span(ctx, st.source)
	if err != nil {
		return nil, nil, err
	}
	search := search{store: r.store, source: st.source, derived: st.derived, layer: layer, extent: extent, floor: r.floor(st)}
	if earlier, err = search.side(ctx, aggregate.Earlier, before); err != nil {
		return nil, nil, err
	}
	if later, err = search.side(ctx, aggregate.Later, after); err != nil {
		return nil, nil, err
	}
	if err := r.tellExchanges(ctx, st, layer.Entities, earlier, later); err != nil {
		return nil, nil, err
	}
	unfinished, oldest := []string{}, chrono.Max
	for i, entity := range layer.Entities {
		for _, p := range earlier[entity] {
			if oldest = min(oldest, p.Searched(layer.Sets[i][0].From)); !p.Done() {
				unfinished = append(unfinished, entity)
			}
		}
	}
	r.drawOn(max(oldest, search.floor))
	anchors, err := r.anchored(ctx, st, unfinished, chrono.Min)
	for entity, anchors := range anchors {
		for i := range earlier[entity] {
			earlier[entity][i].Recall(anchors, layer.Of(entity)[0].From)
		}
	}
	return earlier, later, err
}

func columnsOf(probes []aggregate.Probe) (columns []string) {
	for _, probe := range probes {
		columns = append(columns, probe.Column.Name)
	}
	return columns
}

// search reads outwards from the edges of a layer in stretches that grow eightfold, and only for
// the entities that still need it. So it costs what lies between neighbouring readings, not the history.
type search struct {
	store   *archive.Store
	source  *schema.Archive
	derived computed.Columns
	layer   frame.Region
	extent  chrono.Span
	// floor is where the anchors take over from rows that may still be there.
	floor chrono.Time
}

func (s search) side(ctx context.Context, side aggregate.Side, template []aggregate.Probe) (probes, error) {
	if len(template) == 0 {
		return probes{}, nil
	}
	found := make(probes, len(s.layer.Entities))
	for _, entity := range s.layer.Entities {
		found[entity] = slices.Clone(template)
	}
	limit := aggregate.Furthest(template)
	for near, far := time.Duration(0), aggregate.FirstStretch(template); near < limit; near, far = far, 8*min(far, limit/8+1) {
		open := func(p *aggregate.Probe) bool { return !p.Done() && near < p.Limit }
		var stretch frame.Region
		for i, entity := range s.layer.Entities {
			edges := s.layer.Sets[i][0]
			// From an edge beyond the archive's rows, the stretches start small where those end.
			edge := max(edges.To, s.extent.From)
			span := chrono.Span{From: edge.Add(near), To: min(edge.Add(far), edges.To.Add(limit+time.Microsecond))}
			if side == aggregate.Earlier {
				edge = min(edges.From, s.extent.To)
				span = chrono.Span{From: max(edge.Add(-far), edges.From.Add(-limit), s.floor), To: edge.Add(-near)}
			}
			if span.Overlaps(s.extent) && wantedMarks(found[entity], open) != 0 {
				stretch.Put(entity, chrono.Set{span})
			}
		}
		var err error
		if far > time.Hour && !stretch.Empty() && len(s.derived.Among(columnsOf(template))) == 0 {
			stretch, err = s.store.Narrow(ctx, s.source, stretch, func(entity string) archive.Marks { return wantedMarks(found[entity], open) })
		}
		if err == nil {
			err = s.read(ctx, stretch, found, template, open)
		}
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

func wantedMarks(probes []aggregate.Probe, open func(*aggregate.Probe) bool) (marks archive.Marks) {
	for i := range probes {
		if p := &probes[i]; open(p) {
			marks |= archive.MarkOf(p.Column.Name, p.SkipsZeros())
		}
	}
	return marks
}

func (s search) read(ctx context.Context, stretch frame.Region, found probes, template []aggregate.Probe, open func(*aggregate.Probe) bool) error {
	columns, rounds := columnsOf(template), map[string][]aggregate.Round{}
	for f, err := range frame.Transform(s.store.Scan(ctx, s.source, stretch, s.derived.Reads(columns)), s.derived.Among(columns).Derive) {
		if err != nil {
			return err
		}
		for e, entity := range f.Entities {
			if rounds[entity] == nil {
				rounds[entity] = make([]aggregate.Round, len(template))
			}
			from, to := f.Rows(e)
			for i, name := range columns {
				if p, column := &found[entity][i], f.Column(name); column != nil && open(p) {
					p.Read(f.Times[from:to], column.Slice(from, to), &rounds[entity][i])
				}
			}
		}
	}
	for entity, list := range rounds {
		for i, round := range list {
			found[entity][i].Advance(round, s.layer.Of(entity)[0])
		}
	}
	return nil
}
