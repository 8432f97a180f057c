package archive

import (
	"context"
	"errors"
	"math"

	"github.com/jackc/pgx/v5"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/fault"
	"github.com/kalends/kalends/internal/frame"
	"github.com/kalends/kalends/internal/postgres"
	"github.com/kalends/kalends/internal/schema"
)

// Replacement puts new rows, or none, in the place of all that an archive has in a region.
type Replacement struct {
	Archive *schema.Archive
	Region  frame.Region
	// Rows are in order of position, and inside Region.
	Rows frame.Stream
	// Quiet records no changes: the archive's dependents are to keep what they have.
	Quiet bool
	// Mend drops a damaged segment that reaches into Region, instead of failing.
	Mend bool
	// Conclude runs last in the transaction, under the archive's lock. Its error undoes everything.
	Conclude func(q *db.Queries, result Replaced) error
}

// Replaced is what a Replacement did.
type Replaced struct {
	Head
	Written Written
	// Erased holds every row that was removed.
	Erased chrono.Span
	// Lost holds the rows of the segments that Mend dropped.
	Lost frame.Region
}

// Replace carries out a replacement in one transaction, which starts once the rows are read.
func (s *Store) Replace(ctx context.Context, r Replacement) error {
	d, err := s.newDraft(ctx, r.Archive, r.Rows, drafting{sorted: true})
	defer s.discard(ctx, d)
	if err != nil {
		return err
	}
	return s.rewriting(ctx, r.Archive, func(q *db.Queries) error {
		result := Replaced{Written: d.Written}
		if err := s.erase(ctx, q, r, &result); err != nil {
			return err
		}
		p := parcel{draft: d, checked: math.MaxInt64} // seals are Conclude's business
		if !r.Quiet {
			p.changed = r.Region.Within(chrono.SetOf(d.Span, result.Erased))
		}
		heads, err := commit(ctx, q, p)
		if err != nil {
			return err
		}
		result.Head = heads[r.Archive.ID]
		return r.Conclude(q, result)
	})
}

// rewriting runs work in a transaction during which nobody else removes the archive's segments.
func (s *Store) rewriting(ctx context.Context, a *schema.Archive, work func(*db.Queries) error) error {
	return postgres.InTx(ctx, s.pool, func(q *db.Queries, _ pgx.Tx) error {
		if err := q.LockSegments(ctx, a.ID); err != nil {
			return err
		}
		return work(q)
	})
}

// erase drops the segments inside the region, and writes those that reach into it again without those rows.
// A write that commits meanwhile is left whole, though a later page lists it.
func (s *Store) erase(ctx context.Context, q *db.Queries, r Replacement, result *Replaced) error {
	head, err := q.GetHead(ctx, r.Archive.ID)
	if errors.Is(err, pgx.ErrNoRows) {
		return deletedError(r.Archive)
	} else if err != nil {
		return err
	}
	return s.each(ctx, q, r.Archive, r.Region, func(page []entry) error {
		edit := s.newEdit(q, r.Archive)
		var partly []entry
		for _, e := range page {
			switch {
			case *e.CommitNo > head.LastCommit:
			case e.within(r.Region):
				edit.gone, result.Erased = append(edit.gone, e.ID), result.Erased.Hull(e.span())
			default:
				partly = append(partly, e)
			}
		}
		err := fetch(ctx, q, partly, func(e *entry, data []byte) error {
			erased, err := decode(r.Archive, e, data, r.Region, []string{})
			if r.Mend && errors.Is(err, fault.Damaged) {
				edit.gone, result.Erased = append(edit.gone, e.ID), result.Erased.Hull(e.span())
				result.Lost = result.Lost.Union(frame.RegionOf(e.Entities, e.span()))
				return nil
			}
			if err != nil || erased.Len() == 0 {
				return err
			}
			result.Erased = result.Erased.Hull(erased.Span())
			rest := &frame.Frame{}
			if erased.Len() < int(e.RowCount) {
				if rest, err = decode(r.Archive, e, data, frame.Everything, nil); err != nil {
					return err
				}
			}
			return edit.replace(ctx, e, rest.Exclude(r.Region))
		})
		if err != nil {
			return err
		}
		return edit.flush(ctx)
	})
}

