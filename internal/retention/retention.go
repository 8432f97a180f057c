// Package retention deletes old rows, but only those that every rollup above has taken in, and in
// such a way that none of their buckets can change afterwards. It can move them to Parquet files first.
package retention

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/archive"
	"github.com/kalends/kalends/internal/catalog"
	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/frame"
	"github.com/kalends/kalends/internal/marked"
	"github.com/kalends/kalends/internal/rollup"
	"github.com/kalends/kalends/internal/schema"
)

// Service expires and restores the rows of one database.
type Service struct {
	q       *db.Queries
	catalog *catalog.Catalog
	store   *archive.Store
	rollups *rollup.Service
	clock   chrono.Clock
}

// New returns a service.
func New(pool *pgxpool.Pool, definitions *catalog.Catalog, store *archive.Store, rollups *rollup.Service, clock chrono.Clock) *Service {
	return &Service{q: db.New(pool), catalog: definitions, store: store, rollups: rollups, clock: clock}
}

// Report is what Expire did, or would do.
type Report struct {
	Rows int64
	// Cut is the time before which rows expire unless something holds them.
	Cut chrono.Time
	// Files are those written to cold storage.
	Files []string
	// Holds are sentences on what keeps older rows.
	Holds []string
}

// batchEntities is how many entities expire in one transaction.
const batchEntities = 10_000

// Expire deletes the rows of an archive or rollup that are past its retention and safe to delete.
func (s *Service) Expire(ctx context.Context, name string, dryRun bool) (Report, error) {
	a, err := s.catalog.Archive(ctx, name)
	if err != nil || a.Retention == 0 {
		return Report{Cut: chrono.Min}, err
	}
	report := Report{Cut: s.cut(a)}
	if a.ColdStorage != "" {
		if err := marked.Check(a.ColdStorage); err != nil {
			return report, err
		}
	}
	entities, err := s.candidates(ctx, a, report.Cut)
	if err != nil {
		return report, err
	}
	for batch := range slices.Chunk(entities, batchEntities) {
		err := s.watched(ctx, a, func(w *watch) error { return s.expire(ctx, w, batch, dryRun, &report) })
		if errors.Is(err, errDisturbed) {
			report.Holds = append(report.Holds, "writes to its old time kept coming; the next run tries again")
		} else if err != nil {
			return report, err
		}
	}
	holds, err := s.Holds(ctx, a)
	report.Holds = slices.Compact(append(report.Holds, holds...))
	return report, err
}

// cut is the last time, past an archive's retention, at which one of its dependents has a boundary and all have had one.
func (s *Service) cut(a *schema.Archive) chrono.Time {
	horizon := s.clock().Add(-a.Retention)
	if a.Rollup != nil {
		horizon = a.Rollup.Grid.Floor(horizon)
	}
	return cover(a.Dependents, chrono.Since(horizon)).From
}

// cover widens a span to whole buckets of each of some rollups.
func cover(rollups []*schema.Archive, span chrono.Span) chrono.Span {
	covered := span
	for _, r := range rollups {
		covered = covered.Hull(r.Rollup.Grid.Cover(span))
	}
	return covered
}

func coverSet(rollups []*schema.Archive, set chrono.Set) (covered chrono.Set) {
	for _, span := range set {
		covered = covered.Extend(cover(rollups, span))
	}
	return covered
}

// candidates are the entities with old rows, and those whose seals may have to grow.
func (s *Service) candidates(ctx context.Context, a *schema.Archive, cut chrono.Time) ([]string, error) {
	entities, err := s.store.Entities(ctx, a, chrono.Before(cut))
	if err != nil || len(expiringAbove(a)) == 0 {
		return entities, err
	}
	expiry, err := s.store.Expiry(ctx, a, frame.Everything)
	return frame.RegionOf(append(entities, expiry.Expired.Entities...), chrono.Always).Entities, err
}

// lookingAround returns the rollups whose buckets depend on rows of an archive outside them.
func lookingAround(a *schema.Archive) []*schema.Archive {
	if a.Rollup != nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(a.Dependents), func(d *schema.Archive) bool { return !d.Rollup.Plan.LooksAround() })
}

// expiringAbove returns the rollups above a that read a rollup which has a retention itself.
// That rollup can drop rows only where whole buckets of theirs are sealed.
func expiringAbove(a *schema.Archive) (above []*schema.Archive) {
	for _, dependent := range a.Dependents {
		if dependent.Retention > 0 {
			above = append(append(above, dependent.Dependents...), expiringAbove(dependent)...)
		}
	}
	return above
}

// Holds says, in sentences, what keeps rows of an archive that are past its retention.
func (s *Service) Holds(ctx context.Context, a *schema.Archive) ([]string, error) {
	if a.Retention == 0 {
		return nil, nil
	}
	stored, err := s.store.Span(ctx, a)
	if err != nil {
		return nil, err
	}
	var holds []string
	old := chrono.Span{From: stored.From, To: s.cut(a)}
	if stored.Empty() {
		return nil, nil
	}
	if horizon := s.clock().Add(-a.Retention); stored.From < horizon && old.To < horizon.Add(-chrono.Day) && a.Rollup == nil {
		holds = append(holds, fmt.Sprintf("rows from %s on wait for the end of a bucket of its rollups", old.To.Format(a.Zone)))
	}
	for _, dependent := range a.Dependents {
		pending, err := s.rollups.Pending(ctx, dependent)
		if err != nil {
			return nil, err
		}
		if times := pending.Times().Clip(old); !times.Empty() {
			holds = append(holds, describeHold(dependent, times[0].From))
		}
	}
	return holds, nil
}

func describeHold(dependent *schema.Archive, since chrono.Time) string {
	r := dependent.Rollup
	reason, advice := "is behind", "sync "+dependent.Name
	switch {
	case r.State != schema.Active:
		reason, advice = "is "+string(r.State), "rollup activate "+dependent.Name
	case since < r.Grid.Floor(r.FrozenUntil):
		reason, advice = "is frozen", "rollup unfreeze "+dependent.Name
	case since < r.ManualBefore:
		reason, advice = "waits for a backfill", "backfill "+dependent.Name
	}
	return fmt.Sprintf("rollup %q %s, and has not taken in the rows from %s on; run `kalends %s`",
		dependent.Name, reason, since.Format(dependent.Zone), advice)
}
