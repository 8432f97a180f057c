package rollup_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/archive"
	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/fault"
	"github.com/kalends/kalends/internal/frame"
	"github.com/kalends/kalends/internal/marked"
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
	require.NoError(t, w.catalog.Disable(t.Context(), "hourly"))
	w.write("a 12:00 v=2", "a 12:30 v=4")
	report := w.expire("raw")
	w.expect("raw", "a 12:00 v=2", "a 12:30 v=4")
	require.Contains(t, fmt.Sprint(report.Holds), `rollup "hourly" is disabled`)

	require.NoError(t, w.catalog.Activate(t.Context(), "hourly"))
	w.sync()
	require.Empty(t, w.expire("raw").Holds)
	w.expect("raw")
	w.expect("daily", "a 00:00 v_sum=7")
}

func TestOnlyAWriteThatWouldAlterAnExpiredBucketIsRefused(t *testing.T) {
	w := newWorld(t, expiring("sum", ""))
	w.write("a 10:00 v=1")
	w.sync()
	w.expire("raw")

	err := w.tryWrite("raw", "a 10:59 v=2", "a 2025-05-30 v=4")
	require.ErrorIs(t, err, fault.Conflict)
	require.ErrorContains(t, err, "--skip-expired")
	require.ErrorContains(t, err, "archive restore")
	_, err = w.store.Delete(t.Context(), w.archive("raw"), frame.Everything)
	require.ErrorIs(t, err, fault.Conflict)
	w.expect("raw")

	rows := w.frame("raw", parseRows("a 10:59 v=2", "a 11:00 v=4", "a 2019-01-01 v=8"))
	written, err := w.store.Import(t.Context(), w.archive("raw"), frame.Rows(rows), archive.Options{SkipExpired: true})
	require.NoError(t, err)
	require.Equal(t, [2]int64{2, 1}, [2]int64{written.Rows, written.Expired})
	w.sync()
	w.expire("raw")
	w.expect("raw")
	w.expect("daily", "a 2019-01-01 v_sum=8", "a 00:00 v_sum=5")
}

func TestCountersStayRightAcrossTheCut(t *testing.T) {
	w := newWorld(t, expiring("increase", ""))
	w.write("a 2025-04-28 v=100", "a 2025-04-28T12:00 v=106", "a 2025-04-29 v=112", "a 2025-04-30 v=124", "a 2025-05-01 v=136")
	w.sync()
	w.expire("raw") // a is silent, and its next reading will count for the time since its last
	w.write("a 2025-05-03 v=184")
	w.sync()
	require.Positive(t, w.expire("raw").Rows)
	require.ErrorIs(t, w.tryWrite("raw", "a 2025-05-02T12:00 v=150"), fault.Conflict)
	w.write("a 2025-04-27 v=52")
	w.force("hourly")
	w.sync()
	w.expect("daily", "a 2025-04-27 v_increase=48", "a 2025-04-28 v_increase=12", "a 2025-04-29 v_increase=12",
		"a 2025-04-30 v_increase=12", "a 2025-05-01 v_increase=24", "a 2025-05-02 v_increase=24")
}

func TestColdStorageGivesRowsBack(t *testing.T) {
	dir := t.TempDir()
	w := newWorld(t, expiring("sum", "cold_storage: "+dir+", "))
	rows := []string{"a 10:00 v=1", "a 10:10 v=null", "a 12:00 v=2", "b 10:00 v=0.1"}
	w.write(rows...)
	w.sync()

	marker := filepath.Join(dir, marked.File)
	require.NoError(t, os.Rename(marker, marker+".away"))
	_, err := w.retention.Expire(t.Context(), "raw", false)
	require.ErrorIs(t, err, fault.Conflict)
	require.NoError(t, os.Rename(marker+".away", marker))
	dry, err := w.retention.Expire(t.Context(), "raw", true)
	require.NoError(t, err)
	require.EqualValues(t, 4, dry.Rows)
	w.expect("raw", rows...)

	require.Len(t, w.expire("raw").Files, 1)
	w.expect("raw")
	restored, err := w.retention.Restore(t.Context(), "raw", between("10:05", "10:06"))
	require.NoError(t, err)
	require.Empty(t, restored.Sealed)
	w.expect("raw", rows[0], rows[1], rows[3])
	w.write("a 10:00 v=5")
	require.ErrorIs(t, w.tryWrite("raw", "a 12:00 v=3"), fault.Conflict)
	_, err = w.retention.Restore(t.Context(), "raw", chrono.Always)
	require.NoError(t, err)
	w.sync()
	w.expect("daily", "a 00:00 v_sum=7", "b 00:00 v_sum=0.1")
}

func TestAColdFileWhoseRowsWereNeverDeletedIsRemoved(t *testing.T) {
	dir := t.TempDir()
	w := newWorld(t, expiring("sum", "cold_storage: "+dir+", "))
	w.write("a 10:00 v=1")
	w.sync()
	ctx, crash := context.WithCancel(t.Context())
	finish := w.gate.Hold(t, "FinishColdFile", func() error {
		_, err := w.retention.Expire(ctx, "raw", false)
		return err
	})
	crash()
	require.ErrorIs(t, finish(), context.Canceled)
	w.expect("raw", "a 10:00 v=1")

	written := w.expire("raw").Files
	files, err := filepath.Glob(filepath.Join(dir, "*.parquet"))
	require.NoError(t, err)
	require.Len(t, files, 1)
	require.Equal(t, written, files)
}

