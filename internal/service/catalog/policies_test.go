package catalog_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/core/aggregate"
	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/format/config"
	"github.com/kalends/kalends/internal/service/catalog"
)

const policies = `
	time_zone: Europe/Vienna
	policies:
	  - {match: "*_total", retention: 14d, levels: {5m: 90d, 1h: forever}, aggregations: {"*": [increase]}}
	  - {match: "*", retention: 7d, levels: {5m: 90d, 1h: forever}, aggregations: {"*": [max]}}
`

func number(name string) frame.Field { return frame.Field{Name: name, Type: frame.Number} }

// send creates an archive and its columns as remote write does.
func (f *fixture) send(name string, columns ...frame.Field) {
	f.t.Helper()
	_, err := f.Ensure(f.t.Context(), catalog.Wanted{Name: name, Columns: columns, Sent: true, Counters: aggregate.Every(aggregate.Resetting)})
	require.NoError(f.t, err)
}

func TestTheFirstPolicyThatMatchesGovernsANewName(t *testing.T) {
	t.Parallel()
	f := newFixture(t, policies)
	long := strings.Repeat("n", schema.MaxName)
	for _, name := range []string{"requests_total", "heat", long} {
		f.send(name, number("value"))
	}
	require.Equal(t, 14*chrono.Day, f.get("requests_total").Retention)
	require.Equal(t, 90*chrono.Day, f.get("heat_5m").Retention)
	top := f.get("requests_total_1h")
	require.Equal(t, []string{"value_increase"}, names(top))
	require.Equal(t, "requests_total_5m", top.Rollup.Sources[0].Archive.Name)
	require.Equal(t, schema.Active, top.Rollup.State)
	require.Equal(t, aggregate.Resetting, top.Settings().Counters.Of("value").Kind)
	require.Equal(t, "Europe/Vienna", top.Zone.String())
	require.Zero(t, top.Retention)
	require.Equal(t, []string{"value_max"}, names(f.get(schema.FitName(long+"_1h"))))
	require.Empty(t, f.apply(policies).Changes)
}

func TestLaterColumnsReachEveryLevel(t *testing.T) {
	t.Parallel()
	f := newFixture(t, policies)
	f.send("room", frame.Field{Name: "mode", Type: frame.Text})
	require.Empty(t, f.get("room").Dependents)
	f.send("room", number("temp"))
	f.send("room", number("damp"))
	require.Equal(t, []string{"temp_max", "damp_max"}, names(f.get("room_1h")))
	require.Equal(t, 7*chrono.Day, f.get("room").Retention)
	require.Empty(t, f.apply(policies).Changes)

	f.send("room", number(strings.Repeat("c", schema.MaxName)), number("wind"))
	require.Equal(t, []string{"temp_max", "damp_max", "wind_max"}, names(f.get("room_1h")))
	require.Zero(t, f.get("room").Retention, "a column that no rollup could take must not expire")
}

func TestPatternsInDeclaredRollups(t *testing.T) {
	t.Parallel()
	const boiler = `
	archives:
	  boiler: {columns: {temp_in: number, temp_mode: text, flow: number}, counters: net}
	rollups:
	  hourly: {source: boiler, bucket: 1h, aggregations: {"temp_*": [min, max], "kwh*": [increase]}}
	  daily: {source: hourly, bucket: day, aggregations: {"*": [max]}}
	`
	f := newFixture(t, boiler)
	require.Equal(t, []string{"temp_in_min", "temp_in_max"}, names(f.get("hourly")))
	f.apply("archives: {boiler: {columns: {temp_out: number}, counters: net}}")
	f.send("boiler", number("kwh"))
	require.Equal(t, []string{"temp_in_min", "temp_in_max", "temp_out_min", "temp_out_max", "kwh_increase"}, names(f.get("hourly")))
	require.Equal(t, []string{"temp_in_max", "temp_out_max"}, names(f.get("daily")))
	require.Equal(t, aggregate.Net, f.get("hourly").Settings().Counters.Of("kwh").Kind)
	require.Empty(t, f.apply(boiler).Changes)
}

