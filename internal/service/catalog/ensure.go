package catalog

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"

	"github.com/kalends/kalends/internal/core/aggregate"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/schema"
)

// Wanted is an archive that a writer needs.
type Wanted struct {
	Name    string
	Columns []frame.Field
	// TimeZone, EntityType and Counters count only if the archive is created.
	TimeZone   string
	EntityType string
	Counters   aggregate.Counters
	// Sent is set by remote write and line protocol, whose archives the policies govern.
	Sent bool
	// Import, unless it is zero, replaces the archive's defaults.
	Import schema.Import
}

// Ensure creates the archives and columns that are missing, all or none, in one schema write, and returns
// a snapshot that has them. A column that exists keeps its type. With nothing missing it costs a cached look-up.
func (c *Catalog) Ensure(ctx context.Context, wanted ...Wanted) (*schema.Snapshot, error) {
	if snapshot, err := c.Snapshot(ctx); err != nil || satisfied(snapshot, wanted) {
		return snapshot, err
	}
	if err := c.writing.take(ctx); err != nil {
		return nil, err
	}
	defer c.writing.release()
	// Concurrent requests mostly want the same archives, which the first has made by now.
	if snapshot, err := c.Snapshot(ctx); err != nil || satisfied(snapshot, wanted) {
		return snapshot, err
	}
	if err := c.writeInTurn(ctx, func(tx *Tx) error { return tx.Ensure(ctx, wanted...) }); err != nil {
		return nil, err
	}
	// A few archives get their views before the write is acknowledged. A crowd, or a view in use, is left to Run.
	if len(wanted) <= viewBatch {
		var names []string
		for _, w := range wanted {
			names = append(names, w.Name)
		}
		c.warn(ctx, "some SQL views are out of date", c.syncViewBatch(ctx, names))
	}
	snapshot, err := c.Snapshot(ctx)
	if err == nil && slices.ContainsFunc(wanted, func(w Wanted) bool { return snapshot.ByName(w.Name) == nil }) {
		return nil, fault.Overloaded.Errorf("an archive was deleted as soon as it had been created. Send the rows again")
	}
	return snapshot, err
}

func satisfied(snapshot *schema.Snapshot, wanted []Wanted) bool {
	for _, w := range wanted {
		a := snapshot.ByName(w.Name)
		if a == nil || a.Rollup != nil || a.Table != nil || w.replaces(a.Import) || w.Sent && a.Origin == schema.Earlier {
			return false
		}
		for _, column := range w.Columns {
			if _, exists := a.Column(column.Name); !exists {
				return false
			}
		}
	}
	return true
}

func (w *Wanted) replaces(flags schema.Import) bool {
	return !reflect.ValueOf(&w.Import).Elem().IsZero() && !slices.Equal(mustJSON(w.Import), mustJSON(flags))
}

// Ensure is Catalog.Ensure inside a schema write.
func (tx *Tx) Ensure(ctx context.Context, wanted ...Wanted) error {
	changed := map[string]schema.Definition{}
	for _, w := range wanted {
		if satisfied(tx.snapshot, []Wanted{w}) {
			continue
		}
		d, exists := changed[w.Name]
		if !exists {
			d, exists = tx.snapshot.Definition(w.Name)
		}
		if !exists {
			d = schema.Definition{Name: w.Name, TimeZone: cmp.Or(w.TimeZone, "UTC"), EntityType: w.EntityType, MaxFuture: schema.DefaultMaxFuture}
			d.Tuning.Counters = w.Counters
		}
		if d.Rollup != nil {
			return fault.Conflict.Errorf("%q is a rollup, and its rows are computed. Write to its source, or under another name", w.Name)
		}
		if d.Table != nil {
			return fault.Conflict.Errorf("%q follows the table %s, which kalends never changes. Write to that table, or under another name", w.Name, d.Table)
		}
		if w.Sent && !exists {
			d.Origin = schema.Sent
		} else if w.Sent && d.Origin == schema.Earlier {
			d.Origin = schema.Resumed
		}
		if w.replaces(d.Import) {
			d.Import = w.Import
		}
		d.Columns = slices.Clip(d.Columns)
		for _, column := range w.Columns {
			if len(d.Columns) > schema.MaxColumns {
				break // enough for save to refuse it
			}
			if _, exists := d.Column(column.Name); !exists {
				d.Columns = append(d.Columns, column)
			}
		}
		changed[w.Name] = d
	}
	before, names := tx.snapshot, slices.Sorted(maps.Keys(changed))
	if err := tx.save(ctx, slices.Collect(maps.Values(changed))...); err != nil {
		return err
	}
	if err := tx.takeColumns(ctx, names); err != nil {
		return err
	}
	return tx.governWritten(ctx, names, before)
}
