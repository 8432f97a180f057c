package catalog

import (
	"context"
	"errors"
	"maps"
	"math/bits"
	"path/filepath"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/plumbing/postgres"
	"github.com/kalends/kalends/internal/service/catalog/counter"
)

// ruleBroken is the SQLSTATE of kalends.refuse.
const ruleBroken = "KA001"

// Tx is a schema write: a transaction that has the definitions to itself.
type Tx struct {
	Queries *db.Queries
	// DryRun is set if the transaction will be rolled back.
	DryRun bool

	tx       pgx.Tx
	now      chrono.Time
	snapshot *schema.Snapshot
	// models holds the models whose versions must advance. It is empty until something is written.
	models      map[string]bool
	directories []string
	// followed names the declared archives that follow a table.
	followed []string
	// declared has the names in the configuration, and redefined the running rollups that have changed since the last report.
	declared  map[string]bool
	redefined []*redefinition
}

// write runs work as one schema write.
func (c *Catalog) write(ctx context.Context, work func(*Tx) error) error {
	if err := c.writing.take(ctx); err != nil {
		return err
	}
	defer c.writing.release()
	return c.writeInTurn(ctx, work)
}

func (c *Catalog) writeInTurn(ctx context.Context, work func(*Tx) error) error {
	// A commit that reports an error may still have happened, and a write that
	// found nothing to do has seen what the cache had not.
	defer c.epoch.Add(1)
	var version *counter.Version
	err := postgres.InTx(ctx, c.pool, func(q *db.Queries, pgTx pgx.Tx) (err error) {
		if err := q.LockDefinitions(ctx); err != nil {
			return err
		}
		tx := &Tx{Queries: q, tx: pgTx, now: c.clock(), models: map[string]bool{}}
		if tx.snapshot, err = load(ctx, q); err != nil {
			return err
		}
		if err := work(tx); err != nil || len(tx.models) == 0 {
			return err
		}
		delete(tx.models, counter.Global)
		version = new(c.counter.Advance(ctx, pgTx, slices.Sorted(maps.Keys(tx.models))))
		return nil
	})
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == ruleBroken {
		return fault.Conflict.Errorf("%s", refusal.Message)
	}
	if err == nil && version != nil {
		c.counter.Committed(ctx, *version)
	}
	return err
}

// Snapshot returns the definitions with what the transaction has saved so far.
func (tx *Tx) Snapshot() *schema.Snapshot { return tx.snapshot }

// Claim returns a directory's absolute path. Apply puts the marker there before it commits.
func (tx *Tx) Claim(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		tx.directories = append(tx.directories, dir)
	}
	return dir, err
}

// lock takes the rows of definitions and of their sources, in the order in which writes
// and runs take them. It reports, by id, which have ever been written to.
func (tx *Tx) lock(ctx context.Context, definitions ...schema.Definition) (map[int64]bool, error) {
	var ids []int64
	for _, d := range definitions {
		ids = append(ids, d.ID)
		if d.Rollup != nil {
			for _, name := range d.Rollup.Sources {
				source, _ := tx.snapshot.Definition(name.Name)
				if ids = append(ids, source.ID); d.Rollup.GroupBy != nil && tx.snapshot.ByName(name.Name) != nil {
					ids = append(ids, schema.IDs(tx.snapshot.ByName(name.Name).Roots())...) // a change of labels looks for groups under that lock
				}
			}
		}
	}
	rows, err := tx.Queries.LockDefinedArchives(ctx, ids)
	written := make(map[int64]bool, len(rows))
	for _, row := range rows {
		written[row.ID] = row.LastCommit > 0
	}
	return written, err
}

// definitionError is the refusal of one definition. Apply adds its place in the file.
type definitionError struct {
	error
	name string
}

func (e definitionError) Unwrap() error { return e.error }

