-- name: TakeCommits :many
-- Locks the rows of archives, in order, and gives each its next commit number. Ids do not commit
-- in order; these numbers do.
WITH locked AS (
    SELECT l.id FROM kalends.archives l
    WHERE l.id = ANY (@ids::bigint[]) AND l.deleted_at IS NULL
    ORDER BY l.id FOR NO KEY UPDATE
)
UPDATE kalends.archives a SET last_commit = a.last_commit + 1, touched_from = least(a.touched_from, given.touched_from)
FROM locked JOIN (SELECT unnest(@ids::bigint[]) AS id, unnest(@touched_from::timestamptz[]) AS touched_from) given ON given.id = locked.id
WHERE a.id = locked.id
RETURNING a.id, a.last_commit, a.revision, a.sealed_before, a.sealed_commit, a.watched_since, a.touched_from;

-- name: StartWatch :one
UPDATE kalends.archives SET last_commit = last_commit + 1, watched_since = last_commit + 1, touched_from = 'infinity'
WHERE id = @id RETURNING watched_since;

-- name: ListReaders :many
-- The rollups that record changes of some archives. Run after TakeCommits, as its own statement,
-- it sees every activation that held those locks before.
SELECT DISTINCT s.source_id, s.rollup_id
FROM kalends.rollup_sources s
JOIN kalends.rollups r ON r.id = s.rollup_id AND r.state <> 'created'
JOIN kalends.archives a ON a.id = s.rollup_id AND a.deleted_at IS NULL
WHERE s.source_id = ANY (@ids::bigint[]);

-- name: GetHead :one
SELECT last_commit, revision, sealed_before, sealed_commit, (deleted_at IS NOT NULL)::boolean AS deleted
FROM kalends.archives WHERE id = @id;

-- name: DropArchive :exec
-- What is left of a deleted archive once its segments are gone.
WITH a AS (DELETE FROM kalends.labels WHERE labels.archive_id = @id),
     b AS (DELETE FROM kalends.expiries WHERE expiries.archive_id = @id),
     f AS (DELETE FROM kalends.cold_files WHERE cold_files.archive_id = @id),
     c AS (DELETE FROM kalends.changes WHERE changes.rollup_id = @id),
     d AS (DELETE FROM kalends.coverage WHERE coverage.rollup_id = @id),
     e AS (DELETE FROM kalends.replacements WHERE replacements.rollup_id = @id)
DELETE FROM kalends.rollup_sources WHERE source_id = @id;

-- name: DropArchiveRow :exec
DELETE FROM kalends.archives WHERE id = @id AND deleted_at IS NOT NULL;
