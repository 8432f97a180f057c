package rollup_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/job"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/service/archive"
	"github.com/kalends/kalends/internal/service/catalog/catalogtest"
	"github.com/kalends/kalends/internal/service/rollup"
	"github.com/kalends/kalends/internal/testkit"
)

// Each test here holds one piece of work just before a query, and lets another commit.

var importOptions = archive.Options{Duplicates: frame.Refuse}

// hours returns a row for each of n hours from 1 March 2024.
func hours(entity string, n int, cells string) []string {
	lines := make([]string, n)
	for i := range lines {
		lines[i] = fmt.Sprint(entity, " ", at("00:00").Add(time.Duration(i)*time.Hour).UTC().Format("2006-01-02T15:04 "), cells)
	}
	return lines
}

// importing is an import large enough to be staged.
func (w *world) importing(cells string) func() error {
	rows, raw := w.frame("raw", parseRows(hours("a", 2400, cells)...)), w.archive("raw")
	return func() error {
		_, err := w.store.Import(w.Context(), raw, frame.Rows(rows), importOptions)
		return err
	}
}

func (w *world) running(name string, span chrono.Span, options rollup.ComputeOptions) func() error {
	return func() error {
		_, err := w.rollups.Compute(w.Context(), name, span, options)
		return err
	}
}

func (w *world) expiring() error {
	_, err := w.retention.Expire(w.Context(), "raw", job.Options{})
	return err
}

var firstDay = between("2024-03-01", "2024-03-02")

func TestTheLastCommitWinsWhateverTheOrderOfIDs(t *testing.T) {
	w := newWorld(t, hoursAndDays("number", "sum", ""))
	finish := w.gate.Hold(t, "TakeCommits", w.importing("v=1"))
	w.expect("raw")
	w.write("a 00:00 v=100")
	w.sync()
	require.NoError(t, finish())
	w.sync()
	w.expectIn("daily", firstDay, "a 00:00 v_sum=24")
}

func TestARollupActivatedDuringAnImportGetsItsRows(t *testing.T) {
	w := newWorld(t, "archives: {raw: {columns: {v: number}}}")
	finish := w.gate.Hold(t, "TakeCommits", w.importing("v=1"))
	catalogtest.Apply(t, w.catalog, hoursAndDays("number", "sum", ""))
	w.sync()
	require.NoError(t, finish())
	w.sync()
	w.expectIn("daily", firstDay, "a 00:00 v_sum=24")
}

func TestActivationWaitsForAWriteThatHasReadItsDependents(t *testing.T) {
	w := newWorld(t, hoursAndDays("number", "sum", ", state: created"))
	finish := w.gate.Hold(t, "commit", w.importing("v=1"))
	activated := make(chan error, 1)
	go func() { activated <- w.catalog.Activate(t.Context(), "hourly") }()
	testkit.AwaitLockWait(t, w.pool)
	require.NoError(t, finish())
	require.NoError(t, <-activated)
	w.sync()
	w.expectIn("daily", firstDay, "a 00:00 v_sum=24")
}

func TestARunClearsOnlyTheChangesThatItSaw(t *testing.T) {
	w := newWorld(t, hoursAndDays("number", "sum", ""))
	w.write("a 10:00 v=1")
	finish := w.gate.Hold(t, "LockSegments", w.running("hourly", firstDay, rollup.ComputeOptions{}))
	w.write("a 10:30 v=2")
	_, err := w.rollups.Plan(t.Context(), "hourly")
	require.NoError(t, err)
	require.NoError(t, finish())
	w.expect("hourly", "a 10:00 v_sum=1")
	w.sync()
	w.expect("hourly", "a 10:00 v_sum=3")
}

func TestAPassCannotPutOlderNumbersUnderAFreeze(t *testing.T) {
	w := newWorld(t, hoursAndDays("number", "sum", ""))
	w.write("a 10:00 v=1")
	w.sync()
	w.write("a 11:00 v=2")
	finish := w.gate.Hold(t, "LockDefinitions", func() error { return w.rollups.Freeze(t.Context(), "daily", firstDay.To) })
	w.expect("daily", "a 00:00 v_sum=3")
	w.pass("daily") // from the hours as they are stored
	w.expect("daily", "a 00:00 v_sum=1")
	require.NoError(t, finish())
	w.sync()
	w.expect("daily", "a 00:00 v_sum=3")
}