func TestARollupThatOthersReadExpiresOnlyWhereItsSourceHas(t *testing.T) {
	w := newWorld(t, strings.Replace(expiring("sum", ""), "bucket: 1h", "bucket: 1h, retention: 60d", 1))
	w.write("a 10:00 v=1", "a 12:00 v=2")
	w.sync()
	require.Zero(t, w.expire("hourly").Rows)
	w.expire("raw")
	require.EqualValues(t, 2, w.expire("hourly").Rows)
	require.ErrorIs(t, w.tryWrite("raw", "a 20:00 v=4"), fault.Conflict)
	w.force("daily")
	w.expect("daily", "a 00:00 v_sum=3")
}

// Carry and counters take a write into buckets that are sealed, and those above must still follow.
func TestAWriteIsRefusedIfItReachesABucketWhoseSourceRollupHasExpired(t *testing.T) {
	w := newWorld(t, strings.Replace(expiring("twavg", ""), "bucket: 1h", "bucket: 1h, retention: 60d, carry_lookback: 5h", 1))
	w.write("a 10:00 v=1")
	w.sync()
	w.expire("raw")
	w.expire("hourly")
	w.expect("hourly")
	require.ErrorIs(t, w.tryWrite("raw", "a 2024-02-29T23:00 v=7"), fault.Conflict)
	w.write("a 2024-02-29T18:00 v=7")
	w.sync()
	w.expect("daily", "a 2024-02-29 v_twavg=7", "a 00:00 v_twavg=1")
}

func TestARollupKeepsTheRowsThatACounterCanStillAlter(t *testing.T) {
	w := newWorld(t, strings.Replace(expiring("increase", ""), "bucket: 1h", "bucket: 1h, retention: 60d", 1))
	w.write("a 2024-03-01 v=9000", "a 2024-03-02 v=9024", "a 2024-03-03 v=5000", "a 2024-03-06 v=3000", "a 2024-03-07 v=0")
	w.sync()
	w.expire("raw")
	w.expire("hourly")
	w.write("a 2024-03-08 v=5120") // 3000 and 0 were a dropout
	w.sync()
	w.expectIn("daily", between("2024-03-03", "2024-03-05"), "a 2024-03-03 v_increase=24", "a 2024-03-04 v_increase=24")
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

	restored, err := w.retention.Restore(t.Context(), "raw", between("2024-04-10", "2024-04-11"))
	require.NoError(t, err)
	require.Empty(t, restored.Sealed)
	require.Less(t, restored.Rows, int64(30), "the day and the readings around it")
	w.write("a 2024-04-10 v=10954")
	require.ErrorIs(t, w.tryWrite("raw", "a 2024-04-09T23:00 v=10950"), fault.Conflict)
	for _, step := range []func(){w.sync, func() { w.force("hourly"); w.sync() }, func() { w.expire("raw"); w.force("hourly"); w.sync() }} {
		step()
		w.expectIn("daily", between("2024-04-08", "2024-04-12"), "a 2024-04-08 v_increase=24 v_twavg=10918",
			"a 2024-04-09 v_increase=18 v_twavg=10942", "a 2024-04-10 v_increase=30 v_twavg=10963", "a 2024-04-11 v_increase=24 v_twavg=10990")
	}
}

func TestARollupDoesNotExpireWhereItsSourceIsRestoredMeanwhile(t *testing.T) {
	w := newWorld(t, strings.Replace(expiring("sum", "cold_storage: "+t.TempDir()+", "), "bucket: 1h", "bucket: 1h, retention: 60d", 1))
	w.write("a 10:00 v=1", "a 12:00 v=2")
	w.sync()
	w.expire("raw")
	finish := w.gate.Hold(t, "LockSegments", func() error {
		_, err := w.retention.Expire(t.Context(), "hourly", false)
		return err
	})
	_, err := w.retention.Restore(t.Context(), "raw", chrono.Always)
	require.NoError(t, err)
	require.NoError(t, finish())
	w.write("a 10:30 v=4")
	w.sync()
	w.expect("daily", "a 00:00 v_sum=7")
}

func TestRestoringAnArchiveRestoresTheRollupThatACorrectionPassesThrough(t *testing.T) {
	cold := "cold_storage: " + t.TempDir() + ", "
	w := newWorld(t, strings.Replace(expiring("sum", cold), "bucket: 1h", cold+"bucket: 1h, retention: 60d", 1))
	w.write("a 10:00 v=1", "a 12:00 v=2")
	w.sync()
	w.expire("raw")
	w.expire("hourly")
	restored, err := w.retention.Restore(t.Context(), "raw", between("10:00", "11:00"))
	require.NoError(t, err)
	require.Equal(t, []string{"hourly"}, restored.Rollups)
	w.write("a 10:00 v=5")
	w.sync()
	w.expect("daily", "a 00:00 v_sum=7")
}

func TestRestoreNamesTheRollupThatKeepsTimeSealed(t *testing.T) {
	w := newWorld(t, strings.Replace(expiring("sum", "cold_storage: "+t.TempDir()+", "), "bucket: 1h", "bucket: 1h, retention: 60d", 1))
	w.write("a 10:00 v=1")
	w.sync()
	w.expire("raw")
	w.expire("hourly")
	restored, err := w.retention.Restore(t.Context(), "raw", chrono.Always)
	require.NoError(t, err)
	require.Equal(t, "hourly", restored.Beyond)
	require.ErrorIs(t, w.tryWrite("raw", "a 10:00 v=5"), fault.Conflict)
}
