package ops

import (
	"context"
	"time"

	"github.com/kalends/kalends/internal/archive"
	"github.com/kalends/kalends/internal/catalog"
	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/fault"
	"github.com/kalends/kalends/internal/frame"
	"github.com/kalends/kalends/internal/schema"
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

// Selection is some of an archive's rows, as a user names them.
type Selection struct {
	Range
	Entities []string `json:"entities,omitempty" doc:"All if absent."`
}

func (s Selection) region(a *schema.Archive, now chrono.Time) (frame.Region, chrono.Span, error) {
	span, err := s.Resolve(a.Zone, now)
	if err != nil {
		return frame.Region{}, span, err
	}
	for _, entity := range s.Entities {
		if err := archive.CheckEntity(entity); err != nil {
			return frame.Region{}, span, err
		}
	}
	return frame.RegionOf(s.Entities, span), span, nil
}

// Erasure asks for rows to be deleted.
type Erasure struct {
	Selection
	DryRun bool `json:"dry_run,omitempty" doc:"Only count the rows."`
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
		return Erased{}, fault.Invalid.Errorf("%q is a rollup, whose rows are computed. Delete them from its source %q, and it follows",
			name, a.Rollup.Sources[0].Archive.Name)
	}
	region, span, err := erasure.region(a, e.clock())
	if err != nil {
		return Erased{}, err
	}
	erased := Erased{From: Local(span.From, a.Zone), To: Local(span.To, a.Zone)}
	if erasure.DryRun {
		erased.Rows, err = e.store.Count(ctx, a, region)
	} else {
		erased.Rows, err = e.store.Delete(ctx, a, region)
	}
	return erased, err
}
