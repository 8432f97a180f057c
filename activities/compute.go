package activities

import (
	"context"
	"errors"

	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/job"
	"github.com/kalends/kalends/internal/service/calendar"
	"github.com/kalends/kalends/internal/service/rollup"
)

// salvageTries bounds the search for the partitions that damage has spoilt. One in sixty years of hours takes 40.
const salvageTries = 256

// Computation is a span of a rollup, computed for a run.
type Computation struct {
	Run      string      `json:"run"` // its workflow's id
	Rollup   string      `json:"rollup"`
	Span     chrono.Span `json:"span"`
	Force    bool        `json:"force,omitempty"`
	Backfill bool        `json:"backfill,omitempty"`
}

// ComputeBuckets reads a span's source rows, aggregates them and stores the result.
// If it fails for good, the run is through with all of the span that it could do.
func (r *Rollups) ComputeBuckets(ctx context.Context, c Computation) (did job.Report, err error) {
	err = attempt(ctx, r.runs, c.Run, func() error {
		if did, err = r.compute(ctx, c, c.Span); fault.Lasting(err) {
			if stopped := r.salvage(ctx, c, err); stopped != nil && !fault.Lasting(stopped) {
				return stopped
			}
		}
		return err
	})
	return did, err
}

func (r *Rollups) compute(ctx context.Context, c Computation, span chrono.Span) (job.Report, error) {
	defer r.rollups.Ring()
	result, err := r.rollups.Compute(ctx, c.Rollup, span, rollup.ComputeOptions{Force: c.Force, Backfill: c.Backfill})
	if err != nil {
		return job.Report{}, err
	}
	did, through := reportOf(result), chrono.Set{span}
	if c.Backfill && !result.Blocked.Empty() { // the run's next batch sees to it, as far as the rollup has buckets there
		covered, err := r.rollups.Coverage(ctx, c.Rollup)
		if err != nil {
			return did, err
		}
		through = through.Subtract(result.Blocked.Clip(covered.Active))
	}
	return did, r.runs.Advance(ctx, c.Run, through, did)
}

func reportOf(result rollup.Result) job.Report {
	did := job.Report{RowsRead: result.RowsRead, RowsWritten: result.RowsWritten}
	if result.Kept > 0 {
		did.Addf("Some buckets were kept as they are, because their source has expired there or they are frozen.")
	}
	return did
}

// salvage lets a partition fail alone. It ticks off what is done in a span that has failed
// and, since a span commits whole or not at all, halves the rest around damaged data.
// Each part that is left fails with its own error.
func (r *Rollups) salvage(ctx context.Context, c Computation, cause error) error {
	a, err := r.catalog.Rollup(ctx, c.Rollup)
	if err != nil {
		return err
	}
	spoilt := []chrono.Set{{c.Span}}
	if !c.Force {
		covered, err := r.rollups.Coverage(ctx, c.Rollup)
		if err != nil {
			return err
		}
		if spoilt[0] = spoilt[0].Subtract(covered.Done); spoilt[0].Empty() {
			return nil // the failure needs some time to be recorded against
		}
		if err := r.runs.Advance(ctx, c.Run, covered.Done.Clip(c.Span), job.Report{}); err != nil {
			return err
		}
	}
	if !errors.Is(cause, fault.Damaged) {
		return nil
	}
	causes := []error{cause}
	for tries := 0; len(spoilt) > 0; spoilt, causes = spoilt[1:], causes[1:] {
		parts := halves(spoilt[0], calendar.PipelineOf(a))
		if tries += len(parts); parts == nil || tries > salvageTries {
			parts, err = nil, r.runs.Fail(ctx, c.Run, spoilt[0], causes[0].Error())
		}
		for i := 0; err == nil && i < len(parts); i++ {
			if _, err = r.compute(ctx, c, parts[i].Hull()); errors.Is(err, fault.Damaged) {
				spoilt, causes, err = append(spoilt, parts[i]), append(causes, err), nil
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// halves cuts a set in two between partitions and between buckets. It returns nil if it cannot.
func halves(set chrono.Set, p calendar.Pipeline) []chrono.Set {
	cells, buckets, hull := p.Partitions.Grid(), p.Rollup.Rollup.Grid, set.Hull()
	middle := hull.From + (hull.To-hull.From)/2
	for _, cut := range []chrono.Time{buckets.Floor(cells.Floor(middle)), buckets.Ceil(cells.Ceil(middle))} {
		if hull.From < cut && cut < hull.To {
			return []chrono.Set{set.Clip(chrono.Before(cut)), set.Clip(chrono.Since(cut))}
		}
	}
	return nil
}
