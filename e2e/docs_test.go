package e2e

import (
	"cmp"
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/face/api"
	"github.com/kalends/kalends/internal/process/devstack/localpg"
	"github.com/kalends/kalends/internal/testkit"
)

var (
	// notRun are the only commands that the test leaves out: these tests themselves, the benchmark, installing and Docker.
	notRun = regexp.MustCompile(`^(go test|go run \./bench|go install|docker compose)\b[^;&#\n]*(#.*)?$`)
	// endless commands have only their flags checked. The page's tenant stands for the server that they start.
	endless = regexp.MustCompile(`^(?:go run \.|kalends) (dev|serve)\b([^;&#\n]*)(#.*)?$`)
	// strayCommand finds a command in a block that is not marked as sh.
	strayCommand = regexp.MustCompile(`(?m)^\s*(\$ |[A-Z_]+=\S* |(kalends|curl|psql|pg_\w+|temporal|go|docker|SELECT|CREATE|INSERT) )`)
	shownStatus  = regexp.MustCompile(`# exits with (\d+)`)
	shownPath    = regexp.MustCompile(`(?m)^# (\S+\.yml)$`)
	webAddress   = regexp.MustCompile(`https?://[^/\s'"]+`)
	localLink    = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
)

// Each page is followed from top to bottom, on a tenant of its own, in a directory that has examples/. A guide starts in an empty one.
//
//	sh          each command must succeed, or end as its comment "# exits with N" says. A query must find rows
//	sql         runs in psql, and a SELECT must find rows
//	text, json  directly after one of those, is what its last command prints; "…" in a text stands for anything
//	yaml        is saved under the path in its comment, or as kalends.yml, and must pass a dry run of apply
//
// No other block may hold a command.
func TestDocsCanBeFollowed(t *testing.T) {
	t.Parallel()
	for _, page := range docPages(t) {
		t.Run(filepath.Base(page.path), func(t *testing.T) {
			t.Parallel()
			r := &docReader{t: t, inCheckout: filepath.Base(filepath.Dir(page.path)) != "guides"}
			for _, block := range page.blocks() {
				r.follow(block)
			}
		})
	}
}

// docReader does what one page says.
type docReader struct {
	t          *testing.T
	inCheckout bool
	tenant     *tenant // nil until the page needs one
	// newDatabase is an empty one, for a page that restores a backup.
	newDatabase string
}

func (r *docReader) follow(block docBlock) {
	switch block.language {
	case "sh":
		var printed string
		for _, command := range block.commands() {
			printed = r.command(block.place, command)
		}
		r.compare(block.output, printed)
	case "sql":
		r.compare(block.output, r.sql(block))
	case "yaml":
		r.yaml(block)
	case "json":
		require.True(r.t, json.Valid([]byte(block.code)), block.place)
	case "text", "":
		require.NotRegexp(r.t, strayCommand, block.code, "%s: fence commands as sh or sql", block.place)
	default:
		r.t.Fatalf("%s: a block of %q is not tested. Use sh, sql, yaml, json or text", block.place, block.language)
	}
}

func (r *docReader) compare(shown *docBlock, printed string) {
	switch {
	case shown == nil:
	case shown.language == "json":
		assert.JSONEq(r.t, shown.code, printed, shown.place)
	default:
		assert.True(r.t, shown.matches(printed), "%s: the output is\n%s", shown.place, printed)
	}
}

// kalends returns the page's tenant, whose shell is that of a user who has just cloned and installed.
func (r *docReader) kalends() *tenant {
	if r.tenant != nil {
		return r.tenant
	}
	for _, program := range []string{"bash", "curl", "temporal"} {
		testkit.Program(r.t, program)
	}
	k, home := newTenant(r.t), r.t.TempDir()
	if r.inCheckout {
		require.NoError(r.t, os.CopyFS(filepath.Join(k.dir, "examples"), os.DirFS("../examples")))
	}
	require.NoError(r.t, os.Symlink(binary(r.t), filepath.Join(home, "kalends")))
	require.NoError(r.t, os.WriteFile(filepath.Join(home, ".curlrc"), []byte("silent\nfail-with-body\nnoproxy = *\n"), 0o644))
	path := strings.Join([]string{home, r.postgresBin(), os.Getenv("PATH")}, string(os.PathListSeparator))
	k.shell = k.with("PATH="+path, "CURL_HOME="+home, "KALENDS_DATABASE_URL="+k.databaseURL)
	r.tenant = k
	return k
}

