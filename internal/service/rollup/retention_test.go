package rollup_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/job"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/format/segment"
	"github.com/kalends/kalends/internal/plumbing/folder"
	"github.com/kalends/kalends/internal/service/archive"
	"github.com/kalends/kalends/internal/service/catalog"
	"github.com/kalends/kalends/internal/service/catalog/catalogtest"
	"github.com/kalends/kalends/internal/service/retention"
	"github.com/kalends/kalends/internal/service/retention/cold"
	"github.com/kalends/kalends/internal/service/rollup"
)

// expiring is hoursAndDays with 30 days of raw rows. The world's clock puts the cut at 2025-05-02.
func expiring(functions, more string) string {
	return strings.Replace(hoursAndDays("number", functions, ""), "raw: {", "raw: {retention: 30d, "+more, 1)
}

func TestNothingRecomputesABucketFromExpiredRows(t *testing.T) {
	w := newWorld(t, expiring("sum", ""))
	w.write("a 10:00 v=1", "a 10:30 v=2", "a 2025-05-20 v=4")
	w.sync()
	require.EqualValues(t, 2, w.expire("raw").Rows)
	w.expect("raw", "a 2025-05-20 v=4")
	sums := []string{"a 10:00 v_sum=3", "a 2025-05-20 v_sum=4"}

	outlived, err := w.rollups.Outlived(t.Context(), w.archive("hourly"))
	require.NoError(t, err)
	require.Equal(t, at("11:00"), outlived)
	require.EqualValues(t, 1, w.force("hourly").Kept)
	w.expect("hourly", sums...)
	require.NoError(t, w.rollups.Rewind(t.Context(), "hourly", at("2020-01-01")))
	require.Equal(t, parseRows(sums...), w.read("hourly", frame.Everything, false))
	w.sync()
	w.expect("hourly", sums...)
	w.write("b 10:15 v=8")
	w.sync()
	w.expect("hourly", append(sums, "b 10:00 v_sum=8")...)
}

func TestRetentionKeepsWhatARollupHasNotTakenIn(t *testing.T) {
	w := newWorld(t, expiring("sum", ""))
	w.write("a 10:00 v=1")
	w.sync()
	require.Empty(t, w.holds("raw"), "rows that only wait for the job are not held")
	require.NoError(t, w.catalog.Disable(t.Context(), "hourly"))
	w.write("a 12:00 v=2", "a 12:30 v=4")
	w.expire("raw")
	w.expect("raw", "a 12:00 v=2", "a 12:30 v=4")
	require.Equal(t, "rollup \"hourly\" is disabled, which holds 2 rows; run `kalends rollup activate hourly`", w.holds("raw"))

	require.NoError(t, w.catalog.Activate(t.Context(), "hourly"))
	w.sync()
	w.expire("raw")
	require.Empty(t, w.holds("raw"))
	w.expect("raw")
	w.expect("daily", "a 00:00 v_sum=7")
}

func TestOnlyAWriteBeforeItsEntitysHorizonIsRefused(t *testing.T) {
	w := newWorld(t, expiring("sum", ""))
	w.write("a 10:00 v=1")
	w.sync()
	w.expire("raw")

	err := w.tryWrite("raw", "a 10:59 v=2", "a 2025-05-30 v=4")
	require.ErrorIs(t, err, fault.Conflict)
	require.Regexp(t, "horizon at 2024-03-01T11:00:00Z.*--skip-expired.*archive restore", err.Error())
	_, err = w.store.Delete(t.Context(), w.archive("raw"), frame.Everything)
	require.ErrorIs(t, err, fault.Conflict)
	require.ErrorContains(t, err, "kalends erase")
	w.expect("raw")

	rows := w.frame("raw", parseRows("a 10:59 v=2", "a 11:00 v=4", "b 2019-01-01 v=8"))
	written, err := w.store.Import(t.Context(), w.archive("raw"), frame.Rows(rows), archive.Options{SkipExpired: true})
	require.NoError(t, err)
	require.Equal(t, [2]int64{2, 1}, [2]int64{written.Rows, written.Expired})
	w.sync()
	w.expire("raw")
	w.expect("raw")
	w.expect("daily", "a 00:00 v_sum=5", "b 2019-01-01 v_sum=8")
}

