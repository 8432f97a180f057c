package ops

import (
	"errors"
	"slices"
	"sync"

	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/fault"
	"github.com/kalends/kalends/internal/schema"
)

// stage is one rollup's part in a sync. It begins when its sources' stages have ended.
type stage struct {
	name    string
	sources []*stage
	ended   chan struct{}
	blocked bool // by a source that failed
	err     error

	mu         sync.Mutex
	working    bool
	current    bool
	most, left float64 // outstanding time
}

// stagesOf returns a stage for each rollup that is wanted or read by one, sources first.
func stagesOf(wanted []*schema.Archive) []*stage {
	var stages []*stage
	byName := map[string]*stage{}
	var add func(*schema.Archive) *stage
	add = func(a *schema.Archive) *stage {
		if byName[a.Name] == nil {
			st := &stage{name: a.Name, ended: make(chan struct{})}
			for _, source := range a.Rollup.Sources {
				if source.Archive.Rollup != nil {
					st.sources = append(st.sources, add(source.Archive))
				}
			}
			byName[a.Name], stages = st, append(stages, st)
		}
		return byName[a.Name]
	}
	for _, a := range wanted {
		add(a)
	}
	return stages
}

func (st *stage) note(left chrono.Set) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.current, st.working, st.left = left.Empty(), !left.Empty(), 0
	if hull := left.Hull(); !hull.From.Finite() || !hull.To.Finite() {
		st.most = 0 // no pass has yet found where the data lies
		return
	}
	for _, span := range left {
		st.left += float64(span.To - span.From)
	}
	st.most = max(st.most, st.left)
}

func progressOf(stages []*stage) SyncProgress {
	progress := SyncProgress{Rollups: len(stages), Done: 1}
	var done float64
	for _, st := range slices.Backward(stages) {
		st.mu.Lock()
		if st.working {
			progress.Working = st.name
		}
		if st.current {
			progress.Current++
			done++
		} else if st.most > 0 {
			done += 1 - st.left/st.most
		}
		st.mu.Unlock()
	}
	if len(stages) > 0 {
		progress.Done = done / float64(len(stages))
	}
	return progress
}

// failures gives the cause of each stage that failed, and names the rollups that it held up.
func failures(stages []*stage) error {
	var errs []error
	for _, st := range stages {
		errs = append(errs, st.err)
		if i := slices.IndexFunc(st.sources, func(source *stage) bool { return source.err != nil }); i >= 0 {
			errs = append(errs, fault.Conflict.Errorf("rollup %q cannot be current while its source %q is not", st.name, st.sources[i].name))
		}
	}
	return errors.Join(errs...)
}
