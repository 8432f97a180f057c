package rollup

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/core/aggregate"
	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/keys"
	"github.com/kalends/kalends/internal/core/label"
	"github.com/kalends/kalends/internal/service/archive"
)

// A step that groups has other keys than its source. This file leads regions from the one to the other, and merges the states.

// ErrManyGroups means that the groups of an aggregation on the spot have more rows than it allows.
var ErrManyGroups = errors.New("the groups have too many rows")

// drawn returns a region of the source that has all that a region of the step's own draws on.
func (st step) drawn(region frame.Region) frame.Region {
	if st.group != nil {
		region = frame.Region{Others: region.Times()}
	}
	if st.only != nil {
		region = region.Intersect(frame.RegionOf(st.only.Keys(), chrono.Always))
	}
	return region
}

// namedGroups is the most groups whose members are looked up. For more, all entities are read.
const namedGroups = 1000

// members is drawn, less the entities that are in none of a region's groups.
func (r *Reading) members(ctx context.Context, st step, region frame.Region) (frame.Region, error) {
	drawn, parts := st.drawn(region), st.group.Parts()
	if len(parts) == 0 || region.Keys() == nil || len(region.Entities) > namedGroups || st.source.Group() != nil {
		return drawn, nil
	}
	values, unlabelled := []string{}, false
	for _, group := range region.Entities {
		value, labelled := parts.Values(group)[parts[0]]
		if values, unlabelled = append(values, value), unlabelled || !labelled; keys.Shortened(value) {
			return drawn, nil
		}
	}
	if unlabelled { // nothing lists those, so the others are left out
		others, err := r.store.WithOtherLabel(ctx, st.source, parts[0], values)
		return drawn.Subtract(frame.RegionOf(others, chrono.Always)), err
	}
	entities, err := r.store.WithLabel(ctx, st.source, parts[0], values)
	return drawn.Intersect(frame.RegionOf(entities, chrono.Always)), err
}

// regroup gives each group the time that a function finds for it, among that of each entity of a region of the source.
func (r *Reading) regroup(ctx context.Context, st step, region frame.Region, find func(h label.History, times chrono.Set, give func(string, chrono.Set))) (frame.Region, error) {
	if st.only != nil {
		region = region.Intersect(*st.only)
	}
	if st.group == nil {
		return region, nil
	}
	times := map[string]chrono.Set{}
	for _, batch := range batches(region) {
		histories, err := r.store.Histories(ctx, st.source, batch.Entities)
		if err != nil {
			return region, err
		}
		for i, entity := range batch.Entities {
			find(histories[entity], batch.Sets[i], func(group string, set chrono.Set) { times[group] = times[group].Union(set) })
		}
	}
	groups := frame.Region{Others: region.Others}
	for _, group := range slices.Sorted(maps.Keys(times)) {
		groups.Put(group, times[group].Union(region.Others))
	}
	return groups, nil
}

// groupsEver leads a change to every group that its entity has been in, since its labels may be what has changed.
func (r *Reading) groupsEver(ctx context.Context, st step, region frame.Region) (frame.Region, error) {
	return r.regroup(ctx, st, region, func(h label.History, times chrono.Set, give func(string, chrono.Set)) {
		for _, group := range st.group.Ever(h) {
			give(group, times)
		}
	})
}

// groupsAtTheTime leads each time of an entity to the group that it is in then.
func (r *Reading) groupsAtTheTime(ctx context.Context, st step, region frame.Region) (frame.Region, error) {
	return r.regroup(ctx, st, region, func(h label.History, times chrono.Set, give func(string, chrono.Set)) {
		for _, span := range h.Spans(st.group.Parts()) {
			give(st.group.Key(h.At(span.From)), times.Clip(st.counting(span)))
		}
	})
}

// counting returns the time of the source's rows that count under the labels of a span. A bucket counts whole, under those at its start.
func (st step) counting(span chrono.Span) chrono.Span {
	if st.source.Rollup == nil {
		return span
	}
	return chrono.Span{From: st.source.Rollup.Grid.Ceil(span.From), To: st.source.Rollup.Grid.Ceil(span.To)}
}

