package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/testkit"
)

func (k *tenant) applyExample(t *testing.T, name string) {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("..", "examples", name))
	require.NoError(t, err)
	k.run("apply", "-f", path)
}

func TestPrometheusUnderAPolicy(t *testing.T) {
	t.Parallel()
	prometheus := testkit.Program(t, "prometheus")
	k := newTenant(t)
	k.applyExample(t, "prometheus")
	var scrapes atomic.Int64
	target := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		// The counter starts again with every fourth scrape, and vanishes after ten.
		if n := scrapes.Add(1); n <= 10 {
			fmt.Fprintf(w, "requests_total %d\n", 3+n%4*10)
		}
	}))
	defer target.Close()
	config := k.file("prometheus.yml", fmt.Sprintf(`
scrape_configs:
  - {job_name: shop, scrape_interval: 500ms, static_configs: [{targets: [%q]}]}
remote_write:
  - {url: %s/api/v1/write, queue_config: {batch_send_deadline: 200ms}}
`, target.Listener.Addr(), k.url))
	launch(t, k.command(context.WithoutCancel(t.Context()), prometheus, "--config.file", config, "--storage.tsdb.path", "data", "--web.listen-address", "127.0.0.1:0"))
	testkit.Eventually(t, "the last sample", func() bool {
		return scrapes.Load() > 10 && k.try("status", "requests_total").status == 0 && strings.HasSuffix(k.rows("requests_total"), ",null\n")
	})

	var samples []float64
	for line := range strings.Lines(k.rows("requests_total")) {
		if value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, ",")+1:]), 64); err == nil {
			samples = append(samples, value)
		}
	}
	increase := 0.0
	for i, value := range samples[1:] {
		if increase += value; value >= samples[i] {
			increase -= samples[i]
		}
	}
	require.Positive(t, increase)
	require.InDelta(t, increase, k.total("", "value_increase", "requests_total_1h"), 1e-6)
	require.Positive(t, k.total("", "value_max", "up_1h"))
	require.Regexp(t, `\*_total, \*_count, \*_sum, \*_bucket +1 +2 `, k.run("status"))
}

func TestALateFieldIsRolledUpBeforeItExpires(t *testing.T) {
	t.Parallel()
	k := newTenant(t)
	k.applyExample(t, "telegraf")
	old := time.Now().AddDate(0, 0, -20).Truncate(time.Hour).Unix()
	write := func(lines string, args ...any) {
		answer := k.request(http.MethodPost, "/write?precision=s", fmt.Sprintf(lines, args...))
		require.Equal(t, http.StatusNoContent, answer.status, answer.body)
	}
	write("cpu,host=a idle=90 %d\nnet,host=a bytes=100i %[1]d\nnet,host=a bytes=130i %d\nnet,host=a bytes=5i %d", old, old+10, old+20)
	k.run("sync")
	write("cpu,host=a idle=70,steal=4 %d", old+10)
	k.run("job", "run", "retention")
	k.run("sync")
	k.run("job", "run", "retention")
	require.Empty(t, k.rows("cpu"))
	require.InDelta(t, 80, k.total("", "idle_avg", "cpu_1h"), 0)
	require.InDelta(t, 4, k.total("", "steal_max", "cpu_1h"), 0)
	require.InDelta(t, 35, k.total("", "bytes_increase", "net_1h"), 1e-9)

	require.NotContains(t, k.run("status"), "cpu_5m")
	require.Contains(t, k.run("status", "cpu_5m"), "policy")
	page := func(path string) string { return k.request(http.MethodGet, path, "", "Accept: text/html").body }
	overview := page("/")
	require.Contains(t, overview, "2 archives, 4 rollups")
	require.Contains(t, overview, `data-key="net, diskio"`)
	require.NotContains(t, overview, "cpu_5m")
	require.Contains(t, page("/?q=cpu"), "cpu_5m")
}

// Such requests are read into one set. Each must still get its own answer, and a bad one must cost the others nothing.
func TestRequestsThatScatterOverManyNamesKeepTheirOwnAnswers(t *testing.T) {
	t.Parallel()
	const names, senders, rounds = 40, 8, 6
	k := newTenant(t)
	k.apply("{archives: {old: {columns: {v: number}, retention: 30d}}, rollups: {old_1h: {source: old, bucket: 1h, aggregations: {v: [sum]}}}}")
	require.Equal(t, http.StatusNoContent, k.request(http.MethodPost, "/write?precision=s", "old v=1 1704067200").status)
	k.run("sync")
	k.run("job", "run", "retention")

	start := time.Now().Add(-time.Hour).Unix()
	var stored atomic.Int64
	var sending sync.WaitGroup
	for sender := range senders {
		sending.Go(func() {
			for round := range rounds {
				var lines strings.Builder
				for name := range names {
					fmt.Fprintf(&lines, "m%d,host=h%d v=%d %d\n", name, sender, sender+1, start+int64(round))
				}
				extra, status, says := "", http.StatusNoContent, ""
				switch {
				case sender == 1:
					extra, status, says = `m0,host=other v="text"`, http.StatusBadRequest, "partial write: line 41: field type conflict"
				case sender == 2 && round == 3:
					extra, status, says = "old v=5 1704067201", http.StatusBadRequest, "partial write: points beyond retention policy"
				case sender == 3 && round == 4:
					lines.Reset()
					extra, status, says = "nonsense", http.StatusBadRequest, "unable to parse"
				}
				answer := k.request(http.MethodPost, "/write?precision=s", lines.String()+extra)
				assert.Equal(t, status, answer.status, answer.body)
				if assert.Contains(t, answer.body, says); lines.Len() > 0 {
					stored.Add(int64(sender + 1))
				}
			}
		})
	}
	sending.Wait()
	for _, name := range []string{"m0", "m39"} {
		require.InDelta(t, stored.Load(), k.total("", "v", name), 0)
		require.InDelta(t, rounds*senders, k.total("", "v", name, "--where", "host=h7"), 0)
	}
	require.Empty(t, k.rows("old"))
}

func TestHundredsOfGovernedRollupsAreOneLineAndThreeMetrics(t *testing.T) {
	t.Parallel()
	k := newTenant(t)
	k.apply(`policies: [{match: "m*", levels: {5m: forever, 1h: forever}, aggregations: {v: [sum]}}]`)
	var lines strings.Builder
	for name := range 170 {
		fmt.Fprintf(&lines, "m%d v=1\n", name)
	}
	require.Equal(t, http.StatusNoContent, k.request(http.MethodPost, "/write", lines.String()+"own v=1").status)
	line := regexp.MustCompile(`(?m)^m\* +170 +340 .* 170 `)
	testkit.Eventually(t, "the policy's line", func() bool { return line.MatchString(k.run("status")) })

	// What is named, or not governed, is never from an earlier survey.
	require.Equal(t, http.StatusNoContent, k.request(http.MethodPost, "/write", "m7,host=b v=1\nown,host=b v=1").status)
	require.Regexp(t, `(?m)^own .* 2 `, k.run("status"))
	require.Contains(t, k.request(http.MethodGet, "/v1/status?name=m7", "").body, `"rows":2,`)
	metrics := k.request(http.MethodGet, "/metrics", "").body
	require.Contains(t, metrics, `kalends_policy_rollups_failed{policy="m*"} 0`)
	require.NotContains(t, metrics, "m7_5m")
}
