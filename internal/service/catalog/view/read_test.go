package view_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/service/archive"
	"github.com/kalends/kalends/internal/service/catalog"
	"github.com/kalends/kalends/internal/service/catalog/catalogtest"
	"github.com/kalends/kalends/internal/service/rollup"
	"github.com/kalends/kalends/internal/testkit"
)

const newYear = chrono.Time(1704067200_000000) // 2024

type fixture struct {
	t       testing.TB
	pool    *pgxpool.Pool
	catalog *catalog.Catalog
	store   *archive.Store
}

func newFixture(t testing.TB, yaml string) *fixture {
	t.Helper()
	pool := testkit.Database(t)
	return &fixture{t: t, pool: pool, catalog: catalogtest.New(t, pool, chrono.Now, yaml), store: archive.New(pool, chrono.Now)}
}

func (f *fixture) get(name string) *schema.Archive { return catalogtest.Archive(f.t, f.catalog, name) }

func (f *fixture) write(name string, rows *frame.Frame) {
	f.t.Helper()
	_, err := f.store.Import(f.t.Context(), f.get(name), frame.Rows(rows), archive.Options{})
	require.NoError(f.t, err)
}

// spell prints a row so that two are equal only if their values are, bit for bit.
func spell(t time.Time, entity string, labels any, values []any) string {
	return fmt.Sprintf("%s %q %v %#v", t.UTC().Format(time.RFC3339Nano), entity, labels, values)
}

func (f *fixture) bySQL(from string, args ...any) (lines []string) {
	f.t.Helper()
	rows, err := f.pool.Query(f.t.Context(), `SELECT * FROM `+from+` ORDER BY entity COLLATE "C", time`, args...)
	require.NoError(f.t, err)
	for rows.Next() {
		v, err := rows.Values()
		require.NoError(f.t, err)
		lines = append(lines, spell(v[0].(time.Time), v[1].(string), v[2], v[3:]))
	}
	require.NoError(f.t, rows.Err())
	return lines
}

func (f *fixture) byGo(a *schema.Archive, region frame.Region) (lines []string) {
	f.t.Helper()
	for rows, err := range f.store.Scan(f.t.Context(), a, region, nil) {
		require.NoError(f.t, err)
		if a.Rollup != nil {
			rows = a.Rollup.Computed.Append(a.Rollup.Plan.Finish(rows))
		}
		labels, err := f.store.Histories(f.t.Context(), a, rows.Entities)
		require.NoError(f.t, err)
		for row := range rows.Len() {
			values := make([]any, len(a.Columns))
			for i, field := range a.Columns {
				values[i] = valueOf(rows.Column(field.Name), row)
			}
			at := rows.At(row)
			lines = append(lines, spell(at.Time.UTC(), at.Entity, labels[at.Entity].At(at.Time), values))
		}
	}
	return lines
}

func valueOf(column *frame.Column, row int) any {
	switch {
	case !column.Has(row):
		return nil
	case column.Type == frame.Number:
		return column.Float(row)
	case column.Type == frame.Bool:
		return column.Words[row] != 0
	case column.Type == frame.Text:
		return column.Text(row)
	default:
		return column.Words[row]
	}
}

// agree compares the view, and the function over random bounds, with the Go reader.
func (f *fixture) agree(random *rand.Rand, name string, span chrono.Span) {
	f.t.Helper()
	a := f.get(name)
	all := f.byGo(a, frame.RegionOf(nil, chrono.Always))
	require.NotEmpty(f.t, all)
	f.same(all, f.bySQL("rollups."+name), name)
	for range 6 {
		bound := func() chrono.Time {
			t := span.From + chrono.Time(random.Int64N(int64(span.To-span.From)))
			return []chrono.Time{t, t - t%10_000000, t - t%10_000000 + 1, chrono.Min, chrono.Max}[random.IntN(5)]
		}
		from, to := bound(), bound()
		within, entity := chrono.Span{From: min(from, to), To: max(from, to)}, entities[random.IntN(len(entities))]
		f.same(f.byGo(a, frame.RegionOf(nil, within)), f.bySQL("rollups."+name+"($1, $2)", within.From, within.To), within)
		f.same(f.byGo(a, frame.RegionOf([]string{entity}, within)), f.bySQL("rollups."+name+"($1, $2, $3)", within.From, within.To, entity), entity)
	}
}

