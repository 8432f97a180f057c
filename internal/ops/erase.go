package ops

import (
	"context"
	"time"

	"github.com/kalends/kalends/internal/archive"
	"github.com/kalends/kalends/internal/catalog"
	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/fault"
	"github.com/kalends/kalends/internal/frame"
)

// Eraser removes rows from archives.
type Eraser struct {
	catalog *catalog.Catalog
	store   *archive.Store
	clock   chrono.Clock
}

// NewEraser returns an Eraser.
func NewEraser(catalog *catalog.Catalog, store *archive.Store, clock chrono.Clock) *Eraser {
	return &Eraser{catalog, store, clock}
}

// Erasure asks for rows to be deleted.
type Erasure struct {
	Range
	Entities []string `json:"entities,omitempty" doc:"All if absent."`
	DryRun   bool     `json:"dry_run,omitempty" doc:"Only count the rows."`
}

// Erased is the rows that were deleted, or would be.
type Erased struct {
	Rows int64      `json:"rows"`
	From *time.Time `json:"from"`
	To   *time.Time `json:"to"`
}

// Erase deletes rows. The archive's rollups follow.
func (e *Eraser) Erase(ctx context.Context, name string, erasure Erasure) (Erased, error) {
	a, err := e.catalog.Archive(ctx, name)
	if err != nil {
		return Erased{}, err
	}
	if a.Rollup != nil {
		return Erased{}, fault.Invalid.Errorf("%q is a rollup, whose rows are computed. Delete them from the archive %q, and it follows",
			name, a.Roots()[0].Name)
	}
	span, err := erasure.Resolve(a.Zone, e.clock())
	if err != nil {
		return Erased{}, err
	}
	for _, entity := range erasure.Entities {
		if err := archive.CheckEntity(entity); err != nil {
			return Erased{}, fault.Invalid.Errorf("%w. Name another, or none for all. Nothing was deleted", err)
		}
	}
	region := frame.RegionOf(erasure.Entities, span)
	erased := Erased{From: Local(span.From, a.Zone), To: Local(span.To, a.Zone)}
	if erasure.DryRun {
		erased.Rows, err = e.store.TryDelete(ctx, a, region)
	} else {
		erased.Rows, err = e.store.Delete(ctx, a, region)
	}
	return erased, err
}