func TestTheScheduledJobLeavesADayToLoadAHistoryInAnyOrder(t *testing.T) {
	w := newWorld(t, expiring("sum", ""))
	w.write("a 2024-03-02 v=1")
	w.sync()
	require.Zero(t, w.expireAs("raw", true).Rows)
	require.Contains(t, w.holds("raw"), "the job waits a day before it gives an entity its first horizon, which holds 1 row")
	w.clock.Advance(23 * time.Hour)
	w.write("a 2024-03-01 v=2")
	w.sync()
	require.Zero(t, w.expireAs("raw", true).Rows)
	w.clock.Advance(time.Hour)
	require.EqualValues(t, 2, w.expireAs("raw", true).Rows)
	w.write("a 2024-03-03 v=4")
	w.sync()
	require.EqualValues(t, 1, w.expireAs("raw", true).Rows, "only the first horizon waits")
}

func TestTheFirstOpenBucketTakesWhatTheFinalOnesGotTooMuchOrTooLittle(t *testing.T) {
	w := newWorld(t, expiring("increase", ""))
	w.write("a 2025-04-30 v=100", "a 2025-05-01 v=124", "a 2025-05-01T23:00 v=147", "a 2025-05-02T03:00 v=155")
	w.sync()
	require.EqualValues(t, 3, w.expire("raw").Rows)
	finals := []string{"a 2025-04-30 v_increase=24", "a 2025-05-01 v_increase=25"}
	w.expect("daily", append(finals, "a 2025-05-02 v_increase=6")...)

	w.write("a 2025-05-02T03:00 v=187")
	w.sync()
	w.expect("daily", append(finals, "a 2025-05-02 v_increase=38")...)
	_, err := w.store.Delete(t.Context(), w.archive("raw"), frame.RegionOf(nil, chrono.Since(at("2025-05-02"))))
	require.NoError(t, err)
	w.sync()
	w.expect("daily", append(finals, "a 2025-05-02 v_increase=-2")...)
}

func TestOfSilentEntitiesAndColumnsOnlyAnchorsStay(t *testing.T) {
	w := newWorld(t, `
archives: {raw: {columns: {v: number, second: number, other: number}, retention: 7d}}
rollups: {daily: {source: raw, bucket: day, aggregations: {v: [increase], second: [increase]}}}`)
	w.store = archive.New(w.pool, w.clock.Now)
	w.connect()
	now, rows := w.clock.Now(), []row{}
	for i := range 10_000 {
		for minute := 0; minute < 60; minute += 10 {
			born := now.Add(-time.Duration(20+i%40)*chrono.Day + time.Duration(minute)*time.Minute)
			rows = append(rows, row{frame.Position{Entity: fmt.Sprint("e", i), Time: born}, map[string]string{"v": strconv.Itoa(5000 + minute), "other": "7"}})
		}
	}
	w.write("z 2025-05-01 v=1 second=5", "z 2025-05-02 v=2 second=6", "z 2025-05-20 v=20", "z 2025-05-31 v=31")
	for part := range slices.Chunk(rows, 600) {
		_, err := w.store.Write(t.Context(), archive.Options{}, archive.Write{Archive: w.archive("raw"), Rows: w.frame("raw", part)})
		require.NoError(t, err)
	}
	w.sync()
	require.EqualValues(t, 60_003, w.expire("raw").Rows)
	w.expect("raw", "z 2025-05-31 v=31")
	anchors := func() (cells int) {
		require.NoError(t, w.pool.QueryRow(t.Context(), `SELECT count(*) FROM kalends.horizons, jsonb_path_query(anchors, '$.cells.*[*]')`).Scan(&cells))
		return cells
	}
	require.Equal(t, 4*10_000+3+2, anchors())

	w.write("z 2025-05-31 second=35")
	w.sync()
	w.expectIn("daily", between("2025-05-30", "2025-06-01"), "z 2025-05-30 v_increase=1 second_increase=1")
	_, err := w.catalog.Delete(t.Context(), "daily")
	require.NoError(t, err)
	w.expire("raw")
	require.Zero(t, anchors())
}

