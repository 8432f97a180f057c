// Package schema holds the definitions of archives and rollups, resolved and checked,
// as the services use them. The catalog builds them; nothing changes them afterwards.
package schema

import (
	"slices"
	"time"

	"github.com/kalends/kalends/internal/aggregate"
	"github.com/kalends/kalends/internal/bucket"
	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/computed"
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
	Import      Import
	Rollup      *Rollup
	// Dependents are the live rollups that list this archive as a source, in any state.
	Dependents []*Archive
}

// Column returns the column with a name.
func (a *Archive) Column(name string) (frame.Field, bool) { return column(a.Columns, name) }

func column(columns []frame.Field, name string) (frame.Field, bool) {
	at := slices.IndexFunc(columns, func(f frame.Field) bool { return f.Name == name })
	if at < 0 {
		return frame.Field{}, false
	}
	return columns[at], true
}

// Roots lists the archives of raw rows that a is computed from, in the order of its sources; for an archive, itself.
func (a *Archive) Roots() []*Archive {
	var roots []*Archive
	seen := map[*Archive]bool{}
	var visit func(*Archive)
	visit = func(a *Archive) {
		if seen[a] {
			return
		}
		if seen[a] = true; a.Rollup == nil {
			roots = append(roots, a)
			return
		}
		for _, source := range a.Rollup.Sources {
			visit(source.Archive)
		}
	}
	visit(a)
	return roots
}

// Kind is "archive" or "rollup".
func (a *Archive) Kind() string { return kind(a.Rollup != nil) }

func kind(rollup bool) string {
	if rollup {
		return "rollup"
	}
	return "archive"
}

// Import holds an archive's defaults for the flags of import, spelt as the flags are.
type Import struct {
	TimeColumns  []string `json:"time_column,omitempty"`
	TimeFormat   string   `json:"time_format,omitempty"`
	TimeZone     string   `json:"time_zone,omitempty"`
	RepeatedHour string   `json:"repeated_hour,omitempty"` // "first" or "second"
	Delimiter    string   `json:"delimiter,omitempty"`
	Decimal      string   `json:"decimal,omitempty"`
	Encoding     string   `json:"encoding,omitempty"`
	Stamp        string   `json:"stamp,omitempty"`    // "start" or "end"
	Interval     string   `json:"interval,omitempty"` // as chrono.ParseDuration reads it
	Entity       string   `json:"entity,omitempty"`
	EntityColumn string   `json:"entity_column,omitempty"`
	LabelColumns []string `json:"label_column,omitempty"`
	Columns      []string `json:"column,omitempty"` // each is HEADER=column
	Header       []string `json:"header,omitempty"`
	OnDuplicate  string   `json:"on_duplicate,omitempty"` // "error" or "last"
	SkipExpired  bool     `json:"skip_expired,omitempty"`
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
	// Computed are the columns that readers add after the plan's outputs.
	Computed computed.Columns
	// Manual is backfill: manual. Activation turns it into ManualBefore.
	Manual bool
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
