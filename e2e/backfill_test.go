package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/process/devstack/child"
	"github.com/kalends/kalends/internal/service/calendar"
	"github.com/kalends/kalends/internal/service/journal"
	"github.com/kalends/kalends/internal/task/control"
	"github.com/kalends/kalends/internal/testkit"
)

func TestABackfillRunsItsSourceFirstAndSkipsWhatIsDone(t *testing.T) {
	k := newTenant(t)
	k.digWells()
	k.run("sync")
	require.Empty(t, k.storedRows("wells_daily"), "a manual rollup waits for a backfill")

	require.Contains(t, k.run("backfill", "wells_daily", "--from", "2022-01-01", "--to", "2022-01-04", "--wait"), "3 of 3 days done")
	require.Equal(t, "Would queue 41 days, 3 done and skipped.\n", k.run("backfill", "wells_daily", "--to", "2022-02-14", "--dry-run"))
	require.Equal(t, "Would queue 2 months; first 56 days of wells_daily.\n", k.run("backfill", "wells_monthly", "--to", "2022-03", "--dry-run"))
	require.Len(t, k.storedRows("wells_daily"), 3)

	k.run("rollup", "disable", "wells_daily")
	require.Contains(t, k.fail(1, "backfill", "wells_monthly", "--to", "2022-03"), `rollup "wells_daily" is not active`)
	k.run("rollup", "activate", "wells_daily")

	k.run("backfill", "wells_monthly", "--to", "2022-03", "--wait")
	require.Equal(t, []string{"2022-01-01T00:00:00Z,a,31", "2022-02-01T00:00:00Z,a,28"}, k.storedRows("wells_monthly"))
	require.Equal(t, journal.ByBackfill, k.runsOf("wells_daily")[0].Trigger)
	require.Contains(t, k.run("calendar", "wells_monthly", "--month", "2022"), "■ 2 done   ! 10 behind")
	require.Contains(t, k.run("calendar", "wells_daily", "--year", "2022"), "■ 59 done   ! 306 behind")

	require.Equal(t, "Nothing to queue: 0 months, 2 done and skipped.\n", k.run("backfill", "wells_monthly", "--to", "2022-03"))
	forced := fromJSON[control.Run](k, k.run("backfill", "wells_daily", "--to", "2022-02", "--force", "--wait", "--json"))
	require.Equal(t, []int64{31, 31}, []int64{forced.RowsRead, forced.RowsWritten})
}

// dryWells has no tick, and an automatic rollup that is done without having computed anything. A write then blocks the one above.
func dryWells(t *testing.T) *tenant {
	k := newTenant(t, "KALENDS_TICK=24h")
	k.apply(strings.Replace(wellsConfig, "day, backfill: manual", "day, start: 2022-01-01", 1))
	k.run("sync")
	return k
}

func (k *tenant) writeWell(day string) {
	k.t.Helper()
	k.run("import", "wells", k.file("well.csv", "time,entity,depth\n"+day+"T12:00:00Z,a,1\n"))
}

func TestABackfillTakesInAWriteThatLandsWhileItsSourceIsComputed(t *testing.T) {
	k := dryWells(t)
	k.writeWell("2022-01-01")
	release := k.holdCommits("wells_daily")
	run := k.backfillCells("wells_monthly", "2022-01")
	k.awaitHeldBucket()
	k.writeWell("2022-01-20")
	release()
	k.awaitEnd(run, journal.Succeeded)
	require.Equal(t, []string{"2022-01-01T00:00:00Z,a,2"}, k.storedRows("wells_monthly"))
	k.checkReplay("Backfill-source-again", run.Workflow)
}

func TestABackfillDoesNotSkipASpanThatAWriteBlocksBeforeItsTurn(t *testing.T) {
	k := dryWells(t)
	release := k.holdCommits("wells_monthly")
	// The last is one more than a run has under way.
	run := k.backfillCells("wells_monthly", "2022-01", "2022-03", "2022-05", "2022-07", "2022-09", "2022-11", "2023-01", "2023-03", "2023-05")
	k.awaitHeldBucket()
	k.writeWell("2023-05-20")
	release()
	k.awaitEnd(run, journal.Succeeded)
	require.Equal(t, []string{"2023-05-01T00:00:00Z,a,1"}, k.storedRows("wells_monthly"))
}

