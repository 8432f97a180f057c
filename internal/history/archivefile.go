package history

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/fault"
	"github.com/kalends/kalends/internal/history/datapoint"
)

// freePath names a new file for the datapoints that start in a span. Names go
// by the second, so a taken one is made free by moving its end a second on.
func freePath(dir string, starts chrono.Span) string {
	for latest := starts.To - 1; ; latest = latest.Add(time.Second) {
		path := filepath.Join(dir, datapoint.FileName(starts.From, latest))
		if _, err := os.Lstat(path); err != nil {
			return path
		}
	}
}

// archiveFile is a gzip file whose header carries a signature, which tells it from any other of its name.
type archiveFile struct{ path, signature string }

type fileState int

const (
	missing fileState = iota
	written
	foreign
)

func (f archiveFile) state() (fileState, error) {
	file, err := os.Open(f.path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENAMETOOLONG) {
		return missing, nil
	} else if err != nil {
		return missing, f.failure(err)
	}
	defer file.Close()
	content, err := gzip.NewReader(file)
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return missing, f.failure(err)
	}
	if err == nil && content.Comment == f.signature {
		return written, nil
	}
	return foreign, nil
}

// write makes the file appear whole and synced, or not at all.
func (f archiveFile) write(content func(io.Writer) error) error {
	dir, prefix := filepath.Dir(f.path), "."+filepath.Base(f.path)+"."
	// What a crash left of this file is removed if it can be: it harms nothing but space.
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
	temporary, err := os.CreateTemp(dir, prefix+"*.tmp")
	if err != nil {
		return f.failure(err)
	}
	defer os.Remove(temporary.Name())
	zipped := gzip.NewWriter(temporary)
	zipped.Comment = f.signature
	err = errors.Join(content(zipped), zipped.Close(), temporary.Chmod(0o640), temporary.Sync(), temporary.Close())
	if _, ofDisk := errors.AsType[*fs.PathError](err); err != nil && !ofDisk {
		return err
	}
	if err == nil {
		err = os.Rename(temporary.Name(), f.path)
	}
	return f.failure(err)
}

// syncName makes the rename durable. Windows cannot sync a directory, and need not.
func (f archiveFile) syncName() error {
	if runtime.GOOS == "windows" {
		return nil
	}
	dir, err := os.Open(filepath.Dir(f.path))
	if err != nil {
		return f.failure(err)
	}
	return f.failure(errors.Join(dir.Sync(), dir.Close()))
}

func (f archiveFile) failure(cause error) error {
	if cause == nil {
		return nil
	}
	return fault.Conflict.Errorf("cannot write %s: %w. Its datapoints stay in the raw log. Make the directory writable, and run archivation again", f.path, cause)
}
