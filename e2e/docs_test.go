package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/testkit"
)

var (
	// shellBlock is a block of commands and, if a text block follows it directly, what the last of them prints.
	shellBlock = regexp.MustCompile("(?ms)^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?")
	// shownCommand stops where the shell would start something else.
	shownCommand = regexp.MustCompile(`(?m)^\s*(?:\$ )?(?:[A-Z_]+=\S+ )*kalends ([a-z][^|<>&#;\n]*)`)
	codeBlock    = regexp.MustCompile("(?ms)^```(?:sh|console)\n.*?^```")
	localLink    = regexp.MustCompile(`\]\(([^):#]+)[^):]*\)`)
)

func pages(t *testing.T) map[string]string {
	names, err := filepath.Glob("../docs/*.md")
	require.NoError(t, err)
	texts := map[string]string{}
	for _, name := range append(names, "../README.md") {
		text, err := os.ReadFile(name)
		require.NoError(t, err)
		texts[name] = strings.ReplaceAll(string(text), "\\\n", " ")
	}
	return texts
}

// typed runs a script as if it were pasted into a shell that has kalends on its path.
func (s *shell) typed(script string) outcome {
	s.t.Helper()
	return s.with("KALENDS_BINARY="+binary(s.t)).exec("", "sh", "-ec", "kalends() { \"$KALENDS_BINARY\" \"$@\"; }\n"+script)
}

// A page whose first commands load one of the examples can be followed from top to bottom.
func TestDocsCanBeFollowed(t *testing.T) {
	t.Parallel()
	followed := 0
	for name, text := range pages(t) {
		blocks := shellBlock.FindAllStringSubmatch(text, -1)
		if len(blocks) == 0 || !strings.Contains(blocks[0][1], " examples/") {
			continue
		}
		followed++
		t.Run(filepath.Base(name), func(t *testing.T) {
			t.Parallel()
			if strings.Contains(text, "\ncurl ") {
				testkit.Program(t, "curl")
			}
			k := newTenant(t)
			require.NoError(t, os.CopyFS(filepath.Join(k.dir, "examples"), os.DirFS("../examples")))
			for _, block := range blocks {
				result := k.typed(block[1])
				require.Zero(t, result.status, "%s%s%s", block[1], result.stdout, result.stderr)
				require.True(t, strings.HasSuffix(result.stdout, block[2]), "%sprinted\n%s", block[1], result.stdout)
			}
		})
	}
	require.GreaterOrEqual(t, followed, 3)
}

// The other pages speak of the reader's own files and servers, so only their commands and flags are checked.
func TestDocsShowRealCommands(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	for name, text := range pages(t) {
		for _, block := range codeBlock.FindAllString(text, -1) {
			for _, command := range shownCommand.FindAllStringSubmatch(block, -1) {
				if strings.Count(command[1], "'")%2 == 1 || strings.Count(command[1], `"`)%2 == 1 {
					continue // it was cut inside quotes
				}
				result := s.typed("kalends " + command[1] + " --help")
				require.Zero(t, result.status, "%s: kalends %s\n%s", name, command[1], result.stderr)
			}
		}
	}
}

func TestDocsLinkToFilesThatExist(t *testing.T) {
	t.Parallel()
	for name, text := range pages(t) {
		for _, link := range localLink.FindAllStringSubmatch(text, -1) {
			_, err := os.Stat(filepath.Join(filepath.Dir(name), link[1]))
			require.NoError(t, err, name)
		}
	}
}
