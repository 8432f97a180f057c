// Package app assembles the processes, with fx: serve, worker, migrate and dev.
package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/dig"
	"go.uber.org/fx"

	"github.com/kalends/kalends/activities"
	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/face/access"
	"github.com/kalends/kalends/internal/face/admission"
	"github.com/kalends/kalends/internal/plumbing/postgres"
)

// stopTimeout is within the 30 s that container runtimes commonly allow.
const stopTimeout = 28 * time.Second

// Settings are what a process is told by its flags and environment.
type Settings struct {
	DatabaseURL string
	RedisURL    string
	Temporal    Temporal
	HTTP        HTTP
}

// HTTP says where a process listens and whom it serves.
type HTTP struct {
	Listen          string
	TLSCert, TLSKey string
	Tokens          access.Tokens
	Limits          admission.Limits
}

// Serve runs the API and the pages, and a worker if asked, until ctx ends.
func Serve(ctx context.Context, settings Settings, withWorker bool, log *slog.Logger) error {
	listener, err := listen(ctx, settings.HTTP)
	if err != nil {
		return err
	}
	defer listener.Close()
	return run(ctx, settings, log, server(listener, withWorker), func() error {
		log.InfoContext(ctx, "serving", "url", listener.url, "worker", withWorker, "task_queue", settings.Temporal.TaskQueue)
		<-ctx.Done()
		return nil
	})
}

// Work runs a worker until ctx ends. Given an address, it serves its probes and metrics there.
func Work(ctx context.Context, settings Settings, log *slog.Logger) error {
	parts := working
	if settings.HTTP.Listen != "" {
		listener, err := listen(ctx, settings.HTTP)
		if err != nil {
			return err
		}
		defer listener.Close()
		parts = fx.Options(working, serving(listener, temporalVital))
		log.InfoContext(ctx, "serving probes and metrics", "url", listener.url)
	}
	return run(ctx, settings, log, parts, func() error {
		log.InfoContext(ctx, "working", "task_queue", settings.Temporal.TaskQueue)
		<-ctx.Done()
		return nil
	})
}

// Migrate brings a database up to date.
func Migrate(ctx context.Context, databaseURL string) error {
	pool, err := openDatabase(ctx, databaseURL)
	if err == nil {
		pool.Close()
	}
	return err
}

func openDatabase(ctx context.Context, url string) (*pgxpool.Pool, error) {
	pool, err := postgres.Open(ctx, url)
	if err != nil {
		return nil, fmt.Errorf("%w\nCheck KALENDS_DATABASE_URL", err)
	}
	if err := postgres.Migrate(ctx, pool); err != nil {
		pool.Close()
		return nil, err
	}
	return pool, nil
}

// run starts the services and parts, and stops them when while returns.
func run(ctx context.Context, settings Settings, log *slog.Logger, parts fx.Option, while func() error) error {
	boundGrowth()
	pool, err := openDatabase(ctx, settings.DatabaseURL)
	if err != nil {
		return err
	}
	installation, err := db.New(pool).GetInstallationID(ctx)
	if err != nil {
		pool.Close()
		return fmt.Errorf("read the installation's id: %w", err)
	}
	process := fx.New(
		fx.NopLogger,
		fx.Supply(settings, settings.Temporal, log, pool, activities.Installation(installation), chrono.Clock(chrono.Now)),
		fx.Invoke(func(lifecycle fx.Lifecycle) { lifecycle.Append(fx.StopHook(pool.Close)) }),
		services,
		parts,
	)
	if err := process.Err(); err != nil {
		pool.Close()
		return dig.RootCause(err)
	}
	if err := process.Start(ctx); err != nil {
		return err
	}
	go postgres.EndStalls(ctx, pool, postgres.StallLimit, log)
	err = while()
	log.InfoContext(ctx, "stopping")
	stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
	defer cancel()
	return errors.Join(err, process.Stop(stopping))
}
