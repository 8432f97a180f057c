package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// features time kalends against itself. Each prints its own lines.
var features = map[string]func(*bench, context.Context) error{
	"carry":      (*bench).timeCarry,
	"change":     (*bench).timeChange,
	"history":    (*bench).timePassByHistory,
	"compaction": (*bench).timeCompaction,
	"influx":     (*bench).timeLineProtocol,
	"policies":   (*bench).timePolicies,
	"prometheus": (*bench).timeRemoteWrite,
	"rollups":    (*bench).timeManyRollups,
}

func featureNames() []string { return slices.Sorted(maps.Keys(features)) }

func (b *bench) timeFeatures(ctx context.Context) error {
	names := strings.Split(b.features, ",")
	if b.features == "all" {
		names = featureNames()
	}
	for _, name := range names {
		if features[name] == nil {
			return fmt.Errorf("no feature %q; there are %s", name, strings.Join(featureNames(), ", "))
		}
		if err := features[name](b, ctx); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// with runs work on a new kalends that has imported a workload, unless that has no steps.
func (b *bench) with(ctx context.Context, config string, w workload, work func(*kalends) error) error {
	k, err := b.startKalends(ctx, config)
	if err != nil {
		return err
	}
	if w.steps > 0 {
		var f file
		if f, err = w.write(filepath.Join(b.dir, "meters.csv")); err == nil {
			err = k.load(ctx, f)
		}
	}
	if err == nil {
		err = work(k)
	}
	return errors.Join(err, k.close())
}

var carryAndCounter = map[string]string{"power": ", twavg", "energy": ", increase"}

// endingAt moves a workload so that it ends at the start of the minute of a time.
func (w workload) endingAt(t time.Time) workload {
	w.start = w.start.Add(t.Truncate(time.Minute).Sub(w.end()))
	return w
}

// timeCarry builds the ladder with and without twavg and increase. Where the readings stopped
// long ago, each meter's last value is carried for 35 days, which makes many more rows than they do.
func (b *bench) timeCarry(ctx context.Context) error {
	for _, w := range []workload{b.endingAt(time.Now()), b.workload} {
		var seconds [2]float64
		for i, more := range []map[string]string{nil, carryAndCounter} {
			var runs []float64
			for range b.runs {
				err := b.with(ctx, ladderConfig(w, more, ""), w, func(k *kalends) error {
					took, err := timed(func() error { return k.ladder(ctx) })
					runs = append(runs, took)
					return err
				})
				if err != nil {
					return err
				}
			}
			seconds[i] = median(runs)
		}
		fmt.Printf("ladder over readings that end on %s: %.2f s, and %.2f s with twavg and increase (%.2fx)\n",
			w.end().Format(time.DateOnly), seconds[0], seconds[1], seconds[1]/seconds[0])
	}
	return nil
}

// timeChange adds p99 to the finished ladder, beside building the ladder with it from nothing.
func (b *bench) timeChange(ctx context.Context) error {
	wanted := ladderConfig(b.workload, map[string]string{"power": ", p99"}, "")
	plain := ladderConfig(b.workload, nil, "")
	archiveAlone, _, _ := strings.Cut(plain, "rollups:")
	times := map[string][]float64{}
	for range b.runs {
		for _, before := range []string{archiveAlone, plain} {
			err := b.with(ctx, before, b.workload, func(k *kalends) error {
				if err := k.ladder(ctx); err != nil {
					return err
				}
				took, err := timed(func() error { return errors.Join(k.apply(ctx, wanted), k.ladder(ctx)) })
				times[before] = append(times[before], took)
				return err
			})
			if err != nil {
				return err
			}
		}
	}
	built, changed := times[archiveAlone], times[plain]
	fmt.Printf("ladder with p99: %.2f s from nothing, and %.2f s to add it (%.2fx)\n", median(built), median(changed), median(changed)/median(built))
	return nil
}

// timePassByHistory times one minute's readings to the top of a ladder that carries and counts.
func (b *bench) timePassByHistory(ctx context.Context) error {
	const minutes = 21
	for _, days := range []int{1, 365} {
		w := b.workload
		w.entities, w.interval, w.steps = 20, time.Minute, days*24*60
		w = w.endingAt(time.Now().Add(-(minutes + 10) * time.Minute))
		more := w
		more.start, more.steps = w.end(), minutes
		err := b.with(ctx, ladderConfig(w, carryAndCounter, ""), w, func(k *kalends) (err error) {
			var times []float64
			for _, lines := range more.batches(w.entities) {
				seconds, err := timed(func() error { return errors.Join(k.insert(ctx, lines), k.ladder(ctx)) })
				if times = append(times, seconds); err != nil {
					return err
				}
			}
			fmt.Printf("a minute of %d meters, written and synced, after %d days of history: %s\n", w.entities, days, ladder.spell(median(times)))
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// timeCompaction compares a day of steady writes with the same rows in one file.
func (b *bench) timeCompaction(ctx context.Context) error {
	day := b.next(500, 8640)
	config := "archives: {meters: {columns: {" + b.each("%s: number") + "}}}"
	var bytes [2]float64
	measure := func(k *kalends, into *float64) error {
		return k.QueryRow(ctx, "SELECT sum(pg_column_size(s.*)) FROM kalends.segments s").Scan(into)
	}
	if err := b.with(ctx, config, day, func(k *kalends) error { return measure(k, &bytes[0]) }); err != nil {
		return err
	}
	return b.with(ctx, config, workload{}, func(k *kalends) error {
		requests := day.batches(day.entities)
		writing, err := timed(func() error {
			return inParallel(1, len(requests), func(i int) error { return k.insert(ctx, requests[i]) })
		})
		if err != nil {
			return err
		}
		if err := k.run(ctx, "job", "run", "compaction"); err != nil {
			return err
		}
		err = measure(k, &bytes[1])
		fmt.Printf("%d writes of %d rows in %.1f s: %s after compaction, and %s from one import (%.2fx)\n",
			len(requests), day.entities, writing, size.spell(bytes[1]), size.spell(bytes[0]), bytes[1]/bytes[0])
		return err
	})
}

// timeManyRollups times 1,000 rollups of one archive at work and at rest.
func (b *bench) timeManyRollups(ctx context.Context) error {
	config := "archives: {meters: {columns: {" + b.each("%s: number") + "}}}\nrollups:\n"
	for i := range 1000 {
		config += fmt.Sprintf("  r%d: {source: meters, bucket: %dm, aggregations: {power: [avg, max]}}\n", i, i+1)
	}
	w := b.workload
	w.entities, w.steps = 10, 1000
	return b.with(ctx, config, w, func(k *kalends) error {
		syncing, err := timed(func() error { return k.ladder(ctx) })
		if err != nil {
			return err
		}
		const settling, resting = 30 * time.Second, 45 * time.Second
		var passes [2]int
		var cpu [2]float64
		for i, wait := range []time.Duration{settling, resting} {
			time.Sleep(wait)
			var metrics strings.Builder
			err = errors.Join(err, k.call(ctx, http.MethodGet, "/metrics", "", &metrics),
				k.QueryRow(ctx, "SELECT count(*) FROM kalends.runs WHERE pipeline LIKE 'r%' AND pipeline <> 'retention'").Scan(&passes[i]))
			_, rest, _ := strings.Cut(metrics.String(), "\nprocess_cpu_seconds_total ")
			value, _, _ := strings.Cut(rest, "\n")
			seconds, unread := strconv.ParseFloat(value, 64)
			cpu[i], err = seconds, errors.Join(err, unread)
		}
		fmt.Printf("1,000 rollups: synced in %.1f s; at rest, %d passes in %s, and %.1f %% of a core with Temporal\n",
			syncing, passes[1]-passes[0], resting, 100*(cpu[1]-cpu[0])/resting.Seconds())
		return err
	})
}

// post sends bodies from some clients, and returns how long that took.
func (k *kalends) post(ctx context.Context, clients int, path string, bodies []string, headers ...string) (float64, error) {
	return timed(func() error {
		return inParallel(clients, len(bodies), func(i int) error { return k.call(ctx, http.MethodPost, path, bodies[i], io.Discard, headers...) })
	})
}
