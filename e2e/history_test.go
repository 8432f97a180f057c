package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/testkit"
)

func (k *tenant) postDatapoints(body string) {
	k.t.Helper()
	answer := k.request(http.MethodPost, "/datapoints", body)
	require.Equal(k.t, http.StatusOK, answer.status, answer.body)
}

// historyOf returns the history of an attribute, as compact JSON.
func (k *tenant) historyOf(entity, attr string) string {
	k.t.Helper()
	var got struct{ History json.RawMessage }
	require.NoError(k.t, json.Unmarshal([]byte(k.get("/entity/"+entity+"/get/"+attr)), &got))
	return string(got.History)
}

func TestTheNetworkExample(t *testing.T) {
	t.Parallel()
	k := newTenant(t)
	example, err := filepath.Abs("../examples/network")
	require.NoError(t, err)
	datapoints, err := os.ReadFile(filepath.Join(example, "datapoints.json"))
	require.NoError(t, err)
	require.Contains(t, k.try("apply", "-f", example).stderr, "history.aggregation fires next at")
	within := k.with()
	within.dir = filepath.Join(example, "db_entities")
	require.Contains(t, within.run("apply", "-f", "host.yml"), "Nothing to change")
	k.postDatapoints(string(datapoints))
	k.run("job", "run", "aggregation")
	require.JSONEq(t, `[{"t1": "2025-03-01T10:00:00Z", "t2": "2025-03-01T10:40:00Z", "v": "linux", "c": 0.8}]`, k.historyOf("host/192.0.2.10", "os"))

	// The rollup outlives max_age.
	k.run("job", "run", "cleaning")
	require.JSONEq(t, "[]", k.historyOf("host/192.0.2.10", "traffic"))
	k.run("sync")
	require.Contains(t, k.run("query", "host_traffic_hourly", "--stored", "--format", "json"), `"bytes_in_sum":3000`)
}

// doors has schedules that fire only when a test fills one in.
func doors(archiveDir, aggregation string) string {
	return fmt.Sprintf(`
entity_types:
  door:
    entity: {id: door, name: Door, snapshot: true}
    attribs:
      state: {name: State, type: observations, data_type: string, history_params: {max_age: 1d, post_validity: 1h}}
snapshots: {creation_rate: {year: 2099}}
history_manager:
  aggregation_schedule: %s
  datapoint_cleaning_schedule: {year: 2099}
  snapshot_cleaning: {schedule: {year: 2099}, older_than: 0}
  datapoint_archivation: {schedule: {year: 2099}, older_than: 1d, archive_dir: %q}
`, aggregation, archiveDir)
}

func doorStates(ages ...time.Duration) string {
	items := make([]string, len(ages))
	for i, age := range ages {
		items[i] = fmt.Sprintf(`{"type":"door","id":"front","attr":"state","v":"open","t1":%d}`, time.Now().Add(-age).Unix())
	}
	return "[" + strings.Join(items, ",") + "]"
}

