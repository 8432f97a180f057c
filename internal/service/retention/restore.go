package retention

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/plumbing/folder"
	"github.com/kalends/kalends/internal/service/archive"
	"github.com/kalends/kalends/internal/service/retention/cold"
)

// Restored is what Restore did.
type Restored struct {
	Rows  int64    `json:"rows"`
	Files []string `json:"files" doc:"The first 200."`
	// Rollups are those above whose expired rows are computed again.
	Rollups []string `json:"rollups,omitempty"`
}

// Progress is told how many of some steps are done.
type Progress func(done, steps int)

// restoration takes each entity back through its cuts, newest first, until a write at a time would be taken.
type restoration struct {
	*Service
	archive.Replacement
	span chrono.Span
	// above has the expired time of the rollups above.
	above map[*schema.Archive]frame.Region
	// ways has the entities that must go further back, and arrived the others.
	ways, arrived map[string]*way
	files         []reading
}

// way is how far back an entity has come. earliest is the lowest horizon that it could have had so far.
type way struct {
	record
	horizon, earliest chrono.Time
	stuck             bool
}

// reading is the part of a file that comes back.
type reading struct {
	db.KalendsColdFile
	rows   frame.Stream
	region frame.Region
}

// Restore brings back from cold storage all from the start of a span up to the horizon, for the entities that have rows before
// its end. The rows load unseen, and one commit lowers the horizons. Every rollup then follows. Tidy has to run afterwards.
func (s *Service) Restore(ctx context.Context, name string, span chrono.Span, progress Progress) (restored Restored, err error) {
	if err := folder.CheckKeeper(ctx, s.q); err != nil {
		return restored, err
	}
	if err := s.FinishErasures(ctx); err != nil {
		return restored, err
	}
	err = s.again(ctx, name, func(a *schema.Archive) error {
		r := &restoration{Service: s, Replacement: archive.Replacement{Archive: a, Unsorted: true, Hold: true}, span: span}
		for _, step := range []func(context.Context) error{r.choose, r.goBack, r.lower} {
			if err := step(ctx); err != nil {
				return err
			}
		}
		restored, err = r.load(ctx, progress)
		return err
	})
	return restored, err
}

func (r *restoration) choose(ctx context.Context) error {
	a := r.Archive
	seen, err := r.rollups.Stored(ctx, append(a.Above(), a)...)
	if err != nil {
		return err
	}
	r.above, r.ways, r.arrived = map[*schema.Archive]frame.Region{}, map[string]*way{}, map[string]*way{}
	for _, level := range append(a.Above(), a) { // a is last
		if r.Was, err = seen.Recorded(ctx, level, frame.Everything); err != nil {
			return err
		}
		if r.above[level], r.Basis = r.Was[archive.Expired], append(r.Basis, seen.Seen(level, nil)); level.Group() != a.Group() {
			r.above[level] = frame.Region{Others: r.above[level].Times()}
		}
	}
	delete(r.above, a)
	r.Horizons, err = r.store.Horizons(ctx, a, nil, r.span.From.Add(time.Microsecond))
	for entity, h := range r.Horizons {
		if expired := r.Was[archive.Expired].Of(entity); expired.Empty() || expired.Start() < r.span.To || a.UnderGroup() {
			r.ways[entity] = &way{earliest: h.At}
			r.takeBack(entity, record{expired, h.Anchors})
		}
	}
	return err
}

// takeBack takes an entity back to a record.
func (r *restoration) takeBack(entity string, to record) {
	w, floor := r.ways[entity], to.Expired.End()
	w.record, w.horizon = to, floor
	if r.Archive.Rollup == nil && floor != chrono.Min {
		w.horizon = max(to.Anchors.Horizon, r.followed(r.Archive, entity, floor, floor))
	}
	if w.earliest = min(w.earliest, w.horizon); w.horizon <= r.span.From {
		r.arrived[entity] = w
		delete(r.ways, entity)
	}
}

