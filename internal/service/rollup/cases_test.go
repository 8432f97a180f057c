package rollup_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/service/catalog/catalogtest"
	"github.com/kalends/kalends/internal/service/rollup"
)

// hoursAndDays is an archive raw with one column v, hours on it, and days on the hours.
func hoursAndDays(columnType, functions, settings string) string {
	return fmt.Sprintf(`
archives:
  raw: {columns: {v: %s}}
rollups:
  hourly: {source: raw, bucket: 1h, aggregations: {v: [%s]}%s}
  daily: {source: hourly, bucket: day}`, columnType, functions, settings)
}

const fourLevels = `
archives:
  raw: {columns: {v: number}}
rollups:
  minutes: {source: raw, bucket: 1m, aggregations: {v: [sum]}}
  hourly: {source: minutes, bucket: 1h}
  daily: {source: hourly, bucket: day}
  monthly: {source: daily, bucket: month}`

func TestFunctions(t *testing.T) {
	t.Parallel()
	tenths := make([]string, 10)
	for i := range tenths {
		tenths[i] = fmt.Sprintf("a 1%d:00 v=0.1", i)
	}
	for _, c := range []struct {
		name, columnType, functions, settings string
		rows, hourly, daily                   []string
	}{
		{name: "a chain never averages averages", columnType: "number", functions: "avg",
			rows:  []string{"a 10:00 v=10", "a 11:00 v=20", "a 11:01 v=20", "a 11:02 v=20"},
			daily: []string{"a 00:00 v_avg=17.5"}},
		{name: "a gap is no value", columnType: "number", functions: "avg, count",
			rows:   []string{"a 10:00 v=1", "a 10:01 v=NaN", "a 10:02 v=3", "a 11:00 v=null"},
			hourly: []string{"a 10:00 v_avg=2 v_count=2"}, daily: []string{"a 00:00 v_avg=2 v_count=2"}},
		{name: "decimals add exactly", columnType: "number", functions: "sum", rows: tenths, daily: []string{"a 00:00 v_sum=1"}},
		{name: "a sum of more than fifteen digits is rounded once", columnType: "number", functions: "sum",
			rows:  []string{"a 10:00 v=999999999999999", "a 10:01 v=0.000000001", "a 11:00 v=-999999999999999"},
			daily: []string{"a 00:00 v_sum=0.000000001"}},
		{name: "integers add exactly", columnType: "integer", functions: "sum",
			rows: []string{"a 10:00 v=9007199254740993", "a 11:00 v=1"}, daily: []string{"a 00:00 v_sum=9007199254740994"}},
		{name: "an average does not need its sum to fit an integer", columnType: "integer", functions: "avg",
			rows:   []string{"a 10:00 v=9000000000000000000", "a 10:01 v=9000000000000000000", "a 11:00 v=-9000000000000000000"},
			hourly: []string{"a 10:00 v_avg=9000000000000000000", "a 11:00 v_avg=-9000000000000000000"},
			daily:  []string{"a 00:00 v_avg=3000000000000000000"}},
		{name: "a deviation survives a large offset", columnType: "number", functions: "stddev",
			rows:   []string{"a 10:00 v=1000000000.25", "a 10:01 v=1000000000.5", "a 11:00 v=1000000000.75"},
			hourly: []string{"a 10:00 v_stddev=0.1767766952966", "a 11:00"}, daily: []string{"a 00:00 v_stddev=0.25"}},
		{name: "directions wrap, and cancel", columnType: "number", functions: "circular_avg",
			rows:  []string{"a 10:00 v=350", "a 11:00 v=10", "b 10:00 v=90", "b 10:01 v=270"},
			daily: []string{"a 00:00 v_circular_avg=0", "b 00:00"}},
		{name: "a gap ends a carry", columnType: "number", functions: "twavg, integral",
			rows:   []string{"a 10:00 v=10", "a 10:15 v=null", "a 10:45 v=30", "a 11:00 v=null"},
			hourly: []string{"a 10:00 v_twavg=20 v_integral=36000"}},
		{name: "time in a state", columnType: "text", functions: "time_in(heating)", settings: ", carry_lookback: 1h",
			rows:   []string{"a 10:30 v=heating", "a 11:15 v=off"},
			hourly: []string{"a 10:00 v_time_in_heating=1800", "a 11:00 v_time_in_heating=900", "a 12:00 v_time_in_heating=0"}},
		{name: "a reading closes the hour before it", columnType: "number", functions: "increase",
			rows:   []string{"a 00:00 v=100", "a 01:00 v=101", "a 02:00 v=103"},
			hourly: []string{"a 00:00 v_increase=1", "a 01:00 v_increase=2"}},
		{name: "an outage makes no spike", columnType: "number", functions: "increase",
			rows:   []string{"a 00:00 v=100", "a 04:00 v=112"},
			hourly: []string{"a 00:00 v_increase=3", "a 01:00 v_increase=3", "a 02:00 v_increase=3", "a 03:00 v_increase=3"}},
		{name: "dropouts are ignored", columnType: "number", functions: "increase",
			rows:  []string{"a 00:00 v=5000", "a 01:00 v=0", "a 02:00 v=0", "a 03:00 v=5001", "b 00:00 v=5000", "b 01:00 v=12", "b 02:00 v=5001"},
			daily: []string{"a 00:00 v_increase=1", "b 00:00 v_increase=1"}},
		{name: "a reset counts from zero, and an exchange nothing", columnType: "integer", functions: "increase",
			rows:  []string{"a 00:00 v=5000", "a 01:00 v=2", "a 02:00 v=5", "b 00:00 v=48000", "b 01:00 v=45000", "b 02:00 v=45002"},
			daily: []string{"a 00:00 v_increase=5", "b 00:00 v_increase=2"}},
		{name: "a small fall is a correction", columnType: "number", functions: "increase",
			rows: []string{"a 00:00 v=5000", "a 01:00 v=4999.9", "a 02:00 v=5000.2"}, daily: []string{"a 00:00 v_increase=0.2"}},
		{name: "every fall of a resetting counter by 1 % is a reset", columnType: "number", functions: "increase", settings: ", counters: resetting",
			rows: []string{"a 00:00 v=5000", "a 01:00 v=4950", "a 02:00 v=0", "a 03:00 v=5001"}, daily: []string{"a 00:00 v_increase=9951"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t, hoursAndDays(c.columnType, c.functions, c.settings))
			// Last row first and one at a time, so that each repairs what the others gave.
			for i := range c.rows {
				w.write(c.rows[len(c.rows)-1-i])
				w.sync()
			}
			if c.hourly != nil {
				w.expect("hourly", c.hourly...)
			}
			if c.daily != nil {
				w.expect("daily", c.daily...)
			}
		})
	}
}

