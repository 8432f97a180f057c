package app

import (
	"go.uber.org/fx"

	"github.com/kalends/kalends/internal/face/api"
	"github.com/kalends/kalends/internal/face/monitor"
	"github.com/kalends/kalends/internal/face/web"
	"github.com/kalends/kalends/internal/service/archive"
	"github.com/kalends/kalends/internal/service/history"
	"github.com/kalends/kalends/internal/service/query"
	"github.com/kalends/kalends/internal/service/retention"
	"github.com/kalends/kalends/internal/service/rollup"
	"github.com/kalends/kalends/internal/task/catchup"
	"github.com/kalends/kalends/internal/task/chart"
	"github.com/kalends/kalends/internal/task/control"
	"github.com/kalends/kalends/internal/task/detail"
	"github.com/kalends/kalends/internal/task/directory"
	"github.com/kalends/kalends/internal/task/health"
	"github.com/kalends/kalends/internal/task/intake"
	"github.com/kalends/kalends/internal/task/status"
	"github.com/kalends/kalends/internal/task/suggest"
	"github.com/kalends/kalends/worker"
)

// services are in every process.
var services = fx.Options(
	fx.Provide(
		Temporal.options,
		Temporal.settings,
		newTemporalClient,
		newCatalog,
		archive.New,
		rollup.New,
		retention.New,
		history.New,
	),
	worker.Base,
)

// working polls Temporal for work.
var working = worker.Module

// routes are the API and the pages.
var routes = fx.Options(
	fx.Provide(
		query.New,
		health.New,
		suggest.New,
		status.NewStatuses,
		status.NewDefinitions,
		intake.NewDeleter,
		intake.NewExchanges,
		intake.NewLabeller,
		control.NewHorizons,
		intake.NewImports,
		intake.NewPoints,
		control.NewMarkers,
		catchup.NewSyncs,
		control.NewRuns,
		control.NewBackfills,
		control.NewPulse,
		status.NewOverviews,
		detail.New,
		directory.New,
		chart.NewCharts,
		web.New,
	),
	fx.Invoke(
		api.MountConfigs,
		api.MountTables,
		api.MountQuery,
		api.MountStatus,
		api.MountDefinitions,
		api.MountDeleter,
		api.MountCounters,
		api.MountLabeller,
		api.MountHorizons,
		api.MountChecker,
		api.MountImports,
		api.MountPoints,
		api.MountDP3,
		api.MountHistory,
		api.MountSyncs,
		api.MountRuns,
		api.MountPulse,
		api.MountCalendars,
		api.MountCharts,
		web.Mount,
		func(lifecycle fx.Lifecycle, health *health.Service) { worker.KeepRunning(lifecycle, health.Run) },
	),
)

// server is a process that answers users. Its listener comes last, so that it stops first.
func server(listener *listener, withWorker bool) fx.Option {
	parts := []fx.Option{routes, worker.Schedules}
	if withWorker {
		parts = append(parts, working)
	}
	return fx.Options(append(parts, fx.Invoke(monitor.WatchPipelines), serving(listener, temporalOptional))...)
}
