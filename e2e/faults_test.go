//go:build unix

package e2e

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var (
	faultSeed  = flag.Uint64("fault-seed", 1, "decides the faults of TestFaultsLoseAndDoubleNothing, and its rows")
	faultCount = flag.Int("faults", 0, "how many faults TestFaultsLoseAndDoubleNothing injects; 0 is one of each kind, all brief")
)

func TestFaultsLoseAndDoubleNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	_, err := r.pool().Exec(t.Context(), applicationTables)
	require.NoError(t, err)
	r.apply(faultsConfig(r.coldDir, r.logDir))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	work := startLoad(ctx, r, newLedger())
	work.awaitFullSwing()

	in := &injector{rig: r, long: *faultCount > 0}
	kinds := in.kinds()
	began, order := time.Now(), rand.New(rand.NewPCG(*faultSeed, 0))
	for i := range max(*faultCount, len(kinds)) {
		if i%len(kinds) == 0 {
			order.Shuffle(len(kinds), func(a, b int) { kinds[a], kinds[b] = kinds[b], kinds[a] })
		}
		in.Rand = rand.New(rand.NewPCG(*faultSeed, uint64(i+1)))
		time.Sleep(in.upTo(time.Second))
		r.mend(func(due repair) bool { return time.Now().After(due.due) })
		t.Logf("%4.0fs fault %d: %s", time.Since(began).Seconds(), i+1, kinds[i%len(kinds)]())
	}
	r.mend(func(repair) bool { return true })
	work.awaitRecovery()
	stop()
	work.Wait()
	verify(r, work)
}

// injector breaks a rig. Each fault returns its own description.
type injector struct {
	*rig
	*rand.Rand

	// long allows faults that outlast every timeout and lease, and waits longer for a rare commit.
	long bool
	// aimed counts the faults at commits, which take the kinds in turn.
	aimed int
}

// commitKinds names a query from each kind of transaction that must not land in part or twice.
var commitKinds = []string{
	"TakeCommits" + alone,   // small writes
	"TakeCommits",           // any other change of an archive's segments
	"PublishUpload",         // a staged import
	"AddRawChunk",           // datapoints
	"AdvanceCoverage",       // a rollup's buckets
	"FinishColdFile",        // retention, once its file is written
	"SetPendingArchiveFile", // archivation, before its file is written
	"DeleteRawChunks",       // archivation, after
	"DrainTableLog",         // the news of a followed table
	"RetireFromColdFiles",   // a restore
	"ForgetEntities",        // an erasure, before its files are written again
	"Redefine",              // a changed rollup
}

func (in *injector) kinds() []func() string {
	return []func() string{
		func() string { return in.kill(oneOf(in.Rand, in.servers)) },
		func() string { return in.kill(oneOf(in.Rand, in.workers)) },
		func() string { return in.pause(oneOf(in.Rand, in.nodes())) },
		in.breakPostgres,
		in.breakTemporal,
		func() string { return in.breakDirectory(in.coldDir) },
		func() string { return in.breakDirectory(in.logDir) },
		in.atCommit(func(*node) (fate, string) { return fate{cut: true}, "cut the connection before it" }),
		in.atCommit(func(*node) (fate, string) { return fate{cut: true, arrives: true}, "cut the connection after it" }),
		in.atCommit(func(*node) (fate, string) {
			return fate{cut: true, arrives: true, delay: in.upTo(3 * time.Second)}, "cut the connection and deliver it late"
		}),
		in.atCommit(func(n *node) (fate, string) {
			n.kill()
			return fate{cut: true, arrives: in.IntN(2) == 0}, "kill -9 " + n.name
		}),
		in.atCommit(func(n *node) (fate, string) {
			pause := in.outage()
			in.pauseNode(n, pause)
			return fate{arrives: true, delay: pause}, fmt.Sprintf("pause %s for %s with its locks", n.name, pause)
		}),
	}
}

func oneOf[T any](random *rand.Rand, choices []T) T { return choices[random.IntN(len(choices))] }

func (in *injector) upTo(most time.Duration) time.Duration {
	return time.Duration(in.Int64N(int64(most))).Round(time.Millisecond)
}

func (in *injector) outage() time.Duration {
	if in.long && in.IntN(6) == 0 {
		return 40 * time.Second
	}
	return in.upTo(3 * time.Second)
}

func (in *injector) kill(n *node) string {
	in.restartNode(n)
	return "kill -9 " + n.name
}

func (in *injector) pause(n *node) string {
	pause := in.outage()
	in.pauseNode(n, pause)
	return fmt.Sprintf("pause %s for %s", n.name, pause)
}

func (in *injector) breakPostgres() string {
	// The first is an orderly shutdown. After the others it recovers from its log.
	signal := oneOf(in.Rand, []syscall.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGKILL})
	// An orderly shutdown would wait for a session that is sending to a paused process.
	in.mend(func(repair) bool { return signal == syscall.SIGINT })
	in.restartPostgres(signal, in.upTo(time.Second))
	return fmt.Sprintf("restart PostgreSQL (%s)", signal)
}

func (in *injector) breakTemporal() string {
	how := oneOf(in.Rand, []string{"restart Temporal", "kill -9 Temporal", "kill -9 Temporal and lose its state"})
	if how == "restart Temporal" {
		in.temporal.stop()
	} else {
		in.temporal.kill()
	}
	if how == "kill -9 Temporal and lose its state" {
		in.temporalDir = in.t.TempDir()
	}
	in.startTemporal()
	return how
}

func (in *injector) breakDirectory(dir string) string {
	while := in.upTo(6 * time.Second)
	if in.IntN(2) == 0 {
		in.protect(dir, while)
		return fmt.Sprintf("make %s read-only for %s", dir, while)
	}
	in.unmount(dir, while)
	return fmt.Sprintf("unmount %s for %s", dir, while)
}

// atCommit makes a fault that strikes a process while its COMMIT is on the way. It aims
// at one kind of transaction, and takes any if that kind does not come.
func (in *injector) atCommit(strike func(*node) (fate, string)) func() string {
	return func() string {
		query, patience := commitKinds[in.aimed%len(commitKinds)], time.Second
		if in.aimed++; in.long {
			patience *= 8
		}
		name, decide := in.proxy.catch(query, patience)
		for decide == nil {
			in.mend(func(due repair) bool { return time.Now().After(due.due) })
			query = "any query"
			name, decide = in.proxy.catch("", patience)
		}
		n := in.nodes()[slices.IndexFunc(in.nodes(), func(n *node) bool { return n.name == name })]
		in.mend(func(due repair) bool { return due.subject == name })
		in.requireAlive(n)
		outcome, what := strike(n)
		if decide <- outcome; n.ended() {
			in.startNode(n)
		}
		return fmt.Sprintf("at the commit after %s, %s", query, what)
	}
}
