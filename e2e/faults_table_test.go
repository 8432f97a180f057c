//go:build unix

package e2e

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
)

// applicationTables are the table that tableArchive follows, and one that tells afterwards which transactions committed.
const applicationTables = `
	CREATE TABLE events (id bigint PRIMARY KEY, ts timestamptz NOT NULL, meter text NOT NULL, power float8, energy float8);
	CREATE INDEX ON events (ts);
	CREATE TABLE receipts (id bigint PRIMARY KEY)`

// application inserts, updates and deletes rows of its own in the followed table, and keeps a ledger of that.
type application struct {
	db   *pgxpool.Pool
	book *ledger
	// serial numbers the rows and transactions of all applications.
	serial *atomic.Int64
	// live are the inserts of the rows that it believes to be there.
	live         []edit
	transactions []transaction
}

type transaction struct {
	id    int64
	edits []edit
	err   error
}

type edit struct {
	verb verb
	row  int64
	sample
}

// verb is a statement, which takes a row's id and then its values.
type verb string

const (
	insertRow verb = "INSERT INTO events VALUES (@id, @ts, @meter, @power, @energy)"
	moveRow   verb = "UPDATE events SET ts = @ts, meter = @meter, power = @power, energy = @energy WHERE id = @id"
	amendRow  verb = "UPDATE events SET power = @power WHERE id = @id"
	deleteRow verb = "DELETE FROM events WHERE id = @id"
)

var errRolledBack = errors.New("the application has rolled back")

// transact runs a transaction and reports whether it committed. Some stay open across a tick, and some roll back.
func (a *application) transact(ctx context.Context, random *rand.Rand) bool {
	t := transaction{id: a.serial.Add(1)}
	for _, row := range a.book.invent(random, 10*time.Second, tableArchive) {
		// An insert has the time around it computed again for all entities. So late rows
		// sweep through the past only once, and do not mend what was lost behind them.
		if random.IntN(4) > 0 {
			row.millis -= max(3*time.Hour-3*time.Since(a.book.began), 0).Milliseconds()
			row = a.book.sampleAt(random, row.place)
		}
		e := edit{oneOf(random, []verb{insertRow, insertRow, insertRow, moveRow, amendRow, deleteRow}), a.serial.Add(1), row}
		if e.verb == insertRow || len(a.live) == 0 {
			e.verb, a.live = insertRow, append(a.live, e)
		} else if i := random.IntN(len(a.live)); e.verb == deleteRow {
			e.row = a.live[i].row
			a.live = slices.Delete(a.live, i, i+1)
		} else {
			// A row that moved far would have all the time between computed again.
			e.row, e.sample = a.live[i].row, a.book.sampleAt(random, place{tableArchive, e.entity, a.live[i].millis - random.Int64N(30_000)})
		}
		t.edits = append(t.edits, e)
	}
	t.err = pgx.BeginFunc(ctx, a.db, func(tx pgx.Tx) error {
		var batch pgx.Batch
		batch.Queue("INSERT INTO receipts VALUES ($1)", t.id)
		for _, e := range t.edits {
			batch.Queue(string(e.verb), pgx.NamedArgs{"id": e.row, "ts": time.UnixMilli(e.millis), "meter": e.entity, "power": e.power, "energy": e.energy})
		}
		err := tx.SendBatch(ctx, &batch).Close()
		switch random.IntN(10) {
		case 0:
			time.Sleep(3 * time.Second)
		case 1:
			return errors.Join(err, errRolledBack)
		}
		return err
	})
	a.transactions = append(a.transactions, t)
	return t.err == nil
}

// replay returns the rows that the application's committed transactions leave.
func (a *application) replay(r *rig) []sample {
	listed, _ := a.db.Query(r.t.Context(), "SELECT id FROM receipts ORDER BY id")
	receipts, err := pgx.CollectRows(listed, pgx.RowTo[int64])
	require.NoError(r.t, err)
	rows := map[int64]sample{}
	for _, t := range a.transactions {
		// The class 57 is a server that is stopping or starting.
		if refusal, refused := errors.AsType[*pgconn.PgError](t.err); refused && !strings.HasPrefix(refusal.Code, "57") {
			r.t.Errorf("a write of the application has failed: %v", t.err)
		}
		if _, committed := slices.BinarySearch(receipts, t.id); !committed {
			require.Error(r.t, t.err, "PostgreSQL has lost a commit")
			continue
		}
		for _, e := range t.edits {
			switch row, present := rows[e.row]; {
			case e.verb == insertRow, e.verb == moveRow && present:
				rows[e.row] = e.sample
			case e.verb == amendRow && present:
				row.power = e.power
				rows[e.row] = row
			case e.verb == deleteRow:
				delete(rows, e.row)
			}
		}
	}
	return slices.Collect(maps.Values(rows))
}

// sqlTable returns the buckets of a rollup that end by a time, as an application reads them.
func (r *rig) sqlTable(archive, rollup string, end int64) map[place]map[string]float64 {
	rows, _ := r.pool().Query(r.t.Context(), `
		SELECT time, entity, jsonb_strip_nulls(to_jsonb(b) - '{time,entity,labels,meter,complete}'::text[]) FROM rollups.`+rollup+` b WHERE time < $1`, time.UnixMilli(end))
	var (
		start  time.Time
		entity string
		values map[string]float64
	)
	buckets := map[place]map[string]float64{}
	_, err := pgx.ForEachRow(rows, []any{&start, &entity, &values}, func() error {
		if values["power_count"] == 0 {
			delete(values, "power_count")
		}
		buckets[place{archive, entity, start.UnixMilli()}], values = values, nil
		return nil
	})
	require.NoError(r.t, err)
	return buckets
}
