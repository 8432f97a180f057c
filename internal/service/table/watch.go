package table

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/plumbing/postgres"
)

// News is what has happened to a table.
type News struct {
	// Changed has every row that was inserted, updated or deleted.
	Changed frame.Region
	// Gone has the rows that were deleted behind the horizon.
	Gone frame.Region
}

// UnfitError says why a table cannot be followed at present.
type UnfitError struct {
	Archive string
	Cause   error
}

func (e *UnfitError) Error() string {
	return fmt.Sprintf("archive %q cannot follow its table: %s. %s", e.Archive, strings.TrimSuffix(fmt.Sprint(e.Cause), "."), UnfitAdvice)
}

func (e *UnfitError) Unwrap() error { return fault.Conflict }

// UnfitAdvice follows the cause of an UnfitError.
const UnfitAdvice = "Mend the table or the definition, and run `kalends apply`. Its rollups then catch up"

const (
	// drainBatch is how many entries of the log one transaction takes.
	drainBatch = 200_000
	// maxResolved is the most new rows whose entities are looked up. More count as a change to all.
	maxResolved = 500_000
	maxSpans    = 64
	// maxDeletedEntities is how many entities a clean-up by DELETE lists. More count as all.
	maxDeletedEntities = 1000
)

// Take empties a table's log and compares its partitions. It hands any news to record, in the same transaction.
// If the table no longer fits, it stores that as its problem, and returns an *UnfitError.
func (t *Tables) Take(ctx context.Context, a *schema.Archive, record func(*db.Queries, News) error) (err error) {
	for more, tries := true, 0; more && err == nil; {
		w := &watch{source: t.sourceOf(a)}
		err = postgres.InTx(ctx, t.pool, func(q *db.Queries, tx pgx.Tx) error {
			w.q, w.conn = q, tx.Conn().PgConn()
			return w.take(ctx, record)
		})
		for _, r := range w.strays {
			_ = uninstall(ctx, t.pool, 0, a.ID, r) // the next call tries again, and their entries are ignored meanwhile
		}
		for _, r := range w.bare {
			if err == nil {
				err = install(ctx, t.pool, time.Second, a.ID, r)
			}
		}
		if tries += min(len(w.bare), 1); tries > 10 && err == nil {
			err = fault.Overloaded.Errorf("the table %s keeps gaining partitions", a.Table)
		}
		more = w.more || w.bare != nil
	}
	if err == nil || ctx.Err() != nil || postgres.Unavailable(err) || errors.Is(err, fault.Overloaded) {
		return err
	}
	return cmp.Or(t.q.SetTableProblem(ctx, a.ID, err.Error()), error(&UnfitError{a.Name, err}))
}

// watch is one transaction of Take.
type watch struct {
	source
	state db.KalendsFollowed
	news  News
	// bare are new relations, which need triggers before anything is taken, and strays those whose triggers have to go.
	bare, strays []relation
	// inserted is the time of new rows whose entities are not known, and rows their number.
	inserted chrono.Set
	rows     int64
	recount  bool
	more     bool
}

func (w *watch) take(ctx context.Context, record func(*db.Queries, News) error) (err error) {
	id := w.archive.ID
	if err := cmp.Or(w.q.AddFollowed(ctx, id), w.q.SpellTimesInUTC(ctx)); err != nil {
		return err
	}
	if w.state, err = w.q.LockFollowed(ctx, id); err != nil {
		return err
	}
	var before []seen
	if err := json.Unmarshal(w.state.Relations, &before); err != nil {
		return err
	}
	c, err := w.look(ctx, before)
	if err != nil || w.bare != nil {
		return err
	}
	if err := w.recheck(ctx); err != nil {
		return err
	}
	entries, err := w.q.DrainTableLog(ctx, id, drainBatch)
	if err != nil || len(entries) == 0 && slices.EqualFunc(before, c.now, seen.equal) && w.state.Problem == "" && w.state.Unreadable.Empty() {
		return err
	}
	if err := w.judge(ctx, entries, c, slices.Concat(before, c.now)); err != nil {
		return err
	}
	if err := record(w.q, w.news); err != nil {
		return err
	}
	relations, _ := json.Marshal(c.now) // texts and numbers
	return w.q.SetFollowed(ctx, db.SetFollowedParams{
		ArchiveID: id, Relations: relations, Extent: w.state.Extent, Unlisted: w.state.Unlisted.Coarsen(maxSpans), Late: w.state.Late, Timeless: w.state.Timeless,
	})
}

// look checks that the table fits, and compares its relations with those of the last time.
func (w *watch) look(ctx context.Context, before []seen) (c comparison, err error) {
	a := w.archive
	found, err := findDefined(ctx, w.q, a.Table)
	if err != nil {
		return c, err
	}
	relations, err := listRelations(ctx, w.q, found, a.ID, a.Table)
	columns, unfit := found.fit(a)
	w.strays = hindering(relations)
	if err := cmp.Or(err, refuseRelations(relations), unfit); err != nil {
		return c, err
	}
	for _, r := range relations {
		switch _, known := formerly(before, r); {
		case r.Stray:
			w.strays = append(w.strays, r)
		case int(r.Firing) == len(triggers):
		case known:
			return c, fault.Conflict.Errorf("a trigger of kalends on %s has been dropped or disabled, so writes may go unseen", r.Name)
		default:
			w.bare = append(w.bare, r)
		}
	}
	return compare(before, relations, a.Table, fmt.Sprint(columns, w.clock.zone)), nil
}

