//go:build unix

package e2e

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	coldfile "github.com/kalends/kalends/internal/service/retention/cold"
	"github.com/kalends/kalends/internal/task/control"
)

// eraser makes entities that nobody else writes to, and erases each a little later, when retention may have moved its old rows.
type eraser struct {
	*load

	made    int
	waiting []string
	// asked tells whether the last request to erase an entity was acknowledged.
	asked     map[string]bool
	succeeded atomic.Bool
}

// tail is the end of every key of an eraser, since keys share their starts in a segment.
const tail = "-leaves-"

func (e *eraser) step(random *rand.Rand) {
	e.made++
	entity, stored := fmt.Sprintf("%[1]d%[2]s%[1]d.", e.made, tail), true
	for _, archive := range erasedArchives {
		w := e.book.openFor(random, archive, entity)
		e.submit(oneOf(random, e.rig.servers), w, csvPath(archive), csvFile(w))
		stored = stored && w.answer == answerAcknowledged
	}
	if stored {
		e.waiting = append(e.waiting, entity)
	}
	if len(e.waiting) < 2 {
		return
	}
	entity = e.waiting[0]
	body, _ := json.Marshal(control.Erasure{Archives: erasedArchives, Entities: []string{entity}})
	status, _ := e.call(oneOf(random, e.rig.servers), http.MethodPost, "/v1/erase", string(body))
	e.succeeded.CompareAndSwap(false, status == http.StatusOK)
	// Some that fail are asked for again, and the others are left to kalends.
	if e.asked[entity] = status == http.StatusOK; e.asked[entity] || random.IntN(2) == 0 {
		e.waiting = e.waiting[1:]
	}
}

// erased returns the entities that must be gone: those acknowledged, and those in doubt that lack any of their rows.
func (e *eraser) erased(found map[place]reading) map[string]bool {
	gone := maps.Clone(e.asked)
	for _, w := range e.book.writes {
		for _, row := range w.rows {
			if _, present := found[row.place]; !present {
				if _, asked := e.asked[row.entity]; asked {
					gone[row.entity] = true
				}
			}
		}
	}
	maps.DeleteFunc(gone, func(_ string, erased bool) bool { return !erased })
	e.rig.t.Logf("%6d entities erased, of %d asked for", len(gone), len(e.asked))
	return gone
}

// verifyNoTrace looks for erased keys where no query shows them: in a dump, and in the footers of cold storage.
func (e *eraser) verifyNoTrace(erased map[string]bool) {
	r := e.rig
	dump := r.exec("", filepath.Join(r.postgres.Bin(), "pg_dump"), "--schema", "kalends", r.databaseURL)
	require.Zero(r.t, dump.status, dump.stderr)
	require.True(r.t, strings.Contains(dump.stdout, hex.EncodeToString([]byte(tail))), "the dump does not show the keys that were kept")
	var table string
	for line := range strings.Lines(dump.stdout) {
		if strings.HasPrefix(line, "COPY ") {
			table = strings.Fields(line)[1]
		}
		if !strings.Contains(line, tail) && !strings.Contains(line, hex.EncodeToString([]byte(tail))) {
			continue
		}
		for entity := range erased {
			if table == "kalends.erasures" && !e.asked[entity] {
				continue // the last request got no answer, and may wait for a day
			}
			if end := strings.TrimLeft(entity, "0123456789"); strings.Contains(line, end) || strings.Contains(line, hex.EncodeToString([]byte(end))) {
				r.t.Errorf("the erased entity %s is in %s: %.300s", entity, table, line)
			}
		}
	}
	for _, path := range r.files(r.coldDir, ".parquet") {
		file, err := coldfile.Read[json.RawMessage](path)
		require.NoError(r.t, err)
		for entity := range file.Records {
			assert.False(r.t, erased[entity], "the erased entity %s is in the footer of %s", entity, path)
		}
	}
}

// openFor makes up a sound write for one entity, with a row that is old enough to expire.
func (b *ledger) openFor(random *rand.Rand, archive, entity string) *write {
	w := b.add(&write{})
	for _, age := range []time.Duration{0, 20 * time.Minute, 150 * time.Minute, 170 * time.Minute} {
		w.rows = append(w.rows, b.sampleAt(random, place{archive, entity, time.Now().Add(-age).UnixMilli()}))
	}
	return w
}
