package testkit

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
)

// Gate forces races: it holds a goroutine just before a chosen query, while the test does something else.
type Gate struct {
	mu      sync.Mutex
	query   string
	reached chan struct{}
	release chan struct{}
}

// GatedDatabase is Database with a gate on every connection.
func GatedDatabase(t testing.TB) (*pgxpool.Pool, *Gate) {
	config, err := pgxpool.ParseConfig(DatabaseURL(t))
	require.NoError(t, err)
	gate := &Gate{}
	config.ConnConfig.Tracer, config.MaxConns = gate, 12
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	return pool, gate
}

// Hold runs work until it is about to send a query, named as in sqlc or "commit". The function that
// it returns lets work go on, and gives its result.
func (g *Gate) Hold(t testing.TB, query string, work func() error) (finish func() error) {
	t.Helper()
	reached, release, done := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	g.mu.Lock()
	g.query, g.reached, g.release = query, reached, release
	g.mu.Unlock()
	open := sync.OnceFunc(func() { close(release) })
	t.Cleanup(open)
	go func() { done <- work() }()
	select {
	case <-reached:
	case err := <-done:
		t.Fatalf("the work ended (%v) without the query %s", err, query)
	case <-time.After(2 * time.Minute):
		t.Fatalf("the work never came to the query %s", query)
	}
	return func() error { open(); return <-done }
}

// TraceQueryStart implements pgx.QueryTracer.
func (g *Gate) TraceQueryStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryStartData) context.Context {
	g.mu.Lock()
	if g.query == "" || data.SQL != g.query && !strings.HasPrefix(data.SQL, "-- name: "+g.query+" ") {
		g.mu.Unlock()
		return ctx
	}
	reached, release := g.reached, g.release
	g.query = ""
	g.mu.Unlock()
	close(reached)
	<-release
	return ctx
}

// TraceQueryEnd implements pgx.QueryTracer.
func (g *Gate) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

// AwaitLockWait waits until some session of a database waits for a lock.
func AwaitLockWait(t testing.TB, pool *pgxpool.Pool) {
	t.Helper()
	Eventually(t, "a session waits for a lock", func() bool {
		var waiting bool
		require.NoError(t, pool.QueryRow(context.Background(),
			`SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock')`).Scan(&waiting))
		return waiting
	})
}
