package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/kalends/kalends/activities"
)

// RollCall does nothing: that it ends shows that a process is alive. Temporal's own list of
// pollers cannot, since an idle process and a killed one look the same in it for over a minute.
func RollCall(workflow.Context) error { return nil }

// Roll is some of an installation's processes. It has a task queue for RollCall alone, so a busy process still answers.
type Roll string

// The rolls.
const (
	Processes Roll = "processes"
	Workers   Roll = "workers"
)

// Queue returns the roll's task queue in an installation whose own is base.
func (r Roll) Queue(base string, of activities.Installation) string {
	return fmt.Sprintf("%s-%s-%s", base, r, of)
}
