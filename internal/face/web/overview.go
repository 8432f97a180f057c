package web

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/kalends/kalends/internal/service/calendar"
	"github.com/kalends/kalends/internal/task/control"
	"github.com/kalends/kalends/internal/task/health"
	"github.com/kalends/kalends/internal/task/status"
)

type overviewData struct {
	status.Overview
	Alerts    alerts
	Search    string
	Backfills []runData
	Legend    legend
	Welcome   *welcome
}

// alerts is what is wrong, with the buttons that mend it.
type alerts struct {
	Problems []health.Problem
	Unlisted int
	MayWrite bool
}

func alertsOf(ctx context.Context, status status.Status) alerts {
	listed := min(len(status.Problems), health.Listed)
	return alerts{status.Problems[:listed], len(status.Problems) - listed, mayWrite(ctx)}
}

func (p *Pages) overview(ctx context.Context, r *http.Request) (page, error) {
	search := r.FormValue("q")
	number, _ := strconv.Atoi(r.FormValue("page")) // the first, if it is no number
	overview, err := p.overviews.Get(ctx, search, number)
	if err != nil {
		return page{}, err
	}
	live, err := p.listRuns(ctx, control.RunFilter{Live: true})
	if err != nil {
		return page{}, err
	}
	if search != "" { // also finds those that have no schedule
		if overview.Jobs, err = p.health.Jobs(ctx); err != nil {
			return page{}, err
		}
	}
	overview.Jobs = slices.DeleteFunc(overview.Jobs, func(j health.Job) bool {
		return !strings.Contains(string(j.Pipeline), strings.ToLower(strings.TrimSpace(search)))
	})
	view := overviewData{Overview: overview, Alerts: alertsOf(ctx, overview.Status), Search: search, Backfills: backfills(live)}
	var cells []calendar.Cell
	for _, strip := range overview.Recent {
		cells = append(cells, strip...)
	}
	view.Legend = legendOf(cells)
	view.Welcome, err = p.welcome(ctx, r, overview)
	return page{template: "overview.html", Title: "Overview", Section: overviewSection, Refresh: refreshFor(view.Backfills), View: view}, err
}

// Cells returns the recent coverage of a pipeline.
func (v overviewData) Cells(pipeline string) strip {
	return strip{pipeline, cellViews(v.Recent[pipeline]), legendOf(v.Recent[pipeline])}
}

// strip is a row of small cells that lead to a pipeline's page.
type strip struct {
	Pipeline string
	Cells    []cellData
	legend   legend
}

// Summary says in words what the strip shows.
func (s strip) Summary() string {
	summary := "Recent coverage"
	for _, entry := range s.legend {
		if entry.Count > 0 {
			summary += "; " + strconv.Itoa(entry.Count) + " " + entry.Meaning
		}
	}
	return summary
}
