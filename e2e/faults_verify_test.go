//go:build unix

package e2e

import (
	"compress/gzip"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/parquet-go/parquet-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/service/calendar"
	"github.com/kalends/kalends/internal/task/control"
	"github.com/kalends/kalends/internal/testkit"
)

// verify holds a rig that has been mended, and has no more writes coming, against the ledger.
func verify(r *rig, work *load) {
	calm := time.Now()
	r.awaitQuiet()
	r.t.Logf("the runs that the faults left had ended after %s", time.Since(calm).Round(time.Second))
	r.verifyRuns()
	r.run("sync")
	for _, job := range []string{"retention", "compaction", "archivation"} {
		r.run("job", "run", job)
	}
	// From here on no row moves.
	r.run("apply", "--yes", "-f", r.file("kalends.yml", expiringConfig("1y", r.coldDir)))
	r.awaitQuiet()

	found := r.rawRows()
	r.addColdRows(found)
	erased := work.eraser.erased(found)
	expected := r.settle(work.book, found, erased)
	for _, app := range work.applications {
		for _, row := range app.replay(r) {
			expected[row.place] = row.reading
		}
	}
	assertSame(r, "rows, in archives and in cold storage", expected, found)
	r.verifyDatapoints(expected)
	work.eraser.verifyNoTrace(erased)
	r.t.Logf("%6d redefinitions", work.redefinitions.Load())
	passing := passingFunction(work.redefinitions.Load())
	r.verifyRollups(expected, calm, passing, false)
	r.run("check")

	// Every bucket can be checked once the expired rows are back.
	r.run("archive", "restore", expiringArchive, "--from", "-1d", "--to", "now")
	assertSame(r, "rows after a restore", expected, r.rawRows())
	r.run("sync")
	r.verifyRollups(expected, calm, passing, true)
	r.run("check")

	for _, n := range r.nodes() {
		r.requireAlive(n)
	}
}

// awaitQuiet waits, with no command, until every run that is live has ended and no calendar shows a live cell.
func (r *rig) awaitQuiet() {
	for _, run := range fromJSON[[]control.Run](r.tenant, r.get("/v1/runs?live=true&limit=1000")) {
		r.awaitRun(run, fmt.Sprintf("the end of %+v", run), func(run control.Run) bool { return !run.State.Live() })
	}
	pipelines := []string{"retention", "compaction", "history.archivation", "bulk_daily"}
	for _, archive := range readingArchives {
		for _, level := range levels {
			pipelines = append(pipelines, archive+"_"+level.bucket)
		}
	}
	for _, g := range groupings {
		pipelines = append(pipelines, g.name)
	}
	for _, pipeline := range pipelines {
		testkit.Eventually(r.t, "no cell of "+pipeline+" to be live", func() bool {
			return fromJSON[calendar.Year](r.tenant, r.get("/pipelines/"+pipeline+"/year")).Counts.Live == 0
		})
	}
}

// verifyRuns logs how much work the faults met, and checks why any of it failed.
func (r *rig) verifyRuns() {
	rows, err := r.pool().Query(r.t.Context(), `
		SELECT format('%6s runs: %s, %s %s', count(*), what, coalesce(outcome, 'live'), min(error) FILTER (WHERE outcome = 'failed'))
		FROM (SELECT *, CASE kind WHEN 'job' THEN pipeline ELSE kind END AS what FROM kalends.runs) runs
		GROUP BY what, outcome, CASE outcome WHEN 'failed' THEN left(error, 20) END ORDER BY what, outcome`)
	require.NoError(r.t, err)
	lines, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(r.t, err)
	r.t.Log("\n" + strings.Join(lines, "\n"))
	// Only a lost workflow or a broken directory is a reason to fail. An outage of PostgreSQL is retried.
	for _, line := range lines {
		if strings.Contains(line, ", failed ") {
			assert.Regexp(r.t, `Temporal|cannot see the marker|cannot write|cannot move|cannot remove|cold storage: open`, line)
		}
	}
}

