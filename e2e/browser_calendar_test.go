package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/service/journal"
)

func hourCell(key string) string { return fmt.Sprintf(".hours [data-key=%q]", key) }

func TestBrowserShowsLocalDaysAndExpiredTime(t *testing.T) {
	t.Parallel()
	k := newTenant(t)
	k.apply(`
time_zone: Europe/Vienna
archives:
  taps: {columns: {flow: number}, retention: 30d}
rollups:
  taps_hourly: {source: taps, bucket: 1h, retention: 60d, aggregations: {flow: [sum]}}
  taps_daily: {source: taps_hourly, bucket: day}
`)
	rows := []string{"time,entity,flow"}
	for _, day := range []string{"2023-10-27", "2023-10-29", "2023-10-30"} {
		for hour := range 24 {
			rows = append(rows, fmt.Sprintf("%s %02d:30,a,1", day, hour))
		}
	}
	k.run("import", "taps", k.file("taps.csv", strings.Join(rows, "\n")), "--repeated-hour", "first")
	k.run("sync")

	b := k.browser()
	b.open("/pipelines/taps_hourly/start?at=2023-10")
	b.awaitCount(yearCell("2023-10-28")+"[data-look=empty]", 1)
	b.click("#launch [name=force]")
	b.click(yearCell("2023-10-29"))
	b.awaitText(preview, "25 hours")
	b.awaitCount(".hours [aria-pressed=true]", 25)
	b.click(hourCell("2023-10-29T02:00+01:00"), chromedp.ModifierCtrl)
	b.awaitText(pickedRanges, "2023-10-29T00:00+02:00..2023-10-29T02:00+02:00, 2023-10-29T03:00+01:00..2023-10-29T23:00+01:00")
	b.awaitText(preview, "24 hours")

	b.open("/pipelines/retention")
	b.doubleClick("[data-post*=dry_run]")
	b.awaitText("#recent", "would delete 72 rows")
	b.awaitCount("[aria-busy]", 0)
	require.Len(t, k.runsFrom("retention", journal.ByWeb), 1)
	b.run(`!document.querySelector("#recent").textContent.match(/written|is behind/)`)

	k.run("job", "run", "retention")
	b.open("/pipelines/taps_hourly?at=2023-10-27")
	b.awaitCount(yearCell("2023-10-27")+"[data-look=expired]", 1)
	b.awaitText("#legend", "rows expired")
	b.open("/pipelines/taps_hourly?bucket=4h&from=2023-10-27&to=2023-10-31&view=sql")
	b.awaitText("#chart .notes", "have expired")
	b.awaitText("#chart .same", "SQL cannot compute this")
	b.open("/pipelines/taps_daily?at=2023-10-27")
	b.awaitText("#opened", "done, source expired")
	b.awaitCount("#opened > header button", 0)
	b.awaitText("#horizon", "Horizon: 2023-10-31")
	b.awaitCount(yearCell("2023-10-31")+"[data-horizon]", 1)
}

// runsFrom lists a pipeline's runs that have a trigger, since its schedule may fire at any time.
func (k *tenant) runsFrom(pipeline string, trigger journal.Trigger) (ids []int64) {
	k.t.Helper()
	for _, run := range k.runsOf(pipeline) {
		if run.Trigger == trigger {
			ids = append(ids, run.ID)
		}
	}
	return ids
}

func TestBrowserSaysWhichRunComputedADay(t *testing.T) {
	t.Parallel()
	k := newTenant(t)
	k.digWells()
	k.awaitEnd(k.backfillEveryOtherDay(2), journal.Succeeded)
	b := k.browser()
	b.open("/pipelines/wells_daily?at=2022-01-03")
	b.awaitText("#opened .over", "2022-01-01, 2022-01-03")
	for range 7 {
		k.run("backfill", "wells_daily", "--from", "2022-01-03", "--to", "2022-01-04", "--force", "--wait")
	}
	b.click("#opened > header button")
	b.awaitText("#opened .run:has([data-last])", "from the pages")
	b.click("#opened .more a")
	b.awaitText("h1", "over 2022-01-03")
	b.awaitText(".run:last-child", "2022-01-01, 2022-01-03")

	b.open("/pipelines/wells_daily?at=2022-01-03")
	b.click("[data-opens=freeze]")
	b.press(time.Now().AddDate(1, 0, 0).Format(time.DateOnly) + kb.Enter)
	b.awaitText("#notices", "in the future")
	b.awaitText("#opened", "done, frozen")
	b.awaitCount("#opened > header button", 0)
}

