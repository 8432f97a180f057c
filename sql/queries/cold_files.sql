-- name: BeginColdFile :exec
INSERT INTO kalends.cold_files (archive_id, commit_no, path) VALUES ($1, $2, $3);

-- name: FinishColdFile :exec
UPDATE kalends.cold_files SET spans = @spans::tstzmultirange WHERE archive_id = @archive_id AND commit_no = @commit_no;

-- name: ListAbandonedColdFiles :many
-- A file is numbered by its watch, and cannot be finished once another watch has begun.
SELECT f.commit_no, f.path FROM kalends.cold_files f JOIN kalends.archives a ON a.id = f.archive_id
WHERE f.archive_id = @archive_id AND f.spans IS NULL AND f.commit_no < a.watched_since;

-- name: ForgetColdFile :exec
DELETE FROM kalends.cold_files WHERE archive_id = @archive_id AND commit_no = @commit_no;

-- name: ListColdFiles :many
-- Newest first.
SELECT commit_no, path, spans::tstzmultirange AS spans FROM kalends.cold_files
WHERE archive_id = @archive_id AND spans && @span::tstzrange ORDER BY commit_no DESC;

-- name: MarkRestored :exec
UPDATE kalends.cold_files SET spans = spans - @spans::tstzmultirange WHERE archive_id = @archive_id AND commit_no = @commit_no;
