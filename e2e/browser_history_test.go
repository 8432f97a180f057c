package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"
)

func TestBrowserSaysWhatHeldAtATime(t *testing.T) {
	t.Parallel()
	k := newTenant(t)
	k.apply(`
entity_types:
  host:
    entity: {id: host, name: Host, snapshot: true}
    attribs:
      os: {name: System, type: plain, data_type: string}
      ports: {name: Ports, type: observations, data_type: int, multi_value: true, confidence: true, history_params: {post_validity: 1h}}
      traffic: {name: Traffic, type: timeseries, timeseries_type: regular, timeseries_params: {time_step: 1m}, series: {bytes: {data_type: int}}}
snapshots: {creation_rate: {year: 2099}}
`)
	port := func(number int, from, to string, confidence float64) string {
		return fmt.Sprintf(`{"type": "host", "id": "host10", "attr": "ports", "v": %d, "t1": "2024-05-01T%s:00Z", "t2": "2024-05-01T%s:00Z", "c": %g}`, number, from, to, confidence)
	}
	points := []string{
		`{"type": "host", "id": "host9", "attr": "os", "v": "Debian"}`, `{"type": "host", "id": "host10", "attr": "os", "v": "Alpine"}`,
		port(443, "17:00", "18:00", 0.29), port(80, "16:00", "16:45", 1), port(8080, "17:30", "18:00", 1),
	}
	for i := range 13 {
		points = append(points, port(9000+i, "10:00", fmt.Sprintf("10:%02d", 10+i), 1))
	}
	for _, day := range []string{"01", "02"} {
		points = append(points, fmt.Sprintf(`{"type": "host", "id": "host10", "attr": "traffic", "t1": "2024-05-%sT17:14:00Z", "t2": "2024-05-%[1]sT17:16:00Z", "v": {"bytes": [1, 123456789]}}`, day))
	}
	sent := k.request(http.MethodPost, "/datapoints", "["+strings.Join(points, ",")+"]", "Content-Type: application/json")
	require.Equal(t, http.StatusOK, sent.status, sent.body)

	b := k.browser()
	b.open("/history")
	b.awaitCount(`body[data-down=""]`, 1) // the worker has started
	k.run("job", "run", "snapshots")
	b.awaitText(".ids", "host9host10")
	b.click(".ids li:last-child a")
	b.awaitText(".timeline .others", "9000, 9001, 9002, 9003")
	b.run(`[...document.querySelectorAll(".lane > span")].slice(0, 3).map(e => e.textContent).join() === "80,443,8080"`)
	b.awaitCount(".lane:nth-of-type(1) .valid", 1)
	b.awaitText(".graph", "123,456,789")
	b.run(`document.querySelector(".graph path").getAttribute("d").split("M").length === 3`)

	b.click("[name=at]")
	b.press("2024-05-01 17:15" + kb.Enter)
	const ports = "80 50 %, 443 29 %"
	b.awaitText("#moment [data-key=ports]", ports)
	b.awaitText("#moment [data-key=traffic]", "123456789")
	b.awaitText("#moment [data-key=os]", "not known")
	b.awaitFit()
	b.becomePhone()
	b.awaitFit()

	b.open("/history/host/entity?id=host10&from=2024-05-01T17:15&to=2024-05-01T17:15")
	b.awaitText("#moment [data-key=ports]", ports)
	b.open("/history/host/entity?id=host10&from=2200&to=2201")
	b.awaitText("#snapshots tbody", "Alpine")
	b.open("/history/host/entity?id=host10&from=soon")
	b.awaitText("#history .error", "is not a time")
}
