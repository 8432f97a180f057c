package archive

import (
	"context"
	"errors"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/fault"
	"github.com/kalends/kalends/internal/frame"
	"github.com/kalends/kalends/internal/schema"
)

// Expiry is what retention has done to an archive, entity by entity.
type Expiry struct {
	// Expired is where rows were removed. No bucket that overlaps it may be computed again.
	Expired frame.Region
	// Sealed is where a write or a delete would alter such a bucket.
	Sealed frame.Region
	// Lost is the expired time whose rows went to no cold storage.
	Lost frame.Region
	// Lacking is the buckets that a rollup never had, as they depend on rows that expired before it began.
	Lacking frame.Region
}

// Expiry returns the records of the entities that have any such time in a region.
func (s *Store) Expiry(ctx context.Context, a *schema.Archive, region frame.Region) (Expiry, error) {
	return readExpiry(ctx, s.q, a, region)
}

func readExpiry(ctx context.Context, q *db.Queries, a *schema.Archive, region frame.Region) (Expiry, error) {
	b := boxOf(region)
	records, err := q.ListExpiries(ctx, db.ListExpiriesParams{ArchiveID: a.ID, Span: b.Span, FirstEntity: b.first, LastEntity: b.last})
	var expiry Expiry
	for _, record := range records {
		expiry.Expired.Put(record.Entity, record.Expired)
		expiry.Sealed.Put(record.Entity, record.Sealed)
		expiry.Lost.Put(record.Entity, record.Lost)
		expiry.Lacking.Put(record.Entity, record.Lacking)
	}
	return expiry, err
}

// Removed is time whose rows retention has taken, and no restore has brought back.
type Removed struct {
	// Lost went to no cold storage. It is recorded only where a rollup read the rows.
	Lost chrono.Set
	// Cold is in files, which are not told apart by entity.
	Cold chrono.Set
}

// Times returns all of it.
func (r Removed) Times() chrono.Set { return r.Lost.Union(r.Cold) }

// Removed returns what a span lacks for some entities, or for nil for any.
func (s *Store) Removed(ctx context.Context, a *schema.Archive, entities []string, span chrono.Span) (Removed, error) {
	row, err := s.q.GetRemovedTime(ctx, a.ID, span, entities)
	return Removed{Lost: row.Lost.Clip(span), Cold: row.Cold.Clip(span)}, err
}

// errUnchecked means that a write may touch sealed time, and has to go through a sieve.
var errUnchecked = errors.New("retention cut into the time of this write")

// checkSeals holds a parcel's footprint, which is larger than its rows, against the seals.
func (p parcel) checkSeals(ctx context.Context, q *db.Queries) error {
	expiry, err := readExpiry(ctx, q, p.archive, p.changed)
	if err == nil && !p.changed.Intersect(expiry.Sealed).Empty() {
		return errUnchecked
	}
	return err
}

// sieve holds a write's rows against the seals of one archive.
type sieve struct {
	q       *db.Queries
	archive *schema.Archive
	head    db.GetHeadRow
	skip    bool
	skipped int64
}

func newSieve(ctx context.Context, q *db.Queries, a *schema.Archive, options Options) (*sieve, error) {
	if a.ID == 0 { // it is yet to be made
		return &sieve{head: db.GetHeadRow{SealedBefore: chrono.Min}}, nil
	}
	head, err := q.GetHead(ctx, a.ID)
	return &sieve{q: q, archive: a, head: head, skip: options.SkipExpired}, err
}

// SealedError refuses a write for its first row in sealed time.
type SealedError struct {
	Archive, Entity string
	Time            chrono.Time
	refusal         error
}

func (e *SealedError) Error() string { return e.refusal.Error() }
func (e *SealedError) Unwrap() error { return e.refusal }

// pass returns a frame without its sealed rows, or refuses it.
func (s *sieve) pass(ctx context.Context, f *frame.Frame) (*frame.Frame, error) {
	if f.Len() == 0 || f.Span().From >= s.head.SealedBefore {
		return f, nil
	}
	expiry, err := readExpiry(ctx, s.q, s.archive, frame.RegionOf(f.Entities, f.Span()))
	if err != nil {
		return nil, err
	}
	sealed := f.Select(expiry.Sealed)
	switch {
	case sealed.Len() == 0:
		return f, nil
	case !s.skip:
		at := sealed.At(0)
		refusal := expiry.refusal(s.archive, at.Entity, at.Time, "Leave such rows out with --skip-expired")
		return nil, &SealedError{Archive: s.archive.Name, Entity: at.Entity, Time: at.Time, refusal: refusal}
	}
	s.skipped += int64(sealed.Len())
	rest := *f.Exclude(expiry.Sealed)
	rest.Labels = f.Labels
	return &rest, nil
}

// refusal explains why a write or delete cannot go to sealed time. advice is how to keep clear of it.
func (e Expiry) refusal(a *schema.Archive, entity string, t chrono.Time, advice string) error {
	restore := ", or bring the expired rows back first with `kalends archive restore " + a.Name + "`"
	if lost := e.Lost.Of(entity); !lost.Clip(chrono.Span{From: t, To: t + 1}).Empty() || !lost.Empty() && a.ColdStorage == "" {
		restore = ". The expired rows went to no cold_storage, so `kalends archive restore` cannot bring them back"
	}
	return fault.Conflict.Errorf("entity %q at %s: retention has expired rows of %q there, so its rollups could not follow. %s%s",
		entity, t.Format(a.Zone), a.Name, advice, restore)
}
