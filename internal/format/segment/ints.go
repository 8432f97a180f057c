package segment

import (
	"encoding/binary"
	"math/bits"
)

// A stream of integers is cut into pages, so that a reader can skip to the rows that it wants,
// and a page into groups, each packed at its own width.
const (
	pageSize  = 256
	groupSize = 32
	// narrow bounds the values of a stream, so that no sum overflows and a residual fits one load.
	narrow   = 1 << 53
	maxWidth = 56
	newBase  = 0x80
)

// appendInts appends values in (-narrow, narrow) as a block.
func appendInts(dst []byte, values []int64) []byte {
	var (
		start  = len(dst)
		page   [pageSize*maxWidth/8 + 128]byte
		deltas [pageSize]int64
	)
	for ; len(values) > 0; values = values[min(pageSize, len(values)):] {
		dst = appendBlock(dst, appendPage(page[:0], values[:min(pageSize, len(values))], deltas[:]))
	}
	return endBlock(dst, start)
}

func appendPage(dst []byte, values, deltas []int64) []byte {
	var step int64
	if len(values) > 1 {
		step = values[1] - values[0] // stands in for the first delta, so that it does not widen its group
	}
	dst = binary.AppendVarint(dst, values[0]-step)
	if even(values, step) {
		// With no groups, every value is one unit after the one before it.
		return binary.AppendVarint(dst, step)
	}
	deltas = deltas[:len(values)]
	previous := values[0] - step
	for i, value := range values {
		deltas[i], previous = value-previous, value
	}
	dst = binary.AppendVarint(dst, divideOut(deltas))
	base := int64(1)
	for ; len(deltas) > 0; deltas = deltas[min(groupSize, len(deltas)):] {
		dst, base = appendGroup(dst, deltas[:min(groupSize, len(deltas))], base)
	}
	return dst
}

func even(values []int64, step int64) bool {
	if step == 0 {
		return len(leading(values)) == 1
	}
	expected := values[0]
	for _, value := range values {
		if value != expected {
			return false
		}
		expected += step
	}
	return true
}

// divideOut divides deltas, which are not all zero, by their greatest common divisor and returns it.
func divideOut(deltas []int64) int64 {
	var unit, last int64
	for _, delta := range deltas {
		if delta == last {
			continue
		}
		last = delta
		for a := max(delta, -delta); a != 0; {
			if unit != 0 {
				a %= unit
			}
			if a != 0 {
				unit, a = a, unit
			}
		}
		if unit == 1 {
			return 1
		}
	}
	var quotient int64
	last = 0
	for i, delta := range deltas {
		if delta != last {
			last, quotient = delta, delta/unit
		}
		deltas[i] = quotient
	}
	return unit
}

// appendGroup packs how far each delta is above a base, and returns that base.
func appendGroup(dst []byte, deltas []int64, base int64) ([]byte, int64) {
	low, high := deltas[0], deltas[0]
	for _, delta := range deltas {
		low, high = min(low, delta), max(high, delta)
	}
	width := uint(bits.Len64(uint64(high - low)))
	if low >= base && uint64(high-base)>>width == 0 {
		dst = append(dst, byte(width))
	} else {
		// Centred in the room that the width leaves, the base is likely to suit the next group too.
		base = low - (1<<width-1-(high-low))/2
		dst = binary.AppendVarint(append(dst, byte(width)|newBase), base)
	}
	if width == 0 {
		return dst, base
	}
	var (
		at      = len(dst)
		out     = dst[:cap(dst)]
		pending uint64
		held    uint
	)
	put := func(residuals uint64, length uint) {
		pending, held = pending<<(length&63)|residuals, held+length
		binary.BigEndian.PutUint64(out[at:], pending<<((64-held)&63))
		at, held = at+int(held>>3), held&7
	}
	for w := width & 63; len(deltas) >= 4 && 4*width <= maxWidth; deltas = deltas[4:] {
		put(uint64((((deltas[0]-base)<<w|(deltas[1]-base))<<w|(deltas[2]-base))<<w|(deltas[3]-base)), 4*width)
	}
	for _, delta := range deltas {
		put(uint64(delta-base), width)
	}
	return dst[:at+int(held+7)>>3], base
}

// ints reads the block that appendInts wrote for rows values, keeping those from index first on in dst.
func (r *reader) ints(dst []int64, first, rows int) {
	pages := r.block()
	for start := 0; start < first+len(dst) && !r.failed(); start += pageSize {
		page, n := pages.block(), min(pageSize, rows-start)
		switch at := start - first; {
		case at+n <= 0:
		case at >= 0 && at+n <= len(dst):
			page.page(dst[at : at+n])
		default:
			var whole [pageSize]int64
			page.page(whole[:n])
			copy(dst[max(at, 0):], whole[max(-at, 0):n])
		}
	}
}

func (r *reader) page(dst []int64) {
	value, unit, base := r.varint(), r.varint(), int64(1)
	if len(r.data) == 0 && unit == 0 {
		dst[0] = value
		repeat(dst, 1)
		return
	}
	if len(r.data) == 0 {
		for i := range dst {
			value += unit
			dst[i] = value
		}
		return
	}
	for ; len(dst) > 0 && !r.failed(); dst = dst[min(groupSize, len(dst)):] {
		group, header := dst[:min(groupSize, len(dst))], r.byte()
		if header&newBase != 0 {
			base = r.varint()
		}
		width := uint(header &^ newBase)
		packed := r.bytes((len(group)*int(width) + 7) / 8)
		if width > maxWidth || r.failed() {
			r.fail()
			return
		}
		// The checksum follows all packed bits, so eight bytes can be loaded at any of them.
		value = unpack(group, packed[:len(packed)+checksumSize], width, value, base, unit)
	}
}

func unpack(dst []int64, packed []byte, width uint, value, base, unit int64) int64 {
	var (
		bit  uint
		word uint64
	)
	mask := uint64(1)<<(width&63) - 1
	next := func() int64 {
		word = bits.RotateLeft64(word, int(width))
		value += (base + int64(word&mask)) * unit
		return value
	}
	for ; len(dst) >= 4 && 4*width <= maxWidth; dst, bit = dst[4:], bit+4*width {
		word = binary.BigEndian.Uint64(packed[bit>>3:]) << (bit & 7)
		dst[0], dst[1], dst[2], dst[3] = next(), next(), next(), next()
	}
	for i := range dst {
		word = binary.BigEndian.Uint64(packed[bit>>3:]) << (bit & 7)
		dst[i], bit = next(), bit+width
	}
	return value
}
