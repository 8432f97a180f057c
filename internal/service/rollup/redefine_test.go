package rollup_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/format/config"
	"github.com/kalends/kalends/internal/plumbing/postgres"
	"github.com/kalends/kalends/internal/service/archive"
	"github.com/kalends/kalends/internal/service/catalog"
	"github.com/kalends/kalends/internal/service/rollup"
)

// ladderOf has days and months of x, and of y, which is a multiple of it.
func ladderOf(functions string, factor int) string {
	return fmt.Sprintf(`
archives:
  raw: {columns: {x: integer}, retention: 20d}
rollups:
  daily: {source: raw, bucket: day, lag: 0s, derive: {y: %d * x}, aggregations: {x: [%s], y: [sum]}}
  monthly: {source: daily, bucket: month, lag: 0s}`, factor, functions)
}

func (w *world) redeclare(yaml string, yes bool) (*catalog.Report, error) {
	cfg, err := config.Parse([]config.File{{Name: "k.yml", Content: []byte(yaml)}})
	require.NoError(w, err)
	return w.catalog.Apply(w.Context(), cfg, catalog.ApplyOptions{Yes: yes})
}

func (w *world) mustChange(yaml string, yes bool) {
	w.Helper()
	_, err := w.redeclare(yaml, yes)
	require.NoError(w, err)
}

func TestAnOutageDuringAChangeIsNotBlamedOnTheFile(t *testing.T) {
	w := newWorld(t, ladderOf("sum", 1))
	finish := w.gate.Hold(t, "ListFloors", func() error {
		_, err := w.redeclare(ladderOf("sum, max", 1), false)
		return err
	})
	_, err := w.pool.Exec(t.Context(), "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = current_database() AND state = 'idle in transaction'")
	require.NoError(t, err)
	err = finish()
	require.True(t, postgres.Unavailable(err), err)
	require.False(t, fault.Lasting(err), err)
}

func TestCase26AnAddedFunctionIsFilledInWhereItCanBe(t *testing.T) {
	w := newWorld(t, ladderOf("sum, p50", 1))
	w.write("a 2025-04-01 x=10", "a 2025-05-01 x=2", "a 2025-05-20 x=4", "a 2025-05-20T01:00 x=8")
	w.sync()
	w.expire("raw")
	report, err := w.redeclare(ladderOf("sum, p50, count, p100", 1), false)
	require.NoError(t, err)
	require.Contains(t, strings.Join(report.Notes, "\n"), `rollup "daily" fills in x_count, x_p100 from 2025-05-02 on`)
	require.Contains(t, strings.Join(report.Notes, "\n"), `rollup "monthly" fills in x_count, x_p100 from 2025-06-01 on`)
	w.sync()
	show := func(name string) (lines []string) {
		for _, r := range w.read(name, frame.Everything, true) {
			lines = append(lines, fmt.Sprintf("%s %s/%.0f", r.cells["x_sum"], r.cells["x_count"], number(r.cells["x_p100"])))
		}
		return lines
	}
	require.Equal(t, []string{"10 /10", "2 /2", "12 2/8"}, show("daily"))
	require.Equal(t, []string{"10 /10", "14 /8"}, show("monthly"))

	// The sum and the count give an average with no work, also in a rollup that the file leaves out.
	w.mustChange(strings.Split(ladderOf("sum, p50, count, p100, avg", 1), "\n  monthly")[0], false)
	due, err := w.rollups.Due(t.Context())
	require.NoError(t, err)
	require.Empty(t, due)
	require.Equal(t, "6", w.read("daily", frame.Everything, true)[2].cells["x_avg"])
	_, follows := w.archive("monthly").Column("x_avg")
	require.True(t, follows)
}

