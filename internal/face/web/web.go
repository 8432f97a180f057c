// Package web renders the pages. They show what the tasks return, and change things through the JSON API
// from the browser. A page stays current by fetching itself again, so all markup is in templates/.
package web

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"html/template"
	"io/fs"
	"log/slog"
	"net/http"
	"path"
	"time"

	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/face/access"
	"github.com/kalends/kalends/internal/face/api"
	"github.com/kalends/kalends/internal/plumbing/postgres"
	"github.com/kalends/kalends/internal/service/calendar"
	"github.com/kalends/kalends/internal/service/catalog"
	"github.com/kalends/kalends/internal/service/history"
	"github.com/kalends/kalends/internal/service/query"
	"github.com/kalends/kalends/internal/task/control"
	"github.com/kalends/kalends/internal/task/detail"
	"github.com/kalends/kalends/internal/task/directory"
	"github.com/kalends/kalends/internal/task/health"
	"github.com/kalends/kalends/internal/task/status"
)

// policy allows no inline script or style, and nothing from another host.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// How often a page fetches itself: while a run that it shows is live, and otherwise.
const (
	busyRefresh = time.Second
	idleRefresh = 10 * time.Second
	// A page that the server could not make tries again this often.
	problemRefresh = 3 * time.Second
)

//go:embed templates
var templates embed.FS

// Pages serves the pages.
type Pages struct {
	catalog     *catalog.Catalog
	pulse       *control.Pulse
	overviews   *status.Overviews
	statuses    *status.Statuses
	definitions *status.Definitions
	details     *detail.Details
	health      *health.Service
	queries     *query.Service
	calendars   *calendar.Calendar
	runs        *control.Runs
	directory   *directory.Directory
	entities    *history.Service
	clock       chrono.Clock
	log         *slog.Logger
	templates   map[string]*template.Template
}

// New returns the pages.
func New(
	catalog *catalog.Catalog, pulse *control.Pulse, overviews *status.Overviews, statuses *status.Statuses, definitions *status.Definitions,
	details *detail.Details, health *health.Service, queries *query.Service,
	calendars *calendar.Calendar, runs *control.Runs, directory *directory.Directory, entities *history.Service, clock chrono.Clock, log *slog.Logger,
) (*Pages, error) {
	p := &Pages{catalog, pulse, overviews, statuses, definitions, details, health, queries, calendars, runs, directory, entities, clock, log, map[string]*template.Template{}}
	files, err := fs.Glob(templates, "templates/*.html")
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		parsed, err := template.New("layout.html").Funcs(functions(clock)).ParseFS(templates, "templates/parts/*.html", file)
		if err != nil {
			return nil, err
		}
		p.templates[path.Base(file)] = parsed
	}
	return p, nil
}

// Mount adds the pages and their assets.
func Mount(r *api.Router, p *Pages) {
	r.Home, r.Lost = p.handle(p.overview), p.handle(lost)
	r.Handle("GET /archives/{name}", p.handle(p.archive))
	r.Handle("GET /archives/{name}/jumps", p.handle(p.jumps))
	r.Handle("GET /pipelines/{name}", p.handle(p.pipeline))
	r.Handle("GET /pipelines/{name}/start", p.handle(p.start))
	r.Handle("GET /runs", p.handle(p.allRuns))
	r.Handle("GET /history", p.handle(p.entityList))
	r.Handle("GET /history/{type}", p.handle(p.entityList))
	r.Handle("GET /history/{type}/entity", p.handle(p.entity))
	r.HandleFunc("GET /assets/{version}/{file}", serveAsset)
}

// section is an entry of the navigation.
type section string

const (
	overviewSection section = "overview"
	runsSection     section = "runs"
	entitySection   section = "entities"
)

// page is what the layout shows.
type page struct {
	template string
	Title    string
	Section  section
	// Refresh is how long the page waits to fetch itself again. Zero is never.
	Refresh time.Duration
	// View is the data of the page's own template.
	View     any
	SignedIn bool
}

func (p *Pages) handle(build func(context.Context, *http.Request) (page, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, stop := p.pulse.WhilePostgresAnswers(r.Context())
		defer stop()
		status := http.StatusOK
		shown, err := build(ctx, r)
		if err != nil {
			shown, status = p.problem(ctx, r, err)
		}
		shown.SignedIn = access.CallerOf(ctx).SignedIn
		var body bytes.Buffer
		if err := p.templates[shown.template].Execute(&body, shown); err != nil {
			p.log.ErrorContext(ctx, "page cannot be rendered", "route", r.Pattern, "error", err)
			http.Error(w, "This page cannot be rendered. The server's log says why.", http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		w.WriteHeader(status)
		_, _ = body.WriteTo(w) // fails only if the browser has gone
	})
}

func (p *Pages) problem(ctx context.Context, r *http.Request, err error) (_ page, status int) {
	if postgres.Unavailable(err) || errors.Is(context.Cause(ctx), control.ErrNoPostgres) {
		err = control.ErrNoPostgres
	}
	problem := api.ProblemOf(err)
	if problem.Status == http.StatusInternalServerError && ctx.Err() == nil {
		p.log.ErrorContext(ctx, "page failed", "route", r.Pattern, "error", err)
	}
	shown := page{template: "problem.html", Title: problem.Title, View: problem}
	if problem.Status >= http.StatusInternalServerError {
		shown.Refresh = problemRefresh
	}
	return shown, problem.Status
}

func lost(_ context.Context, r *http.Request) (page, error) {
	return page{}, fault.NotFound.Errorf("there is no page at %.200q.", r.URL.Path)
}

// mayWrite reports whether to offer the caller what changes something.
func mayWrite(ctx context.Context) bool { return access.CallerOf(ctx).Role == access.Writer }
