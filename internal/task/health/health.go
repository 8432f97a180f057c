// Package health decides what needs a person. The command line, the pages and the metrics all show its answer.
package health

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/job"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/service/archive"
	"github.com/kalends/kalends/internal/service/calendar"
	"github.com/kalends/kalends/internal/service/catalog"
	"github.com/kalends/kalends/internal/service/journal"
	"github.com/kalends/kalends/internal/service/rollup"
	"github.com/kalends/kalends/internal/service/table"
)

const (
	// DefaultMaxLag is how long due work may wait before it is overdue.
	DefaultMaxLag = 15 * time.Minute
	// Listed is how many problems are worth showing in full. A stopped worker makes one of every rollup.
	Listed = 5
)

// Service judges one installation.
type Service struct {
	catalog  *catalog.Catalog
	rollups  *rollup.Service
	store    *archive.Store
	calendar *calendar.Calendar
	runs     *journal.Journal
	jobs     job.Set
	clock    chrono.Clock
	surveyed atomic.Pointer[survey]
}

// New returns the service.
func New(catalog *catalog.Catalog, rollups *rollup.Service, store *archive.Store, calendar *calendar.Calendar, runs *journal.Journal, jobs job.Set, clock chrono.Clock) *Service {
	return &Service{catalog: catalog, rollups: rollups, store: store, calendar: calendar, runs: runs, jobs: jobs, clock: clock}
}

// Problem is something that needs a person. A name has at most one.
type Problem struct {
	Name   string `json:"name"`
	Cause  string `json:"cause"`
	Advice string `json:"advice"`
	Job    bool   `json:"-"`
	// State is empty but for a rollup.
	State schema.State `json:"-"`
	// Failed counts the partitions that show as failed. Cell is the last of them.
	Failed int    `json:"failed_partitions,omitempty"`
	Unit   string `json:"-"`
	Cell   string `json:"last_failed_partition,omitempty"`
	// overdue is set if that is all. One stopped worker makes many such problems, so they come last.
	overdue bool
}

// Report is how an installation, or one thing in it, is doing.
type Report struct {
	Problems []Problem
	// Archives has rollups too, sources first.
	Archives []*schema.Archive
	Rollups  map[int64]Rollup
	// Tables has, by the archives' ids, what was last seen of those that are followed.
	Tables map[int64]table.State
	Jobs   []Job
	survey survey
}

// Rollup is how a rollup is doing.
type Rollup struct {
	rollup.Progress
	// LastError is that of the last pass, if it failed.
	LastError string
}

// Governed sums up the rollups of a policy.
type Governed struct {
	Rollups, Failed int
	// Lag is the longest of those that are active.
	Lag     time.Duration
	Pending int64
}

// Governed returns a sum for each policy that has rollups.
func (r *Report) Governed() map[string]Governed {
	sums := map[string]Governed{}
	for _, a := range r.Archives {
		if a.Rollup == nil || a.Policy == "" {
			continue
		}
		sum, own := sums[a.Policy], r.Rollups[a.ID]
		switch sum.Rollups, sum.Pending = sum.Rollups+1, sum.Pending+own.Pending; a.Rollup.State {
		case schema.Failed:
			sum.Failed++
		case schema.Active:
			sum.Lag = max(sum.Lag, own.Lag)
		}
		sums[a.Policy] = sum
	}
	return sums
}

// Check reports on what a name stands for, or for "" on everything. A maxLag of zero is the default.
func (s *Service) Check(ctx context.Context, name string, maxLag time.Duration) (Report, error) {
	report := Report{Problems: []Problem{}, Jobs: []Job{}}
	maxLag = cmp.Or(maxLag, DefaultMaxLag)
	snapshot, err := s.catalog.Current(ctx)
	if err != nil {
		return report, err
	}
	if snapshot.ByName(name) == nil {
		if err := s.addJobs(ctx, &report, name, maxLag); err != nil || name != "" && len(report.Jobs) > 0 {
			return report, err
		}
	}
	broken := snapshot.Broken()
	if report.Archives, report.survey = snapshot.All(), s.lastSurvey(); name != "" {
		a, err := s.catalog.Archive(ctx, name)
		if err != nil {
			return report, err
		}
		report.Archives, report.survey, broken = []*schema.Archive{a}, survey{}, nil
	}
	for _, name := range slices.Sorted(maps.Keys(broken)) {
		report.Problems = append(report.Problems, Problem{
			Name: name, Cause: "has a definition that cannot be used: " + broken[name].Error(), Advice: "Apply a right one, or delete it.",
		})
	}
	report.addUntaken()
	if err := s.addTables(ctx, &report); err != nil {
		return report, err
	}
	err = s.addRollups(ctx, &report, maxLag)
	late := slices.DeleteFunc(slices.Clone(report.Problems), func(p Problem) bool { return !p.overdue })
	report.Problems = append(slices.DeleteFunc(report.Problems, func(p Problem) bool { return p.overdue }), late...)
	return report, err
}

