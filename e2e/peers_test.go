package e2e

import (
	"encoding/json"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/snappy"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/kalends/kalends/internal/process/devstack/child"
	"github.com/kalends/kalends/internal/testkit"
)

func TestOneBadLineIsAPartialWrite(t *testing.T) {
	t.Parallel()
	k := newTenant(t)
	answer := k.request(http.MethodPost, "/write?precision=s", `disk,volume=C:\\ Label:\ \ Serial free=1 1`+"\ndisk free=oops 2\n"+`disk,path=a\\,b free=3 3`)
	require.Equal(t, http.StatusBadRequest, answer.status)
	require.Regexp(t, "partial write: line 2: unable to parse .*dropped=1", answer.body)
	require.InDelta(t, 4, k.total("", "free", "disk"), 0)
	require.InDelta(t, 1, k.total("", "free", "disk", "--where", `volume=C:\ Label:  Serial`), 0)
}

func TestRemoteWrite2CountsWhatItStored(t *testing.T) {
	t.Parallel()
	k := newTenant(t)
	field := func(number protowire.Number, parts ...[]byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(parts...))
	}
	sample := func(value float64, millis uint64) []byte {
		return field(2, protowire.AppendFixed64([]byte{1<<3 | 1}, math.Float64bits(value)), protowire.AppendVarint([]byte{2 << 3}, millis))
	}
	write := func(samples ...[]byte) reply {
		request := slices.Concat(field(4), field(4, []byte("__name__")), field(4, []byte("heat")), field(5, field(1, []byte{1, 2}), slices.Concat(samples...)))
		return k.request(http.MethodPost, "/api/v1/write", string(snappy.Encode(nil, request)), "Content-Type: application/x-protobuf;proto=io.prometheus.write.v2.Request")
	}
	answer := write(sample(1, 1000), sample(2, 2000))
	require.Equal(t, http.StatusNoContent, answer.status, answer.body)
	require.Equal(t, "2", answer.header.Get("X-Prometheus-Remote-Write-Samples-Written"))

	answer = write(sample(4, 3000), sample(8, 1<<50))
	require.Equal(t, http.StatusBadRequest, answer.status)
	require.Equal(t, "1", answer.header.Get("X-Prometheus-Remote-Write-Samples-Written"))
	require.InDelta(t, 7, k.total("", "value", "heat"), 0)
}

func TestAFlagGivenTwiceIsAWrongCall(t *testing.T) {
	t.Parallel()
	k := newTenant(t)
	file := k.file("f.csv", "time,v\n2024-01-01,1\n")
	require.Contains(t, k.fail(2, "import", "m", file, "--create", "--time-zone", "UTC", "--time-zone=Asia/Tokyo"), "--time-zone is given twice")
	require.Contains(t, k.fail(2, "query", "m", "--from", "2023", "--from", "2024"), "--from is given twice")
	answer := k.request(http.MethodPost, "/v1/archives/m/rows?create&time_zone=UTC&time-zone=Asia/Tokyo", "time,v\n2024-01-01,1\n")
	require.Equal(t, http.StatusBadRequest, answer.status)
	require.Contains(t, answer.body, "time_zone is given twice")
	k.fail(1, "query", "m")
}

func TestTheLogBlamesPostgreSQLForItsOwnErrors(t *testing.T) {
	t.Parallel()
	k := newIdleTenant(t)
	// Not through the pooler, which would keep a connection that can still write.
	k.with("KALENDS_DATABASE_URL=" + k.databaseURL).run("migrate")
	_, err := k.pool().Exec(t.Context(), "ALTER DATABASE "+k.taskQueue+" SET default_transaction_read_only = on")
	require.NoError(t, err)
	server := k.serve("--no-worker")
	server.await("settle runs.*read-only transaction")
	require.NotContains(t, server.log(), "cannot reach Temporal")
}

func TestAJSONLogHasNothingElseWhileRedisIsDown(t *testing.T) {
	t.Parallel()
	k := newIdleTenant(t, "KALENDS_LOG_FORMAT=json", "KALENDS_LOG_LEVEL=debug", "KALENDS_REDIS_URL=redis://"+child.Address(testkit.Port(t)))
	worker := k.worker()
	worker.await("the Redis client reports")
	worker.stop()
	for line := range strings.Lines(worker.log()) {
		require.True(t, json.Valid([]byte(line)), line)
	}
}

func TestNoListenIsSentThroughAPooler(t *testing.T) {
	t.Parallel()
	postgres := testkit.Postgres(t).URL("postgres")
	pooler := startPooler(t, postgres)
	k := servers{databaseURL: postgres, poolerPort: pooler, temporal: sharedServers(t).temporal}.tenant(t)
	t.Cleanup(func() { sharedServers(t).stopTick(t, k.taskQueue) })
	k.serve("--no-worker")
	k.apply(importConfig)

	// Open transactions make the pooler lend each of its connections.
	through, err := url.Parse(k.databaseURL)
	require.NoError(t, err)
	through.Host = child.Address(pooler)
	pool := testkit.Connect(t, through.String())
	for range 12 {
		tx, err := pool.Begin(t.Context())
		require.NoError(t, err)
		defer tx.Rollback(t.Context()) //nolint:errcheck // it has changed nothing
		var channels int
		require.NoError(t, tx.QueryRow(t.Context(), "SELECT count(*) FROM pg_listening_channels()").Scan(&channels))
		require.Zero(t, channels)
	}
}