func TestBrowserCountsDaysThatBeginAtAnOffset(t *testing.T) {
	t.Parallel()
	k := newTenant(t)
	k.apply(strings.NewReplacer("bucket: day", "bucket: day, offset: 6h", "bucket: month", "bucket: month, offset: 6h").Replace(wellsConfig))
	k.run("import", "wells", k.file("wells.csv", "time,entity,depth\n2022-01-01T12:00:00Z,a,1\n2022-01-09T12:00:00Z,a,1\n"))
	b := k.browser()
	b.open("/pipelines/wells_daily/start?at=2022-01")
	b.click(pickedRanges)
	b.press("2022-01-03, 2022-01-05")
	b.awaitText(preview, "2 days")
	b.find(launchButton)
	b.press(kb.Enter)
	b.awaitText("#recent", "2 of 2 days done")
	b.awaitText("#recent .over", "2022-01-03 06:00 – 2022-01-04 06:00 UTC, 2022-01-05 06:00")
	b.awaitCount(yearCells("empty"), 2)
}

func TestBrowserLeadsToAFirstRollup(t *testing.T) {
	t.Parallel()
	k := newTenant(t)
	b := k.browser()
	b.open("/")
	b.awaitText("#welcome", "export KALENDS_URL="+k.url)
	k.run("import", "rain", k.file("rain.csv", "time,entity,mm\n2024-05-01,roof,3\n"), "--create", "--time-zone", "UTC")
	b.open("/")
	b.awaitText("#welcome", "There is no rollup yet")
	k.apply(b.text("#example"))
	b.open("/")
	b.awaitText("#chains", "rain_daily")
	b.awaitCount("#welcome", 0)

	b.click("[name=q]")
	b.press("COMPACT")
	b.awaitCount("tr[data-key]", 1)
	b.open("/?q=aggregation") // which has no schedule
	b.awaitText("#jobs", "history.aggregation")
	b.open("/pipelines/aggregation")
	b.awaitText("h1", "history.aggregation")
	b.open("/nope")
	b.awaitText("#problem", `no page at "/nope"`)
}

func TestBrowserFitsAPhone(t *testing.T) {
	t.Parallel()
	k := newTenant(t)
	archive, rollup := strings.Repeat("w", 59), strings.Repeat("d", 59)
	k.apply(strings.NewReplacer("wells_daily", rollup, "wells_monthly", "monthly", "wells", archive).Replace(wellsConfig))
	k.run("import", archive, k.file("wells.csv", "time,entity,depth\n2022-01-01,"+strings.Repeat("e", 200)+",1\n"))
	b := k.browser()
	b.becomePhone()

	b.open("/pipelines/" + rollup + "/start?at=2022-01")
	b.awaitCount(`body[data-down=""]`, 1) // here the banner has several lines, and would move the cells
	b.run(`document.querySelector(".planner .cell").offsetWidth >= 20`)
	b.tap(`header [data-pick="2022"]`)
	b.awaitText(preview, "365 days")
	b.tap(yearCell("2022-01-01"))
	b.awaitText(preview, "1 day")
	b.tap(yearCell("2022-01-09"))
	b.awaitText(preview, "9 days")
	release := k.holdCommits(rollup)
	b.tap(launchButton)
	b.awaitText("#notices", "Started run")
	b.tap("#live [data-post$=cancel]")
	b.awaitText("#notices", "to stop")
	release()

	for _, path := range []string{"/", "/runs", "/runs?pipeline=" + rollup, "/archives/" + archive, "/archives/" + archive + "/jumps", "/pipelines/" + rollup, "/pipelines/" + rollup + "/start", "/" + rollup} {
		b.open(path)
		b.awaitCount("[aria-busy=true]", 0)
		b.run(fmt.Sprintf("document.documentElement.scrollWidth === %d", phoneWidth))
	}
}
