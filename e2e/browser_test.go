package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/service/journal"
)

const (
	pickedRanges = "#launch [name=cells]"
	preview      = "#launch output"
	launchButton = "#launch [name=launch]"
)

func yearCell(key string) string { return fmt.Sprintf(".planner [data-key=%q]", key) }

func yearCells(look string) string { return fmt.Sprintf(".planner .cell[data-look=%s]", look) }

func TestBrowserPicksLaunchesAndFollowsABackfill(t *testing.T) {
	t.Parallel()
	k := newTenant(t)
	k.digWells()
	k.run("backfill", "wells_daily", "--from", "2022-03-01", "--to", "2022-03-04", "--wait")
	b := k.browser()
	b.open("/pipelines/wells_daily/start?at=2022-03")
	b.run("window.notReloaded = true")

	b.drag(b.find(yearCell("2022-04-13")), b.find(yearCell("2022-03-01")))
	b.awaitText(pickedRanges, "2022-03-01..2022-04-13")
	b.awaitText(preview, "41 days, 3 done and skipped")

	b.click(yearCell("2022-06-10"))
	b.click(yearCell("2022-06-19"), chromedp.ModifierShift)
	b.click(yearCell("2022-06-15"), chromedp.ModifierCtrl)
	b.awaitText(pickedRanges, "2022-06-10..2022-06-14, 2022-06-16..2022-06-19")
	b.awaitText(preview, "9 days")

	// The focus is on 15 June.
	b.press(kb.Escape)
	b.awaitText(preview, "Nothing is picked")
	b.press(kb.ArrowUp + kb.ArrowLeft + " ")
	b.awaitText(pickedRanges, "2022-05-14")
	b.press(kb.ArrowDown+kb.ArrowRight, chromedp.ModifierShift)
	b.awaitText(pickedRanges, "2022-05-14..2022-06-15")
	b.awaitText(preview, "33 days")
	b.awaitCount(".planner .cell[aria-pressed=true]", 33)

	release := k.holdCommits("wells_daily")
	b.doubleClick(launchButton)
	b.awaitCount(yearCells("live"), 33)
	b.awaitCount(launchButton+":focus", 1)
	b.awaitText("#live", "0 of 33 days done")
	b.click("#live [data-post$=pause]")
	b.awaitText("#live .badge", "paused")
	b.click("#live [data-post$=resume]")
	b.awaitCount("#live [data-post$=pause]", 1)
	release()
	b.awaitCount(yearCells("done"), 36)
	b.awaitText("#recent", "33 of 33 days done")
	require.Len(t, k.storedRows("wells_daily"), 36)
	require.Equal(t, journal.ByWeb, k.runsOf("wells_daily")[0].Trigger)

	b.click(pickedRanges)
	b.press("2022-02-30")
	b.awaitText(preview, "is not a range")
	b.click("#launch [type=reset]")
	release = k.holdCommits("wells_daily")
	b.click("[name=open]")
	b.awaitCount(".planner .cell[aria-pressed=true]", 365-36)
	b.click(yearCell("2022-12-24"), chromedp.ModifierCtrl)
	b.awaitCount(".planner .cell[aria-pressed=true]", 365-37)
	b.click(launchButton)
	b.awaitCount(yearCells("live"), 365-37)
	b.click("#live [data-post$=cancel]")
	b.awaitText("#notices", "to stop")
	release()
	b.awaitText("#recent .badge", "cancelled")
	b.awaitCount("#recent:focus", 1) // in place of the button that has gone
	b.run("window.notReloaded")
}

func TestBrowserShowsAFailureAndMendsIt(t *testing.T) {
	t.Parallel()
	k := newTenant(t)
	k.apply(wellsConfig)
	k.run("import", "wells", k.file("wells.csv", "time,entity,depth\n2022-01-10T12:00:00Z,a,1\n"))
	pool := k.pool()
	flip := func() {
		_, err := pool.Exec(t.Context(), `UPDATE kalends.segments SET data = set_byte(data, length(data) - 1, get_byte(data, length(data) - 1) # 1)
			WHERE archive_id = (SELECT id FROM kalends.archives WHERE name = 'wells')`)
		require.NoError(t, err)
	}
	flip()

	b := k.browser()
	b.open("/pipelines/wells_daily/start?at=2022-01")
	b.click(yearCell("2022-01-10"))
	b.click(launchButton)
	b.awaitCount(yearCells("failed"), 1)
	b.awaitText("#recent .error", "is damaged")

	b.open("/pipelines/wells_daily?at=2022-01")
	b.click(yearCell("2022-01-10"))
	b.awaitText("#opened .error", "is damaged")

	b.open("/")
	b.awaitText("#alerts", "1 failed day")
	b.awaitText("#alerts", "is damaged")
	b.open("/pipelines/wells_daily")
	b.awaitShown("#chart .none", "is damaged")
	b.awaitText("#chart .none code", "kalends")
	flip()
	b.click("#alerts button")
	b.awaitCount("#alerts", 0)
	b.awaitCount("#chart .none[hidden]", 1)
	k.awaitEnd(k.runsOf("wells_daily")[0], journal.Succeeded)
	require.Equal(t, []string{"2022-01-10T00:00:00Z,a,1"}, k.storedRows("wells_daily"))

	b.open("/pipelines/wells_daily")
	b.click("[data-opens=freeze]")
	release := b.holdReads() // a refused form can be sent again before the page has been fetched anew
	b.press("last month" + kb.Enter)
	b.awaitText("#freeze .error", "is not a time")
	b.press(strings.Repeat(kb.Backspace, len("last month")) + "2022-02" + kb.Enter)
	b.awaitText("#notices", "Frozen until 2022-02-01")
	release()
	b.awaitText("#facts", "Frozen until2022-02-01")
	b.click("[data-post$=disable]")
	b.awaitText("h1 .badge", "disabled")

	b.open("/pipelines/compaction")
	b.click("#heading .primary")
	b.awaitText("#recent", "from the pages")
}

