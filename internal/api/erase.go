package api

import (
	"context"
	"net/http"

	"github.com/kalends/kalends/internal/ops"
)

// EraseInput is the request of EraseRoute. It is a body since in a URL an empty entity would read as none, and so as all.
type EraseInput struct {
	Named
	Body ops.Erasure
}

// EraseRoute deletes rows.
var EraseRoute = Endpoint[EraseInput, ops.Erased]{
	Method: http.MethodPost, Path: "/v1/archives/{name}/delete", Summary: "Delete rows by range and entity",
}

// MountEraser serves EraseRoute.
func MountEraser(r *Router, eraser *ops.Eraser) {
	EraseRoute.Serve(r, func(ctx context.Context, in *EraseInput) (ops.Erased, error) {
		return eraser.Erase(ctx, in.Name, in.Body)
	})
}
