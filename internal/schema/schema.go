// Package schema holds the definitions of archives and rollups, resolved and checked,
// as the services use them. The catalog builds them; nothing changes them afterwards.
package schema

import (
	"time"

	"github.com/kalends/kalends/internal/aggregate"
	"github.com/kalends/kalends/internal/bucket"
	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/frame"
)

// Archive defines a store of rows. A rollup is an archive whose Rollup is set.
type Archive struct {
	ID int64
	// Revision changes whenever the definition does, so a stale copy can be told.
	Revision   int64
	Name       string
	Model      string
	EntityType string
	Zone       *time.Location
	// Columns are what a reader sees; for a rollup, its plan's outputs and then the computed columns.
	Columns     []frame.Field
	Retention   time.Duration // zero keeps rows for ever
	MaxFuture   time.Duration
	ColdStorage string
	Rollup      *Rollup
	// Dependents are the live rollups that list this archive as a source, in any state.
	Dependents []*Archive
}

// State is where a rollup is in its life.
type State string

// The states of a rollup.
const (
	Created  State = "created"
	Active   State = "active"
	Disabled State = "disabled"
	Failed   State = "failed"
)

// Rollup says how an archive's rows are computed.
type Rollup struct {
	State   State
	Sources []Source // in order of time
	Grid    bucket.Grid
	Lag     time.Duration
	Plan    *aggregate.Plan
	// Start is the boundary before which nothing is computed, or chrono.Min.
	Start chrono.Time
	// ManualBefore is the boundary before which only a backfill opens time, or chrono.Min.
	ManualBefore chrono.Time
	// FrozenUntil freezes the buckets that end at or before it. It is chrono.Min if none is frozen.
	FrozenUntil chrono.Time
}

// Source is an archive that a rollup reads, and the span for which it does.
type Source struct {
	Archive *Archive
	Span    chrono.Span
}