const (
	markup = `<script>window.breached=1</script><img src=x>`

	tanksConfig = `
archives:
  tanks: {columns: {level: number}}
rollups:
  tanks_hourly: {source: tanks, bucket: 1h, aggregations: {level: [avg, sum]}}
  tanks_daily: {source: tanks_hourly, bucket: day}
entity_types:
  tank:
    entity: {id: tank, name: Tank, snapshot: true}
    attribs:
      owner: {name: Owner, type: plain, data_type: string}
      valve: {name: Valve, type: observations, data_type: string, multi_value: true, history_params: {post_validity: 1h}}
`
)

// fillTanks applies tanksConfig, and writes a level for each ten minutes of 2023: 1, but 500 at one of them.
func (k *tenant) fillTanks(entity string) {
	k.t.Helper()
	k.apply(tanksConfig)
	rows := []string{"time,entity,level"}
	for i := range 365 * 144 {
		at, level := time.Date(2023, time.January, 1, 0, 10*i, 0, 0, time.UTC), 1
		if i == 20_000 {
			level = 500
		}
		rows = append(rows, fmt.Sprintf("%s,%s,%d", at.Format(time.RFC3339), entity, level))
	}
	k.run("import", "tanks", k.file("tanks.csv", strings.Join(rows, "\n")))
	k.run("sync")
}

func TestBrowserZoomsAndKeepsNamesAsText(t *testing.T) {
	t.Parallel()
	k := newTenant(t)
	k.fillTanks(markup)
	now := time.Now().UTC().Format(time.RFC3339)
	sent := k.request(http.MethodPost, "/datapoints", fmt.Sprintf(`[
		{"type": "tank", "id": %[1]q, "attr": "owner", "v": %[1]q},
		{"type": "tank", "id": %[1]q, "attr": "valve", "v": %[1]q, "t1": %[2]q, "src": %[1]q},
		{"type": "tank", "id": "other", "attr": "owner", "v": "nobody"}]`, markup, now), "Content-Type: application/json")
	require.Equal(t, http.StatusOK, sent.status, sent.body)
	k.run("job", "run", "snapshots")
	b := k.browser()
	unharmed := func() { b.run(`!window.breached && !document.querySelector("main script, main img")`) }

	b.open("/pipelines/tanks_daily")
	b.awaitText(caption, "avg of level by day in UTC, from tanks_daily")
	b.click("[data-finer]")
	b.awaitText(caption, "from tanks_hourly")
	b.open("/archives/tanks")
	b.awaitText("#entities", markup)
	b.awaitText(caption, "from tanks_daily")
	b.awaitText(chips, markup)
	middle := b.find(plot)
	b.drag(middle, spot{middle.X + 70, middle.Y})
	b.awaitText(caption, "avg of level by 1h, from tanks_hourly")
	middle = b.find(plot)
	b.drag(middle, spot{middle.X + 20, middle.Y})
	b.awaitText(caption, "level, raw rows, from tanks.")
	b.press(kb.ArrowRight)
	b.awaitText(tooltip, markup+"1")
	unharmed()
	b.press(kb.Escape)
	b.awaitText(caption, "from tanks_daily")
	for _, view := range []string{"table", "command", "sql"} {
		b.click("[data-view=" + view + "]")
		b.awaitCount("[data-view="+view+"][aria-pressed=true]", 1)
		b.awaitText("#chart .same", markup)
		unharmed()
	}
	b.click(finder)
	b.awaitText("#found", markup)
	unharmed()

	b.open("/history")
	b.awaitCount(".ids a", 2)
	b.click("[name=q]")
	b.press("<SCRIPT>")
	b.awaitCount(".ids a", 1)
	unharmed()
	b.click(".ids a")
	for _, part := range []string{"h1", "#facts", ".lane span", ".lane title", "#snapshots td:nth-child(2)", "#snapshots td:nth-child(3)"} {
		b.awaitText(part, markup)
	}
	unharmed()
}
