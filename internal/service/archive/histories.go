package archive

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/label"
	"github.com/kalends/kalends/internal/core/schema"
)

// Labels returns the latest labels of those entities that have any. A rollup's entities have those of its archives.
func (s *Store) Labels(ctx context.Context, a *schema.Archive, entities []string) (map[string]frame.Labels, error) {
	labels := make(map[string]frame.Labels, len(entities))
	if a.Keyed() {
		parts := a.KeyParts()
		for _, entity := range entities {
			labels[entity] = parts.Values(entity)
		}
		return labels, nil
	}
	rows, err := s.q.ListLabels(ctx, false, schema.IDs(a.Labelled()), entities)
	for _, row := range rows {
		var set frame.Labels
		err = cmp.Or(err, json.Unmarshal(row.Labels, &set))
		labels[row.Entity] = labels[row.Entity].With(set)
	}
	return labels, err
}

// Histories is Labels over all time.
func (s *Store) Histories(ctx context.Context, a *schema.Archive, entities []string) (map[string]label.History, error) {
	if !a.Keyed() {
		return s.histories(ctx, schema.IDs(a.Labelled()), entities)
	}
	labels, err := s.Labels(ctx, a, entities)
	histories := make(map[string]label.History, len(labels))
	for entity, own := range labels {
		histories[entity] = label.Constant(own)
	}
	return histories, err
}

// histories reads those that are stored under some archives, of which a later one wins.
func (s *Store) histories(ctx context.Context, ids []int64, entities []string) (map[string]label.History, error) {
	rows, err := s.q.ListLabels(ctx, true, ids, entities)
	histories := make(map[string]label.History, len(rows))
	for _, row := range rows {
		var (
			latest frame.Labels
			own    label.History
		)
		if err = cmp.Or(err, json.Unmarshal(row.Labels, &latest)); row.History != nil {
			err = cmp.Or(err, json.Unmarshal(row.History, &own))
		}
		h := label.Constant(latest)
		maps.Copy(h.Timelines, own.Timelines)
		for name, earlier := range histories[row.Entity].Timelines {
			if h.Timelines[name] == nil {
				h.Timelines[name] = earlier
			}
		}
		h.Former = own.Former
		histories[row.Entity] = h
	}
	return histories, err
}

// Changing returns the histories of the entities whose labels are not the same at all times.
func (s *Store) Changing(ctx context.Context, a *schema.Archive) (map[string]label.History, error) {
	if a.Keyed() {
		return nil, nil
	}
	entities, err := s.q.ListChangingEntities(ctx, schema.IDs(a.Labelled()))
	if err != nil || len(entities) == 0 {
		return nil, err
	}
	return s.Histories(ctx, a, entities)
}

// listTables stores the labels of all entities that the followed tables below a have.
func (s *Store) listTables(ctx context.Context, a *schema.Archive) error {
	for _, root := range a.Roots() {
		if root.Table == nil {
			continue
		}
		if err := cmp.Or(s.FollowWhatFits(ctx, root), s.tables.List(ctx, root)); err != nil {
			return err
		}
	}
	return nil
}

// Match returns, in order and never as nil, the entities of some archives whose latest labels include some.
func (s *Store) Match(ctx context.Context, a *schema.Archive, where frame.Labels) ([]string, error) {
	if err := s.listTables(ctx, a); err != nil {
		return nil, err
	}
	text, _ := json.Marshal(where) // a map of strings
	entities, err := s.q.MatchLabels(ctx, schema.IDs(a.Roots()), string(text))
	return append([]string{}, entities...), err
}

// Matching returns the entities that have some labels, each with the time at which it does. Groups are found through their members, so also before they are stored.
func (s *Store) Matching(ctx context.Context, a *schema.Archive, where frame.Labels) (frame.Region, error) {
	if group := a.Group(); group != nil {
		var found []string
		for _, source := range group.Rollup.Sources {
			members, err := s.Matching(ctx, source.Archive, where)
			if err != nil {
				return members, err
			}
			histories, err := s.Histories(ctx, source.Archive, members.Entities)
			if err != nil {
				return members, err
			}
			for _, h := range histories {
				found = append(found, group.Rollup.GroupBy.Ever(h)...)
			}
		}
		found = slices.DeleteFunc(found, func(key string) bool { return !a.KeyParts().Values(key).Has(where) })
		return frame.RegionOf(append([]string{}, found...), chrono.Always), nil
	}
	entities, err := s.Match(ctx, a, where)
	if err != nil {
		return frame.Region{}, err
	}
	changing, err := s.Changing(ctx, a)
	var partly frame.Region
	for _, entity := range slices.Sorted(maps.Keys(changing)) {
		h := changing[entity]
		partly.Put(entity, chrono.SetOf(slices.DeleteFunc(h.Spans(nil), func(span chrono.Span) bool { return !h.At(span.From).Has(where) })...))
	}
	return frame.RegionOf(slices.DeleteFunc(entities, func(entity string) bool { _, changes := changing[entity]; return changes }), chrono.Always).Union(partly), err
}

// WithLabel returns, in no order, the entities of some archives that may have had one of some values of a label.
func (s *Store) WithLabel(ctx context.Context, a *schema.Archive, name string, values []string) ([]string, error) {
	if a.Roots()[0].Table != nil {
		if err := s.tables.List(ctx, a.Roots()[0]); err != nil {
			return nil, err
		}
	}
	entities, err := s.q.ListEntitiesByLabel(ctx, schema.IDs(a.Roots()), name, values)
	if err != nil {
		return nil, err
	}
	changing, err := s.q.ListChangingEntities(ctx, schema.IDs(a.Roots()))
	return append(append([]string{}, entities...), changing...), err
}

// WithOtherLabel returns, never as nil, entities that have a label at all times, and never one of some values for it.
func (s *Store) WithOtherLabel(ctx context.Context, a *schema.Archive, name string, values []string) ([]string, error) {
	entities, err := s.q.ListEntitiesByOtherLabel(ctx, schema.IDs(a.Roots()), name, values)
	return append([]string{}, entities...), err
}