func TestATotalThatOverflowsIsRefusedUntilItsRowsAreMended(t *testing.T) {
	for _, c := range []struct{ columnType, function, value, cause, mended string }{
		{"integer", "sum", "9000000000000000000", "would be 18000000000000000000", "3"},
		{"number", "sum", "1e308", "is too large for a 64-bit float", "3"},
		{"number", "avg", "1e308", "is too large for a 64-bit float", "1.5"},
	} {
		t.Run(c.columnType+" "+c.function, func(t *testing.T) {
			w := newWorld(t, hoursAndDays(c.columnType, c.function, ""))
			w.write("a 10:00 v="+c.value, "a 11:00 v="+c.value)
			w.pass("hourly")
			_, err := w.rollups.Compute(t.Context(), "daily", between("00:00", "23:00"), rollup.ComputeOptions{})
			require.ErrorIs(t, err, fault.Conflict)
			require.Regexp(t, `v_`+c.function+` of entity "a" in the bucket at \S+ `+c.cause, err.Error())
			w.write("a 10:00 v=1", "a 11:00 v=2")
			w.sync()
			w.expect("daily", "a 00:00 v_"+c.function+"="+c.mended)
		})
	}
}

func TestALateRowChangesEveryBucketThatItIsCarriedTo(t *testing.T) {
	w := newWorld(t, hoursAndDays("number", "twavg", ""))
	w.write("a 09:50 v=100", "a 10:02 v=10", "a 10:55 v=100")
	w.sync()
	w.expectIn("hourly", between("10:00", "12:00"), "a 10:00 v_twavg=20.5", "a 11:00 v_twavg=100")
	w.write("a 10:58 v=0")
	w.sync()
	later := w.read("hourly", frame.RegionOf(nil, chrono.Since(at("11:00"))), true)
	require.Len(t, later, 35*24)
	for _, r := range later {
		require.Equal(t, "0", r.cells["v_twavg"], r)
	}
}

