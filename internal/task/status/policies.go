package status

import (
	"context"
	"time"

	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/service/archive"
	"github.com/kalends/kalends/internal/task/health"
)

// PolicyStatus sums up what a policy governs.
type PolicyStatus struct {
	Match      string   `json:"match"`
	Archives   int      `json:"archives"`
	Rollups    int      `json:"rollups"`
	Rows       int64    `json:"rows" doc:"Of its archives."`
	Bytes      int64    `json:"bytes" doc:"Of its archives and rollups."`
	LagSeconds float64  `json:"lag_seconds" doc:"The longest of its rollups."`
	Pending    int64    `json:"pending_changes"`
	Ungoverned []string `json:"ungoverned,omitempty" doc:"The archives that it matches and does not govern. Applying it again says why, or asks for consent."`
}

// Lag is LagSeconds as a duration.
func (p PolicyStatus) Lag() time.Duration { return time.Duration(p.LagSeconds * float64(time.Second)) }

func (s *Statuses) policies(ctx context.Context, report health.Report, stats map[int64]archive.Stats) ([]PolicyStatus, error) {
	policies, err := s.catalog.Policies(ctx)
	if err != nil {
		return nil, err
	}
	list, byName := make([]PolicyStatus, len(policies)), map[string]*PolicyStatus{}
	governed := report.Governed()
	for i, p := range policies {
		sum := governed[p.Name()]
		list[i] = PolicyStatus{Match: p.Name(), Rollups: sum.Rollups, Pending: sum.Pending, LagSeconds: sum.Lag.Round(time.Millisecond).Seconds()}
		byName[p.Name()] = &list[i]
	}
	for _, a := range report.Archives {
		sum := byName[a.Policy]
		if sum == nil {
			if p := policies.For(a.Name); p != nil && a.Origin.Governable() {
				byName[p.Name()].Ungoverned = append(byName[p.Name()].Ungoverned, a.Name)
			}
			continue
		}
		if sum.Bytes += stats[a.ID].Bytes; a.Rollup == nil {
			sum.Archives++
			sum.Rows += stats[a.ID].Rows
		}
	}
	return list, nil
}

// unfolded leaves out the chains that a policy's line stands for: those that are governed
// throughout, are not among the first problems, and have no name that is sought.
func unfolded(report health.Report, sought func(name string) bool) (listed []*schema.Archive) {
	troubled := map[string]bool{}
	for _, problem := range report.Problems[:min(len(report.Problems), health.Listed)] {
		troubled[problem.Name] = true
	}
	shown := map[*schema.Archive]bool{}
	for _, a := range report.Archives {
		if a.Policy == "" || troubled[a.Name] || sought(a.Name) {
			for _, root := range a.Roots() {
				shown[root] = true
			}
		}
	}
	for _, a := range report.Archives {
		if shown[a] || a.Rollup != nil && shown[a.Rollup.Sources[0].Archive] {
			shown[a], listed = true, append(listed, a)
		}
	}
	return listed
}
