package retention

import (
	"context"
	"slices"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/archive"
	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/fault"
	"github.com/kalends/kalends/internal/frame"
	"github.com/kalends/kalends/internal/schema"
)

// Restored is what Restore did.
type Restored struct {
	Rows  int64
	Files []string
	// Sealed is the time in the range that some entity still refuses writes for.
	Sealed chrono.Set
}

// Restore brings the rows of a range, widened to whole buckets of the archive's rollups, back from cold storage.
// Where that makes the archive whole again, writes are taken again. It can be repeated after a failure.
func (s *Service) Restore(ctx context.Context, name string, span chrono.Span) (Restored, error) {
	a, err := s.catalog.Archive(ctx, name)
	if err != nil {
		return Restored{}, err
	}
	span = cover(a.Dependents, span)
	files, err := s.q.ListColdFiles(ctx, a.ID, span)
	if err != nil {
		return Restored{}, err
	}
	if len(files) == 0 && a.ColdStorage == "" {
		return Restored{}, fault.Conflict.Errorf("%q has no cold_storage, so its expired rows are gone. Its rollups keep their buckets", name)
	}
	var restored Restored
	for _, file := range files {
		if err := s.watched(ctx, a, func(w *watch) error { return s.readBack(ctx, w, file, span, &restored) }); err != nil {
			return restored, err
		}
	}
	if err := s.watched(ctx, a, func(w *watch) error { return s.unseal(ctx, w, span) }); err != nil {
		return restored, err
	}
	expiry, err := s.store.Expiry(ctx, a, frame.RegionOf(nil, span))
	restored.Sealed = expiry.Sealed.Times().Clip(span)
	return restored, err
}

// readBack puts a file's rows under those that the archive has now, which are all newer.
func (s *Service) readBack(ctx context.Context, w *watch, file db.ListColdFilesRow, span chrono.Span, restored *Restored) error {
	times := file.Spans.Clip(span)
	region := frame.RegionOf(nil, times...)
	var rows int64
	cold := frame.Transform(coldRows(file.Path), func(f *frame.Frame) *frame.Frame {
		f = f.Select(region)
		rows += int64(f.Len())
		return f
	})
	err := s.store.Replace(ctx, archive.Replacement{
		Archive: w.archive, Region: region, Rows: frame.Zip(cold, s.store.Scan(ctx, w.archive, region, nil)), Quiet: true,
		Conclude: func(q *db.Queries, replaced archive.Replaced) error {
			if err := w.check(ctx, q, replaced.Head, times.Hull().To); err != nil {
				return err
			}
			return q.MarkRestored(ctx, times, w.archive.ID, file.CommitNo)
		},
	})
	if err == nil {
		restored.Rows, restored.Files = restored.Rows+rows, append(restored.Files, file.Path)
	}
	return err
}

// unseal forgets the expiry of a span, but for what went to no file, and for where a rollup above has expired too.
func (s *Service) unseal(ctx context.Context, w *watch, span chrono.Span) error {
	a := w.archive
	var above frame.Region
	for _, dependent := range a.Dependents {
		expiry, err := s.store.Expiry(ctx, dependent, frame.Everything)
		if err != nil {
			return err
		}
		above = above.Union(expiry.Sealed)
	}
	unrestored, err := s.q.ListColdFiles(ctx, a.ID, span)
	if err != nil {
		return err
	}
	if len(unrestored) > 0 {
		return fault.Conflict.Errorf("retention has expired rows of %q in that range again. Raise its retention, and restore again", a.Name)
	}
	around := a.Rollup == nil && slices.ContainsFunc(a.Dependents, func(d *schema.Archive) bool { return d.Rollup.Plan.LooksAround() })
	records, err := s.changedRecords(ctx, a, frame.RegionOf(nil, span), func(entity string, r record) record {
		expired := r.expired.Subtract(chrono.Set{span}.Subtract(r.lost))
		switch {
		case expired.Empty() && above.Of(entity).Empty():
			return record{}
		case around: // carry and counters reach across the ends of a part
			return r
		}
		return record{expired, r.sealed.Subtract(chrono.Set{span}).Union(coverSet(a.Dependents, expired)).Union(above.Of(entity)), r.lost}
	})
	if err != nil || len(records) == 0 {
		return err
	}
	return s.store.Replace(ctx, archive.Replacement{Archive: a, Rows: frame.Rows(), Quiet: true, Conclude: func(q *db.Queries, replaced archive.Replaced) error {
		if err := w.check(ctx, q, replaced.Head, chrono.Min); err != nil {
			return err
		}
		return saveRecords(ctx, q, a, records)
	}})
}