func TestAWriteBesideAFreezeIsHeldAndReported(t *testing.T) {
	w := newWorld(t, hoursAndDays("number", "sum", ""))
	w.write("a 10:00 v=1")
	var frozen rollup.Frozen
	finish := w.gate.Hold(t, "LockDefinitions", func() (err error) {
		frozen, err = w.rollups.FreezeUntil(t.Context(), "hourly", "2024-03-02")
		return err
	})
	w.write("a 10:30 v=2")
	require.NoError(t, finish())
	require.True(t, frozen.Behind)
	w.sync()
	w.expect("hourly", "a 10:00 v_sum=1")
	require.NoError(t, w.catalog.Unfreeze(t.Context(), "hourly"))
	w.sync()
	w.expect("daily", "a 00:00 v_sum=3")
}

func TestAChangeStraddlesRunsTheDueEdgeAndAFreeze(t *testing.T) {
	w := newWorld(t, hoursAndDays("number", "integral", ", carry_lookback: 5h"))
	w.clock.Set(at("13:30"))
	w.freeze("hourly", at("11:00"))
	w.write("a 10:00 v=1")
	all := hours("a", 15, "v_integral=3600")[10:]
	require.NoError(t, w.running("hourly", between("12:00", "13:00"), rollup.ComputeOptions{})())
	w.expect("hourly", all[2])
	w.sync()
	w.expect("hourly", all[1:3]...)
	w.clock.Set(at("20:00"))
	require.NoError(t, w.catalog.Unfreeze(t.Context(), "hourly"))
	w.sync()
	w.expect("hourly", all...)
}

func TestARunCommitsEverythingOrNothing(t *testing.T) {
	w := newWorld(t, hoursAndDays("number", "sum", ""))
	w.sync()
	w.write("a 10:00 v=1")
	finish := w.gate.Hold(t, "AdvanceCoverage", w.running("hourly", firstDay, rollup.ComputeOptions{}))
	_, err := w.pool.Exec(t.Context(), `SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
		WHERE datname = current_database() AND state = 'idle in transaction'`)
	require.NoError(t, err)
	require.Error(t, finish())
	w.expect("hourly")
	require.Equal(t, chrono.Min, w.progress("hourly").Watermark)
	require.EqualValues(t, 1, w.progress("hourly").Pending)
	waiting, err := w.rollups.Due(t.Context())
	require.NoError(t, err)
	require.Contains(t, waiting, w.archive("hourly"))

	w.sync()
	w.expect("daily", "a 00:00 v_sum=1")
	require.Equal(t, at("11:00"), w.progress("hourly").Watermark)
}

func TestAnOlderResultCannotLandLast(t *testing.T) {
	t.Parallel()
	for _, force := range []bool{false, true} {
		t.Run(fmt.Sprint("force ", force), func(t *testing.T) {
			w := newWorld(t, hoursAndDays("number", "sum", ""))
			w.write("a 10:00 v=1")
			finish := w.gate.Hold(t, "LockSegments", w.running("hourly", firstDay, rollup.ComputeOptions{Force: force}))
			w.write("a 10:00 v=2")
			w.sync()
			require.NoError(t, finish())
			w.expect("hourly", "a 10:00 v_sum=2")
		})
	}
}

func TestRunsOverDifferentSpansGoInParallel(t *testing.T) {
	w := newWorld(t, hoursAndDays("number", "sum", ""))
	w.write("a 10:00 v=1", "a 11:00 v=2")
	var first rollup.Result
	finish := w.gate.Hold(t, "LockSegments", func() (err error) {
		first, err = w.rollups.Compute(t.Context(), "hourly", between("10:00", "11:00"), rollup.ComputeOptions{})
		return err
	})
	require.NoError(t, w.running("hourly", between("11:00", "12:00"), rollup.ComputeOptions{})())
	w.write("a 10:00 v=100") // a second try would see it
	require.NoError(t, finish())
	require.EqualValues(t, 1, first.RowsWritten)
	w.expect("hourly", "a 10:00 v_sum=1", "a 11:00 v_sum=2")
}

