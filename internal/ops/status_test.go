package ops

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kalends/kalends/internal/job"
	"github.com/kalends/kalends/internal/schema"
)

func TestWhichRollupsAreProblems(t *testing.T) {
	for _, test := range []struct {
		state     schema.State
		lag       time.Duration
		lastError string
		cause     string
	}{
		{schema.Active, DefaultMaxLag, "", ""},
		{schema.Active, time.Hour, "", "is overdue: due work has waited 1h0m0s"},
		{schema.Active, time.Hour, "no space", "failed in its last pass: no space"},
		{schema.Failed, 0, "no space", "has failed: no space"},
		{schema.Disabled, time.Hour, "no space", ""},
		{schema.Created, time.Hour, "", ""},
	} {
		status := ArchiveStatus{RollupStatus: &RollupStatus{LagSeconds: test.lag.Seconds(), LastError: test.lastError}}
		status.State = test.state
		problem, found := status.problem(DefaultMaxLag)
		assert.Equal(t, test.cause != "", found, test)
		assert.Equal(t, test.cause, problem.Cause, test)
	}
}

func TestWhichJobsAreProblems(t *testing.T) {
	limit := time.Date(2024, 3, 1, 12, 0, 0, 0, time.UTC)
	missed := func(at time.Time) Job { return Job{Pipeline: job.Retention, Missed: []time.Time{at}} }
	for _, test := range []struct {
		status JobStatus
		cause  string
	}{
		{JobStatus{}, ""},
		{JobStatus{Job: missed(limit.Add(time.Minute))}, ""},
		{JobStatus{Job: missed(limit.Add(-time.Hour))}, "is overdue: it did not run at 2024-03-01T11:00:00Z"},
		{JobStatus{Job: missed(limit.Add(-time.Hour)), Running: true}, ""},
		{JobStatus{LastError: "no marker", Running: true}, "failed in its last run: no marker"},
	} {
		problem, found := test.status.problem(limit)
		assert.Equal(t, test.cause != "", found, test)
		assert.Equal(t, test.cause, problem.Cause, test)
	}
}
