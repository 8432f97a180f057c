-- name: AddChange :exec
-- NULL entities mean all of them.
INSERT INTO kalends.changes (rollup_id, entities, spans, origin)
VALUES (@rollup_id, @entities, @spans, sqlc.narg(origin));