func TestARunYieldsToAFreezeOrADeleteOfItsRollup(t *testing.T) {
	w := newWorld(t, hoursAndDays("number", "sum", ""))
	w.write("a 10:00 v=1", "a 12:00 v=2")
	finish := w.gate.Hold(t, "LockSegments", w.running("hourly", firstDay, rollup.ComputeOptions{}))
	require.NoError(t, w.catalog.Freeze(t.Context(), "hourly", at("11:00")))
	require.NoError(t, finish())
	w.expect("hourly", "a 12:00 v_sum=2")

	finish = w.gate.Hold(t, "LockSegments", w.running("daily", firstDay, rollup.ComputeOptions{}))
	id, err := w.catalog.Delete(t.Context(), "daily")
	require.NoError(t, err)
	more, err := w.store.Drop(t.Context(), id)
	require.NoError(t, err)
	require.False(t, more)
	require.ErrorIs(t, finish(), fault.NotFound)
	stats, err := w.store.Stats(t.Context(), id)
	require.NoError(t, err)
	require.NotContains(t, stats, id)
}

func TestARunCannotReviveAnEntityThatWasDeletedMeanwhile(t *testing.T) {
	w := newWorld(t, hoursAndDays("number", "integral", ", carry_lookback: 2h"))
	w.write("a 10:00 v=1")
	finish := w.gate.Hold(t, "LockSegments", w.running("hourly", firstDay, rollup.ComputeOptions{}))
	_, err := w.store.Delete(t.Context(), w.archive("raw"), frame.Everything)
	require.NoError(t, err)
	_, err = w.rollups.Plan(t.Context(), "hourly")
	require.NoError(t, err)
	require.NoError(t, finish())
	w.sync()
	w.expect("hourly")
}

func TestABatchSentThriceOnceDuringAPassCountsOnce(t *testing.T) {
	w := newWorld(t, hoursAndDays("number", "sum, count", ""))
	batch := []string{"a 10:00 v=1", "a 10:30 v=2"}
	w.write(batch...)
	finish := w.gate.Hold(t, "GetSegments", w.running("hourly", firstDay, rollup.ComputeOptions{}))
	w.write(batch...)
	require.NoError(t, finish())
	w.write(batch...)
	w.sync()
	w.expect("daily", "a 00:00 v_sum=3 v_count=2")
}

func TestChangesStayTight(t *testing.T) {
	t.Parallel()
	for _, functions := range []string{"sum", "sum, twavg"} {
		t.Run(functions, func(t *testing.T) {
			w := newWorld(t, fmt.Sprintf(`
archives: {raw: {columns: {v: number}}}
rollups: {minutes: {source: raw, bucket: 1m, carry_lookback: 20s, aggregations: {v: [%s]}}}`, functions))
			w.write(append(hours("a", 48, "v=1"), hours("b", 48, "v=1")...)...)
			w.sync()
			w.write("a 10:00:01 v=2", "a 2025-03-01T10:00 v=2")
			require.Equal(t, rollup.Result{RowsRead: 3, RowsWritten: 2, Buckets: 2}, w.pass("minutes"))
			w.write(hours("b", 24, "v=3")...)
			require.EqualValues(t, 24, w.pass("minutes").RowsWritten)
		})
	}
}

func TestSyncEndsWhileLateRowsKeepComing(t *testing.T) {
	w := newWorld(t, fourLevels)
	w.write("a 10:00 v=1")
	backlog := w.rollups.Backlog([]*schema.Archive{w.archive("hourly")})
	require.NoError(t, backlog.Update(t.Context()))
	for late, name := range []string{"minutes", "hourly"} {
		require.NotEmpty(t, backlog.Left[w.archive(name).ID])
		w.pass(name)
		w.write(fmt.Sprintf("a 10:00:%02d v=1", late+1))
		_, err := w.rollups.Plan(t.Context(), "minutes")
		require.NoError(t, err)
		require.NoError(t, backlog.Update(t.Context()))
		require.True(t, backlog.Through(w.archive(name)))
	}
	w.expect("hourly", "a 10:00 v_sum=1")
}

