package retention

import (
	"context"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/archive"
	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/fault"
	"github.com/kalends/kalends/internal/frame"
)

// opening makes a span take writes again, once the rows of back, which holds it, are restored.
type opening struct {
	*Service
	watch      *watch
	span, back chrono.Span

	// above is where a rollup that reads the archive is sealed itself.
	above frame.Region
	// With carry or counters, altered holds the buckets that a write to the span can alter, and needed the rows that those depend on.
	altered, needed frame.Region
	// wantsMore says that an entity stays sealed for lack of rows further out.
	wantsMore bool
}

// unseal forgets the expiry of the span, but for what went to no file, and for where a rollup above has expired too.
func (o *opening) unseal(ctx context.Context) error {
	a := o.watch.archive
	for _, dependent := range a.Dependents {
		expiry, err := o.store.Expiry(ctx, dependent, frame.Everything)
		if err != nil {
			return err
		}
		o.above = o.above.Union(expiry.Sealed)
	}
	unrestored, err := o.q.ListColdFiles(ctx, a.ID, o.back)
	if err != nil {
		return err
	}
	if len(unrestored) > 0 {
		return fault.Conflict.Errorf("retention has expired rows of %q in that range again. Raise its retention, and restore again", a.Name)
	}
	if err := o.lookAround(ctx); err != nil {
		return err
	}
	records, err := o.changedRecords(ctx, a, frame.RegionOf(nil, o.span), o.next)
	if err != nil || len(records) == 0 {
		return err
	}
	return o.store.Replace(ctx, archive.Replacement{Archive: a, Rows: frame.Rows(), Quiet: true, Conclude: func(q *db.Queries, replaced archive.Replaced) error {
		if err := o.watch.check(ctx, q, replaced.Head, chrono.Min); err != nil {
			return err
		}
		return saveRecords(ctx, q, a, records)
	}})
}

// lookAround finds altered and needed.
func (o *opening) lookAround(ctx context.Context) error {
	a := o.watch.archive
	if len(lookingAround(a)) == 0 {
		return nil
	}
	expiry, err := o.store.Expiry(ctx, a, frame.RegionOf(nil, o.span))
	if err != nil {
		return err
	}
	var written frame.Region
	for i, entity := range expiry.Sealed.Entities {
		if set := expiry.Sealed.Sets[i].Clip(o.span); !set.Empty() {
			written.Put(entity, chrono.Set{set.Hull()})
		}
	}
	surround := func(region frame.Region) (altered frame.Region, err error) {
		for _, dependent := range lookingAround(a) {
			reached, needed, err := o.rollups.Surroundings(ctx, a, dependent.Rollup.Plan, region)
			if err != nil {
				return altered, err
			}
			altered, o.needed = altered.Union(reached), o.needed.Union(needed)
		}
		return altered.Map(func(set chrono.Set) chrono.Set { return coverSet(a.Dependents, set) }), nil
	}
	if o.altered, err = surround(written); err == nil {
		_, err = surround(o.altered)
	}
	return err
}

// next returns an entity's record once the span is open.
func (o *opening) next(entity string, r record) record {
	a, above, span := o.watch.archive, o.above.Of(entity), chrono.Set{o.span}
	missing := r.expired.Subtract(chrono.Set{o.back}.Subtract(r.lost))
	altered, needed := o.altered.Of(entity), o.needed.Of(entity)
	switch {
	case missing.Empty() && above.Empty():
		return record{}
	case len(lookingAround(a)) == 0:
		return record{missing, r.sealed.Subtract(span).Union(coverSet(a.Dependents, missing)).Union(above), r.lost}
	case missing.Empty(): // new rollups can read it, though those that expired could not follow a write
		return record{sealed: r.sealed}
	case !needed.Intersect(r.lost).Empty():
		return r
	case !needed.Intersect(missing).Empty(), !altered.Intersect(above).Empty():
		o.wantsMore = true
		return r
	}
	expired := r.expired.Subtract(altered)
	return record{expired, r.sealed.Subtract(span).Union(coverSet(a.Dependents, expired)), r.lost}
}
