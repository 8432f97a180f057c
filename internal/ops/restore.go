package ops

import (
	"context"
	"time"

	"github.com/kalends/kalends/internal/catalog"
	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/retention"
)

// Restorer brings expired rows back from cold storage.
type Restorer struct {
	catalog   *catalog.Catalog
	retention *retention.Service
	clock     chrono.Clock
}

// NewRestorer returns a Restorer.
func NewRestorer(catalog *catalog.Catalog, retention *retention.Service, clock chrono.Clock) *Restorer {
	return &Restorer{catalog, retention, clock}
}

// Restored is what came back.
type Restored struct {
	Rows        int64      `json:"rows"`
	Files       []string   `json:"files"`
	Retention   string     `json:"retention,omitempty" doc:"The next retention run expires rows older than this again."`
	SealedUntil *time.Time `json:"sealed_until,omitempty" doc:"Set if writes to a part of the range, before this time, are still refused."`
	SealedBy    string     `json:"sealed_by,omitempty" doc:"With sealed_until, a rollup whose rows expired there with no cold storage."`
	Rollups     []string   `json:"rollups,omitempty" doc:"Rollups above whose expired rows came back too."`
}

// Restore brings back a range of an archive or rollup, widened to whole buckets of the rollups that read it.
func (r *Restorer) Restore(ctx context.Context, name string, times Range) (Restored, error) {
	a, err := r.catalog.Archive(ctx, name)
	if err != nil {
		return Restored{}, err
	}
	span, err := times.Resolve(a.Zone, r.clock())
	if err != nil {
		return Restored{}, err
	}
	done, err := r.retention.Restore(ctx, name, span)
	restored := Restored{Rows: done.Rows, Files: append([]string{}, done.Files...), Retention: retentionOf(a), Rollups: done.Rollups}
	if !done.Sealed.Empty() {
		restored.SealedUntil, restored.SealedBy = Local(done.Sealed.Hull().To, a.Zone), done.Beyond
	}
	return restored, err
}
