package table

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/schema"
)

// relation is a table or one of its partitions.
type relation = db.ListTableRelationsRow

// PostgreSQL's kinds of relation.
const plain, partitioned, foreign = "r", "p", "f"

func listRelations(ctx context.Context, q *db.Queries, f *Found, archiveID int64, t *schema.Table) ([]relation, error) {
	relations, err := q.ListTableRelations(ctx, t.Time.Name, f.Oid, functionOf(archiveID))
	if err == nil && (len(relations) == 0 || relations[0].Stray) {
		return nil, fault.NotFound.Errorf("the table %s has been dropped", f)
	}
	return relations, err
}

// refuseRelations says why triggers would not see every write, or reads not every row.
func refuseRelations(relations []relation) error {
	for i, r := range relations {
		switch {
		case r.Stray:
		case r.Kind == foreign:
			return fault.Invalid.Errorf("%s is a foreign table, whose rows can change without any trigger here seeing it", r.Name)
		case r.Kind != plain && r.Kind != partitioned || r.Persistence == "t":
			return fault.Invalid.Errorf("%s is not an ordinary table. Follow the table that holds the rows", r.Name)
		case r.Persistence == "u":
			return fault.Invalid.Errorf("%s is unlogged, so a crash empties it without any trigger seeing that. Run ALTER TABLE %[1]s SET LOGGED", r.Name)
		case i == 0 && r.Partition:
			return fault.Invalid.Errorf("%s is a partition, and its triggers would not see the writes through its parent. Follow the parent", r.Name)
		case r.Inherits && !r.Partition:
			return fault.Invalid.Errorf("%s inherits from another table, and triggers would not see every write. Use declarative partitions", r.Name)
		case r.Subscribed:
			return fault.Invalid.Errorf("%s is filled by logical replication, which fires no statement triggers. Follow the table at the publisher", r.Name)
		case i == 0 && r.HidesRows:
			return fault.Invalid.Errorf("row-level security on %s may hide rows from kalends, whose totals would then be short. Give its role BYPASSRLS", r.Name)
		}
	}
	return nil
}

// hindering returns the parents whose triggers have to go because the table has gained a foreign partition.
// PostgreSQL refuses to route a row to one through a table whose triggers collect rows.
func hindering(relations []relation) []relation {
	if !slices.ContainsFunc(relations, func(r relation) bool { return r.Kind == foreign }) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(relations), func(r relation) bool { return r.Kind != partitioned || r.Triggers == 0 })
}

func refuseUnowned(relations []relation) error {
	for _, r := range relations {
		if !r.Stray && !r.Owned && r.Firing < int32(len(triggers)) {
			return fault.Invalid.Errorf("only the owner of %s can install the triggers that follow it. Grant the owner's role to kalends's, at least until they are installed", r.Name)
		}
	}
	return nil
}

// seen is what is kept of a relation from one look to the next. It is a stored format.
type seen struct {
	OID  int64  `json:"oid"`
	Name string `json:"name"`
	// Version changes with anything by which rows can change unseen: a rewrite, the triggers, the columns.
	Version string `json:"version"`
	// Values holds the times of all its rows.
	Values chrono.Set `json:"times"`
	Share  share      `json:"share,omitempty"`
}

func (s seen) equal(o seen) bool {
	return s.OID == o.OID && s.Name == o.Name && s.Version == o.Version && slices.Equal(s.Values, o.Values) && slices.Equal(s.Share, o.Share)
}

var rangeBounds = regexp.MustCompile(`^FOR VALUES FROM \('?(.*?)'?\) TO \('?(.*?)'?\)$`)

// rangeOf reads a partition's bounds, as PostgreSQL spells them in UTC. One that it cannot read is no bound, and the range is not exact.
func rangeOf(bounds string) (_ chrono.Span, exact bool) {
	ends, match := [2]chrono.Time{chrono.Min, chrono.Max}, rangeBounds.FindStringSubmatch(bounds)
	exact = match != nil
	for i := 0; match != nil && i < len(ends); i++ {
		for _, layout := range []string{time.DateTime + "Z07", time.DateTime, time.DateOnly} {
			if t, err := time.Parse(layout, match[i+1]); err == nil {
				ends[i] = chrono.Of(t)
			}
		}
		exact = exact && (ends[i].Finite() || strings.HasSuffix(match[i+1], "VALUE"))
	}
	return chrono.Span{From: ends[0], To: ends[1]}, exact
}

// valuesOf returns the times that a relation's own bounds let in. A default partition has those that no sibling takes.
func valuesOf(r relation, relations []relation) chrono.Set {
	if r.Bounds != "DEFAULT" {
		span, _ := rangeOf(r.Bounds)
		return chrono.SetOf(span)
	}
	var taken []chrono.Span
	for _, sibling := range relations {
		if sibling.Parent != r.Parent {
			continue
		} else if span, exact := rangeOf(sibling.Bounds); exact {
			taken = append(taken, span)
		}
	}
	return chrono.SetOf(taken...).Complement()
}

// comparison is how a table's relations differ from those that were last seen.
type comparison struct {
	now []seen
	// vanished are no longer a part of it.
	vanished []seen
	// altered has the values of those in which rows may have changed unseen.
	altered chrono.Set
}

func compare(before []seen, relations []relation, t *schema.Table, columns string) (c comparison) {
	parents, matched := map[int64]seen{0: {Values: chrono.Set{chrono.Always}}}, map[int64]bool{}
	for _, r := range relations {
		if r.Stray {
			continue
		}
		parent := parents[r.Parent]
		now := seen{r.Oid, r.Name, r.Version, parent.Values.Intersect(valuesOf(r, relations)), slices.Concat(parent.Share, shareOf(r, relations, t))}
		if r.Parent == 0 {
			now.Version += " " + columns
		}
		old, known := formerly(before, r)
		if parents[r.Oid], c.now, matched[old.OID] = now, append(c.now, now), true; !known || old.Version != now.Version {
			c.altered = c.altered.Union(now.Values).Union(old.Values)
		} else { // its triggers have seen what became of the time that it kept
			c.altered = c.altered.Union(now.Values.Subtract(old.Values)).Union(old.Values.Subtract(now.Values))
		}
	}
	for _, old := range before {
		if !matched[old.OID] {
			c.vanished = append(c.vanished, old)
		}
	}
	return c
}

// formerly finds what was seen of a relation. After a restore from a dump, it has its old name and triggers, but another oid.
func formerly(before []seen, r relation) (seen, bool) {
	byOID := slices.IndexFunc(before, func(s seen) bool { return s.OID == r.Oid }) + 1
	byName := slices.IndexFunc(before, func(s seen) bool { return s.Name == r.Name && r.Triggers > 0 }) + 1
	if at := cmp.Or(byName, byOID); at > 0 {
		return before[at-1], true
	}
	return seen{}, false
}
