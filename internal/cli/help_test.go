package cli

import (
	"bytes"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryCommandShowsAnExample(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(parent *cobra.Command) {
		for _, cmd := range parent.Commands() {
			assert.NotEmpty(t, cmd.Short, cmd.CommandPath())
			assert.Contains(t, cmd.Example, cmd.CommandPath())
			for line := range strings.Lines(cmd.Example) {
				// Quotes and pipes would take a shell.
				if call, found := strings.CutPrefix(strings.TrimSpace(line), "kalends "); found && !strings.ContainsAny(call, `'"|<>#$`) {
					shown, flags, err := newRoot().Find(strings.Fields(call))
					require.NoError(t, err, line)
					assert.NoError(t, shown.ParseFlags(flags), line)
					assert.NoError(t, shown.ValidateArgs(shown.Flags().Args()), line)
				}
			}
			visit(cmd)
		}
	}
	visit(newRoot())
}

func TestWrongCallsNeedNoServer(t *testing.T) {
	t.Setenv("KALENDS_URL", "unused")
	for call, want := range map[string]string{
		"apply":                           "-f FILE_OR_DIR",
		"query":                           "kalends query takes NAME, and got nothing",
		"apply k.yml":                     `takes -f FILE_OR_DIR, and got "k.yml"`,
		"import m":                        `takes ARCHIVE FILE..., and got "m"`,
		"rollup list a b":                 `takes only flags, and got "a" "b"`,
		"query m --where city":            "such as site=linz",
		"query m --bucket 7x":             "--bucket: ",
		"query m --bucket 1h --agg mean":  "Here it is called avg",
		"query m --from yesterday":        `"yesterday" is not a time`,
		"query m --format xml":            "use one of table, csv, json, parquet",
		"query m --fill next":             "use one of null, zero, previous, linear",
		"query m --agg sum":               "--agg needs --bucket",
		"query m --points 9 --bucket day": "Give one of them",
		"delete m --to= --yes":            `"" is not a time`,
		"rollup freeze m":                 "--until",
		"rollup rewind m":                 "--to",
		"rollup melt m":                   "unknown command",
		"status --max-lag soon":           "--max-lag",
	} {
		var stdout, stderr bytes.Buffer
		assert.Equal(t, statusWrongCall, Run(t.Context(), strings.Fields(call), strings.NewReader(""), &stdout, &stderr), call)
		assert.Contains(t, stderr.String(), want, call)
		assert.Empty(t, stdout.String(), call)
	}
}

func TestTableAlignsWideTextAndHidesControls(t *testing.T) {
	table := newTable("NAME", ">ROWS")
	table.add("電力", "7")
	table.add("a\x1b[2J\nb", "1,000")
	var out bytes.Buffer
	table.write(&out)
	require.Equal(t, "NAME      ROWS\n電力         7\na�[2J b  1,000\n", out.String())
}
