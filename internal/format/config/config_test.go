package config_test

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/core/aggregate"
	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/format/config"
)

const clean = `time_zone: Europe/Vienna
archives:
  meters:
    columns: {power: number, mode: text}
    retention: 90d
rollups:
  daily:
    source: meters
    bucket: day
    aggregations:
      power: [avg, p95]
      mode: [time_in(on)]
`

func declare(text string, stored ...schema.Definition) (map[string]schema.Definition, error) {
	cfg, err := config.Parse([]config.File{{Name: "k.yml", Content: []byte(text)}})
	if err != nil {
		return nil, err
	}
	declarations, err := cfg.Declarations(schema.Resolve(stored))
	definitions := map[string]schema.Definition{}
	for _, d := range declarations {
		definitions[d.Name] = d.Definition
	}
	return definitions, err
}

func TestFilesAsPeopleTypeThemGiveTheSame(t *testing.T) {
	want, err := declare(clean)
	require.NoError(t, err)
	require.Equal(t, 90*chrono.Day, want["meters"].Retention)
	require.Len(t, want["daily"].Rollup.Aggregations, 3)

	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for why, text := range map[string]string{
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":              "\ufeff" + clean,
		"UTF-16":           string(wide),
		"document markers": "---\n" + clean + "---\n",
		"tab after colon":  strings.ReplaceAll(clean, ": ", ":\t"),
		"trailing space":   strings.ReplaceAll(clean, "\n", " \n"),
		"case":             strings.NewReplacer("time_zone", "Time-Zone", "columns", "COLUMNS", "number", "Number", "day", "Day", "avg", "AVG").Replace(clean),
		"other words":      strings.NewReplacer("number", "float", "text", "string", "90d", "90 days", "day\n", "1d\n").Replace(clean),
		"no brackets":      strings.NewReplacer("[", "", "]", "").Replace(clean),
		"a list of one":    strings.Replace(clean, "source: meters", "sources: [{name: meters}]", 1),
		"names alone":      strings.Replace(clean, "source: meters", "sources: [meters]", 1),
		"anchors":          "x-daily: &daily {bucket: day, source: other}\n" + strings.Replace(clean, "bucket: day", "<<: *daily", 1),
	} {
		got, err := declare(text)
		require.NoError(t, err, why)
		require.Equal(t, want, got, why)
	}
}

func TestMistakesNameTheirLine(t *testing.T) {
	for _, c := range []struct{ right, wrong, want string }{
		{"retention", "retension", `k.yml:5: unknown key "retension". Did you mean "retention"?`},
		{"rollups", "rollup", `k.yml:6: unknown key "rollup". Did you mean "rollups"?`},
		{"    retention", "\tretention", "k.yml:5: the line is indented with a tab"},
		{"zone: ", "zone:\u00a0", "k.yml:1: the line holds a no-break space"},
		{"time_zone", "```yaml\ntime_zone", "k.yml:1: the line is a Markdown fence"},
		{"90d", "90", `k.yml:5: "90" is not a duration`},
		{"90d", "0d", `k.yml:5: "0d" is no time at all`},
		{"90d", "-90d", `k.yml:5: "-90d" is negative`},
		{"90d", "3M", `k.yml:5: "3M" could mean minutes or months`},
		{"90d", "90d\n    Retention: 1d", `k.yml:6: "retention" is given twice, first at k.yml:5`},
		{"Vienna", "Wien", `k.yml:1: "Europe/Wien" is not a time zone`},
		{"number", "decimal", `k.yml:4: "decimal" is not a column type`},
		{"power: number", "time: number", `k.yml:4: a column cannot be named "time"`},
		{"power: number", "mode: number", `k.yml:4: "mode" is given twice`},
		{"{power: number, mode: text}", "[power, mode]", "k.yml:4: a map belongs here"},
		{"  daily:", "  meters:", `k.yml:7: "meters" is also defined at k.yml:3`},
		{"  daily:", "  " + strings.Repeat("ä", 32) + ":", "has 64 bytes, and the limit is 63"},
		{"  daily:", "  empty:\n  daily:", `k.yml:7: rollup "empty" is empty`},
		{"    bucket: day\n", "", `k.yml:8: the key "bucket" is missing`},
		{"bucket: day", "bucket: fortnight", `k.yml:9: "fortnight" is not a bucket size`},
		{"bucket: day", "bucket: [day]", "k.yml:9: a single value belongs here"},
		{"bucket: day", "bucket: day\n    counters: odometer", `k.yml:10: "odometer" is not a kind of counter. Use meter, resetting or net`},
		{"bucket: day", "bucket: day\n    counters: {power: }", `k.yml:10: "" is not a kind of counter`},
		{"bucket: day", "bucket: day\n    counters: {max_rate: 5/h}", `k.yml:10: the key "kind" is missing`},
		{"bucket: day", "bucket: day\n    counters: {power: {kind: net, max_rate: 50}}", `k.yml:10: "50" is not a rate`},
		{"bucket: day", "bucket: day\n    counters: {kind: net, wraps_at: 2^32}", `k.yml:10: wraps_at is a number above zero`},
		{"bucket: day", "bucket: day\n    start: -30d", `k.yml:10: "-30d" would be another time at each apply`},
		{"bucket: day", "bucket: day\n    start: 1.1.2024", `k.yml:10: "1.1.2024" is not a time`},
		{"bucket: day", "bucket: day\n    sources: [meters]", `k.yml:7: rollup "daily" has both source and sources`},
		{"avg", "mean", `k.yml:11: "mean" is not a function`},
		{"[avg, p95]", "[]", "k.yml:11: the column lists no function"},
		{"p95]", "p95", "this is not valid YAML"},
		{"rollups:", "---\nrollups:", "k.yml:7: a second document starts here"},
		{"meters:", "z\xe4hler:", "Save the file as UTF-8"},
	} {
		_, err := declare(strings.Replace(clean, c.right, c.wrong, 1))
		require.ErrorIs(t, err, fault.Invalid, c.wrong)
		require.ErrorContains(t, err, c.want)
	}
}