// followed returns the time from which a write reaches every rollup above a, if a has rows from a floor on, and a counter's step
// can alter them from another time on. A bucket that lacks a part of its source stays final, so it must lie before both.
func (r *restoration) followed(a *schema.Archive, entity string, floor, moving chrono.Time) chrono.Time {
	from := chrono.Min
	for _, reader := range a.Dependents {
		grid := reader.Rollup.Grid
		open := grid.Ceil(floor)
		if a.Rollup != nil && reader.Rollup.Plan.Counts() && open > moving {
			return chrono.Max
		} else if a.Rollup != nil {
			from = max(from, open)
		}
		from = max(from, r.followed(reader, entity, min(r.above[reader].Of(entity).End(), open), max(open, grid.Floor(moving))))
	}
	return from
}

func (r *restoration) goBack(ctx context.Context) error {
	files, err := r.q.ListColdFiles(ctx, r.Archive.ID)
	if err == nil && len(files) == 0 && r.Archive.ColdStorage == "" {
		return fault.Conflict.Errorf("%q has no cold_storage, so there is nothing to restore from. A query says which rollup, if any, still has expired time", r.Archive.Name)
	}
	r.Retired = map[int64][]string{}
	var plain []reading
	for _, listed := range files {
		// Only a file from before horizons lists its time. It may have entities of which nothing is recorded.
		if listed.Spans.Start() != chrono.Min {
			plain = append(plain, reading{KalendsColdFile: listed, rows: cold.Rows(listed.Path), region: frame.RegionOf(nil, listed.Spans...)})
		} else if len(r.ways) > 0 && err == nil {
			err = r.undo(listed)
		}
	}
	return cmp.Or(err, r.reachBottom(plain))
}

// undo takes the entities of a file back to before its cut.
func (r *restoration) undo(listed db.KalendsColdFile) error {
	file, err := cold.Read[record](listed.Path)
	part := reading{KalendsColdFile: listed, rows: file.Rows}
	for _, entity := range listed.Retired {
		delete(file.Records, entity)
	}
	for _, entity := range slices.Sorted(maps.Keys(file.Records)) {
		w, earlier := r.ways[entity], file.Records[entity]
		if w == nil {
			continue
		}
		if w.stuck = w.stuck || !w.Expired.Subtract(earlier.Expired).Intersect(r.Was[archive.Lost].Of(entity)).Empty(); !w.stuck {
			// Where a rollup's time is no longer expired, it has been computed again, and the file is out of date.
			part.region.Put(entity, w.Expired)
			r.Retired[listed.ID] = append(r.Retired[listed.ID], entity)
			r.takeBack(entity, record{w.Expired.Intersect(earlier.Expired), earlier.Anchors})
		}
	}
	if !part.region.Empty() {
		r.files = append(r.files, part)
	}
	return err
}

// reachBottom takes the entities that are still on their way back to what went to no file. Plain files come back whole for them.
func (r *restoration) reachBottom(plain []reading) error {
	entities := []string{}
	for entity, w := range r.ways {
		switch lost := w.Expired.Intersect(r.Was[archive.Lost].Of(entity)); {
		case w.stuck, lost.End() > r.span.From, !lost.Empty() && len(plain) == 0:
			continue
		case lost.Empty():
			w.record, w.horizon = record{}, chrono.Min
		default: // nothing was kept for a lower horizon
			w.Expired, w.Anchors, w.horizon = lost, w.Anchors.Clone(), r.Horizons[entity].At
			w.Anchors.Floor = lost.End()
		}
		r.arrived[entity], entities = w, append(entities, entity)
		delete(r.ways, entity)
	}
	for _, file := range plain {
		if asked := file.region.Within(chrono.Set{r.span}); !asked.Empty() {
			err := frame.Drain(frame.Transform(file.rows, func(f *frame.Frame) *frame.Frame {
				unrecorded := func(entity string) bool {
					return r.Was[archive.Expired].Of(entity).Empty() && !slices.Contains(file.Retired, entity)
				}
				entities = append(entities, slices.DeleteFunc(slices.Clone(f.Select(asked).Entities), func(entity string) bool { return !unrecorded(entity) })...)
				return nil
			}))
			if err != nil {
				return err
			}
		}
	}
	for _, file := range plain {
		if file.region = file.region.Intersect(frame.RegionOf(entities, chrono.Always)).Subtract(frame.RegionOf(append([]string{}, file.Retired...), chrono.Always)); !file.region.Empty() {
			r.files = append(r.files, file)
		}
	}
	return nil
}

