package rollup

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/service/archive"
)

// Tended returns the rollups that have more to do than passes: those with a floor to move, or a table.
func Tended(archives []*schema.Archive) []*schema.Archive {
	return slices.DeleteFunc(slices.Clone(archives), func(a *schema.Archive) bool {
		return a.Rollup == nil || a.Rollup.State == schema.Created || !seals(a) && a.Rollup.SQL != schema.SQLTable
	})
}

func seals(a *schema.Archive) bool {
	source, follows := a.Rollup.FollowedSource()
	return follows && source.Archive.Table.FinalAfter > 0 && a.Rollup.State == schema.Active
}

// Tend does a step of that work for some rollups: it moves floors, fills tables and computes their open buckets.
// It reports whether there is more. One that fails does not stop the others.
func (s *Service) Tend(ctx context.Context, archives []*schema.Archive) (more bool, err error) {
	for _, a := range Tended(archives) {
		var sealing, filling bool
		failure := archive.Again(func() (err error) {
			if seals(a) {
				sealing, err = s.seal(ctx, a.Name)
			}
			if err == nil {
				filling, err = s.tendOutputs(ctx, a.Name)
			}
			return err
		})
		if more = more || sealing || filling; failure != nil {
			err = errors.Join(err, fmt.Errorf("rollup %q: %w", a.Name, failure))
		}
	}
	return more, err
}

// StartTables makes the tables of those rollups that have no rows yet, so that SQL reads them from the start.
func (s *Service) StartTables(ctx context.Context) error {
	snapshot, err := s.catalog.Snapshot(ctx)
	if err != nil {
		return err
	}
	started := false
	for _, a := range Tended(snapshot.All()) {
		if a.Rollup.SQL != schema.SQLTable {
			continue
		}
		err := s.store.WithOutputs(ctx, a, func(o *archive.Outputs) error {
			stored, err := s.store.Span(ctx, a)
			if err != nil || !stored.Empty() || o.FilledUntil == chrono.Max {
				return err
			}
			started = true
			return o.FillUntil(ctx, chrono.Max)
		})
		if err != nil && !errors.Is(err, archive.ErrOvertaken) {
			return err
		}
	}
	if !started {
		return nil
	}
	return s.catalog.SyncViews(ctx)
}

func (s *Service) tendOutputs(ctx context.Context, name string) (more bool, err error) {
	a, v, err := s.look(ctx, name, false)
	if err != nil || a.Rollup.SQL != schema.SQLTable {
		return false, err
	}
	var (
		state     archive.Outputs
		firstOpen chrono.Time
	)
	err = s.store.WithOutputs(ctx, a, func(o *archive.Outputs) (err error) {
		if state = *o; o.FilledUntil != chrono.Max {
			spans, err := s.outputSpans(ctx, a, chrono.Since(o.FilledUntil))
			if err != nil {
				return err
			}
			return o.FillUntil(ctx, spans[0].To)
		}
		firstOpen, err = o.FirstOpen(ctx)
		return err
	})
	if err != nil || state.FilledUntil != chrono.Max {
		return err == nil, err
	}
	// The view of a table that has just been filled is still to be switched. While a query uses it, that is left for the next time.
	mark := v.commits()
	if state.OpenedAt < 0 && s.catalog.SyncViews(ctx) != nil {
		mark = -1
	}
	if idle := v.commits() == state.OpenedAt && (!a.Rollup.Plan.Carries() || v.stale(a).Empty()); idle || v.troubled(a) {
		return false, nil
	}
	if err = s.openBuckets(ctx, a, v, min(firstOpen, v.edge(a)), mark); fault.Lasting(err) {
		err = errors.Join(err, s.q.SetOutputsProblem(ctx, err.Error(), a.ID))
	}
	return false, err
}