// settle decides which writes landed, holds that against their answers, and returns the rows that they make.
func (r *rig) settle(book *ledger, found map[place]reading, erased map[string]bool) map[place]reading {
	bulk := r.table("bulk", "bulk", "--bucket", "day", "--agg", "count,sum")
	expected, expectedBulk, tally := map[place]reading{}, map[place]map[string]float64{}, map[string]int{}
	for _, w := range book.writes {
		if w.rows != nil && erased[w.rows[0].entity] {
			continue
		}
		var landed bool
		if w.rows == nil {
			day := time.Unix(1_700_000_000, 0).Truncate(24 * time.Hour).UnixMilli()
			_, landed = bulk[place{"bulk", fmt.Sprintf("%d-0", w.id), day}]
			for entity := 0; landed && entity < bulkEntities; entity++ {
				expectedBulk[place{"bulk", fmt.Sprintf("%d-%d", w.id, entity), day}] = map[string]float64{"n_count": bulkRows, "n_sum": float64(bulkRows * w.id)}
			}
		} else if _, landed = found[w.rows[0].place]; landed {
			for _, row := range w.rows {
				expected[row.place] = row.reading
			}
		}
		tally[fmt.Sprintf("%s (%d), stored: %t", w.answer, w.status, landed)]++
		switch {
		case w.answer == answerAcknowledged && !landed:
			r.t.Errorf("an acknowledged write is lost: %+v", w)
		case (w.answer == answerRefused || w.spoilt && !w.partly) && landed:
			r.t.Errorf("a refused write is stored: %+v", w)
		case w.status/100 == 4 && !w.spoilt && !strings.Contains(w.said, "retention has expired"):
			r.t.Errorf("a good write got an answer on which clients drop it: %+v", w)
		case w.status == http.StatusInternalServerError:
			r.t.Errorf("an outage was answered as an error of the server: %+v", w)
		}
	}
	for _, outcome := range slices.Sorted(maps.Keys(tally)) {
		r.t.Logf("%6d writes %s", tally[outcome], outcome)
	}
	assertSameBuckets(r, "staged imports", expectedBulk, bulk)
	assertSameBuckets(r, "bulk_daily", expectedBulk, r.table("bulk", "bulk_daily", "--stored"))
	return expected
}

// table returns the values of a query, in the places of an archive. A null and a count of zero are left out, like an empty cell.
func (r *rig) table(archive string, query ...string) map[place]map[string]float64 {
	records, err := csv.NewReader(strings.NewReader(r.run(append([]string{"query", "--format", "csv"}, query...)...))).ReadAll()
	require.NoError(r.t, err)
	rows := map[place]map[string]float64{}
	for _, record := range records[1:] {
		at := place{archive, record[1], r.millis(record[0])}
		require.Nil(r.t, rows[at], "%v gives %v twice", query, at)
		rows[at] = map[string]float64{}
		for i, column := range records[0] {
			if i >= 2 && record[i] != "" && record[i] != "null" && (column != "power_count" || record[i] != "0") {
				rows[at][column], err = strconv.ParseFloat(record[i], 64)
				require.NoError(r.t, err)
			}
		}
	}
	return rows
}

// millis reads a time in UTC, which DP³ writes without the Z.
func (r *rig) millis(text string) int64 {
	t, err := time.Parse(time.RFC3339, strings.TrimSuffix(text, "Z")+"Z")
	require.NoError(r.t, err)
	return t.UnixMilli()
}

func (r *rig) rawRows() map[place]reading {
	rows := map[place]reading{}
	for _, archive := range readingArchives {
		for at, values := range r.table(archive, archive) {
			rows[at] = reading{values["power"], values["energy"]}
		}
	}
	return rows
}

// files lists what a directory holds besides its marker, which must be whole files of one kind.
func (r *rig) files(dir, suffix string) (paths []string) {
	entries, err := os.ReadDir(dir)
	require.NoError(r.t, err)
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), suffix) {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		} else {
			assert.Equal(r.t, ".kalends-storage", entry.Name(), "something is left over in %s", dir)
		}
	}
	require.NotEmpty(r.t, paths, "nothing was moved to %s", dir)
	r.t.Logf("%6d files in %s", len(paths), dir)
	return paths
}

// addColdRows reads every file of cold storage, as another program would. No row may be in two places.
func (r *rig) addColdRows(rows map[place]reading) {
	type coldRow struct {
		Time   time.Time `parquet:"time,timestamp(microsecond)"`
		Entity string    `parquet:"entity"`
		Power  float64   `parquet:"power,optional"`
		Energy float64   `parquet:"energy,optional"`
	}
	for _, path := range r.files(r.coldDir, ".parquet") {
		cold, err := parquet.ReadFile[coldRow](path)
		require.NoError(r.t, err)
		doubled := 0
		for _, row := range cold {
			at := place{expiringArchive, row.Entity, row.Time.UnixMilli()}
			if _, twice := rows[at]; twice {
				doubled++
			}
			rows[at] = reading{row.Power, row.Energy}
		}
		assert.Zero(r.t, doubled, "rows of %s are also in another file or in the archive", path)
	}
}

