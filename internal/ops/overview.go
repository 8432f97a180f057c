package ops

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/kalends/kalends/internal/calendar"
	"github.com/kalends/kalends/internal/fault"
	"github.com/kalends/kalends/internal/schema"
)

const (
	// overviewRows is how many archives and rollups one page of the overview has. Only their calendars are read.
	overviewRows = 50
	// recentCells is the length of a strip of recent coverage.
	recentCells = 36
	// ListedTroubles is how many troubles are worth showing in full. A stopped worker makes one of every rollup.
	ListedTroubles = 5
	// sheetReaders is how many calendars are read at once.
	sheetReaders = 4
)

// Overviews joins status and calendar into what a person wants to see first.
type Overviews struct {
	statuses  *Statuses
	calendars *Calendars
	runs      *calendar.Runs
}

// NewOverviews returns Overviews.
func NewOverviews(statuses *Statuses, calendars *Calendars, runs *calendar.Runs) *Overviews {
	return &Overviews{statuses, calendars, runs}
}

// Trouble is a Problem, or failed partitions, or both.
type Trouble struct {
	Problem
	Job bool
	// State is empty but for a rollup.
	State schema.State
	// Failed counts the partitions that show as failed. Cell is the last of them.
	Failed     int
	Unit, Cell string
}

// Health is a Status with its troubles.
type Health struct {
	Status
	Troubles []Trouble
}

// Health returns that of what a name stands for, or for "" of everything.
func (o *Overviews) Health(ctx context.Context, name string) (Health, error) {
	status, err := o.statuses.Get(ctx, name, 0)
	if err != nil {
		return Health{}, err
	}
	states := map[string]schema.State{}
	for _, a := range status.Archives {
		if a.RollupStatus != nil {
			states[a.Name] = a.State
		}
	}
	var troubles []Trouble
	for _, problem := range status.Problems {
		isJob := slices.ContainsFunc(status.Jobs, func(j JobStatus) bool { return string(j.Pipeline) == problem.Name })
		troubles = append(troubles, Trouble{Problem: problem, Job: isJob, State: states[problem.Name]})
	}
	troubles, err = o.addFailedCells(ctx, troubles, states)
	return Health{status, troubles}, err
}

// addFailedCells finds what a status does not: a backfill that failed leaves its rollup active and on time.
func (o *Overviews) addFailedCells(ctx context.Context, troubles []Trouble, states map[string]schema.State) ([]Trouble, error) {
	failures, err := o.runs.Failures(ctx)
	if err != nil {
		return nil, err
	}
	for _, run := range failures {
		at := slices.IndexFunc(troubles, func(t Trouble) bool { return t.Name == run.Pipeline })
		if states[run.Pipeline] == "" || at >= ListedTroubles {
			continue
		}
		sheet, err := o.calendars.Sheet(ctx, run.Pipeline, calendar.Coverage)
		if fault.Lasting(err) { // deleted meanwhile
			continue
		} else if err != nil {
			return nil, err
		}
		failed, partitions := sheet.Time(calendar.Failed), sheet.Partitions()
		if failed.Empty() {
			continue
		}
		if at < 0 {
			at = len(troubles)
			problem := Problem{run.Pipeline, "failed in a " + string(run.Kind) + ": " + run.Error, "Remove the cause, then try again."}
			troubles = append(troubles, Trouble{Problem: problem, State: states[run.Pipeline]})
		}
		t := &troubles[at]
		t.Failed, t.Unit, t.Cell = partitions.Count(failed), partitions.Kind.Unit(), partitions.Key(failed.Hull().To-1)
	}
	return troubles, nil
}

// Overview is one page of an installation's archives, each followed by its chain of rollups.
type Overview struct {
	Health
	Totals      Totals
	Levels      []Level
	Page, Pages int
	// Recent has the last partitions of each job, and of each rollup on this page.
	Recent map[string][]calendar.Cell
}

