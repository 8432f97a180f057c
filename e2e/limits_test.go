package e2e

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/api"
	"github.com/kalends/kalends/internal/config"
	"github.com/kalends/kalends/internal/ops"
	"github.com/kalends/kalends/internal/testkit"
)

const limitsConfig = `
archives:
  m: {columns: {v: number}}
entity_types:
  host:
    entity: {id: host, name: Host, snapshot: false}
    attribs:
      facts: {name: Facts, type: plain, data_type: json}
`

// refusalMemory is the most that a server may hold, in MiB, while it refuses a request.
const refusalMemory = 640

// bomb is gzip of a head and then a GiB of one text.
func bomb(head, text string) string {
	member := func(plain string) string {
		var zipped bytes.Buffer
		w := gzip.NewWriter(&zipped)
		_, _ = io.WriteString(w, plain) // a buffer cannot fail
		_ = w.Close()
		return zipped.String()
	}
	return member(head) + strings.Repeat(member(strings.Repeat(text, 1<<20/len(text))), 1<<10)
}

// numbered repeats a format with the numbers below n.
func numbered(format string, n int) string {
	var text []byte
	for i := range n {
		text = fmt.Appendf(text, format, i)
	}
	return string(text)
}

func applyBody(yaml string) string {
	body, _ := json.Marshal(ops.Application{Files: []config.File{{Name: "kalends.yml", Content: []byte(yaml)}}}) // bytes always marshal
	return string(body)
}

