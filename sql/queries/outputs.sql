-- name: GetOutputs :one
-- For a table that has been dropped, there is no row.
SELECT filled_until, opened_at FROM kalends.outputs WHERE rollup_id = @rollup_id AND name = @name AND to_regclass('kalends.' || name) IS NOT NULL;

-- name: StartOutputs :exec
INSERT INTO kalends.outputs (rollup_id, name, filled_until) VALUES (@rollup_id, @name, @filled_until)
ON CONFLICT (rollup_id) DO UPDATE SET name = excluded.name, filled_until = excluded.filled_until, opened_at = -1;

-- name: SetOutputsFilled :exec
UPDATE kalends.outputs SET filled_until = @filled_until WHERE rollup_id = @rollup_id;

-- name: SetOutputsOpened :exec
UPDATE kalends.outputs SET opened_at = @opened_at, problem = '' WHERE rollup_id = @rollup_id;

-- name: SetOutputsProblem :exec
UPDATE kalends.outputs SET problem = @problem WHERE rollup_id = @rollup_id AND problem <> @problem;

-- name: ListOutputsProblems :many
SELECT rollup_id, problem FROM kalends.outputs WHERE problem <> '';

-- name: ListFilledOutputs :many
SELECT name FROM kalends.outputs WHERE filled_until = 'infinity' AND to_regclass('kalends.' || name) IS NOT NULL;

-- name: ListOutputTables :many
-- Those of some rollups, or for NULL of all. One is kept if commits keep it up.
SELECT split_part(c.relname::text, '_', 2)::bigint AS rollup_id, c.relname::text AS name,
    EXISTS (SELECT FROM kalends.outputs o WHERE o.name = c.relname::text)::boolean AS kept
FROM pg_catalog.pg_class c
WHERE c.relname >= 'outputs_0' AND c.relname < 'outputs_:' AND c.relnamespace = 'kalends'::regnamespace AND c.relkind = 'r'
  AND (@ids::bigint[] IS NULL OR split_part(c.relname::text, '_', 2) = ANY (ARRAY(SELECT unnest(@ids::bigint[])::text)));