// Segments hold long runs of each entity, and the floor cuts into them every hour.
func TestHourlyRunsRewriteARowAtMostThreeTimes(t *testing.T) {
	w := newWorld(t, "archives: {raw: {columns: {v: number}, retention: 200h}}")
	w.store = archive.New(w.pool, w.clock.Now)
	w.connect()
	holders := func() map[frame.Position]int64 {
		rows, err := w.pool.Query(t.Context(), "SELECT id, data FROM kalends.segments")
		require.NoError(t, err)
		var (
			id   int64
			data []byte
			all  = map[frame.Position]int64{}
		)
		_, err = pgx.ForEachRow(rows, []any{&id, &data}, func() error {
			f, err := segment.Decode(data, frame.Everything, []string{})
			for row := range f.Len() {
				all[f.At(row)] = id
			}
			return err
		})
		require.NoError(t, err)
		return all
	}
	rewrites, expired := map[frame.Position]int{}, int64(0)
	w.clock.Advance(23 * time.Minute)
	for range 480 {
		w.clock.Advance(time.Hour)
		var lines []string
		for i := range 12 {
			lines = append(lines, fmt.Sprintf("e%d %s v=1", i%3, w.clock.Now().Add(time.Duration(i/3-4)*15*time.Minute).UTC().Format("2006-01-02T15:04")))
		}
		w.write(lines...)
		w.compact("raw")
		before := holders()
		expired += w.expire("raw").Rows
		for at, id := range holders() {
			if before[at] != id {
				rewrites[at]++
			}
		}
	}
	require.EqualValues(t, 280*12, expired)
	require.LessOrEqual(t, slices.Max(slices.Collect(maps.Values(rewrites))), 3)
}

func TestColdStorageGivesRowsBack(t *testing.T) {
	dir := t.TempDir()
	w := newWorld(t, expiring("sum", "cold_storage: "+dir+", "))
	rows := []string{"a 10:00 v=1", "a 10:10 v=null", "a 12:00 v=2", "b 10:00 v=0.1"}
	w.write(rows...)
	w.sync()

	marker := filepath.Join(dir, folder.File)
	require.NoError(t, os.Rename(marker, marker+".away"))
	_, err := w.retention.Expire(t.Context(), "raw", job.Options{})
	require.ErrorIs(t, err, fault.Conflict)
	require.NoError(t, os.Rename(marker+".away", marker))
	dry, err := w.retention.Expire(t.Context(), "raw", job.Options{DryRun: true})
	require.NoError(t, err)
	require.EqualValues(t, 4, dry.Rows)
	w.expect("raw", rows...)

	require.Len(t, w.expire("raw").Files, 1)
	w.expect("raw")
	w.write("a 14:00 v=8", "c 14:00 v=3")
	w.sync()
	w.expire("raw")

	require.NoError(t, w.restore("raw", between("13:30", "13:31")))
	w.expect("raw", "a 14:00 v=8") // c has no rows before the end of the range
	require.ErrorIs(t, w.tryWrite("raw", "a 12:00 v=3"), fault.Conflict)
	require.NoError(t, w.restore("raw", between("10:05", "10:06")))
	w.expect("raw", rows[0], rows[1], rows[2], "a 14:00 v=8", rows[3])
	require.Equal(t, "[c 2024-03-01T14:00:00Z]", fmt.Sprint(w.coldPositions(dir)))
	w.write("a 10:00 v=5")
	w.sync()
	w.expect("daily", "a 00:00 v_sum=15", "b 00:00 v_sum=0.1", "c 00:00 v_sum=3")
}

func TestARollupThatOthersReadTakesItsSourcesHorizonAlong(t *testing.T) {
	w := newWorld(t, strings.Replace(expiring("sum", ""), "bucket: 1h", "bucket: 1h, retention: 60d", 1))
	w.write("a 10:00 v=1", "a 12:00 v=2")
	w.sync()
	w.expire("raw")
	w.write("a 13:00 v=4")
	require.Zero(t, w.expire("hourly").Rows)
	require.Contains(t, w.holds("hourly"), `its source "raw" has not expired that far, which holds 2 rows`)
	w.sync()
	require.EqualValues(t, 3, w.expire("hourly").Rows)
	require.ErrorIs(t, w.tryWrite("raw", "a 20:00 v=4"), fault.Conflict)
	w.write("a 2024-03-02 v=8")
	w.force("hourly")
	w.force("daily")
	w.expect("daily", "a 00:00 v_sum=7", "a 2024-03-02 v_sum=8")
}