// Totals sums up an installation.
type Totals struct {
	Archives, Rollups int
	Rows, Bytes       int64
}

// Level is an archive, or a rollup some steps above one.
type Level struct {
	ArchiveStatus
	Depth    int
	Troubled bool
}

// Get returns a page, counted from 1, of the chains in which a name holds some text.
func (o *Overviews) Get(ctx context.Context, search string, page int) (Overview, error) {
	health, err := o.Health(ctx, "")
	if err != nil {
		return Overview{}, err
	}
	levels := health.Chains(search)
	view := Overview{Health: health, Totals: totalsOf(health.Archives), Pages: max(1, (len(levels)+overviewRows-1)/overviewRows)}
	view.Page = min(max(page, 1), view.Pages)
	view.Levels = levels[(view.Page-1)*overviewRows : min(view.Page*overviewRows, len(levels))]

	var pipelines []string
	for _, level := range view.Levels {
		if level.Kind == Rollup {
			pipelines = append(pipelines, level.Name)
		}
	}
	for _, j := range health.Jobs {
		pipelines = append(pipelines, string(j.Pipeline))
	}
	view.Recent, err = o.recent(ctx, pipelines)
	return view, err
}

func (o *Overviews) recent(ctx context.Context, pipelines []string) (map[string][]calendar.Cell, error) {
	strips := make([][]calendar.Cell, len(pipelines))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(sheetReaders)
	for i, name := range pipelines {
		group.Go(func() error {
			sheet, err := o.calendars.Sheet(ctx, name, calendar.Coverage)
			if err == nil {
				strips[i] = sheet.Recent(recentCells)
			} else if fault.Lasting(err) { // deleted meanwhile
				return nil
			}
			return err
		})
	}
	err := group.Wait()
	recent := make(map[string][]calendar.Cell, len(pipelines))
	for i, name := range pipelines {
		recent[name] = strips[i]
	}
	return recent, err
}

func totalsOf(archives []ArchiveStatus) (t Totals) {
	for _, a := range archives {
		if t.Bytes += a.Bytes; a.Kind == Rollup {
			t.Rollups++
		} else {
			t.Archives++
			t.Rows += a.Rows
		}
	}
	return t
}

// Chains puts each rollup under its newest source. It keeps the levels whose name holds some text, and
// those that they read or feed. Troubled chains come first, and archives that have no rollup last.
func (h Health) Chains(search string) []Level {
	search = strings.ToLower(strings.TrimSpace(search))
	troubled := map[string]bool{}
	for _, trouble := range h.Troubles {
		troubled[trouble.Name] = true
	}
	readers := h.Readers()
	rank := func(chain []Level) int {
		if slices.ContainsFunc(chain, func(l Level) bool { return l.Troubled }) {
			return 0
		}
		if len(chain) > 1 || chain[0].Kind == Rollup {
			return 1
		}
		return 2
	}
	var above func(source string, depth int, found bool) []Level
	above = func(source string, depth int, found bool) []Level {
		var chains [][]Level
		for _, a := range readers[source] {
			found := found || strings.Contains(strings.ToLower(a.Name), search)
			if rest := above(a.Name, depth+1, found); found || len(rest) > 0 {
				chains = append(chains, append([]Level{{a, depth, troubled[a.Name]}}, rest...))
			}
		}
		slices.SortStableFunc(chains, func(a, b []Level) int { return cmp.Compare(rank(a), rank(b)) })
		return slices.Concat(chains...)
	}
	return above("", 0, false)
}

// Readers lists the rollups by the name of their newest source, and the archives under "".
func (s Status) Readers() map[string][]ArchiveStatus {
	readers := map[string][]ArchiveStatus{}
	for _, a := range s.Archives {
		source := ""
		if a.RollupStatus != nil {
			source = a.Sources[len(a.Sources)-1].Name
		}
		readers[source] = append(readers[source], a)
	}
	return readers
}
