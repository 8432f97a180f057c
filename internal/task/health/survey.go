package health

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/service/archive"
	"github.com/kalends/kalends/internal/service/rollup"
)

// Measuring thousands of archives and rollups takes as long as reading all their changes and the entries of all their
// segments. So once policies govern that many, a server does it in the background, and answers from the last time.
const (
	manyGoverned = 500
	// Between two surveys lies surveyPause, or surveyRest times as long as the last one took.
	surveyPause, surveyRest = 15 * time.Second, 30
)

// survey is the figures of what the policies govern.
type survey struct {
	progress map[int64]rollup.Progress
	sizes    map[int64]archive.Stats
	// expires is when the next one is long overdue.
	expires chrono.Time
}

// Run repeats the survey until ctx ends. One that fails leaves the requests to measure for themselves, and to report the error.
func (s *Service) Run(ctx context.Context) {
	for ctx.Err() == nil {
		pause, _ := s.Survey(ctx)
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// Survey measures what the policies govern, if that is much, and returns the time until the next survey.
func (s *Service) Survey(ctx context.Context) (pause time.Duration, err error) {
	var next *survey
	defer func() { s.surveyed.Store(next) }()
	snapshot, err := s.catalog.Snapshot(ctx)
	if err != nil {
		return surveyPause, err
	}
	ids := schema.IDs(slices.DeleteFunc(slices.Clone(snapshot.All()), func(a *schema.Archive) bool { return a.Policy == "" }))
	if len(ids) < manyGoverned {
		return surveyPause / 5, nil
	}
	began := s.clock()
	progress, err := s.rollups.Progress(ctx, ids...)
	sizes, failure := s.store.Stats(ctx, ids...)
	if err := cmp.Or(err, failure); err != nil {
		return surveyPause, err
	}
	pause = max(surveyPause, surveyRest*s.clock().Sub(began))
	next = &survey{progress, sizes, s.clock().Add(2 * pause)}
	return pause, nil
}

// Sizes returns, by id, those of a report's archives and rollups.
func (s *Service) Sizes(ctx context.Context, report Report) (map[int64]archive.Stats, error) {
	return measure(ctx, report, report.survey.sizes, s.store.Stats)
}

// lastSurvey returns one without figures unless the last still counts.
func (s *Service) lastSurvey() survey {
	if last := s.surveyed.Load(); last != nil && s.clock() < last.expires {
		return *last
	}
	return survey{}
}

// measure reads a figure of a report's archives and rollups, but not of the governed ones if they have been surveyed.
func measure[T any](ctx context.Context, report Report, surveyed map[int64]T, read func(context.Context, ...int64) (map[int64]T, error)) (map[int64]T, error) {
	var ids []int64
	for _, a := range report.Archives {
		if surveyed == nil || a.Policy == "" {
			ids = append(ids, a.ID)
		}
	}
	if ids == nil {
		return surveyed, nil
	}
	figures, err := read(ctx, ids...)
	if surveyed == nil {
		return figures, err
	}
	all := maps.Clone(surveyed)
	maps.Copy(all, figures)
	return all, err
}
