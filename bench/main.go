// Bench times kalends as users meet it, through its command line, HTTP and Temporal with fsync on,
// beside plain PostgreSQL, TimescaleDB and DuckDB. docs/performance.md has the method and the results.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/kalends/kalends/internal/process/devstack/localpg"
)

// bench is one call of the command.
type bench struct {
	workload
	dir, binary, server, duckdb  string
	timescale, plain, basic      bool
	runs, chains, senders, batch int
	events, keys, hosts          int
	length                       time.Duration
	parts                        string
	features                     string
}

func main() {
	log.SetFlags(0)
	b := bench{workload: workload{start: time.Date(2025, 3, 1, 0, 0, 0, 0, time.UTC)}}
	flag.IntVar(&b.entities, "entities", 500, "number of meters")
	flag.IntVar(&b.steps, "steps", 17280, "readings for each meter")
	flag.IntVar(&b.columns, "columns", 4, "values in each reading")
	flag.DurationVar(&b.interval, "interval", 10*time.Second, "time between readings")
	flag.BoolVar(&b.jitter, "jitter", false, "delay each reading by up to 999 ms")
	flag.BoolVar(&b.floats, "floats", false, "write full-precision doubles instead of rounded readings")
	flag.BoolVar(&b.grouped, "grouped", false, "group the ladder by the last digit of the meter, and add a cost at two rates")
	flag.StringVar(&b.order, "order", "time", "order of the file's rows: time, entity or shuffled")
	flag.Uint64Var(&b.seed, "seed", 1, "random seed")
	flag.IntVar(&b.runs, "runs", 1, "runs to take the median of")
	flag.IntVar(&b.chains, "chains", 230, "number of small chains")
	flag.IntVar(&b.events, "events", 5_000_000, "rows in the table of events")
	flag.IntVar(&b.keys, "keys", 1000, "pairs of customer and endpoint in the table of events")
	flag.IntVar(&b.hosts, "hosts", 100, "series of each metric under a policy")
	flag.DurationVar(&b.length, "length", 10*time.Minute, "time for which they are sent")
	flag.StringVar(&b.parts, "parts", "ladder,chains,events", "the workloads to run")
	flag.IntVar(&b.senders, "senders", 500, "number of meters in the steady writes")
	flag.IntVar(&b.batch, "batch", 500, "rows in each steady write")
	flag.BoolVar(&b.basic, "basic", false, "only load and build the ladder")
	flag.BoolVar(&b.plain, "plain", true, "run plain PostgreSQL too")
	flag.StringVar(&b.server, "timescaledb", "", "`URL` of a superuser on a server that has TimescaleDB; all contenders then use that server")
	flag.StringVar(&b.duckdb, "duckdb", "", "`path` of DuckDB's command line, to run it too")
	flag.StringVar(&b.binary, "kalends", "", "`path` of the binary (default: build this checkout)")
	flag.StringVar(&b.features, "features", "", "instead of the peers, time kalends alone at these: all, or some of "+strings.Join(featureNames(), ","))
	flag.Parse()
	if !slices.Contains([]string{"time", "entity", "shuffled"}, b.order) || min(b.entities, b.steps, b.columns, b.runs, b.senders, b.batch, b.chains, b.events, b.keys) < 1 || b.interval < 2*time.Second {
		flag.Usage()
		os.Exit(2)
	}
	if b.timescale = b.server != ""; b.end().After(time.Now().AddDate(0, -2, 0)) {
		b.start = time.Now().AddDate(0, -2, 0).Add(b.start.Sub(b.end())).UTC().Truncate(24 * time.Hour)
	}
	if err := b.run(); err != nil {
		log.Fatal(err)
	}
}

func (b *bench) run() (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if b.dir, err = os.MkdirTemp("", "kalends-bench"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	if b.binary == "" {
		b.binary = filepath.Join(b.dir, "kalends")
		log.Print("building kalends")
		if _, err := output(exec.CommandContext(ctx, "go", "build", "-o", b.binary, "github.com/kalends/kalends")); err != nil {
			return err
		}
	}
	if b.server == "" {
		server, err := localpg.Start(ctx, localpg.Options{
			Dir: filepath.Join(b.dir, "postgres"), Settings: []string{"shared_buffers=4GB", "work_mem=512MB", "max_wal_size=16GB", "max_connections=200"},
		})
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, server.Stop()) }()
		b.server = server.URL("postgres")
	}
	if b.features != "" {
		return b.timeFeatures(ctx)
	}
	return b.compare(ctx)
}

// output runs a program, and puts what it said into the error if it fails.
func output(cmd *exec.Cmd) ([]byte, error) {
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s: %w: %s", strings.Join(cmd.Args, " "), err, exit.Stderr)
	}
	return out, err
}

func timed(work func() error) (float64, error) {
	start := time.Now()
	err := work()
	return time.Since(start).Seconds(), err
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// typical is the median time of some calls, of fewer if they are slow.
func typical(work func() error) (float64, error) {
	var times []float64
	for start := time.Now(); len(times) < 3 || len(times) < 31 && time.Since(start) < time.Second; {
		seconds, err := timed(work)
		if err != nil {
			return 0, err
		}
		times = append(times, seconds)
	}
	return median(times), nil
}
