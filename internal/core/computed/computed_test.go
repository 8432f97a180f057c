package computed_test

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/core/bucket"
	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/computed"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/testkit"
)

var inputs = []frame.Field{
	{Name: "a", Type: frame.Number}, {Name: "b", Type: frame.Number}, {Name: "n", Type: frame.Integer},
	{Name: "mode", Type: frame.Text}, {Name: "odd-name", Type: frame.Number},
}

// evaluate spells an expression's result in a row with n = 4 and mode = "it's", and with no odd-name. NaN is a gap.
func evaluate(columns computed.Columns, a, b float64) string {
	f := &frame.Frame{Entities: []string{"e"}, Ends: []int{1}, Times: []chrono.Time{0}}
	for _, field := range inputs[:4] {
		f.Columns = append(f.Columns, frame.Column{Field: field})
	}
	f.Columns[0].AppendNumber(a)
	f.Columns[1].AppendNumber(b)
	f.Columns[2].AppendInteger(4)
	f.Columns[3].AppendText("it's")
	switch result := columns.Append(f).Column("x"); {
	case !result.Has(0):
		return "null"
	case result.Type == frame.Text:
		return result.Text(0)
	case result.Type == frame.Bool:
		return strconv.FormatBool(result.Words[0] != 0)
	default:
		return fmt.Sprint(result.Float(0))
	}
}

func compile(expression string) (computed.Columns, error) {
	return computed.Compile([]computed.Definition{{Name: "sum", Expression: "a + b"}, {Name: "x", Expression: expression}}, inputs, clock)
}

// results are for a = 2.5 and b = 0.
var results = map[string]string{
	"a - b * 2": "2.5", "-a": "-2.5", "n / 8": "0.5", "n ** a": "32", "a ** b": "1", "sum * 2": "5", "a * b": "0",
	"a / b": "null", "sqrt(b - a)": "null", "sqrt(n)": "2", "ln(b)": "null", "exp(b)": "1", "exp(a * 1000)": "null", "1e308 * n": "null",
	"round(a)": "3", "round(-a)": "-3", "round(a / 3, 2)": "0.83", "floor(a) + ceil(a)": "5", "abs(b - a)": "2.5",
	"min(a, b)": "0", "max(a, b, n)": "4", "MAX(a, b)": "2.5",
	"a > b and not (n == 5)": "true", "a <= b || false": "false", "a != b": "true", `mode == "it's"`: "true",
	`a > b ? "up\\" : mode`: `up\`, `a < b ? "up" : mode`: "it's", "b == 0 ? 0 : a / b": "0",
	`$env["odd-name"] + 1`: "null", `$env["odd-name"] ?? n`: "4", "coalesce(a / b, ln(b), 7)": "7",
	"a / b > 1 or true": "null", "a / b > 1 ? 1 : 2": "null", "min(a / b, 1)": "null", "(a / b) ** 0": "null",
}

func TestResults(t *testing.T) {
	for expression, want := range results {
		columns, err := compile(expression)
		require.NoError(t, err, expression)
		require.Equal(t, want, evaluate(columns, 2.5, 0), expression)
	}
}

func TestSQLGivesTheSame(t *testing.T) {
	pool := testkit.Database(t)
	values := []float64{math.NaN(), 0, 2.5, -0.5, -3, 0.49999999999999994, 1e-200, 1e200, 1.7e308, -1.7e308}
	for expression := range results {
		columns, err := compile(expression)
		require.NoError(t, err)
		sql := columns[1].SQL(func(name string) string { return `"` + name + `"` })
		rows, err := pool.Query(t.Context(), `SELECT coalesce(a, 'NaN'), coalesce(b, 'NaN'), `+sql+` FROM (
			SELECT nullif(a, 'NaN') AS a, nullif(b, 'NaN') AS b, 4::bigint AS n, 'it''s' AS mode, NULL::float8 AS "odd-name"
			FROM unnest($1::float8[]) a, unnest($1) b) inputs`, values)
		require.NoError(t, err, sql)
		for rows.Next() {
			var a, b float64
			var got any
			require.NoError(t, rows.Scan(&a, &b, &got))
			want := evaluate(columns, a, b)
			number, notNumber := strconv.ParseFloat(want, 64)
			switch {
			case got == nil:
				require.Equal(t, want, "null", "%s for %g, %g", expression, a, b)
			case notNumber == nil:
				// Powers and logarithms come from two libraries, which may differ in the last digit.
				require.InDelta(t, number, got, math.Abs(number)*1e-13, "%s for %g, %g", expression, a, b)
			default:
				require.Equal(t, want, fmt.Sprint(got), "%s for %g, %g", expression, a, b)
			}
		}
		require.NoError(t, rows.Err(), sql)
	}
}

func TestRefusals(t *testing.T) {
	for expression, want := range map[string]string{
		"a -": "cannot read", "": "cannot read", "a + c": `no column "c"`, "x + 1": `no column "x"`,
		"a + mode": "mode is of type text where number is needed", "a ? 1 : 2": "where bool is needed", "a == mode": "of type text",
		"len(mode)": "no function len", "abs(a, b)": "takes 1", "round(a, n)": "whole number", "1..100000000": "not supported",
		"[1, 2]": "not supported", "a % 2": "not supported",
		strings.Repeat("a+", 200) + "a": "limit of 250",
		strings.Repeat("(", 5000) + "a": "limit of 2000 bytes",
	} {
		_, err := compile(expression)
		require.ErrorIs(t, err, fault.Invalid, expression)
		require.ErrorContains(t, err, `computed column "x": `)
		require.ErrorContains(t, err, want, expression)
	}
}

func TestColumnsThatDoubleEachOtherMeetTheLimit(t *testing.T) {
	definitions := []computed.Definition{{Name: "c0", Expression: "a"}}
	for i := range 60 {
		definitions = append(definitions, computed.Definition{Name: fmt.Sprint("c", i+1), Expression: fmt.Sprintf("c%d + c%[1]d", i)})
	}
	_, err := computed.Compile(definitions, inputs, clock)
	require.ErrorContains(t, err, "limit of 250")
}

var clock = computed.Clock{Zone: time.UTC, Grid: &bucket.Grid{Size: bucket.Size{Fixed: time.Hour}}}

func FuzzCompile(f *testing.F) {
	for expression := range results {
		f.Add(expression, 1.5, -2.0)
	}
	f.Add("hour() >= 6 and weekday() < 5 ? sin(a) * seconds() : atan2(a, b)", 1.5, -2.0)
	f.Fuzz(func(t *testing.T, expression string, a, b float64) {
		columns, err := compile(expression)
		if err != nil {
			require.ErrorIs(t, err, fault.Invalid)
			return
		}
		if result := evaluate(columns, a, b); columns[1].Type == frame.Number {
			require.NotContains(t, []string{"NaN", "+Inf", "-Inf"}, result)
		}
	})
}
