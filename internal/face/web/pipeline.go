package web

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/kalends/kalends/internal/core/job"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/service/calendar"
	"github.com/kalends/kalends/internal/task/control"
	"github.com/kalends/kalends/internal/task/detail"
	"github.com/kalends/kalends/internal/task/health"
	"github.com/kalends/kalends/internal/task/status"
)

// recentRuns is how many runs a pipeline's page lists, and a cell's.
const recentRuns = 8

// storedData is what the pages of archives and of rollups share.
type storedData struct {
	Name       string
	Status     status.ArchiveStatus
	Definition status.Definition
	Alerts     alerts
	MayWrite   bool
	// Jumps is the path of its counters' steps, if it may have any.
	Jumps   string
	archive *schema.Archive
}

func (p *Pages) stored(ctx context.Context, kind schema.Kind, name string) (storedData, error) {
	a, err := p.catalog.OfKind(ctx, kind, name)
	if err != nil {
		return storedData{}, err
	}
	definition, err := p.definitions.Describe(ctx, kind, name)
	if err != nil {
		return storedData{}, err
	}
	status, err := p.statuses.Get(ctx, name, 0)
	if err != nil {
		return storedData{}, err
	}
	return storedData{name, status.Archives[0], definition, alertsOf(ctx, status), mayWrite(ctx), jumpsPath(a), a}, nil
}

// shownAt is the key that the address names, or else the month of the newest row, which may be years ago.
func (v storedData) shownAt(r *http.Request) string {
	if at := r.FormValue("at"); at != "" || v.Status.Last == nil {
		return at
	}
	return v.Status.Last.Format(monthKey)
}

// activity is a pipeline's calendar and runs.
type activity struct {
	Calendar calendarData
	// Live are the backfills under way, and Recent the other newest runs.
	Live, Recent []runData
}

func (p *Pages) activity(ctx context.Context, name, at string, view calendar.Mode, runs int32) (a activity, err error) {
	// Runs are read first: a page whose runs have all ended stops hurrying, so its cells must be no older.
	live, err := p.listRuns(ctx, control.RunFilter{Pipeline: name, Live: true})
	if err != nil {
		return a, err
	}
	if a.Recent, err = p.listRuns(ctx, control.RunFilter{Pipeline: name, Limit: runs}); err != nil {
		return a, err
	}
	a.Live = backfills(live)
	a.Recent = slices.DeleteFunc(a.Recent, func(r runData) bool {
		return slices.ContainsFunc(a.Live, func(live runData) bool { return live.ID == r.ID })
	})
	sheet, err := p.calendars.SheetOf(ctx, name, view)
	if err != nil {
		return a, err
	}
	if a.Calendar, err = newCalendarData(sheet, view, at); err != nil || a.Calendar.Opened == nil {
		return a, err
	}
	over, err := p.listRuns(ctx, control.RunFilter{Pipeline: name, Cell: a.Calendar.Opened.Key, Limit: runsPerPage})
	// The list goes on as far as the run that computed the cell.
	listed := min(len(over), max(recentRuns, slices.IndexFunc(over, func(r runData) bool { return r.Last })+1))
	a.Calendar.Opened.Runs, a.Calendar.Opened.More = over[:listed], listed < len(over)
	return a, err
}

func (a activity) refresh() time.Duration { return refreshFor(a.Live, a.Recent) }

type rollupData struct {
	storedData
	activity
	Detail detail.Rollup
}

// MayBackfill reports whether to offer a backfill.
func (v rollupData) MayBackfill() bool { return v.MayWrite && v.Status.State == schema.Active }

type jobData struct {
	health.Job
	activity
	Name     string
	Alerts   alerts
	MayWrite bool
}

// MayBackfill is false, since each run of a job catches up.
func (jobData) MayBackfill() bool { return false }

// Purpose says what the job does.
func (v jobData) Purpose() string {
	return map[job.Name]string{
		job.Aggregation:      "Merges observations that have equal values.",
		job.Cleaning:         "Removes history that is older than its attribute's max_age.",
		job.Snapshots:        "Stores the current values of each entity.",
		job.SnapshotCleaning: "Deletes old snapshots.",
		job.Archivation:      "Takes old datapoints out of the raw log, and saves them as files if there is an archive_dir.",
		job.Retention:        "Deletes rows past their retention, once every rollup has taken them in.",
		job.Compaction:       "Merges small and overlapping segments.",
	}[v.Pipeline]
}

func (p *Pages) pipeline(ctx context.Context, r *http.Request) (page, error) {
	name := r.PathValue("name")
	if pipeline, err := p.calendars.Pipeline(ctx, name); err != nil {
		return page{}, err
	} else if pipeline.Rollup == nil {
		return p.job(ctx, pipeline.Pipeline, r.FormValue("at"))
	}
	stored, err := p.stored(ctx, schema.RollupKind, name)
	if err != nil {
		return page{}, err
	}
	details, err := p.details.Rollups(ctx, stored.archive)
	if err != nil {
		return page{}, err
	}
	activity, err := p.activity(ctx, name, stored.shownAt(r), calendar.Coverage, recentRuns)
	if r.FormValue("at") == "" {
		activity.Calendar.Opened = nil // a month is a cell of a monthly rollup, but nobody asked for it
	}
	return page{template: "rollup.html", Title: name, Section: overviewSection, Refresh: activity.refresh(), View: rollupData{stored, activity, details[0]}}, err
}

func (p *Pages) job(ctx context.Context, name, at string) (page, error) {
	activity, err := p.activity(ctx, name, at, calendar.Coverage, recentRuns)
	if err != nil {
		return page{}, err
	}
	status, err := p.statuses.Get(ctx, name, 0)
	if err != nil {
		return page{}, err
	}
	view := jobData{status.Jobs[0], activity, name, alertsOf(ctx, status), mayWrite(ctx)}
	return page{template: "job.html", Title: name, Section: overviewSection, Refresh: activity.refresh(), View: view}, nil
}

func (p *Pages) start(ctx context.Context, r *http.Request) (page, error) {
	stored, err := p.stored(ctx, schema.RollupKind, r.PathValue("name"))
	if err != nil {
		return page{}, err
	}
	activity, err := p.activity(ctx, stored.Name, stored.shownAt(r), calendar.Picker, runsPerPage)
	refresh := activity.refresh()
	activity.Recent = backfills(activity.Recent)
	activity.Recent = activity.Recent[:min(len(activity.Recent), recentRuns)]
	view := rollupData{storedData: stored, activity: activity}
	return page{template: "start.html", Title: "Start runs of " + stored.Name, Section: overviewSection, Refresh: refresh, View: view}, err
}
