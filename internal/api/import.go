package api

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/kalends/kalends/internal/ops"
)

// ImportInput is a file and how to read it.
type ImportInput struct {
	ops.ImportRequest
	Upload
}

// ImportRoute adds rows to an archive.
var ImportRoute = Endpoint[ImportInput, ops.Imported]{
	Method: http.MethodPost, Path: "/v1/archives/{name}/rows",
	Summary: "Import CSV, JSON lines or Parquet, plain or gzipped, whole or not at all",
}

// MountImports serves ImportRoute.
func MountImports(r *Router, imports *ops.Imports) {
	ImportRoute.Serve(r, func(ctx context.Context, in *ImportInput) (ops.Imported, error) {
		result, err := imports.Import(ctx, in.ImportRequest, in.Content)
		if err != nil {
			drain(in.Content)
		}
		return result, err
	})
}

// drain reads on for a moment, since many clients see a reply only once they have sent everything.
func drain(body io.Reader) {
	for start := time.Now(); time.Since(start) < time.Second; {
		if _, err := io.CopyN(io.Discard, body, 4<<10); err != nil {
			return
		}
	}
}
