package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/kalends/kalends/internal/process/devstack/child"
)

// kalends is `kalends dev` on a new database of the benchmark's server, with its own Temporal inside it.
type kalends struct {
	*database
	workload         workload
	binary, dir, api string
	process          *child.Process
	client           http.Client
}

// ladderConfig defines the archive and its three levels. more has further functions by column, and settings those of the minute level.
func ladderConfig(w workload, more map[string]string, settings string) string {
	aggregations, functions := []string{}, functions
	if w.grouped {
		functions = functions[:len(functions)-1] // a group has no last value
	}
	for _, name := range w.names() {
		aggregations = append(aggregations, name+": ["+strings.Join(functions, ", ")+more[name]+"]")
	}
	if w.grouped {
		aggregations = append(aggregations, "cost: [sum]")
		settings += `, group_by: site, derive: {cost: "power * (hour() >= 6 and hour() < 22 ? 0.3 : 0.18)"}`
	}
	return fmt.Sprintf(`
archives:
  meters: {columns: {%s}}
rollups:
  meters_1m: {source: meters, bucket: 1m, aggregations: {%s}%s}
  meters_1h: {source: meters_1m, bucket: 1h}
  meters_1d: {source: meters_1h, bucket: day}
`, w.each("%s: number"), strings.Join(aggregations, ", "), settings)
}

func (b *bench) startKalends(ctx context.Context, config string) (*kalends, error) {
	d, err := b.newDatabase(ctx)
	if err != nil {
		return nil, err
	}
	k := &kalends{database: d, workload: b.workload, binary: b.binary, dir: filepath.Join(b.dir, d.name)}
	k.client.Transport = &http.Transport{MaxIdleConnsPerHost: singleClients, DisableCompression: true}
	path := k.dir + ".yml"
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		return nil, err
	}
	var said strings.Builder
	dev := exec.Command(b.binary, "dev", "--dir", k.dir, "--listen", "127.0.0.1:0", "-f", path)
	dev.Env, dev.Stderr = append(os.Environ(), "KALENDS_DATABASE_URL="+d.url), &said
	if k.process, err = child.Start(dev); err != nil {
		return nil, err
	}
	for k.api == "" {
		select {
		case <-k.process.Done():
			return nil, errors.Join(errors.New("kalends dev ended: "+said.String()), d.close())
		case <-ctx.Done():
			return nil, errors.Join(ctx.Err(), k.close())
		case <-time.After(50 * time.Millisecond):
		}
		k.api = k.find(filepath.Join(k.dir, "env"), `KALENDS_URL=(\S+)`)
	}
	// The rollups have had their first pass, as they would on a server that has been running.
	return k, k.run(ctx, "sync")
}

// find returns what a pattern's group matches in a file, or nothing.
func (k *kalends) find(path, pattern string) string {
	text, _ := os.ReadFile(path)
	if match := regexp.MustCompile(pattern).FindSubmatch(text); match != nil {
		return string(match[1])
	}
	return ""
}

func (k *kalends) close() error {
	return errors.Join(k.process.Signal(os.Interrupt), k.process.Wait(), k.database.close(), os.RemoveAll(k.dir))
}

func (k *kalends) run(ctx context.Context, args ...string) error {
	cmd := exec.CommandContext(ctx, k.binary, args...)
	cmd.Env = append(os.Environ(), "KALENDS_URL="+k.api)
	_, err := output(cmd)
	return err
}

var errOverloaded = errors.New("the server is overloaded")

// call sends a request, and copies the reply.
func (k *kalends) call(ctx context.Context, method, path, body string, reply io.Writer, headers ...string) error {
	request, err := http.NewRequestWithContext(ctx, method, k.api+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	response, err := k.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusServiceUnavailable {
		return fmt.Errorf("%s %s: %w", method, path, errOverloaded)
	} else if response.StatusCode/100 != 2 {
		problem, _ := io.ReadAll(response.Body)
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, problem)
	}
	_, err = io.Copy(reply, response.Body)
	return err
}

