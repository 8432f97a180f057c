package table

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/keys"
	"github.com/kalends/kalends/internal/core/schema"
)

// share is the entities that a partition by list or hash can hold: SQL conditions on a row of kalends.labels, which all hold for them.
type share []string

// shareOf returns what a relation's own bounds say of its entities. They say nothing unless its parent is divided by an entity column.
func shareOf(r relation, relations []relation, t *schema.Table) share {
	if r.KeyType == "" || !slices.Contains(t.Parts(), r.KeyColumn) {
		return nil
	}
	value := fmt.Sprintf("(labels ->> %s)::%s", Literal(r.KeyColumn), r.KeyType)
	if list, ok := strings.CutPrefix(r.KeyBounds, "FOR VALUES IN ("); ok {
		return share{fmt.Sprintf("array_position(ARRAY[%s]::%s[], %s) IS NOT NULL", strings.TrimSuffix(list, ")"), r.KeyType, value)}
	}
	var modulus, remainder int
	if _, err := fmt.Sscanf(r.KeyBounds, "FOR VALUES WITH (modulus %d, remainder %d)", &modulus, &remainder); err == nil {
		return share{fmt.Sprintf("satisfies_hash_partition(%d, %d, %d, %s)", r.Parent, modulus, remainder, value)}
	}
	var rest share // a default partition has those that no sibling takes
	for _, sibling := range relations {
		if sibling.Parent == r.Parent && sibling.KeyBounds != r.KeyBounds {
			rest = append(rest, "NOT "+shareOf(sibling, relations, t)[0])
		}
	}
	return rest
}

// holders returns who may have had rows in a partition in some time. Where there may be entities that kalends has never read, that is everyone.
func (w *watch) holders(ctx context.Context, s share, times chrono.Set) (frame.Region, error) {
	everyone := frame.Region{Others: times}
	if len(s) == 0 || times.Empty() {
		return everyone, nil
	}
	read, err := w.q.GetFinalTime(ctx, w.archive.ID)
	if err != nil {
		return everyone, err
	}
	// The conditions fail if the parent has gone too, or a label no longer fits the column.
	results, err := w.conn.Exec(ctx, fmt.Sprintf(`SAVEPOINT share; SELECT entity FROM kalends.labels WHERE archive_id = %d
    AND CASE WHEN archive_id <> %[1]d THEN false WHEN strpos(entity, %s) > 0 THEN true ELSE %s END`, w.archive.ID, Literal(keys.CutMark), strings.Join(s, " AND "))).ReadAll()
	if err != nil {
		return everyone, w.conn.Exec(ctx, "ROLLBACK TO SAVEPOINT share").Close()
	}
	entities := []string{}
	for _, row := range results[1].Rows {
		entities = append(entities, string(row[0]))
	}
	return frame.RegionOf(entities, times...).Union(everyone.Within(w.state.Unlisted.Subtract(read))), nil
}
