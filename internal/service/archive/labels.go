package archive

import (
	"cmp"
	"context"
	"encoding/json"
	"hash/maphash"
	"maps"
	"slices"
	"sync"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/schema"
)

type labelKey struct {
	archiveID int64
	entity    string
}

// labelChanges are the labels that a commit sets for all time, since they follow from the keys.
type labelChanges map[labelKey]frame.Labels

func (c labelChanges) save(ctx context.Context, q *db.Queries) error {
	keys := slices.SortedFunc(maps.Keys(c), func(a, b labelKey) int {
		return cmp.Or(cmp.Compare(a.archiveID, b.archiveID), cmp.Compare(a.entity, b.entity))
	})
	for chunk := range slices.Chunk(keys, 10_000) {
		var (
			ids              []int64
			entities, labels []string
		)
		for _, key := range chunk {
			if len(c[key]) > 0 {
				text, _ := json.Marshal(c[key]) // a map of strings
				ids, entities, labels = append(ids, key.archiveID), append(entities, key.entity), append(labels, string(text))
			}
		}
		if err := q.SetLabels(ctx, ids, entities, labels); err != nil {
			return err
		}
	}
	return nil
}

func checkLabels(labels map[string]frame.Labels) error {
	for entity, set := range labels {
		for name, value := range set {
			if !storable(name) || !storable(value) {
				return fault.Invalid.Errorf("entity %q: the label %.40q is not UTF-8 text, or holds a zero byte", entity, name)
			}
		}
	}
	return nil
}

// labelled remembers the entities whose labels follow from their keys and are stored.
type labelled struct {
	mu   sync.Mutex
	keys map[labelledKey]struct{}
}

// labelledKey is a hash of an entity and its archive's revision, which an erasure raises. It is too long for two to meet.
type labelledKey [2]uint64

var labelledSeeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

// maxLabelled bounds that memory. Forgetting costs one more look at each entity's stored labels.
const maxLabelled = 3 << 20

// addNew puts the labels that may not be stored yet in changes, and appends their keys.
func (l *labelled) addNew(keys []labelledKey, changes labelChanges, a *schema.Archive, labels map[string]frame.Labels) []labelledKey {
	l.mu.Lock()
	defer l.mu.Unlock()
	for entity, set := range labels {
		key := labelKey{a.ID, entity}
		revised := struct {
			labelKey
			revision int64
		}{key, a.Revision}
		hash := labelledKey{maphash.Comparable(labelledSeeds[0], revised), maphash.Comparable(labelledSeeds[1], revised)}
		if _, stored := l.keys[hash]; !stored {
			keys, changes[key] = append(keys, hash), changes[key].With(set)
		}
	}
	return keys
}

func (l *labelled) add(keys []labelledKey) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.keys == nil || len(l.keys) > maxLabelled {
		l.keys = map[labelledKey]struct{}{}
	}
	for _, key := range keys {
		l.keys[key] = struct{}{}
	}
}
