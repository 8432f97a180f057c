package archive

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/core/aggregate"
	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/schema"
)

// Horizon is what retention knows of one entity.
type Horizon struct {
	// At is the time before which nothing can be written, or chrono.Min.
	At chrono.Time
	// Noticed is when the scheduled job first found old rows, or chrono.Max.
	Noticed chrono.Time
	// Anchors is nil until rows have expired.
	Anchors *aggregate.Anchors
}

// Horizons are those of some entities.
type Horizons map[string]Horizon

// Of returns an entity's horizon, which may be none.
func (h Horizons) Of(entity string) Horizon {
	if horizon, known := h[entity]; known {
		return horizon
	}
	return Horizon{At: chrono.Min, Noticed: chrono.Max}
}

// Horizons returns, for some entities or for nil for all, those that lie at or after a time.
// If columns are named, it leaves out the entities that have lost no readings of them.
func (s *Store) Horizons(ctx context.Context, a *schema.Archive, entities []string, since chrono.Time, lost ...string) (Horizons, error) {
	rows, err := s.q.ListHorizons(ctx, db.ListHorizonsParams{ArchiveID: a.ID, Entities: entities, Since: since, LostColumns: lost, WithAnchors: true})
	horizons := make(Horizons, len(rows))
	for _, row := range rows {
		h := Horizon{At: row.Horizon, Noticed: row.NoticedAt}
		if row.Anchors != nil {
			err = cmp.Or(err, json.Unmarshal(row.Anchors, &h.Anchors))
		}
		horizons[row.Entity] = h
	}
	return horizons, err
}

func (h Horizons) save(ctx context.Context, q *db.Queries, a *schema.Archive) (latest chrono.Time, err error) {
	latest, rows := chrono.Min, db.SetHorizonsParams{ArchiveID: a.ID}
	for entity, horizon := range h {
		anchors, _ := json.Marshal(horizon.Anchors) // its numbers are finite
		rows.Entities, rows.Anchors = append(rows.Entities, entity), append(rows.Anchors, string(anchors))
		rows.Horizons, rows.Noticed, latest = append(rows.Horizons, horizon.At), append(rows.Noticed, horizon.Noticed), max(latest, horizon.At)
	}
	return latest, q.SetHorizons(ctx, rows)
}

// closedIn returns the time before the horizons that reach into a region.
func closedIn(ctx context.Context, q *db.Queries, a *schema.Archive, region frame.Region) (closed frame.Region, err error) {
	if a.UnderGroup() {
		shared, err := q.GetSharedHorizon(ctx, a.ID)
		if before := chrono.Before(shared.Horizon); region.Times().Overlaps(before) {
			closed = frame.RegionOf(region.Within(chrono.Set{before}).Keys(), before)
		}
		return closed, err
	}
	rows, err := q.ListHorizons(ctx, db.ListHorizonsParams{ArchiveID: a.ID, Entities: region.Keys(), Since: region.Times().Hull().From})
	for _, row := range rows {
		if before := chrono.Before(row.Horizon); region.Of(row.Entity).Overlaps(before) {
			closed.Put(row.Entity, chrono.Set{before})
		}
	}
	return closed, err
}

// ClosedError refuses a write or delete before an entity's horizon.
type ClosedError struct {
	Archive       *schema.Archive
	Entity        string
	Time, Horizon chrono.Time
	advice        string
}

func (e *ClosedError) Error() string {
	a, restore := e.Archive, ". The expired rows went to no cold_storage, so `kalends archive restore` cannot bring them back"
	if a.ColdStorage != "" {
		restore = ", or bring the expired rows back first with `kalends archive restore " + a.Name + "`"
	}
	cause := "retention has expired rows before that, so its rollups could not follow"
	for _, above := range a.Above() {
		if above.Rollup.GroupBy != nil {
			cause = fmt.Sprintf("all entities share it, new ones too, because rollup %q groups them and its totals before that are final", above.Name)
			break
		}
	}
	return fmt.Sprintf("entity %q of %q has its horizon at %s: %s. %s%s", e.Entity, a.Name, e.Horizon.Format(a.Zone), cause, e.advice, restore)
}

func (e *ClosedError) Unwrap() error { return fault.Conflict }

// errUnchecked means that a write may lie before a horizon, and has to go through a sieve.
var errUnchecked = errors.New("retention cut into the time of this write")

// sieve holds a write's rows against the horizons of one archive.
type sieve struct {
	q       *db.Queries
	archive *schema.Archive
	head    db.GetHeadRow
	skip    bool
	skipped int64
}

func newSieve(ctx context.Context, q *db.Queries, a *schema.Archive, options Options) (*sieve, error) {
	if a.ID == 0 { // it is yet to be made
		return &sieve{head: db.GetHeadRow{ClosedBefore: chrono.Min}}, nil
	}
	head, err := q.GetHead(ctx, a.ID)
	return &sieve{q: q, archive: a, head: head, skip: options.SkipExpired}, err
}

// pass returns a frame without its rows before a horizon, or refuses it.
func (s *sieve) pass(ctx context.Context, f *frame.Frame) (*frame.Frame, error) {
	if f.Len() == 0 || f.Span().From >= s.head.ClosedBefore {
		return f, nil
	}
	closed, err := closedIn(ctx, s.q, s.archive, frame.RegionOf(f.Entities, f.Span()))
	late := f.Select(closed)
	if err != nil || late.Len() == 0 {
		return f, err
	}
	if at := late.At(0); !s.skip {
		advice := fmt.Sprintf("Leave out its row at %s and others like it with --skip-expired", at.Time.Format(s.archive.Zone))
		return nil, &ClosedError{s.archive, at.Entity, at.Time, closed.Of(at.Entity)[0].To, advice}
	}
	s.skipped += int64(late.Len())
	rest := *f.Exclude(closed)
	rest.Labels, rest.Runs = f.Labels, nil
	for _, run := range f.Runs {
		if first := rest.Search(frame.Position{Entity: run.Entity, Time: run.First}); first < rest.Search(frame.Position{Entity: run.Entity, Time: run.Last + 1}) {
			run.First = rest.Times[first]
			rest.Runs = append(rest.Runs, run)
		}
	}
	return &rest, nil
}

// refuseClosed refuses to delete a region that begins before a horizon.
func refuseClosed(ctx context.Context, q *db.Queries, a *schema.Archive, region frame.Region) error {
	closed, err := closedIn(ctx, q, a, region)
	if err != nil || closed.Empty() {
		return err
	}
	advice := "Choose another range or entity"
	if free := closed.Times().End(); free < boxOf(region).To {
		advice = "Delete with --from " + free.Format(a.Zone)
	}
	advice = "Nothing was deleted. `kalends erase` removes an entity with all its past. " + advice
	entity := append(closed.Entities, schema.Everyone)[0]
	return &ClosedError{Archive: a, Entity: entity, Horizon: closed.Of(entity).End(), advice: advice}
}