// command runs one command, and returns what a page would show of it: its result, and its error if it fails.
func (r *docReader) command(place, command string) string {
	if notRun.MatchString(command) {
		return ""
	}
	command = endless.ReplaceAllString(command, "kalends $1 --help$2")
	k := r.kalends()
	// The default address and task queue stand for the tenant's.
	script := strings.NewReplacer(api.DefaultURL, k.url, "--task-queue kalends", "--task-queue "+k.taskQueue).Replace(command)
	for _, address := range webAddress.FindAllString(script, -1) {
		require.Equal(r.t, k.url, address, "%s: call only %s", place, api.DefaultURL)
	}
	if strings.Contains(command, "$NEW_DATABASE_URL") && r.newDatabase == "" {
		r.newDatabase = newIdleTenant(r.t).databaseURL
	}
	s := k.with("NEW_DATABASE_URL=" + r.newDatabase)
	status := 0
	if shown := shownStatus.FindStringSubmatch(command); shown != nil {
		status, _ = strconv.Atoi(shown[1]) // it is digits
	}
	result := s.exec("", "bash", "-euo", "pipefail", "-c", script)
	require.Equal(r.t, status, result.status, "%s: %s\n%s%s", place, command, result.stdout, result.stderr)
	if status != 0 {
		return result.stdout + result.stderr
	}
	if strings.HasPrefix(command, "kalends query") && !strings.ContainsAny(command, ">|") {
		assert.Regexp(r.t, `\d{4}-\d\d-\d\dT`, result.stdout, "%s: %s finds no rows", place, command)
	}
	return result.stdout
}

// grafanaMacros are filled in as by a dashboard that shows the time of the example.
var grafanaMacros = strings.NewReplacer("$__timeFrom()", "'2024-03-01T00:00:00Z'", "$__timeTo()", "'2024-05-01T00:00:00Z'")

func (r *docReader) sql(block docBlock) string {
	if strings.Contains(block.code, "CREATE SCHEMA kalends") {
		r.setUpDatabase(block)
		return ""
	}
	printed := r.psql(r.kalends().databaseURL, block.place, grafanaMacros.Replace(block.code))
	assert.NotContains(r.t, printed, "(0 rows)", block.place)
	return printed
}

// roleKalends lets one page at a time have that role, since all databases of a server share their roles.
var roleKalends sync.Mutex

// setUpDatabase runs SQL that prepares an empty database for the role kalends, and shows that this is enough.
func (r *docReader) setUpDatabase(block docBlock) {
	empty := newIdleTenant(r.t)
	roleKalends.Lock()
	defer roleKalends.Unlock()
	r.psql(empty.databaseURL, block.place, block.code)
	address, err := url.Parse(empty.databaseURL)
	require.NoError(r.t, err)
	address.User = url.UserPassword("kalends", "change-me")
	empty.run("migrate", "--database-url", address.String())
	r.psql(empty.databaseURL, block.place, "DROP OWNED BY kalends CASCADE; DROP ROLE kalends")
}

func (r *docReader) psql(databaseURL, place, script string) string {
	psql := filepath.Join(r.postgresBin(), "psql")
	result := newShell(r.t, "PGTZ=UTC", "PGCLIENTENCODING=UTF8").exec(script, psql, "--no-psqlrc", "--set=ON_ERROR_STOP=1", databaseURL)
	require.Zero(r.t, result.status, "%s\n%s", place, result.stderr)
	return result.stdout
}

// postgresBin has the clients of the server's own version, which pg_dump needs.
func (r *docReader) postgresBin() string {
	bin, err := localpg.Find(r.t.Context(), "")
	if err != nil {
		testkit.Missing(r.t, "%v", err)
	}
	return bin
}

func (r *docReader) yaml(block docBlock) {
	path := "kalends.yml"
	if shown := shownPath.FindStringSubmatch(block.code); shown != nil {
		path = shown[1]
	}
	r.kalends().file(path, block.code)
	if path == "prometheus.yml" {
		r.command(block.place, testkit.Program(r.t, "promtool")+" check config --syntax-only "+path)
	} else {
		top, _, _ := strings.Cut(path, "/")
		r.command(block.place, "kalends apply --dry-run -f "+top)
	}
}

func TestDocsLinkToFilesAndHeadingsThatExist(t *testing.T) {
	t.Parallel()
	for _, page := range docPages(t) {
		for _, link := range localLink.FindAllStringSubmatch(page.text, -1) {
			target := filepath.Join(filepath.Dir(page.path), cmp.Or(link[1], filepath.Base(page.path)))
			_, err := os.Stat(target)
			if assert.NoError(t, err, page.path) && link[2] != "" {
				assert.Contains(t, anchors(t, target), link[2], page.path)
			}
		}
	}
}

// anchors spells a page's headings as GitHub does.
func anchors(t *testing.T, path string) (names []string) {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(string(text), -1) {
		words := regexp.MustCompile(`[^\pL\pN _-]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		names = append(names, strings.ReplaceAll(words, " ", "-"))
	}
	return names
}
