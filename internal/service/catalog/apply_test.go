package catalog_test

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/format/config"
	"github.com/kalends/kalends/internal/plumbing/folder"
	"github.com/kalends/kalends/internal/service/catalog"
	"github.com/kalends/kalends/internal/service/catalog/catalogtest"
	"github.com/kalends/kalends/internal/testkit"
)

func TestApplyCreatesAndActivates(t *testing.T) {
	f := newFixture(t, meters)
	daily := f.get("meters_daily")
	require.Equal(t, schema.Active, daily.Rollup.State)
	require.Equal(t, "day in Europe/Vienna", daily.Rollup.Grid.String())
	require.Equal(t, "meter", daily.EntityType)
	require.Equal(t, []schema.Source{{Archive: f.get("meters_15m"), Span: chrono.Always}}, daily.Rollup.Sources)
	require.Equal(t, []string{"power_avg", "power_min", "power_max", "power_twavg", "power_p95", "energy_increase", "mode_time_in_heating"}, names(daily))
	require.Equal(t, []*schema.Archive{f.get("meters"), f.get("meters_15m"), daily}, f.snapshot().All())
	require.Equal(t, "2", f.text("SELECT count(*) FROM kalends.changes WHERE entities IS NULL AND spans = '{[-infinity,infinity)}'"))

	before := f.dump()
	require.Empty(t, f.apply(meters).Changes)
	require.Empty(t, f.apply(strings.Replace(meters, "avg, min", "min, avg", 1)).Changes)
	require.Equal(t, before, f.dump())
}

func TestApplyNeverDeletesWhatTheFileOmits(t *testing.T) {
	f := newFixture(t, meters)
	report := f.apply("archives: {meters: {model: energy, entity_type: meter, columns: {volts: integer}}}")
	require.Equal(t, []catalog.Change{{Kind: "archive", Name: "meters", Action: catalog.Update, Details: []string{"+ columns.volts: integer"}}}, report.Changes)
	require.Equal(t, []string{"power", "energy", "mode", "volts"}, names(f.get("meters")))
	require.Equal(t, "Europe/Vienna", f.get("meters").Zone.String())
	require.Len(t, f.snapshot().All(), 3)
}

func TestDryRunChangesNothing(t *testing.T) {
	f := newFixture(t, "")
	dir, before := filepath.Join(t.TempDir(), "cold"), f.dump()
	yaml := strings.Replace(meters, "model: energy", "cold_storage: "+dir, 1)
	planned, err := f.try(yaml, catalog.ApplyOptions{DryRun: true})
	require.NoError(t, err)
	require.Len(t, planned.Changes, 3)
	require.Equal(t, before, f.dump())
	require.NoDirExists(t, dir)
	require.Equal(t, planned, f.apply(yaml))
}