func TestLimits(t *testing.T) {
	laughs := "x-0: &a0 [ha, ha]\n"
	for i := range 29 {
		laughs += fmt.Sprintf("x-%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i+1, i)
	}
	for text, want := range map[string]string{
		laughs:         "with its aliases written out",
		"x-a: &a [*a]": "nested deeper",
		"x-a: " + strings.Repeat("[", 50) + strings.Repeat("]", 50): "nested deeper",
		strings.Repeat("#", config.MaxBytes+1):                      "larger than the limit of 4 MiB",
	} {
		_, err := declare(text)
		require.ErrorIs(t, err, fault.TooLarge, want)
		require.ErrorContains(t, err, want)
	}
}

func TestInheritance(t *testing.T) {
	stored := schema.Definition{Name: "imported", TimeZone: "Asia/Tokyo"}
	definitions, err := declare(`
rollups:
  monthly: {source: daily, bucket: month}
  daily: {source: hourly, bucket: day, max_step: 1d}
  hourly:
    sources: [{name: imported, from: 2024-01-01}]
    bucket: 1h
    lag: 0s
    carry_lookback: 2h
    counters: resetting
    aggregations: {power: twavg}
`, stored)
	require.NoError(t, err)
	monthly := definitions["monthly"]
	require.Equal(t, "Asia/Tokyo", monthly.TimeZone)
	require.Equal(t, aggregate.Settings{CarryLookback: 2 * time.Hour, MaxStep: chrono.Day, Counters: aggregate.Every(aggregate.Resetting)}, monthly.Rollup.Settings)
	require.Equal(t, definitions["hourly"].Rollup.Aggregations, monthly.Rollup.Aggregations)
	require.Equal(t, schema.DefaultLag, monthly.Rollup.Lag)
	require.Zero(t, definitions["hourly"].Rollup.Lag)
	require.Equal(t, "2023-12-31T15:00:00Z", definitions["hourly"].Rollup.Sources[0].From.String())

	definitions, err = declare(`
time_zone: Europe/Vienna
rollups:
  a: {source: imported, bucket: 1h}
  b: {source: a, bucket: day, time_zone: America/Lima}
  c: {source: b, bucket: month}
`, stored)
	require.NoError(t, err)
	require.Equal(t, "Europe/Vienna", definitions["a"].TimeZone, "the file's zone beats a stored one")
	require.Equal(t, "America/Lima", definitions["c"].TimeZone, "a source's own zone beats the file's")
}

func TestImportBlock(t *testing.T) {
	want := schema.Import{TimeColumns: []string{"Datum"}, Stamp: "end", Interval: "15m", Delimiter: ";", Columns: []string{"Verbrauch (kWh)=kwh"}, SkipExpired: true}
	for _, column := range []string{`{"Verbrauch (kWh)": kwh}`, `["Verbrauch (kWh)=kwh"]`} {
		definitions, err := declare(`archives: {a: {import: {time-column: Datum, stamp: End, interval: 15m, delimiter: ";", skip_expired: yes, column: ` + column + `}}}`)
		require.NoError(t, err)
		require.Equal(t, want, definitions["a"].Import)
	}
}

func TestDirectories(t *testing.T) {
	own := config.File{Name: "conf/kalends.yml", Content: []byte(clean)}
	foreign := []config.File{{Name: "conf/db_entities/ip.yml"}, {Name: "conf/database.yml", Content: []byte("host: db")}}
	cfg, err := config.Parse(append([]config.File{own}, foreign...))
	require.NoError(t, err)
	require.Equal(t, foreign, cfg.Others)

	_, err = config.Parse([]config.File{own, {Name: "conf/more.yml", Content: []byte("archives: {meters: }")}})
	require.ErrorContains(t, err, `conf/more.yml:1: "meters" is also defined at conf/kalends.yml:3`)
}

func TestPublishedJSONSchemaIsCurrent(t *testing.T) {
	published, err := os.ReadFile("../../../docs/kalends.schema.json")
	require.NoError(t, err)
	var current bytes.Buffer
	require.NoError(t, config.WriteJSONSchema(&current))
	require.JSONEq(t, current.String(), string(published), "run: go run . schema json > docs/kalends.schema.json")
}