// stint is entities, each for a time in which it stays in one group. Those that groups lacks are in the same one at all times.
type stint struct {
	frame.Region
	groups map[string]string
}

// stints cuts a region of the source wherever an entity changes its group, or starts or stops counting.
func (r *Reading) stints(ctx context.Context, st step, region frame.Region) ([]stint, error) {
	changing, err := r.store.Changing(ctx, st.source)
	moved := slices.Sorted(maps.Keys(changing))
	stints := []stint{{Region: region.Subtract(frame.RegionOf(append([]string{}, moved...), chrono.Always))}}
	for _, entity := range moved {
		n := 1
		for _, span := range changing[entity].Spans(nil) {
			times := region.Of(entity).Clip(st.counting(span))
			if times.Empty() || st.only != nil && !st.only.Of(entity).Contains(span.From) {
				continue
			}
			if n == len(stints) {
				stints = append(stints, stint{groups: map[string]string{}})
			}
			stints[n].Put(entity, times)
			stints[n].groups[entity], n = st.group.Key(changing[entity].At(span.From)), n+1
		}
	}
	return stints, err
}

// byLabel returns the states of a step that goes by its source's labels. No group is complete before its last entity has been read.
func (r *Reading) byLabel(ctx context.Context, st step, region frame.Region) (frame.Stream, error) {
	members, err := r.members(ctx, st, region)
	if err != nil {
		return nil, err
	}
	// An entity may be read for the time of another group than its own, in which its rows have expired.
	missing, err := r.Recorded(ctx, st.source, members)
	if err != nil {
		return nil, err
	}
	stints, err := r.stints(ctx, st, members.Subtract(missing[archive.Expired]))
	if err != nil {
		return nil, err
	}
	var streams []frame.Stream
	if st.group == nil { // only the entities whose labels change need merging
		streams, stints = append(streams, r.rollOwing(ctx, st, stints[0].Region)), stints[1:]
	}
	grouper := aggregate.NewGrouper(st.plan)
	for _, s := range stints {
		if err := r.merge(ctx, st, s, grouper); err != nil {
			return nil, err
		}
	}
	return frame.Zip(append(streams, frame.Rows(grouper.Frame().Select(region)))...), nil
}

func (r *Reading) merge(ctx context.Context, st step, s stint, grouper *aggregate.Grouper) error {
	var (
		held     []*frame.Frame
		entities []string
		rows     int
	)
	add := func() (err error) {
		var labels map[string]frame.Labels
		if s.groups == nil && len(st.group.Parts()) > 0 && len(entities) > 0 {
			labels, err = r.store.Labels(ctx, st.source, entities)
		}
		for _, f := range held {
			grouper.Add(f, func(entity string) string {
				if st.group == nil {
					return entity
				} else if s.groups != nil {
					return s.groups[entity]
				}
				return st.group.Key(labels[entity])
			})
		}
		if held, entities, rows = nil, nil, 0; st.limit > 0 && grouper.Len() > st.limit {
			return ErrManyGroups
		}
		return err
	}
	for f, err := range r.rollOwing(ctx, st, s.Region) {
		if err != nil {
			return err
		}
		if held, entities, rows = append(held, f), append(entities, f.Entities...), rows+f.Len(); rows >= 1<<14 {
			if err := add(); err != nil {
				return err
			}
		}
	}
	return add()
}

// labelGroups has a replacement store the labels of the groups among its rows, for SQL.
func labelGroups(ctx context.Context, c *archive.Replacement) {
	var groups, labels []string
	id, parts := c.Archive.ID, c.Archive.KeyParts()
	c.Rows = frame.Transform(c.Rows, func(f *frame.Frame) *frame.Frame {
		for _, group := range f.Entities {
			text, _ := json.Marshal(parts.Values(group)) // a map of strings
			groups, labels = append(groups, group), append(labels, string(text))
		}
		return f
	})
	c.Also = func(q *db.Queries) error { return q.AddKeyLabels(ctx, id, groups, labels) }
}