func TestCompactionKeepsAWriteAndADeleteThatCommitBesideIt(t *testing.T) {
	w := newWorld(t, hoursAndDays("number", "sum", ""))
	compacting := func() error {
		_, err := w.store.Compact(t.Context(), w.archive("raw"), false)
		return err
	}
	w.write("a 10:00 v=1", "b 10:00 v=1")
	w.write("a 10:00 v=2")
	finish := w.gate.Hold(t, "LockSegments", compacting)
	w.write("a 10:00 v=3")
	require.NoError(t, finish())
	w.expect("raw", "a 10:00 v=3", "b 10:00 v=1")

	w.write("a 11:00 v=4")
	finish = w.gate.Hold(t, "LockSegments", compacting)
	_, err := w.store.Delete(t.Context(), w.archive("raw"), frame.RegionOf([]string{"b"}, chrono.Always))
	require.NoError(t, err)
	require.NoError(t, finish())
	w.expect("raw", "a 10:00 v=3", "a 11:00 v=4")
}

func TestADeleteWaitsForACompactionThatIsCommitting(t *testing.T) {
	w := newWorld(t, hoursAndDays("number", "sum", ""))
	w.write("a 10:00 v=1", "b 10:00 v=1")
	w.write("a 11:00 v=2")
	raw := w.archive("raw")
	finish := w.gate.Hold(t, "commit", func() error {
		_, err := w.store.Compact(t.Context(), raw, false)
		return err
	})
	deleted := make(chan error, 1)
	go func() {
		_, err := w.store.Delete(t.Context(), raw, frame.RegionOf([]string{"a"}, chrono.Always))
		deleted <- err
	}()
	testkit.AwaitLockWait(t, w.pool)
	require.NoError(t, finish())
	require.NoError(t, <-deleted)
	w.expect("raw", "b 10:00 v=1")
}

func TestAReaderStartsAgainIfASegmentIsGone(t *testing.T) {
	w := newWorld(t, hoursAndDays("number", "sum", ""))
	w.write("a 10:00 v=1")
	w.write("a 11:00 v=2")
	finish := w.gate.Hold(t, "GetSegments", w.running("hourly", firstDay, rollup.ComputeOptions{}))
	require.EqualValues(t, 2, w.compact("raw").Merged)
	require.NoError(t, finish())
	w.expect("hourly", "a 10:00 v_sum=1", "a 11:00 v_sum=2")
}

func TestRetentionDropsNoWriteThatCommitsBesideIt(t *testing.T) {
	w := newWorld(t, expiring("sum", ""))
	w.write("a 10:00 v=1")
	w.sync()
	finish := w.gate.Hold(t, "TakeCommits", w.expiring)
	w.write("a 10:30 v=2")
	require.NoError(t, finish())
	w.expect("raw", "a 10:00 v=1", "a 10:30 v=2")
	w.sync()
	w.expect("hourly", "a 10:00 v_sum=3")
}

func TestAnImportCannotSlipUnderACutThatCameWhileItWasRead(t *testing.T) {
	w := newWorld(t, expiring("sum", ""))
	w.write("a 10:30 v=5")
	w.sync()
	finish := w.gate.Hold(t, "TakeCommits", w.importing("v=1"))
	w.expire("raw")
	require.ErrorContains(t, finish(), "retention")
	w.expect("raw")
}

func TestAForcedRunCannotStoreWhatItReadAfterACut(t *testing.T) {
	w := newWorld(t, expiring("sum", ""))
	w.write("a 10:00 v=1")
	w.sync()
	finish := w.gate.Hold(t, "ListSegments", w.running("hourly", firstDay, rollup.ComputeOptions{Force: true}))
	w.expire("raw")
	require.NoError(t, finish())
	w.expect("hourly", "a 10:00 v_sum=1")
}

