package workflows_test

import (
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"

	"github.com/kalends/kalends/workflows"
)

// typeNames collects the names of workflows as they are registered.
type typeNames map[string]bool

func (names typeNames) RegisterWorkflow(workflow any) {
	name := runtime.FuncForPC(reflect.ValueOf(workflow).Pointer()).Name()
	names[name[strings.LastIndex(name, ".")+1:]] = true
}

// A change that fails here would break the workflows that are running during an upgrade: put it behind workflow.GetVersion.
// To save histories that testdata lacks, run: go test ./e2e -record-histories
func TestSavedHistoriesReplay(t *testing.T) {
	unsaved := typeNames{}
	workflows.Register(unsaved)
	replayer := worker.NewWorkflowReplayer()
	workflows.Register(replayer)
	paths, err := filepath.Glob("testdata/*.json")
	require.NoError(t, err)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			file, err := os.Open(path)
			require.NoError(t, err)
			defer file.Close()
			history, err := client.HistoryFromJSON(file, client.HistoryJSONOptions{})
			require.NoError(t, err)
			delete(unsaved, history.GetEvents()[0].GetWorkflowExecutionStartedEventAttributes().GetWorkflowType().GetName())
			require.NoError(t, replayer.ReplayWorkflowHistory(log.NewStructuredLogger(slog.New(slog.DiscardHandler)), history))
		})
	}
	require.Empty(t, slices.Sorted(maps.Keys(unsaved)), "these workflows have no saved history")
}
