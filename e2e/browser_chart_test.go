package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"
)

const (
	caption   = "#chart .source"
	tooltip   = "#chart .tooltip"
	plot      = "#chart svg"
	chips     = "#chart .chips [name=only]"
	finder    = "#chart [name=find]"
	chartRows = "#chart .same tbody"
)

// choose picks from one of the chart's menus. It does not type, since a menu forgets the letters before a pause.
func (b *browser) choose(menu, value string) {
	b.t.Helper()
	b.run(fmt.Sprintf(`(e => {
		e.value = [...e.options].find(o => o.value === %q).value;
		return e.dispatchEvent(new Event("change", {bubbles: true}));
	})(document.querySelector("#chart [name=%s]"))`, value, menu))
	b.run(fmt.Sprintf(`new URLSearchParams(location.search).get(%q) === %q`, menu, value))
	b.awaitChart()
}

func (b *browser) awaitChart() {
	b.t.Helper()
	b.run(`!document.querySelector(".plot[aria-busy]") && document.querySelector("#chart [name=group_by]").length > 0`)
}

func TestBrowserChartSaysWhatItDraws(t *testing.T) {
	t.Parallel()
	k := newTenant(t)
	k.apply(`
archives:
  meters: {columns: {power: number, energy: number}}
rollups:
  meters_daily: {source: meters, bucket: day, time_zone: Europe/Vienna, aggregations: {power: [avg, sum], energy: [increase]}}
  meters_gas: {source: meters, bucket: day, offset: 6h, time_zone: Europe/Vienna, aggregations: {power: [sum]}}
`)
	// Each hour of a day in Vienna has the day's number. Meter b reports ten minutes after a.
	rows := []string{"time,entity,power,energy"}
	for hour := range 200 * 24 {
		at := time.Date(2023, time.May, 1, hour, 0, 0, 0, time.FixedZone("", 2*3600))
		if at.Format("01-02") != "06-20" {
			rows = append(rows, fmt.Sprintf("%s,a,%d,%d", at.Format(time.RFC3339), at.Day(), 48_000+hour), at.Add(10*time.Minute).Format(time.RFC3339)+",b,0,0")
		}
	}
	k.run("import", "meters", k.file("meters.csv", strings.Join(rows, "\n")))
	k.run("sync")
	b := k.browser()

	b.open("/archives/meters?view=table")
	b.awaitText(caption, "avg of power by day in Europe/Vienna, from meters_daily.")
	b.awaitText(chartRows, "2023-06-18"+"18"+"0")
	b.run(`document.querySelector("#chart [data-line='1'] .line").getAttribute("d").split("M").length === 3`) // broken on 20 June, though it is all zero

	b.choose("column", "energy")
	b.awaitText(caption, "energy, raw rows, from meters. Times are in UTC.")
	b.awaitText(chartRows, "mean of")
	b.click(".top a[href='/runs']")
	b.awaitText("h1", "Runs")
	b.run("history.back(), true")
	b.awaitText(caption, "energy, raw rows")
	b.run(`document.querySelector("#chart [name=column]").value === "energy"`)

	b.choose("function", "increase")
	b.choose("bucket", "day")
	b.click("#chart [name=from]")
	b.press("2023-06-01\t2023-06-03\tEurope/Vienna" + kb.Enter)
	const total = "increase of energy by day in Europe/Vienna, from meters_daily."
	b.awaitText(caption, total)
	b.awaitCount(chartRows+" tr", 2)
	b.click("[data-view=command]")
	command := "kalends query meters_daily --columns energy_increase --from 2023-06-01 --to 2023-06-03 --entity a --entity b"
	b.awaitText("#chart pre", command)
	download := awaitValue(b, `document.querySelector("#chart [download]").getAttribute("href")`, func(href string) bool { return href != "" })
	require.Equal(t, k.run(strings.Fields(command + " --format csv")[1:]...), k.get(download))
	b.run("history.back(), true")
	b.awaitText(chartRows, "2023-06-02"+"24")
	b.open(awaitValue(b, "location.pathname + location.search", func(string) bool { return true }))
	b.awaitText(caption, total)
	b.awaitText(chartRows, "2023-06-02"+"24")
	b.awaitText("#chart [name=to]", "2023-06-03")

	b.open("/pipelines/meters_gas?view=table")
	b.click("[data-last='366d']")
	b.awaitCount("[data-last='366d'][aria-pressed=true]", 1)
	b.awaitChart()
	b.awaitText(caption, "sum of power by day + 6h in Europe/Vienna, from meters_gas.")
	b.awaitText(chartRows, fmt.Sprint("2023-06-10 06:00 +02:00", 18*10+6*11))

	b.open("/archives/meters?bucket=raw&from=2023-06-01&to=2023-06-05")
	b.awaitChart()
	b.run(`document.querySelector("#chart svg").focus(), true`)
	b.press(kb.ArrowRight)
	b.awaitText(tooltip, "2023-06-01 00:00a1"+"2023-06-01 00:10b0")
	for range 8 {
		b.press("-")
		b.awaitChart()
	}
	b.awaitCount("[data-last=all][aria-pressed=true]", 1)

	b.open("/archives/meters?time_zone=Europe/Vienna&from=2023-10-29T00&to=2023-10-29T05")
	b.awaitText(plot, "02:00+02:00")
	b.awaitText(plot, "02:00+01:00")
	b.open("/archives/meters?from=2023-06-01T00:20&to=2023-06-01T00:30")
	b.awaitShown("#chart .none", "no values")
	b.click(plot)
	b.press("-")
	b.awaitCount("#chart .none[hidden]", 1)

	b.open("/archives/meters?column=energy&from=2023-10-29+02:30:15+%2B01:00&time_zone=Europe/Vienna")
	b.awaitChart()
	b.awaitFit()
	b.becomePhone()
	b.awaitFit()
}

