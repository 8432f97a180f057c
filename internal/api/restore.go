package api

import (
	"context"
	"net/http"

	"github.com/kalends/kalends/internal/ops"
)

// RestoreInput is the request of RestoreRoute.
type RestoreInput struct {
	Named
	ops.Range
}

// RestoreRoute brings rows back from cold storage.
var RestoreRoute = Endpoint[RestoreInput, ops.Restored]{
	Method: http.MethodPost, Path: "/v1/archives/{name}/restore", Summary: "Bring expired rows back from cold storage",
}

// MountRestorer serves RestoreRoute.
func MountRestorer(r *Router, restorer *ops.Restorer) {
	RestoreRoute.Serve(r, func(ctx context.Context, in *RestoreInput) (ops.Restored, error) {
		return restorer.Restore(ctx, in.Name, in.Range)
	})
}
