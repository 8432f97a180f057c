package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/schema"
)

// explain names the row at which a read has failed, if a numeric that is no float was the cause.
// It notes the row's time, so that the table has a problem for as long as the row stays.
func (s source) explain(ctx context.Context, failure error, times chrono.Set, fields []frame.Field) error {
	const outOfRange = "22003"
	if refusal, ok := errors.AsType[*pgconn.PgError](failure); !ok || refusal.Code != outOfRange {
		return failure
	}
	at, cause := s.findUnreadable(ctx, times, fields)
	if at.Empty() {
		return cmp.Or(cause, failure)
	}
	return cmp.Or(s.q.SetUnreadable(ctx, at, s.archive.ID), error(&UnfitError{s.archive.Name, cause}))
}

// recheck fails while the row that explain has noted keeps a rollup from reading.
func (w *watch) recheck(ctx context.Context) error {
	read := slices.DeleteFunc(slices.Clone(w.archive.Columns), func(field frame.Field) bool {
		return !slices.ContainsFunc(w.archive.Dependents, func(d *schema.Archive) bool { return d.Rollup.Reads(field) })
	})
	_, err := w.findUnreadable(ctx, chrono.SetOf(w.state.Unreadable), read)
	return err
}

// findUnreadable returns the time of a row with a numeric that is no float, and an error that names the row.
func (s source) findUnreadable(ctx context.Context, times chrono.Set, fields []frame.Field) (chrono.Span, error) {
	var cases []string
	for i, field := range fields {
		if field.Type == frame.Number {
			// No float4 or float8 is in these ranges, though its spelling as a numeric may be rounded into them.
			cases = append(cases, fmt.Sprintf("WHEN pg_typeof(%s) NOT IN ('float4', 'float8') AND abs(%[1]s::numeric) <@ %s THEN %d", quote(field.Name), noFloats, i))
		}
	}
	if cases == nil || times.Empty() {
		return chrono.Span{}, nil
	}
	d := newDecoder(s.clock, s.parts, []frame.Field{{Name: "kalends:field", Type: frame.Integer}}, 0)
	err := s.copy(ctx, d, fmt.Sprintf(`SELECT %s FROM %s, LATERAL (SELECT CASE %s END) AS unreadable ("kalends:field") WHERE %s AND "kalends:field" IS NOT NULL LIMIT 1`,
		d.selectList(), s.name, strings.Join(cases, " "), s.clock.within(times)))
	if err != nil || len(d.Times) == 0 {
		return chrono.Span{}, err
	}
	at := d.Times[0]
	return chrono.Span{From: at, To: at + 1}, fault.Conflict.Errorf("the row of entity %q at %s has a value of %q outside the range of a 64-bit float, 5e-324 to 1.8e308",
		d.Keys[0], at.Format(s.archive.Zone), fields[d.Columns[0].Words[0]].Name)
}

// noFloats has the magnitudes that would round to zero or to infinity.
const noFloats = "nummultirange(numrange(0, 2.4703282292062328e-324, '()'), numrange(1.7976931348623158e308, 'Infinity', '()'))"
