-- name: InsertColdFile :exec
INSERT INTO kalends.cold_files (archive_id, commit_no, path, spans) VALUES ($1, $2, $3, $4);

-- name: ListColdFiles :many
-- Newest first.
SELECT commit_no, path, spans FROM kalends.cold_files
WHERE archive_id = @archive_id AND spans && @span::tstzrange ORDER BY commit_no DESC;

-- name: MarkRestored :exec
UPDATE kalends.cold_files SET spans = spans - @spans::tstzmultirange WHERE archive_id = @archive_id AND commit_no = @commit_no;
