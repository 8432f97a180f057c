package rollup

import (
	"context"
	"maps"
	"slices"

	"github.com/kalends/kalends/internal/aggregate"
	"github.com/kalends/kalends/internal/archive"
	"github.com/kalends/kalends/internal/bucket"
	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/frame"
	"github.com/kalends/kalends/internal/schema"
)

// Retention leaves two sorts of bucket that may not be computed. Where a source has expired, a rollup keeps
// the rows that it has. And a rollup that began after that never had them: it lacks those buckets, and the
// ones beside them that carry and counters draw on. The rollups above it lack every bucket that holds one.

// protected returns the buckets of a region that may not be computed.
func (s *Service) protected(ctx context.Context, a *schema.Archive, region frame.Region) (frame.Region, error) {
	if region.Empty() {
		return region, nil
	}
	newRollups, recorded, err := s.surveyExpiries(ctx, a, region)
	if err != nil || !recorded {
		return frame.Region{}, err
	}
	kept, err := s.lacking(ctx, a, region, newRollups)
	if err != nil {
		return kept, err
	}
	expired, err := throughSources(a, region, func(source *schema.Archive, part frame.Region) (frame.Region, error) {
		expiry, err := s.store.Expiry(ctx, source, part)
		return expiry.Expired, err
	})
	return kept.Union(expired), err
}

// surveyExpiries tells, in the one query that most callers get by with, whether retention matters to a region of a chain.
func (s *Service) surveyExpiries(ctx context.Context, a *schema.Archive, region frame.Region) (newRollups []int64, matters bool, err error) {
	survey, err := s.q.SurveyExpiries(ctx, slices.Collect(maps.Keys(chain(a, map[int64]*schema.Archive{}))))
	near := survey.RecordedBefore > region.Times().Hull().From || survey.RecordedBefore > chrono.Min && len(survey.NewRollups) > 0
	return survey.NewRollups, near, err
}

// throughSources returns the buckets of a region that overlap some time of a rollup's sources.
func throughSources(a *schema.Archive, region frame.Region, timeOf func(*schema.Archive, frame.Region) (frame.Region, error)) (frame.Region, error) {
	var buckets frame.Region
	for _, source := range a.Rollup.Sources {
		part := region.Within(chrono.Set{source.Span})
		if part.Empty() {
			continue
		}
		found, err := timeOf(source.Archive, part)
		if err != nil {
			return frame.Region{}, err
		}
		buckets = buckets.Union(found.Map(a.Rollup.Grid.CoverSet).Intersect(part))
	}
	return buckets, nil
}

// lacking returns what an archive lacks of a region. A rollup's first run records its own part of that.
func (s *Service) lacking(ctx context.Context, a *schema.Archive, region frame.Region, newRollups []int64) (own frame.Region, err error) {
	switch {
	case a.Rollup == nil:
		return own, nil
	case slices.Contains(newRollups, a.ID):
		own, err = s.findLacking(ctx, a, region)
	default:
		var expiry archive.Expiry
		expiry, err = s.store.Expiry(ctx, a, region)
		own = expiry.Lacking.Intersect(region)
	}
	if err != nil {
		return own, err
	}
	below, err := throughSources(a, region, func(source *schema.Archive, part frame.Region) (frame.Region, error) {
		return s.lacking(ctx, source, part, newRollups)
	})
	return own.Union(below), err
}

// findLacking returns the buckets of a region that a rollup would lack if it began now.
func (s *Service) findLacking(ctx context.Context, a *schema.Archive, region frame.Region) (frame.Region, error) {
	return throughSources(a, region, func(source *schema.Archive, part frame.Region) (frame.Region, error) {
		expiry, err := s.store.Expiry(ctx, source, near(part, a.Rollup.Plan))
		if err != nil {
			return frame.Region{}, err
		}
		return s.spoilt(ctx, source, a.Rollup.Plan, expiry.Expired, expiry.Expired, a)
	})
}

// near widens a region to the raw rows that count in it.
func near(region frame.Region, plan *aggregate.Plan) frame.Region {
	return region.Map(func(set chrono.Set) (wide chrono.Set) {
		for _, span := range set {
			wide = wide.Extend(span.Widen(plan.Distance()))
		}
		return wide
	})
}

