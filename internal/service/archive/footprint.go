package archive

import (
	"slices"
	"time"

	"github.com/kalends/kalends/internal/core/bucket"
	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/frame"
)

// These bound what a write records. Past them a change covers more than was written,
// which costs a rollup time and never a result.
const (
	// MaxSpans is the most spans of one entity.
	MaxSpans    = 32
	maxEntities = 100_000
	maxGroups   = 1024
	// moment is a time within which all rows make one change, as those of a scrape do.
	moment = 5 * time.Second
)

// Footprint returns a region that holds a frame's rows and little else, in whole seconds.
func Footprint(f *frame.Frame) frame.Region {
	var (
		region        = frame.Region{Entities: make([]string, 0, len(f.Entities)), Sets: make([]chrono.Set, 0, len(f.Entities))}
		set, previous chrono.Set
	)
	for i, entity := range f.Entities {
		from, to := f.Rows(i)
		if set = stretches(set[:0], f.Times[from:to]); !slices.Equal(set, previous) {
			previous = slices.Clone(set)
		}
		region.Put(entity, previous)
	}
	return region
}

// stretches takes a few times one by one, and cuts many only where a hole stands out.
func stretches(set chrono.Set, times []chrono.Time) chrono.Set {
	var hole chrono.Time
	if n := len(times); n > MaxSpans {
		hole = (times[n-1] - times[0]) / chrono.Time(n) * 8
	}
	start := 0
	for i := 1; i <= len(times); i++ {
		if i == len(times) || times[i]-times[i-1] > hole {
			set, start = set.Extend(chrono.Span{From: second(times[start]), To: second(times[i-1]) + 1e6}), i
		}
	}
	return set.Coarsen(MaxSpans)
}

func second(t chrono.Time) chrono.Time { return t - (t%1e6+1e6)%1e6 }

// bounded widens a region until it is within the limits.
func bounded(r frame.Region) frame.Region {
	if len(r.Entities) > maxEntities {
		r = frame.Region{Others: r.Times()}
	}
	return r.Map(func(set chrono.Set) chrono.Set { return set.Coarsen(MaxSpans) })
}

// changeGroups returns the changes to record for a region, rounding its times if that makes them far fewer.
func changeGroups(r frame.Region) []frame.Group {
	if hull := r.Times().Hull(); hull.From.Add(moment) >= hull.To {
		r = r.Map(func(set chrono.Set) chrono.Set { return chrono.Set{hull}[:min(len(set), 1)] })
	}
	groups := bounded(r).Groups()
	for _, grain := range []time.Duration{time.Minute, time.Hour, chrono.Day} {
		if len(groups) > maxGroups {
			groups = bounded(r).Map(bucket.Grid{Size: bucket.Size{Fixed: grain}}.CoverSet).Groups()
		}
	}
	return groups
}
