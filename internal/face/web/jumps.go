package web

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/kalends/kalends/internal/core/aggregate"
	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/service/query"
)

const (
	jumpsPerPage = 100
	// stepsAround is how many times its own length a jump's chart shows on each side of it.
	stepsAround = 10
)

type jumpsData struct {
	Name, Zone string
	// Column, Entity, Range and Judge are as they were typed or chosen.
	Column, Entity string
	chrono.Range
	Judge string
	// Columns and Judges are on offer. A judge is a rollup, whose settings stand in for the archive's.
	Columns, Judges []string
	query.Jumps
	Total  int
	Paging paging
	// Problem says what is wrong with a choice.
	Problem string
}

// jumps reads raw rows, so the page does not fetch itself again.
func (p *Pages) jumps(ctx context.Context, r *http.Request) (page, error) {
	a, err := p.catalog.OfKind(ctx, schema.ArchiveKind, r.PathValue("name"))
	if err != nil {
		return page{}, err
	}
	view := jumpsData{
		Name: a.Name, Zone: a.Zone.String(), Column: r.FormValue("column"), Entity: r.FormValue("entity"), Judge: r.FormValue("judge"),
		Range: chrono.Range{From: r.FormValue("from"), To: r.FormValue("to")}, Columns: numbersOf(a), Judges: schema.Names(judgesOf(a)), Paging: pagingOf(r),
	}
	request, err := view.request(a)
	if err == nil {
		view.Jumps, err = p.queries.Jumps(ctx, request)
	}
	if errors.Is(err, fault.Invalid) {
		view.Problem, err = err.Error(), nil
	}
	all := view.Jumps.Jumps
	first := min((view.Paging.Page-1)*jumpsPerPage, len(all))
	view.Total, view.Jumps.Jumps, view.Paging.More = len(all), all[first:min(first+jumpsPerPage, len(all))], first+jumpsPerPage < len(all)
	return page{template: "jumps.html", Title: "Counter steps of " + a.Name, Section: overviewSection, View: view}, err
}

func (v jumpsData) request(a *schema.Archive) (query.JumpsRequest, error) {
	request := query.JumpsRequest{Name: a.Name, From: v.From, To: v.To}
	if v.Column != "" {
		request.Columns = []string{v.Column}
	}
	if v.Entity != "" {
		request.Entities = []string{v.Entity}
	}
	if at := slices.Index(v.Judges, v.Judge); at >= 0 {
		settings := judgesOf(a)[at].Settings()
		request.Counters, request.MaxStep = settings.Counters.String(), chrono.FormatDuration(settings.MaxStep)
	} else if v.Judge != "" {
		return request, fault.Invalid.Errorf("no rollup %.80q takes an increase of %q", v.Judge, a.Name)
	}
	return request, nil
}

func numbersOf(a *schema.Archive) (names []string) {
	for _, column := range a.Columns {
		if column.Type == frame.Number || column.Type == frame.Integer {
			names = append(names, column.Name)
		}
	}
	return names
}

// judgesOf lists the rollups that take the increase of one of an archive's columns, at any level.
func judgesOf(a *schema.Archive) []*schema.Archive {
	numbers := numbersOf(a)
	return slices.DeleteFunc(a.Above(), func(above *schema.Archive) bool {
		return !slices.ContainsFunc(above.Rollup.Plan.Aggregations, func(g aggregate.Aggregation) bool {
			return g.Function.Kind == aggregate.Increase && slices.Contains(numbers, g.Column)
		})
	})
}

// jumpsPath leads to the steps that an archive may have, or that a rollup has judged. It is empty if there can be none.
func jumpsPath(a *schema.Archive) string {
	for _, root := range a.Roots() {
		path := "/archives/" + url.PathEscape(root.Name) + "/jumps"
		if root == a && numbersOf(a) != nil {
			return path
		} else if slices.Contains(judgesOf(root), a) {
			return path + "?judge=" + url.QueryEscape(a.Name)
		}
	}
	return ""
}

// Chart leads to the readings around a jump.
func (v jumpsData) Chart(j query.Jump) string {
	const longest = 365 * chrono.Day
	margin := stepsAround * min(max(j.To.Sub(j.From), time.Second), longest)
	choices := url.Values{
		"column": {j.Column}, "entity": {j.Entity}, "bucket": {"raw"},
		"from": {chrono.Of(j.From.Add(-margin)).Brief(j.From.Location())}, "to": {chrono.Of(j.To.Add(margin)).Brief(j.To.Location())},
	}
	return "/archives/" + url.PathEscape(v.Name) + "?" + choices.Encode() + "#chart"
}

// Meanings explains the verdicts that are on the page.
func (v jumpsData) Meanings() map[aggregate.Verdict]string {
	all := map[aggregate.Verdict]string{
		aggregate.Reset:     "The counter began again at zero.",
		aggregate.Dropout:   "The readings fell and came back, and are ignored.",
		aggregate.Spike:     "The readings rose and came back, and are ignored.",
		aggregate.Rollover:  "The counter ran past its highest reading.",
		aggregate.NewMeter:  "A fall that is taken for another meter, and counts nothing.",
		aggregate.Exchanged: "A new meter was declared here.",
		aggregate.TooFast:   "The step is faster than max_rate, and counts nothing.",
		aggregate.FastRise:  "A hundred times as fast as the rises around it. It counts as it is.",
	}
	shown := map[aggregate.Verdict]string{}
	for _, j := range v.Jumps.Jumps {
		shown[j.Verdict] = all[j.Verdict]
	}
	return shown
}
