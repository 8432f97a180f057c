// Package calendar works out the state of each partition of a rollup or job, from what is stored and from its runs.
// It reads PostgreSQL alone.
package calendar

import (
	"context"
	"errors"
	"slices"

	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/job"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/service/catalog"
	"github.com/kalends/kalends/internal/service/journal"
	"github.com/kalends/kalends/internal/service/rollup"
)

// Calendar knows the pipelines, and what is done in each.
type Calendar struct {
	runs    *journal.Journal
	catalog *catalog.Catalog
	rollups *rollup.Service
	jobs    job.Set
	clock   chrono.Clock
}

// New returns the calendar of a catalog's rollups and of some jobs.
func New(runs *journal.Journal, catalog *catalog.Catalog, rollups *rollup.Service, jobs job.Set, clock chrono.Clock) *Calendar {
	return &Calendar{runs: runs, catalog: catalog, rollups: rollups, jobs: jobs, clock: clock}
}

// Pipeline is a rollup or a scheduled job.
type Pipeline struct {
	journal.Owner
	Partitions Partitions
	Rollup     *schema.Archive // nil for a job
	Schedule   *job.Schedule   // nil for a rollup, and for a job that nothing configures
}

// PipelineOf returns the pipeline of a rollup.
func PipelineOf(a *schema.Archive) Pipeline {
	return Pipeline{Owner: journal.Owner{Pipeline: a.Name, RollupID: a.ID}, Partitions: RollupPartitions(a.Rollup.Grid, a.Zone), Rollup: a}
}

// Pipeline returns the rollup or job with a name. A job's short name will do, if no rollup has it.
func (c *Calendar) Pipeline(ctx context.Context, name string) (Pipeline, error) {
	if slices.Contains(job.Names, job.Name(name)) {
		return c.Job(ctx, name)
	}
	a, err := c.catalog.Rollup(ctx, name)
	if err == nil {
		return PipelineOf(a), nil
	}
	if _, unknown := c.jobs.Find(name); unknown == nil && errors.Is(err, fault.NotFound) {
		return c.Job(ctx, name)
	}
	return Pipeline{}, err
}

// Job returns the pipeline of the job with a full or short name.
func (c *Calendar) Job(ctx context.Context, name string) (Pipeline, error) {
	j, err := c.jobs.Find(name)
	if err != nil {
		return Pipeline{}, err
	}
	schedule, err := j.Schedule(ctx)
	return Pipeline{Owner: journal.Owner{Pipeline: string(j.Name)}, Partitions: JobPartitions(schedule), Schedule: schedule}, err
}

// Active returns a rollup that may be computed. For one in another state the error is fault.Conflict.
func (c *Calendar) Active(ctx context.Context, name string) (*schema.Archive, error) {
	a, err := c.catalog.Rollup(ctx, name)
	if j, unknown := c.jobs.Find(name); unknown == nil && errors.Is(err, fault.NotFound) {
		return nil, fault.NotFound.Errorf("%s is a job, not a rollup. Each of its runs catches up: `kalends job run %s` starts one", name, j.Name.Short())
	}
	if err != nil || a.Rollup.State == schema.Active {
		return a, err
	}
	// Another process may have activated it a moment ago.
	if _, err := c.catalog.Reload(ctx); err != nil {
		return nil, err
	}
	if a, err = c.catalog.Rollup(ctx, name); err != nil || a.Rollup.State == schema.Active {
		return a, err
	}
	next := "Run"
	if a.Rollup.State == schema.Failed {
		next = "`kalends status " + name + "` shows why. Mend that, then run"
	}
	return nil, fault.Conflict.Errorf("rollup %q is not active: its state is %s. %s `kalends rollup activate %s`", name, a.Rollup.State, next, name)
}

// Sheet reads the state of all of a pipeline's partitions, in three queries, and two more once retention has been at work.
func (c *Calendar) Sheet(ctx context.Context, p Pipeline, mode Mode) (*Sheet, error) {
	f, err := c.facts(ctx, p)
	if err == nil && f.hasPast {
		f.past, err = c.rollups.Past(ctx, p.Rollup)
		f.horizon = horizonOf(f.past, p.Partitions.Zone)
	}
	if err != nil {
		return nil, err
	}
	return newSheet(p.Pipeline, p.Partitions, f, mode, c.clock()), nil
}

// facts reads the live runs first. A run stores its rows or records its failure before it
// gives up its time, so in this order a cell never shows as open on its way from live.
func (c *Calendar) facts(ctx context.Context, p Pipeline) (f facts, err error) {
	live, err := c.runs.LiveTime(ctx, p.Owner)
	if err != nil {
		return f, err
	}
	if p.Rollup != nil {
		f, err = c.rollupFacts(ctx, p)
	} else {
		f, err = c.jobFacts(ctx, p)
	}
	if err != nil {
		return f, err
	}
	f.live = live
	f.failed, err = c.runs.FailedTime(ctx, p.Owner)
	return f, err
}

func (c *Calendar) rollupFacts(ctx context.Context, p Pipeline) (facts, error) {
	covered, err := c.rollups.Coverage(ctx, p.Pipeline)
	return facts{
		first: covered.First, due: covered.Due, blocking: covered.Blocking,
		done: covered.Done, frozen: covered.Uncomputed, behind: covered.Behind, filled: covered.Filled,
		held: chrono.SetOf(chrono.Before(p.Rollup.Rollup.Grid.Floor(p.Rollup.Rollup.FrozenUntil))), hasPast: covered.HasPast,
	}, err
}

func (c *Calendar) jobFacts(ctx context.Context, p Pipeline) (facts, error) {
	jobs, err := c.runs.Jobs(ctx)
	times, ran := jobs[job.Name(p.Pipeline)]
	if err != nil || !ran {
		return facts{first: chrono.Max}, err
	}
	f := facts{first: times.FirstRun, filled: chrono.Set{chrono.Always}}
	if times.LastSuccess.Finite() { // each run catches up
		f.done = chrono.Set{chrono.Before(p.Partitions.Grid().Of(times.LastSuccess).To)}
	}
	return f, nil
}

// JobStart describes a run of a job's pipeline. It is over the current partition, unless it is a dry run.
func (p Pipeline) JobStart(w journal.Workflow, trigger journal.Trigger, dryRun bool, now chrono.Time) journal.Start {
	start := journal.Start{Owner: p.Owner, Kind: journal.JobRun, Trigger: trigger, DryRun: dryRun, Workflow: w}
	if !dryRun {
		start.Spans = chrono.Set{p.Partitions.Grid().Of(now)}
	}
	return start
}

// SheetOf is Sheet for the pipeline with a name.
func (c *Calendar) SheetOf(ctx context.Context, pipeline string, mode Mode) (*Sheet, error) {
	p, err := c.Pipeline(ctx, pipeline)
	if err != nil {
		return nil, err
	}
	return c.Sheet(ctx, p, mode)
}
