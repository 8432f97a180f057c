-- name: FindTable :one
-- The name is as SQL takes it. The plain one, in which case counts, is tried too.
SELECT c.oid::bigint AS oid, n.nspname::text AS schema, c.relname::text AS name
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE c.oid = coalesce(to_regclass(@quoted::text), to_regclass(@typed::text));

-- name: ListTableColumns :many
-- A domain stands for its base type, and an enum for text: final buckets outlive its values, and its owner may replace it.
-- key_place is from 1 in the primary key, and else 0.
WITH RECURSIVE typed AS (
    SELECT a.attnum, a.attname, a.attnotnull, a.atttypid AS type_id, a.atttypmod AS modifier FROM pg_catalog.pg_attribute a
    WHERE a.attrelid = (@oid::bigint)::oid AND a.attnum > 0 AND NOT a.attisdropped
    UNION ALL SELECT typed.attnum, typed.attname, typed.attnotnull, d.typbasetype, d.typtypmod
    FROM typed JOIN pg_catalog.pg_type d ON d.oid = typed.type_id AND d.typtype = 'd'
)
SELECT typed.attnum::integer AS number, typed.attname::text AS name, typed.attnotnull::boolean AS required,
    (CASE WHEN t.typtype = 'e' THEN 'enum' WHEN t.typname = 'numeric' AND modifier >= 0 THEN 'fixed' ELSE t.typname::text END)::text AS kind,
    (CASE WHEN t.typtype = 'e' THEN 'text' WHEN t.typname = 'bpchar' THEN 'bpchar' WHEN t.typname = 'numeric' THEN format_type(t.oid, modifier) WHEN n.nspname = 'pg_catalog' THEN format_type(t.oid, NULL)
          ELSE format('%I.%I', n.nspname, t.typname) END)::text AS type,
    -- Renaming one of these changes rows, and fires no trigger.
    ARRAY(SELECT e.enumlabel::text FROM pg_catalog.pg_enum e WHERE e.enumtypid = t.oid ORDER BY e.oid)::text[] AS enum_values,
    coalesce((SELECT array_position(k.conkey, typed.attnum) FROM pg_catalog.pg_constraint k WHERE k.conrelid = (@oid::bigint)::oid AND k.contype = 'p'), 0)::integer AS key_place,
    has_column_privilege((@oid::bigint)::oid, typed.attnum, 'SELECT')::boolean AS readable,
    EXISTS (SELECT FROM pg_catalog.pg_index i WHERE i.indrelid = (@oid::bigint)::oid AND i.indisvalid AND i.indpred IS NULL AND i.indkey[0] = typed.attnum)::boolean AS indexed
FROM typed JOIN pg_catalog.pg_type t ON t.oid = typed.type_id AND t.typtype <> 'd' JOIN pg_catalog.pg_namespace n ON n.oid = t.typnamespace
ORDER BY 1;

-- name: ListTableRelations :many
-- A table and its partitions, parents first, and then any other that has the triggers. It takes no lock on them.
WITH RECURSIVE tree (oid, parent, depth) AS (
    SELECT (@oid::bigint)::oid, 0::oid, 0
    UNION ALL SELECT i.inhrelid, i.inhparent, tree.depth + 1 FROM tree JOIN pg_catalog.pg_inherits i ON i.inhparent = tree.oid AND NOT i.inhdetachpending
), triggers AS (
    SELECT g.tgrelid, count(*) AS triggers, count(*) FILTER (WHERE g.tgenabled = 'A') AS firing, string_agg(g.xmin::text, ' ' ORDER BY g.tgname) AS versions
    FROM pg_catalog.pg_trigger g WHERE g.tgfoid = to_regproc(@function::text) GROUP BY 1
)
SELECT c.oid::bigint AS oid, coalesce(tree.parent, 0)::bigint AS parent, (tree.oid IS NULL)::boolean AS stray,
    format('%I.%I', n.nspname, c.relname)::text AS name, c.relkind::text AS kind, c.relpersistence::text AS persistence, c.relispartition::boolean AS partition,
    EXISTS (SELECT FROM pg_catalog.pg_inherits up WHERE up.inhrelid = c.oid)::boolean AS inherits,
    EXISTS (SELECT FROM pg_catalog.pg_subscription_rel s WHERE s.srrelid = c.oid)::boolean AS subscribed,
    pg_has_role(c.relowner, 'USAGE')::boolean AS owned, row_security_active(c.oid)::boolean AS hides_rows,
    coalesce(triggers.triggers, 0)::integer AS triggers, coalesce(triggers.firing, 0)::integer AS firing,
    concat_ws(' ', c.relfilenode, triggers.versions)::text AS version,
    -- The bounds of a partition, if its parent is divided by ranges of the time alone.
    (CASE WHEN p.partstrat = 'r' AND a.attname::text = @time_column::text THEN pg_get_expr(c.relpartbound, 0) ELSE '' END)::text AS bounds,
    -- Those of one by list or hash of a column. The type is empty if values that are spelt differently can be equal.
    (CASE WHEN p.partstrat <> 'r' THEN pg_get_expr(c.relpartbound, 0) ELSE '' END)::text AS key_bounds, coalesce(a.attname::text, '')::text AS key_column,
    (CASE WHEN p.partstrat <> 'r' AND a.attnum IS NOT NULL AND NOT EXISTS (SELECT FROM pg_catalog.pg_collation o WHERE o.oid = p.partcollation[0] AND NOT o.collisdeterministic)
          THEN format_type(a.atttypid, a.atttypmod) ELSE '' END)::text AS key_type
