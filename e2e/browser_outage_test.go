package e2e

import (
	"io"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/process/devstack/child"
)

// valve stands before a shared server, so that for one tenant it can hang or be gone.
type valve struct {
	address string
	// flow is locked while the server hangs.
	flow    sync.RWMutex
	gone    atomic.Bool
	clients sync.Map
}

func startValve(t testing.TB, upstream string) *valve {
	t.Helper()
	listener, err := net.Listen("tcp", child.Address(0))
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	v := &valve{address: listener.Addr().String()}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go v.relay(client, upstream)
		}
	}()
	return v
}

func (v *valve) relay(client net.Conn, upstream string) {
	defer client.Close()
	if v.clients.Store(client, nil); v.gone.Load() {
		return
	}
	server, err := net.Dial("tcp", upstream)
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		_, _ = io.Copy(heldWriter{v, client}, server)
		_ = client.Close()
	}()
	_, _ = io.Copy(heldWriter{v, server}, client)
}

type heldWriter struct {
	valve *valve
	to    io.Writer
}

func (w heldWriter) Write(data []byte) (int, error) {
	w.valve.flow.RLock()
	defer w.valve.flow.RUnlock()
	return w.to.Write(data)
}

func (v *valve) hang() (resume func()) {
	v.flow.Lock()
	return v.flow.Unlock
}

func (v *valve) stop() (start func()) {
	v.gone.Store(true)
	for client := range v.clients.Range {
		_ = client.(net.Conn).Close()
	}
	return func() { v.gone.Store(false) }
}

func TestBrowserSaysWhatIsDownAndRecovers(t *testing.T) {
	t.Parallel()
	k := newIdleTenant(t)
	database, err := url.Parse(k.databaseURL)
	require.NoError(t, err)
	postgres, temporal := startValve(t, database.Host), startValve(t, sharedServers(t).temporal)
	database.Host = postgres.address
	direct := k.env
	k.shell = k.with("KALENDS_DATABASE_URL="+database.String(), "TEMPORAL_ADDRESS="+temporal.address)
	k.serve("--no-worker")
	k.digWells()
	k.env = direct
	worker := k.worker()

	b := k.browser()
	says := func(text string) {
		t.Helper()
		began := time.Now()
		b.awaitShown("#stale", text)
		t.Logf("%q after %.1f s", text, time.Since(began).Seconds())
	}
	recovers := func() {
		t.Helper()
		b.awaitShown("#well", "nothing failed")
		b.awaitCount("#stale[hidden]", 1)
	}
	b.open("/")
	recovers()

	const contentTop = `document.querySelector("h1").offsetTop`
	top := awaitValue(b, contentTop, func(int) bool { return true })
	worker.kill()
	k.backfillEveryOtherDay(2)
	says("No worker is running")
	b.awaitShown("#live .waits[data-for=workers]", "waits for a worker")
	awaitValue(b, contentTop, func(now int) bool { return now == top })
	b.run(`!document.querySelector("#well").checkVisibility()`)
	worker = k.worker()
	recovers()

	require.NoError(t, worker.Signal(syscall.SIGSTOP))
	says("No worker is running")
	require.NoError(t, worker.Signal(syscall.SIGCONT))
	recovers()

	resume := temporal.hang()
	says("Temporal does not answer")
	resume()
	recovers()

	resume = postgres.hang()
	says("out of date. PostgreSQL does not answer")
	b.open("/")
	b.awaitShown("#problem", "PostgreSQL does not answer")
	resume()
	recovers()

	start := postgres.stop()
	b.open("/")
	b.run(`document.querySelector("#problem").textContent === "PostgreSQL does not answer."`)
	start()
	recovers()
	b.run(`document.title.startsWith("Overview")`)
}
