// Package rollup keeps rollups equal to their sources: it widens the changes that writes record,
// plans the due work, computes and stores buckets, and reads rollups fresh.
package rollup

import (
	"context"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/service/archive"
	"github.com/kalends/kalends/internal/service/catalog"
)

// Service works on the rollups of one database.
type Service struct {
	*bell
	pool    *pgxpool.Pool
	q       *db.Queries
	catalog *catalog.Catalog
	store   *archive.Store
	clock   chrono.Clock
	// spanValues is about how many values one computation reads.
	spanValues float64
	// heldValues is about how many values of one entity carry and counters hold in memory.
	heldValues int
	// passing counts the small passes under way.
	passing *semaphore.Weighted
}

// New returns a service.
func New(pool *pgxpool.Pool, definitions *catalog.Catalog, store *archive.Store, clock chrono.Clock) *Service {
	return &Service{
		bell: &bell{}, passing: semaphore.NewWeighted(2 * passedTogether),
		pool: pool, q: db.New(pool), catalog: definitions, store: store, clock: clock, spanValues: 24e6, heldValues: 2 << 20,
	}
}

// chain adds an archive and all that it is computed from.
func chain(a *schema.Archive, found map[int64]*schema.Archive) map[int64]*schema.Archive {
	if found[a.ID] == nil {
		if found[a.ID] = a; a.Rollup != nil {
			for _, source := range a.Rollup.Sources {
				chain(source.Archive, found)
			}
		}
	}
	return found
}

// look reads the standing of a rollup's chain, with definitions that are as new as that standing.
func (s *Service) look(ctx context.Context, name string, withExtents bool) (a *schema.Archive, v standings, err error) {
	err = archive.Again(func() error {
		if a, err = s.catalog.Rollup(ctx, name); err != nil {
			return err
		}
		v, err = s.standings(ctx, chain(a, map[int64]*schema.Archive{}), withExtents)
		return err
	})
	return a, v, err
}

// standings gives archive.ErrOvertaken, and reloads the catalog, if a definition is stale.
func (s *Service) standings(ctx context.Context, archives map[int64]*schema.Archive, withExtents bool) (standings, error) {
	rows, err := s.q.ListStandings(ctx, withExtents, slices.Collect(maps.Keys(archives)))
	if err != nil {
		return standings{}, err
	}
	v := standings{now: s.clock(), of: make(map[int64]standing, len(rows))}
	for _, row := range rows {
		if row.Revision == archives[row.ID].Revision || archives[row.ID].Rollup == nil {
			v.of[row.ID] = row
		}
	}
	if len(v.of) < len(archives) {
		if _, err := s.catalog.Reload(ctx); err != nil {
			return standings{}, err
		}
		return standings{}, archive.ErrOvertaken
	}
	return v, nil
}
