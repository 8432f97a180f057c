package retention

import (
	"context"
	"errors"
	"slices"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/archive"
	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/frame"
	"github.com/kalends/kalends/internal/marked"
	"github.com/kalends/kalends/internal/schema"
)

// expire removes the old rows of some entities and records that, in one transaction.
func (s *Service) expire(ctx context.Context, w *watch, entities []string, dryRun bool, report *Report) error {
	a := w.archive
	if a.Retention == 0 {
		return nil
	}
	if !dryRun {
		if err := s.removeAbandoned(ctx, a); err != nil {
			return err
		}
	}
	p, err := s.plan(ctx, a, entities)
	if err != nil {
		return err
	}
	doomed, rows := p.doomed()
	if dryRun {
		report.Rows += rows
		return nil
	}
	var records []db.SetExpiryParams
	if len(a.Dependents) > 0 { // without a rollup there is no bucket to protect
		if records, err = s.changedRecords(ctx, a, frame.RegionOf(entities, chrono.Always), p.next); err != nil {
			return err
		}
	}
	if rows == 0 && (len(records) == 0 || len(expiringAbove(a)) == 0) {
		return nil
	}
	span := p.found.Times().Hull()
	var path string
	if a.ColdStorage != "" && rows > 0 {
		if path, err = s.writeCold(ctx, w, doomed, span); err != nil {
			return err
		}
	}
	edge := doomed.Times().Hull().To
	for _, r := range records {
		edge = max(edge, r.Sealed.Hull().To)
	}
	err = s.store.Replace(ctx, archive.Replacement{
		Archive: a, Region: doomed, Rows: frame.Rows(), Quiet: true,
		Conclude: func(q *db.Queries, replaced archive.Replaced) error {
			if err := w.check(ctx, q, replaced.Head, edge); err != nil {
				return err
			}
			if path != "" {
				if err := q.FinishColdFile(ctx, chrono.SetOf(span), a.ID, w.since); err != nil {
					return err
				}
			}
			return saveRecords(ctx, q, a, records)
		},
	})
	if errors.Is(err, errDisturbed) && path != "" { // after any other error, the commit may have gone through
		_ = marked.Remove(path) // the next run tries again
	}
	if err != nil {
		return err
	}
	if report.Rows += rows; path != "" {
		report.Files = append(report.Files, path)
	}
	return nil
}

// changedRecords passes the record of each entity of a region through a function, and returns those that it changed.
// For a region of all entities, those are the ones that have a record.
func (s *Service) changedRecords(ctx context.Context, a *schema.Archive, region frame.Region, next func(string, record) record) ([]db.SetExpiryParams, error) {
	expiry, err := s.store.Expiry(ctx, a, region)
	entities := region.Entities
	if !region.Others.Empty() {
		entities = expiry.Sealed.Entities
	}
	var changed []db.SetExpiryParams
	for _, entity := range entities {
		was := record{expiry.Expired.Of(entity), expiry.Sealed.Of(entity), expiry.Lost.Of(entity)}
		if now := next(entity, was); !slices.Equal(now.expired, was.expired) || !slices.Equal(now.sealed, was.sealed) || !slices.Equal(now.lost, was.lost) {
			changed = append(changed, db.SetExpiryParams{ArchiveID: a.ID, Entity: entity, Expired: now.expired, Sealed: now.sealed, Lost: now.lost})
		}
	}
	return changed, err
}

func saveRecords(ctx context.Context, q *db.Queries, a *schema.Archive, records []db.SetExpiryParams) error {
	if len(records) == 0 {
		return nil
	}
	if err := q.SetExpiry(ctx, records).Close(); err != nil {
		return err
	}
	sealedBefore := chrono.Min
	for _, r := range records {
		if !r.Sealed.Empty() {
			sealedBefore = max(sealedBefore, r.Sealed.Hull().To)
		}
	}
	return q.MarkSealed(ctx, sealedBefore, a.ID)
}
