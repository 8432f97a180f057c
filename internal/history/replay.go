package history

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/klauspost/compress/gzip"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/fault"
	"github.com/kalends/kalends/internal/history/datapoint"
	"github.com/kalends/kalends/internal/history/dp3"
	"github.com/kalends/kalends/internal/history/timeline"
)

// The limits of a replayed file, as it is sent and as it unpacks.
const (
	MaxReplayBytes    = 8 << 30
	MaxReplayUnpacked = 256 << 30
)

const replayBatch = 2000

// Replayed counts the datapoints of a file.
type Replayed struct {
	Loaded int64 `json:"loaded"`
	// Held were in the master records already, or are plain values that a newer one has replaced.
	Held int64 `json:"held"`
	// Unknown are of an entity type or attribute that is not configured. FirstUnknown names the first.
	Unknown      int64  `json:"unknown"`
	FirstUnknown string `json:"first_unknown,omitempty"`
}

type replay struct {
	*Service
	Replayed
	name   string
	config *dp3.Config
	// own holds the ranges of entry ids that this replay took, so that a file may repeat a datapoint.
	own [][2]int64
}

// Replay loads an archive file, gzipped or not, into the master records. It checks every line before it
// loads any, and leaves out what the records hold already, so it can be repeated or resumed.
func (s *Service) Replay(ctx context.Context, name string, content io.Reader) (Replayed, error) {
	config, err := s.Config(ctx)
	if err != nil {
		return Replayed{}, err
	}
	spool, err := os.CreateTemp("", "kalends-replay-")
	if err != nil {
		return Replayed{}, err
	}
	defer os.Remove(spool.Name())
	defer spool.Close()
	size, err := io.Copy(spool, io.LimitReader(content, MaxReplayBytes+1))
	if err != nil {
		return Replayed{}, err
	}
	if size > MaxReplayBytes {
		return Replayed{}, fault.TooLarge.Errorf("%s is larger than the limit of %d GiB. Split it", name, MaxReplayBytes>>30)
	}
	r := &replay{Service: s, name: name, config: config}
	if err := r.read(io.NewSectionReader(spool, 0, size), func([]datapoint.Datapoint) error { return ctx.Err() }); err != nil {
		return Replayed{}, err
	}
	r.Replayed = Replayed{}
	err = r.read(io.NewSectionReader(spool, 0, size), func(batch []datapoint.Datapoint) error {
		return s.inTask(ctx, replayTask, func(q *db.Queries) error { return r.load(ctx, q, batch) })
	})
	return r.Replayed, err
}

func (r *replay) read(file *io.SectionReader, take func([]datapoint.Datapoint) error) error {
	var text io.Reader = io.NewSectionReader(file, 0, file.Size())
	if unzipped, err := gzip.NewReader(file); err == nil {
		text = unzipped
	}
	limited := &io.LimitedReader{R: text, N: MaxReplayUnpacked}
	lines := bufio.NewScanner(limited)
	lines.Buffer(nil, datapoint.MaxLine)
	var batch []datapoint.Datapoint
	number, size := 1, 0
	for ; lines.Scan() && lines.Err() == nil && limited.N > 0; number++ {
		d, known, err := r.check(lines.Bytes())
		if err != nil {
			return fault.Invalid.Errorf("%s:%d: %w. Nothing was loaded from this file", r.name, number, err)
		}
		if known {
			batch, size = append(batch, d), size+len(d.Value)
		}
		if len(batch) == replayBatch || size > datapoint.MaxValueBytes {
			if err := take(batch); err != nil {
				return err
			}
			batch, size = batch[:0], 0
		}
	}
	switch err := lines.Err(); {
	case limited.N == 0, errors.Is(err, bufio.ErrTooLong):
		return fault.TooLarge.Errorf("%s:%d: a line is limited to %d MiB, and an unpacked file to %d GiB. Nothing was loaded from this file",
			r.name, number, datapoint.MaxLine>>20, MaxReplayUnpacked>>30)
	case err != nil:
		return fault.Invalid.Errorf("%s:%d: the file is damaged or cut short (%w). Nothing was loaded from it", r.name, number, err)
	default:
		return take(batch)
	}
}

