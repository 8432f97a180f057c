package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/job"
	"github.com/kalends/kalends/internal/core/phrase"
	"github.com/kalends/kalends/internal/plumbing/folder"
)

// One archive file is closed at whichever of these it reaches first.
const (
	fileDatapoints = 500_000
	fileChunks     = 50_000
)

// archivation moves the datapoints from before a cut out of the raw log. Each file takes two transactions.
// The first records the file's name and chunks. The second writes the file unless it is there already,
// and deletes the datapoints with that record. So a crash anywhere leaves work that can only be finished one way.
type archivation struct {
	*run
	dir string // empty to delete without a file
	cut chrono.Time
	// last keeps the run from chasing old datapoints that arrive while it works.
	last int64
	// counted is the chunk that a dry run has got to, as it leaves them where they are.
	counted int64
}

func (r *run) archive(ctx context.Context) (err error) {
	settings := r.config.Jobs[job.Archivation]
	if settings == nil {
		r.Addf("Nothing to do: history_manager is not configured, so no raw datapoint is too old.")
		return nil
	}
	a := &archivation{run: r, dir: settings.ArchiveDir, cut: settings.OlderThan.Before(r.clock())}
	if a.dir != "" {
		if err := cmp.Or(folder.CheckKeeper(ctx, r.queries), folder.Check(a.dir)); err != nil {
			return err
		}
	}
	if a.last, err = r.queries.RawLogEnd(ctx); err != nil {
		return err
	}
	files, err := a.moveAll(ctx)
	switch moved := phrase.Count(r.RowsWritten, "raw datapoint"); {
	case r.RowsWritten == 0:
	case a.dir == "":
		r.say(r.did("deleted", "delete"), "%s older than %s, with no copy", moved, settings.OlderThan)
	default:
		r.say(r.did("moved", "move"), "%s older than %s into %s in %s", moved, settings.OlderThan, phrase.Count(files, "file"), a.dir)
	}
	r.RowsRead = r.RowsWritten
	return err
}

func (a *archivation) moveAll(ctx context.Context) (files int64, err error) {
	for more := true; more; {
		var moved int64
		if !a.dry {
			if moved, err = a.finishFile(ctx); err != nil {
				return files, err
			}
		}
		if moved == 0 {
			err = a.inTask(ctx, archivationTask, func(q *db.Queries) (err error) {
				more, moved, err = a.beginFile(ctx, q)
				return err
			})
			if err != nil {
				return files, err
			}
		}
		if moved > 0 {
			files, a.RowsWritten = files+1, a.RowsWritten+moved
		}
	}
	return files, nil
}

// beginFile records the next file, if there is one. Where no file is to be written, it does all the
// work itself and returns the count.
func (a *archivation) beginFile(ctx context.Context, q *db.Queries) (found bool, moved int64, err error) {
	chunks, err := q.OldRawChunks(ctx, db.OldRawChunksParams{Cut: a.cut, Last: a.last, After: a.counted, MaxRows: fileChunks})
	if err != nil || len(chunks) == 0 {
		return false, 0, err
	}
	var old extent
	var ids, straddling []int64
	for i, held := 0, 0; i < len(chunks) && held < fileDatapoints; i++ {
		chunk := chunks[i]
		if ids, held = append(ids, chunk.ID), held+int(chunk.Datapoints); chunk.Latest < a.cut {
			old.add(int64(chunk.Datapoints), chunk.Earliest, chunk.Latest)
		} else {
			straddling = append(straddling, chunk.ID)
		}
	}
	err = eachSplit(ctx, q, straddling, a.cut, func(_ int64, before, _ part) error {
		old.add(before.datapoints, before.starts.From, before.starts.To-1)
		return nil
	})
	switch {
	case err != nil:
		return false, 0, err
	case a.dry:
		a.counted = ids[len(ids)-1]
		return true, old.datapoints, nil
	case a.dir == "":
		moved, err = deleteRaw(ctx, q, ids, a.cut)
		return true, moved, err
	default:
		return true, 0, q.SetPendingArchiveFile(ctx, freePath(a.dir, old.starts), a.cut, ids)
	}
}

// finishFile completes the pending file, if there is one, and returns the number of its datapoints.
func (a *archivation) finishFile(ctx context.Context) (moved int64, err error) {
	err = a.inTask(ctx, archivationTask, func(q *db.Queries) error {
		pending, err := q.PendingArchiveFile(ctx)
		if errors.Is(err, pgx.ErrNoRows) {
			return nil
		} else if err != nil {
			return err
		}
		slices.Sort(pending.ChunkIds)
		file := archiveFile{path: pending.Path, signature: fmt.Sprintf("kalends: from chunk %d, before %s", pending.ChunkIds[0], pending.Cut)}
		state, err := file.state()
		switch {
		case err != nil:
			return err
		case state == foreign, state == missing && filepath.Dir(file.path) != a.dir:
			// The name was taken, or archive_dir has changed. The datapoints are in no file, and start again.
			return q.ClearPendingArchiveFile(ctx)
		case state == missing:
			err = file.write(func(w io.Writer) error {
				return eachSplit(ctx, q, pending.ChunkIds, pending.Cut, func(_ int64, old, _ part) error {
					_, err := w.Write(old.lines)
					return err
				})
			})
			if err != nil {
				return err
			}
		}
		if err := folder.SyncName(file.path); err != nil {
			return file.failure(err)
		}
		if moved, err = deleteRaw(ctx, q, pending.ChunkIds, pending.Cut); err != nil {
			return err
		}
		return q.ClearPendingArchiveFile(ctx)
	})
	return moved, err
}

// deleteRaw removes from some chunks the datapoints from before a cut, and counts them.
func deleteRaw(ctx context.Context, q *db.Queries, ids []int64, cut chrono.Time) (int64, error) {
	deleted, err := q.DeleteRawChunks(ctx, ids, cut)
	if err != nil {
		return 0, err
	}
	err = eachSplit(ctx, q, deleted.Straddling, cut, func(id int64, old, recent part) error {
		deleted.Datapoints += old.datapoints
		return q.TrimRawChunk(ctx, db.TrimRawChunkParams{
			ID: id, Earliest: recent.starts.From, Lines: chunkEncoder.EncodeAll(recent.lines, nil),
			Datapoints: int32(recent.datapoints), // fewer than the chunk had
		})
	})
	return deleted.Datapoints, err
}

// eachSplit reads chunks a page at a time, and visits the two sides of each.
func eachSplit(ctx context.Context, q *db.Queries, ids []int64, cut chrono.Time, visit func(id int64, old, recent part) error) error {
	for page := range slices.Chunk(ids, chunkPage) {
		chunks, err := q.RawChunks(ctx, page)
		if err != nil {
			return err
		}
		for i := range chunks {
			old, recent, err := splitChunk(&chunks[i], cut)
			if err == nil {
				err = visit(chunks[i].ID, old, recent)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}
