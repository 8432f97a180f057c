package catalog

import (
	"context"
	"slices"
	"strings"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/schema"
)

// The rules of these operations are triggers, in the first migration, so they hold for SQL too.

// edit runs a schema write on one definition, with its row locked.
func (c *Catalog) edit(ctx context.Context, name string, work func(*Tx, schema.Definition) error) error {
	return c.write(ctx, func(tx *Tx) error {
		d, exists := tx.snapshot.Definition(name)
		if !exists {
			return notFound(tx.snapshot, name)
		}
		if _, err := tx.lock(ctx, d); err != nil {
			return err
		}
		return work(tx, d)
	})
}

func (c *Catalog) editRollup(ctx context.Context, name string, work func(*Tx, schema.Definition) error) error {
	return c.edit(ctx, name, func(tx *Tx, d schema.Definition) error {
		if d.Rollup == nil {
			return notRollup(name)
		}
		return work(tx, d)
	})
}

// Activate makes a rollup active, from any state. It then catches up on what was written meanwhile.
func (c *Catalog) Activate(ctx context.Context, name string) error {
	return c.editRollup(ctx, name, func(tx *Tx, d schema.Definition) error {
		if err := tx.snapshot.Broken()[name]; err != nil {
			return err
		}
		if d.Rollup.State == schema.Created {
			// One that was inserted by SQL has not been through apply.
			if err := tx.snapshot.ByName(name).Check(tx.now); err != nil {
				return err
			}
		}
		return tx.setState(ctx, d, schema.Active)
	})
}

// Disable stops a rollup's passes. Its changes wait, and hold back its sources' retention.
func (c *Catalog) Disable(ctx context.Context, name string) error {
	return c.editRollup(ctx, name, func(tx *Tx, d schema.Definition) error { return tx.setState(ctx, d, schema.Disabled) })
}

func (tx *Tx) setState(ctx context.Context, d schema.Definition, state schema.State) error {
	if d.Rollup.State == state {
		return nil
	}
	tx.models[d.Model] = true
	return tx.Queries.SetRollupState(ctx, string(state), tx.now, d.ID)
}

// Condition refuses a change by returning an error.
type Condition func(context.Context, *db.Queries) error

// Freeze keeps anything from computing or rewriting the buckets that end at or before until. That time only moves forward.
// Its conditions are asked while nothing can commit to the rollup.
func (c *Catalog) Freeze(ctx context.Context, name string, until chrono.Time, conditions ...Condition) error {
	if !until.Finite() {
		return fault.Invalid.Errorf("a freeze needs a time. Say until when")
	}
	return c.setFrozenUntil(ctx, name, until, conditions...)
}

// Unfreeze clears the freeze, so the next pass takes in the changes that were held.
func (c *Catalog) Unfreeze(ctx context.Context, name string) error {
	return c.setFrozenUntil(ctx, name, chrono.Min)
}

func (c *Catalog) setFrozenUntil(ctx context.Context, name string, until chrono.Time, conditions ...Condition) error {
	return c.editRollup(ctx, name, func(tx *Tx, d schema.Definition) error {
		if d.Rollup.FrozenUntil == until {
			return nil
		}
		for _, condition := range conditions {
			if err := condition(ctx, tx.Queries); err != nil {
				return err
			}
		}
		tx.models[d.Model] = true
		return tx.Queries.SetFrozenUntil(ctx, until, d.ID)
	})
}

// Delete hides an archive or rollup and frees its name, unless a live rollup lists it as a source.
// It returns the id under which the rows are still to be dropped.
func (c *Catalog) Delete(ctx context.Context, name string) (id int64, err error) {
	err = c.edit(ctx, name, func(tx *Tx, d schema.Definition) error {
		id, tx.models[d.Model] = d.ID, true
		if err := tx.Queries.SoftDeleteArchive(ctx, tx.now, d.ID); err != nil {
			return err
		}
		if tx.snapshot, err = load(ctx, tx.Queries); err != nil {
			return err
		}
		return tx.alterViews(ctx, name)
	})
	return id, err
}

// ForgetEntities takes erased entities out of the flags that some archives remember for import. It advances their
// schema versions in any case, so that every process forgets what it knew of those entities.
func (c *Catalog) ForgetEntities(ctx context.Context, archives []*schema.Archive, entities []string) error {
	return c.write(ctx, func(tx *Tx) error {
		var changed []schema.Definition
		for _, a := range archives {
			d, exists := tx.snapshot.Definition(a.Name)
			if tx.models[a.Model] = true; exists && slices.Contains(entities, d.Import.Entity) {
				d.Import.Entity = ""
				changed = append(changed, d)
			}
		}
		return tx.save(ctx, changed...)
	})
}

// HealColumns stores the derived columns and entity type of each rollup that lacks them, and names those rollups.
func (c *Catalog) HealColumns(ctx context.Context) (healed []string, err error) {
	err = c.write(ctx, func(tx *Tx) error {
		for a := range tx.snapshot.Rollups() {
			if d, _ := tx.snapshot.Definition(a.Name); !derived(d, a) {
				healed = append(healed, a.Name)
			}
		}
		return tx.save(ctx)
	})
	if err != nil {
		return nil, err
	}
	return healed, nil
}

const (
	// MaxFailures is the number of passes in a row that, failing for a lasting reason, put a rollup in the state failed.
	MaxFailures    = 5
	maxErrorLength = 2000
)

// RecordFailure notes the error of a pass, and reports whether that has put the rollup in the state failed.
// An error that is not lasting, in the sense of fault.Lasting, is shown but does not count.
func (c *Catalog) RecordFailure(ctx context.Context, name string, cause error) (failed bool, err error) {
	message := strings.ReplaceAll(cause.Error(), "\x00", "")
	failure := db.RecordRollupErrorParams{LastError: strings.ToValidUTF8(message[:min(len(message), maxErrorLength)], "")}
	if fault.Lasting(cause) {
		failure.Failures = 1
	}
	err = c.editRollup(ctx, name, func(tx *Tx, d schema.Definition) error {
		if d.Rollup.State != schema.Active {
			return nil
		}
		failure.ID, failure.LastErrorAt = d.ID, tx.now
		failures, err := tx.Queries.RecordRollupError(ctx, failure)
		if failed = failures >= MaxFailures; err != nil || !failed {
			return err
		}
		return tx.setState(ctx, d, schema.Failed)
	})
	return failed && err == nil, err
}

// RecordSuccess notes a good pass of each of some rollups, which ends a row of failures.
func (c *Catalog) RecordSuccess(ctx context.Context, ids ...int64) error {
	return db.New(c.pool).ClearRollupErrors(ctx, ids)
}

// Health is how a rollup's passes have gone since its last good one.
type Health struct {
	Failures  int
	LastError string
	At        chrono.Time
}

// Health returns, by id, the rollups whose last pass failed.
func (c *Catalog) Health(ctx context.Context) (map[int64]Health, error) {
	rows, err := db.New(c.pool).ListRollupErrors(ctx)
	health := make(map[int64]Health, len(rows))
	for _, row := range rows {
		health[row.ID] = Health{Failures: int(row.Failures), LastError: row.LastError, At: row.LastErrorAt}
	}
	return health, err
}
