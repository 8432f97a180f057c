package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/kalends/kalends/internal/process/devstack/child"
	"github.com/kalends/kalends/internal/testkit"
)

const pumpsConfig = `
archives:
  pumps: {columns: {flow: number}}
rollups:
  pumps_daily: {source: pumps, bucket: day, aggregations: {flow: [sum]}}
  pumps_monthly: {source: pumps_daily, bucket: month}
`

// pumpFlow writes a flow for the pump "a" on a day of January 2024.
func (k *tenant) pumpFlow(day, flow int) {
	k.t.Helper()
	k.run("import", "pumps", k.file("flow.csv", fmt.Sprintf("time,entity,flow\n2024-01-%02dT12:00:00Z,a,%d\n", day, flow)))
}

// awaitPumpTotal waits until the workers, with no command, have stored a total for January.
func (k *tenant) awaitPumpTotal(total int) {
	k.t.Helper()
	want := fmt.Sprintf("time,entity,flow_sum\n2024-01-01T00:00:00Z,a,%d\n", total)
	testkit.Eventually(k.t, want, func() bool { return k.run("query", "pumps_monthly", "--stored", "--format", "csv") == want })
}

func TestTwoServersAndThreeWorkersThroughPgBouncer(t *testing.T) {
	t.Parallel()
	k := startCluster(t, testkit.Postgres(t)).tenant(t)
	workers := k.serveAsCluster()
	k.apply(pumpsConfig)

	var writers errgroup.Group
	for day := 1; day <= 20; day++ {
		writers.Go(func() error {
			row := fmt.Sprintf("time,entity,flow\n2024-01-%02dT12:00:00Z,a,%[1]d\n", day)
			response, err := http.Post(k.url+"/v1/archives/pumps/rows", "text/csv", strings.NewReader(row))
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if response.StatusCode >= http.StatusMultipleChoices {
				return fmt.Errorf("day %d: %s", day, response.Status)
			}
			return nil
		})
	}
	require.NoError(t, writers.Wait())
	k.run("sync")
	k.awaitPumpTotal(210)

	workers[0].stop()
	workers[1].kill()
	k.pumpFlow(1, 101)
	k.awaitPumpTotal(310)
	k.run("check")
	require.NotContains(t, workers[2].log()+k.server.log(), "level=ERROR")
}

func TestWorkComesBackAfterTemporalIsDownAndWiped(t *testing.T) {
	t.Parallel()
	port := testkit.Port(t)
	k := newIdleTenant(t, "TEMPORAL_ADDRESS="+child.Address(port))
	k.serve()
	require.Equal(t, "postgres: ok\ntemporal: down\n", k.get("/readyz"))
	k.apply(pumpsConfig)
	k.pumpFlow(1, 5)
	require.Contains(t, k.run("query", "pumps_monthly", "--format", "csv"), ",a,5\n", "reads are fresh without Temporal")

	temporal := startTemporal(t, port)
	k.awaitPumpTotal(5)

	temporal.kill()
	k.pumpFlow(2, 7)
	startTemporal(t, port)
	k.awaitPumpTotal(12)
	require.Contains(t, k.temporal("schedule", "list", "--output", "json"), k.taskQueue)
}

// copyTo replaces another tenant's data with a dump of k's.
func (k *tenant) copyTo(restored *tenant) {
	k.t.Helper()
	dump := filepath.Join(k.dir, "kalends.dump")
	for _, call := range [][]string{
		{"pg_dump", "--format=custom", "--schema=kalends", "--file", dump, k.databaseURL},
		{"psql", restored.databaseURL, "--command", "DROP SCHEMA IF EXISTS kalends, rollups CASCADE; CREATE SCHEMA kalends"},
		{"pg_restore", "--no-owner", "--no-privileges", "--schema=kalends", "--dbname", restored.databaseURL, dump},
	} {
		result := k.exec("", filepath.Join(testkit.Postgres(k.t).Bin(), call[0]), call[1:]...)
		require.Zero(k.t, result.status, result.stderr)
	}
}

func TestACopyLeavesTheColdFilesOfItsOriginalAlone(t *testing.T) {
	t.Parallel()
	k := newTenant(t)
	k.apply("archives:\n  pumps: {columns: {flow: number}, retention: 30d, cold_storage: " + filepath.Join(k.dir, "cold") + "}")
	k.run("import", "pumps", k.file("old.csv", "time,entity,flow\n2024-01-01T00:00:00Z,a,5\n"))
	k.run("job", "run", "retention")
	k.run("import", "pumps", k.file("old.csv", "time,entity,flow\n2024-01-01T00:00:00Z,b,6\n"))

	restored := newIdleTenant(t)
	k.copyTo(restored)
	restored.serve()
	for _, call := range [][]string{{"archive", "restore", "pumps"}, {"job", "run", "retention"}, {"erase", "--entity", "a", "--yes"}} {
		require.Contains(t, restored.fail(1, call...), "kalends repair folders", call)
	}
	k.run("archive", "restore", "pumps")
	require.Len(t, k.storedRows("pumps"), 2)

	k.run("job", "run", "retention")
	successor := newIdleTenant(t)
	k.copyTo(successor)
	k.server.stop()
	successor.serve()
	successor.run("repair", "folders")
	successor.run("archive", "restore", "pumps")
	require.Len(t, successor.storedRows("pumps"), 2)
}

