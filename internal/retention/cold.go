package retention

import (
	"context"
	"fmt"
	"hash/maphash"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/export"
	"github.com/kalends/kalends/internal/fault"
	"github.com/kalends/kalends/internal/frame"
	"github.com/kalends/kalends/internal/ingest/parquetfile"
	"github.com/kalends/kalends/internal/marked"
	"github.com/kalends/kalends/internal/schema"
)

// writeCold writes a region's rows to a new Parquet file, syncs it, and reads it back. A rollup's file holds its states.
func (s *Service) writeCold(ctx context.Context, w *watch, region frame.Region, span chrono.Span) (string, error) {
	const stamp = "20060102T150405Z"
	a := w.archive
	name := fmt.Sprintf("%s-%s--%s-%d.%d.parquet", url.QueryEscape(a.Name), span.From.UTC().Format(stamp), span.To.UTC().Format(stamp), a.ID, w.since)
	path := filepath.Join(a.ColdStorage, name)
	failure := func(cause error) error {
		return fault.Conflict.Errorf("cannot move the old rows of %q to %s: %w. Nothing was deleted", a.Name, path, cause)
	}
	if _, err := os.Lstat(path); err == nil {
		return "", failure(os.ErrExist) // another installation's
	}
	if err := s.q.BeginColdFile(ctx, a.ID, w.since, path); err != nil {
		return "", err
	}
	columns := a.Columns
	if a.Rollup != nil {
		columns = a.Rollup.Plan.Stored()
	}
	seed := maphash.MakeSeed()
	written, read := digest{seed: seed}, digest{seed: seed}
	err := marked.WriteFile(path, func(file io.Writer) error {
		writer, err := export.New(export.Parquet, file, columns, time.UTC)
		if err != nil {
			return err
		}
		return export.Copy(writer, frame.Transform(s.store.Scan(ctx, a, region, nil), written.add))
	}, failure)
	if err != nil {
		return "", err
	}
	if err := marked.SyncName(path); err != nil {
		return "", failure(err)
	}
	for f, err := range coldRows(path) {
		if err != nil {
			return "", failure(err)
		}
		read.add(f)
	}
	if read != written {
		return "", failure(fault.Damaged.Errorf("the file does not read back as it was written"))
	}
	return path, nil
}

// removeAbandoned removes the files whose rows were never deleted, as after a crash, so that no row is in two files.
func (s *Service) removeAbandoned(ctx context.Context, a *schema.Archive) error {
	files, err := s.q.ListAbandonedColdFiles(ctx, a.ID)
	if err != nil {
		return err
	}
	for _, file := range files {
		// One that cannot be removed now stays listed for the next run.
		if marked.Remove(file.Path) != nil {
			continue
		}
		if err := s.q.ForgetColdFile(ctx, a.ID, file.CommitNo); err != nil {
			return err
		}
	}
	return nil
}

func coldRows(path string) frame.Stream {
	return func(yield func(*frame.Frame, error) bool) {
		file, err := os.Open(path)
		if err != nil {
			yield(nil, fault.Conflict.Errorf("cold storage: %w. Put the file back there, on the machine that serves the API", err))
			return
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			yield(nil, err)
			return
		}
		parquetfile.Rows(file, info.Size())(yield)
	}
}

// digest sums up rows, however they are cut into frames.
type digest struct {
	seed      maphash.Seed
	rows, sum uint64
}

func (d *digest) add(f *frame.Frame) *frame.Frame {
	type cell struct {
		place      uint64
		time, word int64
		kind       frame.Cell
	}
	d.rows += uint64(f.Len())
	for e, entity := range f.Entities {
		from, to := f.Rows(e)
		for c := range f.Columns {
			column := &f.Columns[c]
			place := maphash.String(d.seed, entity+"\x00"+column.Name)
			for row := from; row < to; row++ {
				value := cell{place: place, time: int64(f.Times[row]), kind: column.Cell(row)}
				switch {
				case value.kind == frame.Absent:
					continue
				case value.kind == frame.Gap:
				case column.Type == frame.Text:
					value.word = int64(maphash.String(d.seed, column.Text(row)))
				default:
					value.word = column.Words[row]
				}
				d.sum += maphash.Comparable(d.seed, value)
			}
		}
	}
	return f
}
