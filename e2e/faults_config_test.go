//go:build unix

package e2e

import (
	"fmt"
	"strings"
)

// The archives that take readings. Each has a chain of rollups, one for each of levels.
const (
	keptArchive     = "meters"
	expiringArchive = "sensors"
	historyArchive  = "hosts"
	groupedArchive  = "flats"
	tableArchive    = "events"
)

var (
	readingArchives = []string{keptArchive, expiringArchive, historyArchive, groupedArchive, tableArchive}
	// Computing a chain again mends it, so some are never forced, redefined or erased from: a change that they lose stays lost.
	forcedArchives    = []string{keptArchive, expiringArchive, historyArchive}
	redefinedArchives = []string{keptArchive, expiringArchive}
	erasedArchives    = []string{keptArchive, expiringArchive}

	levels = []struct {
		bucket string
		millis int64
	}{{"10s", 10_000}, {"1m", 60_000}, {"1h", 3_600_000}}
)

// passingFunctions are those of which the chains of redefinedArchives have one at a time.
var passingFunctions = []string{"first", "stddev"}

// firstLevel defines the rollup that reads an archive, with some more functions.
func firstLevel(archive string, more ...string) string {
	functions := append([]string{"count", "sum", "min", "max", "avg", "last", "twavg", "integral"}, more...)
	return fmt.Sprintf(`
  %[1]s_10s: {source: %[1]s, bucket: 10s, lag: 0s, carry_lookback: %[2]ds, aggregations: {power: [%[3]s], energy: [increase]}}`,
		archive, lookbackMillis/1000, strings.Join(functions, ", "))
}

func expiringConfig(retention, coldDir string) string {
	return fmt.Sprintf(`
archives:
  sensors: {columns: {power: number, energy: number}, retention: %s, cold_storage: %q}`, retention, coldDir)
}

func faultsConfig(coldDir, logDir string) string {
	var rollups strings.Builder
	for _, archive := range readingArchives {
		fmt.Fprintf(&rollups, `%[2]s
  %[1]s_1m: {source: %[1]s_10s, bucket: 1m, lag: 0s}
  %[1]s_1h: {source: %[1]s_1m, bucket: 1h, lag: 0s}`, archive, firstLevel(archive))
	}
	for _, g := range groupings {
		fmt.Fprintf(&rollups, "\n  %s: {%s, lag: 0s}", g.name, g.definition)
	}
	return expiringConfig("1h", coldDir) + fmt.Sprintf(`
  meters: {columns: {power: number, energy: number}}
  hosts: {columns: {power: number, energy: number}, entity_type: host}
  flats: {columns: {power: number, energy: number}}
  events: {table: public.events, time: ts, entity: [meter], columns: [power, energy], final_after: never}
  bulk: {columns: {n: integer}}
rollups:%s
  bulk_daily: {source: bulk, bucket: day, aggregations: {n: [count, sum]}}
entity_types:
  host:
    entity: {id: host, name: Host, snapshot: false}
    attribs:
      power: {name: Power, type: observations, data_type: float, history_params: {aggregate: false}, archive: hosts}
      energy: {name: Energy, type: observations, data_type: float, history_params: {aggregate: false}, archive: hosts}
history_manager:
  aggregation_schedule: {year: 2099}
  datapoint_cleaning_schedule: {year: 2099}
  snapshot_cleaning: {schedule: {year: 2099}, older_than: 1d}
  datapoint_archivation: {schedule: {year: 2099}, older_than: 1h, archive_dir: %q}
`, &rollups, logDir)
}
