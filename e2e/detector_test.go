package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"

	"github.com/kalends/kalends/internal/testkit"
)

// detectsRaces is true under go test -race, which builds kalends with the detector too.
var detectsRaces = func() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}()

// watchRaces has the processes that tests start write their races to files, since one that is killed has
// no exit status to tell of them. The function that it returns gives those reports as an error.
func watchRaces() (reports func() error) {
	if !detectsRaces {
		return func() error { return nil }
	}
	dir, err := testkit.SharedDir()
	if err == nil {
		err = errors.Join(os.Chmod(dir, 0o777), os.Setenv("GORACE", "atexit_sleep_ms=0 exitcode=0 log_path="+filepath.Join(dir, "race")))
	}
	return func() error {
		paths, globErr := filepath.Glob(filepath.Join(dir, "race.*"))
		errs := []error{err, globErr}
		for _, path := range paths {
			report, err := os.ReadFile(path)
			errs = append(errs, err, fmt.Errorf("%s", report))
		}
		return errors.Join(errs...)
	}
}
