-- name: AddRawChunk :exec
INSERT INTO kalends.raw_log (entity_type, received_at, earliest, latest, datapoints, lines)
VALUES (@entity_type, @received_at, @earliest, @latest, @datapoints, @lines);

-- name: RawChunksBefore :many
SELECT * FROM kalends.raw_log WHERE entity_type = @entity_type AND id < @before ORDER BY id DESC LIMIT @max_rows;

-- name: RawChunks :many
SELECT * FROM kalends.raw_log WHERE id = ANY (@ids::bigint[]) ORDER BY id;

-- name: OldRawChunks :many
-- The chunks that hold a datapoint from before the cut. They come in order of arrival, so that
-- a later file has the later plain values. OFFSET 0 keeps the search to the index on age.
SELECT old.id, old.earliest, old.latest, old.datapoints
FROM (SELECT r.id, r.earliest, r.latest, r.datapoints FROM kalends.raw_log r WHERE r.earliest < @cut OFFSET 0) AS old
WHERE old.id > @after::bigint AND old.id <= @last::bigint
ORDER BY old.id LIMIT @max_rows;

-- name: RawLogEnd :one
SELECT coalesce(max(id), 0)::bigint FROM kalends.raw_log;

-- name: DeleteRawChunks :one
-- Deletes those of the chunks that lie wholly before the cut, and returns the ids of the others.
WITH deleted AS (DELETE FROM kalends.raw_log d WHERE d.id = ANY (@ids::bigint[]) AND d.latest < @cut RETURNING d.datapoints)
SELECT (SELECT coalesce(sum(datapoints), 0) FROM deleted)::bigint AS datapoints,
       ARRAY(SELECT r.id FROM kalends.raw_log r WHERE r.id = ANY (@ids::bigint[]) AND r.latest >= @cut)::bigint[] AS straddling;

-- name: TrimRawChunk :exec
UPDATE kalends.raw_log SET earliest = @earliest, datapoints = @datapoints, lines = @lines WHERE id = @id;

-- name: PendingArchiveFile :one
SELECT path, cut, chunk_ids FROM kalends.pending_archive_file;

-- name: SetPendingArchiveFile :exec
INSERT INTO kalends.pending_archive_file (path, cut, chunk_ids) VALUES (@path, @cut, @chunk_ids);

-- name: ClearPendingArchiveFile :exec
DELETE FROM kalends.pending_archive_file;