func TestHistoryJobsFromTheTemporalCLI(t *testing.T) {
	t.Parallel()
	k, dir := newTenant(t), t.TempDir()
	k.apply(doors(dir, "{year: 2099}"))
	k.postDatapoints(doorStates(48*time.Hour, 10*time.Minute, time.Minute))
	for _, step := range []struct{ workflow, job, report string }{
		{"AggregationPass", "aggregation", "1 observation into"},
		{"DatapointCleaning", "cleaning", "1 observation older"},
		{"TakeSnapshots", "snapshots", "1 snapshot of door"},
		{"SnapshotCleanup", "snapshot-cleaning", "1 snapshot older"},
		{"DatapointArchivation", "archivation", "1 raw datapoint older"},
	} {
		require.Regexp(t, `Would \w+ `+step.report, k.run("job", "run", step.job, "--dry-run"))
		require.NotContains(t, k.get("/pipelines/history."+step.job+"/year"), `"state":"done"`)
		require.Contains(t, k.temporal("workflow", "execute", "--task-queue", k.taskQueue, "--type", step.workflow), step.report)
		require.Contains(t, k.get("/pipelines/history."+step.job+"/year"), `"state":"done"`)
	}

	files, err := filepath.Glob(filepath.Join(dir, "dp-log-*.jsonl.gz"))
	require.NoError(t, err)
	require.Len(t, files, 1)
	first := k.try("history", "replay", files[0])
	require.Contains(t, first.stdout, "loaded 1 datapoint")
	require.Contains(t, first.stderr, "1 datapoint older than max_age")
	bad := k.file("bad.jsonl", `{"type":"door","id":"front","attr":"state","v":5,"t1":0}`)
	require.Contains(t, k.fail(1, "history", "replay", bad), "bad.jsonl:1: v: 5 is not a string")
	require.Contains(t, k.try("history", "replay", "--skip-bad", bad).stderr, "left out 1 bad line")
	require.Contains(t, k.run("history", "replay", files[0]), "loaded 0 datapoints")

	_, err = k.pool().Exec(t.Context(), "UPDATE kalends.histories SET min_t2 = NULL")
	require.NoError(t, err)
	const one = `[{"entity_type":"door","records":1,"markers":1}]`
	require.Contains(t, k.temporal("workflow", "execute", "--task-queue", k.taskQueue, "--type", "RepairMarkers", "--input", `{"mode":"count"}`), `"markers":1`)
	require.JSONEq(t, one, k.run("repair", "markers", "fill", "--entity-type", "door", "--json"))
	require.Contains(t, k.run("repair", "markers", "count"), "Found 0 markers missing")
	require.Contains(t, k.fail(2, "repair", "markers", "count", "--entity-type", "dor"), `Did you mean "door"?`)
}

func TestHistoryJobsFollowTheirSchedules(t *testing.T) {
	t.Parallel()
	k, dir := newTenant(t), t.TempDir()
	k.apply(doors(dir, "{year: 2099}"))
	k.postDatapoints(doorStates(10*time.Minute, time.Minute))
	zone, err := time.LoadLocation("Pacific/Kiritimati") // its date is often not UTC's
	require.NoError(t, err)

	then := time.Now().AddDate(0, -6, 0).UTC().Truncate(24 * time.Hour)
	_, farWeek := then.ISOWeek()
	k.apply(doors(dir, fmt.Sprintf(`{second: "*", week: %d}`, farWeek)))
	testkit.Eventually(t, "a firing in another week", func() bool {
		query := fmt.Sprintf("TaskQueue = '%s' AND WorkflowType = 'AggregationPass' AND ExecutionStatus = 'Completed'", k.taskQueue)
		return strings.Contains(k.temporal("workflow", "list", "--query", query), "AggregationPass")
	})
	require.Equal(t, 2, strings.Count(k.historyOf("door/front", "state"), `"t1"`))

	// The week is that of the firing, however late it is taken up.
	k.temporal("schedule", "backfill", "--schedule-id", k.taskQueue+"/job/history.aggregation", "--overlap-policy", "AllowAll",
		"--start-time", then.Format(time.RFC3339), "--end-time", then.Add(time.Second).Format(time.RFC3339))
	merged := func() bool { return strings.Count(k.historyOf("door/front", "state"), `"t1"`) == 1 }
	testkit.Eventually(t, "a late firing in the week", merged)
	k.postDatapoints(doorStates(0))

	// Today and tomorrow, counted from Monday.
	sunday0 := int(time.Now().In(zone).Weekday())
	k.apply(doors(dir, fmt.Sprintf(`{second: "*", day_of_week: "%d,%d", timezone: %s}`, (sunday0+6)%7, sunday0, zone)))
	testkit.Eventually(t, "a scheduled pass", merged)
	k.apply(doors(dir, "{year: 2099}"))
}