func TestADropoutThatIsSeenAfterItsRowsHaveExpiredLeavesTheTotalRight(t *testing.T) {
	w := newWorld(t, strings.Replace(expiring("increase", ""), "bucket: 1h", "bucket: 1h, retention: 60d", 1))
	w.write("a 2024-03-02 v=5000", "a 2024-03-03 v=5024", "a 2024-03-04 v=24", "a 2024-03-05 v=0")
	w.sync()
	w.expire("raw")
	w.expire("hourly")
	w.write("a 2024-03-07 v=5120") // 24 and 0 were a dropout
	w.sync()
	total := 0.0
	for _, r := range w.read("daily", frame.Everything, true) {
		total += number(r.cells["v_increase"])
	}
	require.InDelta(t, 120, total, 1e-9)
}

func TestARestoredDayTakesWritesAgainWithCarryAndCounters(t *testing.T) {
	cold := "cold_storage: " + t.TempDir() + ", "
	w := newWorld(t, strings.Replace(expiring("increase, twavg", cold), "bucket: 1h", cold+"bucket: 1h, retention: 60d", 1))
	var rows []string
	for i := range 2 * 90 {
		rows = append(rows, fmt.Sprintf("a %s v=%d", at("2024-03-01").Add(time.Duration(i)*12*time.Hour).UTC().Format("2006-01-02T15:04"), 10000+12*i))
	}
	w.write(rows...)
	w.sync()
	w.expire("raw")
	w.expire("hourly")
	require.ErrorIs(t, w.tryWrite("raw", "a 2024-04-10 v=10954"), fault.Conflict)

	require.NoError(t, w.restore("raw", between("2024-04-10", "2024-04-11")))
	w.write("a 2024-04-10 v=10954")
	for _, step := range []func(){w.sync, func() { w.force("hourly"); w.sync() }, func() { w.expire("raw"); w.force("hourly"); w.sync() }} {
		step()
		w.expectIn("daily", between("2024-04-08", "2024-04-12"), "a 2024-04-08 v_increase=24 v_twavg=10918",
			"a 2024-04-09 v_increase=18 v_twavg=10942", "a 2024-04-10 v_increase=30 v_twavg=10963", "a 2024-04-11 v_increase=24 v_twavg=10990")
	}
}

func TestARollupDoesNotExpireWhereItsSourceIsRestoredMeanwhile(t *testing.T) {
	w := newWorld(t, strings.Replace(expiring("sum", "cold_storage: "+t.TempDir()+", "), "bucket: 1h", "bucket: 1h, retention: 60d", 1))
	w.write("a 10:00 v=1", "a 23:00 v=2")
	w.sync()
	w.expire("raw")
	finish := w.gate.Hold(t, "LockSegments", func() error {
		_, err := w.retention.Expire(t.Context(), "hourly", job.Options{})
		return err
	})
	require.NoError(t, w.restore("raw", chrono.Always))
	require.NoError(t, finish())
	w.write("a 10:30 v=4")
	w.sync()
	w.expect("daily", "a 00:00 v_sum=7")
}

func TestARestoreRefillsTheRollupInTheMiddleAndEmptiesNothingMeanwhile(t *testing.T) {
	w := newWorld(t, strings.Replace(expiring("sum", "cold_storage: "+t.TempDir()+", "), "bucket: 1h", "bucket: 1h, retention: 60d", 1))
	w.write("a 10:00 v=1", "a 12:00 v=2")
	w.sync()
	w.expire("raw")
	w.expire("hourly")
	w.freeze("hourly", at("11:00"))
	require.ErrorContains(t, w.restore("raw", chrono.Always), "kalends rollup unfreeze hourly")
	w.expect("raw")
	require.NoError(t, w.catalog.Unfreeze(t.Context(), "hourly"))

	restored, err := w.retention.Restore(t.Context(), "raw", between("10:00", "11:00"), func(int, int) {})
	require.NoError(t, err)
	require.Equal(t, []string{"hourly"}, restored.Rollups)
	w.write("a 10:00 v=5")
	require.NoError(t, w.running("hourly", between("10:00", "11:00"), rollup.ComputeOptions{})())
	w.pass("daily")
	w.expect("daily", "a 00:00 v_sum=3")
	require.Equal(t, parseRows("a 00:00 v_sum=7"), w.read("daily", frame.Everything, false))
	w.sync()
	w.expect("daily", "a 00:00 v_sum=7")
}

