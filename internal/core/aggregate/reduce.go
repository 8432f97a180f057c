package aggregate

import (
	"cmp"
	"math"
	"slices"

	"github.com/kalends/kalends/internal/core/frame"
)

// cell is the rows of a frame that make one output row.
type cell struct{ from, to int }

// reducer turns each cell of a frame into a row of states.
type reducer struct {
	in    *frame.Frame
	cells []cell
	// merging says that the frame holds states, and not raw rows.
	merging bool

	sparse, dense *frame.Column
	denseCells    []cell
}

// reduce returns the stored columns of some states.
func (r *reducer) reduce(states []state) []frame.Column {
	var columns []frame.Column
	for _, s := range states {
		fields := s.fields()
		sources := []*frame.Column{r.in.Column(s.input.Name)}
		if r.merging {
			sources = sources[:0]
			for _, field := range fields {
				sources = append(sources, r.in.Column(field.Name))
			}
		}
		if !slices.ContainsFunc(sources, func(c *frame.Column) bool { return c != nil && !c.Blank() }) {
			continue
		}
		out := make([]frame.Column, len(fields))
		for i, field := range fields {
			out[i].Field = field
			if s.kind != sumState || i == 0 { // an exact sum is rare
				out[i].Words = make([]int64, 0, len(r.cells))
			}
		}
		r.state(s, sources, out)
		for _, column := range out {
			if !column.Blank() {
				column.Pad(len(r.cells))
				columns = append(columns, column)
			}
		}
	}
	return columns
}

func (r *reducer) state(s state, in []*frame.Column, out []frame.Column) {
	switch s.kind {
	case countState:
		r.count(in[0], &out[0])
	case sumState:
		r.sum(in, &out[0], &out[1])
	case minState, maxState:
		r.extreme(in[0], &out[0], s.kind == maxState)
	case firstState, lastState:
		r.edge(in[0], &out[0], s.kind == lastState)
	case momentsState:
		r.moments(in, out)
	case sketchState:
		r.sketch(in[0], s.arguments, out)
	case distinctState:
		r.distinct(in[len(in)-1], out)
	case timeOfMinState, timeOfMaxState:
		r.timeOfExtreme(in, out, s.kind == timeOfMaxState)
	case circleState:
		r.circle(in, out)
	case integralState, timeInState, increaseState, decreaseState:
		for i := range in {
			r.amount(in[i], &out[i])
		}
	}
}

// values returns a column with only the rows that have a value, and the cells in it.
func (r *reducer) values(c *frame.Column) (*frame.Column, []cell) {
	if c == nil {
		return &frame.Column{}, make([]cell, len(r.cells))
	}
	if c.Dense() {
		return c, r.cells
	}
	if r.sparse == c { // a column's states are reduced one after another
		return r.dense, r.denseCells
	}
	dense := &frame.Column{Field: c.Field, Texts: c.Texts, Words: make([]int64, 0, c.Len())}
	cells := make([]cell, len(r.cells))
	for i, rows := range r.cells {
		cells[i].from = dense.Len()
		for row := rows.from; row < rows.to; row++ {
			if c.Cells[row] == frame.Value {
				dense.Words = append(dense.Words, c.Words[row])
			}
		}
		cells[i].to = dense.Len()
	}
	r.sparse, r.dense, r.denseCells = c, dense, cells
	return dense, cells
}

// numbers is values, for any numeric type, as floats.
func (r *reducer) numbers(c *frame.Column) ([]float64, []cell) {
	dense, cells := r.values(c)
	if dense.Type == frame.Number {
		return dense.Numbers(), cells
	}
	floats := make([]float64, dense.Len())
	for i, word := range dense.Words {
		floats[i] = float64(word)
	}
	return floats, cells
}

func (r *reducer) count(in, out *frame.Column) {
	dense, cells := r.values(in)
	for _, c := range cells {
		n := int64(c.to - c.from)
		if r.merging {
			n = total(dense.Words[c.from:c.to])
		}
		if n == 0 {
			out.AppendBlank(frame.Absent)
		} else {
			out.AppendInteger(n)
		}
	}
}

func total[T int64 | float64](values []T) (sum T) {
	for _, v := range values {
		sum += v
	}
	return sum
}

// extreme compares numbers as integers, which is quicker. With all but the sign flipped in the negative ones, their bits are in order.
func (r *reducer) extreme(in, out *frame.Column, highest bool) {
	dense, cells := r.values(in)
	var flip, turn int64
	if dense.Type == frame.Number {
		flip = math.MaxInt64
	}
	if highest {
		turn = -1
	}
	for _, c := range cells {
		if c.from == c.to {
			out.AppendBlank(frame.Absent)
			continue
		}
		least := int64(math.MaxInt64)
		for _, word := range dense.Words[c.from:c.to] {
			least = min(least, word^word>>63&flip^turn)
		}
		least ^= turn
		out.AppendInteger(least ^ least>>63&flip)
	}
}

// edge needs no times in its state: the buckets that it merges are in order and do not overlap.
func (r *reducer) edge(in, out *frame.Column, last bool) {
	dense, cells := r.values(in)
	for _, c := range cells {
		row := c.from
		if last {
			row = c.to - 1
		}
		switch {
		case c.from == c.to:
			out.AppendBlank(frame.Absent)
		case dense.Type == frame.Text:
			out.AppendText(dense.Text(row))
		default:
			out.AppendInteger(dense.Words[row])
		}
	}
}

// amount merges what was spread over time. Only states reach it: see spread.go for raw rows.
func (r *reducer) amount(in, out *frame.Column) {
	values, cells := r.numbers(in)
	for _, c := range cells {
		switch {
		case overflowed(in, r.cells[out.Len()]):
			out.AppendBlank(frame.Gap)
		case c.from == c.to:
			out.AppendBlank(frame.Absent)
		default:
			out.AppendNumber(tidy(total(values[c.from:c.to])))
		}
	}
}

// overflowed reports whether a state is a gap in any row of a cell. It is one where a float
// overflowed, and makes every bucket above it null too.
func overflowed(state *frame.Column, c cell) bool {
	return state != nil && state.Cells != nil && slices.Contains(state.Cells[c.from:c.to], frame.Gap)
}

// timeOfExtreme fills the earliest time of the highest or lowest value, and then that value.
func (r *reducer) timeOfExtreme(in []*frame.Column, out []frame.Column, highest bool) {
	values, times := in[len(in)-1], r.in.Times
	timeAt := func(row int) int64 {
		if r.merging {
			return in[0].Words[row]
		}
		return int64(times[row])
	}
	for _, c := range r.cells {
		best := -1
		for row := c.from; row < c.to; row++ {
			if !values.Has(row) {
				continue
			}
			if best < 0 {
				best = row
			} else if order := compareRows(values, row, best); order == 0 && timeAt(row) < timeAt(best) || order != 0 && order > 0 == highest {
				best = row
			}
		}
		if best < 0 {
			appendAbsent(out)
		} else {
			out[0].AppendInteger(timeAt(best))
			out[1].AppendInteger(values.Words[best])
		}
	}
}

func compareRows(c *frame.Column, i, j int) int {
	if c.Type == frame.Number {
		return cmp.Compare(c.Float(i), c.Float(j))
	}
	return cmp.Compare(c.Words[i], c.Words[j])
}
