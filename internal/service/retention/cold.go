package retention

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/core/aggregate"
	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/plumbing/folder"
	"github.com/kalends/kalends/internal/service/retention/cold"
)

// record is an entity as it was before a cut. The cut's file has one for each, in its footer, and a restore goes back to it.
type record struct {
	Expired chrono.Set         `json:"expired,omitempty"`
	Anchors *aggregate.Anchors `json:"anchors,omitempty"`
}

// writeCold lists a new Parquet file and writes rows to it. A rollup's file holds its states.
func (s *Service) writeCold(ctx context.Context, a *schema.Archive, rows frame.Stream, earlier map[string]record, span chrono.Span) (*db.KalendsColdFile, error) {
	const stamp = "20060102T150405Z"
	id, err := s.q.NextColdFile(ctx)
	if err != nil {
		return nil, err
	}
	name := fmt.Sprintf("%s-%s--%s-%d.%d.parquet", url.QueryEscape(a.Name), span.From.UTC().Format(stamp), span.To.UTC().Format(stamp), a.ID, id)
	file := &db.KalendsColdFile{ID: id, Path: filepath.Join(a.ColdStorage, name), Spans: chrono.Set{chrono.Always}}
	if _, err := os.Lstat(file.Path); err == nil { // another installation's
		return nil, fault.Conflict.Errorf("cannot move the old rows of %q to %s: %w. Nothing was deleted", a.Name, file.Path, os.ErrExist)
	}
	if err := s.q.BeginColdFile(ctx, db.BeginColdFileParams{ArchiveID: a.ID, ID: id, Path: file.Path, RootIds: schema.IDs(a.Roots())}); err != nil {
		return nil, err
	}
	columns := a.Columns
	if a.Rollup != nil {
		columns = a.Rollup.Plan.Stored()
	}
	return file, cold.Write(file.Path, func() (cold.File[record], error) {
		return cold.File[record]{Columns: columns, Rows: rows, Records: earlier}, nil
	})
}

// Tidy removes the files whose rows were never deleted, as after a crash, and takes restored entities out of the others.
// So each row is in the archive or in one file.
func (s *Service) Tidy(ctx context.Context) error {
	files, err := s.q.ListUntidyColdFiles(ctx)
	for _, file := range files {
		err = errors.Join(err, s.takeOut(ctx, file, file.Retired))
	}
	return err
}

// takeOut writes a file again without some entities. It removes one that is abandoned, or has no others.
func (s *Service) takeOut(ctx context.Context, file db.KalendsColdFile, entities []string) (err error) {
	if err := folder.CheckKeeper(ctx, s.q); err != nil {
		return err
	}
	gone := file.Abandoned
	if !gone {
		gone, err = cold.Exclude[record](file.Path, entities)
	}
	if err != nil {
		return err
	} else if !gone {
		return s.q.MarkColdFileTidy(ctx, file.ArchiveID, file.ID, entities)
	}
	if err := folder.Remove(file.Path); err != nil {
		return fault.Conflict.Errorf("cannot remove %s: %w. The next run of retention tries again", file.Path, err)
	}
	return s.q.ForgetColdFile(ctx, file.ArchiveID, file.ID)
}
