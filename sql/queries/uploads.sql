-- name: BeginUpload :one
INSERT INTO kalends.uploads DEFAULT VALUES RETURNING id;

-- name: TouchUpload :exec
UPDATE kalends.uploads SET touched_at = now() WHERE id = @id;

-- name: PublishUpload :execrows
-- The caller compares the count with what it staged, which shows a sweep that came first.
-- The archive may have been made after the segments were staged.
WITH ended AS (DELETE FROM kalends.uploads u WHERE u.id = @id RETURNING u.id)
UPDATE kalends.segments SET archive_id = @archive_id, commit_no = @commit_no::bigint, upload_id = NULL
WHERE upload_id = (SELECT id FROM ended);

-- name: AbandonUpload :exec
WITH ended AS (DELETE FROM kalends.uploads u WHERE u.id = @id RETURNING u.id)
DELETE FROM kalends.segments WHERE upload_id = (SELECT id FROM ended);

-- name: SweepUploads :exec
DELETE FROM kalends.uploads WHERE touched_at < now() - make_interval(secs => @idle_seconds::float8);

-- name: SweepStagedSegments :execrows
DELETE FROM kalends.segments s
WHERE s.upload_id IS NOT NULL AND NOT EXISTS (SELECT FROM kalends.uploads u WHERE u.id = s.upload_id);