// lower works out the commit, or refuses.
func (r *restoration) lower(context.Context) error {
	a, earliest := r.Archive, chrono.Min
	for _, w := range r.ways {
		earliest = max(earliest, w.earliest)
	}
	if len(r.ways) > 0 {
		return fault.Conflict.Errorf("older rows of %q went to no cold_storage, so it cannot go back that far. Nothing was restored. The earliest time that works is --from %s",
			a.Name, earliest.Format(a.Zone))
	}
	expiring := func(file reading) bool { return file.region.Times().Start() < r.clock().Add(-a.Retention) }
	if a.ColdStorage == "" && a.Retention > 0 && slices.ContainsFunc(r.files, expiring) {
		return fault.Conflict.Errorf("%q has no cold_storage any more, so retention would delete the restored rows for good. Nothing was restored. "+
			"First give it one, or a retention that keeps them", a.Name)
	}
	var back frame.Region
	r.Horizons = archive.Horizons{}
	for _, entity := range slices.Sorted(maps.Keys(r.arrived)) {
		w, was := r.arrived[entity], r.Was[archive.Expired].Of(entity)
		r.Horizons[entity] = archive.Horizon{At: w.horizon, Noticed: chrono.Max, Anchors: w.Anchors}
		back.Put(entity, was.Subtract(w.Expired))
		// The first open buckets have taken differences, which now go back to where they belong.
		changed := chrono.SetOf(cover(a, back.Of(entity).Hull()))
		for level, expired := range r.above {
			if again := expired.Of(entity).Clip(chrono.Since(w.Expired.End())); inTheMiddle(level) && !again.Empty() {
				if changed = changed.Union(again); again.Start() < level.Rollup.Grid.Floor(level.Rollup.FrozenUntil) {
					return fault.Conflict.Errorf("rollup %q is frozen where its rows have expired, so those that read it could not follow. Nothing was restored. "+
						"First run `kalends rollup unfreeze %[1]s`", level.Name)
				}
			}
		}
		if !changed.Empty() {
			r.Changed.Put(entity, chrono.Set{{From: changed.Start(), To: changed.End() + 1}})
		}
	}
	r.Missing = r.Was.With(nil)
	r.Missing[archive.Expired] = r.Was[archive.Expired].Subtract(back)
	return nil
}

// load puts the rows of the files under any that the archive has at the same positions, and commits.
func (r *restoration) load(ctx context.Context, progress Progress) (Restored, error) {
	restored, streams, regions := Restored{Files: []string{}}, []frame.Stream{}, []frame.Region{}
	for i, file := range slices.Backward(r.files) {
		rows := frame.Transform(file.rows, func(f *frame.Frame) *frame.Frame {
			if f = f.Select(file.region); file.Spans.Start() != chrono.Min {
				r.Retired[file.ID] = slices.Compact(append(r.Retired[file.ID], f.Entities...))
			}
			restored.Rows += int64(f.Len())
			return f
		})
		streams = append(streams, frame.Open(func() (frame.Stream, error) { progress(len(r.files)-1-i, len(r.files)); return rows, nil }))
		restored.Files, regions = append(restored.Files, file.Path), append(regions, file.region)
	}
	region := frame.UnionOf(regions...)
	r.Rows, r.Changed = frame.Concat(append(streams, r.store.Scan(ctx, r.Archive, region, nil))...), r.Changed.Union(region.Subtract(r.Missing[archive.Expired]))
	if r.Archive.Rollup != nil { // what its source still has is computed again
		r.Region, r.Redo = region, region.Subtract(r.Missing[archive.Expired])
		r.Basis = append(r.Basis, archive.Seen{ID: r.Archive.ID, Commit: r.Basis[len(r.Basis)-1].Commit, Times: region.Times()})
	}
	for level, expired := range r.above {
		if !expired.Intersect(r.Changed).Empty() {
			restored.Rollups = append(restored.Rollups, level.Name)
		}
	}
	slices.Sort(restored.Rollups)
	_, err := r.store.Replace(ctx, r.Replacement)
	progress(len(r.files), len(r.files))
	return restored, err
}
