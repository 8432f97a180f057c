// Package view keeps a view and a function for each archive and rollup in the schema rollups,
// through which SQL reads the stored rows without kalends.
package view

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/service/table"
)

// View is a view, with its function, that is not as the definitions want it.
type View struct {
	Name    string
	archive *schema.Archive // nil if the view is to go
	// table is the one that has all its outputs, if any does.
	table     string
	present   []frame.Field
	signature string
}

// Stale compares the schema rollups with a snapshot, and lists, in order, the differences under some names, or for nil under all.
func Stale(ctx context.Context, q *db.Queries, snapshot *schema.Snapshot, names []string) ([]View, error) {
	rows, err := q.ListViews(ctx, names)
	if err != nil {
		return nil, err
	}
	filled, err := q.ListFilledOutputs(ctx)
	if err != nil {
		return nil, err
	}
	var stale []View
	made := make(map[string]db.ListViewsRow, len(rows))
	for _, row := range rows {
		made[row.Name] = row
		if d, live := snapshot.Definition(row.Name); !live || d.Table != nil {
			stale = append(stale, View{Name: row.Name})
		}
	}
	if names == nil {
		names = snapshot.Names()
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		a := snapshot.ByName(name)
		if a == nil || a.Table != nil {
			continue
		}
		row, exists := made[a.Name]
		v := View{Name: a.Name, archive: a}
		if a.Rollup != nil && a.Rollup.SQL == schema.SQLTable && slices.Contains(filled, table.OutputsOf(a).Name) {
			v.table = table.OutputsOf(a).Name
		}
		sum := sha256.Sum256([]byte(selectRows(a, v.table, v.wanted(), arguments)))
		v.signature = hex.EncodeToString(sum[:16])
		if v.signature == row.Signature {
			continue
		}
		if exists {
			if err := json.Unmarshal(row.Columns, &v.present); err != nil {
				return nil, fmt.Errorf("read the columns of view %q: %w", a.Name, err)
			}
		}
		stale = append(stale, v)
	}
	slices.SortFunc(stale, func(a, b View) int { return strings.Compare(a.Name, b.Name) })
	return stale, nil
}

// Drops reports whether storing the view takes something away that a user may have built on.
func (v View) Drops() bool {
	if v.archive == nil {
		return true
	}
	_, afresh := v.columns()
	return afresh
}

// Store creates, changes or drops the view. It keeps grants, and refuses to break what users have built on it.
func (v View) Store(ctx context.Context, q *db.Queries) error {
	if v.archive == nil {
		return v.explain(q.DropView(ctx, v.Name))
	}
	columns, afresh := v.columns()
	encoded, err := json.Marshal(columns)
	if err != nil {
		return err
	}
	return v.explain(q.DefineView(ctx, db.DefineViewParams{
		Name: v.Name, Afresh: afresh, Columns: encoded, Signature: v.signature,
		ViewQuery: selectRows(v.archive, v.table, columns, everything), FunctionQuery: selectRows(v.archive, v.table, columns, arguments),
	}))
}

// wanted lists the columns after the first three. An entity column has its SQL type. A view keeps the column complete once it has it.
func (v View) wanted() (columns []frame.Field) {
	a, complete := v.archive, frame.Field{Name: schema.Complete, Type: "boolean"}
	for _, column := range a.EntityColumns() {
		columns = append(columns, frame.Field{Name: column.Name, Type: frame.Type(column.Type)})
	}
	columns = append(columns, a.Columns...)
	if _, taken := a.Column(schema.Complete); a.Rollup != nil && !taken && (a.AboveTable() || a.Rollup.SQL == schema.SQLTable || slices.Contains(v.present, complete)) {
		columns = append(columns, complete)
	}
	return columns
}

// columns puts new columns last, since that is the one change that PostgreSQL makes to a view in place.
func (v View) columns() (columns []frame.Field, afresh bool) {
	wanted := v.wanted()
	columns = append([]frame.Field{}, v.present...)
	for _, column := range wanted {
		if !slices.Contains(v.present, column) {
			columns = append(columns, column)
		}
	}
	if len(columns) > len(wanted) {
		return append([]frame.Field{}, wanted...), true
	}
	return columns, false
}

// The SQLSTATEs that a user can do something about.
const (
	dependentObjects = "2BP01"
	lockNotAvailable = "55P03"
)

func (v View) explain(err error) error {
	switch cause, ok := errors.AsType[*pgconn.PgError](err); {
	case err == nil:
		return nil
	case ok && cause.Code == dependentObjects:
		return fault.Conflict.Errorf("the SQL view of %q would go or lose a column, but %s. Drop or change that first",
			v.Name, strings.ReplaceAll(cause.Detail, "\n", "; "))
	case ok && cause.Code == lockNotAvailable:
		return fault.Overloaded.Errorf("the SQL view of %q cannot change while a query or an open transaction uses it. Try again when that has ended", v.Name)
	default:
		return fmt.Errorf("store the SQL view of %q: %w", v.Name, err)
	}
}
