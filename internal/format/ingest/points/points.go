// Package points collects what the write protocols send: values of many archives, each named by its
// series. A value that its archive cannot take is left out and counted, since senders do not send again.
package points

import (
	"fmt"
	"math"
	"slices"

	"github.com/kalends/kalends/internal/core/budget"
	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/format/ingest/intern"
)

// Limits of one request.
const (
	MaxBody     = 64 << 20 // bytes, before and after decompression
	MaxArchives = 20_000
	MaxSeries   = 500_000
	MaxTags     = 256 // of one series
	maxColumns  = 200_000
	maxCells    = 16 << 20
)

// The memory that parts of a request take on their way to a commit, and how many cells are claimed at a time.
const (
	cellMemory   = 24
	seriesMemory = 512
	tagMemory    = 64
	claimCells   = 1 << 13
)

var errCells = fault.TooLarge.Errorf("the request's rows and columns make over %d cells. Send smaller batches", maxCells)

// Rules are what the archives demand.
type Rules struct {
	// Archive returns the definition with a name, or the one that it would be created with.
	Archive   func(name string) *schema.Archive
	CheckTime func(*schema.Archive, chrono.Time) error
	// MaxKey is the most bytes that an entity's key can have.
	MaxKey int
	// Claim is told of the memory that the rows take.
	Claim budget.Claim
}

// Tally is what became of a request's values.
type Tally struct {
	// Taken counts the rows that were added.
	Taken int64
	// Refused counts the values that were left out, and Reason is why the first was.
	Refused int64
	Reason  error
}

// Set is the rows of some requests.
type Set struct {
	Tables []*Table
	Tally
	// Line is the line that is being read, for Reason; or 0.
	Line int

	rules  Rules
	tables map[string]*Table // by the name that was sent
	key    []byte

	series, tags, columns, cells int
	claimed                      int // the cells that may be added without asking
}

// NewSet returns an empty set.
func NewSet(rules Rules) *Set {
	return &Set{rules: rules, tables: map[string]*Table{}}
}

// Refuse counts values that are left out.
func (s *Set) Refuse(values int, format string, args ...any) {
	if s.Refused += int64(values); s.Reason != nil {
		return
	}
	if s.Reason = fmt.Errorf(format, args...); s.Line > 0 {
		s.Reason = fmt.Errorf("line %d: %w", s.Line, s.Reason)
	}
}

// Table is the rows for one archive.
type Table struct {
	Archive *schema.Archive

	set     *Set
	batch   frame.Batch
	keys    intern.Table
	columns intern.Table // the names that were sent
	tags    packedTags   // of each key
	checked chrono.Span
	added   int // columns that the archive lacks
}

// Series is an entity of a table.
type Series struct {
	*Table
	key int32
}

// Series returns the series with a name and tags. It sorts the tags.
func (s *Set) Series(name []byte, tags []Tag) (Series, error) {
	t := s.tables[string(name)]
	if t == nil {
		if len(s.Tables) == MaxArchives {
			return Series{}, fault.TooLarge.Errorf("the request names over %d archives. Send smaller batches", MaxArchives)
		}
		t = &Table{set: s, Archive: s.rules.Archive(validName(string(name), schema.CheckName))}
		s.Tables, s.tables[string(name)] = append(s.Tables, t), t
	}
	var err error
	if s.key, err = AppendKey(s.key[:0], tags, s.rules.MaxKey); err != nil {
		return Series{}, err
	}
	known := len(t.keys.Texts)
	key, _ := t.keys.Index(s.key) // it has no Check
	if len(t.keys.Texts) == known {
		return Series{t, key}, nil
	}
	if s.series++; s.series > MaxSeries {
		return Series{}, fault.TooLarge.Errorf("the request has over %d series. Send smaller batches", MaxSeries)
	}
	s.tags, t.tags = s.tags+len(tags), t.tags.add(tags)
	return Series{t, key}, nil
}

// claim asks for the memory of the series so far, and of so many cells.
func (s *Set) claim(cells int) error {
	if cells > maxCells {
		return errCells
	}
	s.claimed = min(cells+claimCells, maxCells)
	return s.rules.Claim.Grow(int64(s.claimed*cellMemory + s.series*seriesMemory + s.tags*tagMemory))
}

// Column returns the number of a table's column, for a Value.
func (t *Table) Column(name []byte) (int, error) {
	known := len(t.columns.Texts)
	if i, _ := t.columns.Index(name); int(i) < known {
		return int(i), nil
	}
	if t.set.columns++; t.set.columns > maxColumns {
		return 0, fault.TooLarge.Errorf("the request names over %d columns. Send smaller batches", maxColumns)
	}
	field := frame.Field{Name: validName(string(name), schema.CheckColumn)}
	if known, ok := t.Archive.Column(field.Name); ok {
		field = known
	}
	t.batch.Columns = append(t.batch.Columns, frame.Column{Field: field})
	return known, nil
}