func TestDaysFollowTheWallClock(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ zone, around, day string }{
		{"Europe/Berlin", "2024-03-31", "a 2024-03-30T23:00 v_sum=23"},
		{"Europe/Berlin", "2024-10-27", "a 2024-10-26T22:00 v_sum=25"},
		{"America/Sao_Paulo", "2017-10-15", "a 2017-10-15T03:00 v_sum=23"},
	} {
		t.Run(c.zone+c.around, func(t *testing.T) {
			w := newWorld(t, "time_zone: "+c.zone+hoursAndDays("number", "sum", ""))
			var lines []string
			for hour := -48; hour < 48; hour++ {
				lines = append(lines, "a "+at(c.around).Add(time.Duration(hour)*time.Hour).UTC().Format("2006-01-02T15:04")+" v=1")
			}
			w.write(lines...)
			w.sync()
			w.expectIn("daily", chrono.Span{From: at(c.around).Add(-12 * time.Hour), To: at(c.around).Add(12 * time.Hour)}, c.day)
		})
	}
}

func TestALateRowReachesEveryLevel(t *testing.T) {
	w := newWorld(t, fourLevels)
	w.write("a 2025-04-10T10:00 v=1", "a 2025-05-31T10:00 v=2")
	w.sync()
	w.write("a 2025-04-10T10:00:30 v=4")
	w.sync()
	w.expect("minutes", "a 2025-04-10T10:00 v_sum=5", "a 2025-05-31T10:00 v_sum=2")
	w.expect("hourly", "a 2025-04-10T10:00 v_sum=5", "a 2025-05-31T10:00 v_sum=2")
	w.expect("daily", "a 2025-04-10 v_sum=5") // the lag of May's last day has not passed
	w.expect("monthly", "a 2025-04-01 v_sum=5")
}

func TestMillisecondsSentAsSecondsAreRefused(t *testing.T) {
	w := newWorld(t, fourLevels)
	w.write("a 10:00 v=1")
	w.sync()
	rows := w.frame("raw", []row{{frame.Position{Entity: "a", Time: 1585670400000 * 1e6}, map[string]string{"v": "1"}}})
	_, err := w.store.Import(t.Context(), w.archive("raw"), frame.Rows(rows), importOptions)
	require.ErrorIs(t, err, fault.Invalid)
	require.ErrorContains(t, err, "52217")
	require.ErrorContains(t, err, "Is this milliseconds?")
	w.sync()
	require.Equal(t, at("10:01"), w.progress("minutes").Watermark)
}

func TestABucketIsStoredOnceItsLagHasPassedAndReadFreshBefore(t *testing.T) {
	w := newWorld(t, hoursAndDays("number", "sum", ""))
	w.clock.Set(at("11:04"))
	w.write("a 10:30 v=1")
	w.sync()
	w.expect("hourly")
	require.Equal(t, parseRows("a 00:00 v_sum=1"), w.read("daily", frame.Everything, false))
	w.clock.Set(at("11:05"))
	w.sync()
	w.expect("hourly", "a 10:00 v_sum=1")
	w.expect("daily")
}

