package catalog

import (
	"context"
	"time"

	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/format/config"
	"github.com/kalends/kalends/internal/plumbing/postgres"
	"github.com/kalends/kalends/internal/service/table"
)

// completeTables looks at the tables that some declarations follow, and refuses those that cannot be followed.
func (tx *Tx) completeTables(ctx context.Context, declarations []config.Declaration, report *Report) error {
	for i := range declarations {
		d := &declarations[i]
		if d.Table == nil {
			continue
		}
		advice, err := table.Complete(ctx, tx.Queries, &d.Definition)
		if old := tx.snapshot.ByName(d.Name); err == nil && old != nil && old.Table != nil {
			err = table.KeepStored(ctx, tx.tx, old, &d.Definition)
		}
		if postgres.Unavailable(err) {
			return err
		} else if err != nil {
			return d.At.Errorf("archive %q: %w", d.Name, err)
		}
		report.Notes, report.Warnings = append(report.Notes, advice.Notes...), append(report.Warnings, advice.Warnings...)
		tx.followed = append(tx.followed, d.Name)
	}
	return nil
}

// defineTriggers stores what the triggers on the declared tables do, and returns their archives.
func (tx *Tx) defineTriggers(ctx context.Context) (followed []*schema.Archive, err error) {
	for _, name := range tx.followed {
		if followed = append(followed, tx.snapshot.ByName(name)); err == nil {
			err = table.DefineFunction(ctx, tx.tx, tx.snapshot.ByName(name))
		}
	}
	return followed, err
}

// installPatience is how long Apply goes on trying for the lock on a table.
const installPatience = 10 * time.Second

// installTriggers comes after the schema write, so that it holds the lock on each table only for a moment.
func (c *Catalog) installTriggers(ctx context.Context, followed []*schema.Archive, report *Report) {
	for _, a := range followed {
		if err := table.Install(ctx, c.pool, a, installPatience); err != nil {
			report.Warnings = append(report.Warnings, err.Error()+". `kalends status` shows when archive \""+a.Name+"\" follows it")
		}
	}
}
