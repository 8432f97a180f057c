package e2e

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/testkit"
)

// upload sends the start of a body that has a length, and returns a function that waits for the reply's status.
func (k *tenant) upload(path string, length int, start string) (status func() int) {
	k.t.Helper()
	address := strings.TrimPrefix(k.url, "http://")
	conn, err := net.Dial("tcp", address)
	require.NoError(k.t, err)
	k.t.Cleanup(func() { _ = conn.Close() })
	_, err = fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n\r\n%s", path, address, length, start)
	require.NoError(k.t, err)
	return func() int {
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		require.NoError(k.t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
}

func TestOverloadIs503AndPasses(t *testing.T) {
	t.Parallel()
	k := newIdleTenant(t, "KALENDS_MAX_REQUESTS=1")
	k.serve("--no-worker")
	k.apply(limitsConfig)
	// A write keeps the only slot for as long as its commit waits for this lock.
	pool := k.pool()
	lock, err := pool.Begin(t.Context())
	require.NoError(t, err)
	defer lock.Rollback(t.Context()) //nolint:errcheck // it has ended, unless the test failed
	_, err = lock.Exec(t.Context(), "LOCK kalends.segments IN SHARE MODE")
	require.NoError(t, err)
	const first = "m v=1 1700000000"
	waiting := k.upload("/write?precision=s", len(first), first)
	testkit.Eventually(t, "the write waits", func() bool {
		var waits bool
		require.NoError(t, pool.QueryRow(t.Context(), "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation')").Scan(&waits))
		return waits
	})

	refused := k.request(http.MethodPost, "/write?precision=s", "m v=2 1700000001")
	require.Equal(t, http.StatusServiceUnavailable, refused.status)
	require.NotEmpty(t, refused.header.Get("Retry-After"))
	k.get("/healthz")
	require.Empty(t, k.get("/v1/query/m"), "reads go on")

	importer := k.start("import", "m", k.file("m.csv", "time,v\n1700000002,3\n"))
	importer.await("waits for its turn")
	require.NoError(t, lock.Rollback(t.Context()))
	require.Equal(t, http.StatusNoContent, waiting())
	require.NoError(t, importer.exit())
	require.Equal(t, "2023-11-14T22:13:20Z,default,1\n2023-11-14T22:13:22Z,default,3\n", k.rows("m"), "the refused write left nothing")
}

func TestAStalledUploadGivesWay(t *testing.T) {
	t.Parallel()
	k := newIdleTenant(t, "KALENDS_MAX_REQUESTS=1")
	k.serve("--no-worker")
	k.apply(limitsConfig)
	stalled := make(chan int, 1)
	go func() { stalled <- k.upload("/write?precision=s", 100, "m v=1 1700000000\n")() }()
	testkit.Eventually(t, "the upload is cut off", func() bool {
		require.Equal(t, http.StatusNoContent, k.request(http.MethodPost, "/write?precision=s", "m v=2 1700000001").status)
		return len(stalled) > 0
	})
	require.Equal(t, http.StatusServiceUnavailable, <-stalled)
	require.Equal(t, "2023-11-14T22:13:21Z,default,2\n", k.rows("m"))
}
