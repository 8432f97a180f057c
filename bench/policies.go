package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/klauspost/compress/snappy"
	"golang.org/x/sync/errgroup"
)

const policy = `
policies:
  - {match: "*_total", retention: 14d, lag: 10s, levels: {1m: 90d, 5m: forever}, aggregations: {"*": [increase]}}
  - {match: "*", retention: 14d, lag: 10s, levels: {1m: 90d, 5m: forever}, aggregations: {"*": [avg, min, max]}}
`

// fleet is what one Prometheus scrapes: every host has every metric, and every second metric is a counter.
type fleet struct{ names, hosts, rate int }

const samplesPerSend, shards = 2000, 50

// request returns the i-th of those that follow a start.
func (f fleet) request(i int, start time.Time) string {
	var request []byte
	for sample := i * samplesPerSend; sample < (i+1)*samplesPerSend; sample++ {
		name, host, scrape := sample%f.names, sample/f.names%f.hosts, sample/f.names/f.hosts
		metric, value := fmt.Sprint("metric_", name), float64((sample*7919+scrape)%1000)/10
		if name%2 == 0 {
			metric, value = metric+"_total", float64(scrape*(name%97+host%13))
		}
		at := start.Add(time.Duration(sample/f.names*f.names) * time.Second / time.Duration(f.rate))
		request = appendSeries(request, metric, fmt.Sprint("host-", host, ":9100"), value, at)
	}
	return string(snappy.Encode(nil, request))
}

// send offers samples at the fleet's rate, as Prometheus does: shards that each wait for their answer,
// and send again after a 503. It returns how late the latest request was answered.
func (f fleet) send(ctx context.Context, k *kalends, length time.Duration) (time.Duration, error) {
	began, late := time.Now(), make([]time.Duration, f.rate*int(length.Seconds())/samplesPerSend)
	err := inParallel(shards, len(late), func(i int) error {
		due := began.Add(length * time.Duration(i+1) / time.Duration(len(late)))
		time.Sleep(time.Until(due))
		for body := f.request(i, began); ; time.Sleep(time.Second) {
			err := k.call(ctx, http.MethodPost, "/api/v1/write", body, io.Discard, "Content-Encoding: snappy", "Content-Type: application/x-protobuf")
			if late[i] = time.Since(due); !errors.Is(err, errOverloaded) {
				return err
			}
		}
	})
	return slices.Max(late), err
}

// watched is what a person who looks at a busy server sees.
type watched struct {
	late             time.Duration
	behind           map[string]float64
	status, overview []float64
	memory           float64
}

// behindDue has, for each bucket size, the seconds for which the oldest bucket that any rollup lacks has been due.
const behindDue = `SELECT bucket, extract(epoch FROM now() - min(greatest(watermark, date_bin(bucket::interval, $1, 'epoch')) + bucket::interval + lag))::float8
	FROM kalends.rollups GROUP BY bucket`

func (f fleet) watch(ctx context.Context, k *kalends, length time.Duration) (w watched, err error) {
	w.behind = map[string]float64{}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		w.late, err = f.send(ctx, k, length)
		return err
	})
	group.Go(func() error {
		for began := time.Now(); time.Since(began) < length; time.Sleep(time.Second) {
			rows, _ := k.Query(ctx, behindDue, began)
			var bucket string
			var seconds float64
			if _, err := pgx.ForEachRow(rows, []any{&bucket, &seconds}, func() error {
				w.behind[bucket] = max(w.behind[bucket], seconds)
				return nil
			}); err != nil {
				return err
			}
		}
		return nil
	})
	group.Go(func() error {
		for began := time.Now(); time.Since(began) < length; time.Sleep(7 * time.Second) {
			for path, times := range map[string]*[]float64{"/v1/status": &w.status, "/": &w.overview} {
				seconds, err := timed(func() error { return k.call(ctx, http.MethodGet, path, "", io.Discard, "Accept: text/html") })
				if *times = append(*times, seconds); err != nil {
					return err
				}
			}
		}
		return nil
	})
	err = group.Wait()
	w.memory = k.peakMemory()
	return w, err
}

// timePolicies sends 100,000 samples a second under 3,000 names that are new to the server, and before that a trickle under five.
func (b *bench) timePolicies(ctx context.Context) error {
	for _, run := range []struct {
		fleet
		length time.Duration
	}{{fleet{5, 400, 2000}, 30 * time.Second}, {fleet{3000, b.hosts, 100_000}, b.length}} {
		err := b.with(ctx, policy, workload{}, func(k *kalends) error {
			w, err := run.watch(ctx, k, run.length)
			if err != nil {
				return err
			}
			fmt.Printf("%d names of %d series each, %d samples a second for %s: writes at most %.1f s late, 1m and 5m at most %.1f s and %.1f s behind due, in %s; status %s, Overview %s\n",
				run.names, run.hosts, run.rate, run.length, w.late.Seconds(), w.behind["1m"], w.behind["5m"], size.spell(w.memory), ladder.spell(median(w.status)), ladder.spell(median(w.overview)))
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