func TestEachSourceIsComputedAloneAndClipped(t *testing.T) {
	w := newWorld(t, `
archives:
  old: {columns: {v: number}}
  raw: {columns: {v: number}}
rollups:
  hourly:
    sources: [{name: old, to: "2024-03-01T12:00:00Z"}, {name: raw, from: "2024-03-01T12:00:00Z"}]
    bucket: 1h
    aggregations: {v: [increase]}`)
	require.NoError(t, w.tryWrite("old", "a 10:00 v=100", "a 14:00 v=104"))
	w.write("a 11:00 v=7000", "a 13:00 v=7020")
	w.sync()
	w.expect("hourly", "a 10:00 v_increase=1", "a 11:00 v_increase=1", "a 12:00 v_increase=10")
}

func TestManualTimeStaysOpenUntilABackfillCoversIt(t *testing.T) {
	w := newWorld(t, hoursAndDays("number", "sum", ", backfill: manual"))
	w.write("a 10:00 v=1", "a 2024-03-02 v=2")
	w.sync()
	w.expect("hourly")
	require.False(t, w.coverage("hourly").Done.Contains(at("15:00")))
	require.True(t, w.coverage("daily").Blocked.Contains(at("15:00")))

	_, err := w.rollups.Compute(t.Context(), "hourly", between("2024-03-01", "2024-03-02"), rollup.ComputeOptions{Backfill: true})
	require.NoError(t, err)
	w.write("a 15:00 v=4")
	w.sync()
	w.expect("daily", "a 00:00 v_sum=5")
	require.True(t, w.coverage("daily").Done.Covers(between("2024-03-01", "2024-03-02")))
}

func TestAFreezeHoldsChangesUntilItIsLifted(t *testing.T) {
	w := newWorld(t, hoursAndDays("number", "sum", ""))
	w.write("a 10:00 v=1", "a 11:00 v=2")
	w.sync()
	w.freeze("hourly", at("11:30"))
	w.write("a 10:30 v=10", "a 11:30 v=20")
	require.NoError(t, w.rollups.Rewind(t.Context(), "hourly", at("00:00")))
	w.sync()
	require.EqualValues(t, 1, w.force("hourly").Kept)
	w.sync()
	w.expect("daily", "a 00:00 v_sum=23")
	require.Equal(t, parseRows("a 00:00 v_sum=23"), w.read("daily", frame.Everything, false))
	require.EqualValues(t, 1, w.progress("hourly").Held)

	require.NoError(t, w.catalog.Unfreeze(t.Context(), "hourly"))
	w.sync()
	w.expect("daily", "a 00:00 v_sum=33")
}

func TestUnfreezingDropsWhatWasDeletedBeforeTheSourceStoredIt(t *testing.T) {
	w := newWorld(t, hoursAndDays("number", "sum", ""))
	w.write("a 10:00 v=1")
	w.sync()
	w.write("a 12:00 v=2")
	w.freeze("daily", at("2024-03-02"))
	_, err := w.store.Delete(t.Context(), w.archive("raw"), frame.RegionOf([]string{"a"}, between("12:00", "13:00")))
	require.NoError(t, err)
	w.sync()
	w.expect("daily", "a 00:00 v_sum=3")

	require.NoError(t, w.catalog.Unfreeze(t.Context(), "daily"))
	w.sync()
	w.expect("daily", "a 00:00 v_sum=1")
}

func TestFreezingACounterListsTheEntitiesThatCanStillChangeIt(t *testing.T) {
	w := newWorld(t, hoursAndDays("number", "increase", ""))
	w.write("a 10:00 v=1", "a 12:30 v=2", "b 10:00 v=1")
	unsettled, err := w.rollups.Unsettled(t.Context(), "hourly", at("12:00"))
	require.NoError(t, err)
	require.Equal(t, []string{"b"}, unsettled)
}

func TestADeleteEmptiesBucketsAndPartitions(t *testing.T) {
	w := newWorld(t, hoursAndDays("number", "sum", ""))
	w.write("a 10:00 v=1", "b 10:00 v=2", "a 12:00 v=4")
	w.sync()
	deleted, err := w.store.Delete(t.Context(), w.archive("raw"), frame.RegionOf([]string{"a"}, chrono.Always))
	require.NoError(t, err)
	require.EqualValues(t, 2, deleted)
	w.sync()
	w.expect("daily", "b 00:00 v_sum=2")
	require.Equal(t, chrono.Set{between("10:00", "11:00")}, w.coverage("hourly").Filled)
}

