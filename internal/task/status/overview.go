package status

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/service/calendar"
)

const (
	// overviewRows is how many archives and rollups one page of the overview has. Only their calendars are read.
	overviewRows = 50
	// recentCells is the length of a strip of recent coverage.
	recentCells = 36
	// sheetReaders is how many calendars are read at once.
	sheetReaders = 4
)

// Overviews joins status and calendar into what a person wants to see first.
type Overviews struct {
	statuses  *Statuses
	calendars *calendar.Calendar
}

// NewOverviews returns Overviews.
func NewOverviews(statuses *Statuses, calendars *calendar.Calendar) *Overviews {
	return &Overviews{statuses, calendars}
}

// Overview is one page of an installation's archives, each followed by its chain of rollups.
type Overview struct {
	Status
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
	// Estimated is set if Rows takes in a followed table.
	Estimated bool
}

// Level is an archive, or a rollup some steps above one.
type Level struct {
	ArchiveStatus
	Depth    int
	Troubled bool
}

// Get returns a page, counted from 1, of the chains in which a name holds some text.
func (o *Overviews) Get(ctx context.Context, search string, page int) (Overview, error) {
	sought := strings.ToLower(strings.TrimSpace(search))
	status, err := o.statuses.get(ctx, "", 0, func(name string) bool { return sought != "" && strings.Contains(strings.ToLower(name), sought) })
	if err != nil {
		return Overview{}, err
	}
	levels := status.Chains(search)
	view := Overview{Status: status, Totals: totalsOf(status), Pages: max(1, (len(levels)+overviewRows-1)/overviewRows)}
	view.Page = min(max(page, 1), view.Pages)
	view.Levels = levels[(view.Page-1)*overviewRows : min(view.Page*overviewRows, len(levels))]

	var pipelines []string
	for _, level := range view.Levels {
		if level.Kind == schema.RollupKind {
			pipelines = append(pipelines, level.Name)
		}
	}
	for _, j := range status.Jobs {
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
			sheet, err := o.calendars.SheetOf(ctx, name, calendar.Coverage)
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

func totalsOf(status Status) (t Totals) {
	for _, p := range status.Policies {
		t = Totals{Archives: t.Archives + p.Archives, Rollups: t.Rollups + p.Rollups, Rows: t.Rows + p.Rows, Bytes: t.Bytes + p.Bytes}
	}
	for _, a := range status.Archives {
		if a.Policy != "" {
			continue
		}
		if t.Bytes += a.Bytes; a.Kind == schema.RollupKind {
			t.Rollups++
		} else {
			t.Archives++
			t.Rows, t.Estimated = t.Rows+a.Rows, t.Estimated || a.Table != nil
		}
	}
	return t
}

// Chains puts each rollup under its newest source. It keeps the levels whose name holds some text, and
// those that they read or feed. Troubled chains come first, and archives that have no rollup last.
func (s Status) Chains(search string) []Level {
	search = strings.ToLower(strings.TrimSpace(search))
	troubled := map[string]bool{}
	for _, problem := range s.Problems {
		troubled[problem.Name] = true
	}
	readers := s.Readers()
	rank := func(chain []Level) int {
		if slices.ContainsFunc(chain, func(l Level) bool { return l.Troubled }) {
			return 0
		}
		if len(chain) > 1 || chain[0].Kind == schema.RollupKind {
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
