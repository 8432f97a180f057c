package ops

import (
	"cmp"
	"context"
	"time"

	"github.com/kalends/kalends/internal/history"
	"github.com/kalends/kalends/starter"
)

// Markers repairs the markers of entity history.
type Markers struct{ starter *starter.Starter }

// NewMarkers returns Markers.
func NewMarkers(starter *starter.Starter) *Markers { return &Markers{starter} }

// Repair runs RepairMarkers and waits for it, unless no worker turns up.
func (m *Markers) Repair(ctx context.Context, repair history.Repair) ([]history.Unmarked, error) {
	const patience = 10 * time.Second
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	defer time.AfterFunc(patience, func() {
		if err := m.starter.CheckWorkers(ctx); err != nil {
			giveUp(err)
		}
	}).Stop()
	unmarked, err := m.starter.RepairMarkers(ctx, repair)
	return unmarked, cmp.Or(context.Cause(ctx), err)
}
