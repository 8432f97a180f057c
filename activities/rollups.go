package activities

import (
	"context"
	"errors"

	"github.com/kalends/kalends/internal/calendar"
	"github.com/kalends/kalends/internal/catalog"
	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/fault"
	"github.com/kalends/kalends/internal/rollup"
	"github.com/kalends/kalends/internal/schema"
)

// Rollups plans and computes rollups.
type Rollups struct {
	rollups  *rollup.Service
	catalog  *catalog.Catalog
	calendar *calendar.Calendar
	runs     *calendar.Runs
	clock    chrono.Clock
}

// NewRollups returns the activities of passes, buckets and backfills.
func NewRollups(rollups *rollup.Service, catalog *catalog.Catalog, calendar *calendar.Calendar, runs *calendar.Runs, clock chrono.Clock) *Rollups {
	return &Rollups{rollups: rollups, catalog: catalog, calendar: calendar, runs: runs, clock: clock}
}

// Pass names a pass.
type Pass struct {
	Origin
	Rollup string
}

// PlanPass returns the spans that a pass computes next, and adds them to its run.
// A pass that finds nothing to do records no run.
func (r *Rollups) PlanPass(ctx context.Context, pass Pass) ([]chrono.Span, error) {
	run, err := r.runs.Live(ctx, pass.Workflow.ID)
	if err != nil && !errors.Is(err, fault.NotFound) {
		return nil, err
	}
	if run.Workflow != pass.Workflow {
		run = calendar.Run{}
	}
	// A person is told of a rollup that is not active. To any other pass it merely has no work.
	find, byHand := r.catalog.Rollup, pass.Trigger == calendar.ByTemporal && run.ID == 0
	if byHand {
		find = r.calendar.Active
	}
	a, err := find(ctx, pass.Rollup)
	if errors.Is(err, fault.NotFound) && !byHand {
		return nil, nil
	} else if err != nil {
		return nil, err
	}

	planned, planErr := r.rollups.Plan(ctx, pass.Rollup)
	if planErr != nil && retried(ctx, planErr) {
		return nil, planErr
	}
	var spans []chrono.Span
	for _, span := range planned {
		spans = append(spans, chrono.Set{span}.Subtract(run.Failed)...)
	}
	if len(spans) == 0 && planErr == nil {
		return nil, nil
	}
	p := calendar.PipelineOf(a)
	if _, err := r.runs.Begin(ctx, pass.start(p, calendar.PassRun, r.touched(ctx, p, spans))); err != nil {
		return nil, err
	}
	return spans, planErr
}

// touched returns the time that the calendar shows a pass over. One span may hold two late rows
// a year apart, and the cells between them are not live. Without spans, it is all that waits for a pass.
func (r *Rollups) touched(ctx context.Context, p calendar.Pipeline, spans []chrono.Span) chrono.Set {
	whole := chrono.SetOf(spans...)
	if p.Partitions.Count(whole) == 1 {
		return whole
	}
	covered, err := r.rollups.Coverage(ctx, p.Pipeline)
	if err == nil && whole.Empty() {
		return covered.Behind
	}
	for _, span := range spans {
		if behind := covered.Behind.Clip(span); !behind.Empty() {
			whole = whole.Subtract(chrono.Set{span}).Union(behind)
		}
	}
	return whole
}

// ListDependents returns the active rollups that read a rollup.
func (r *Rollups) ListDependents(ctx context.Context, name string) ([]string, error) {
	snapshot, err := r.catalog.Snapshot(ctx)
	if err != nil || snapshot.ByName(name) == nil {
		return nil, err
	}
	var names []string
	for _, dependent := range snapshot.ByName(name).Dependents {
		if dependent.Rollup.State == schema.Active {
			names = append(names, dependent.Name)
		}
	}
	return names, nil
}
