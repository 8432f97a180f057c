-- name: LockDefinitions :exec
-- Makes schema writes take turns. It comes before any lock on an archive's row.
SELECT kalends.lock_definitions();

-- name: LockDefinedArchives :many
-- In the order of ids, as writes lock them.
SELECT id, last_commit FROM kalends.archives WHERE id = ANY(@ids::bigint[]) ORDER BY id FOR NO KEY UPDATE;

-- name: ListDefinitions :many
-- One statement, so that it shows one moment.
SELECT a.id, a.revision, a.name, a.model, a.entity_type, a.columns, a.time_zone,
    a.retention, a.max_future, a.cold_storage, a.import_flags, coalesce(a.source_table, 'null')::jsonb AS source_table,
    a.origin, a.policy, a.patterns, a.counters AS own_counters, a.max_step AS own_max_step, a.carry_lookback AS own_carry_lookback,
    r.state, r.bucket, r.bucket_offset, r.lag, r.aggregations, r.computed, r.carry_lookback, r.max_step, r.counters,
    r.start_at, r.manual, r.manual_before, r.frozen_until, r.sql_form, r.group_by, r.derive, r.gained,
    s.names::text[] AS source_names, s.spans::tstzrange[] AS source_spans
FROM kalends.archives a
LEFT JOIN kalends.rollups r ON r.id = a.id
LEFT JOIN (
    SELECT rollup_id, array_agg(source.name ORDER BY span) AS names, array_agg(span ORDER BY span) AS spans
    FROM kalends.rollup_sources JOIN kalends.archives source ON source.id = source_id
    GROUP BY rollup_id
) s ON s.rollup_id = a.id
WHERE a.deleted_at IS NULL;

-- name: SaveArchive :batchone
INSERT INTO kalends.archives AS a (name, model, entity_type, columns, time_zone, retention, max_future, cold_storage, import_flags, source_table,
    counters, max_step, carry_lookback, origin, policy, patterns)
VALUES (@name, @model, @entity_type, @columns, @time_zone, @retention, @max_future, @cold_storage, @import_flags, nullif(@source_table::jsonb, 'null'),
    @counters, @max_step, @carry_lookback, @origin, @policy, @patterns)
ON CONFLICT (name) WHERE deleted_at IS NULL DO UPDATE SET
    model = excluded.model, entity_type = excluded.entity_type, columns = excluded.columns, time_zone = excluded.time_zone,
    retention = excluded.retention, max_future = excluded.max_future, cold_storage = excluded.cold_storage,
    import_flags = excluded.import_flags, source_table = excluded.source_table,
    counters = excluded.counters, max_step = excluded.max_step, carry_lookback = excluded.carry_lookback,
    origin = excluded.origin, policy = excluded.policy, patterns = excluded.patterns
RETURNING id;

-- name: AnalyzeDefinitions :exec
ANALYZE (SKIP_LOCKED) kalends.archives, kalends.rollups, kalends.rollup_sources, kalends.coverage;

-- name: SoftDeleteArchive :exec
UPDATE kalends.archives SET deleted_at = @deleted_at::timestamptz WHERE id = @id;

-- name: LockRevision :one
SELECT revision FROM kalends.archives WHERE id = @id AND deleted_at IS NULL FOR NO KEY UPDATE;
