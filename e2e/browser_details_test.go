package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
)

func TestBrowserShowsAFollowedTableAndItsProblem(t *testing.T) {
	t.Parallel()
	k := newOwner(t)
	k.sql(`CREATE TABLE calls (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, ts timestamptz, line text, seconds integer);
		INSERT INTO calls (ts, line, seconds) VALUES ('2024-03-01 12:00Z', 'a', 5), ('2024-03-02 12:00Z', 'a', 7), (NULL, 'a', 1)`)
	const config = `
archives:
  phone: {table: public.calls, time: ts, entity: [line], final_after: 30d}
rollups:
  phone_daily: {source: phone, bucket: day, aggregations: {seconds: [sum]}}
`
	k.apply(config)
	k.run("sync")
	b := k.browser()
	b.open("/pipelines/phone_daily")
	b.awaitText("#facts", "Final before2024-03-03")

	k.sql(`INSERT INTO calls (ts, line, seconds) VALUES ('2024-03-01 13:00Z', 'a', 9)`)
	k.run("sync")
	b.open("/")
	b.awaitText("tr[data-key=phone]", "table public.calls")
	b.click("tr[data-key=phone] a")
	b.awaitText("#followed .badge", "followed")
	for key, text := range map[string]string{
		"writes": "All have been seen", "final": "After 30d. phone_daily is final before 2024-03-03", "safe": "before 2024-03-03", "late": "1 row", "timeless": "1 row",
	} {
		b.awaitText("#followed [data-key="+key+"]", text)
	}
	b.awaitText("#definition", "columns.secondsinteger")
	b.awaitText(caption, "seconds")

	k.sql(`ALTER TABLE calls RENAME seconds TO length; INSERT INTO calls (ts, line, length) VALUES (now(), 'a', 1)`)
	b.open("/pipelines/phone_daily") // its chart looks at the table
	b.awaitShown("#chart .none", "cannot follow its table")
	b.open("/")
	b.awaitText("tr[data-key=phone] .state", "in trouble")
	b.open("/archives/phone")
	b.awaitText("#alerts", `no column "seconds"`)
	b.awaitText("#followed [data-key=writes]", "1 statement to take in once it is mended")
	b.awaitCount("#facts, #welcome", 0)

	k.sql(`ALTER TABLE calls RENAME length TO seconds`)
	k.run("sync")
	b.refresh()
	b.awaitCount("#alerts", 0)
	b.awaitText(caption, "seconds")
}

func TestBrowserShowsCounterStepsAndAChangingDefinition(t *testing.T) {
	t.Parallel()
	k := newTenant(t)
	const config = `
archives:
  barn: {columns: {volts: number, kwh: number}}
rollups:
  barn_daily: {source: barn, bucket: day, aggregations: {kwh: [increase]}}
`
	k.apply(config)
	rows := []string{"time,entity,volts,kwh"}
	for day, reading := range []int{20000, 20001, 200020, 20002, 20003, 20004, 20005, 20006, 2, 5} {
		rows = append(rows, fmt.Sprintf("2024-03-%02d,%s,230,%d", day+1, markup, reading))
	}
	k.run("import", "barn", k.file("barn.csv", strings.Join(rows, "\n")))
	k.run("sync")

	const steps = "#jumps tbody tr"
	b := k.browser()
	b.open("/pipelines/barn_daily")
	b.click("#heading [data-key=jumps]")
	b.awaitCount(steps, 2)
	b.awaitText(steps, "spike"+markup+"kwh"+"2024-03-02"+"2024-03-04")
	b.awaitText(steps, "20,001"+"200,020"+"20,002"+"1")
	b.run(`!window.breached && !document.querySelector("main script, main img")`)
	b.click("[name=from]")
	b.press("2024-03-06" + kb.Enter)
	b.awaitCount(steps, 1)
	b.awaitText("#verdicts dl", "reset")
	b.click(steps + " a")
	b.awaitText(caption, "kwh, raw rows, from barn.")
	b.awaitText(chips, markup)
	b.open("/archives/barn/jumps?to=soon")
	b.awaitText("#jumps .error", "is not a time")

	k.run("rollup", "freeze", "barn_daily", "--until", "2024-03-03")
	k.run("rollup", "disable", "barn_daily")
	k.run("apply", "--yes", "-f", k.file("net.yml", strings.Replace(config, "bucket: day", "bucket: day, counters: net", 1)))
	b.open("/archives/barn/jumps")
	b.awaitText("#jumps .caption", "A rollup counts differently")
	b.open("/archives/barn/jumps?judge=barn_daily")
	b.awaitText(steps, "fast rise")

	b.open("/pipelines/barn_daily")
	b.awaitText("#redone", "from 2024-03-03 until 2024-03-10 will be computed again once the rollup is active")
	b.awaitText("#outdated", "from 2024-03-01 until 2024-03-03")
	k.run("rollup", "activate", "barn_daily")
	k.run("sync")
	b.click("[data-opens=unfreeze]")
	b.click("#unfreeze .primary")
	b.awaitCount("#outdated", 0)
	k.run("sync")
	b.awaitCount("#redone", 0)
}
