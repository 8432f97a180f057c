//go:build unix

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kalends/kalends/internal/face/api"
	"github.com/kalends/kalends/internal/format/config"
	"github.com/kalends/kalends/internal/task/control"
	"github.com/kalends/kalends/internal/testkit"
)

// load is the clients of a rig.
type load struct {
	sync.WaitGroup

	rig  *rig
	book *ledger
	// writers count the acknowledged writes of each writer.
	writers    []*atomic.Int64
	backfilled atomic.Bool

	applications []*application
	eraser       *eraser
	// redefinitions counts the changes of redefinedArchives that were acknowledged.
	redefinitions atomic.Int64
}

// startLoad writes to every server in every way, and keeps jobs and backfills running, until ctx ends.
func startLoad(ctx context.Context, r *rig, book *ledger) *load {
	l := &load{rig: r, book: book}
	streams := uint64(1 << 32)
	repeat := func(pause time.Duration, step func(*rand.Rand)) {
		streams++
		random := rand.New(rand.NewPCG(*faultSeed, streams))
		l.Go(func() {
			for ctx.Err() == nil {
				step(random)
				select {
				case <-ctx.Done():
				case <-time.After(pause):
				}
			}
		})
	}
	keepWriting := func(send func(*rand.Rand) bool) {
		acknowledged := new(atomic.Int64)
		l.writers = append(l.writers, acknowledged)
		repeat(250*time.Millisecond, func(random *rand.Rand) {
			if send(random) {
				acknowledged.Add(1)
			}
		})
	}
	serial := new(atomic.Int64)
	for _, server := range r.servers {
		for _, compose := range []func(*rand.Rand) (*write, string, string){l.csv, l.lines, l.datapoints} {
			keepWriting(func(random *rand.Rand) bool {
				w, path, body := compose(random)
				l.submit(server, w, path, body)
				return w.answer == answerAcknowledged
			})
		}
		app := &application{db: r.pool(), book: book, serial: serial}
		l.applications = append(l.applications, app)
		keepWriting(func(random *rand.Rand) bool { return app.transact(r.t.Context(), random) })
	}
	repeat(5*time.Second, func(random *rand.Rand) {
		w := book.add(&write{})
		l.submit(oneOf(random, r.servers), w, "/v1/archives/bulk/rows", bulkFile(w.id))
	})
	for _, job := range []string{"retention", "compaction", "archivation"} {
		repeat(2*time.Second, l.keepRunning(3, func(_ *rand.Rand, server *node) (run control.Run) {
			l.ask(server, http.MethodPost, "/v1/jobs/"+job+"/run", "", &run)
			return run
		}))
	}
	repeat(time.Second, l.keepRunning(1, l.backfill))
	repeat(5*time.Second, l.keepRunning(1, l.restore))
	l.eraser = &eraser{load: l, asked: map[string]bool{}}
	repeat(3*time.Second, l.eraser.step)
	cuts := 0
	repeat(4*time.Second, func(random *rand.Rand) {
		// A redefinition holds retention back until its chain has caught up, so they take turns.
		if r.proxy.commits("FinishColdFile") > cuts {
			l.redefine(random)
			cuts = r.proxy.commits("FinishColdFile")
		}
	})
	return l
}

// awaitFullSwing waits until every kind of work has been done once, so that the faults have something to meet.
func (l *load) awaitFullSwing() {
	for _, query := range commitKinds {
		testkit.Eventually(l.rig.t, "a transaction with "+query, func() bool { return l.rig.proxy.commits(query) > 0 })
	}
	testkit.Eventually(l.rig.t, "a backfill", l.backfilled.Load)
	testkit.Eventually(l.rig.t, "an erasure", l.eraser.succeeded.Load)
}

// awaitRecovery waits until each writer has had another write acknowledged.
func (l *load) awaitRecovery() {
	for _, acknowledged := range l.writers {
		before := acknowledged.Load()
		testkit.Eventually(l.rig.t, "a server to take writes again", func() bool { return acknowledged.Load() > before })
	}
}

// call waits for an answer however long the server is paused. Status 0 means that none came.
func (l *load) call(server *node, method, path, body string) (status int, answer string) {
	request, err := http.NewRequestWithContext(l.rig.t.Context(), method, *server.address.Load()+path, strings.NewReader(body))
	if err != nil {
		return 0, err.Error()
	}
	if strings.HasPrefix(body, "{") {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := (&http.Client{Timeout: 2 * testkit.Patience}).Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body) // the status is the answer
	return response.StatusCode, string(text)
}

func (l *load) ask(server *node, method, path, body string, into any) bool {
	status, answer := l.call(server, method, path, body)
	return status == http.StatusOK && json.Unmarshal([]byte(answer), into) == nil
}

func (l *load) submit(server *node, w *write, path, body string) {
	status, text := l.call(server, http.MethodPost, path, body)
	l.book.close(w, status, text)
}