func TestRefusals(t *testing.T) {
	f := newFixture(t, meters+`
	  weekly: {source: meters_daily, bucket: week}
	  hourly: {source: meters_15m, bucket: 1h}`)
	f.apply("archives: {old: {columns: {power: number}}, pumps: {entity_type: pump, columns: {power: number}}, whole: {columns: {power: integer}}}")
	const sum = ", bucket: day, aggregations: {power: [sum]}"
	for definition, words := range map[string][]string{
		"source: weekly, bucket: month":                              {"cannot be built", "buckets of day in Europe/Vienna", `read "meters_daily"`},
		"source: hourly, bucket: day, time_zone: Australia/Adelaide": {"falls inside", "buckets of 30m", `read "meters_15m"`},
		"source: meter" + sum:                                        {"does not exist", `Did you mean "meters"?`},
		"source: new" + sum:                                          {"cycle: new → new", "Point one"},
		"bucket: day":                                                {"no source", "Name the archive"},
		"source: meters, bucket: day":                                {"no aggregations", "List them"},
		"source: meters, offset: 1mo" + sum:                          {"offset of 1mo counts calendar months", "only a quarter or a year"},
		"source: meters, offset: 25h" + sum:                          {"offset of 25h", "Use 1h"},
		"source: meters, computed: {x: power_avg}" + sum:             {`no column "power_avg"`, "power_sum"},
		"source: meters, bucket: day, aggregations: {mode: [avg]}":   {"is text", "Use count"},
		"source: meters, bucket: day, aggregations: {watts: [avg]}":  {`no column "watts"`, "power, energy, mode"},
		"source: meters, bucket: 1s, aggregations: {power: [twavg]}": {"over a million buckets", "Set carry_lookback to 11d"},
		"source: hourly, bucket: day, aggregations: {power: stddev}": {"does not keep", "read the raw archive"},
		"source: hourly, bucket: day, carry_lookback: 1h":            {"carry_lookback differs", "Leave it out"},

		"sources: [{name: old, to: 2024-02-01}, {name: meters, from: 2024-01-01}]" + sum:   {`"old" and "meters" overlap`, "Let them meet"},
		"sources: [{name: old, to: 2024-01-01T06:00:00Z}]" + sum:                           {"inside a bucket", "Use 2024-01-01T00:00:00Z or 2024-01-02T00:00:00Z"},
		"sources: [{name: old, from: 2024-02-01, to: 2024-01-01}]" + sum:                   {"is empty", "must be earlier"},
		"sources: [{name: pumps, to: 2024-01-01}, {name: meters, from: 2024-01-01}]" + sum: {`type "pump"`, "one entity_type"},
		"sources: [{name: whole, to: 2024-01-01}, {name: meters, from: 2024-01-01}]" + sum: {`type integer in "whole"`, "Leave it out"},
	} {
		// The archive before it must not land either.
		yaml := "archives: {extra: }\nrollups: {new: {" + definition + "}}"
		f.refused(f.applying(yaml), fault.Invalid, append(words, `kalends.yml:2: rollup "new": `)...)
	}
	f.refused(f.applying("rollups: {a: {source: b, bucket: 1h}, b: {source: a, bucket: 1h}}"), fault.Invalid, "cycle: a → b → a")
	f.refused(f.applying("rollups: {retention: {source: hourly, bucket: day}}"), fault.Invalid, "kept for a scheduled job")
	f.refused(f.applying("rollups: {old: {source: hourly, bucket: day}}"), fault.Invalid, "kalends archive delete old")
	f.refused(f.applying("archives: {old: {columns: {power: text}}}"), fault.Invalid, "cannot become text", "another name")
}

func TestRefusalsNameTheLineOfTheSetting(t *testing.T) {
	f := newFixture(t, "")
	for right, line := range map[string]string{"source: meters": ":10:", "      energy": ":14:", "- power_min": ":17:"} {
		f.refused(f.applying(strings.Replace(meters, right, right+"x", 1)), fault.Invalid, "kalends.yml"+line)
	}
}

func TestAnOffsetThatWasStoredAsDaysKeepsItsBoundaries(t *testing.T) {
	const years = "archives: {m: {columns: {v: number}}}\nrollups: {y: {source: m, bucket: year, offset: 274d, aggregations: {v: [sum]}}}"
	f := newFixture(t, years)
	f.refused(f.applying(strings.Replace(years, "274d", "9mo", 1)), fault.Conflict, "9mo used to mean 274d", "write offset: 274d")
	require.Equal(t, "year + 274d in UTC", f.get("y").Rollup.Grid.String())
}

func TestARunningRollupThatHoldsNothingChangesWithNoConsent(t *testing.T) {
	require.NoError(t, newFixture(t, meters).applying(strings.Replace(meters, "bucket: day", "bucket: day, retention: 3y", 1))())
	f := newFixture(t, meters)
	for _, c := range []struct{ old, changed, difference string }{
		{"[increase]", "[increase, last]", "~ aggregations.energy: increase → increase, last"},
		{"bucket: 15m", "bucket: 5m", "~ bucket: 15m → 5m"},
		{"bucket: day", "bucket: day, offset: 6h", "+ offset: 6h"},
		{"Vienna", "Lisbon", "~ time_zone: Europe/Vienna → Europe/Lisbon"},
		{"bucket: 15m", "bucket: 15m\n    carry_lookback: 1h", "+ carry_lookback: 1h"},
		{"source: meters_15m", "sources: [{name: meters_15m, from: 2024}]", "→ meters_15m from 2024-01-01T00:00:00+01:00"},
	} {
		changed := strings.Replace(meters, c.old, c.changed, 1)
		require.Contains(t, fmt.Sprint(f.apply(changed).Changes), c.difference)
		require.Empty(t, f.apply(changed).Changes)
		require.NoError(t, f.applying(meters)())
		require.Equal(t, schema.Active, f.get("meters_15m").Rollup.State)
	}

	revision := f.get("meters_15m").Revision
	f.apply(strings.NewReplacer("bucket: 15m", "bucket: 15m\n    lag: 1h", "spread: power_max - ", "low: -", "bucket: day", "bucket: day, retention: 3y").Replace(meters))
	quarter := f.get("meters_15m")
	require.Equal(t, time.Hour, quarter.Rollup.Lag)
	require.Equal(t, "low", quarter.Columns[len(quarter.Columns)-1].Name)
	require.Greater(t, quarter.Revision, revision)
	require.Equal(t, 1096*chrono.Day, f.get("meters_daily").Retention)
}

