package archive

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/plumbing/postgres"
	"github.com/kalends/kalends/internal/service/table"
)

// Follow makes what has happened to the followed tables among some archives a commit of each: changes for
// the rollups, and as expired time the rows that were deleted behind the horizon. One that fails does not stop the others.
func (s *Store) Follow(ctx context.Context, archives ...*schema.Archive) error {
	var failures []error
	for _, a := range archives {
		if a.Table != nil {
			failures = append(failures, s.tables.Take(ctx, a, func(q *db.Queries, news table.News) error { return s.Through(q).record(ctx, a, news) }))
		}
	}
	return errors.Join(failures...)
}

// FollowWhatFits is Follow for those who go on without a table that has a problem, or is locked.
func (s *Store) FollowWhatFits(ctx context.Context, archives ...*schema.Archive) error {
	for _, a := range archives {
		if err := s.Follow(ctx, a); err != nil && fault.KindOf(err) == "" && !postgres.Locked(err) {
			return err
		}
	}
	return nil
}

func (s *Store) record(ctx context.Context, a *schema.Archive, news table.News) error {
	heads, err := commit(ctx, s.q, parcel{draft: &draft{archive: a}, changed: news.Changed, checked: math.MaxInt64})
	gone := news.Gone
	if err != nil || gone.Empty() {
		return err
	}
	was, err := s.Missing(ctx, a, frame.RegionOf(gone.Keys(), chrono.Always))
	if err != nil {
		return err
	}
	expired := was[Expired].Union(gone).Map(func(set chrono.Set) chrono.Set { return set.Coarsen(MaxSpans) })
	r := replacing{Replacement: Replacement{Archive: a}}
	r.missing, r.differing = Missing{Expired: expired, Lost: expired}.difference(was)
	return cmp.Or(r.recordCut(ctx, s.q), LogReplacement(ctx, s.q, heads[a.ID], gone.Times()))
}

// Tables returns the reader of the user's tables.
func (s *Store) Tables() *table.Tables { return s.tables }

// Unfollow removes all that was installed on the table of a deleted archive.
func (s *Store) Unfollow(ctx context.Context, id int64) error {
	return table.Remove(ctx, s.pool, id, 5*time.Second)
}

// CheckWritable says why rows cannot be written to an archive, or deleted from it; or returns nil.
func CheckWritable(a *schema.Archive) error {
	switch root := a.Roots()[0]; {
	case root.Table != nil:
		return fault.Invalid.Errorf("the rows of %q come from the table %s, which kalends never changes. Write to that table, or delete from it, and its rollups follow", a.Name, root.Table)
	case a.Rollup != nil:
		return fault.Invalid.Errorf("%q is a rollup, whose rows are computed. Write to %q", a.Name, root.Name)
	default:
		return nil
	}
}
