package rollup

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/frame"
	"github.com/kalends/kalends/internal/postgres"
	"github.com/kalends/kalends/internal/schema"
)

// Refill has a rollup, and those above it, compute the buckets that it has lacked and that restored rows now allow.
func (s *Service) Refill(ctx context.Context, name string) error {
	return again(func() error {
		a, v, err := s.look(ctx, name, false)
		if err != nil {
			return err
		}
		expiry, err := s.store.Expiry(ctx, a, frame.Everything)
		if err != nil || expiry.Lacking.Empty() {
			return err
		}
		still, err := s.findLacking(ctx, a, expiry.Lacking)
		freed := expiry.Lacking.Subtract(still)
		if err != nil || freed.Empty() {
			return err
		}
		return postgres.InTx(ctx, s.pool, func(q *db.Queries, _ pgx.Tx) error {
			if heads, err := q.TakeCommits(ctx, db.TakeCommitsParams{Ids: []int64{a.ID}}); err != nil {
				return err
			} else if len(heads) == 0 {
				return errOvertaken
			}
			if err := changeLacking(ctx, q, a, v, frame.Region{}, freed); err != nil {
				return err
			}
			return addChangesUpwards(ctx, q, a, freed)
		})
	})
}

// addChangesUpwards does not wait for rows to carry a change up the chain: the buckets may have none.
func addChangesUpwards(ctx context.Context, q *db.Queries, a *schema.Archive, region frame.Region) error {
	if a.Rollup.State == schema.Created {
		return nil
	}
	for _, dependent := range a.Dependents {
		if err := addChangesUpwards(ctx, q, dependent, region); err != nil {
			return err
		}
	}
	return addChanges(ctx, q, a, region)
}

// changeLacking edits the record of a rollup whose row the caller holds, unless the seals of a source have changed since a view.
func changeLacking(ctx context.Context, q *db.Queries, a *schema.Archive, v view, added, removed frame.Region) error {
	sources, seals := v.sourceSeals(a)
	if err := q.HoldSeals(ctx, sources); err != nil {
		return err
	}
	if now, err := q.SumSealedCommits(ctx, sources); err != nil {
		return err
	} else if now != seals {
		return errOvertaken
	}
	var rows []db.ChangeLackingParams
	for _, entity := range added.Union(removed).Entities {
		rows = append(rows, db.ChangeLackingParams{ArchiveID: a.ID, Entity: entity, Added: added.Of(entity), Removed: removed.Of(entity)})
	}
	if err := q.ChangeLacking(ctx, rows).Close(); err != nil {
		return err
	}
	before := chrono.Min
	if !added.Empty() {
		before = added.Times().Hull().To
	}
	return q.MarkSealed(ctx, before, a.ID)
}