func TestCreatedRollupCanChangeUnlessThatBreaksItsDependents(t *testing.T) {
	f := newFixture(t, meters)
	draft := "rollups: {draft: {source: meters, state: created, bucket: %s, aggregations: {power: [%s]}}}"
	f.apply(fmt.Sprintf(draft, "week", "sum"))
	f.apply(fmt.Sprintf(draft, "day", "max"))
	require.Equal(t, schema.Created, f.get("draft").Rollup.State)
	require.Equal(t, []string{"power_max"}, names(f.get("draft")))

	f.apply("rollups: {monthly: {source: draft, bucket: month}}")
	f.refused(f.applying(fmt.Sprintf(draft, "week", "max")), fault.Invalid, `rollup "monthly"`, "cannot be built")
	f.apply(fmt.Sprintf(draft, "day", "sum"))
	require.Equal(t, []string{"power_sum"}, names(f.get("monthly")))
	f.apply("rollups: {monthly: {source: draft, bucket: month, aggregations: {power: [sum]}}, draft: {source: meters, state: created, bucket: day, aggregations: {power: [sum, max]}}}")
	f.refused(f.applying(fmt.Sprintf(draft, "day", "max")), fault.Invalid, `rollup "monthly"`, "does not keep")
	f.apply("rollups: {monthly: {source: draft, bucket: month, aggregations: {power: [max]}}}")
	f.apply(fmt.Sprintf(draft, "day", "max"))

	require.NoError(t, f.Activate(t.Context(), "draft"))
	require.Empty(t, f.apply(fmt.Sprintf(draft, "day", "max")).Changes, "the file that made it still applies")
}

func TestApplyMovesStatesOnlyWhenAsked(t *testing.T) {
	f := newFixture(t, meters)
	require.NoError(t, f.Disable(t.Context(), "meters_daily"))
	require.Empty(t, f.apply(meters).Changes)
	report := f.apply(strings.Replace(meters, "bucket: day", "bucket: day, state: active", 1))
	require.Equal(t, []string{"~ state: disabled → active"}, report.Changes[0].Details)

	f.apply("rollups: {idle: {source: meters_15m, bucket: 1h, state: disabled, backfill: manual, start: 2024-01-01T00:30}}")
	idle := f.get("idle").Rollup
	require.Equal(t, schema.Disabled, idle.State)
	require.Equal(t, "2025-06-15T15:00:00Z", idle.ManualBefore.String())
	require.Equal(t, "2023-12-31T23:00:00Z", idle.Start.String())
}

func TestDeletingDataNeedsYes(t *testing.T) {
	t.Chdir(t.TempDir())
	f := newFixture(t, "archives: {a: }")
	require.NoError(t, f.applying("archives: {a: {retention: 3y}}")(), "it holds nothing yet")
	f.exec("UPDATE kalends.archives SET last_commit = 1")

	f.refused(f.applying("archives: {a: {retention: 90d, cold_storage: cold}}"), fault.Conflict, "rows older than 90d", "--yes")
	require.NoDirExists(t, "cold")
	f.apply("archives: {a: {retention: 90d, cold_storage: cold}}")
	require.True(t, filepath.IsAbs(f.get("a").ColdStorage))
	require.NoError(t, folder.Check(f.get("a").ColdStorage))

	f.refused(f.applying("archives: {a: {retention: 90d}}"), fault.Conflict, "without a copy", "--yes")
	f.refused(f.applying("archives: {a: {retention: 90d, cold_storage: cold/"+folder.File+"/x}}"), fault.Invalid, "cannot use the directory")
	require.NoError(t, f.applying("archives: {a: {retention: 1y, cold_storage: cold}}")())
	require.NoError(t, f.applying("archives: {a: }")())
}