// spoilt returns the time in which a plan's results are wrong for want of a source's missing rows, which lie in its expired time.
// Retention has kept the readings beside its cuts only for the rollups that were there, which newcomer was not.
func (s *Service) spoilt(ctx context.Context, source *schema.Archive, plan *aggregate.Plan, missing, expired frame.Region, newcomer *schema.Archive) (frame.Region, error) {
	if source.Rollup != nil || !plan.LooksAround() || missing.Empty() {
		return missing, nil
	}
	for _, d := range source.Dependents {
		if d == newcomer || !d.Rollup.Plan.Keeps(plan) || !Wanted(d.Rollup).Covers(chrono.Always) || len(d.Rollup.Sources) > 1 {
			continue
		}
		survey, err := s.q.SurveyExpiries(ctx, []int64{d.ID})
		if err != nil {
			return missing, err
		}
		own, err := s.store.Expiry(ctx, d, missing)
		if err != nil || len(survey.NewRollups) == 0 && own.Lacking.Empty() {
			return expired, err
		}
	}
	listed, err := s.listed(ctx, missing, plan, source)
	if err != nil {
		return missing, err
	}
	parts := []frame.Region{missing}
	for _, layer := range layers(listed) {
		earlier, later, err := s.around(ctx, source, plan, layer, true)
		if err != nil {
			return missing, err
		}
		var part frame.Region
		for i, entity := range layer.Entities {
			part.Put(entity, chrono.Set{reached(layer.Sets[i][0], earlier[entity], later[entity], (*aggregate.Probe).Doubt)})
		}
		parts = append(parts, part)
	}
	return frame.UnionOf(parts...), nil
}

// Incomplete returns the buckets of a region for which an archive or rollup lacks rows that a plan needs, because of retention.
func (s *Service) Incomplete(ctx context.Context, a *schema.Archive, plan *aggregate.Plan, grid bucket.Grid, region frame.Region) (frame.Region, error) {
	wide := region
	if a.Rollup == nil {
		wide = near(region, plan)
	}
	var named []string
	if region.Others.Empty() {
		named = region.Entities
	}
	removed, err := s.store.Removed(ctx, a, named, wide.Times().Hull())
	if err != nil {
		return frame.Region{}, err
	}
	missing := wide.Within(removed.Times())
	expired := missing
	if len(a.Dependents) > 0 && !missing.Empty() { // then it is known entity by entity
		expiry, err := s.store.Expiry(ctx, a, wide)
		if err != nil {
			return frame.Region{}, err
		}
		missing, expired = missing.Intersect(expiry.Expired), expiry.Expired
	}
	if missing, err = s.spoilt(ctx, a, plan, missing, expired, nil); err != nil {
		return missing, err
	}
	lacking, err := s.Lacking(ctx, a, region)
	return missing.Union(lacking).Map(grid.CoverSet).Intersect(region), err
}

// Lacking returns the buckets of a region that a rollup never had, as they depend on rows that expired before it began.
func (s *Service) Lacking(ctx context.Context, a *schema.Archive, region frame.Region) (frame.Region, error) {
	if a.Rollup == nil || region.Empty() {
		return frame.Region{}, nil
	}
	newRollups, recorded, err := s.surveyExpiries(ctx, a, region)
	if err != nil || !recorded {
		return frame.Region{}, err
	}
	return s.lacking(ctx, a, region, newRollups)
}

// Outlived returns about the time before which a rollup has rows whose sources have expired, or chrono.Min.
func (s *Service) Outlived(ctx context.Context, a *schema.Archive) (chrono.Time, error) {
	below := chain(a, map[int64]*schema.Archive{})
	delete(below, a.ID)
	survey, err := s.q.SurveyExpiries(ctx, slices.Collect(maps.Keys(below)))
	if err != nil || survey.RecordedBefore == chrono.Min {
		return chrono.Min, err
	}
	stored, err := s.store.Span(ctx, a)
	if stored.Empty() || stored.From >= survey.RecordedBefore {
		return chrono.Min, err
	}
	return survey.RecordedBefore, err
}