func TestInputPastALimitIsRefusedInLittleMemory(t *testing.T) {
	t.Parallel()
	k := newIdleTenant(t)
	k.serve("--no-worker")
	k.apply(limitsConfig)
	k.run("import", "m", k.file("m.csv", "time,v\n2024-01-01,1\n"))
	const (
		rows    = "POST /v1/archives/m/rows"
		gzipped = "Content-Encoding: gzip"
		asJSON  = "Content-Type: application/json"
		point   = `{"type":"host","id":"a","attr":"facts","v":%s}`
		rollup  = "rollups: {r: {source: m, bucket: 1h, aggregations: {v: [sum]}, computed: {%s}}}"
	)
	apply, repeat := "POST "+api.ApplyRoute.Path, strings.Repeat
	aliases, doubling := "x-0: &a0 [x, x]\n", "c0: v_sum"
	for i := range 40 {
		aliases += fmt.Sprintf("x-%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
		doubling += fmt.Sprintf(", c%d: c%d + c%[2]d", i+1, i)
	}
	for _, c := range []struct{ what, route, header, body, says string }{
		{"a body of lines", "POST /write", "", repeat("m v=1 1\n", 9<<20), "64 MiB"},
		{"lines after gzip", "POST /write", gzipped, bomb("", "m v=1 1\n"), "64 MiB"},
		{"a line", "POST /write", "", `m t="` + repeat("x", 5<<20) + `"`, "4 MiB"},
		{"tags", "POST /write", "", "m" + numbered(",t%d=x", 300_000) + " v=1", "256"},
		{"fields", "POST /write", "", "m v=1" + numbered(",f%d=1", 300_000), "4000 fields"},
		{"series", "POST /write", "", numbered("m,t=%d v=1\n", 600_000), "series"},
		{"measurements", "POST /write", "", numbered("m%d v=1\n", 600_000), "archives"},
		{"samples after snappy", "POST /api/v1/write", "", "\xff\xff\xff\xff\x07", "64 MiB"},
		{"a file after gzip", rows, "", bomb("time,v\n2024-01-02,1\n", "2024-01-02,"+repeat("0", 1011)+"1\n"), "200 times"},
		{"a CSV row", rows, "", bomb("time,v\n2024-01-02,1\n", "x"), "4 MiB"},
		{"an open quote", rows, "", bomb("time,v\n2024-01-02,1\n2024-01-03,\"", "x\n"), "4 MiB"},
		{"a JSON row", rows, "", bomb(`{"time":"2024-01-02","v":1}`+"\n"+`{"v":"`, "x"), "4 MiB"},
		{"a file's columns", rows, "", "time" + numbered(",c%d", 50_000) + "\n2024-01-02" + repeat(",1", 50_000), "columns"},
		{"an archive's columns", "POST /v1/archives/wide/rows?create", "", "time" + numbered(",c%d", 1001) + "\n2024-01-02T00:00:00Z" + repeat(",1", 1001), "columns"},
		{"an entity", rows, "", "time,entity,v\n2024-01-02," + repeat("e", 3000) + ",1\n", "2048"},
		{"a name", "POST /v1/archives/" + repeat("n", 64) + "/rows?create", "", "time,v\n2024-01-02T00:00:00Z,1\n", "63"},
		{"nesting in a row", rows, "", `{"time":"2024-01-02","v":1,"x":` + repeat("[", 1<<18) + repeat("]", 1<<18) + "}\n", "64"},
		{"a body of datapoints", "POST /datapoints", "", repeat(" ", 33<<20), "32 MiB"},
		{"datapoints", "POST /datapoints", "", "[" + repeat(fmt.Sprintf(point, "1")+",", 600_000) + "1]", "100"},
		{"a datapoint's value", "POST /datapoints", "", "[" + fmt.Sprintf(point, "["+repeat("1,", 15<<20)+"1]") + "]", "4194304"},
		{"nesting in a datapoint", "POST /datapoints", "", "[" + fmt.Sprintf(point, repeat("[", 5000)+repeat("]", 5000)) + "]", "64"},
		{"a JSON body", "POST /v1/rollups/r/backfill", asJSON, repeat(" ", 2<<20), "too large"},
		{"nesting in a JSON body", apply, asJSON, repeat("[", 20_000), "depth"},
		{"a JSON body of small values", apply, asJSON, `{"files":[` + repeat("{},", 2<<20) + "{}]}", "50000"},
		{"mistakes in a JSON body", apply, asJSON, `{"files":[` + repeat("{},", 20_000) + "{}]}", "required"},
		{"YAML", apply, asJSON, applyBody(repeat("# comment\n", 450_000)), "4 MiB"},
		{"nesting in YAML", apply, asJSON, applyBody("a: " + repeat("[", 33) + repeat("]", 33)), "32"},
		{"nesting in brackets", apply, asJSON, applyBody("a: " + repeat("[", 3<<20)), "depth"},
		{"nesting in dashes", apply, asJSON, applyBody(repeat("- ", 1<<20) + "x"), "depth"},
		{"YAML of small values", apply, asJSON, applyBody("a: [" + repeat("1,", 2_000_000) + "1]"), "limit"},
		{"aliases", apply, asJSON, applyBody(aliases), "aliases"},
		{"an expression's length", apply, asJSON, applyBody(fmt.Sprintf(rollup, "c: "+repeat("(", 1<<20))), "2000"},
		{"an expression's cost", apply, asJSON, applyBody(fmt.Sprintf(rollup, doubling)), "250"},
		{"filled rows", "GET /v1/query/m?bucket=1s&agg=sum&fill=zero&from=1900&to=2025", "", "", "fill"},
		{"runs in a reply", "GET /v1/runs?limit=1001", "", "", "1000"},
	} {
		method, path, _ := strings.Cut(c.route, " ")
		began := time.Now()
		answer := k.request(method, path, c.body, cmp.Or(c.header, "Content-Type: text/plain"))
		assert.Equal(t, 4, answer.status/100, "%s: %.300s", c.what, answer.body)
		assert.True(t, strings.Contains(answer.body, c.says) && len(answer.body) < 4<<10, "%s: %d bytes: %.300s", c.what, len(answer.body), answer.body)
		peak := k.server.peakMemory()
		assert.LessOrEqual(t, peak, refusalMemory, c.what)
		t.Logf("%-28s %d after %5d ms, at most %4d MiB", c.what, answer.status, time.Since(began).Milliseconds(), peak)
		if peak > refusalMemory/4 { // the next case would be measured on top of this one's garbage
			k.server.stop()
			k.serve("--no-worker")
		}
	}
	require.Equal(t, "time,entity,v\n2024-01-01T00:00:00Z,default,1\n", k.run("query", "m", "--format", "csv"))
}

// peakMemory returns the most MiB that a process has held, or 0 where there is no /proc.
func (p *process) peakMemory() int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Pid))
	match := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)
	if match == nil {
		return 0
	}
	kB, _ := strconv.Atoi(string(match[1]))
	return kB >> 10
}

func TestOverloadIs503AndPasses(t *testing.T) {
	t.Parallel()
	k := newIdleTenant(t, "KALENDS_MAX_REQUESTS=1")
	k.serve("--no-worker")
	k.apply(limitsConfig)
	// A write keeps the only slot for as long as its body stalls.
	address := strings.TrimPrefix(k.url, "http://")
	upload, err := net.Dial("tcp", address)
	require.NoError(t, err)
	defer upload.Close()
	_, err = fmt.Fprintf(upload, "POST /write HTTP/1.1\r\nHost: %s\r\nContent-Length: 100\r\n\r\n", address)
	require.NoError(t, err)
	testkit.Eventually(t, "a refusal", func() bool { return k.request(http.MethodPost, "/write", "").status == http.StatusServiceUnavailable })

	refused := k.request(http.MethodPost, "/write?precision=s", "m v=1 1700000000")
	require.Equal(t, http.StatusServiceUnavailable, refused.status)
	require.NotEmpty(t, refused.header.Get("Retry-After"))
	k.get("/healthz")
	require.Empty(t, k.get("/v1/query/m"), "reads go on, and the refused write left nothing")

	require.NoError(t, upload.Close())
	require.Equal(t, http.StatusNoContent, k.request(http.MethodPost, "/write?precision=s", "m v=1 1700000000").status)
}
