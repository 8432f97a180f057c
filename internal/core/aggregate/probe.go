package aggregate

import (
	"slices"
	"time"

	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/frame"
)

// Side is a direction in time from an edge.
type Side bool

// The sides. Earlier is before the edge; Later is from the edge on.
const (
	Earlier Side = false
	Later   Side = true
)

// Probe collects, for one entity and column, the raw cells on one side of an edge that matter on
// the other side. For carry that is the nearest cell, and for a counter the nearest reading. A meter's
// goes on until no rule can see past its readings, of which a run of zeros is one.
type Probe struct {
	Column frame.Field
	// Limit is how far from the edge a cell can matter.
	Limit time.Duration

	side           Side
	maxStep        time.Duration
	counter, meter bool
	found          []sample // nearest first
	// exchanges are all those of a counter, in order of time.
	exchanges []Exchange
	// lost is the time of a reading that the probe needed, and retention has not kept.
	lost *chrono.Time
}

type sample struct {
	reading
	cell frame.Cell
	text string
}

// Probes returns empty probes for one side. With forChange, they find how far a change reaches;
// without, what computing the buckets needs.
func (p *Plan) Probes(side Side, forChange bool) []Probe {
	var probes []Probe
	for _, s := range p.states {
		probe := Probe{Column: s.input, side: side, maxStep: p.MaxStep, Limit: p.CarryLookback}
		switch {
		case s.counts() && p.keepsMeter(s.input):
			// A reading is judged by an excursion, which rests on the start of an earlier one, and that on the step before it.
			probe.counter, probe.meter, probe.Limit = true, true, 3*min(p.MaxStep, longestLimit/3)
		case s.counts():
			probe.counter, probe.Limit = true, p.MaxStep
		case !s.spreads(), forChange != (side == Later): // a value is carried forward only
			continue
		}
		if !slices.ContainsFunc(probes, func(o Probe) bool { return o.Column == probe.Column && o.counter == probe.counter }) {
			probes = append(probes, probe)
		}
	}
	return probes
}

// longestLimit is beyond any max_step, and within what a Duration holds.
const longestLimit = 250 * 365 * chrono.Day

func (p *Plan) keepsMeter(input frame.Field) bool {
	return p.Counters.Of(input.Name).Kind == Meter && slices.ContainsFunc(p.states, state{kind: increaseState, input: input}.same)
}

// Distance returns how far from a bucket a raw row can be and still count in it.
func (p *Plan) Distance() time.Duration {
	return Furthest(append(p.Probes(Earlier, false), p.Probes(Later, true)...))
}

// Furthest returns the longest limit of some probes.
func Furthest(probes []Probe) (longest time.Duration) {
	for _, probe := range probes {
		longest = max(longest, probe.Limit)
	}
	return longest
}

// FirstStretch returns how far from the edge to look first. A meter needs several readings, and any other probe
// only the nearest, which for a scraped metric is seconds away.
func FirstStretch(probes []Probe) time.Duration {
	if slices.ContainsFunc(probes, func(p Probe) bool { return p.meter }) {
		return 2 * time.Minute
	}
	return 20 * time.Second
}

// Done reports whether cells further from the edge make no difference.
func (p *Probe) Done() bool {
	n := len(p.found)
	if !p.meter {
		return n > 0
	}
	// Every excursion begins and ends with a far step or next to one, so none passes over a whole sight without any.
	calm := n >= sight
	for i := n - sight + 1; calm && i < n; i++ {
		calm = !p.farAt(i)
	}
	return calm || n >= 2*sight
}

// farAt reports whether the step between a reading and the one nearer to the edge is far.
func (p *Probe) farAt(i int) bool {
	if p.side == Earlier {
		return far(p.found[i].value, p.found[i-1].value)
	}
	return far(p.found[i-1].value, p.found[i].value)
}

// Unanswered reports whether a counter's probe has found no reading, or none after a run of zeros.
func (p *Probe) Unanswered() bool {
	return p.counter && (len(p.found) == 0 || !p.Done() && p.SkipsZeros())
}

// Know tells a probe the exchanges of its entity, in order of time.
func (p *Probe) Know(exchanges []Exchange) {
	if p.counter {
		p.exchanges = exchangesOf(p.Column.Name, exchanges)
	}
}

// Searched returns how far back from an edge a probe of the Earlier side has had to look.
func (p *Probe) Searched(edge chrono.Time) chrono.Time {
	if p.Done() {
		return p.found[len(p.found)-1].time
	}
	return edge.Add(-p.Limit)
}

// SkipsZeros reports whether only a reading that is not zero would make a difference now.
func (p *Probe) SkipsZeros() bool { return len(p.found) > 0 && p.found[len(p.found)-1].value == 0 }

