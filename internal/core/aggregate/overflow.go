package aggregate

import (
	"slices"
	"time"

	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/frame"
)

// totalling are the functions whose results are read from a total.
var totalling = []Kind{Sum, Avg, Integral, TWAvg, Increase, Decrease}

// Bounded passes on rows of states, and fails at one with a total that its type cannot hold. zone is for the message.
func (p *Plan) Bounded(states frame.Stream, zone *time.Location) frame.Stream {
	return func(yield func(*frame.Frame, error) bool) {
		for f, err := range states {
			for i := 0; err == nil && i < len(p.Outputs); i++ {
				err = refuseOverflow(p.Aggregations[i], p.Outputs[i], f, zone)
			}
			if err != nil {
				yield(nil, err)
				return
			} else if !yield(f, nil) {
				return
			}
		}
	}
}

func refuseOverflow(a Aggregation, o Output, states *frame.Frame, zone *time.Location) error {
	refuse := func(row int, cause string) error {
		at := states.At(row)
		return fault.Conflict.Errorf("%s of entity %q in the bucket at %s %s", o.Name, at.Entity, at.Time.Format(zone), cause)
	}
	if value := states.Column(o.Value.Name); value != nil && value.Type == frame.Number && slices.Contains(totalling, a.Function.Kind) {
		// A total is a gap only where a float has overflowed.
		if row := slices.Index(value.Cells, frame.Gap); row >= 0 {
			return refuse(row, "is too large for a 64-bit float. Mend the rows there")
		}
	} else if a.Function.Kind == Sum && o.Type == frame.Integer {
		exact := states.Column(state{kind: sumState, input: frame.Field{Name: a.Column}}.fields()[1].Name)
		for row := 0; exact != nil && row < states.Len(); row++ {
			if exact.Has(row) {
				return refuse(row, "would be "+exact.Text(row)+", which is too large for a 64-bit integer. "+
					"Mend the rows there, or sum the column as a float, by way of `derive: {NAME: COLUMN * 1}`")
			}
		}
	}
	return nil
}
