package retention

import (
	"cmp"
	"context"
	"slices"
	"time"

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
	// Rollups are those above whose rows came back too, since a correction is folded in from them.
	Rollups []string
	// Beyond is a rollup that keeps time sealed, as its rows expired there with no cold storage.
	Beyond string
}

// margins are how far Restore looks on each side of a range for the readings that carry and counters need there.
var margins = []time.Duration{time.Hour, 8 * time.Hour, 3 * chrono.Day, 21 * chrono.Day}

// Restore brings the rows of a range, widened to whole buckets of the archive's rollups, back from cold storage,
// so that the range takes writes again. It can be repeated after a failure.
func (s *Service) Restore(ctx context.Context, name string, span chrono.Span) (Restored, error) {
	a, err := s.catalog.Archive(ctx, name)
	if err != nil {
		return Restored{}, err
	}
	span = cover(a.Dependents, span)
	tries := []chrono.Span{span}
	if len(lookingAround(a)) > 0 {
		tries = nil
		for _, margin := range margins {
			// A write alters the buckets up to its neighbours, and those depend on the readings beyond.
			tries = append(tries, cover(a.Dependents, cover(a.Dependents, span.Widen(margin)).Widen(margin)))
		}
	}
	var restored Restored
	for _, back := range slices.Compact(tries) {
		if err := s.bringBack(ctx, a, back, &restored); err != nil {
			return restored, err
		}
		if err := s.restoreAbove(ctx, a, back, &restored); err != nil {
			return restored, err
		}
		var o *opening
		err := s.watched(ctx, a, func(w *watch) error {
			o = &opening{Service: s, watch: w, span: span, back: back}
			return o.unseal(ctx)
		})
		if err != nil {
			return restored, err
		}
		if !o.wantsMore || restored.Beyond != "" {
			break
		}
	}
	for _, dependent := range a.Dependents {
		if err := s.rollups.Refill(ctx, dependent.Name); err != nil {
			return restored, err
		}
	}
	expiry, err := s.store.Expiry(ctx, a, frame.RegionOf(nil, span))
	restored.Sealed = expiry.Sealed.Times().Clip(span)
	return restored, err
}

// restoreAbove restores a span of the rollups that read an archive and are read themselves.
func (s *Service) restoreAbove(ctx context.Context, a *schema.Archive, span chrono.Span, restored *Restored) error {
	for _, dependent := range a.Dependents {
		expiry, err := s.store.Expiry(ctx, dependent, frame.RegionOf(nil, span))
		if err != nil {
			return err
		}
		if expiry.Sealed.Within(chrono.Set{span}).Empty() {
			continue
		}
		if dependent.ColdStorage == "" || expiry.Lost.Times().Overlaps(span) {
			restored.Beyond = dependent.Name
		}
		if dependent.ColdStorage == "" {
			continue
		}
		above, err := s.Restore(ctx, dependent.Name, span)
		if err != nil {
			return err
		}
		restored.Beyond = cmp.Or(restored.Beyond, above.Beyond)
		restored.Rollups = slices.Compact(slices.Sorted(slices.Values(slices.Concat(restored.Rollups, above.Rollups, []string{dependent.Name}))))
	}
	return nil
}

func (s *Service) bringBack(ctx context.Context, a *schema.Archive, span chrono.Span, restored *Restored) error {
	files, err := s.q.ListColdFiles(ctx, a.ID, span)
	if err != nil {
		return err
	}
	if len(files) == 0 && a.ColdStorage == "" && len(restored.Files) == 0 {
		return fault.Conflict.Errorf("%q has no cold_storage, so there is nothing to restore from. Its rollups keep the buckets of expired rows: query those", a.Name)
	}
	for _, file := range files {
		if err := s.watched(ctx, a, func(w *watch) error { return s.readBack(ctx, w, file, span, restored) }); err != nil {
			return err
		}
	}
	return nil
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
	if err != nil {
		return err
	}
	if restored.Rows += rows; !slices.Contains(restored.Files, file.Path) {
		restored.Files = append(restored.Files, file.Path)
	}
	return nil
}