// addUntaken adds the archives whose retention waits for a column pattern.
func (r *Report) addUntaken() {
	for _, a := range r.Archives {
		if len(a.Untaken) > 0 && a.Table == nil {
			first := a.Untaken[0]
			r.Problems = append(r.Problems, Problem{
				Name: a.Name, Cause: fmt.Sprintf("expires no rows, because a pattern of %q matches its column %q, and cannot add %s", first.Rollup, first.Column, first.Name()),
				Advice: fmt.Sprintf("A result needs a name of its own within %d bytes, a column that all sources have, and room among %d. Narrow the pattern.", schema.MaxName, schema.MaxColumns),
			})
		}
	}
}

// addTables adds the followed tables: those among the archives, and those below a rollup that is asked about alone.
func (s *Service) addTables(ctx context.Context, report *Report) error {
	report.Tables = map[int64]table.State{}
	archives := report.Archives
	if len(archives) == 1 {
		archives = archives[0].Roots()
	}
	for _, a := range archives {
		if a.Table == nil {
			continue
		}
		state, err := s.store.Tables().State(ctx, a)
		if report.Tables[a.ID] = state; err != nil {
			return err
		} else if state.Problem != "" {
			report.Problems = append(report.Problems, Problem{Name: a.Name, Cause: "cannot follow its table: " + state.Problem, Advice: table.UnfitAdvice + "."})
		}
	}
	return nil
}

func (s *Service) addRollups(ctx context.Context, report *Report, maxLag time.Duration) error {
	progress, err := measure(ctx, *report, report.survey.progress, s.rollups.Progress)
	if err != nil {
		return err
	}
	passes, err := s.catalog.Health(ctx)
	if err != nil {
		return err
	}
	failures, err := s.runs.Failures(ctx)
	if err != nil {
		return err
	}
	open, err := s.rollups.OpenFailures(ctx)
	if err != nil {
		return err
	}
	report.Rollups = make(map[int64]Rollup, len(progress))
	for _, a := range report.Archives {
		if a.Rollup == nil {
			continue
		}
		own := Rollup{progress[a.ID], passes[a.ID].LastError}
		report.Rollups[a.ID] = own
		problem := Problem{Name: a.Name, State: a.Rollup.State}
		problem.Cause, problem.Advice = own.judge(a.Name, a.Rollup.State, maxLag)
		problem.overdue = a.Rollup.State == schema.Active && own.LastError == ""
		if cause := open[a.ID]; cause != "" && problem.Cause == "" && a.Rollup.State == schema.Active {
			problem.overdue, problem.Cause, problem.Advice = false, "cannot keep the open buckets of its SQL table current: "+cause, "It is tried again with each tick."
		}
		// A backfill that failed leaves its rollup active and on time.
		if run, failed := failures[a.ID]; failed && (problem.Cause == "" || problem.overdue || len(report.Problems) < Listed) {
			if err := s.addFailedCells(ctx, &problem, a, run); err != nil {
				return err
			}
		}
		if problem.Cause != "" {
			report.Problems = append(report.Problems, problem)
		}
	}
	return nil
}

// judge says what is wrong with a rollup, if anything is. One that a person has stopped is not overdue.
func (r Rollup) judge(name string, state schema.State, maxLag time.Duration) (cause, advice string) {
	switch {
	case state == schema.Failed:
		return "has failed: " + r.LastError, fmt.Sprintf("Remove the cause, then run `kalends rollup activate %s`.", name)
	case state != schema.Active:
		return "", ""
	case r.LastError != "":
		return "failed in its last pass: " + r.LastError, "It is tried again with each tick. `kalends runs list` shows the attempts."
	case r.Lag > maxLag:
		return "is overdue: due work has waited " + r.Lag.Round(time.Second).String(), "Check that Temporal and a worker are running, with the same KALENDS_TASK_QUEUE."
	default:
		return "", ""
	}
}

func (s *Service) addFailedCells(ctx context.Context, problem *Problem, a *schema.Archive, run journal.Run) error {
	sheet, err := s.calendar.Sheet(ctx, calendar.PipelineOf(a), calendar.Coverage)
	if fault.Lasting(err) { // deleted meanwhile
		return nil
	} else if err != nil {
		return err
	}
	failed, partitions := sheet.Time(calendar.Failed), sheet.Partitions()
	if failed.Empty() {
		return nil
	}
	problem.Failed, problem.Unit, problem.Cell = partitions.Count(failed), partitions.Kind.Unit(), partitions.Key(failed.End()-1)
	if problem.Cause == "" || problem.overdue {
		problem.overdue, problem.Cause = false, "failed in a "+string(run.Kind)+": "+run.Error
		problem.Advice = fmt.Sprintf("Remove the cause, then run `kalends backfill %s`.", a.Name)
	}
	return nil
}
