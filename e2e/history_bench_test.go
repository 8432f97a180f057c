package e2e

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

// The jobs run only when the benchmark says so.
const benchmarkHosts = `
entity_types:
  host:
    entity: {id: host, name: Host, id_data_type: ipv4, snapshot: true}
    attribs:
      ports: {name: Ports, type: observations, data_type: int, multi_value: true, history_params: {max_age: 7d, post_validity: 1h}}
snapshots: {creation_rate: {year: 2099}}
`

// BenchmarkHistory sends each entity a datapoint twice, in random order: once to create it, and once to a
// history that aggregation has been over. Then it times the passes over 1,000 touched entities, through
// the command line and Temporal. Run it with -benchtime 1x.
func BenchmarkHistory(b *testing.B) {
	for _, entities := range []int{10_000, 100_000, 1_000_000} {
		b.Run(fmt.Sprint("entities=", entities), func(b *testing.B) {
			for b.Loop() {
				benchmarkHistory(b, entities)
			}
		})
	}
}

func benchmarkHistory(b *testing.B, entities int) {
	k := newTenant(b)
	k.apply(benchmarkHosts)
	random, now := rand.New(rand.NewPCG(1, 2)), time.Now().UTC()
	perSecond := func(unit string, work func()) { b.ReportMetric(float64(entities)/timed(work).Seconds(), unit+"/s") }

	for i, phase := range []string{"new", "known"} {
		bodies := jsonBatches(random.Perm(entities), now.Add(time.Duration(i)*time.Minute))
		perSecond(phase+"-datapoints", func() { postBatches(k, bodies) })
		perSecond(phase+"-aggregated", func() { k.run("job", "run", "aggregation") })
	}
	perSecond("snapshots", func() { k.run("job", "run", "snapshots") })

	passes := map[string][]time.Duration{}
	for range 5 {
		touched := random.Perm(entities)[:1000]
		for _, pass := range []struct {
			job, report string
			at          time.Time
		}{{"aggregation", "Merged 1,000 ", now}, {"cleaning", "Removed 1,000 ", now.AddDate(0, -1, 0)}} {
			postBatches(k, jsonBatches(touched, pass.at))
			passes[pass.job] = append(passes[pass.job], timed(func() { require.Contains(b, k.run("job", "run", pass.job), pass.report) }))
		}
		k.run("job", "run", "aggregation")
	}
	for job, times := range passes {
		slices.Sort(times)
		b.ReportMetric(float64(times[len(times)/2].Microseconds())/1000, job+"-of-1000-ms")
	}
	reportPeakMemory(b, k.server)

	var rows bytes.Buffer
	for _, entity := range random.Perm(entities) {
		fmt.Fprintf(&rows, "host\t%s\tports\t22\t%s\t%[2]s\t1\tscanner\n", hostAddress(entity), now.Format(time.RFC3339))
	}
	connection, err := k.pool().Acquire(b.Context())
	require.NoError(b, err)
	defer connection.Release()
	_, err = connection.Exec(b.Context(), "CREATE TABLE plain (type text, id text, attr text, v json, t1 timestamptz, t2 timestamptz, c float8, src text)")
	require.NoError(b, err)
	perSecond("plain-COPY-rows", func() { _, err = connection.Conn().PgConn().CopyFrom(b.Context(), &rows, "COPY plain FROM STDIN") })
	require.NoError(b, err)
}

func timed(work func()) time.Duration {
	start := time.Now()
	work()
	return time.Since(start)
}

func hostAddress(entity int) string {
	return fmt.Sprintf("10.%d.%d.%d", entity>>16, entity>>8&255, entity&255)
}

func jsonBatches(entities []int, at time.Time) []string {
	var bodies []string
	for batch := range slices.Chunk(entities, 1000) {
		items := make([]string, len(batch))
		for i, entity := range batch {
			items[i] = fmt.Sprintf(`{"type":"host","id":%q,"attr":"ports","v":22,"t1":%q,"t2":%[2]q,"src":"scanner"}`, hostAddress(entity), at.Format(time.RFC3339))
		}
		bodies = append(bodies, "["+strings.Join(items, ",")+"]")
	}
	return bodies
}

func postBatches(k *tenant, bodies []string) {
	const senders = 4
	var group errgroup.Group
	group.SetLimit(senders)
	for _, body := range bodies {
		group.Go(func() error {
			if answer := k.request(http.MethodPost, "/datapoints", body); answer.status != http.StatusOK {
				return fmt.Errorf("status %d: %s", answer.status, answer.body)
			}
			return nil
		})
	}
	require.NoError(k.t, group.Wait())
}

// reportPeakMemory reports nothing where there is no /proc.
func reportPeakMemory(b *testing.B, server *process) {
	if peak := server.peakMemory(); peak > 0 {
		b.ReportMetric(float64(peak), "server-peak-MiB")
	}
}
