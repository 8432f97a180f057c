// Package detail tells what is worth knowing about one archive or rollup, and too much for a list of all:
// how far a table is followed, and which buckets are still those of an earlier definition.
package detail

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/schema"
)

// mostStatements is how far a table's log is counted.
const mostStatements = 10_000

// Details reads them.
type Details struct{ q *db.Queries }

// New returns Details.
func New(pool *pgxpool.Pool) *Details { return &Details{db.New(pool)} }

// Table is how far a table is followed.
type Table struct {
	// Statements counts the writes that kalends has yet to see. More is set if it stopped counting.
	Statements int64
	More       bool
	// SafeToDelete is nil while the rollups need every row.
	SafeToDelete *time.Time
	// Readers are the rollups that read the table itself.
	Readers []Rollup
}

// Rollup says which of a rollup's stored buckets are apart from the others. Each field is nil if none is.
type Rollup struct {
	Name string
	// FinalBefore is the end of those that no longer follow their table.
	FinalBefore *time.Time
	// Redone wait to be computed again, after a change of the definition or a rewind.
	Redone *Stretch
	// Outdated are frozen, and so have missed a change of the definition.
	Outdated *Stretch
}

// Stretch runs from the start of one bucket to the end of another.
type Stretch struct{ From, To *time.Time }

// Table takes an archive that follows one.
func (d *Details) Table(ctx context.Context, a *schema.Archive) (Table, error) {
	backlog, err := d.q.GetTableBacklog(ctx, a.ID, mostStatements+1, a.Name)
	if err != nil {
		return Table{}, err
	}
	table := Table{Statements: min(backlog.Statements, mostStatements), More: backlog.Statements > mostStatements, SafeToDelete: backlog.SafeToDelete.Local(a.Zone)}
	table.Readers, err = d.Rollups(ctx, a.Dependents...)
	return table, err
}

// Rollups returns the details of each, in their order.
func (d *Details) Rollups(ctx context.Context, rollups ...*schema.Archive) ([]Rollup, error) {
	rows, err := d.q.ListRollupDetails(ctx, schema.IDs(rollups))
	details := make([]Rollup, len(rollups))
	for i, a := range rollups {
		details[i].Name = a.Name
		if at := slices.IndexFunc(rows, func(row db.ListRollupDetailsRow) bool { return row.ID == a.ID }); at >= 0 {
			row, unfrozen := rows[at], chrono.Since(a.Rollup.Grid.Floor(a.Rollup.FrozenUntil))
			details[i] = Rollup{a.Name, row.FinalBefore.Local(a.Zone), stretchOf(a, row.Redone.Clip(unfrozen)), stretchOf(a, row.Outdated)}
		}
	}
	return details, err
}

func stretchOf(a *schema.Archive, times chrono.Set) *Stretch {
	if times.Empty() {
		return nil
	}
	buckets := a.Rollup.Grid.Cover(times.Hull())
	return &Stretch{buckets.From.Local(a.Zone), buckets.To.Local(a.Zone)}
}
