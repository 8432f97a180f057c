package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/schema"
)

const retypeAdvice = "Change the column back. Or delete the rollups and apply again, which computes them from the rows that the table still has"

// KeepStored refuses types of columns, and a source or zone of the times, that an archive's stored buckets do not fit.
// A column that has gone from numbers to integers is still read as numbers.
func KeepStored(ctx context.Context, tx pgx.Tx, old *schema.Archive, d *schema.Definition) error {
	live := slices.DeleteFunc(slices.Clone(old.Dependents), func(r *schema.Archive) bool { return r.Rollup.State == schema.Created })
	if zone := cmp.Or(d.TimeZone, "UTC"); len(live) > 0 && old.Table.FinalAfter > 0 && d.Table.Time.Type != withZone && zone != old.Zone.String() {
		return fault.Conflict.Errorf("the times of %s would be read in %s, and the final buckets of rollup %q have them in %s, so rows would count twice or not at all. "+
			"Keep the zone, or follow the table with an archive of a new name", d.Table, zone, live[0].Name, old.Zone)
	}
	if len(live) > 0 && old.Table.FinalAfter > 0 {
		if err := checkRenamed(ctx, db.New(tx), old.Table, d.Table, live[0].Name); err != nil {
			return err
		}
	}
	for i, field := range d.Columns {
		was, _ := old.Column(field.Name)
		switch reader := slices.IndexFunc(live, func(r *schema.Archive) bool { return r.Rollup.Reads(was) }); {
		case reader < 0 || was == field:
		case was.Type == frame.Number && field.Type == frame.Integer:
			d.Columns[i] = was
		default:
			return fault.Conflict.Errorf("the column %q of %s would be read as %s, and rollup %q has stored it as %s. %s",
				field.Name, d.Table, field.Type, live[reader].Name, was.Type, retypeAdvice)
		}
	}
	for _, column := range d.Table.Entity {
		if len(live) > 0 && !slices.Contains(old.Table.Entity, column) {
			if err := checkKeys(ctx, tx, old, column); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkRenamed refuses another table or time column while the old one is still there, since that is no rename.
func checkRenamed(ctx context.Context, q *db.Queries, old, now *schema.Table, rollup string) error {
	moved := old.String() != now.String()
	if !moved && old.Time.Name == now.Time.Name {
		return nil
	}
	found, err := findDefined(ctx, q, old)
	if errors.Is(err, fault.NotFound) {
		return nil
	} else if err != nil || !moved && !slices.ContainsFunc(found.Columns, func(c Column) bool { return c.Name == old.Time.Name }) {
		return err
	}
	return fault.Conflict.Errorf("the final buckets of rollup %q go by the column %q of %s, so rows that go by %q of %s would count twice or not at all. "+
		"Follow those with an archive of a new name", rollup, old.Time.Name, old, now.Time.Name, now)
}

// checkKeys refuses a type for an entity column if the archive has had a value that is spelt otherwise in it, or not at all.
func checkKeys(ctx context.Context, tx pgx.Tx, a *schema.Archive, column schema.TableColumn) error {
	var value string
	err := tx.QueryRow(ctx, fmt.Sprintf(`SELECT labels ->> $2 FROM kalends.labels WHERE archive_id = $1
    AND CASE WHEN archive_id = $1 THEN (labels ->> $2)::%s::text <> labels ->> $2 END LIMIT 1`, column.Type), a.ID, column.Name).Scan(&value)
	cause := fmt.Sprintf("%q would be spelt otherwise", value)
	switch refusal, refused := errors.AsType[*pgconn.PgError](err); {
	case errors.Is(err, pgx.ErrNoRows):
		return nil
	case refused && strings.HasPrefix(refusal.Code, "22"): // a data exception
		cause = refusal.Message
	case err != nil:
		return err
	}
	return fault.Conflict.Errorf("the column %q of %s is now of type %s, which does not fit the entities that rollups have stored: %s. %s",
		column.Name, a.Table, column.Type, cause, retypeAdvice)
}