func TestAnOldBucketThatDoesNotNestFailsAlone(t *testing.T) {
	w := newWorld(t, "time_zone: Africa/Monrovia"+hoursAndDays("number", "sum", ""))
	w.write("a 1970-06-01T12:00 v=1", "a 10:00 v=2") // 44 minutes and 30 seconds behind UTC until 1972
	w.pass("hourly")
	_, err := w.rollups.Compute(t.Context(), "daily", chrono.Always, rollup.ComputeOptions{})
	require.ErrorContains(t, err, "do not nest")
	w.sync()
	w.expect("daily", "a 00:00 v_sum=2")
	require.False(t, w.coverage("daily").Done.Contains(at("1970-06-01T12:00")))
}

func TestCheckFindsWrongRowsAndDamageAndAForcedRunMendsThem(t *testing.T) {
	w := newWorld(t, hoursAndDays("number", "sum", ""))
	w.write("a 10:00 v=1", "a 15:00 v=2")
	w.sync()
	w.write("a 10:00 v=5")
	_, err := w.pool.Exec(t.Context(), `DELETE FROM kalends.changes`)
	require.NoError(t, err)
	checked, err := w.rollups.Check(t.Context(), "hourly")
	require.NoError(t, err)
	require.Equal(t, []rollup.Difference{{Position: frame.Position{Entity: "a", Time: at("10:00")}, Column: "v_sum", Stored: "1", Computed: "5"}}, checked.Differences)

	hourly := w.archive("hourly")
	_, err = w.pool.Exec(t.Context(), `UPDATE kalends.segments SET data = set_byte(data, 12, get_byte(data, 12) # 1) WHERE archive_id = $1`, hourly.ID)
	require.NoError(t, err)
	_, damaged, err := w.store.Verify(t.Context(), hourly)
	require.NoError(t, err)
	require.Len(t, damaged, 1)
	_, err = frame.Collect(w.store.Scan(t.Context(), hourly, frame.Everything, nil))
	require.ErrorIs(t, err, fault.Damaged)
	require.ErrorContains(t, err, `of "hourly"`)

	_, err = w.rollups.Compute(t.Context(), "hourly", between("10:00", "11:00"), rollup.ComputeOptions{Force: true})
	require.NoError(t, err)
	w.sync()
	w.expect("hourly", "a 10:00 v_sum=5", "a 15:00 v_sum=2")
}

func TestARollupAddedLaterBackfillsItself(t *testing.T) {
	w := newWorld(t, "archives: {raw: {columns: {v: number}}}")
	w.write("a 2020-01-01 v=1", "a 10:00 v=2")
	catalogtest.Apply(t, w.catalog, hoursAndDays("number", "sum", ", start: 2021-01-01"))
	w.sync()
	w.expect("daily", "a 00:00 v_sum=2")
	require.Equal(t, at("2021-01-01"), w.coverage("hourly").First)
}

func TestALongEntityIsComputedInStretches(t *testing.T) {
	w := newWorld(t, hoursAndDays("number", "sum, twavg, increase", ", carry_lookback: 100h, max_step: 200h"))
	w.write("a 10:00 v=1", "b 10:00 v=1", "b 2024-03-08 v=9", "b 2024-12-01 v=20", "c 10:00 v=1")
	whole := w.read("hourly", frame.Everything, false)
	require.Len(t, whole, 100+158+100+100+100)

	w.rollups.SetHeldValues(1)
	a := w.archive("hourly")
	for f, err := range w.reading("raw", frame.Everything, true).Aggregate(t.Context(), rollup.Spot{Source: w.archive("raw"), Plan: a.Rollup.Plan, Grid: a.Rollup.Grid}, frame.Everything) {
		require.NoError(t, err)
		require.LessOrEqual(t, f.Len(), 4)
	}
	require.Equal(t, whole, w.read("hourly", frame.Everything, false))
}
