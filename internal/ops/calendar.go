package ops

import (
	"context"
	"time"

	"github.com/kalends/kalends/internal/calendar"
	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/job"
)

const (
	nextFirings   = 3
	missedFirings = 20
	// firingGrace is how late a run may start before its firing counts as missed.
	firingGrace = time.Minute
)

// Calendars shows what is done. It reads PostgreSQL alone, so it answers while Temporal is down.
type Calendars struct {
	calendar *calendar.Calendar
	runs     *calendar.Runs
	jobs     job.Set
	clock    chrono.Clock
}

// NewCalendars returns the use cases behind kalends calendar and the pages.
func NewCalendars(calendar *calendar.Calendar, runs *calendar.Runs, jobs job.Set, clock chrono.Clock) *Calendars {
	return &Calendars{calendar: calendar, runs: runs, jobs: jobs, clock: clock}
}

// Sheet returns the state of all of a pipeline's partitions, from which any page, year or strip is cut.
func (c *Calendars) Sheet(ctx context.Context, pipeline string, view calendar.View) (*calendar.Sheet, error) {
	p, err := c.calendar.Pipeline(ctx, pipeline)
	if err != nil {
		return nil, err
	}
	return c.calendar.Sheet(ctx, p, view)
}

// Job is a scheduled job, and how its schedule has been kept.
type Job struct {
	Pipeline    job.Name    `json:"pipeline"`
	Scheduled   bool        `json:"scheduled" doc:"False while nothing configures the job."`
	LastRun     *time.Time  `json:"last_run"`
	LastSuccess *time.Time  `json:"last_success"`
	Next        []time.Time `json:"next"`
	Missed      []time.Time `json:"missed" doc:"The first firings since the last run began that started none."`
}

// Jobs returns every job.
func (c *Calendars) Jobs(ctx context.Context) ([]Job, error) {
	times, err := c.runs.Jobs(ctx)
	if err != nil {
		return nil, err
	}
	now := c.clock()
	jobs := make([]Job, len(c.jobs))
	for i, j := range c.jobs {
		schedule, err := j.Schedule(ctx)
		if err != nil {
			return nil, err
		}
		shown := Job{Pipeline: j.Name, Scheduled: schedule != nil, Next: []time.Time{}, Missed: []time.Time{}}
		zone := time.UTC
		last, ran := times[j.Name]
		if schedule != nil {
			zone = schedule.Location()
			shown.Next = firings(schedule, chrono.Since(now), nextFirings)
			if ran {
				shown.Missed = firings(schedule, chrono.Span{From: last.LastRun, To: now.Add(-firingGrace)}, missedFirings)
			}
		}
		if ran {
			shown.LastRun, shown.LastSuccess = Local(last.LastRun, zone), Local(last.LastSuccess, zone)
		}
		jobs[i] = shown
	}
	return jobs, nil
}

func firings(schedule *job.Schedule, span chrono.Span, limit int) []time.Time {
	times := []time.Time{}
	for t := schedule.Next(span.From); t < span.To && len(times) < limit; t = schedule.Next(t) {
		times = append(times, t.In(schedule.Location()))
	}
	return times
}