// edit swaps segments for others that take their place in the order of writes.
type edit struct {
	store   *Store
	q       *db.Queries
	archive *schema.Archive
	gone    []int64
	added   []row
	// unsettled makes a segment that has been settled count as gone.
	unsettled bool
}

func (s *Store) newEdit(q *db.Queries, a *schema.Archive) *edit {
	return &edit{store: s, q: q, archive: a}
}

func (ed *edit) replace(ctx context.Context, e *entry, rows *frame.Frame) error {
	ed.gone = append(ed.gone, e.ID)
	for _, segment := range ed.store.cut(ed.archive.ID, rows) {
		segment.CommitNo, segment.Ordinal, segment.Settled = e.CommitNo, e.Ordinal, e.Settled
		ed.added = append(ed.added, segment)
	}
	if len(ed.added) < maxInline {
		return nil
	}
	return ed.flush(ctx)
}

// flush returns errGone if a segment to be replaced is no longer there.
func (ed *edit) flush(ctx context.Context) error {
	gone, added := ed.gone, ed.added
	if ed.gone, ed.added = nil, nil; len(gone) == 0 {
		return nil
	}
	n, err := ed.q.DeleteSegments(ctx, gone, ed.unsettled)
	if err != nil {
		return err
	}
	if n < int64(len(gone)) {
		return errGone
	}
	if len(added) > 0 {
		_, err = ed.q.InsertSegments(ctx, added)
	}
	return err
}

// Count returns how many rows an archive has in a region.
func (s *Store) Count(ctx context.Context, a *schema.Archive, region frame.Region) (rows int64, err error) {
	for f, err := range s.Scan(ctx, a, region, []string{}) {
		if err != nil {
			return rows, err
		}
		rows += int64(f.Len())
	}
	return rows, nil
}

// Delete removes an archive's rows in a region, and counts them. Its rollups follow.
func (s *Store) Delete(ctx context.Context, a *schema.Archive, region frame.Region) (int64, error) {
	if err := s.check(a, &frame.Frame{}); err != nil {
		return 0, err
	}
	rows, err := s.Count(ctx, a, region)
	if err != nil && !errors.Is(err, fault.Damaged) { // a damaged segment can still go whole
		return 0, err
	}
	return rows, s.Replace(ctx, Replacement{Archive: a, Region: region, Rows: frame.Rows(), Conclude: func(q *db.Queries, _ Replaced) error {
		return refuseSealed(ctx, q, a, region)
	}})
}

// TryDelete returns what Delete would, and removes nothing.
func (s *Store) TryDelete(ctx context.Context, a *schema.Archive, region frame.Region) (int64, error) {
	if err := refuseSealed(ctx, s.q, a, region); err != nil {
		return 0, err
	}
	return s.Count(ctx, a, region)
}

func refuseSealed(ctx context.Context, q *db.Queries, a *schema.Archive, region frame.Region) error {
	expiry, err := readExpiry(ctx, q, a, region)
	if sealed := region.Intersect(expiry.Sealed); err == nil && !sealed.Empty() {
		advice := "Choose another range or entity"
		if free := sealed.Times().Hull().To; free < boxOf(region).To {
			advice = "Delete with --from " + free.Format(a.Zone)
		}
		return expiry.refusal(a, sealed.Entities[0], sealed.Sets[0][0].From, advice)
	}
	return err
}

// Drop removes a batch of the rows of a deleted archive, and then all that is left of it.
func (s *Store) Drop(ctx context.Context, id int64) (more bool, err error) {
	const batch = 5000
	switch head, err := s.q.GetHead(ctx, id); {
	case errors.Is(err, pgx.ErrNoRows):
		return false, nil
	case err != nil:
		return false, err
	case !head.Deleted:
		return false, fault.Conflict.Errorf("archive %d is live. Delete it first, with `kalends archive delete` or `kalends rollup delete`", id)
	}
	err = s.rewriting(ctx, &schema.Archive{ID: id}, func(q *db.Queries) error {
		n, err := q.DropSegments(ctx, id, batch)
		if more = n == batch; err != nil || more {
			return err
		}
		if err := q.DropArchive(ctx, id); err != nil {
			return err
		}
		return q.DropArchiveRow(ctx, id)
	})
	return more, err
}
