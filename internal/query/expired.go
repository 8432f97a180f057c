package query

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/kalends/kalends/internal/bucket"
	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/frame"
	"github.com/kalends/kalends/internal/rollup"
	"github.com/kalends/kalends/internal/schema"
)

// unrecorded returns the time in which retention may have taken rows without a record, which it keeps only where a rollup or a file needs one.
func (s *Service) unrecorded(a *schema.Archive) chrono.Span {
	if a.Retention == 0 || len(a.Dependents) > 0 || a.ColdStorage != "" {
		return chrono.Span{}
	}
	return chrono.Before(s.clock().Add(-a.Retention))
}

// unknown adds, to incomplete buckets, the others in which having no row does not mean that nothing happened.
func (s *Service) unknown(a *schema.Archive, grid bucket.Grid, incomplete frame.Region) frame.Region {
	times := chrono.SetOf(s.unrecorded(a))
	if a.Rollup != nil {
		times = times.Union(rollup.Wanted(a.Rollup).Complement())
	}
	return incomplete.Union(frame.Region{Others: grid.CoverSet(times)})
}

// noteLacking says if a rollup began after rows of the range had expired below it. It reports whether it said anything.
func (s *Service) noteLacking(ctx context.Context, entities []string, span chrono.Span, result *Result) (bool, error) {
	a := result.Source
	if !expiresBelow(a) {
		return false, nil
	}
	lacking, err := s.rollups.Lacking(ctx, a, frame.RegionOf(entities, span))
	if err != nil || lacking.Empty() {
		return false, err
	}
	times := lacking.Times().Hull()
	result.notef("%s lacks buckets from %s to %s: they depend on rows that had expired when it began. `kalends status` lists the older rollups of %s.",
		a.Name, result.day(times.From), result.day(times.To-1), root(a).Name)
	return true, nil
}

func expiresBelow(a *schema.Archive) bool {
	return a.Rollup != nil && slices.ContainsFunc(a.Rollup.Sources, func(source schema.Source) bool {
		return source.Archive.Retention > 0 || expiresBelow(source.Archive)
	})
}

// noteExpired says if retention has taken rows from the range, and what still has them. It reports whether it said anything.
func (s *Service) noteExpired(ctx context.Context, entities []string, span chrono.Span, result *Result) (bool, error) {
	a := result.Source
	removed, err := s.store.Removed(ctx, a, entities, span)
	if err != nil {
		return false, err
	}
	gone := removed.Times().Hull()
	if gone.Empty() {
		old := s.unrecorded(a)
		if old.Overlaps(span) {
			result.notef("%s has a retention of %s, so rows before %s may have been deleted.", a.Name, chrono.FormatDuration(a.Retention), result.day(old.To))
		}
		return old.Overlaps(span), nil
	}
	result.notef("Rows of %s from %s to %s have expired, and are missing here.", a.Name, result.day(gone.From), result.day(gone.To-1))
	keeper, err := s.keeper(ctx, a, entities, gone)
	if keeper != nil {
		result.notef("The rollup %s still has that time (bucket: %s).", keeper.Name, keeper.Rollup.Grid)
	}
	if cold := removed.Cold.Hull(); !cold.Empty() {
		result.notef("`kalends archive restore %s --from %s --to %s` brings rows back from cold storage.",
			a.Name, cold.From.In(a.Zone).Format(time.DateOnly), (cold.To-1).In(a.Zone).AddDate(0, 0, 1).Format(time.DateOnly))
	}
	return true, err
}

// keeper returns the finest rollup above a that has stored buckets in a span and has lost none there, or nil.
func (s *Service) keeper(ctx context.Context, a *schema.Archive, entities []string, span chrono.Span) (*schema.Archive, error) {
	above := levels(a, span, nil)
	slices.SortStableFunc(above, func(a, b *schema.Archive) int { return cmp.Compare(fineness(b), fineness(a)) })
	for _, r := range above {
		buckets := r.Rollup.Grid.Cover(span)
		removed, err := s.store.Removed(ctx, r, entities, buckets)
		if err != nil {
			return nil, err
		}
		stored, err := s.store.Span(ctx, r)
		if err != nil {
			return nil, err
		}
		if removed.Times().Empty() && stored.Overlaps(buckets) && stored.From <= span.From {
			return r, nil
		}
	}
	return nil, nil //nolint:nilnil // there may be none
}