func TestTimeThatWasFrozenBeforeItWasComputedIsNotDone(t *testing.T) {
	w := newWorld(t, hoursAndDays("number", "sum", ", backfill: manual"))
	w.write("a 10:00 v=1", "a 14:00 v=2", "a 2024-03-02 v=4")
	w.sync()
	w.freeze("hourly", at("12:00"))
	require.Equal(t, chrono.Set{between("10:00", "12:00")}, w.coverage("hourly").Uncomputed)
	require.False(t, w.coverage("hourly").Done.Overlaps(between("10:00", "12:00")))
	w.force("hourly")
	w.sync()
	w.expect("daily", "a 2024-03-02 v_sum=4")

	require.NoError(t, w.catalog.Unfreeze(t.Context(), "hourly"))
	w.force("hourly")
	w.sync()
	require.Empty(t, w.coverage("hourly").Uncomputed)
	w.expect("daily", "a 00:00 v_sum=3", "a 2024-03-02 v_sum=4")
}

// coldPositions lists the rows of all files in a directory.
func (w *world) coldPositions(dir string) (positions []string) {
	w.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(w, err)
	for _, entry := range entries {
		if entry.Name() == folder.File {
			continue
		}
		require.Equal(w, ".parquet", filepath.Ext(entry.Name()))
		rows, err := frame.Collect(cold.Rows(filepath.Join(dir, entry.Name())))
		require.NoError(w, err)
		for row := range rows.Len() {
			positions = append(positions, fmt.Sprint(rows.At(row).Entity, " ", rows.At(row).Time))
		}
	}
	return positions
}

func TestARestoreDoesNotHandTheOnlyCopyToRetention(t *testing.T) {
	w := newWorld(t, expiring("sum", "cold_storage: "+t.TempDir()+", "))
	w.write("a 10:00 v=1")
	w.sync()
	w.expire("raw")
	_, err := w.catalog.Apply(t.Context(), catalogtest.Parse(t, expiring("sum", "")), catalog.ApplyOptions{Yes: true})
	require.NoError(t, err)
	require.ErrorContains(t, w.restore("raw", chrono.Always), "would delete the restored rows for good")
	w.expect("raw")
}

func TestAnErasureTakesItsKeysOutOfEarlierRequests(t *testing.T) {
	w := newWorld(t, hoursAndDays("number", "sum", ""))
	raw := []*schema.Archive{w.archive("raw")}
	var id int64
	for _, e := range []retention.Erasure{
		{Archives: raw, Entities: []string{"a"}},
		{Archives: raw, Entities: []string{"a", "b", "c"}},
		{Entities: []string{"a", "d"}}, // has other archives to go through
		{Archives: raw, Entities: []string{"a"}},
	} {
		var err error
		id, err = w.retention.Ask(t.Context(), e)
		require.NoError(t, err)
	}
	require.NoError(t, w.retention.Erase(t.Context(), id, func(int, int) {}))
	var left []string
	require.NoError(t, w.pool.QueryRow(t.Context(), "SELECT array_agg(entities::text ORDER BY id) FROM kalends.erasures").Scan(&left))
	require.Equal(t, []string{"{b,c}", "{a,d}"}, left)

	id, err := w.retention.Ask(t.Context(), retention.Erasure{Entities: []string{"a", "b", "c"}})
	require.NoError(t, err)
	require.NoError(t, w.retention.Erase(t.Context(), id, func(int, int) {}))
	require.NoError(t, w.pool.QueryRow(t.Context(), "SELECT array_agg(entities::text ORDER BY id) FROM kalends.erasures").Scan(&left))
	require.Equal(t, []string{"{d}"}, left)
}
