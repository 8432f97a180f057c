package retention

import (
	"context"
	"errors"
	"slices"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/archive"
	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/fault"
	"github.com/kalends/kalends/internal/schema"
)

// watch lets work that read without a lock tell, once it holds the archive's, whether what it read still stands.
type watch struct {
	archive *schema.Archive
	since   int64
	// sources and neighbours are the archives that it reads, and those with the rollups that read it.
	// Its expiry depends on their seals, and seals tells whether those have changed.
	sources, neighbours []int64
	seals               int64
}

var errDisturbed = fault.Overloaded.Errorf("a write to the same time came between")

// watched runs work under a new watch, with definitions read after it began, and again if it was disturbed.
func (s *Service) watched(ctx context.Context, a *schema.Archive, work func(*watch) error) (err error) {
	for range 3 {
		w := &watch{}
		if w.since, err = s.q.StartWatch(ctx, a.ID); err != nil {
			return err
		}
		snapshot, err := s.catalog.Reload(ctx)
		if err != nil {
			return err
		}
		if w.archive = snapshot.ByID(a.ID); w.archive == nil {
			return fault.NotFound.Errorf("%q was deleted", a.Name)
		}
		w.findNeighbours()
		if w.seals, err = s.q.SumSealedCommits(ctx, w.neighbours); err != nil {
			return err
		}
		if err := work(w); !errors.Is(err, errDisturbed) {
			return err
		}
	}
	return errDisturbed
}

func (w *watch) findNeighbours() {
	if w.archive.Rollup != nil {
		for _, source := range w.archive.Rollup.Sources {
			w.sources = append(w.sources, source.Archive.ID)
		}
	}
	w.neighbours = slices.Clone(w.sources)
	for _, dependent := range w.archive.Dependents {
		w.neighbours = append(w.neighbours, dependent.ID)
	}
}

// check gives errDisturbed if, since the watch began, a commit touched time before an edge, the archive's
// definition or its neighbours' seals changed, or a rollup that it did not know began to read it.
func (w *watch) check(ctx context.Context, q *db.Queries, head archive.Head, edge chrono.Time) error {
	// So of a rollup's expiry and its source's restore, the later one sees the other.
	if err := q.HoldSeals(ctx, w.sources); err != nil {
		return err
	}
	seals, err := q.SumSealedCommits(ctx, w.neighbours)
	if err != nil {
		return err
	}
	readers, err := q.ListReaders(ctx, w.archive.ID)
	if err != nil {
		return err
	}
	unknown := slices.ContainsFunc(readers, func(reader int64) bool {
		return !slices.ContainsFunc(w.archive.Dependents, func(d *schema.Archive) bool { return d.ID == reader })
	})
	if unknown || seals != w.seals || head.WatchedSince != w.since || head.TouchedFrom < edge || head.Revision != w.archive.Revision {
		return errDisturbed
	}
	return nil
}