func TestBrowserFindsAndGroupsEntities(t *testing.T) {
	t.Parallel()
	k := newTenant(t)
	write := func(at time.Time, hosts, load int) {
		rows := []string{"time,entity,city,load"}
		for i := range hosts {
			rows = append(rows, fmt.Sprintf("%s,host%d,%s,%d", at.Format(time.RFC3339), i+1, map[bool]string{false: "Linz", true: "Graz"}[i == 41], load))
		}
		k.run("import", "hosts", k.file("hosts.csv", strings.Join(rows, "\n")), "--label-column", "city")
	}
	k.apply("archives:\n  hosts: {columns: {load: number}}")
	write(time.Now().Add(-3*24*time.Hour), 50, 1)
	b := k.browser()

	b.open("/archives/hosts")
	b.awaitText("#chart .chips", "host1×host2×host3×")
	b.click(finder)
	b.press("nobody" + kb.Enter)
	b.awaitShown("#chart .popup", "Nothing matches")
	b.press(strings.Repeat(kb.Backspace, len("nobody")) + "gRAZ" + kb.Enter)
	b.awaitCount(chips, 1)
	b.awaitText(chips, "host42")
	for i := 1; i < 8; i++ {
		b.press(fmt.Sprint("ST", i, kb.Enter))
		b.awaitCount(chips, 1+i)
	}
	b.press("host9" + kb.Enter)
	b.awaitShown("#chart .popup", "at most 8 lines")
	b.awaitText(chips, "host42")
	b.awaitFit()
	b.click(chips + "[value=host3]")
	b.awaitCount(chips, 1)

	b.click("#paging [data-key=next]")
	b.awaitText("#entities dt", "host21")
	b.click("#paging [data-key=previous]")
	b.awaitText("#paging :focus", "Page 1") // the link has gone
	b.click("#entities [name=q]")
	b.press("city=gr")
	b.awaitCount("#entities dt", 1)
	b.click("#entities dt a")
	b.awaitText(chips, "host42")

	b.choose("group_by", "city")
	b.choose("function", "sum")
	b.click("[data-view=table]")
	b.awaitText("#chart thead", "GrazLinz")
	b.awaitText(chartRows+" td:last-child", "49")

	k.run("erase", "hosts", "--entity", "host42", "--yes")
	b.open("/archives/hosts?q=host42")
	b.awaitText("#entities", "No entity matches")

	// Day follows the newest row, and a bucket that has not ended says so.
	b.open("/archives/hosts?last=1d&function=sum&bucket=year&view=table")
	b.awaitChart()
	write(time.Now().Add(time.Minute), 1, 1000)
	b.refresh()
	b.run(`/100[01]so far/.test(document.querySelector("#chart .same").textContent)`)
	b.awaitCount("#chart [data-line='0'] circle.open", 1)
}
