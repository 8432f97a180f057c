package calendar

import (
	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/service/rollup"
)

// State is what a cell of the calendar shows.
type State string

// The states of a partition. The first that applies wins.
const (
	Outside State = "outside" // before the first partition, or after today's
	Live    State = "live"    // a run that has not ended covers it
	Done    State = "done"    // stored and current, or frozen
	Failed  State = "failed"  // the last run over it failed
	Behind  State = "behind"  // the source has rows for a due bucket that are not taken in
	Open    State = "open"
	Frozen  State = "frozen" // before it was computed
)

func (s State) look() Look {
	if s == Frozen {
		return Look{string(s), "frozen, not computed"}
	}
	return Look{string(s), string(s)}
}

// Mode is a way to look at the calendar.
type Mode string

// The picker shows as open what the coverage mode shows as behind.
const (
	Picker   Mode = "picker"
	Coverage Mode = "coverage"
)

// Cell is a partition, or a day in the year mode.
type Cell struct {
	Key     string `json:"key"`
	State   State  `json:"state" enum:"outside,live,done,failed,behind,open,frozen"`
	Empty   bool   `json:"empty,omitempty" doc:"The cell is done, and has no rows."`
	Fate    Fate   `json:"fate,omitempty" enum:"expired,unknown,held,final" doc:"Why a done cell is not computed again."`
	Horizon bool   `json:"horizon,omitempty" doc:"The latest horizon of any entity lies in the cell."`
}

// Look is how a cell is drawn: by its fate, as empty, or else by its state.
type Look struct {
	Name, Meaning string
}

var emptyLook = Look{"empty", "done, no rows"}

// Look returns how the cell is drawn.
func (c Cell) Look() Look {
	switch {
	case c.Empty:
		return emptyLook
	case c.Fate != "":
		return c.Fate.look()
	default:
		return c.State.look()
	}
}

// Looks lists every look, for a legend.
var Looks = []Look{
	Outside.look(), Live.look(), Done.look(), emptyLook, Final.look(), Held.look(), Expired.look(), Unknown.look(),
	Failed.look(), Behind.look(), Open.look(), Frozen.look(),
}

// CountLooks counts cells by their look.
func CountLooks(cells []Cell) map[Look]int {
	counts := map[Look]int{}
	for _, cell := range cells {
		counts[cell.Look()]++
	}
	return counts
}

// Counts counts cells by state.
type Counts struct {
	Outside int `json:"outside"`
	Live    int `json:"live"`
	Done    int `json:"done"`
	Failed  int `json:"failed"`
	Behind  int `json:"behind"`
	Open    int `json:"open"`
	Frozen  int `json:"frozen,omitempty" doc:"Frozen before they were computed."`
}

// Of returns the count of one state.
func (c Counts) Of(state State) int { return *c.field(state) }

func (c *Counts) field(state State) *int {
	switch state {
	case Outside:
		return &c.Outside
	case Live:
		return &c.Live
	case Done:
		return &c.Done
	case Failed:
		return &c.Failed
	case Behind:
		return &c.Behind
	case Frozen:
		return &c.Frozen
	default:
		return &c.Open
	}
}

func count(cells []Cell) (counts Counts) {
	for _, cell := range cells {
		*counts.field(cell.State)++
	}
	return counts
}

// facts are what the database knows of a pipeline's time.
type facts struct {
	first chrono.Time // not finite if the pipeline has no start
	due   chrono.Time // buckets that end by then are due

	done, behind, live, failed chrono.Set
	frozen                     chrono.Set // before it was computed
	blocking                   chrono.Set // before the first bucket, and needed by the rollups above
	filled                     chrono.Set // has rows
	held                       chrono.Set // frozen, computed or not

	hasPast bool
	past    rollup.Past
	horizon *Horizon
}

// Sheet is the state of every partition of a pipeline at one moment. Any page is cut from it with no further query.
type Sheet struct {
	name       string
	partitions Partitions
	now        chrono.Time
	// inside runs from the first partition through today's. The sets are whole partitions within it.
	inside                       chrono.Span
	live, failed, behind, undone chrono.Set
	frozen, filled, held         chrono.Set
	past                         rollup.Past
	horizon                      *Horizon
}

func newSheet(name string, p Partitions, f facts, mode Mode, now chrono.Time) *Sheet {
	s := &Sheet{name: name, partitions: p, now: now, filled: f.filled, held: f.held, past: f.past, horizon: f.horizon}
	if f.first = min(f.first, f.past.Expired.Start()); !f.first.Finite() {
		return s
	}
	grid := p.Grid()
	s.inside = chrono.Span{From: grid.Floor(f.first), To: grid.Of(now).To}
	touched := func(set chrono.Set) chrono.Set {
		return grid.CoverSet(set.Clip(chrono.Span{From: f.first, To: s.inside.To}))
	}
	s.live = touched(f.live)
	s.undone, s.frozen = touched(f.done.Union(f.frozen).Complement()), touched(f.frozen)
	s.failed = touched(f.failed).Intersect(s.undone)
	if mode == Coverage {
		s.behind = touched(f.behind).Intersect(s.undone)
	}
	return s
}

// state returns the first of live, failed, behind, open, frozen and done that any partition in span has.
func (s *Sheet) state(span chrono.Span) State {
	switch {
	case !s.inside.Overlaps(span):
		return Outside
	case s.live.Overlaps(span):
		return Live
	case s.failed.Overlaps(span):
		return Failed
	case s.behind.Overlaps(span):
		return Behind
	case s.undone.Overlaps(span):
		return Open
	case s.frozen.Overlaps(span):
		return Frozen
	default:
		return Done
	}
}

// cells cuts a span into cells of a kind. One that is smaller than a partition shows its partition.
func (s *Sheet) cells(kind Kind, span chrono.Span) []Cell {
	var cells []Cell
	cut := s.partitions.as(kind)
	for piece := range cut.in(span) {
		cells = append(cells, s.cell(cut.Key(piece.From), piece))
	}
	return cells
}

func (s *Sheet) cell(key string, span chrono.Span) Cell {
	whole := s.partitions.Grid().Cover(s.partitions.own(span))
	cell := Cell{Key: key, State: s.state(whole), Horizon: s.horizon != nil && span.Contains(s.past.LatestHorizon)}
	if cell.State == Done {
		cell.Fate = s.fate(whole)
		cell.Empty = cell.Fate != Expired && cell.Fate != Unknown && !s.filled.Overlaps(whole)
	}
	return cell
}

// Partitions returns how the sheet's time is cut.
func (s *Sheet) Partitions() Partitions { return s.partitions }

// Cell returns the hour, day, month or year that a key names.
func (s *Sheet) Cell(key string) (Cell, error) {
	span, err := s.partitions.Find(key)
	if err != nil {
		return Cell{}, err
	}
	return s.cell(key, span), nil
}

// Recent returns the last n partitions, through today's.
func (s *Sheet) Recent(n int) []Cell {
	grid := s.partitions.Grid()
	span := grid.Of(s.now)
	for range n - 1 {
		span.From = grid.Floor(span.From - 1)
	}
	return s.cells(s.partitions.Kind, span)
}

// Time returns the partitions that are open, behind or failed: what a picker's shortcuts select.
func (s *Sheet) Time(state State) chrono.Set {
	var set chrono.Set
	switch state {
	case Failed:
		set = s.failed
	case Behind:
		set = s.behind.Subtract(s.failed)
	case Open:
		set = s.undone.Subtract(s.failed).Subtract(s.behind)
	case Outside, Live, Done, Frozen:
	}
	return set.Subtract(s.live)
}