func TestRollupThatOthersReadOutlivesItsSource(t *testing.T) {
	chain := `
		archives: {raw: {columns: {x: number}, retention: %s}}
		rollups:
		  hourly: {source: raw, bucket: 1h, aggregations: {x: sum}, retention: 30d}
	`
	const daily = "rollups: {daily: {source: hourly, bucket: day, retention: 1d}}"
	f := newFixture(t, fmt.Sprintf(chain, "90d"))
	f.refused(f.applying(daily), fault.Invalid, `rollup "hourly"`, "keeps rows for 90d", `Give "raw" a retention of 30d or less`)
	f.apply(fmt.Sprintf(chain, "30d"))
	f.apply(daily)
	f.refused(f.applying(fmt.Sprintf(chain, "null")), fault.Invalid, "keeps rows for ever")
}

// section wants an archive, and then gives its error.
type section struct{ err error }

func (s section) Apply(ctx context.Context, tx *catalog.Tx, _ *config.Config, _ *catalog.Report) error {
	if err := tx.Ensure(ctx, catalog.Wanted{Name: "samples"}); err != nil {
		return err
	}
	return s.err
}

func TestSectionsShareTheTransaction(t *testing.T) {
	f := newFixture(t, "")
	f.refused(func() error {
		_, err := f.Apply(t.Context(), catalogtest.Parse(t, meters), catalog.ApplyOptions{}, section{fault.Invalid.Errorf("wrong")})
		return err
	}, fault.Invalid, "wrong")
	catalogtest.Apply(t, f.Catalog, meters, section{})
	require.Len(t, f.snapshot().All(), 4)
	require.EqualValues(t, 1, f.Version(t.Context(), ""))
}

func metrics(count int) []catalog.Wanted {
	wanted := make([]catalog.Wanted, count)
	for i := range wanted {
		wanted[i] = catalog.Wanted{Name: fmt.Sprint("job:metric_", i), Columns: []frame.Field{{Name: "value", Type: frame.Number}}}
	}
	return wanted
}

func TestEnsureCreatesEverythingInOneWrite(t *testing.T) {
	f := newFixture(t, meters)
	wanted := append(metrics(1000),
		catalog.Wanted{Name: "meters", Columns: []frame.Field{{Name: "power", Type: frame.Text}, {Name: "on", Type: frame.Bool}}},
		catalog.Wanted{Name: "meters", Columns: []frame.Field{{Name: "volts", Type: frame.Integer}}, Import: schema.Import{Delimiter: ";"}})
	var group errgroup.Group
	for _, process := range []*fixture{f, f, f.process()} {
		group.Go(func() error {
			snapshot, err := process.Ensure(t.Context(), wanted...)
			if err == nil && len(snapshot.All()) != 1003 {
				return fmt.Errorf("the snapshot has %d archives", len(snapshot.All()))
			}
			return err
		})
	}
	require.NoError(t, group.Wait())
	require.EqualValues(t, 2, f.Version(t.Context(), ""))
	require.Equal(t, []string{"power", "energy", "mode", "on", "volts"}, names(f.get("meters")))
	require.Equal(t, frame.Number, f.get("meters").Columns[0].Type)
	require.Equal(t, ";", f.get("meters").Import.Delimiter)
}

func TestEnsureRefusesAllOrNothing(t *testing.T) {
	f := newFixture(t, meters)
	ensuring := func(bad catalog.Wanted) func() error {
		return func() error {
			_, err := f.Ensure(t.Context(), append(metrics(2), bad)...)
			return err
		}
	}
	wide := catalog.Wanted{Name: "wide"}
	for i := range 2 * schema.MaxColumns {
		wide.Columns = append(wide.Columns, frame.Field{Name: fmt.Sprint("c", i), Type: frame.Number})
	}
	long := strings.Repeat("ü", 40)
	f.refused(func() error {
		_, err := f.Ensure(t.Context(), metrics(schema.MaxArchives)...)
		return err
	}, fault.TooLarge, "the limit is 20000")
	f.refused(ensuring(wide), fault.Invalid, "the limit of 1000 columns")
	f.refused(ensuring(catalog.Wanted{Name: "meters_daily"}), fault.Conflict, "is a rollup", "Write to its source")
	f.refused(ensuring(catalog.Wanted{Name: long}), fault.Invalid, "the limit is 63")
	require.NoError(t, ensuring(catalog.Wanted{Name: schema.FitName(long)})())
	require.NotEqual(t, schema.FitName(long+"a"), schema.FitName(long+"b"))
}

func BenchmarkEnsureThousandArchives(b *testing.B) {
	for b.Loop() {
		b.StopTimer()
		c := catalog.New(testkit.Database(b), chrono.Now)
		b.StartTimer()
		_, err := c.Ensure(b.Context(), metrics(1000)...)
		require.NoError(b, err)
	}
}
