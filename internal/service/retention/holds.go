package retention

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/phrase"
	"github.com/kalends/kalends/internal/core/schema"
)

// Holds says, in sentences, how many rows of an archive are kept past its retention, and why.
// For a dry run, the sources count as expired.
func (s *Service) Holds(ctx context.Context, a *schema.Archive, dryRun bool) (holds []string, err error) {
	if a.Retention == 0 {
		return nil, nil
	}
	oldest := s.clock().Add(-a.Retention)
	if stored, err := s.store.Span(ctx, a); err != nil || stored.Empty() || stored.From >= oldest {
		return nil, err
	}
	hold := func(region frame.Region, cause, advice string) {
		rows, exact, failure := s.store.Estimate(ctx, a, region.Within(chrono.Set{chrono.Before(oldest)}))
		if err = cmp.Or(err, failure); rows > 0 {
			holds = append(holds, cause+", which holds "+map[bool]string{false: "about "}[exact]+phrase.Count(rows, "row")+advice)
		}
	}
	floor := floorAt(a, oldest)
	old := chrono.Set{chrono.Before(floor)}
	// onward returns the old time that has to stay because some time is not done.
	onward := func(undone chrono.Set) chrono.Set {
		if undone.Empty() {
			return nil
		}
		return old.Clip(chrono.Since(floorAt(a, undone.Start())))
	}
	r, err := s.rollups.Stored(ctx, append(slices.Clone(a.Dependents), a)...)
	for i := 0; err == nil && i < len(a.Dependents); i++ {
		var pending frame.Region
		pending, err = r.Pending(ctx, a.Dependents[i], nil)
		pending = pending.Map(onward)
		cause, advice := describeHold(a.Dependents[i], pending.Times().Start())
		hold(pending, cause, advice)
	}
	for i := 0; inTheMiddle(a) && !dryRun && i < len(a.Rollup.Sources); i++ {
		source := a.Rollup.Sources[i]
		below, failure := s.hasExpired(ctx, source.Archive, nil)
		open := frame.RegionOf(nil, source.Span).Subtract(below).Map(onward)
		err = cmp.Or(err, failure)
		hold(open, fmt.Sprintf("its source %q has not expired that far", source.Archive.Name), "")
	}
	waiting, failure := s.q.ListEntitiesInGrace(ctx, a.ID)
	err = cmp.Or(err, failure)
	hold(frame.RegionOf(append([]string{}, waiting...), old...), "the job waits a day before it gives an entity its first horizon", "; `kalends job run retention` does not wait")
	if floor < oldest.Add(-time.Hour) { // any less is as usual as waiting for the next run
		hold(frame.RegionOf(nil, chrono.Since(floor)), "rows go in whole buckets, and the next began at "+floor.Brief(a.Zone), "")
	}
	return holds, err
}

func describeHold(reader *schema.Archive, since chrono.Time) (cause, advice string) {
	r := reader.Rollup
	reason, advice := "is behind", "sync "+reader.Name
	switch {
	case r.State != schema.Active:
		reason, advice = "is "+string(r.State), "rollup activate "+reader.Name
	case since < r.Grid.Floor(r.FrozenUntil):
		reason, advice = "is frozen", "rollup unfreeze "+reader.Name
	case since < r.ManualBefore:
		reason, advice = "waits for a backfill", "backfill "+reader.Name
	}
	return fmt.Sprintf("rollup %q %s", reader.Name, reason), "; run `kalends " + advice + "`"
}
