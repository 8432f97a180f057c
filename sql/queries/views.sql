-- name: ListViews :many
-- One that was dropped by hand has no signature, so it is made again.
SELECT name, columns,
    (CASE WHEN to_regprocedure(format('rollups.%I(timestamptz, timestamptz, text)', name)) IS NULL THEN '' ELSE signature END)::text AS signature
FROM kalends.views WHERE @names::text[] IS NULL OR name = ANY (@names::text[]);

-- name: DefineView :exec
SELECT kalends.define_view(@name, @view_query, @function_query, @afresh, @columns, @signature);

-- name: DropView :exec
SELECT kalends.drop_view(@name);

-- name: SetLockTimeout :exec
-- Until the transaction ends. A view cannot change while a query reads it.
SELECT set_config('lock_timeout', @timeout::text, true);

-- name: RoleExists :one
SELECT EXISTS (SELECT FROM pg_catalog.pg_roles WHERE rolname::text = @name::text);

-- name: GrantReading :exec
SELECT kalends.grant_reading(@role);
