// Package status describes what an installation holds: its definitions, their sizes, and how far each is.
package status

import (
	"context"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/service/archive"
	"github.com/kalends/kalends/internal/service/catalog"
	"github.com/kalends/kalends/internal/service/retention"
	"github.com/kalends/kalends/internal/service/rollup"
	"github.com/kalends/kalends/internal/task/health"
)

// Statuses says how archives, rollups and jobs are doing.
type Statuses struct {
	catalog   *catalog.Catalog
	health    *health.Service
	store     *archive.Store
	retention *retention.Service
}

// NewStatuses returns Statuses.
func NewStatuses(catalog *catalog.Catalog, health *health.Service, store *archive.Store, retention *retention.Service) *Statuses {
	return &Statuses{catalog, health, store, retention}
}

// Status is how an installation, or one thing in it, is doing.
type Status struct {
	Problems []health.Problem `json:"problems" doc:"What has failed or is overdue."`
	Archives []ArchiveStatus  `json:"archives" doc:"Archives and rollups, sources first. Unless it is named or in trouble, what a policy governs is only counted under policies."`
	Policies []PolicyStatus   `json:"policies,omitempty"`
	Jobs     []health.Job     `json:"jobs"`
}

// ArchiveStatus is how an archive or rollup is doing.
type ArchiveStatus struct {
	Name           string       `json:"name"`
	Kind           schema.Kind  `json:"kind" enum:"archive,rollup"`
	Rows           int64        `json:"rows" doc:"A row that was written twice counts as two until compaction has merged them."`
	Bytes          int64        `json:"bytes"`
	First          *time.Time   `json:"first" doc:"The time of the oldest stored row."`
	Last           *time.Time   `json:"last"`
	Policy         string       `json:"policy,omitempty" doc:"The match of the policy that governs it."`
	Retention      string       `json:"retention,omitempty"`
	RetentionHolds []string     `json:"retention_holds,omitempty" doc:"How many rows older than the retention are still kept, and why."`
	Unkept         []string     `json:"unkept_columns,omitempty" doc:"The columns that the retention deletes and no rollup keeps."`
	Table          *TableStatus `json:"table,omitempty" doc:"Only for an archive that follows one. Its rows are estimated."`
	// RollupStatus is nil for an archive.
	*RollupStatus
}

// RowsText spells Rows, and says so if that is an estimate.
func (a ArchiveStatus) RowsText() string {
	if a.Table != nil {
		return "about " + humanize.Comma(a.Rows)
	}
	return humanize.Comma(a.Rows)
}

// TableStatus is how a followed table is doing.
type TableStatus struct {
	Name       string `json:"name"`
	FinalAfter string `json:"final_after"`
	Late       int64  `json:"late_rows" doc:"Rows that were inserted or updated in final buckets, which have not taken them in."`
	Timeless   int64  `json:"rows_without_time" doc:"They are left out."`
}

// RollupStatus is the part of an ArchiveStatus that only rollups have.
type RollupStatus struct {
	RollupDefinition
	LagSeconds float64 `json:"lag_seconds" doc:"How long the oldest due change has waited."`
	Pending    int64   `json:"pending_changes"`
	Held       int64   `json:"held_changes" doc:"Changes to frozen buckets."`
	LastError  string  `json:"last_error,omitempty" doc:"Of the last pass, if it failed."`
}

// Lag is LagSeconds as a duration.
func (r *RollupStatus) Lag() time.Duration { return time.Duration(r.LagSeconds * float64(time.Second)) }

// Get returns the status of what a name stands for, or for "" of everything. A maxLag of zero is the default.
func (s *Statuses) Get(ctx context.Context, name string, maxLag time.Duration) (Status, error) {
	return s.get(ctx, name, maxLag, func(other string) bool { return other == name })
}

// get also lists the governed chains in which a name is sought.
func (s *Statuses) get(ctx context.Context, name string, maxLag time.Duration, sought func(name string) bool) (Status, error) {
	report, err := s.health.Check(ctx, name, maxLag)
	status := Status{Problems: report.Problems, Archives: []ArchiveStatus{}, Jobs: report.Jobs}
	if err != nil {
		return status, err
	}
	stats, err := s.health.Sizes(ctx, report)
	if err != nil {
		return status, err
	}
	if name == "" {
		if status.Policies, err = s.policies(ctx, report, stats); err != nil {
			return status, err
		}
		report.Archives = unfolded(report, sought)
	}
	for _, a := range report.Archives {
		size, followed := stats[a.ID], report.Tables[a.ID]
		if a.Table != nil && followed.Problem == "" {
			size.Span, size.Rows, _ = s.store.Tables().Size(ctx, a) // a table that is locked or no longer fits has no size to show
		}
		one := ArchiveStatus{Name: a.Name, Kind: a.Kind(), Rows: size.Rows, Bytes: size.Bytes, Retention: a.RetentionText(), Unkept: a.Unkept(), Policy: a.Policy}
		if a.Table != nil {
			one.Table = &TableStatus{a.Table.String(), a.Table.FinalAfterText(), followed.Late, followed.Timeless}
		}
		if !size.Span.Empty() {
			one.First, one.Last = size.Span.From.Local(a.Zone), (size.Span.To - 1).Local(a.Zone)
		}
		if one.RetentionHolds, err = s.retention.Holds(ctx, a, false); err != nil {
			return status, err
		}
		if r, known := report.Rollups[a.ID]; known {
			one.RollupStatus = &RollupStatus{
				RollupDefinition: describeRollup(a, map[int64]rollup.Progress{a.ID: r.Progress}),
				LagSeconds:       r.Lag.Round(time.Millisecond).Seconds(), Pending: r.Pending, Held: r.Held, LastError: r.LastError,
			}
		}
		status.Archives = append(status.Archives, one)
	}
	return status, nil
}
