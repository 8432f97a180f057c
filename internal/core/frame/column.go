// Package frame holds rows in memory, column by column. Every reader, writer and
// aggregation passes them in this one form.
package frame

import (
	"bytes"
	"math"
	"slices"
	"unsafe"
)

// Type is what a column holds.
type Type string

// The column types.
const (
	Number  Type = "number"
	Integer Type = "integer"
	Bool    Type = "bool"
	Text    Type = "text"
	// Instant is a time, in microseconds. Only results have it, and it is stored as an integer.
	Instant Type = "time"
)

// Types lists the column types. A type's position is its code in a segment.
var Types = []Type{Number, Integer, Bool, Text}

// Field names a column and its type.
type Field struct {
	Name string `json:"name"`
	Type Type   `json:"type"`
}

// Cell says what a row holds in a column.
type Cell uint8

// The kinds of cell.
const (
	Absent Cell = iota // nothing was written: an earlier write shows through
	Value
	Gap // "no value from here on"
)

// Column holds one cell for each row.
type Column struct {
	Field
	// Cells is nil if every row has a value.
	Cells []Cell
	// Words has a word for each row: an integer, 0 or 1, a number's bits, or an index
	// into Texts. It means nothing where the row has no value.
	Words []int64
	// Texts is a text column's dictionary. It may repeat a text, or hold unused ones.
	Texts []string
}

// Len returns the number of rows.
func (c *Column) Len() int { return len(c.Words) }

// Cell returns the kind of cell in a row.
func (c *Column) Cell(row int) Cell {
	if c.Cells == nil {
		return Value
	}
	return c.Cells[row]
}

// Has reports whether a row has a value. A nil column has none.
func (c *Column) Has(row int) bool { return c != nil && c.Cell(row) == Value }

// Numbers returns a number column's words as the floats that they are, without a copy.
func (c *Column) Numbers() []float64 { return NumbersOf(c.Words) }

// NumbersOf is Numbers for some of its words.
func NumbersOf(words []int64) []float64 {
	return unsafe.Slice((*float64)(unsafe.Pointer(unsafe.SliceData(words))), len(words)) // same size, no pointers
}

// Float returns a row's value as a float, for any type but text.
func (c *Column) Float(row int) float64 {
	if c.Type == Number {
		return c.Numbers()[row]
	}
	return float64(c.Words[row])
}

// Text returns a row's value in a text column.
func (c *Column) Text(row int) string { return c.Texts[c.Words[row]] }

// AppendInteger adds a row with an integer, or any other word.
func (c *Column) AppendInteger(v int64) {
	c.Words = append(c.Words, v)
	if c.Cells != nil {
		c.Cells = append(c.Cells, Value)
	}
}

// AppendNumber adds a row with a number, or with a gap if the number is not finite.
func (c *Column) AppendNumber(v float64) {
	if v-v != 0 { // true for NaN and the infinities alone
		c.AppendBlank(Gap)
		return
	}
	c.AppendInteger(int64(math.Float64bits(v)))
}

// AppendBool adds a row with a bool.
func (c *Column) AppendBool(v bool) {
	if v {
		c.AppendInteger(1)
	} else {
		c.AppendInteger(0)
	}
}

// AppendText adds a row with a text.
func (c *Column) AppendText(v string) {
	if n := len(c.Texts); n == 0 || c.Texts[n-1] != v {
		c.Texts = append(c.Texts, v)
	}
	c.AppendInteger(int64(len(c.Texts) - 1))
}

// AppendBlank adds a row that is Absent or a Gap.
func (c *Column) AppendBlank(cell Cell) {
	if c.Cells == nil {
		c.Cells = make([]Cell, len(c.Words), max(cap(c.Words), 8))
		fill(c.Cells, Value)
	}
	c.Cells = append(c.Cells, cell)
	c.Words = append(c.Words, 0)
}

// RepeatLast adds n copies of the last row, and leaves room for one more.
func (c *Column) RepeatLast(n int) {
	last := c.Len() - 1
	c.Words = slices.Grow(c.Words, n+1)[:last+1+n]
	fill(c.Words[last:], c.Words[last])
	if c.Cells != nil {
		c.Cells = slices.Grow(c.Cells, n)[:last+1+n]
		fill(c.Cells[last:], c.Cells[last])
	}
}

// Pad adds Absent rows until the column has n.
func (c *Column) Pad(n int) {
	for len(c.Words) < n {
		c.AppendBlank(Absent)
	}
}

// Blank reports whether every cell is Absent.
func (c *Column) Blank() bool { return c.count(Absent) == c.Len() }

// Dense reports whether every row has a value.
func (c *Column) Dense() bool { return c.count(Value) == len(c.Cells) }

func (c *Column) count(cell Cell) int {
	return bytes.Count(unsafe.Slice((*byte)(unsafe.SliceData(c.Cells)), len(c.Cells)), []byte{byte(cell)}) // a Cell is a byte
}

// tidy drops Cells if it says nothing, and the texts that no row uses if they are most.
func (c *Column) tidy() {
	if c.Dense() {
		c.Cells = nil
	}
	if len(c.Texts) <= 2*c.Len() {
		return
	}
	var used []string
	for row := range c.Words {
		if c.Has(row) {
			used, c.Words[row] = append(used, c.Text(row)), int64(len(used))
		}
	}
	c.Texts = used
}

// Slice returns the rows [from, to), sharing memory with c.
func (c *Column) Slice(from, to int) Column {
	part := Column{Field: c.Field, Words: c.Words[from:to:to], Texts: c.Texts}
	if c.Cells != nil {
		part.Cells = c.Cells[from:to:to]
	}
	return part
}

func fill[T any](s []T, v T) {
	if len(s) == 0 {
		return
	}
	s[0] = v
	for n := 1; n < len(s); n *= 2 {
		copy(s[n:], s[:n])
	}
}