func TestWhatAPolicyLeavesAlone(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "archives: {declared: {}, old: {}, silent: {}}")
	f.exec("UPDATE kalends.archives SET origin = 'earlier' WHERE name <> 'declared'")
	_, err := f.Ensure(t.Context(), catalog.Wanted{Name: "imported"}, catalog.Wanted{Name: "load_5m"})
	require.NoError(t, err)
	f.apply(policies)
	for _, name := range []string{"declared", "imported", "old", "load"} {
		f.send(name, number("value"))
		require.Zero(t, f.get(name).Retention, name)
		require.Empty(t, f.get(name).Dependents, name)
	}
	f.refused(f.applying(policies), fault.Conflict, "archive old", "earlier release", "--yes")
	report, err := f.try(policies, catalog.ApplyOptions{Yes: true})
	require.NoError(t, err)
	require.Contains(t, report.Warnings[0], `"load_5m", is taken`)
	require.Equal(t, []string{"old_5m", "old_1h"}, schema.Names(f.get("old").Above()))
	for _, name := range []string{"declared", "imported", "silent", "load"} {
		require.Zero(t, f.get(name).Retention, name)
	}
}

func TestChangingAndRemovingPolicies(t *testing.T) {
	t.Parallel()
	f := newFixture(t, policies)
	for _, name := range []string{"a", "b", "mine"} {
		f.send(name, number("value"))
	}
	f.exec("UPDATE kalends.archives SET last_commit = 1")
	f.apply("archives: {mine: {retention: 30d}}")
	require.Empty(t, f.get("mine_1h").Policy)

	changed := strings.NewReplacer("7d", "3d", "[max]", "[max, min]").Replace(policies)
	f.refused(f.applying(changed), fault.Conflict, "2 archives, such as a: rows older than 3d")
	report, err := f.try(changed, catalog.ApplyOptions{Yes: true})
	require.NoError(t, err)
	require.Len(t, report.Changes, 1)
	require.Equal(t, []string{"value_max", "value_min"}, names(f.get("b_1h")))
	require.Equal(t, []string{"value_max"}, names(f.get("mine_1h")))
	require.Equal(t, 30*chrono.Day, f.get("mine").Retention)

	require.Len(t, f.apply("policies: []").Changes, 2)
	require.Equal(t, 3*chrono.Day, f.get("a").Retention)
	require.Empty(t, f.get("a_1h").Policy)
	f.send("c", number("value"))
	require.Empty(t, f.get("c").Dependents)
}

func TestBadPoliciesChangeNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, policies)
	for yaml, words := range map[string]string{
		`archives: {"node_*": {retention: 1d}}`:                                                     "use policies",
		`policies: [{match: "*"}, {match: "a*"}]`:                                                   "would govern nothing",
		`policies: [{match: "*", levels: {5m: 1d}}]`:                                                "no aggregations",
		`policies: [{match: "*", levels: {1h: 1d, 5m: 1d}, aggregations: {v: max}}]`:                "finest first",
		`policies: [{match: "*", levels: {7m: forever, 1h: forever}, aggregations: {v: max}}]`:      "cannot be built",
		`policies: [{match: "*", retention: 9d, levels: {5m: 1d, 1h: 1y}, aggregations: {v: max}}]`: "shorter than",
		`{archives: {a: {}}, rollups: {r: {source: a, bucket: 1h, aggregations: {"t*": max}}}}`:     "no column that matches",
	} {
		f.refused(func() error {
			cfg, err := config.Parse([]config.File{{Name: "kalends.yml", Content: []byte(yaml)}})
			if err == nil {
				_, err = f.Apply(t.Context(), cfg, catalog.ApplyOptions{})
			}
			return err
		}, fault.Invalid, "kalends.yml:1: ", words)
	}
}

func TestPostgreSQLLearnsOfACrowdOfNamesAtOnce(t *testing.T) {
	t.Parallel()
	f := newFixture(t, policies)
	f.exec("ALTER TABLE kalends.rollups SET (autovacuum_enabled = off)")
	crowd := make([]catalog.Wanted, 100)
	for i := range crowd {
		crowd[i] = catalog.Wanted{Name: fmt.Sprint("metric_", i), Columns: []frame.Field{number("value")}, Sent: true}
	}
	_, err := f.Ensure(t.Context(), crowd...)
	require.NoError(t, err)
	var planned int
	require.NoError(t, f.pool.QueryRow(t.Context(), "SELECT reltuples::int FROM pg_class WHERE oid = 'kalends.rollups'::regclass").Scan(&planned))
	require.Equal(t, 2*len(crowd), planned)
}
