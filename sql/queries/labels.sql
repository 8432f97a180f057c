-- name: SetLabels :exec
-- The caller sorts the rows, so that two writes lock them in one order. Unchanged ones take no lock.
INSERT INTO kalends.labels AS stored (archive_id, entity, labels)
SELECT given.archive_id, given.entity, given.labels::jsonb
FROM (SELECT unnest(@archive_ids::bigint[]) AS archive_id, unnest(@entities::text[]) AS entity, unnest(@labels::text[]) AS labels) given
WHERE NOT coalesce((SELECT l.labels @> given.labels::jsonb FROM kalends.labels l
                    WHERE l.archive_id = given.archive_id AND l.entity = given.entity), false)
ON CONFLICT (archive_id, entity) DO UPDATE SET labels = stored.labels || excluded.labels;

-- name: ListLabels :many
SELECT entity, labels, (CASE WHEN @with_history::boolean THEN history END)::jsonb AS history FROM kalends.labels
WHERE archive_id = ANY (@archive_ids::bigint[]) AND entity = ANY (@entities::text[])
ORDER BY array_position(@archive_ids::bigint[], archive_id);

-- name: MatchLabels :many
SELECT DISTINCT entity FROM kalends.labels
WHERE archive_id = ANY (@archive_ids::bigint[]) AND labels @> (@labels::text)::jsonb
ORDER BY entity;

-- name: SetLabelHistories :exec
INSERT INTO kalends.labels (archive_id, entity, labels, history, periods)
SELECT @archive_id, unnest(@entities::text[]), unnest(@labels::text[])::jsonb, unnest(@histories::text[])::jsonb, nullif(unnest(@periods::text[]), '')::jsonb
ON CONFLICT (archive_id, entity) DO UPDATE SET labels = excluded.labels, history = excluded.history, periods = excluded.periods;

-- name: ListChangingEntities :many
SELECT DISTINCT entity FROM kalends.labels WHERE archive_id = ANY (@archive_ids::bigint[]) AND periods IS NOT NULL ORDER BY entity;

-- name: ListEntitiesByLabel :many
SELECT DISTINCT entity FROM kalends.labels WHERE archive_id = ANY (@archive_ids::bigint[]) AND labels ->> @name::text = ANY (@values::text[]);

-- name: ListEntitiesByOtherLabel :many
SELECT entity FROM kalends.labels WHERE archive_id = ANY (@archive_ids::bigint[])
GROUP BY entity HAVING bool_and(periods IS NULL AND coalesce(labels ->> @name::text <> ALL (@values::text[]), false));

-- name: GetSharedHorizon :one
-- Under a stored group, the latest horizon of an archive's entities is that of all.
WITH RECURSIVE above (id) AS (
    SELECT @archive_id::bigint
    UNION SELECT s.rollup_id FROM kalends.rollup_sources s JOIN above ON s.source_id = above.id JOIN kalends.archives a ON a.id = s.rollup_id AND a.deleted_at IS NULL
), groups AS (
    SELECT EXISTS (SELECT FROM kalends.rollups r JOIN above USING (id) WHERE r.group_by <> '[]') AS grouped
)
SELECT grouped::boolean, coalesce((SELECT max(h.horizon) FROM kalends.horizons h WHERE grouped AND h.archive_id = @archive_id::bigint), '-infinity')::timestamptz AS horizon FROM groups;
