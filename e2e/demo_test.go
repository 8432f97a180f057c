package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/testkit"
)

func TestDemoIsRolledUpFedAndSurvivesARestart(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	dev, _ := startDev(s, "--demo", "-f", s.file("own.yml", "archives: {own: {columns: {x: number}}}"))
	lines := func(args ...string) int {
		return strings.Count(s.run(append([]string{"query", "--format", "json", "--entity", "loft"}, args...)...), "\n")
	}
	require.GreaterOrEqual(t, lines("homes_monthly", "--stored"), 23)
	days := []string{"--stored", "--from", "-20d", "--to", "-2d"}
	require.Less(t, lines(append(days, "homes_daily")...), lines(append(days, "energy_daily")...)-2, "the outage")
	s.run("archive", "show", "own")
	s.run("status", "--check")

	before := lines("homes", "--from", "2000")
	testkit.Eventually(t, "a new reading", func() bool { return lines("homes") > before })

	s.run("rollup", "delete", "energy_monthly", "--yes")
	dev.stop()
	startDev(s, "--demo")
	require.Less(t, lines("homes"), before+100)
	require.NotContains(t, s.run("rollup", "list"), "energy_monthly")
	s.run("check")
}