func TestADeletedFirstRowDoesNotBlockABackfill(t *testing.T) {
	k := newTenant(t)
	k.apply(wellsConfig + "  wells_yearly: {source: wells_monthly, bucket: year, backfill: manual}\n")
	k.writeWell("2022-01-03")
	k.writeWell("2022-03-20")
	k.run("delete", "wells", "--to", "2022-03-10", "--yes")
	k.run("backfill", "wells_yearly", "--to", "2023", "--wait")
	require.Equal(t, []string{"2022-01-01T00:00:00Z,a,1"}, k.storedRows("wells_yearly"))
	for _, rollup := range []string{"wells_daily", "wells_monthly", "wells_yearly"} {
		require.Equal(t, journal.Succeeded, k.runsOf(rollup)[0].State)
	}
}

// pausedBackfill returns a backfill of 16 days in January that has done the first eight.
func (k *tenant) pausedBackfill() control.Run {
	k.t.Helper()
	k.digWells()
	k.run("sync")
	release := k.holdCommits("wells_daily")
	run := k.backfillEveryOtherDay(16)
	k.awaitHeldBucket()
	require.Equal(k.t, calendar.Counts{Live: 16, Open: 15}, k.cellCounts("wells_daily", "2022-01"))
	k.run("runs", "pause", runID(run))
	testkit.Eventually(k.t, "the workflow to pause", func() bool { return k.progress(run).Paused })
	release()
	testkit.Eventually(k.t, "the buckets under way to finish", func() bool { return k.progress(run).Done == 8 })
	require.Equal(k.t, calendar.Counts{Done: 8, Live: 8, Open: 15}, k.cellCounts("wells_daily", "2022-01"))
	return k.awaitRun(run, "the pause", func(run control.Run) bool { return run.State == journal.Paused })
}

// progress asks a backfill's workflow.
func (k *tenant) progress(run control.Run) calendar.Progress {
	k.t.Helper()
	answer := k.temporal("workflow", "query", "--workflow-id", run.Workflow.ID, "--type", "progress", "--output", "json")
	return fromJSON[struct{ QueryResult []calendar.Progress }](k, answer).QueryResult[0]
}

func TestABackfillPausesAndResumes(t *testing.T) {
	k := newTenant(t)
	run := k.pausedBackfill()
	require.Equal(t, "Would queue 15 days, 8 done and skipped, 8 in another run.\n", k.run("backfill", "wells_daily", "--to", "2022-02", "--dry-run"))
	k.temporal("workflow", "signal", "--workflow-id", run.Workflow.ID, "--name", "resume")
	require.Contains(t, k.run("runs", "show", runID(run), "--wait"), "16 of 16 days done")
	require.Contains(t, k.fail(1, "runs", "pause", runID(run)), "has already ended")
	k.checkReplay("Backfill-paused", run.Workflow)
}

func TestABackfillThatEndsUnderAPauseIsNotPaused(t *testing.T) {
	k := newTenant(t)
	k.digWells()
	k.run("sync")
	release := k.holdCommits("wells_daily")
	run := k.backfillEveryOtherDay(1)
	k.awaitHeldBucket()
	k.temporal("workflow", "signal", "--workflow-id", run.Workflow.ID, "--name", "pause")
	k.awaitRun(run, "the pause", func(run control.Run) bool { return run.State == journal.Paused })
	release()
	k.awaitEnd(run, journal.Succeeded)
	require.False(t, k.progress(run).Paused)
	require.Contains(t, k.page(http.StatusOK, "/pipelines/wells_daily"), "<dt>Waiting</dt><dd>729 days")
}

func TestACancelledBackfillLeavesItsCellsOpen(t *testing.T) {
	k := newTenant(t)
	run := k.pausedBackfill()
	k.run("runs", "cancel", runID(run))
	k.awaitEnd(run, journal.Cancelled)
	require.Equal(t, calendar.Counts{Done: 8, Open: 23}, k.cellCounts("wells_daily", "2022-01"))
	k.checkReplay("Backfill-cancelled", run.Workflow)
}

