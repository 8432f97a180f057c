package api

import (
	"context"
	"net/http"

	"github.com/kalends/kalends/internal/task/maintenance"
)

// CheckInput is the request of CheckRoute.
type CheckInput struct {
	Name string `query:"name" doc:"Only this archive or rollup."`
}

// CheckRoute reports on each archive and rollup once it is checked.
var CheckRoute = Feed[CheckInput, maintenance.Checked]{
	Method: http.MethodGet, Path: "/v1/check", Summary: "Verify checksums, and compare rollups with their sources",
}

// RepairFoldersRoute is behind kalends repair folders.
var RepairFoldersRoute = Endpoint[None, None]{
	Method: http.MethodPost, Path: "/v1/repair/folders", Summary: "Let a restored database change the files of cold storage and of datapoints",
}

// MountChecker serves CheckRoute.
func MountChecker(r *Router, checker *maintenance.Service) {
	RepairFoldersRoute.Serve(r, func(ctx context.Context, _ *None) (None, error) { return None{}, checker.AdoptFolders(ctx) })
	CheckRoute.Serve(r, func(ctx context.Context, in *CheckInput, send func(maintenance.Checked) error) error {
		return checker.Check(ctx, in.Name, send)
	})
}
