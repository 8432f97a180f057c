package frame

import (
	"slices"
	"sort"

	"github.com/kalends/kalends/internal/core/chrono"
)

// Region gives each entity a set of times. Its methods never change their operands.
type Region struct {
	Entities []string     // in order
	Sets     []chrono.Set // the time of each of Entities
	Others   chrono.Set   // the time of every entity that is not listed
}

// Everything is all entities over all time.
var Everything = RegionOf(nil, chrono.Always)

// RegionOf returns some entities over some time. Nil entities mean all of them.
func RegionOf(entities []string, spans ...chrono.Span) Region {
	set := chrono.SetOf(spans...)
	if entities == nil || set.Empty() {
		return Region{Others: set}
	}
	r := Region{Entities: slices.Compact(slices.Sorted(slices.Values(entities)))}
	r.Sets = slices.Repeat([]chrono.Set{set}, len(r.Entities))
	return r
}

// Put lists an entity that sorts after the last one in a region that is being built.
func (r *Region) Put(entity string, set chrono.Set) {
	if !slices.Equal(set, r.Others) {
		r.Entities, r.Sets = append(r.Entities, entity), append(r.Sets, set)
	}
}

// Empty reports whether r holds nothing.
func (r Region) Empty() bool { return len(r.Entities) == 0 && r.Others.Empty() }

// Keys returns the entities that r is limited to, or nil if it has time for all others.
func (r Region) Keys() []string {
	if !r.Others.Empty() {
		return nil
	}
	return append([]string{}, r.Entities...)
}

// Of returns an entity's time.
func (r Region) Of(entity string) chrono.Set {
	if i, listed := slices.BinarySearch(r.Entities, entity); listed {
		return r.Sets[i]
	}
	return r.Others
}

// Times returns the time that any entity has.
func (r Region) Times() chrono.Set {
	spans := slices.Clone(r.Others)
	for i, set := range r.Sets {
		if i == 0 || !slices.Equal(set, r.Sets[i-1]) {
			spans = append(spans, set...)
		}
	}
	return chrono.SetOf(spans...)
}

// Map replaces each entity's time. f must map the empty set to itself.
func (r Region) Map(f func(chrono.Set) chrono.Set) Region {
	mapped := Region{Others: f(r.Others), Entities: slices.Grow([]string(nil), len(r.Entities)), Sets: slices.Grow([]chrono.Set(nil), len(r.Entities))}
	var result chrono.Set
	for i, set := range r.Sets {
		if i == 0 || !slices.Equal(set, r.Sets[i-1]) {
			result = f(set)
		}
		mapped.Put(r.Entities[i], result)
	}
	return mapped
}

// Within returns the part of r in some time.
func (r Region) Within(times chrono.Set) Region { return r.Map(times.Intersect) }

// Union returns what is in r or o.
func (r Region) Union(o Region) Region { return r.combine(o, chrono.Set.Union) }

// Intersect returns what is in both r and o.
func (r Region) Intersect(o Region) Region { return r.combine(o, chrono.Set.Intersect) }

// Subtract returns what is in r and not in o.
func (r Region) Subtract(o Region) Region {
	if o.Empty() {
		return r
	}
	return r.combine(o, chrono.Set.Subtract)
}

// UnionOf returns what is in any of the regions.
func UnionOf(regions ...Region) Region {
	switch half := len(regions) / 2; len(regions) {
	case 0:
		return Region{}
	case 1:
		return regions[0]
	default:
		return UnionOf(regions[:half]...).Union(UnionOf(regions[half:]...))
	}
}

func (r Region) combine(o Region, op func(a, b chrono.Set) chrono.Set) Region {
	combined := Region{Others: op(r.Others, o.Others)}
	lastA, lastB, result := r.Others, o.Others, combined.Others
	for i, j := 0, 0; i < len(r.Entities) || j < len(o.Entities); {
		inR := j == len(o.Entities) || i < len(r.Entities) && r.Entities[i] <= o.Entities[j]
		inO := i == len(r.Entities) || j < len(o.Entities) && o.Entities[j] <= r.Entities[i]
		entity, a, b := "", r.Others, o.Others
		if inR {
			entity, a, i = r.Entities[i], r.Sets[i], i+1
		}
		if inO {
			entity, b, j = o.Entities[j], o.Sets[j], j+1
		}
		if !slices.Equal(a, lastA) || !slices.Equal(b, lastB) {
			lastA, lastB, result = a, b, op(a, b)
		}
		if len(combined.Entities) == 1 { // most results have all the entities of the longer list, or none
			rest := max(len(r.Entities)-i, len(o.Entities)-j) + 1
			combined.Entities, combined.Sets = slices.Grow(combined.Entities, rest), slices.Grow(combined.Sets, rest)
		}
		combined.Put(entity, result)
	}
	return combined
}