// peakMemory is the server's, Temporal's included, in bytes. Only Linux tells it.
func (k *kalends) peakMemory() float64 {
	kilobytes, _ := strconv.ParseFloat(k.find(fmt.Sprintf("/proc/%d/status", k.process.Pid), `VmHWM:\s*(\d+)`), 64)
	return kilobytes * 1024
}

func (k *kalends) load(ctx context.Context, f file) error {
	return k.run(ctx, "import", "meters", f.path)
}

func (k *kalends) ladder(ctx context.Context) error { return k.run(ctx, "sync") }

func (k *kalends) refresh(ctx context.Context, _ workload) error { return k.ladder(ctx) }

func (k *kalends) size(ctx context.Context) (int64, error) { return k.schemaSize(ctx, "kalends") }

func (k *kalends) days(ctx context.Context, w io.Writer) error {
	return k.call(ctx, http.MethodGet, "/v1/query/meters_1d?format=csv&stored=true", "", w)
}

func (k *kalends) insert(ctx context.Context, lines string) error {
	return k.call(ctx, http.MethodPost, "/v1/archives/meters/rows", k.workload.header()+lines, io.Discard, "Content-Type: text/csv")
}

func (k *kalends) reads(ctx context.Context) map[measure]func() error {
	entity := entityName(k.workload.entities / 2)
	get := func(path string) func() error {
		return func() error { return k.call(ctx, http.MethodGet, path, "", io.Discard) }
	}
	return map[measure]func() error{
		oneEntity:    get("/v1/query/meters_1m?format=csv&entity=" + entity),
		allHours:     get("/v1/query/meters_1h?format=csv"),
		oneEntitySQL: k.drain(ctx, "SELECT * FROM rollups.meters_1m('-infinity', 'infinity', '"+entity+"')"),
		allHoursSQL:  k.drain(ctx, "SELECT * FROM rollups.meters_1h"),
		joinSQL:      k.drain(ctx, "SELECT a.*, b.labels FROM rollups.meters_1h a JOIN rollups.meters_1h b USING (time, entity)"),
	}
}

func (k *kalends) apply(ctx context.Context, config string) error {
	if err := os.WriteFile(k.dir+".yml", []byte(config), 0o600); err != nil {
		return err
	}
	return k.run(ctx, "apply", "-f", k.dir+".yml")
}

// readTables times the SQL reads with the two lower levels as tables, and then makes them views again.
func (k *kalends) readTables(ctx context.Context, results figures) error {
	views := ladderConfig(k.workload, nil, "")
	tables := strings.NewReplacer("bucket: 1m", "bucket: 1m, sql: table", "bucket: 1h", "bucket: 1h, sql: table").Replace(views)
	if err := errors.Join(k.apply(ctx, tables), k.ladder(ctx), k.exec(ctx, "VACUUM ANALYZE")); err != nil {
		return err
	}
	k.Reset() // the views' prepared statements have other columns
	defer k.Reset()
	for m, query := range map[measure]string{
		oneEntityTable: "SELECT * FROM rollups.meters_1m WHERE entity = '" + entityName(k.workload.entities/2) + "'", allHoursTable: "SELECT * FROM rollups.meters_1h",
	} {
		seconds, err := typical(k.drain(ctx, query))
		if results.add(m, seconds); err != nil {
			return err
		}
	}
	return errors.Join(k.apply(ctx, views), k.exec(ctx, "CHECKPOINT"))
}

func (b *bench) openKalends(ctx context.Context) (contender, error) {
	k, err := b.startKalends(ctx, ladderConfig(b.workload, nil, ""))
	if err != nil || !b.grouped {
		return k, err
	}
	// Each meter gets its label with a gap, which no function counts.
	var sites strings.Builder
	sites.WriteString("time,entity,site,power\n")
	for i := range b.entities {
		fmt.Fprintf(&sites, "%s,%s,%d,null\n", b.start.Format(time.RFC3339), entityName(i), i%10)
	}
	return k, errors.Join(k.call(ctx, http.MethodPost, "/v1/archives/meters/rows?label_column=site", sites.String(), io.Discard, "Content-Type: text/csv"), k.ladder(ctx))
}