// Value is a cell as it was sent.
type Value struct {
	Column int
	Type   frame.Type
	Word   int64 // an integer, 0 or 1, or a number's bits
	Text   []byte
}

// Number returns a Value that is a number.
func Number(column int, number float64) Value {
	return Value{Column: column, Type: frame.Number, Word: int64(math.Float64bits(number))} // the bits as they are
}

func (v Value) number() float64 { return math.Float64frombits(uint64(v.Word)) } // the bits as they are

// Add adds a row. The error is for the request as a whole.
func (s Series) Add(at chrono.Time, values ...Value) error {
	if !s.takes(at, len(values)) {
		return nil
	}
	row, taken := len(s.batch.Times), false
	for _, v := range values {
		c := &s.batch.Columns[v.Column]
		if c.Type != v.Type && !s.convert(c, &v) {
			continue
		}
		if s.set.cells += row + 1 - c.Len(); s.set.cells > s.set.claimed {
			if err := s.set.claim(s.set.cells); err != nil {
				return err
			}
		}
		if c.Len() > row { // the field is given twice, and the later one wins
			c.Words, c.Cells = c.Words[:row], c.Cells[:min(row, len(c.Cells))]
		}
		c.Pad(row)
		switch taken = true; v.Type {
		case frame.Number:
			c.AppendNumber(v.number())
		case frame.Text:
			c.AppendText(validText(v.Text))
		default:
			c.AppendInteger(v.Word)
		}
	}
	if taken {
		s.set.Taken++
		s.batch.Entity, s.batch.Times = append(s.batch.Entity, s.key), append(s.batch.Times, at)
	}
	return nil
}

func (t *Table) takes(at chrono.Time, values int) bool {
	if t.checked.Contains(at) {
		return true
	}
	if t.Archive.Rollup != nil {
		t.set.Refuse(values, "%q is a rollup, and its rows are computed. Write to its source, or under another name", t.Archive.Name)
		return false
	}
	if err := t.set.rules.CheckTime(t.Archive, at); err != nil {
		t.set.Refuse(values, "%q: %w", t.Archive.Name, err)
		return false
	}
	t.checked = t.checked.Hull(chrono.Span{From: at, To: at + 1})
	return true
}

// convert gives a value its column's type, or a new column the value's, where nothing is lost by it.
func (t *Table) convert(c *frame.Column, v *Value) bool {
	_, fixed := t.Archive.Column(c.Name)
	switch number := v.number(); {
	case c.Type == "" && len(t.Archive.Columns)+t.added >= schema.MaxColumns:
		t.set.Refuse(1, "%q has %d columns, which is the limit, so %q cannot be added", t.Archive.Name, schema.MaxColumns, c.Name)
		return false
	case c.Type == "":
		c.Type = v.Type
		t.added++
	case c.Type == frame.Number && v.Type == frame.Integer:
		*v = Number(v.Column, float64(v.Word))
	case c.Type == frame.Integer && v.Type == frame.Number && !fixed:
		c.Type = frame.Number
		for row, word := range c.Words {
			c.Numbers()[row] = float64(word)
		}
	case c.Type == frame.Integer && v.Type == frame.Number && number == math.Trunc(number) && math.Abs(number) <= 1<<53:
		v.Type, v.Word = frame.Integer, int64(number)
	case v.Type == frame.Number && (math.IsNaN(number) || math.IsInf(number, 0)): // a gap suits any column
	default:
		t.set.Refuse(1, "field type conflict: column %q of %q has the type %s, and was sent the type %s. Send it under another name", c.Name, t.Archive.Name, c.Type, v.Type)
		return false
	}
	return true
}

// Frames returns each table's rows, or nil for one that has none.
func (s *Set) Frames() ([]*frame.Frame, error) {
	cells := 0
	for _, t := range s.Tables {
		t.batch.Columns = slices.DeleteFunc(t.batch.Columns, func(c frame.Column) bool { return c.Len() == 0 })
		cells += len(t.batch.Columns) * len(t.batch.Times)
	}
	if err := s.claim(cells); err != nil {
		return nil, err
	}
	frames, shared := make([]*frame.Frame, len(s.Tables)), map[string]frame.Labels{}
	for i, t := range s.Tables {
		if len(t.batch.Times) == 0 {
			continue
		}
		for j := range t.batch.Columns {
			t.batch.Columns[j].Pad(len(t.batch.Times))
		}
		t.batch.Keys, t.batch.Labels = t.keys.Texts, t.tags.labels(t.keys.Texts, shared)
		frames[i], _ = t.batch.Sort(frame.LastWins) // only Refuse fails
	}
	return frames, nil
}