func (f *fixture) same(want, got []string, about any) {
	f.t.Helper()
	for i := range min(len(want), len(got)) {
		require.Equal(f.t, want[i], got[i], "%v, row %d", about, i)
	}
	require.Equal(f.t, len(want), len(got), about) //nolint:testifylint // Len would print every row
}

// entities are in byte order, which no other collation has them in.
var entities = func() []string {
	keys := []string{"B", "a", "a b", strings.Repeat("long", 70) + "1", strings.Repeat("long", 70) + "2"}
	for i := range 40 {
		keys = append(keys, fmt.Sprintf("m%02d", i))
	}
	return append(keys, "zähler", "zöhler")
}()

// randomRows returns rows within a span, in one of the shapes that the format treats apart.
func randomRows(random *rand.Rand, fields []frame.Field, span chrono.Span, extreme bool) *frame.Frame {
	f := &frame.Frame{Labels: map[string]frame.Labels{}}
	share, count := []float64{0, 0.1, 1}[random.IntN(3)], []int{1, 33, 600}[random.IntN(3)]
	jitter, sure := []int64{1, 1, 5_000000}[random.IntN(3)], entities[random.IntN(len(entities))]
	if share == 1 {
		count = min(count, 33)
	}
	start := span.From + chrono.Time(random.Int64N(int64(span.To-span.From)/10_000000)*10_000000)
	for _, entity := range entities {
		if entity != sure && random.Float64() >= share {
			continue
		}
		for i := range count {
			f.AppendRow(entity, start+chrono.Time(int64(i)*10_000000+random.Int64N(jitter)))
		}
		if random.IntN(3) == 0 {
			f.Labels[entity] = frame.Labels{fmt.Sprint("site", random.IntN(2)): fmt.Sprint(random.IntN(3))}
		}
	}
	for i, field := range fields {
		if i == 0 || random.IntN(4) > 0 {
			f.Columns = append(f.Columns, randomColumn(random, field, f.Len(), extreme))
		}
	}
	return f
}

func randomColumn(random *rand.Rand, field frame.Field, rows int, extreme bool) frame.Column {
	column := frame.Column{Field: field}
	blank, scale, spread := []float64{0, 0, 0.3}[random.IntN(3)], math.Pow10(random.IntN(19)), int64(1)<<random.IntN(53)
	wide := random.IntN(3) == 0
	for range rows {
		whole := random.Int64N(spread) - spread/2
		switch {
		case random.Float64() < blank:
			column.AppendBlank([]frame.Cell{frame.Absent, frame.Gap}[random.IntN(2)])
		case field.Type == frame.Text:
			column.AppendText(cmp.Or([]string{"", "on", "o'n \\ ü", "NULL"}[random.IntN(4)], strings.Repeat(fmt.Sprint(whole%50), random.IntN(2))))
		case field.Type == frame.Bool:
			column.AppendBool(whole > 0)
		case field.Type == frame.Integer && wide:
			column.AppendInteger([]int64{random.Int64(), -random.Int64(), math.MinInt64, math.MaxInt64}[random.IntN(4)])
		case field.Type == frame.Integer:
			column.AppendInteger(whole)
		case wide && extreme:
			column.AppendNumber([]float64{math.Float64frombits(random.Uint64()), math.Copysign(0, -1), 0, 5e-324, -math.MaxFloat64}[random.IntN(5)])
		case wide:
			column.AppendNumber(random.NormFloat64())
		default:
			column.AppendNumber(float64(whole) / scale)
		}
	}
	return column
}

const mixed = "archives: {mixed: {max_future: 200y, columns: {x: number, n: integer, up: bool, mode: text}}}"

func TestSQLReadsWhatGoReads(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random, f := rand.New(rand.NewPCG(seed, 0)), newFixture(t, mixed)
			start := []chrono.Time{newYear, -5364662400_000000, 7000000000_000000}[seed%3] // also 1800 and 2191
			span := chrono.Span{From: start, To: start.Add(time.Duration(1+seed*20) * time.Minute)}
			for range 10 {
				f.write("mixed", randomRows(random, f.get("mixed").Columns, span, true))
			}
			f.agree(random, "mixed", span)
			_, err := f.store.Compact(t.Context(), f.get("mixed"), false)
			require.NoError(t, err)
			f.agree(random, "mixed", span)
		})
	}
}

