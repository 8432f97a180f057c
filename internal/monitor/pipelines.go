package monitor

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kalends/kalends/internal/calendar"
	"github.com/kalends/kalends/internal/catalog"
	"github.com/kalends/kalends/internal/rollup"
	"github.com/kalends/kalends/internal/schema"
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
	// Prometheus keeps the label job for itself.
	jobSuccess = prometheus.NewDesc("kalends_job_last_success_timestamp_seconds",
		"When a job's last successful run began; 0 if every run has failed.", []string{"name"}, nil)
)

// pipelines reads the state of rollups and jobs from the database at each scrape, so all servers agree.
type pipelines struct {
	definitions *catalog.Catalog
	rollups     *rollup.Service
	runs        *calendar.Runs
}

// WatchPipelines adds the metrics of rollups and jobs.
func WatchPipelines(metrics *Metrics, definitions *catalog.Catalog, rollups *rollup.Service, runs *calendar.Runs) error {
	return metrics.Register(pipelines{definitions, rollups, runs})
}

func (pipelines) Describe(out chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{rollupLag, rollupFailed, rollupPending, jobSuccess} {
		out <- description
	}
}

func (p pipelines) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), collectTimeout)
	defer cancel()
	gauge := func(description *prometheus.Desc, name string, value float64) {
		out <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, value, name)
	}
	snapshot, snapshotErr := p.definitions.Snapshot(ctx)
	progress, progressErr := p.rollups.Progress(ctx)
	jobs, jobsErr := p.runs.Jobs(ctx)
	if err := errors.Join(snapshotErr, progressErr, jobsErr); err != nil {
		out <- prometheus.NewInvalidMetric(rollupLag, err)
		return
	}
	for _, a := range snapshot.All() {
		if a.Rollup == nil {
			continue
		}
		var failed float64
		switch a.Rollup.State {
		case schema.Failed:
			failed = 1
		case schema.Active:
			gauge(rollupLag, a.Name, progress[a.ID].Lag.Seconds())
		}
		gauge(rollupFailed, a.Name, failed)
		gauge(rollupPending, a.Name, float64(progress[a.ID].Pending))
	}
	for name, times := range jobs {
		gauge(jobSuccess, string(name), float64(max(0, times.LastSuccess))/1e6)
	}
}