// verifyDatapoints wants each datapoint once in the master records, and once in the raw log or a file.
func (r *rig) verifyDatapoints(rows map[place]reading) {
	type datapoint struct {
		ID, Attr, T1 string
		V            float64
	}
	key := func(d datapoint) string { return fmt.Sprint(d.ID, " ", d.Attr, " ", r.millis(d.T1), " ", d.V) }
	expected, entities := map[string]int{}, map[string]bool{}
	for at, row := range rows {
		if at.archive == historyArchive {
			expected[key(datapoint{at.entity, "power", stamp(at.millis), row.power})] = 1
			expected[key(datapoint{at.entity, "energy", stamp(at.millis), row.energy})] = 1
			entities[at.entity] = true
		}
	}
	mastered, logged := map[string]int{}, map[string]int{}
	for entity := range entities {
		for _, attr := range []string{"power", "energy"} {
			for _, d := range fromJSON[[]datapoint](r.tenant, r.historyOf("host/"+entity, attr)) {
				mastered[key(datapoint{entity, attr, d.T1, d.V})]++
			}
		}
	}
	for _, d := range fromJSON[struct{ Data []datapoint }](r.tenant, r.get("/entity/host/raw/get?limit=0")).Data {
		logged[key(d)]++
	}
	for _, path := range r.files(r.logDir, ".jsonl.gz") {
		zipped, err := os.ReadFile(path)
		require.NoError(r.t, err)
		lines, err := gzip.NewReader(strings.NewReader(string(zipped)))
		require.NoError(r.t, err)
		for decoder := json.NewDecoder(lines); decoder.More(); {
			var d datapoint
			require.NoError(r.t, decoder.Decode(&d))
			logged[key(d)]++
		}
		_, err = io.Copy(io.Discard, lines)
		require.NoError(r.t, err, path)
	}
	assertSame(r, "datapoints in master records", expected, mastered)
	assertSame(r, "datapoints in the raw log and its files", expected, logged)
}

// verifyRollups compares the buckets that had ended by a time. The chains that were redefined must have the function passing, and not the other.
func (r *rig) verifyRollups(rows map[place]reading, until time.Time, passing string, restored bool) {
	for _, archive := range readingArchives {
		var function string
		if slices.Contains(redefinedArchives, archive) {
			function = passing
		}
		for _, level := range levels {
			name, end := archive+"_"+level.bucket, until.UnixMilli()/level.millis*level.millis
			expected, found := modelRollup(rows, archive, level.millis, end, function), r.table(archive, name, "--stored", "--to", stamp(end))
			if archive == expiringArchive && !restored {
				allowEmpty(expected, found, "power_"+function, time.Now().Add(-time.Hour))
				expected, found = withTotalIncrease(expected), withTotalIncrease(found)
			}
			if assertSameBuckets(r, name, expected, found); archive == tableArchive {
				assertSameBuckets(r, name+" in SQL", expected, r.sqlTable(archive, name, end))
			}
		}
	}
	for _, g := range groupings {
		end := until.UnixMilli() / g.millis * g.millis
		assertSameBuckets(r, g.name, g.model(rows, end), r.table(g.archive, g.name, "--stored", "--to", stamp(end)))
	}
}

// allowEmpty lets a column be right or empty in the buckets that begin before a time, whose rows may have expired before it was added.
func allowEmpty(expected, found map[place]map[string]float64, column string, before time.Time) {
	for at, values := range expected {
		if _, filled := found[at][column]; !filled && at.millis < before.UnixMilli() {
			delete(values, column)
		}
	}
}

// withTotalIncrease has one increase for each entity, since a step that crosses a horizon may lie in other buckets.
func withTotalIncrease(buckets map[place]map[string]float64) map[place]map[string]float64 {
	totals := map[place]map[string]float64{}
	for at, values := range buckets {
		entity := place{at.archive, at.entity, 0}
		totals[entity] = map[string]float64{"energy_increase": totals[entity]["energy_increase"] + values["energy_increase"]}
		if delete(values, "energy_increase"); len(values) > 0 {
			totals[at] = values
		}
	}
	return totals
}

func assertSame[K, V comparable](r *rig, what string, expected, found map[K]V) {
	assertAlike(r, what, expected, found, func(a, b V) bool { return a == b })
}

func assertSameBuckets(r *rig, what string, expected, found map[place]map[string]float64) {
	assertAlike(r, what, expected, found, func(a, b map[string]float64) bool {
		return maps.EqualFunc(a, b, func(x, y float64) bool { return math.Abs(x-y) <= 1e-6+1e-9*math.Abs(x) })
	})
}

// assertAlike reports the first few differences, where a library would print both maps.
func assertAlike[K comparable, V any](r *rig, what string, expected, found map[K]V, alike func(a, b V) bool) {
	require.NotEmpty(r.t, expected, what)
	var differences []string
	for key, want := range expected {
		if got, present := found[key]; !present || !alike(want, got) {
			differences = append(differences, fmt.Sprintf("%v: expected %v, found %v", key, want, got))
		}
	}
	for key, got := range found {
		if _, wanted := expected[key]; !wanted {
			differences = append(differences, fmt.Sprintf("%v: expected nothing, found %v", key, got))
		}
	}
	if slices.Sort(differences); len(differences) > 0 {
		r.t.Errorf("%s: %d of %d differ\n%s", what, len(differences), len(expected), strings.Join(differences[:min(len(differences), 8)], "\n"))
	}
	r.t.Logf("%6d compared: %s", len(expected), what)
}
