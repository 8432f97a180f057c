-- name: ListExpiries :many
-- The test of sealed_before spares the usual caller, whose time is recent, the scan.
SELECT e.entity, e.expired, e.sealed FROM kalends.expiries e
WHERE e.archive_id = @archive_id
  AND (SELECT a.sealed_before FROM kalends.archives a WHERE a.id = @archive_id) > lower(@span::tstzrange)
  AND e.entity >= @first_entity::text AND (sqlc.narg(last_entity)::text IS NULL OR e.entity <= sqlc.narg(last_entity))
  AND (e.sealed && @span::tstzrange OR e.expired && @span::tstzrange)
ORDER BY e.entity;