// check passes over blank lines, and over attributes that have left the configuration since the file was written.
func (r *replay) check(line []byte) (d datapoint.Datapoint, known bool, err error) {
	if line = bytes.Trim(line, " \t\r\ufeff"); len(line) == 0 {
		return d, false, nil
	}
	sent, err := datapoint.ReadLine(line)
	if err != nil {
		return d, false, err
	}
	d, err = sent.Check(r.config)
	if field, ok := errors.AsType[*dp3.FieldError](err); ok && d.Attribute == nil && !errors.Is(err, datapoint.ErrMissing) {
		if r.Unknown++; r.FirstUnknown == "" {
			r.FirstUnknown = field.Cause.Error()
		}
		return d, false, nil
	}
	return d, err == nil, err
}

func (r *replay) load(ctx context.Context, q *db.Queries, batch []datapoint.Datapoint) error {
	groups := byHistory(batch)
	stored, entries, err := storedOf(ctx, q, groups)
	if err != nil {
		return err
	}
	// A file gives its plain values no time but that in its name.
	add := &additions{}
	add.Now, add.UpdatedAt, add.Replayed = r.clock(), datapoint.FileEnd(r.name), true
	for i, group := range groups {
		sent := int64(len(group))
		if last := group[sent-1]; last.Attribute.Kind != dp3.Plain {
			group = slices.DeleteFunc(group, func(d *datapoint.Datapoint) bool { return r.held(d, entries[i]) })
		} else if h := stored[i]; h.Value != nil && (!h.Replayed || h.UpdatedAt > add.UpdatedAt || h.UpdatedAt == add.UpdatedAt && string(h.Value) == last.Value) {
			group = nil
		}
		if r.Loaded, r.Held = r.Loaded+int64(len(group)), r.Held+sent-int64(len(group)); len(group) > 0 {
			add.add(group)
		}
	}
	first, err := q.NextEntryID(ctx)
	if err != nil {
		return err
	}
	if err := add.store(ctx, q); err != nil {
		return err
	}
	end, err := q.NextEntryID(ctx)
	r.own = append(r.own, [2]int64{first, end})
	return err
}

// storedOf returns each group's history, if it has one, and the entries that overlap its datapoints.
func storedOf(ctx context.Context, q *db.Queries, groups [][]*datapoint.Datapoint) ([]db.KalendsHistory, [][]timeline.Entry, error) {
	var types, keys, attrs []string
	places := map[[3]string]int{}
	for i, group := range groups {
		d := group[0]
		types, keys, attrs = append(types, d.Type.ID), append(keys, d.Key), append(attrs, d.Attribute.ID)
		places[[3]string{d.Type.ID, d.Key, d.Attribute.ID}] = i
	}
	found, err := q.FindHistories(ctx, types, keys, attrs)
	if err != nil {
		return nil, nil, err
	}
	stored := make([]db.KalendsHistory, len(groups))
	for _, h := range found {
		stored[places[[3]string{h.EntityType, h.Eid, h.Attr}]] = h
	}
	var overlapping windows
	for i, group := range groups {
		// An entry that holds a datapoint ends no earlier and starts no later than it does.
		window := Window{chrono.Max, chrono.Min}
		for _, d := range group {
			window = Window{min(window.From, d.T2), max(window.To, d.T1)}
		}
		overlapping.add(stored[i].ID, window, false)
	}
	entries, err := overlapping.read(ctx, q)
	return stored, entries, err
}

// held reports whether d is one of the entries, or lies within a run of its value and source.
func (r *replay) held(d *datapoint.Datapoint, entries []timeline.Entry) bool {
	return slices.ContainsFunc(entries, func(e timeline.Entry) bool {
		switch {
		case e.T1 > d.T1 || e.T2 < d.T2 || e.Value != d.Value || d.Source != "" && !slices.Contains(e.Sources, d.Source):
			return false
		case e.Count == 1 && (e.T1 != d.T1 || e.T2 != d.T2 || e.ConfidenceSum != d.Confidence):
			return false
		default:
			return !slices.ContainsFunc(r.own, func(ids [2]int64) bool { return ids[0] < e.ID && e.ID < ids[1] })
		}
	})
}
