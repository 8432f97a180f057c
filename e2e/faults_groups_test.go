//go:build unix

package e2e

import (
	"fmt"
	"hash/crc32"
	"slices"
)

// grouping is a rollup that groups groupedArchive by building.
type grouping struct {
	name, definition string
	// millis is its bucket, and sourceMillis that in which its source has the rows. A row counts under the label at the start of that.
	millis, sourceMillis int64
}

var groupings = []grouping{
	{"buildings_10s", "source: flats, bucket: 10s, group_by: building, aggregations: {power: [count, sum, min, max, avg]}", 10_000, 1},
	{"buildings_1m", "source: buildings_10s, bucket: 1m", 60_000, 1},
	{"blocks_1m", "source: flats_10s, bucket: 1m, group_by: building, aggregations: {power: [count, sum, min, max, avg]}", 60_000, 10_000},
}

// building is the label that a row comes with. Each flat moves every five minutes, and a correction moves it for one row.
func (s sample) building() string {
	if s.corrects() {
		return "annex"
	}
	const stay = 300_000
	return fmt.Sprint("b", (s.millis+int64(crc32.ChecksumIEEE([]byte(s.entity))%stay))/stay)
}

// model computes the buckets that end by a time.
func (g grouping) model(rows map[place]reading, until int64) map[place]map[string]float64 {
	buckets := map[place]map[string]float64{}
	for _, samples := range seriesOf(rows, groupedArchive) {
		for _, s := range samples {
			// The label is that of the last row up to then, or else that of the first.
			later := slices.IndexFunc(samples, func(other sample) bool { return other.millis > s.millis-s.millis%g.sourceMillis })
			if later < 0 {
				later = len(samples)
			}
			at := place{groupedArchive, samples[max(later-1, 0)].building(), s.millis - s.millis%g.millis}
			if at.millis+g.millis > until {
				continue
			}
			if buckets[at] == nil {
				buckets[at] = map[string]float64{}
			}
			addPower(buckets[at], s.power)
		}
	}
	return buckets
}
