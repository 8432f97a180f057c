package maintenance

import (
	"cmp"
	"context"
	"errors"

	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/job"
	"github.com/kalends/kalends/internal/core/phrase"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/plumbing/folder"
	"github.com/kalends/kalends/internal/service/retention"
)

// horizons names the lease that expiry, restore and erase share.
const horizons job.Name = "expiry, restore or erase"

// expire applies every retention, sources first. It also finishes what a crash has left of an erasure or a restore.
func (s *Service) expire(ctx context.Context, options job.Options) (report job.Report, err error) {
	if options.DryRun {
		return s.expireAll(ctx, options)
	}
	err = s.runs.Exclusively(ctx, horizons, func(ctx context.Context) error {
		erasing := s.retention.FinishErasures(ctx)
		report, err = s.expireAll(ctx, options)
		return errors.Join(err, erasing, s.retention.Tidy(ctx))
	})
	return report, err
}

func (s *Service) expireAll(ctx context.Context, options job.Options) (report job.Report, err error) {
	// A retention that was raised a moment ago must count.
	snapshot, err := s.catalog.Reload(ctx)
	if err != nil {
		return report, err
	}
	err = each(snapshot.All(), func(a *schema.Archive) error {
		expired, err := s.retention.Expire(ctx, a.Name, options)
		report.RowsWritten += expired.Rows
		rows, cut := phrase.Count(expired.Rows, "row"), expired.Cut.Format(a.Zone)
		switch {
		case expired.Rows == 0:
		case options.DryRun:
			report.Addf("%s: would delete %s from before %s.", a.Name, rows, cut)
		case len(expired.Files) > 0:
			report.Addf("%s: moved %s from before %s into %s in %s.", a.Name, rows, cut, phrase.Count(int64(len(expired.Files)), "file"), a.ColdStorage)
		default:
			report.Addf("%s: deleted %s from before %s.", a.Name, rows, cut)
		}
		holds, failure := s.retention.Holds(ctx, a, options.DryRun)
		for _, hold := range holds {
			report.Addf("%s keeps older rows: %s.", a.Name, hold)
		}
		return cmp.Or(err, failure)
	})
	return report, err
}

// Restore brings rows back from cold storage, and then takes them out of the files.
func (s *Service) Restore(ctx context.Context, name string, span chrono.Span, progress retention.Progress) (restored retention.Restored, untidy, err error) {
	err = s.runs.Exclusively(ctx, horizons, func(ctx context.Context) error {
		if _, err := s.catalog.Reload(ctx); err != nil {
			return err
		}
		if restored, err = s.retention.Restore(ctx, name, span, progress); err == nil {
			untidy = s.retention.Tidy(ctx)
		}
		return err
	})
	return restored, untidy, err
}

// Erase carries out an erasure.
func (s *Service) Erase(ctx context.Context, id int64, progress retention.Progress) error {
	return s.runs.Exclusively(ctx, horizons, func(ctx context.Context) error { return s.retention.Erase(ctx, id, progress) })
}

// AdoptFolders lets a copy of a database change the files of cold storage and of datapoints.
func (s *Service) AdoptFolders(ctx context.Context) error { return folder.Adopt(ctx, s.queries) }
