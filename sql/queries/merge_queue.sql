-- name: MergeQueueEnd :one
SELECT coalesce(max(id), 0)::bigint FROM kalends.merge_queue;

-- name: MergeQueuePage :many
-- The next rows, until they hold max_histories between them.
SELECT q.id, q.history_ids FROM (
    SELECT head.id, head.history_ids, sum(head.size) OVER (ORDER BY head.id) - head.size AS before
    FROM (SELECT m.id, m.size, m.history_ids FROM kalends.merge_queue m
          WHERE m.id > @after AND m.id <= @last ORDER BY m.id LIMIT @max_histories::integer) AS head
) AS q
WHERE q.before < @max_histories::integer ORDER BY q.id;

-- name: DeleteFromMergeQueue :exec
-- By id and not by range, since ids do not commit in order.
DELETE FROM kalends.merge_queue WHERE id = ANY (@ids::bigint[]);