FROM tree FULL JOIN triggers ON triggers.tgrelid = tree.oid
JOIN pg_catalog.pg_class c ON c.oid = coalesce(tree.oid, triggers.tgrelid) JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN pg_catalog.pg_partitioned_table p ON p.partrelid = tree.parent AND p.partnatts = 1
LEFT JOIN pg_catalog.pg_attribute a ON a.attrelid = p.partrelid AND a.attnum = p.partattrs[0]
ORDER BY tree.depth, 4;

-- name: SpellTimesInUTC :exec
-- Until the transaction ends.
SELECT set_config('TimeZone', 'UTC', true), set_config('DateStyle', 'ISO', true);

-- name: AddFollowed :exec
INSERT INTO kalends.followed (archive_id) VALUES (@archive_id) ON CONFLICT DO NOTHING;

-- name: LockFollowed :one
SELECT * FROM kalends.followed WHERE archive_id = @archive_id FOR NO KEY UPDATE;

-- name: GetFollowed :one
SELECT extent, unlisted, problem, late, timeless FROM kalends.followed WHERE archive_id = @archive_id;

-- name: SetFollowed :exec
UPDATE kalends.followed SET relations = @relations, extent = @extent, unlisted = @unlisted, problem = '', unreadable = 'empty', late = @late, timeless = @timeless
WHERE archive_id = @archive_id;

-- name: SetTableProblem :exec
INSERT INTO kalends.followed AS f (archive_id, problem) VALUES (@archive_id, @problem)
ON CONFLICT (archive_id) DO UPDATE SET problem = excluded.problem WHERE f.problem <> excluded.problem;

-- name: SetUnreadable :exec
UPDATE kalends.followed SET unreadable = @unreadable WHERE archive_id = @archive_id;

-- name: GetFinalTime :one
-- The time in which some rollup has read all rows of a table.
SELECT coalesce(range_agg(s.span * tstzrange(least(r.start_at, r.final_before), r.final_before)), '{}')::tstzmultirange
FROM kalends.rollup_sources s JOIN kalends.rollups r ON r.id = s.rollup_id WHERE s.source_id = @archive_id;

-- name: DrainTableLog :many
-- By deleting and not by a position, since the application's transactions commit in any order.
-- Inserts are folded together by the quarter of an hour in which they begin.
WITH drained AS (
    DELETE FROM kalends.table_log l WHERE l.ctid = ANY (ARRAY(SELECT x.ctid FROM kalends.table_log x WHERE x.archive_id = @archive_id::bigint LIMIT @most)) RETURNING l.*
), inserts AS (
    SELECT relation, sum(row_count) AS row_count, sum(late) AS late, bool_or(timeless) AS timeless, count(*) AS entries,
        CASE WHEN min(lower(spans)) IS NOT NULL THEN multirange(tstzrange(min(lower(spans)), max(upper(spans)))) END AS spans
    FROM drained WHERE operation = 'I' AND coalesce(upper(spans) - lower(spans), '0') <= '1 hour'
    GROUP BY relation, date_bin('15 minutes', lower(spans), '2000-01-01Z')
)
SELECT relation::bigint AS relation, 'I'::text AS operation, spans::tstzmultirange AS spans, NULL::text[] AS keys, NULL::boolean[] AS absent,
    row_count::bigint AS row_count, late::bigint AS late, timeless::boolean AS timeless, '-infinity'::timestamptz AS horizon, entries::bigint AS entries
FROM inserts
UNION ALL SELECT relation::bigint, operation::text, spans, array_replace(keys, NULL, ''), ARRAY(SELECT key IS NULL FROM unnest(keys) key), row_count, late, timeless, horizon, 1
FROM drained WHERE operation <> 'I' OR upper(spans) - lower(spans) > '1 hour';

-- name: GetTableHorizon :one
-- As the triggers work it out. final_before is the latest among the rollups that read the table.
SELECT kalends.horizon(@final_after::interval)::timestamptz AS horizon,
    coalesce((SELECT max(r.final_before) FROM kalends.readers s JOIN kalends.rollups r ON r.id = s.rollup_id WHERE s.source_id = @archive_id), '-infinity')::timestamptz AS final_before;

-- name: AddKeyLabels :exec
-- The caller sorts the rows, so that two calls lock them in one order.
INSERT INTO kalends.labels (archive_id, entity, labels)
SELECT @archive_id, unnest(@entities::text[]), unnest(@labels::text[])::jsonb ON CONFLICT DO NOTHING;

-- name: ListTableEntities :many
SELECT entity FROM kalends.labels WHERE archive_id = @archive_id ORDER BY entity;

-- name: CountTableEntities :one
SELECT count(*) FROM (SELECT FROM kalends.labels WHERE archive_id = @archive_id LIMIT @most) known;

-- name: MarkListed :exec
UPDATE kalends.followed SET unlisted = '{}' FROM kalends.archives a WHERE a.id = archive_id AND a.id = @id AND a.last_commit = @last_commit;

-- name: ListTableAnchors :many
SELECT entity, anchors FROM (
    SELECT * FROM kalends.table_anchors t WHERE t.rollup_id = @rollup_id AND @entities::text[] IS NULL
    UNION ALL SELECT * FROM kalends.table_anchors t WHERE t.rollup_id = @rollup_id AND t.entity = ANY (@entities::text[])
) asked;

-- name: SetTableAnchors :exec
INSERT INTO kalends.table_anchors AS t (rollup_id, entity, anchors)
SELECT @rollup_id, unnest(@entities::text[]), unnest(@anchors::text[])::jsonb
ON CONFLICT (rollup_id, entity) DO UPDATE SET anchors = excluded.anchors;

-- name: SetFinalBefore :execrows
UPDATE kalends.rollups SET final_before = @final_before WHERE id = @id AND final_before = @was;
