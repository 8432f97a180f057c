-- name: TakeCommits :many
SELECT id::bigint, last_commit::bigint, revision::bigint, sealed_commit::bigint, watched_since::bigint, touched_from::timestamptz, cut::boolean
FROM kalends.take_commits(
    @ids::bigint[], @touched::timestamptz[], @checked::bigint[],
    @archive_ids::bigint[], @from_times::timestamptz[], @to_times::timestamptz[], @ordinals::integer[], @row_counts::integer[], @entity_counts::integer[],
    @reaches::smallint[], @first_entities::text[], @last_entities::text[], @entity_lists::text[], @mark_lists::text[], @contents::bytea[],
    @changed_ids::bigint[], @changed_entities::bytea[], @changed_spans::text[]) a;

-- name: StartWatch :one
UPDATE kalends.archives SET last_commit = last_commit + 1, watched_since = last_commit + 1, touched_from = 'infinity'
WHERE id = @id RETURNING watched_since;

-- name: SumSealedCommits :one
-- It changes whenever the seals of one of these archives do.
SELECT coalesce(sum(sealed_commit), 0)::bigint FROM kalends.archives WHERE id = ANY (@ids::bigint[]);

-- name: HoldSeals :exec
-- Waits for commits to these archives, and keeps off others until the transaction ends.
SELECT FROM kalends.archives WHERE id = ANY (@ids::bigint[]) ORDER BY id FOR SHARE;

-- name: ListReaders :many
SELECT rollup_id FROM kalends.readers WHERE source_id = @source_id;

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
