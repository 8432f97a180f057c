-- name: SetLabels :exec
-- The caller sorts the rows, so that two writes lock them in one order. Unchanged ones take no lock.
INSERT INTO kalends.labels AS stored (archive_id, entity, labels)
SELECT given.archive_id, given.entity, given.labels::jsonb
FROM (SELECT unnest(@archive_ids::bigint[]) AS archive_id, unnest(@entities::text[]) AS entity, unnest(@labels::text[]) AS labels) given
WHERE NOT coalesce((SELECT l.labels @> given.labels::jsonb FROM kalends.labels l
                    WHERE l.archive_id = given.archive_id AND l.entity = given.entity), false)
ON CONFLICT (archive_id, entity) DO UPDATE SET labels = stored.labels || excluded.labels;

-- name: ListLabels :many
SELECT entity, labels FROM kalends.labels
WHERE archive_id = ANY (@archive_ids::bigint[]) AND entity = ANY (@entities::text[])
ORDER BY array_position(@archive_ids::bigint[], archive_id);

-- name: MatchLabels :many
SELECT DISTINCT entity FROM kalends.labels
WHERE archive_id = ANY (@archive_ids::bigint[]) AND labels @> (@labels::text)::jsonb
ORDER BY entity;