// keepRunning returns a step that starts another run unless most of its own are live.
func (l *load) keepRunning(most int, start func(*rand.Rand, *node) control.Run) func(*rand.Rand) {
	var runs []control.Run
	return func(random *rand.Rand) {
		server := oneOf(random, l.rig.servers)
		runs = slices.DeleteFunc(runs, func(run control.Run) bool {
			return l.ask(server, http.MethodGet, "/v1/runs/"+runID(run), "", &run) && !run.State.Live()
		})
		if len(runs) < most {
			if run := start(random, server); run.ID != 0 {
				runs = append(runs, run)
			}
		}
	}
}

func (l *load) backfill(random *rand.Rand, server *node) control.Run {
	var started control.Backfill
	path := "/v1/rollups/" + oneOf(random, forcedArchives) + "_" + oneOf(random, levels).bucket + "/backfill"
	if l.ask(server, http.MethodPost, path, `{"force": true}`, &started) && started.Run != nil {
		l.backfilled.Store(true)
		return *started.Run
	}
	return control.Run{}
}

func (l *load) restore(random *rand.Rand, server *node) control.Run {
	var started control.Restored
	l.ask(server, http.MethodPost, fmt.Sprintf("/v1/archives/%s/restore?detach=true&from=-%dm", expiringArchive, 60+random.IntN(150)), "", &started)
	return started.Run
}

// redefine puts the next of passingFunctions in the place of the last, and sends that until it is acknowledged.
func (l *load) redefine(random *rand.Rand) {
	file := "rollups:"
	for _, archive := range redefinedArchives {
		file += firstLevel(archive, passingFunction(l.redefinitions.Load()+1))
	}
	body, _ := json.Marshal(api.Application{Files: []config.File{{Name: "kalends.yml", Content: []byte(file)}}, Yes: true})
	for l.rig.t.Context().Err() == nil {
		switch status, said := l.call(oneOf(random, l.rig.servers), http.MethodPost, "/v1/apply", string(body)); status {
		case http.StatusOK:
			l.redefinitions.Add(1)
			return
		case 0, http.StatusServiceUnavailable:
			time.Sleep(250 * time.Millisecond)
		default:
			l.rig.t.Errorf("a good definition was answered with %d: %s", status, said)
			return
		}
	}
}

// passingFunction is the one that a number of redefinitions leave.
func passingFunction(redefinitions int64) string {
	return passingFunctions[redefinitions%int64(len(passingFunctions))]
}

func stamp(millis int64) string { return time.UnixMilli(millis).UTC().Format(time.RFC3339Nano) }

// csv is late rows and corrections for one archive. Retention may refuse them.
func (l *load) csv(random *rand.Rand) (w *write, path, body string) {
	archive := oneOf(random, []string{keptArchive, expiringArchive, groupedArchive})
	w = l.book.open(random, 3*time.Hour, true, archive)
	return w, csvPath(archive), csvFile(w)
}

func csvPath(archive string) string { return "/v1/archives/" + archive + "/rows?label_column=building" }

func csvFile(w *write) string {
	file := "time,entity,power,energy,building\n"
	for _, r := range w.rows {
		file += fmt.Sprintf("%s,%s,%v,%v,%s\n", stamp(r.millis), r.entity, r.power, r.energy, r.building())
	}
	if w.spoilt {
		file += stamp(w.rows[0].millis+1) + ",spoilt,one,two,none\n"
	}
	return file
}

// lines is rows for two archives, too young for retention to leave any out.
func (l *load) lines(random *rand.Rand) (w *write, path, body string) {
	w = l.book.open(random, 10*time.Minute, false, keptArchive, expiringArchive)
	for _, r := range w.rows {
		body += fmt.Sprintf("%s,%s power=%v,energy=%v %d\n", r.archive, r.entity, r.power, r.energy, r.millis)
	}
	if w.partly = true; w.spoilt {
		body += "meters power=\n"
	}
	return w, "/write?precision=ms", body
}

func (l *load) datapoints(random *rand.Rand) (w *write, path, body string) {
	w = l.book.open(random, 3*time.Hour, false, historyArchive)
	const item = `{"type":"host","id":%q,"attr":%q,"v":%v,"t1":%q}`
	var items []string
	for _, r := range w.rows {
		items = append(items, fmt.Sprintf(item, r.entity, "power", r.power, stamp(r.millis)), fmt.Sprintf(item, r.entity, "energy", r.energy, stamp(r.millis)))
	}
	if w.spoilt {
		items = append(items, fmt.Sprintf(item, "spoilt", "power", `"one"`, stamp(0)))
	}
	return w, "/datapoints", "[" + strings.Join(items, ",") + "]"
}

// A bulk file has more segments than a commit carries, so it is staged. Its rows lie in one day.
const bulkEntities, bulkRows = 70, 4096

func bulkFile(id int) string {
	file := []byte("time,entity,n\n")
	for entity := range bulkEntities {
		tail := fmt.Sprintf(",%d-%d,%d\n", id, entity, id)
		for second := range bulkRows {
			file = append(strconv.AppendInt(file, 1_700_000_000+int64(second), 10), tail...)
		}
	}
	return string(file)
}