func TestAChangeThatWouldLoseOrMixNumbersIsRefused(t *testing.T) {
	w := newWorld(t, ladderOf("sum, max", 1))
	w.write("a 2025-05-01 x=2", "a 2025-05-20T23:30 x=4")
	w.sync()
	inVienna := strings.ReplaceAll(ladderOf("sum", 1), "lag:", "time_zone: Europe/Vienna, lag:")
	for _, yaml := range []string{ladderOf("sum", 1), ladderOf("sum, max", 2), inVienna} {
		_, err := w.redeclare(yaml, false)
		require.ErrorIs(t, err, catalog.ErrUnconfirmed)
	}
	w.mustChange(inVienna, true)
	w.sync()
	w.expect("daily", "a 2025-04-30T22:00 x_sum=2 y_sum=2", "a 2025-05-20T22:00 x_sum=4 y_sum=4")
	w.expect("monthly", "a 2025-04-30T22:00 x_sum=6 y_sum=6")

	w.expire("raw")
	_, err := w.redeclare(strings.ReplaceAll(inVienna, "Vienna", "Lisbon"), true)
	require.ErrorContains(t, err, "only it has the time before 2025-05-02")
	_, err = w.redeclare(strings.Replace(inVienna, "1 * x", "2 * x", 1), true)
	require.ErrorContains(t, err, "inside a bucket of monthly")
	w.expect("monthly", "a 2025-04-30T22:00 x_sum=6 y_sum=6")
}

// Whatever a read shows, at any step of the work, is the whole truth under one definition.
func TestNoNumberMixesTwoDefinitions(t *testing.T) {
	for seed := range uint64(*groupSeeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w, random := newWorld(t, ladderOf("sum", 1)), rand.New(rand.NewPCG(seed, 0))
			w.rollups.SetSpanValues(12)
			rows, today, factor, factors := map[frame.Position]float64{}, at("2025-06-01"), 1, []float64{1}
			var functions []string
			for step := range 60 {
				switch action := random.IntN(10); {
				case action < 3:
					position := frame.Position{Entity: fmt.Sprint("m", random.IntN(2)), Time: today.Add(-time.Duration(1+random.IntN(40*24)) * time.Hour)}
					x := 1 + random.IntN(50)
					w.sync()
					err := w.tryWrite("raw", fmt.Sprintf("%s %s x=%d", position.Entity, position.Time.UTC().Format("2006-01-02T15:04"), x))
					if _, closed := errors.AsType[*archive.ClosedError](err); !closed {
						require.NoError(t, err)
						rows[position] = float64(x)
					}
					w.sync()
				case action < 5:
					functions = slices.DeleteFunc([]string{"count", "max", "avg", "min"}, func(string) bool { return random.IntN(2) == 0 })
					wanted := max(factor, random.IntN(factor+2))
					if _, err := w.redeclare(ladderOf(strings.Join(append(functions, "sum"), ", "), wanted), true); err != nil {
						require.ErrorContains(t, err, "mix two ways")
					} else {
						factor, factors = wanted, append(factors, float64(wanted))
					}
				case action < 8: // one computation, as before a crash
					name := []string{"daily", "monthly"}[random.IntN(2)]
					if spans, err := w.rollups.Plan(t.Context(), name); err == nil && len(spans) > 0 {
						w.compute(name, spans[random.IntN(len(spans))])
					}
				case action < 9 && step > 20:
					w.expire("raw")
				default:
					today = today.Add(3 * chrono.Day)
					w.clock.Set(today)
				}
				w.requireWhole(rows, factors, random.IntN(2) == 0)
			}
		})
	}
}

func (w *world) compute(name string, span chrono.Span) {
	_, err := w.rollups.Compute(w.Context(), name, span, rollup.ComputeOptions{})
	require.NoError(w, err)
}

func (w *world) requireWhole(rows map[frame.Position]float64, factors []float64, stored bool) {
	for _, name := range []string{"daily", "monthly"} {
		for _, got := range w.read(name, frame.Everything, stored) {
			var values []float64
			sum := 0.0
			for _, position := range slices.Collect(maps.Keys(rows)) {
				if position.Entity == got.Entity && w.archive(name).Rollup.Grid.Floor(position.Time) == got.Time {
					values, sum = append(values, rows[position]), sum+rows[position]
				}
			}
			require.InDelta(w, sum, number(got.cells["x_sum"]), 0, "%s %v", name, got)
			require.Contains(w, factors, number(got.cells["y_sum"])/sum, "%s %v", name, got)
			for column, want := range map[string]float64{"x_count": float64(len(values)), "x_max": slices.Max(values), "x_min": slices.Min(values), "x_avg": sum / float64(len(values))} {
				if text, shown := got.cells[column]; shown {
					require.InDelta(w, want, number(text), 1e-9, "%s of %s %v", column, name, got)
				}
			}
		}
	}
}
