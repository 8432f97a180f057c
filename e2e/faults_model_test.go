//go:build unix

package e2e

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// place is where a row or a bucket is.
type place struct {
	archive, entity string
	millis          int64
}

type reading struct{ power, energy float64 }

type sample struct {
	place
	reading
}

// verdict is what a client was told of a write.
type verdict string

const (
	answerAcknowledged verdict = "acknowledged"
	answerRefused      verdict = "refused"
	answerUnknown      verdict = "left in doubt"
)

// write is one request. Its first row has a place of its own, which tells afterwards whether it landed.
type write struct {
	id     int
	rows   []sample // none for a bulk file
	spoilt bool     // it ends in a bad row
	partly bool     // its protocol keeps the good rows beside a bad one
	answer verdict
	status int
	said   string
}

// ledger is everything that the clients sent and were told.
type ledger struct {
	sync.Mutex

	began  time.Time
	writes []*write
	taken  map[place]bool
	// correctable are the acknowledged rows of each archive. Each is corrected once at most,
	// so the order in which writes of unknown outcome landed does not matter.
	correctable map[string][]sample
}

func newLedger() *ledger {
	return &ledger{began: time.Now(), taken: map[place]bool{}, correctable: map[string][]sample{}}
}

// corrects tells a correction from the row that it replaces.
func (r reading) corrects() bool { return r.power >= 1000 }

// invent makes up some rows of the present moment, and some of up to an age.
func (b *ledger) invent(random *rand.Rand, age time.Duration, archives ...string) (rows []sample) {
	// New entities keep coming, since retention takes old rows only from those that it has not sealed.
	generation := int(time.Since(b.began) / (20 * time.Second))
	entities := []int{generation + random.IntN(3), generation + random.IntN(3)}
	if random.IntN(3) == 0 {
		age = min(age, 30*time.Minute)
	}
	for range 1 + random.IntN(6) {
		at := place{oneOf(random, archives), fmt.Sprintf("id=%d", oneOf(random, entities)), time.Now().UnixMilli()}
		if random.IntN(3) > 0 {
			at.millis -= random.Int64N(age.Milliseconds())
		}
		rows = append(rows, b.sampleAt(random, at))
	}
	return rows
}

// sampleAt makes up a row at a place, or just before it if that is taken.
func (b *ledger) sampleAt(random *rand.Rand, at place) sample {
	b.Lock()
	defer b.Unlock()
	for b.taken[at] {
		at.millis--
	}
	b.taken[at] = true
	// The counter never falls, and no two of its steps have the same slope.
	seconds := float64(at.millis-b.began.Add(-4*time.Hour).UnixMilli()) / 1000
	return sample{at, reading{float64(random.IntN(100_000)) / 100, float64(int64(seconds*seconds)) / 1000}}
}

// open makes up a write of new rows, which may be spoilt and may correct an old one.
func (b *ledger) open(random *rand.Rand, age time.Duration, corrects bool, archives ...string) *write {
	w := b.add(&write{spoilt: random.IntN(10) == 0, rows: b.invent(random, age, archives...)})
	b.Lock()
	defer b.Unlock()
	if old := b.correctable[archives[0]]; corrects && len(old) > 0 && random.IntN(2) == 0 {
		i := random.IntN(len(old))
		w.rows = append(w.rows, sample{old[i].place, reading{old[i].power + 1000, old[i].energy}})
		b.correctable[archives[0]] = slices.Delete(old, i, i+1)
	}
	return w
}

func (b *ledger) add(w *write) *write {
	b.Lock()
	defer b.Unlock()
	w.id, b.writes = len(b.writes), append(b.writes, w)
	return w
}

// close notes the answer to a write. A server that says that it stored nothing is taken at its word.
func (b *ledger) close(w *write, status int, said string) {
	b.Lock()
	defer b.Unlock()
	switch w.status, w.said = status, said; {
	case status == http.StatusOK, status == http.StatusNoContent, w.partly && w.spoilt && strings.Contains(said, "partial write"):
		w.answer = answerAcknowledged
		for _, r := range w.rows {
			if !r.corrects() && !strings.Contains(r.entity, tail) {
				b.correctable[r.archive] = append(b.correctable[r.archive], r)
			}
		}
	case status/100 == 4, status != 0 && strings.Contains(strings.ToLower(said), "nothing w"):
		w.answer = answerRefused
	default:
		w.answer = answerUnknown
	}
}

const lookbackMillis = 30_000

// seriesOf returns the rows of each entity of an archive, in order.
func seriesOf(rows map[place]reading, archive string) map[string][]sample {
	series := map[string][]sample{}
	for at, r := range rows {
		if at.archive == archive {
			series[at.entity] = append(series[at.entity], sample{at, r})
		}
	}
	for _, samples := range series {
		slices.SortFunc(samples, func(a, b sample) int { return int(a.millis - b.millis) })
	}
	return series
}

// addPower adds a value to a bucket's plain functions.
func addPower(b map[string]float64, power float64) {
	if b["power_count"] == 0 {
		b["power_min"], b["power_max"] = power, power
	}
	b["power_count"]++
	b["power_sum"] += power
	b["power_min"], b["power_max"] = min(b["power_min"], power), max(b["power_max"], power)
	b["power_avg"] = b["power_sum"] / b["power_count"]
}

// modelRollup computes the buckets of an archive's rows that end by a time, from scratch and in the plainest way.
// They have one of passingFunctions too, if it is named.
func modelRollup(rows map[place]reading, archive string, size, until int64, passing string) map[place]map[string]float64 {
	buckets, held, powers := map[place]map[string]float64{}, map[place]float64{}, map[place][]float64{}
	for entity, samples := range seriesOf(rows, archive) {
		// over visits each bucket that a time overlaps, with the milliseconds of the overlap.
		over := func(from, to int64, visit func(at place, bucket map[string]float64, overlap float64)) {
			for start := from - from%size; start < to; start += size {
				at := place{archive, entity, start}
				if buckets[at] == nil {
					buckets[at] = map[string]float64{}
				}
				visit(at, buckets[at], float64(min(to, start+size)-max(from, start)))
			}
		}
		for i, s := range samples {
			over(s.millis, s.millis+1, func(at place, b map[string]float64, _ float64) {
				addPower(b, s.power)
				b["power_last"], powers[at] = s.power, append(powers[at], s.power)
			})
			end := s.millis + lookbackMillis
			if i+1 < len(samples) {
				next := samples[i+1]
				end = min(end, next.millis)
				over(s.millis, next.millis, func(_ place, b map[string]float64, overlap float64) {
					b["energy_increase"] += (next.energy - s.energy) * overlap / float64(next.millis-s.millis)
				})
			}
			over(s.millis, end, func(at place, b map[string]float64, overlap float64) {
				held[at] += overlap / 1000
				b["power_integral"] += s.power * overlap / 1000
				b["power_twavg"] = b["power_integral"] / held[at]
			})
		}
	}
	for at, values := range powers {
		switch b := buckets[at]; {
		case passing == "first":
			b["power_first"] = values[0]
		case passing == "stddev" && len(values) > 1:
			var squares float64
			for _, value := range values {
				squares += (value - b["power_avg"]) * (value - b["power_avg"])
			}
			b["power_stddev"] = math.Sqrt(squares / float64(len(values)-1))
		}
	}
	maps.DeleteFunc(buckets, func(at place, _ map[string]float64) bool { return at.millis+size > until })
	return buckets
}