func TestARestoredDumpPassesCheckAndCarriesOn(t *testing.T) {
	t.Parallel()
	k := newIdleTenant(t)
	k.serve("--no-worker")
	worker := k.worker()
	k.apply(pumpsConfig)
	k.pumpFlow(1, 5)
	k.run("sync")
	worker.stop()
	k.pumpFlow(2, 7)

	restored := newIdleTenant(t)
	k.copyTo(restored)
	restored.serve()
	restored.awaitPumpTotal(12)
	restored.pumpFlow(1, 6)
	restored.awaitPumpTotal(13)
	restored.run("check")
	k.awaitPumpTotal(5)
}

func TestTenantsShareANamespaceAndNothingElse(t *testing.T) {
	t.Parallel()
	tenants := []*tenant{newTenant(t), newTenant(t)}
	for i, k := range tenants {
		k.apply(pumpsConfig)
		k.pumpFlow(1, 10+i)
	}
	for i, k := range tenants {
		k.awaitPumpTotal(10 + i)
	}
}

func TestARoleThatOwnsOnlyItsSchemasRunsEverything(t *testing.T) {
	t.Parallel()
	k := newIdleTenant(t)
	_, err := k.pool().Exec(t.Context(), strings.ReplaceAll(`
		CREATE ROLE $role LOGIN PASSWORD 'secret';
		REVOKE ALL ON SCHEMA public FROM PUBLIC;
		REVOKE TEMPORARY ON DATABASE $role FROM PUBLIC;
		CREATE SCHEMA kalends AUTHORIZATION $role;
		CREATE SCHEMA rollups AUTHORIZATION $role`, "$role", k.taskQueue))
	require.NoError(t, err)
	address, err := url.Parse(k.databaseURL)
	require.NoError(t, err)
	address.User = url.UserPassword(k.taskQueue, "secret")
	k.shell = k.with("KALENDS_DATABASE_URL=" + address.String())

	k.run("migrate")
	k.serve()
	k.apply(pumpsConfig)
	k.pumpFlow(1, 5)
	k.awaitPumpTotal(5)
	k.run("job", "run", "compaction")
	var total float64
	require.NoError(t, testkit.Connect(t, address.String()).QueryRow(t.Context(), "SELECT flow_sum FROM rollups.pumps_monthly").Scan(&total))
	require.InDelta(t, 5, total, 0)
}

func TestAStoppingServerFinishesTheWriteInProgress(t *testing.T) {
	t.Parallel()
	k := newIdleTenant(t)
	server := k.serve()
	k.apply(pumpsConfig)

	body, sender := io.Pipe()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, k.url+"/v1/archives/pumps/rows", body)
	require.NoError(t, err)
	request.Header.Set("Content-Type", "text/csv")
	// The client sends no body until the server has begun to read it.
	request.Header.Set("Expect", "100-continue")
	client := http.Client{Transport: &http.Transport{ExpectContinueTimeout: testkit.Patience}}
	var status int
	var upload errgroup.Group
	upload.Go(func() error {
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		status = response.StatusCode
		return response.Body.Close()
	})
	for _, part := range []string{"time,entity,flow\n", "2024-01-01T12:00:00Z,a,5\n"} {
		_, err = io.WriteString(sender, part)
		require.NoError(t, err)
	}
	require.NoError(t, server.Signal(syscall.SIGTERM))
	testkit.Eventually(t, "the port to close", func() bool { return !listening(t, k.url) })
	_, err = io.WriteString(sender, "2024-01-02T12:00:00Z,a,7\n")
	require.NoError(t, err)
	require.NoError(t, sender.Close())
	require.NoError(t, upload.Wait())
	require.Equal(t, http.StatusOK, status)
	require.NoError(t, server.exit())

	k.serve()
	k.awaitPumpTotal(12)
}

func TestMetricsTellOfRollupsJobsAndRequests(t *testing.T) {
	t.Parallel()
	k := newIdleTenant(t)
	k.serve()
	k.apply(pumpsConfig)
	k.pumpFlow(1, 5)
	k.run("sync")
	k.run("job", "run", "compaction")
	metrics := k.get("/metrics")
	for _, line := range []string{
		`kalends_rollup_lag_seconds\{rollup="pumps_daily"\} \d`,
		`kalends_rollup_failed\{rollup="pumps_monthly"\} 0`,
		`kalends_job_last_success_timestamp_seconds\{name="compaction"\} \d\.\d+e\+09`,
		`kalends_http_requests_total\{route="POST /v1/archives/\{name\}/rows",status="200"\} 1`,
	} {
		require.Regexp(t, "(?m)^"+line, metrics)
	}

	worker := k.start("worker", "--listen", "127.0.0.1:0")
	require.Equal(t, "postgres: ok\ntemporal: ok\n", send(t, http.DefaultClient, "GET", worker.url()+"/readyz", "").body)
	require.Equal(t, http.StatusNotFound, send(t, http.DefaultClient, "GET", worker.url()+"/v1/status", "").status)
}

func TestWrongSettingsAreNamed(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	require.Contains(t, s.fail(2, "serve"), "Set KALENDS_DATABASE_URL")
	require.Contains(t, s.with("KALENDS_TICK=soon").fail(2, "worker"), "KALENDS_TICK: ")
	require.Contains(t, s.fail(2, "serv"), "serve")
	require.Contains(t, s.fail(1, "migrate", "--database-url", "postgres://"+child.Address(testkit.Port(t))), "Check KALENDS_DATABASE_URL")
	require.Contains(t, s.run("version"), "kalends version ")
	require.Contains(t, s.run("completion", "bash"), "__start_kalends")
}
