// Package segment is the stored form of rows: a few thousand of them, column by column,
// as packed differences. docs/storage-format.md has the bytes.
package segment

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"slices"
	"unsafe"

	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/frame"
)

const (
	version      = 1
	checksumSize = 8
	// MaxRows is the most rows that a segment may hold.
	MaxRows = 1 << 16
	// maxScale is the most decimals that a number is scaled by. wide stands in for the scale
	// of words that are stored as two halves.
	maxScale = 18
	wide     = 255
)

var powers = [maxScale + 1]float64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18}

// Encoder encodes frames, reusing its buffers. The zero value is ready to use.
type Encoder struct{ filled, scaled []int64 }

// Append appends the segment for a frame of 1 to MaxRows rows.
func (e *Encoder) Append(dst []byte, f *frame.Frame) []byte {
	start := len(dst)
	e.filled, e.scaled = slices.Grow(e.filled[:0], f.Len())[:f.Len()], slices.Grow(e.scaled[:0], f.Len())[:f.Len()]
	dst = binary.AppendUvarint(append(dst, version), uint64(f.Len()))
	dst = appendTexts(dst, f.Entities)
	for i, end := range f.Ends {
		e.scaled[i] = int64(end)
	}
	dst = appendInts(dst, e.scaled[:len(f.Ends)])
	dst = e.appendWords(dst, timeWords(f.Times))
	for i := range f.Columns {
		if column := &f.Columns[i]; !column.Blank() {
			dst = append(appendBlock(dst, []byte(column.Name)), byte(slices.Index(frame.Types, column.Type)))
			dst = endBlock(e.appendColumn(dst, column), len(dst))
		}
	}
	sum := sha256.Sum256(dst[start:])
	return append(dst, sum[:checksumSize]...)
}

func timeWords(times []chrono.Time) []int64 {
	return unsafe.Slice((*int64)(unsafe.SliceData(times)), len(times)) // a Time is an int64
}

func (e *Encoder) appendColumn(dst []byte, c *frame.Column) []byte {
	words := c.Words
	if c.Dense() {
		dst = appendInts(dst, nil)
	} else {
		for i, cell := range c.Cells {
			e.scaled[i] = int64(cell)
		}
		dst, words = appendInts(dst, e.scaled), e.fill(c)
	}
	switch c.Type {
	case frame.Text:
		return e.appendText(dst, c)
	case frame.Number:
		distinct := leading(words)
		if scale, ok := scaleInto(e.scaled, distinct); ok {
			repeat(e.scaled, len(distinct))
			return appendInts(append(dst, byte(scale)), e.scaled)
		}
		return e.appendWide(dst, words)
	default:
		return e.appendWords(dst, words)
	}
}

// fill gives each row without a value its neighbour's word, which costs nothing to store.
func (e *Encoder) fill(c *frame.Column) []int64 {
	var word int64
	if first := slices.Index(c.Cells, frame.Value); first >= 0 {
		word = c.Words[first]
	}
	for i, cell := range c.Cells {
		if cell == frame.Value {
			word = c.Words[i]
		}
		e.filled[i] = word
	}
	return e.filled
}

func (e *Encoder) appendText(dst []byte, c *frame.Column) []byte {
	var (
		dictionary []string
		codes      = map[string]int64{}
		word, code = int64(-1), int64(0)
	)
	for row := range c.Words {
		if c.Has(row) && c.Words[row] != word {
			var known bool
			word = c.Words[row]
			if code, known = codes[c.Text(row)]; !known {
				code = int64(len(dictionary))
				codes[c.Text(row)], dictionary = code, append(dictionary, c.Text(row))
			}
		}
		e.scaled[row] = code
	}
	return appendTexts(appendInts(append(dst, 0), e.scaled), dictionary)
}

func (e *Encoder) appendWords(dst []byte, words []int64) []byte {
	var magnitude int64
	for _, word := range words {
		magnitude |= word ^ word>>63
	}
	if magnitude >= narrow {
		return e.appendWide(dst, words)
	}
	return appendInts(append(dst, 0), words)
}

func (e *Encoder) appendWide(dst []byte, words []int64) []byte {
	for i, word := range words {
		e.scaled[i] = word >> 32
	}
	dst = appendInts(append(dst, wide), e.scaled)
	for i, word := range words {
		e.scaled[i] = word & math.MaxUint32
	}
	return appendInts(dst, e.scaled)
}

// leading returns the first word if all are the same, as those of a carried value are, and else all.
func leading(words []int64) []int64 {
	raw := unsafe.Slice((*byte)(unsafe.Pointer(&words[0])), 8*len(words)) // bytes compare many at a time
	if bytes.Equal(raw[8:], raw[:len(raw)-8]) {
		return words[:1]
	}
	return words
}

// repeat fills words with copies of the first n.
func repeat(words []int64, n int) {
	for n < len(words) {
		n += copy(words[n:], words[:n])
	}
}

// scaleInto finds the fewest decimals at which every number is an integer that divides back
// to the same bits, and puts those integers in dst.
func scaleInto(dst, words []int64) (scale int, ok bool) {
	for {
		misfit := scaleAt(dst, words, powers[scale])
		if misfit < 0 {
			return scale, true
		}
		for scale++; scale <= maxScale && scaleAt(dst, words[misfit:misfit+1], powers[scale]) == 0; {
			scale++
		}
		if scale > maxScale {
			return 0, false
		}
	}
}

// scaleAt returns the index of the first number that does not fit, or -1.
func scaleAt(dst, words []int64, power float64) int {
	const rounder = 3 << 51 // added to a number within ±2^51, it leaves the nearest integer in the low bits
	dst = dst[:len(words)]
	for i, word := range words {
		shifted := float64(math.Float64frombits(uint64(word))*power) + rounder
		dst[i] = int64(math.Float64bits(shifted) - math.Float64bits(rounder))
		if uint64(dst[i]+1<<51) >= 1<<52 || int64(math.Float64bits((shifted-rounder)/power)) != word {
			return i
		}
	}
	return -1
}
