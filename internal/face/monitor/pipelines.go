package monitor

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/task/health"
)

// collectTimeout is within the 10 s that Prometheus allows a scrape by default.
const collectTimeout = 8 * time.Second

var (
	rollupLag = prometheus.NewDesc("kalends_rollup_lag_seconds",
		"How long an active rollup's oldest due change has waited.", []string{"rollup"}, nil)
	rollupFailed = prometheus.NewDesc("kalends_rollup_failed",
		"1 if a rollup is in the state failed.", []string{"rollup"}, nil)
	rollupPending = prometheus.NewDesc("kalends_rollup_pending_changes",
		"Changes to due buckets that a rollup has yet to take in.", []string{"rollup"}, nil)
	policyLag     = prometheus.NewDesc("kalends_policy_lag_seconds", "The longest lag of the rollups that a policy governs.", []string{"policy"}, nil)
	policyFailed  = prometheus.NewDesc("kalends_policy_rollups_failed", "How many of them are in the state failed.", []string{"policy"}, nil)
	policyPending = prometheus.NewDesc("kalends_policy_pending_changes", "Changes to due buckets that they have yet to take in.", []string{"policy"}, nil)
	// Prometheus keeps the label job for itself.
	jobSuccess = prometheus.NewDesc("kalends_job_last_success_timestamp_seconds",
		"When a job's last successful run began; 0 if every run has failed.", []string{"name"}, nil)
	problem = prometheus.NewDesc("kalends_problem",
		"1 for each rollup, job or definition that needs a person, as kalends status lists them.", []string{"name"}, nil)
	problems = prometheus.NewDesc("kalends_problems", "How many of those there are.", nil, nil)
)

// pipelines reads the database at each scrape, so every server reports the same.
type pipelines struct{ health *health.Service }

// WatchPipelines adds the metrics of rollups and jobs.
func WatchPipelines(metrics *Metrics, health *health.Service) error {
	return metrics.Register(pipelines{health})
}

func (pipelines) Describe(out chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{rollupLag, rollupFailed, rollupPending, policyLag, policyFailed, policyPending, jobSuccess, problem, problems} {
		out <- description
	}
}

func (p pipelines) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), collectTimeout)
	defer cancel()
	gauge := func(description *prometheus.Desc, value float64, name ...string) {
		out <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, value, name...)
	}
	report, err := p.health.Check(ctx, "", 0)
	if err != nil {
		out <- prometheus.NewInvalidMetric(rollupLag, err)
		return
	}
	gauge(problems, float64(len(report.Problems)))
	governed := map[string]bool{}
	for _, a := range report.Archives {
		if governed[a.Name] = a.Policy != ""; a.Rollup == nil || a.Policy != "" {
			continue
		}
		var failed float64
		switch a.Rollup.State {
		case schema.Failed:
			failed = 1
		case schema.Active:
			gauge(rollupLag, report.Rollups[a.ID].Lag.Seconds(), a.Name)
		}
		gauge(rollupFailed, failed, a.Name)
		gauge(rollupPending, float64(report.Rollups[a.ID].Pending), a.Name)
	}
	for i, found := range report.Problems {
		if i < health.Listed || !governed[found.Name] {
			gauge(problem, 1, found.Name)
		}
	}
	for policy, sum := range report.Governed() {
		gauge(policyLag, sum.Lag.Seconds(), policy)
		gauge(policyFailed, float64(sum.Failed), policy)
		gauge(policyPending, float64(sum.Pending), policy)
	}
	for _, j := range report.Jobs {
		if j.LastSuccess != nil {
			gauge(jobSuccess, float64(j.LastSuccess.UnixMicro())/1e6, string(j.Pipeline))
		} else if j.LastRun != nil {
			gauge(jobSuccess, 0, string(j.Pipeline))
		}
	}
}
