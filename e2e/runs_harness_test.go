package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/service/calendar"
	"github.com/kalends/kalends/internal/service/journal"
	"github.com/kalends/kalends/internal/task/control"
	"github.com/kalends/kalends/internal/testkit"
)

// wellsConfig has rollups that wait for a backfill.
const wellsConfig = `
archives:
  wells: {columns: {depth: number}}
rollups:
  wells_daily: {source: wells, bucket: day, backfill: manual, aggregations: {depth: [sum]}}
  wells_monthly: {source: wells_daily, bucket: month, backfill: manual}
`

var firstWellDay = time.Date(2022, time.January, 1, 0, 0, 0, 0, time.UTC)

// digWells applies wellsConfig and writes a depth of 1 at noon on each day of 2022 and 2023.
func (k *tenant) digWells() {
	k.t.Helper()
	k.apply(wellsConfig)
	rows := []string{"time,entity,depth"}
	for day := range 730 {
		rows = append(rows, firstWellDay.AddDate(0, 0, day).Format(time.DateOnly)+"T12:00:00Z,a,1")
	}
	k.run("import", "wells", k.file("wells.csv", strings.Join(rows, "\n")))
}

// backfillEveryOtherDay launches a backfill of wells_daily that has a span for each of its days.
func (k *tenant) backfillEveryOtherDay(days int) control.Run {
	k.t.Helper()
	var cells []string
	for day := range days {
		cells = append(cells, firstWellDay.AddDate(0, 0, 2*day).Format(time.DateOnly))
	}
	return k.backfillCells("wells_daily", cells...)
}

func (k *tenant) backfillCells(rollup string, cells ...string) control.Run {
	k.t.Helper()
	body, err := json.Marshal(control.BackfillRequest{Cells: cells})
	require.NoError(k.t, err)
	answer := k.request(http.MethodPost, "/v1/rollups/"+rollup+"/backfill", string(body), "Content-Type: application/json")
	require.Equal(k.t, http.StatusOK, answer.status, answer.body)
	return *fromJSON[control.Backfill](k, answer.body).Run
}

// holdCommits keeps a rollup's buckets from committing until release is called.
func (k *tenant) holdCommits(rollup string) (release func()) {
	k.t.Helper()
	tx, err := k.pool().Begin(k.t.Context())
	require.NoError(k.t, err)
	k.t.Cleanup(func() { _ = tx.Rollback(k.t.Context()) }) // fails after release
	_, err = tx.Exec(k.t.Context(), "SELECT FROM kalends.archives WHERE name = $1 FOR NO KEY UPDATE", rollup)
	require.NoError(k.t, err)
	return func() { require.NoError(k.t, tx.Rollback(k.t.Context())) }
}

// awaitHeldBucket waits until a bucket has come as far as holdCommits lets it.
func (k *tenant) awaitHeldBucket() {
	k.t.Helper()
	pool := k.pool()
	testkit.Eventually(k.t, "a bucket to wait for its lock", func() (waits bool) {
		require.NoError(k.t, pool.QueryRow(k.t.Context(),
			"SELECT count(*) > 0 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'").Scan(&waits))
		return waits
	})
}

func fromJSON[T any](k *tenant, text string) (value T) {
	k.t.Helper()
	require.NoError(k.t, json.Unmarshal([]byte(text), &value), text)
	return value
}

func runID(run control.Run) string { return strconv.FormatInt(run.ID, 10) }

// awaitRun waits until a run is as wanted, and returns it.
func (k *tenant) awaitRun(run control.Run, what string, wanted func(control.Run) bool) control.Run {
	k.t.Helper()
	testkit.Eventually(k.t, what, func() bool {
		run = fromJSON[control.Run](k, k.get("/v1/runs/"+runID(run)))
		return wanted(run)
	})
	return run
}

// awaitEnd waits until a run has ended, which it must do in a state.
func (k *tenant) awaitEnd(run control.Run, state journal.RunState) control.Run {
	k.t.Helper()
	run = k.awaitRun(run, "the run to end", func(run control.Run) bool { return !run.State.Live() })
	require.Equal(k.t, state, run.State, run.Error)
	return run
}

func (k *tenant) runsOf(pipeline string) []control.Run {
	k.t.Helper()
	return fromJSON[[]control.Run](k, k.get("/v1/runs?pipeline="+pipeline))
}

// cellCounts counts the cells on a page of the picker.
func (k *tenant) cellCounts(pipeline, period string) calendar.Counts {
	k.t.Helper()
	return fromJSON[calendar.Page](k, k.get(fmt.Sprintf("/pipelines/%s/calendar?month=%s", pipeline, period))).Counts
}

// storedRows returns the lines of a rollup's stored rows, without the header.
func (k *tenant) storedRows(rollup string, flags ...string) []string {
	k.t.Helper()
	return strings.Fields(k.run(append([]string{"query", rollup, "--stored", "--format", "csv"}, flags...)...))[1:]
}
