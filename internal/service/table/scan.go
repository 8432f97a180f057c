package table

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/schema"
)

// Ties says in what order the rows come that share an entity and a time.
type Ties bool

// The orders.
const (
	AnyOrder Ties = false
	// ByKey is that of the primary key, or without one that in which PostgreSQL stores them.
	ByKey Ties = true
)

// lanes is how many statements of a scan run at once.
const lanes = 3

// Scan returns the rows of a region as events, in order, with the named columns (nil for all).
// It reads them in slices of time, each as of its own moment.
func (t *Tables) Scan(ctx context.Context, a *schema.Archive, region frame.Region, columns []string, ties Ties) frame.Stream {
	return func(yield func(*frame.Frame, error) bool) {
		s := &scan{source: t.sourceOf(a), region: region, spool: &spool{room: t.heldBytes}, entities: map[string]bool{}}
		s.fields = slices.DeleteFunc(slices.Clone(a.Columns), func(f frame.Field) bool { return columns != nil && !slices.Contains(columns, f.Name) })
		s.sliceRows = max(t.sliceRows*8/max(len(s.fields), 8), 2)
		defer s.spool.close()
		frame.Open(func() (frame.Stream, error) { return s.open(ctx, t, ties) })(yield)
	}
}

type scan struct {
	source
	region    frame.Region
	fields    []frame.Field
	order     string
	sliceRows int
	spool     *spool

	mu       sync.Mutex
	entities map[string]bool
}

func (s *scan) open(ctx context.Context, t *Tables, ties Ties) (frame.Stream, error) {
	if ties == ByKey {
		found, err := findDefined(ctx, s.q, s.archive.Table)
		if err != nil {
			return nil, err
		}
		s.order = " ORDER BY r." + s.clock.column
		for _, column := range found.PrimaryKey() {
			s.order += ", r." + quote(column.Name)
		}
		if len(found.PrimaryKey()) == 0 {
			s.order += ", r.tableoid, r.ctid"
		}
	}
	state, err := t.State(ctx, s.archive)
	if err != nil {
		return nil, err
	}
	times := s.region.Times().Clip(Valid).Coarsen(maxSpans)
	stretches, err := s.density(ctx, times, state.Extent)
	if err != nil {
		return nil, err
	}
	parts := slicesOf(times, stretches, s.sliceRows)
	streams := make([]frame.Stream, len(parts))
	reading, readingCtx := errgroup.WithContext(ctx)
	reading.SetLimit(lanes)
	for i, part := range parts {
		reading.Go(func() (err error) {
			streams[i], err = s.read(readingCtx, part)
			return err
		})
	}
	if err := reading.Wait(); err != nil {
		return nil, err
	}
	// Whatever is computed from these rows has its labels by then.
	if !times.Intersect(state.Unlisted).Empty() {
		err = s.register(ctx, slices.Sorted(maps.Keys(s.entities)))
	}
	return frame.Interleave(streams...), err
}

// slice is the time that one statement reads, and about how many rows that has.
type slice struct {
	times chrono.Set
	rows  int
}

// slicesOf cuts some time into parts that have about equal numbers of rows, up to a limit.
func slicesOf(times chrono.Set, stretches []Stretch, limit int) (parts []slice) {
	var total, passed float64
	for _, stretch := range stretches {
		total += float64(stretch.RowCount)
	}
	count, from := max(math.Ceil(total/float64(limit)), 1), chrono.Min
	cut := func(to chrono.Time) {
		if part := times.Clip(chrono.Span{From: from, To: to}); !part.Empty() {
			parts, from = append(parts, slice{part, int(total / count)}), to
		}
	}
	next := 1.0
	for _, stretch := range stretches {
		rows := float64(stretch.RowCount)
		for ; next < count && next*total/count <= passed+rows; next++ {
			cut(stretch.Span.From + chrono.Time((next*total/count-passed)/rows*float64(stretch.Span.To-stretch.Span.From)))
		}
		passed += rows
	}
	cut(chrono.Max)
	return parts
}

// read returns the rows of a slice. One that has far more than were expected is read again in parts.
func (s *scan) read(ctx context.Context, part slice) (frame.Stream, error) {
	entities, hull, limit := s.region.Keys(), part.times.Hull(), 4*s.sliceRows
	if entities != nil {
		part.rows = 0
	}
	if hull.To-hull.From == 1 {
		limit = math.MaxInt
	}
	d := newDecoder(s.clock, s.parts, s.fields, part.rows+part.rows/4)
	err := s.copy(ctx, d, fmt.Sprintf("SELECT %s FROM %s r WHERE %s AND %s%s LIMIT %d", d.selectList(), s.name, s.clock.within(part.times), s.among(entities), s.order, limit))
	if err != nil {
		return nil, s.explain(ctx, err, part.times, s.fields)
	}
	if len(d.Times) < limit {
		f := d.Events().Select(s.region)
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, entity := range f.Entities {
			s.entities[entity] = true
		}
		return s.spool.keep(f)
	}
	slices.Sort(d.Times)
	middle := d.Times[limit/2]
	var streams []frame.Stream
	for _, span := range []chrono.Span{chrono.Before(middle), {From: middle, To: middle + 1}, chrono.Since(middle + 1)} {
		if times := part.times.Clip(span); !times.Empty() {
			stream, err := s.read(ctx, slice{times: times})
			if streams = append(streams, stream); err != nil {
				return nil, err
			}
		}
	}
	return frame.Interleave(streams...), nil
}

// spool keeps frames until they are read: in memory while there is room, and then in a temporary file.
type spool struct {
	room int
	file *os.File
	size int64
}

// spooledRows is how many rows of one frame are in memory at a time, once it has gone to the file.
const spooledRows = 2048

func (s *spool) keep(f *frame.Frame) (_ frame.Stream, err error) {
	if s.room -= f.Size(); s.room >= 0 || f.Len() == 0 {
		return frame.Rows(f), nil
	}
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "kalends-scan-"); err != nil {
			return nil, err
		}
	}
	var encoded bytes.Buffer
	encoder := gob.NewEncoder(&encoded)
	for from := 0; from < f.Len(); from += spooledRows {
		if err := encoder.Encode(f.Slice(from, min(from+spooledRows, f.Len())).Clone()); err != nil {
			return nil, err
		}
	}
	decoder, rows := gob.NewDecoder(io.NewSectionReader(s.file, s.size, int64(encoded.Len()))), f.Len()
	written, err := encoded.WriteTo(s.file)
	s.size += written
	return func(yield func(*frame.Frame, error) bool) {
		for ; rows > 0; rows -= spooledRows {
			f := &frame.Frame{}
			if err := decoder.Decode(f); !yield(f, err) || err != nil {
				return
			}
		}
	}, err
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close() // nothing in it is wanted
		_ = os.Remove(s.file.Name())
	}
}
