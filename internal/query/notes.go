package query

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/frame"
	"github.com/kalends/kalends/internal/schema"
)

func (r *Result) notef(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// noteExpired says if retention has taken rows from the range, and what still has them. It reports whether it said anything.
func (s *Service) noteExpired(ctx context.Context, entities []string, span chrono.Span, result *Result) (bool, error) {
	a := result.Source
	removed, err := s.store.Removed(ctx, a, entities, span)
	if err != nil {
		return false, err
	}
	gone := removed.Lost.Union(removed.Cold).Hull()
	if gone.Empty() {
		// Retention keeps no record where no rollup or file needs one.
		horizon := s.clock().Add(-a.Retention)
		unrecorded := a.Retention > 0 && len(a.Dependents) == 0 && a.ColdStorage == "" && span.From < horizon
		if unrecorded {
			result.notef("%s has a retention of %s, so rows before %s may have been deleted.", a.Name, chrono.FormatDuration(a.Retention), result.day(horizon))
		}
		return unrecorded, nil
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
		if removed.Lost.Empty() && removed.Cold.Empty() && stored.Overlaps(buckets) && stored.From <= span.From {
			return r, nil
		}
	}
	return nil, nil //nolint:nilnil // there may be none
}

// explainEmpty passes the result's rows on, and adds a note if there are none.
func (s *Service) explainEmpty(ctx context.Context, req Request, span chrono.Span, result *Result) frame.Stream {
	rows := result.Rows
	return func(yield func(*frame.Frame, error) bool) {
		empty := true
		for f, err := range rows {
			if empty = empty && err == nil && f.Len() == 0; !yield(f, err) {
				return
			}
		}
		if !empty {
			return
		}
		if err := s.noteEmpty(ctx, req, span, result); err != nil {
			yield(nil, err)
		}
	}
}

func (s *Service) noteEmpty(ctx context.Context, req Request, span chrono.Span, result *Result) error {
	a := result.Source
	holders := []*schema.Archive{a}
	if !req.Stored {
		holders = append(holders, a.Roots()...)
	}
	switch extent, err := s.extent(ctx, holders); {
	case err != nil:
		return err
	case extent.Empty() && req.Stored && a.Rollup != nil:
		result.notef("%s has stored no rows yet. `kalends sync %[1]s` stores what is due.", a.Name)
	case extent.Empty():
		result.notef("%s has no rows yet.", a.Name)
	case !extent.Overlaps(span):
		result.notef("No rows in this range. %s has rows from %s to %s.", a.Name, result.day(extent.From), result.day(extent.To-1))
	case len(req.Entities) > 0:
		result.notef("No rows of that entity in this range. `kalends archive show %s` lists some entities.", root(a).Name)
	default:
		result.notef("No rows in this range.")
	}
	return nil
}

func (r *Result) day(t chrono.Time) string { return t.In(r.Zone).Format(time.DateOnly) }
