//go:build unix

package e2e

import (
	"fmt"
	"hash/crc32"
	"slices"
)

// grouping is a rollup with groups.
type grouping struct {
	name, archive, definition string
	// millis is its bucket, and sourceMillis that in which its source has the rows. A row counts under the label at the start of that.
	millis, sourceMillis int64
	key                  func(sample) string
}

const groupFunctions = ", aggregations: {power: [count, sum, min, max, avg]}"

var groupings = []grouping{
	{"buildings_10s", groupedArchive, "source: flats, bucket: 10s, group_by: building" + groupFunctions, 10_000, 1, sample.building},
	{"buildings_1m", groupedArchive, "source: buildings_10s, bucket: 1m", 60_000, 1, sample.building},
	{"blocks_1m", groupedArchive, "source: flats_10s, bucket: 1m, group_by: building" + groupFunctions, 60_000, 10_000, sample.building},
	{"total_1m", keptArchive, "source: meters, bucket: 1m, group_by: all" + groupFunctions, 60_000, 1, func(sample) string { return "all" }},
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
	for _, samples := range seriesOf(rows, g.archive) {
		for _, s := range samples {
			// The label is that of the last row up to then, or else that of the first.
			later := slices.IndexFunc(samples, func(other sample) bool { return other.millis > s.millis-s.millis%g.sourceMillis })
			if later < 0 {
				later = len(samples)
			}
			at := place{g.archive, g.key(samples[max(later-1, 0)]), s.millis - s.millis%g.millis}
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
