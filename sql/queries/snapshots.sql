-- name: LastSnapshotted :one
-- Snapshots are taken in order of entity, so this is where a run goes on.
SELECT coalesce(max(eid), '')::text FROM kalends.snapshots WHERE taken_at = @taken_at AND entity_type = @entity_type;

-- name: StoreSnapshots :copyfrom
INSERT INTO kalends.snapshots (taken_at, entity_type, eid, attributes) VALUES ($1, $2, $3, $4);

-- name: EntitySnapshots :many
SELECT * FROM kalends.snapshots
WHERE entity_type = @entity_type AND eid = @eid AND taken_at BETWEEN @date_from::timestamptz AND @date_to::timestamptz
ORDER BY taken_at OFFSET @skip::bigint LIMIT @max_rows::bigint;

-- name: LatestSnapshot :one
SELECT * FROM kalends.snapshots WHERE entity_type = @entity_type AND eid = @eid ORDER BY taken_at DESC LIMIT 1;

-- name: RecentSnapshots :many
SELECT * FROM kalends.snapshots
WHERE entity_type = @entity_type AND eid = @eid AND taken_at BETWEEN @date_from::timestamptz AND @date_to::timestamptz
ORDER BY taken_at DESC LIMIT @max_rows;

-- name: LatestSnapshots :many
-- The latest snapshot of each of the next entities that have one. It steps from entity to entity, over their older ones.
WITH RECURSIVE entities (eid, n) AS (
    SELECT min(s.eid), 1 FROM kalends.snapshots s WHERE s.entity_type = @entity_type AND s.eid > @after
    UNION ALL
    SELECT (SELECT min(s.eid) FROM kalends.snapshots s WHERE s.entity_type = @entity_type AND s.eid > entities.eid), entities.n + 1
    FROM entities WHERE entities.eid IS NOT NULL AND entities.n < @max_rows::integer
)
SELECT latest.taken_at, latest.entity_type, latest.eid, latest.attributes FROM entities CROSS JOIN LATERAL (
    SELECT s.taken_at, s.entity_type, s.eid, s.attributes FROM kalends.snapshots s
    WHERE s.entity_type = @entity_type AND s.eid = entities.eid ORDER BY s.taken_at DESC LIMIT 1
) AS latest
ORDER BY entities.n;

-- name: CountSnapshotsBefore :one
SELECT count(*) FROM kalends.snapshots WHERE taken_at < @cut;

-- name: DeleteSnapshotsBefore :execrows
DELETE FROM kalends.snapshots WHERE ctid = ANY (ARRAY(
    SELECT s.ctid FROM kalends.snapshots s WHERE s.taken_at < @cut ORDER BY s.taken_at LIMIT @max_rows));

-- name: DeleteEntitySnapshots :exec
DELETE FROM kalends.snapshots WHERE entity_type = @entity_type AND eid = @eid;

-- name: HasSnapshots :one
SELECT EXISTS (SELECT FROM kalends.snapshots);
