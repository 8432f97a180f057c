package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/testkit"
)

// answer is a figure of a rollup: a column's total over the rows whose time starts with a prefix.
type answer struct {
	level, period, column string
	want                  float64
}

// total adds up a column of a query's rows whose time starts with a prefix.
func (k *tenant) total(period, column string, query ...string) (sum float64) {
	k.t.Helper()
	for line := range strings.Lines(k.run(append([]string{"query", "--format", "json"}, query...)...)) {
		var row map[string]any
		require.NoError(k.t, json.Unmarshal([]byte(line), &row))
		if value, ok := row[column].(float64); ok && strings.HasPrefix(row["time"].(string), period) {
			sum += value
		}
	}
	return sum
}

func TestRealFiles(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		file, zone, columns, aggregations string
		flags                             []string
		answers                           []answer
	}{
		{"netznoe_consumption_2024.csv", "Europe/Vienna", "v: number", "v: [sum, count]",
			[]string{"--column", "Verbrauch (kWh)=v", "--stamp", "end", "--interval", "15m"},
			[]answer{
				{"year", "2024", "v_sum", 2670.429}, {"month", "2024-02", "v_sum", 240.152}, {"day", "2024-03-31", "v_sum", 3.998},
				{"day", "2024-03-31", "v_count", 92}, {"day", "2024-10-27", "v_sum", 27.686}, {"day", "2024-10-27", "v_count", 100},
			}},
		{"dsmr_hourly.csv", "Europe/Amsterdam", "gas: number", "gas: [sum, count]", nil,
			[]answer{
				{"year", "2024", "gas_sum", 621.827}, {"month", "2024-02", "gas_sum", 158.396}, {"day", "2024-03-31", "gas_sum", 2.706},
				{"day", "2024-03-31", "gas_count", 23}, {"day", "2024-10-27", "gas_sum", 0.1}, {"day", "2024-10-27", "gas_count", 25},
			}},
		{"shelly_em3_phaseA.csv", "UTC", "v: number", "v: [sum, count]", []string{"--column", "Active energy Wh (A)=v"},
			[]answer{{"year", "", "v_sum", 1770331.57}, {"month", "2025-02", "v_sum", 108753.4}, {"month", "2025-02", "v_count", 4032}}},
		{"nyc_taxi.csv", "UTC", "value: integer", "value: [sum]", nil,
			[]answer{{"year", "", "value_sum", 156219716}, {"month", "2014-11", "value_sum", 22308660}}},
		{"seattle-weather.csv", "America/Los_Angeles", "temp_max: number, precipitation: number, weather: text", "temp_max: [avg, max], precipitation: [sum]", nil,
			[]answer{{"year", "2012", "temp_max_avg", 15.276776}, {"year", "2014", "temp_max_max", 35.6}, {"month", "2015-12", "precipitation_sum", 284.5}}},
		{"homewizard_gas_counter.csv", "Europe/Amsterdam", "total_gas_used: number", "total_gas_used: [increase]", nil,
			[]answer{{"year", "", "total_gas_used_increase", 96.993}, {"day", "2025-03-30", "total_gas_used_increase", 2.127}}},
		{"energycontrol_water_counter.csv", "Europe/Berlin", "v: number", "v: [increase, count]", []string{"--column", "Zählerstand=v"},
			[]answer{{"year", "", "v_increase", 141.94}, {"year", "", "v_count", 10}}},
		{"toon_gas_counter_epoch.csv", "UTC", "v: number", "v: [increase]", nil,
			[]answer{{"year", "", "v_increase", 12250658}, {"year", "2020", "v_increase", 2019368}}},
	} {
		t.Run(c.file, func(t *testing.T) {
			path := testkit.RealData(t, c.file)
			k := newTenant(t)
			k.apply(fmt.Sprintf(`
time_zone: %s
archives:
  raw: {columns: {%s}}
rollups:
  by_day: {source: raw, bucket: day, aggregations: {%s}}
  by_month: {source: by_day, bucket: month}
  by_year: {source: by_month, bucket: year}
`, c.zone, c.columns, c.aggregations))
			k.run(append([]string{"import", "raw", path}, c.flags...)...)
			k.run("sync")
			for _, a := range c.answers {
				require.InDelta(t, a.want, k.total(a.period, a.column, "by_"+a.level, "--stored"), 1e-6, "%+v", a)
			}
		})
	}
}

func TestMonthlyTotalsOfAUtilityExportTakeTwoCommands(t *testing.T) {
	t.Parallel()
	path := testkit.RealData(t, "netznoe_consumption_2024.csv")
	k := newTenant(t)
	k.run("import", "home", path, "--create", "--time-zone", "Europe/Vienna", "--stamp", "end", "--interval", "15m")
	require.InDelta(t, 240.152, k.total("2024-02", "verbrauch_kwh_sum", "home", "--bucket", "month", "--agg", "sum"), 1e-9)
}
