-- name: ListExpiries :many
-- The test of sealed_before spares the usual caller, whose time is recent, the scan.
SELECT e.entity, e.expired, e.sealed, e.lost, e.lacking FROM kalends.expiries e
WHERE e.archive_id = @archive_id
  AND (SELECT a.sealed_before FROM kalends.archives a WHERE a.id = @archive_id) > lower(@span::tstzrange)
  AND e.entity >= @first_entity::text AND (sqlc.narg(last_entity)::text IS NULL OR e.entity <= sqlc.narg(last_entity))
  AND (e.sealed && @span::tstzrange OR e.expired && @span::tstzrange OR e.lacking && @span::tstzrange)
ORDER BY e.entity;

-- name: SetExpiry :batchexec
INSERT INTO kalends.expiries (archive_id, entity, expired, sealed, lost) VALUES ($1, $2, $3, $4, $5)
ON CONFLICT (archive_id, entity) DO UPDATE SET expired = excluded.expired, sealed = excluded.sealed, lost = excluded.lost;

-- name: ChangeLacking :batchexec
INSERT INTO kalends.expiries AS e (archive_id, entity, expired, sealed, lost, lacking) VALUES (@archive_id, @entity, '{}', '{}', '{}', @added)
ON CONFLICT (archive_id, entity) DO UPDATE SET lacking = e.lacking + excluded.lacking - (@removed::tstzmultirange);

-- name: SurveyExpiries :one
-- A time after which none of these archives has a record, and the rollups among them that have never run.
SELECT coalesce(max(a.sealed_before), '-infinity')::timestamptz AS recorded_before,
       coalesce(array_agg(a.id) FILTER (WHERE r.id IS NOT NULL AND c.rollup_id IS NULL), '{}')::bigint[] AS new_rollups
FROM kalends.archives a LEFT JOIN kalends.rollups r ON r.id = a.id LEFT JOIN kalends.coverage c ON c.rollup_id = a.id
WHERE a.id = ANY (@ids::bigint[]);

-- name: MarkSealed :exec
-- Tells writes and runs that began before this commit to look at the expiries again.
UPDATE kalends.archives SET sealed_before = greatest(sealed_before, @sealed_before), sealed_commit = last_commit WHERE id = @id;

-- name: GetRemovedTime :one
-- The time in a span whose rows retention has removed, and no restore has brought back. No entities means all.
SELECT
    (SELECT coalesce(range_agg(part), '{}') FROM kalends.expiries e, unnest(e.lost) part
     WHERE e.archive_id = @archive_id
       AND (SELECT a.sealed_before FROM kalends.archives a WHERE a.id = @archive_id) > lower(@span::tstzrange)
       AND (sqlc.narg(entities)::text[] IS NULL OR e.entity = ANY (sqlc.narg(entities)::text[]))
       AND part && @span::tstzrange)::tstzmultirange AS lost,
    (SELECT coalesce(range_agg(part), '{}') FROM kalends.cold_files f, unnest(f.spans) part
     WHERE f.archive_id = @archive_id AND part && @span::tstzrange)::tstzmultirange AS cold;
