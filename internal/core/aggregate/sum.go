package aggregate

import "github.com/kalends/kalends/internal/core/frame"

// sum adds integers and decimals exactly, and other numbers as floats. A sum is its own state,
// since it is nearly always a decimal again; where it is not, exact spells it.
func (r *reducer) sum(in []*frame.Column, out, exact *frame.Column) {
	var spelt *frame.Column
	if r.merging {
		spelt = in[1]
	}
	dense, cells := r.values(in[0])
	for i, c := range cells {
		var (
			values = dense.Words[c.from:c.to]
			sum    int128
			some   = c.from < c.to
		)
		if spelt != nil {
			values, some = withoutSpelt(in[0], spelt, r.cells[i], out.Type, &sum)
		}
		var text string
		switch {
		case r.merging && overflowed(in[0], r.cells[i]):
			out.AppendBlank(frame.Gap)
		case !some:
			out.AppendBlank(frame.Absent)
		case out.Type == frame.Number:
			text = sumNumbers(frame.NumbersOf(values), sum, out)
		default:
			text = sumIntegers(values, sum, out)
		}
		if text != "" {
			exact.Pad(i)
			exact.AppendText(text)
		}
	}
}

// withoutSpelt adds a cell's exact texts to sum, and returns the sums that have none.
func withoutSpelt(sums, spelt *frame.Column, c cell, t frame.Type, sum *int128) (rest []int64, some bool) {
	scale := int64(1)
	if t == frame.Number {
		scale = nanos
	}
	for row := c.from; row < c.to; row++ {
		if spelt.Has(row) {
			sum.addText(spelt.Text(row), scale)
			some = true
		} else if sums.Has(row) {
			rest, some = append(rest, sums.Words[row]), true
		}
	}
	return rest, some
}

func sumIntegers(values []int64, sum int128, out *frame.Column) (exact string) {
	for _, v := range values {
		sum.add(v)
	}
	if v, ok := sum.int64(); ok {
		out.AppendInteger(v)
		return ""
	}
	out.AppendBlank(frame.Absent)
	return sum.big().String()
}

func sumNumbers(values []float64, start int128, out *frame.Column) (exact string) {
	small, n := sumSmall(values)
	if n == len(values) && start == (int128{}) && -decimalLimit < small && small < decimalLimit {
		out.AppendNumber(float64(small) / nanos)
		return ""
	}
	sum := start
	sum.add(small)
	for _, v := range values[n:] {
		mantissa, factor, ok := decimal(v)
		if !ok {
			before, _ := start.asNumber()
			out.AppendNumber(before + total(values))
			return ""
		}
		sum.addScaled(mantissa, factor)
	}
	v, exact := sum.asNumber()
	out.AppendNumber(v)
	return exact
}

// sumSmall adds, in billionths, the first n values, as far as they are decimals below a million. That is the usual case.
func sumSmall(values []float64) (sum int64, n int) {
	const (
		most    = 9000    // fit an int64
		rounder = 3 << 51 // a float this large has no fraction
	)
	values = values[:min(len(values), most)]
	for i, v := range values {
		scaled := float64(v*nanos) + rounder - rounder
		if !(scaled*scaled < decimalLimit*decimalLimit) || scaled/nanos != v {
			return sum, i
		}
		sum += int64(scaled)
	}
	return sum, len(values)
}