func TestADeleteOverManyPagesLeavesAWriteBesideItWhole(t *testing.T) {
	w := newWorld(t, hoursAndDays("number", "sum", ""))
	for i := range 60 {
		w.write(fmt.Sprintf("m%02d 10:00 v=1", i))
	}
	finish := w.gate.Hold(t, "DeleteSegments", func() error {
		_, err := w.store.Delete(t.Context(), w.archive("raw"), frame.Everything)
		return err
	})
	w.write("a 10:00 v=2", "z 10:00 v=4")
	require.NoError(t, finish())
	w.sync()
	w.expect("hourly", "a 10:00 v_sum=2", "z 10:00 v_sum=4")
}

func TestAFreshReadFailsIfItsSourceExpiresUnderIt(t *testing.T) {
	w := newWorld(t, expiring("sum", ""))
	w.write("a 10:00 v=1")
	finish := w.gate.Hold(t, "GetSegments", func() error {
		return frame.Drain(w.reading("hourly", frame.Everything, false).Rows(t.Context(), w.archive("hourly"), frame.Everything, nil))
	})
	w.sync()
	w.expire("raw")
	require.ErrorIs(t, finish(), fault.Overloaded)
}

func TestACounterStepThatChangesWhileItsRowsExpireCountsOnce(t *testing.T) {
	w := newWorld(t, expiring("increase", ""))
	w.write("a 2025-05-01T23:00 v=100", "a 2025-05-02T01:00 v=102")
	w.sync()
	finish := w.gate.Hold(t, "LockDefinedArchives", w.expiring)
	w.write("a 2025-05-02T01:00 v=120")
	w.sync()
	require.NoError(t, finish())
	w.force("hourly")
	w.sync()
	w.expect("raw", "a 2025-05-02T01:00 v=120")
	w.expect("daily", "a 2025-05-01 v_increase=10", "a 2025-05-02 v_increase=10")
}

func TestARollupThatIsAddedDuringACutGetsTheRows(t *testing.T) {
	w := newWorld(t, "archives: {raw: {retention: 30d, columns: {v: number}}}")
	w.write("a 10:00 v=1")
	finish := w.gate.Hold(t, "LockDefinedArchives", w.expiring)
	catalogtest.Apply(t, w.catalog, expiring("sum", ""))
	require.NoError(t, finish())
	w.sync()
	w.expect("daily", "a 00:00 v_sum=1")
}

func TestARunCannotReviveAnErasedEntity(t *testing.T) {
	w := newWorld(t, hoursAndDays("number", "sum", ""))
	w.write("a 10:00 v=1", "b 10:00 v=2")
	finish := w.gate.Hold(t, "LockSegments", w.running("hourly", firstDay, rollup.ComputeOptions{}))
	w.erase("a")
	require.NoError(t, finish())
	w.sync()
	w.expect("daily", "b 00:00 v_sum=2")
}

func TestAWriteBesideAnErasureIsErasedWholeOrRolledUp(t *testing.T) {
	w := newWorld(t, hoursAndDays("number", "sum", ""))
	w.write("a 10:00 v=1")
	finish := w.gate.Hold(t, "AbandonUploadsOf", func() error { w.erase("a"); return nil })
	w.write("a 11:00 v=2", "b 11:00 v=4")
	require.NoError(t, finish())
	w.write("a 12:00 v=8")
	w.sync()
	w.expect("raw", "a 12:00 v=8", "b 11:00 v=4")
	w.expect("daily", "a 00:00 v_sum=8", "b 00:00 v_sum=4")
}

func TestAStepGoesWhenBothItsReadingsAreRemovedBetweenTwoPasses(t *testing.T) {
	w := newWorld(t, hoursAndDays("number", "increase", ""))
	w.write("a 08:30 v=1", "a 16:30 v=9")
	w.sync()
	w.write("a 08:30 v=null")
	finish := w.gate.Hold(t, "GetExtent", w.running("hourly", firstDay, rollup.ComputeOptions{}))
	w.write("a 16:30 v=null")
	require.NoError(t, finish())
	w.sync()
	w.expect("daily")
}
