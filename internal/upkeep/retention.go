package upkeep

import (
	"context"

	"github.com/kalends/kalends/internal/job"
	"github.com/kalends/kalends/internal/schema"
)

// expire applies every retention, sources first, since a rollup expires only where they have.
func (s *Service) expire(ctx context.Context, options job.Options) (report job.Report, err error) {
	// A retention that was raised a moment ago must count.
	snapshot, err := s.catalog.Reload(ctx)
	if err != nil {
		return report, err
	}
	err = each(snapshot.All(), func(a *schema.Archive) error {
		expired, err := s.retention.Expire(ctx, a.Name, options.DryRun)
		report.RowsWritten += expired.Rows
		rows, cut := counted(expired.Rows, "row"), expired.Cut.Format(a.Zone)
		switch {
		case expired.Rows == 0:
		case options.DryRun:
			report.Addf("%s: would delete %s from before %s.", a.Name, rows, cut)
		case len(expired.Files) > 0:
			report.Addf("%s: moved %s from before %s into %s in %s.", a.Name, rows, cut, counted(int64(len(expired.Files)), "file"), a.ColdStorage)
		default:
			report.Addf("%s: deleted %s from before %s.", a.Name, rows, cut)
		}
		for _, hold := range expired.Holds {
			report.Addf("%s keeps older rows: %s.", a.Name, hold)
		}
		return err
	})
	return report, err
}