// Read takes the entity's next rows, in order of time. For the Earlier side, rows between two
// calls of Advance come nearer to the edge with each call.
func (p *Probe) Read(times []chrono.Time, values frame.Column, round *Round) {
	piece := Probe{side: p.side, meter: p.meter}
	for i := 0; i < len(times) && !piece.Done(); i++ {
		row := i
		if p.side == Earlier {
			row = len(times) - 1 - i
		}
		s := sample{reading: reading{time: times[row], word: values.Words[row]}, cell: values.Cell(row)}
		switch {
		case s.cell == frame.Absent, s.cell == frame.Gap && p.counter:
			continue
		case s.cell == frame.Gap:
		case values.Type == frame.Text:
			s.text = values.Text(row)
		default:
			s.value = values.Float(row)
		}
		piece.keep(s)
	}
	if p.side == Earlier {
		*round = append(piece.found, *round...)
	} else {
		*round = append(*round, piece.found...)
	}
}

// Round is what a probe has read in one stretch of time, nearest first.
type Round []sample

// Advance keeps what matters of a stretch, which lies beyond all earlier ones. It may go past the limit from the edges.
func (p *Probe) Advance(round Round, edges chrono.Span) {
	for _, s := range round {
		if !p.Done() && s.time >= edges.From.Add(-p.Limit) && s.time <= edges.To.Add(p.Limit) {
			p.keep(s)
		}
	}
}

// keep reports whether a sample is more than a further zero of a run.
func (p *Probe) keep(s sample) bool {
	if s.value == 0 && p.SkipsZeros() {
		return false
	}
	p.found = append(p.found, s)
	return true
}

// Reach returns how far from the edge a change on its other side alters results.
func (p *Probe) Reach(edge chrono.Time) chrono.Time {
	switch {
	case p.lost != nil: // the change moves the end of what is unknown
		return *p.lost
	case !p.counter && len(p.found) == 0:
		return edge.Add(p.Limit)
	case p.side == Later:
		return p.reachForward(edge)
	}
	reach := edge
	if len(p.found) > 0 {
		reach = p.found[p.oldestOpen()].time
	}
	for _, e := range p.exchanges {
		if e.At >= p.Searched(edge) {
			return min(reach, e.At)
		}
	}
	return reach
}

// reachForward takes in all that the probe has found. Going by the values would be wrong where a second change has altered them.
func (p *Probe) reachForward(edge chrono.Time) chrono.Time {
	reach := edge
	if len(p.found) > 0 {
		reach = p.found[len(p.found)-1].time
	}
	for _, e := range p.exchanges {
		if e.At == reach || e.At > reach && e.At <= edge.Add(p.Limit) && !p.Done() {
			reach = e.At + 1
		}
	}
	return reach
}

// oldestOpen returns the place of the oldest reading, on the Earlier side, whose step later readings can still change.
func (p *Probe) oldestOpen() int {
	for i := min(len(p.found), sight) - 1; i > 0; i-- {
		if !p.farAt(i) {
			continue
		}
		fell := p.found[i-1].value < p.found[i].value && (i == 1 || i == 2 && p.found[0].value == 0)
		if steady := i+1 < len(p.found) && !p.farAt(i+1); fell || steady {
			return i
		}
	}
	return 0
}

// rows returns the cells that the probe has kept, in order of time.
func (p *Probe) rows() (times []chrono.Time, values frame.Column) {
	values.Field = p.Column
	for n, s := range p.found {
		if p.side == Earlier {
			s = p.found[len(p.found)-1-n]
		}
		times = append(times, s.time)
		s.appendTo(&values)
	}
	return times, values
}

func (s sample) appendTo(column *frame.Column) {
	switch {
	case s.cell == frame.Gap:
		column.AppendBlank(frame.Gap)
	case column.Type == frame.Text:
		column.AppendText(s.text)
	default:
		column.AppendInteger(s.word)
	}
}

// Settled takes a probe of the Earlier side and the probes of the Later one. It reports whether
// the readings are there that decide what the probe's column gives before the edge.
func (p *Probe) Settled(others []Probe, edge chrono.Time) bool {
	if !p.counter || len(p.found) == 0 || p.found[0].time.Add(p.maxStep) < edge {
		return true
	}
	later := others[slices.IndexFunc(others, func(o Probe) bool { return o.Column == p.Column })]
	if later.Done() || slices.ContainsFunc(p.exchanges, func(e Exchange) bool { return e.At >= edge && e.Old != nil }) {
		return true
	}
	all := Probe{side: Earlier, found: slices.Clone(later.found)}
	slices.Reverse(all.found)
	for _, s := range p.found {
		all.keep(s)
	}
	return all.found[all.oldestOpen()].time >= edge
}

// probeIn returns the one of some probes that serves a state, or nil.
func (s state) probeIn(probes []Probe) *Probe {
	for i := range probes {
		if p := &probes[i]; p.Column == s.input && p.counter == s.counts() {
			return p
		}
	}
	return nil
}
