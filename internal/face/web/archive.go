package web

import (
	"context"
	"net/http"
	"strconv"

	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/task/detail"
	"github.com/kalends/kalends/internal/task/directory"
	"github.com/kalends/kalends/internal/task/status"
)

const archiveEntities = 20

// paging is the place in a list that an address names.
type paging struct {
	Search string
	// Page counts from 1.
	Page int
	More bool
}

func pagingOf(r *http.Request) paging {
	number, _ := strconv.ParseInt(r.FormValue("page"), 10, 24) // the first, if it is no number
	return paging{Search: r.FormValue("q"), Page: max(1, int(number))}
}

func (p paging) search(perPage int) directory.Search {
	return directory.Search{Text: p.Search, Skip: (p.Page - 1) * perPage, Limit: perPage}
}

type archiveData struct {
	storedData
	Listing directory.Listing
	Paging  paging
	// Followed is nil but for an archive that follows a table.
	Followed *followed
}

// followed is a table, and how far kalends is with it.
type followed struct {
	*status.TableStatus
	detail.Table
	Problem bool
}

// Readable is false while a table cannot be followed. Nothing is then known of its rows.
func (v archiveData) Readable() bool { return v.Followed == nil || !v.Followed.Problem }

func (p *Pages) archive(ctx context.Context, r *http.Request) (_ page, err error) {
	view := archiveData{Paging: pagingOf(r)}
	if view.storedData, err = p.stored(ctx, schema.ArchiveKind, r.PathValue("name")); err != nil {
		return page{}, err
	}
	if view.Status.Table != nil {
		// An archive that follows a table has no other kind of problem.
		view.Followed = &followed{TableStatus: view.Status.Table, Problem: len(view.Alerts.Problems) > 0}
		if view.Followed.Table, err = p.details.Table(ctx, view.archive); err != nil {
			return page{}, err
		}
	}
	if view.Readable() {
		view.Listing, err = p.directory.List(ctx, view.Name, view.Paging.search(archiveEntities))
		view.Paging.More = view.Listing.More
	}
	return page{template: "archive.html", Title: view.Name, Section: overviewSection, Refresh: idleRefresh, View: view}, err
}