// Listed returns the sets of the listed entities from first to last.
func (r Region) Listed(first, last string) []chrono.Set {
	from := sort.SearchStrings(r.Entities, first)
	to := sort.Search(len(r.Entities), func(i int) bool { return r.Entities[i] > last })
	return r.Sets[from:max(from, to)]
}

// Layers cuts r into regions in which no entity has more than one span.
func (r Region) Layers() []Region {
	depth := len(r.Others)
	for _, set := range r.Sets {
		depth = max(depth, len(set))
	}
	layers := make([]Region, depth)
	for k := range layers {
		layers[k] = r.Map(func(set chrono.Set) chrono.Set { return set[min(k, len(set)):min(k+1, len(set))] })
	}
	return layers
}

// Group is entities that have the same time. Nil entities mean all of them.
type Group struct {
	Entities []string
	Times    chrono.Set
}

// Groups returns groups whose union holds r: exactly, unless a listed entity lacks time that the others have.
func (r Region) Groups() []Group {
	var groups []Group
	if !r.Others.Empty() {
		groups = append(groups, Group{Times: r.Others})
	}
	byHull := map[chrono.Span][]int{}
	for from, to := 0, 0; from < len(r.Entities); from = to {
		for to < len(r.Entities) && slices.Equal(r.Sets[to], r.Sets[from]) {
			to++
		}
		set, entities := r.Sets[from].Subtract(r.Others), r.Entities[from:to:to]
		if set.Empty() {
			continue
		}
		alike := byHull[set.Hull()]
		if at := slices.IndexFunc(alike, func(g int) bool { return slices.Equal(groups[g].Times, set) }); at >= 0 {
			groups[alike[at]].Entities = append(groups[alike[at]].Entities, entities...)
			continue
		}
		byHull[set.Hull()] = append(alike, len(groups))
		groups = append(groups, Group{entities, set})
	}
	return groups
}

// RowRange is the rows [From, To) of one entity.
type RowRange struct {
	Entity   string
	From, To int
}

// RowRanges returns the rows of f that are in r.
func (r Region) RowRanges(f *Frame) []RowRange {
	runs, at := make([]RowRange, 0, len(f.Entities)), 0
	for i, entity := range f.Entities {
		// Both lists are in order, and mostly the same.
		set, listed := r.Others, at < len(r.Entities) && r.Entities[at] == entity
		if !listed {
			at, listed = slices.BinarySearch(r.Entities, entity)
		}
		if listed {
			set, at = r.Sets[at], at+1
		}
		from, to := f.Rows(i)
		for _, span := range set {
			skip, _ := slices.BinarySearch(f.Times[from:to], span.From)
			n, _ := slices.BinarySearch(f.Times[from+skip:to], span.To)
			if from += skip + n; n > 0 {
				runs = append(runs, RowRange{entity, from - n, from})
			}
		}
	}
	return runs
}

// Select returns the rows of f that are in a region.
func (f *Frame) Select(r Region) *Frame { return f.Take(r.RowRanges(f)) }

// Exclude returns the rows of f that are not in a region.
func (f *Frame) Exclude(r Region) *Frame {
	outside := Region{Others: r.Others.Complement()}
	for _, entity := range f.Entities {
		outside.Put(entity, r.Of(entity).Complement())
	}
	return f.Select(outside)
}

// Take returns some runs of rows, which must be in order.
func (f *Frame) Take(runs []RowRange) *Frame {
	total := 0
	for _, run := range runs {
		total += run.To - run.From
	}
	if total == 0 {
		return &Frame{}
	}
	if from, to := runs[0].From, runs[len(runs)-1].To; to-from == total {
		return f.Slice(from, to)
	}
	taken := &Frame{Times: make([]chrono.Time, 0, total)}
	for _, run := range runs {
		taken.Times = append(taken.Times, f.Times[run.From:run.To]...)
		taken.EndEntity(run.Entity)
	}
	for _, column := range f.Columns {
		column.Words, column.Cells = takeRuns(column.Words, runs, total), takeRuns(column.Cells, runs, total)
		taken.Columns = append(taken.Columns, column)
	}
	return taken
}

func takeRuns[T any](source []T, runs []RowRange, total int) []T {
	if source == nil {
		return nil
	}
	taken := make([]T, 0, total)
	for _, run := range runs {
		taken = append(taken, source[run.From:run.To]...)
	}
	return taken
}