func TestATerminatedBackfillLeavesLiveAndKeepsWhatIsDone(t *testing.T) {
	t.Parallel()
	k := newTenant(t)
	run := k.pausedBackfill()
	k.temporal("workflow", "terminate", "--workflow-id", run.Workflow.ID)
	require.Contains(t, k.awaitEnd(run, journal.RunFailed).Error, "terminated")
	require.Equal(t, calendar.Counts{Done: 8, Failed: 8, Open: 15}, k.cellCounts("wells_daily", "2022-01"))
	require.Equal(t, "Would queue 8 days.\n", k.run("backfill", "wells_daily", "--failed", "--dry-run"))

	rest := fromJSON[control.Run](k, k.run("backfill", "wells_daily", "--to", "2022-02", "--wait", "--json"))
	require.Equal(t, []int64{23, 23}, []int64{int64(rest.Progress.Total), rest.RowsWritten})
	require.Equal(t, calendar.Counts{Done: 31}, k.cellCounts("wells_daily", "2022-01"))
}

func TestABackfillFinishesOnTheNextWorker(t *testing.T) {
	t.Parallel()
	k := newIdleTenant(t)
	k.serve("--no-worker")
	k.digWells()
	require.Contains(t, k.fail(1, "backfill", "wells_daily", "--from", "2023-12-31", "--to", "2024", "--wait"), "no worker is running")
	queued := k.runsOf("wells_daily")[0]
	require.Equal(t, journal.Queued, queued.State)
	first := k.worker()
	k.awaitEnd(queued, journal.Succeeded)
	k.run("sync")

	release := k.holdCommits("wells_daily")
	run := k.backfillEveryOtherDay(20)
	k.awaitHeldBucket()
	first.kill()
	release()
	k.worker()
	require.Greater(t, k.awaitEnd(run, journal.Succeeded).Attempt, int32(1))
	require.Len(t, k.storedRows("wells_daily"), 21)
}

func TestPassesGoOnWhileALongBackfillHasAllItsSlots(t *testing.T) {
	k := newTenant(t)
	k.digWells()
	k.apply(pumpsConfig)
	k.run("sync")
	release := k.holdCommits("wells_daily")
	run := k.backfillEveryOtherDay(70)
	k.awaitHeldBucket()
	k.pumpFlow(1, 5)
	k.awaitPumpTotal(5)
	require.Zero(t, k.progress(run).Done)

	release()
	run = k.awaitEnd(run, journal.Succeeded)
	require.Equal(t, calendar.Progress{Unit: "day", Total: 70, Done: 70, RowsRead: 70, RowsWritten: 70}, run.Progress)
	require.Contains(t, k.temporal("workflow", "describe", "--workflow-id", run.Workflow.ID, "--run-id", run.Workflow.Execution, "--output", "json"), "CONTINUED_AS_NEW")
	k.checkReplay("Backfill-continued", journal.Workflow{ID: run.Workflow.ID})
}

func TestTheCalendarAnswersWithTemporalStopped(t *testing.T) {
	t.Parallel()
	port := testkit.Port(t)
	temporal := startTemporal(t, port)
	k := newIdleTenant(t, "TEMPORAL_ADDRESS="+child.Address(port))
	k.serve()
	k.digWells()
	k.run("backfill", "wells_daily", "--to", "2022-01-11", "--wait")
	temporal.kill()

	require.Equal(t, calendar.Counts{Done: 10, Open: 21}, k.cellCounts("wells_daily", "2022-01"))
	require.Equal(t, calendar.StripMonth{Key: "2022-01", Done: 10, Total: 31}, fromJSON[calendar.Year](k, k.get("/pipelines/wells_daily/year?year=2022")).Strip[0])
	require.Contains(t, k.run("runs", "list", "wells_daily", "--cell", "2022-01-05"), "succeeded")
	require.Contains(t, k.run("backfill", "wells_daily", "--to", "2022-02", "--dry-run"), "21 days")
	require.Contains(t, k.fail(1, "backfill", "wells_daily", "--to", "2022-02"), "cannot reach Temporal")
	require.Equal(t, calendar.Counts{Done: 10, Open: 21}, k.cellCounts("wells_daily", "2022-01"), "a launch that failed leaves no run")

	for path, status := range map[string]int{
		"/pipelines/wells_daily/calendar?month=2022-13": http.StatusBadRequest,
		"/pipelines/wells_daily/year?year=22":           http.StatusBadRequest,
		"/pipelines/wells_weekly/calendar":              http.StatusNotFound,
		"/pipelines/wells/year":                         http.StatusNotFound,
		"/pipelines/history.cleaning/calendar":          http.StatusOK,
	} {
		require.Equal(t, status, k.request(http.MethodGet, path, "").status, path)
	}
}