// resolve returns the snapshot that definitions lead to, unless that breaks one of them or another.
func (tx *Tx) resolve(definitions []schema.Definition) (*schema.Snapshot, error) {
	next := tx.snapshot.With(definitions...)
	if count := len(next.All()); count > max(schema.MaxArchives, len(tx.snapshot.All())) {
		return nil, fault.TooLarge.Errorf("there would be %d archives and rollups, and the limit is %d. "+
			"Delete some, or put what varies in the entity and not in the name", count, schema.MaxArchives)
	}
	for _, d := range definitions {
		if err := next.Broken()[d.Name]; err != nil {
			return nil, definitionError{err, d.Name}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(next.Broken())) {
		if tx.snapshot.Broken()[name] == nil {
			return nil, definitionError{next.Broken()[name], name}
		}
	}
	return next, nil
}

// save stores definitions that kalends itself has changed.
func (tx *Tx) save(ctx context.Context, definitions ...schema.Definition) error {
	definitions = tx.inherit(definitions)
	next, err := tx.resolve(definitions)
	if err == nil {
		_, err = tx.store(ctx, next, definitions)
	}
	return err
}

// saveChecked is save for those that a user wrote, which have more rules. It reports, by id, which had ever been written to.
func (tx *Tx) saveChecked(ctx context.Context, definitions []schema.Definition) (written map[int64]bool, err error) {
	definitions = tx.inherit(definitions)
	next, err := tx.check(definitions)
	if err != nil {
		return nil, err
	}
	return tx.store(ctx, next, definitions)
}

// store writes definitions, and the columns and entity type of every rollup where they are not as derived.
func (tx *Tx) store(ctx context.Context, next *schema.Snapshot, definitions []schema.Definition) (written map[int64]bool, err error) {
	changes, err := tx.redefinitions(ctx, next, definitions)
	if err != nil {
		return nil, err
	}
	given := make(map[string]bool, len(definitions))
	for _, d := range definitions {
		given[d.Name] = true
	}
	var rows []schema.Definition
	for _, a := range next.All() {
		if d, _ := next.Definition(a.Name); given[a.Name] || !derived(d, a) {
			old, _ := tx.snapshot.Definition(a.Name)
			d.Columns, d.EntityType = a.Columns, a.EntityType
			rows, tx.models[old.Model], tx.models[d.Model] = append(rows, d), true, true
		}
	}
	if len(rows) == 0 {
		return nil, nil
	}
	locked := slices.Clone(rows)
	for _, d := range rows {
		given[d.Name] = true
	}
	for _, change := range changes {
		locked = append(locked, schema.Definition{ID: change.New.ID})
	}
	if written, err = tx.lock(ctx, locked...); err != nil {
		return written, err
	}
	if err := tx.redefine(ctx, changes, given); err != nil {
		return written, err
	}
	if err := tx.storeRows(ctx, rows); err != nil || len(tx.redefined) == 0 {
		return written, err
	}
	tx.snapshot, err = load(ctx, tx.Queries) // with the columns that they have gained
	return written, err
}

// fewDefinitions can be scanned as quickly as one is looked up.
const fewDefinitions = 64

// storeRows has PostgreSQL plan afresh whenever the definitions double. It would go on scanning
// them all for each one that a write names, until autovacuum came by.
func (tx *Tx) storeRows(ctx context.Context, rows []schema.Definition) error {
	doublings := func() int { return bits.Len(uint(len(tx.snapshot.All()) / fewDefinitions)) }
	before := doublings()
	if err := storeArchives(ctx, tx.Queries, rows); err != nil {
		return err
	}
	tx.snapshot = tx.snapshot.With(rows...)
	if err := storeRollups(ctx, tx.Queries, rows); err != nil || doublings() == before {
		return err
	}
	return tx.Queries.AnalyzeDefinitions(ctx)
}

// derived reports whether d holds the columns and entity type that resolving it gives.
func derived(d schema.Definition, a *schema.Archive) bool {
	return d.EntityType == a.EntityType && slices.Equal(d.Columns, a.Columns)
}
