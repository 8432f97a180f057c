-- name: ChangedHistoryConfig :one
-- No row means that the caller's copy is current.
SELECT revision, config FROM kalends.history_config WHERE revision <> @known_revision;

-- name: LockHistoryConfig :one
SELECT config FROM kalends.history_config FOR UPDATE;

-- name: SetHistoryConfig :exec
UPDATE kalends.history_config SET config = @config, revision = revision + 1;

-- name: PreferIndexes :exec
-- A batch names a thousand keys. With the stale statistics that follow a large load,
-- the planner would read a whole table for them. This lasts until the transaction ends.
SELECT set_config(setting, 'off', true)
FROM unnest(ARRAY['enable_seqscan', 'enable_bitmapscan', 'enable_hashjoin', 'enable_mergejoin', 'jit']) AS setting;

-- name: LockHistoryTask :exec
-- Keeps apart the transactions that name one task.
SELECT pg_advisory_xact_lock('kalends.history_config'::regclass::integer, @task::integer);