// judge turns the log and the comparison into news.
func (w *watch) judge(ctx context.Context, entries []db.DrainTableLogRow, c comparison, relations []seen) error {
	now, err := w.q.GetTableHorizon(ctx, w.archive.Table.FinalAfter, w.archive.ID)
	if err != nil {
		return err
	}
	versions := map[int64][]seen{} // as each was, and as it is
	for _, r := range relations {
		if !slices.ContainsFunc(versions[r.OID], r.equal) {
			versions[r.OID] = append(versions[r.OID], r)
		}
	}
	var (
		changed, gone []frame.Region
		emptied       = []removal{{c.vanished, now.Horizon}}
		altered       = w.clock.instants(c.altered)
		drained       int64
	)
	for _, e := range entries {
		own, known := versions[e.Relation]
		if drained += e.Entries; !known {
			continue
		}
		times := w.clock.instants(e.Spans)
		if w.recount, w.state.Extent = w.recount || e.Timeless, w.state.Extent.Hull(times.Hull()); e.Operation != "D" && times.Start() < now.FinalBefore {
			w.state.Late += max(e.Late, 1)
		}
		switch region := frame.RegionOf(w.keysOf(e), times...); e.Operation {
		case "I":
			w.inserted, w.rows = w.inserted.Union(times), w.rows+e.RowCount
		case "T":
			emptied = append(emptied, removal{own, e.Horizon})
		case "E":
			altered = chrono.Set{Valid}
		case "D":
			gone = append(gone, region.Within(chrono.SetOf(chrono.Before(e.Horizon))))
			fallthrough
		default:
			changed = append(changed, region)
		}
	}
	if deleted := frame.UnionOf(gone...); len(deleted.Entities) > maxDeletedEntities {
		gone = []frame.Region{{Others: deleted.Times()}}
	}
	for _, r := range emptied {
		for _, partition := range r.relations {
			times := w.clock.instants(partition.Values).Clip(w.state.Extent)
			old, err := w.holders(ctx, partition.Share, times.Clip(chrono.Before(r.horizon)))
			if err != nil {
				return err
			}
			w.recount, changed, gone = true, append(changed, frame.Region{Others: times}), append(gone, old)
		}
	}
	w.more, w.news = drained == drainBatch, News{frame.UnionOf(changed...), frame.UnionOf(gone...)}
	if err := cmp.Or(w.rescan(ctx, altered, now.Horizon), w.resolve(ctx)); err != nil {
		return err
	}
	if w.state.Unlisted = w.state.Unlisted.Union(w.news.Changed.Others); w.recount {
		w.state.Timeless, err = w.countTimeless(ctx)
	}
	return cmp.Or(err, w.register(ctx, w.news.Changed.Entities))
}

// removal is all rows of some relations, and the horizon when they went.
type removal struct {
	relations []seen
	horizon   chrono.Time
}

// keysOf returns the entities of an entry, or nil if it may concern any.
func (w *watch) keysOf(e db.DrainTableLogRow) []string {
	parts := w.archive.Table.Parts()
	if e.Keys == nil || len(parts) == 0 || len(e.Keys)%len(parts) != 0 {
		return nil
	}
	found := map[string]bool{}
	for first := 0; first < len(e.Keys); first += len(parts) {
		values := frame.Labels{}
		for i, name := range parts {
			if !e.Absent[first+i] {
				values[name] = e.Keys[first+i]
			}
		}
		found[parts.Key(values)] = true
	}
	return slices.Sorted(maps.Keys(found))
}

// rescan takes all of some time as changed. If the table now begins later than it did, its owner has cleaned up unseen.
func (w *watch) rescan(ctx context.Context, times chrono.Set, horizon chrono.Time) error {
	if times.Empty() {
		return nil
	}
	present, err := w.span(ctx, Valid)
	cleaned := chrono.Before(horizon)
	if !present.Empty() {
		cleaned.To = min(horizon, present.From)
	}
	w.news.Gone = w.news.Gone.Union(frame.Region{Others: times.Clip(cleaned).Clip(w.state.Extent)})
	w.state.Extent, w.recount = w.state.Extent.Hull(present), true
	w.news.Changed = w.news.Changed.Union(frame.Region{Others: times.Clip(w.state.Extent)})
	return err
}

// resolve finds the entities of the new rows. One that has changed or gone since is in the log under its keys.
func (w *watch) resolve(ctx context.Context) error {
	inserted := frame.Region{Others: w.inserted}
	if w.rows <= maxResolved && !w.inserted.Empty() {
		found, err := w.entitiesIn(ctx, w.inserted.Coarsen(maxSpans), 2*maxResolved)
		if err != nil {
			return err
		} else if found != nil {
			inserted = found.Within(w.inserted)
		}
	}
	w.news.Changed = w.news.Changed.Union(inserted)
	return nil
}
