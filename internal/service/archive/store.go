// Package archive keeps rows in PostgreSQL as segments: it writes, reads, erases and compacts them,
// and records with every commit what the rollups above have to take in.
package archive

import (
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/keys"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/plumbing/convoy"
	"github.com/kalends/kalends/internal/service/table"
)

// Store is the rows of all archives and rollups in one database.
type Store struct {
	pool     *pgxpool.Pool
	q        *db.Queries
	clock    chrono.Clock
	limits   Limits
	writers  *convoy.Convoy[*request]
	labelled *labelled
	tables   *table.Tables
}

// Limits are the sizes that a store works in.
type Limits struct {
	// SegmentRows is what a segment aims to hold. It takes up to twice that to keep an entity whole.
	SegmentRows int
	// SlabBytes is how much of a write is sorted together, and how much a scan may hold.
	SlabBytes int
	// ScanBytes is how much a scan reads before it hands rows on.
	ScanBytes int
	// Listing is how many segments one query lists.
	Listing int
}

// New returns a store.
func New(pool *pgxpool.Pool, clock chrono.Clock) *Store {
	return NewWithLimits(pool, clock, Limits{SegmentRows: 4096, SlabBytes: 48 << 20, ScanBytes: 2 << 20, Listing: 20_000})
}

// NewWithLimits returns a store with other limits, so that a few rows can take the paths of millions.
func NewWithLimits(pool *pgxpool.Pool, clock chrono.Clock, limits Limits) *Store {
	s := &Store{pool: pool, q: db.New(pool), clock: clock, limits: limits, labelled: &labelled{}, tables: table.New(pool, 2*limits.SlabBytes)}
	// A commit costs as much as hundreds of rows do, and leaves segments to compact. So it waits a little for more senders.
	s.writers = &convoy.Convoy[*request]{Work: s.commitTogether, TurnBytes: limits.SlabBytes, Patience: 500 * time.Millisecond}
	return s
}

// Through returns the same store, with its reads sent another way.
func (s Store) Through(q *db.Queries) *Store {
	s.q = q
	return &s
}

// Options say how to write.
type Options struct {
	// Duplicates applies between the frames of an Import.
	Duplicates frame.Duplicates
	// SkipExpired leaves out the rows that retention forbids, instead of refusing the write.
	SkipExpired bool
	// KeyLabels says that an entity's labels follow from its key, so they need to be stored only once.
	KeyLabels bool
}

// Written sums up a write.
type Written struct {
	Rows    int64
	Expired int64 // rows that SkipExpired left out
	Span    chrono.Span
}

func (w *Written) add(f *frame.Frame) {
	w.Rows, w.Span = w.Rows+int64(f.Len()), w.Span.Hull(f.Span())
}

// MaxEntity is the length of the longest entity key, in bytes.
const MaxEntity = keys.MaxLength

// Earliest is the first time that a row can have.
var Earliest = chrono.Of(time.Date(1800, 1, 1, 0, 0, 0, 0, time.UTC))

// Accepted returns the times that an archive takes.
func Accepted(a *schema.Archive, now chrono.Time) chrono.Span {
	return chrono.Span{From: Earliest, To: now.Add(a.MaxFuture) + 1}
}

// CheckTime says why an archive does not take a time, or returns nil.
func CheckTime(a *schema.Archive, t, now chrono.Time) error {
	accepted := Accepted(a, now)
	switch {
	case accepted.Contains(t):
		return nil
	case t < Earliest:
		return fault.Invalid.Errorf("the time %s is before 1800. Check how the times are spelt, and their unit", t)
	}
	advice := "Check the sender's clock, or raise the archive's max_future"
	for i, unit := range []string{"milliseconds", "microseconds", "nanoseconds"} {
		scaled := t / []chrono.Time{1e3, 1e6, 1e9}[i]
		if accepted.Contains(scaled) && scaled > now.Add(-50*365*chrono.Day) {
			advice = "Is this " + unit + "? Then it is " + scaled.String()
		}
	}
	return fault.Invalid.Errorf("the time %s is more than %s ahead. %s", t, chrono.FormatDuration(a.MaxFuture), advice)
}

// CheckEntity says why a text cannot be an entity's key, or returns nil.
func CheckEntity(key string) error {
	switch {
	case key == "":
		return fault.Invalid.Errorf("the entity is empty")
	case len(key) > MaxEntity:
		return fault.TooLarge.Errorf("the entity %.40q… has %d bytes, and the limit is %d", key, len(key), MaxEntity)
	case !storable(key):
		return fault.Invalid.Errorf("the entity %q is not UTF-8 text, or holds a zero byte", key)
	default:
		return nil
	}
}

// storable reports whether PostgreSQL can hold a string as text.
func storable(text string) bool { return utf8.ValidString(text) && strings.IndexByte(text, 0) < 0 }

// check is the last guard of every write. Readers of files check earlier, to name the line.
func (s *Store) check(a *schema.Archive, f *frame.Frame) error {
	if err := CheckWritable(a); err != nil {
		return err
	}
	for _, entity := range f.Entities {
		if err := CheckEntity(entity); err != nil {
			return err
		}
	}
	for i := range f.Columns {
		if err := checkColumn(a, &f.Columns[i]); err != nil {
			return err
		}
	}
	if err := checkLabels(f.Labels); err != nil || f.Len() == 0 {
		return err
	}
	span, now := f.Span(), s.clock()
	if err := CheckTime(a, span.From, now); err != nil {
		return err
	}
	return CheckTime(a, span.To-1, now)
}

func checkColumn(a *schema.Archive, c *frame.Column) error {
	if field, known := a.Column(c.Name); known && field.Type != c.Type {
		return fault.Invalid.Errorf("column %q of %q is of type %s, not %s", c.Name, a.Name, field.Type, c.Type)
	}
	for _, text := range c.Texts {
		if !storable(text) {
			return fault.Invalid.Errorf("column %q: %.40q is not UTF-8 text, or holds a zero byte", c.Name, text)
		}
	}
	return nil
}
