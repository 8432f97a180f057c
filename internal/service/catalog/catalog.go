// Package catalog stores the definitions of archives and rollups, runs their life cycle,
// and keeps a cache of them in every process.
package catalog

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/service/catalog/counter"
)

// Catalog is the definitions in one database.
type Catalog struct {
	pool    *pgxpool.Pool
	clock   chrono.Clock
	log     *slog.Logger
	redis   *counter.Redis
	counter *counter.Counter
	pace    Pace

	cache atomic.Pointer[cached]
	// epoch rises whenever the cache is known to be stale, whatever the schema version says.
	epoch atomic.Int64
	// loading and writing each admit one goroutine, so that a crowd takes one connection.
	loading, writing turn
}

// cached is a snapshot, and what was known before it was read.
type cached struct {
	snapshot *schema.Snapshot
	epoch    int64
	version  counter.Version // in the database
	copied   counter.Version // in the fast copy, which is ahead after the database is restored from a backup
}

// Option changes how a Catalog works.
type Option func(*Catalog)

// WithLogger replaces the default logger.
func WithLogger(log *slog.Logger) Option { return func(c *Catalog) { c.log = log } }

// WithRedis keeps the fast copy of the schema version in Redis. Nil leaves it in the process.
func WithRedis(redis *counter.Redis) Option { return func(c *Catalog) { c.redis = redis } }

// New returns the catalog of a migrated database. It sees its own schema writes at once, and those of others while Run runs.
func New(pool *pgxpool.Pool, clock chrono.Clock, options ...Option) *Catalog {
	c := &Catalog{pool: pool, clock: clock, log: slog.Default(), pace: defaultPace, loading: make(turn, 1), writing: make(turn, 1)}
	for _, option := range options {
		option(c)
	}
	c.counter = counter.New(pool, c.redis, c.log)
	return c
}

// Snapshot returns the definitions from the cache, which it first rebuilds if the schema version has moved or is unknown.
func (c *Catalog) Snapshot(ctx context.Context) (*schema.Snapshot, error) {
	copied := c.counter.Fast(ctx)
	if !copied.Known() {
		c.epoch.Add(1)
	}
	return c.atLeast(ctx, c.epoch.Load(), copied)
}

// Reload returns the definitions as they are in the database now.
func (c *Catalog) Reload(ctx context.Context) (*schema.Snapshot, error) {
	c.epoch.Add(1)
	return c.Snapshot(ctx)
}

// Current is Reload for what is only shown. It keeps the cache if the schema version in the database has not moved.
func (c *Catalog) Current(ctx context.Context) (*schema.Snapshot, error) {
	if cache, version := c.cache.Load(), c.counter.Read(ctx, counter.Global); cache != nil && version.Known() && cache.version == version {
		return c.Snapshot(ctx)
	}
	return c.Reload(ctx)
}

func (c *Catalog) atLeast(ctx context.Context, epoch int64, copied counter.Version) (*schema.Snapshot, error) {
	current := func(cache *cached) bool {
		return cache != nil && cache.epoch >= epoch && max(cache.version, cache.copied) >= copied
	}
	if cache := c.cache.Load(); current(cache) {
		return cache.snapshot, nil
	}
	if err := c.loading.take(ctx); err != nil {
		return nil, err
	}
	defer c.loading.release()
	if cache := c.cache.Load(); current(cache) {
		return cache.snapshot, nil
	}
	// The version is read first: a write between the two costs a reload, and is not missed.
	cache := &cached{epoch: c.epoch.Load(), copied: copied}
	cache.version = c.counter.Read(ctx, counter.Global)
	var err error
	if cache.snapshot, err = load(ctx, db.New(c.pool)); err != nil {
		return nil, fmt.Errorf("read the definitions: %w", err)
	}
	c.cache.Store(cache)
	return cache.snapshot, nil
}

// Archive returns the archive or rollup with a name. It reloads once before it gives fault.NotFound.
func (c *Catalog) Archive(ctx context.Context, name string) (*schema.Archive, error) {
	snapshot, err := c.Snapshot(ctx)
	if err == nil && snapshot.ByName(name) == nil {
		snapshot, err = c.Reload(ctx)
	}
	if err != nil {
		return nil, err
	}
	if a := snapshot.ByName(name); a != nil {
		return a, nil
	}
	if err := snapshot.Broken()[name]; err != nil {
		return nil, fault.Conflict.Errorf("%w. Apply a definition of it that works, or delete it", err)
	}
	return nil, notFound(snapshot, name)
}

// Rollup is Archive for a name that must be a rollup's.
func (c *Catalog) Rollup(ctx context.Context, name string) (*schema.Archive, error) {
	a, err := c.Archive(ctx, name)
	if err == nil && a.Rollup == nil {
		return nil, notRollup(name)
	}
	return a, err
}

// Version returns the schema version of a model, or for "" the global one, from the database.
func (c *Catalog) Version(ctx context.Context, model string) counter.Version {
	return c.counter.Read(ctx, model)
}

func notFound(snapshot *schema.Snapshot, name string) error {
	return fault.NotFound.Errorf("there is no archive or rollup %.80q.%s `kalends status` lists them, and `kalends apply` defines them",
		name, schema.Suggest(name, snapshot.Names()))
}

func notRollup(name string) error {
	return fault.NotFound.Errorf("%q is an archive, not a rollup. `kalends rollup list` shows the rollups", name)
}

// turn is a mutex whose waiters give up with their context.
type turn chan struct{}

func (t turn) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (t turn) release() { <-t }

// OfKind returns what a name stands for, if that is of the kind that a command is for.
func (c *Catalog) OfKind(ctx context.Context, kind schema.Kind, name string) (*schema.Archive, error) {
	if kind == schema.RollupKind {
		return c.Rollup(ctx, name)
	}
	a, err := c.Archive(ctx, name)
	if err == nil && a.Rollup != nil {
		return nil, fault.NotFound.Errorf("%q is a rollup, not an archive. See `kalends rollup --help`", name)
	}
	return a, err
}

// locked returns the definitions to a transaction that has locked them: from the cache, if no schema write has come since.
func (c *Catalog) locked(ctx context.Context, q *db.Queries) (*schema.Snapshot, error) {
	version, err := q.GetSchemaVersion(ctx, counter.Global)
	if cache := c.cache.Load(); err == nil && cache != nil && cache.version == counter.Version(version) && cache.epoch == c.epoch.Load() {
		return cache.snapshot, nil
	}
	return load(ctx, q)
}