// OpenFailures returns, by the rollups' ids, why the open buckets in their tables are out of date. No pass would tell before those are due.
func (s *Service) OpenFailures(ctx context.Context) (map[int64]string, error) {
	rows, err := s.q.ListOutputsProblems(ctx)
	failures := make(map[int64]string, len(rows))
	for _, row := range rows {
		failures[row.RollupID] = row.Problem
	}
	return failures, err
}

// tableRows is about how many rows of a rollup's table one transaction fills or checks.
const tableRows = 200_000

// outputSpans cuts some time into spans that each have that many stored rows.
func (s *Service) outputSpans(ctx context.Context, a *schema.Archive, span chrono.Span) (spans []chrono.Span, err error) {
	stored, err := s.store.Span(ctx, a)
	var stretches []archive.Stretch
	if stored = stored.Intersect(span); err == nil && !stored.Empty() {
		stretches, err = s.store.Density(ctx, a, frame.RegionOf(nil, stored))
	}
	var loads []load
	for _, stretch := range stretches {
		loads = append(loads, load{stretch.Span, float64(stretch.RowCount)})
	}
	for _, cut := range append(cuts(flatten(loads, chrono.SetOf(stored)), tableRows), span.To) {
		if cut > span.From {
			spans, span.From = append(spans, chrono.Span{From: span.From, To: cut}), cut
		}
	}
	return spans, err
}

// openBuckets gives a rollup's table what a fresh read shows from a time on, past the stored buckets.
func (s *Service) openBuckets(ctx context.Context, a *schema.Archive, v standings, from chrono.Time, mark int64) error {
	states := &frame.Frame{}
	if a.Rollup.State == schema.Active {
		stored, err := s.store.Span(ctx, a)
		if err != nil {
			return err
		}
		if !stored.Empty() {
			from = max(from, a.Rollup.Grid.Ceil(stored.To))
		}
		fresh, err := s.Fresh(ctx, a, nil)
		if err != nil {
			return err
		}
		if states, err = frame.Collect(fresh.Rows(ctx, a, frame.RegionOf(nil, chrono.Since(from)), nil)); err != nil {
			return err
		}
	}
	return s.store.WithOutputs(ctx, a, func(o *archive.Outputs) error { return o.Open(ctx, states, v.of[a.ID].LastCommit, mark) })
}

// checkOutputs counts the rows in which a rollup's table differs from its stored rows, and returns the first.
func (s *Service) checkOutputs(ctx context.Context, a *schema.Archive) (wrong int64, first frame.Position, err error) {
	err = s.eachOutputSpan(ctx, a, chrono.Always, func(o *archive.Outputs, region frame.Region) error {
		found, err := o.Wrong(ctx, region)
		for i, set := range found.Sets {
			if wrong == 0 {
				first = frame.Position{Entity: found.Entities[i], Time: set.Start()}
			}
			wrong += int64(len(set))
		}
		return err
	})
	return wrong, first, err
}

func (s *Service) eachOutputSpan(ctx context.Context, a *schema.Archive, span chrono.Span, work func(*archive.Outputs, frame.Region) error) error {
	if a.Rollup.SQL != schema.SQLTable || a.Rollup.State == schema.Created {
		return nil
	}
	spans, err := s.outputSpans(ctx, a, span)
	for _, span := range spans {
		if err == nil {
			err = s.store.WithOutputs(ctx, a, func(o *archive.Outputs) error { return work(o, frame.RegionOf(nil, span)) })
		}
	}
	return err
}

// RepairTables writes again whatever differs from the stored rows in the rollups' tables, and names the rollups that have one.
func (s *Service) RepairTables(ctx context.Context) (repaired []string, err error) {
	snapshot, err := s.catalog.Reload(ctx)
	if err != nil {
		return nil, err
	}
	for _, a := range Tended(snapshot.All()) {
		if err == nil && a.Rollup.SQL == schema.SQLTable {
			repaired = append(repaired, a.Name)
			err = s.eachOutputSpan(ctx, a, chrono.Always, func(o *archive.Outputs, region frame.Region) error { return o.Fill(ctx, region) })
		}
	}
	return repaired, err
}
