package catalog

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/plumbing/postgres"
	"github.com/kalends/kalends/internal/service/catalog/view"
)

// Views that must go or lose a column change inside the schema write, which fails if they cannot.
// All others follow after it, in batches: each holds a lock until its transaction ends, PostgreSQL
// has room for a few thousand, and a write of rows must never wait for a user's query.
const (
	viewBatch = 50
	// How long to wait for the queries that use a view: inside a schema write, and after it.
	insideTimeout = "3s"
	afterTimeout  = "50ms"
)

// alterViews stores those of the named views that go or lose a column.
func (tx *Tx) alterViews(ctx context.Context, names ...string) error {
	if len(names) == 0 {
		return nil
	}
	stale, err := view.Stale(ctx, tx.Queries, tx.snapshot, names)
	if err != nil {
		return err
	}
	if err := tx.Queries.SetLockTimeout(ctx, insideTimeout); err != nil {
		return err
	}
	for _, v := range stale {
		if v.Drops() {
			if err := v.Store(ctx, tx.Queries); err != nil {
				return err
			}
		}
	}
	return nil
}

// SyncViews brings the schema rollups in step with the definitions. A view that fails does not stop the others.
func (c *Catalog) SyncViews(ctx context.Context) error {
	snapshot, err := c.Current(ctx)
	if err != nil {
		return err
	}
	stale, err := view.Stale(ctx, db.New(c.pool), snapshot, nil)
	failures := []error{err}
	for batch := range slices.Chunk(stale, viewBatch) {
		var names []string
		for _, v := range batch {
			names = append(names, v.Name)
		}
		failures = append(failures, c.syncViewBatch(ctx, names))
	}
	return errors.Join(failures...)
}

// syncViewBatch stores those of a few views that are stale.
func (c *Catalog) syncViewBatch(ctx context.Context, names []string) error {
	if _, err := c.Snapshot(ctx); err != nil { // so that the definitions are not read under the lock
		return err
	}
	var failures []error
	err := postgres.InTx(ctx, c.pool, func(q *db.Queries, tx pgx.Tx) error {
		if err := q.LockDefinitions(ctx); err != nil {
			return err
		}
		snapshot, err := c.locked(ctx, q)
		if err != nil {
			return err
		}
		stale, err := view.Stale(ctx, q, snapshot, names)
		if err != nil {
			return err
		}
		for _, v := range stale {
			failures = append(failures, pgx.BeginFunc(ctx, tx, func(pgx.Tx) error {
				if err := q.SetLockTimeout(ctx, afterTimeout); err != nil {
					return err
				}
				return v.Store(ctx, q)
			}))
		}
		return nil
	})
	return errors.Join(append(failures, err)...)
}

// keepViews makes the views that schema writes have left, or that were in use at the time, until ctx ends.
func (c *Catalog) keepViews(ctx context.Context) {
	var synced *schema.Snapshot
	var reported string
	for {
		if snapshot, err := c.Snapshot(ctx); err == nil && snapshot != synced {
			if err := c.SyncViews(ctx); err == nil {
				synced, reported = snapshot, ""
			} else if err.Error() != reported {
				reported = err.Error()
				c.warn(ctx, "some SQL views are out of date", err)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(c.pace.Heartbeat):
		}
	}
}

// Grant lets a PostgreSQL role read the schema rollups, now and as it grows, and nothing else.
func (c *Catalog) Grant(ctx context.Context, role string) error {
	if err := schema.CheckName(role); err != nil {
		return err
	}
	// The lock keeps a view from being created between the grant on all and the default for new ones.
	return c.write(ctx, func(tx *Tx) error {
		exists, err := tx.Queries.RoleExists(ctx, role)
		if err != nil {
			return err
		}
		if !exists {
			return fault.NotFound.Errorf("PostgreSQL has no role %q. Create it first: CREATE ROLE %s LOGIN PASSWORD '…'", role, pgx.Identifier{role}.Sanitize())
		}
		return tx.Queries.GrantReading(ctx, role)
	})
}
