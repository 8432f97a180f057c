-- name: ListDeletedArchives :many
-- An archive's row goes with the last of its segments.
SELECT id FROM kalends.archives WHERE deleted_at IS NOT NULL ORDER BY id;
