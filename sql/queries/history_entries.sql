-- name: AppendEntries :copyfrom
INSERT INTO kalends.history_entries (history_id, t1, t2, confidence_sum, datapoints, value, sources) VALUES ($1, $2, $3, $4, $5, $6, $7);

-- name: StoreRuns :copyfrom
INSERT INTO kalends.history_entries (history_id, id, t1, t2, confidence_sum, datapoints, value, sources) VALUES ($1, $2, $3, $4, $5, $6, $7, $8);

-- name: EntriesInWindows :many
-- For the n-th history, the entries that overlap the n-th closed window. A contiguous window
-- takes every entry that starts no earlier than one of those. OFFSET 0 keeps each a probe of the index.
SELECT w.n::integer AS n, e.id, e.t1, e.t2, e.confidence_sum, e.datapoints, e.value::text AS value, e.sources
FROM unnest(@history_ids::bigint[]) WITH ORDINALITY AS w (history_id, n)
CROSS JOIN LATERAL (
    SELECT min(o.t1) AS t1 FROM kalends.history_entries o
    WHERE (@contiguous::boolean[])[w.n] AND o.history_id = w.history_id AND o.t2 >= (@froms::timestamptz[])[w.n]
) AS head
CROSS JOIN LATERAL (
    SELECT i.id, i.t1, i.t2, i.confidence_sum, i.datapoints, i.value, i.sources FROM kalends.history_entries i
    WHERE i.history_id = w.history_id AND i.t2 >= coalesce(head.t1, (@froms::timestamptz[])[w.n])
      AND i.t1 BETWEEN coalesce(head.t1, '-infinity') AND (@tos::timestamptz[])[w.n]
    OFFSET 0
) AS e
ORDER BY w.n LIMIT @max_rows::bigint;

-- name: DeleteEntries :exec
DELETE FROM kalends.history_entries e
USING (SELECT unnest(@history_ids::bigint[]) AS history_id, unnest(@t2s::timestamptz[]) AS t2, unnest(@ids::bigint[]) AS id) AS gone
WHERE (e.history_id, e.t2, e.id) = (gone.history_id, gone.t2, gone.id);

-- name: DeleteEntriesBefore :execrows
DELETE FROM kalends.history_entries e USING unnest(@history_ids::bigint[]) AS h (id)
WHERE e.history_id = h.id AND e.t2 < @cut;

-- name: NextEntryID :one
-- Entries appended from now on have higher ids.
SELECT nextval(pg_get_serial_sequence('kalends.history_entries', 'id'))::bigint;