func TestBoundsThatSelectNothingOrAll(t *testing.T) {
	f := newFixture(t, mixed)
	require.Empty(t, f.bySQL("rollups.mixed"))
	f.write("mixed", readings(2, 3))
	require.Len(t, f.bySQL("rollups.mixed(NULL, NULL)"), 6)
	require.Len(t, f.bySQL("rollups.mixed(from_time => '2024-01-01Z', to_time => '2024-01-01 00:00:20Z', entity => 'm001')"), 2)
	require.Empty(t, f.bySQL("rollups.mixed('2024-01-01 00:00:20Z', '2024-01-01 00:00:10Z')"))
	require.Empty(t, f.bySQL("rollups.mixed(NULL, NULL, 'm000 ')"))
}

func TestDamagedSegmentIsNamedAndNotRead(t *testing.T) {
	f := newFixture(t, mixed)
	f.write("mixed", readings(2, 100))
	for _, damage := range []string{"set_byte(data, 40, get_byte(data, 40) # 1)", "substr(data, 1, 3)", "''"} {
		f.exec("UPDATE kalends.segments SET data = " + damage)
		_, err := f.pool.Exec(t.Context(), "SELECT * FROM rollups.mixed")
		require.ErrorContains(t, err, `of "mixed" is damaged`)
	}
}

func (f *fixture) exec(sql string) {
	f.t.Helper()
	_, err := f.pool.Exec(f.t.Context(), sql)
	require.NoError(f.t, err)
}

// readings returns ten-second decimal readings in the column x.
func readings(meters, each int) *frame.Frame {
	random := rand.New(rand.NewPCG(1, 1))
	f := &frame.Frame{Columns: []frame.Column{{Field: frame.Field{Name: "x", Type: frame.Number}}}}
	for meter := range meters {
		for i := range each {
			f.AppendRow(fmt.Sprintf("m%03d", meter), newYear.Add(time.Duration(i)*10*time.Second))
			f.Columns[0].AppendNumber(float64(2300+random.IntN(200)) / 10)
		}
	}
	return f
}

func BenchmarkRead(b *testing.B) {
	f := newFixture(b, "archives: {meters: {columns: {x: number}}}")
	f.write("meters", readings(50, 2880))
	for _, from := range [][2]string{{"one entity", "rollups.meters(NULL, NULL, 'm025')"}, {"all", "rollups.meters"}} {
		b.Run(from[0], func(b *testing.B) {
			for b.Loop() {
				f.exec("SELECT count(x), max(time) FROM " + from[1])
			}
		})
	}
}

func TestSQLReadsRollupsAsGoDoes(t *testing.T) {
	random, f := rand.New(rand.NewPCG(7, 0)), newFixture(t, mixed+`
		rollups:
		  fine:
		    source: mixed
		    bucket: 5m
		    carry_lookback: 20m
		    aggregations:
		      x: [count, sum, min, max, avg, first, stddev, p50, twavg, integral, increase, circular_avg]
		      n: [count, avg, max, last] # their sum is past 64 bits
		      up: [sum, avg, min, last, time_in(true)]
		      mode: [count, first, time_in(on)]
		    computed:
		      ratio: (x_max - x_min) / n_count
		      state: 'up_last ? mode_first : "off"'
		      high: ratio > x_avg
		  coarse: {source: fine, bucket: 1h}`)
	service, span := rollup.New(f.pool, f.catalog, f.store, chrono.Now), chrono.Span{From: newYear, To: newYear.Add(2 * time.Hour)}
	for range 2 {
		for range 5 {
			f.write("mixed", randomRows(random, f.get("mixed").Columns, span, false))
		}
		for _, name := range []string{"fine", "coarse"} {
			testkit.Eventually(t, name+" to be current", func() bool {
				spans, err := service.Plan(t.Context(), name)
				require.NoError(t, err)
				for _, due := range spans {
					_, err := service.Compute(t.Context(), name, due, rollup.ComputeOptions{})
					require.NoError(t, err)
				}
				return len(spans) == 0
			})
			f.agree(random, name, span)
		}
	}
}
