-- name: AdvanceSchemaVersions :one
-- models must hold '', whose new version is returned.
WITH advanced AS (
    INSERT INTO kalends.schema_versions AS v (model, version) SELECT unnest(@models::text[]), 1
    ON CONFLICT (model) DO UPDATE SET version = v.version + 1
    RETURNING model, version
)
SELECT version FROM advanced WHERE model = '';

-- name: GetSchemaVersion :one
SELECT coalesce(max(version), 0)::bigint FROM kalends.schema_versions WHERE model = @model;

-- name: NotifySchemaVersion :exec
SELECT pg_notify('kalends_schema', @version::text);

-- name: ListenForSchemaVersions :exec
LISTEN kalends_schema;

-- name: GetInstallationID :one
-- A dump carries the row along, but not the ids that the server gives a database and a table. So a copy differs from its original.
SELECT left(encode(sha256(convert_to(concat_ws('/', i.id, d.oid, 'kalends.installation'::regclass::oid), 'UTF8')), 'hex'), 16)::text AS id
FROM kalends.installation i, pg_catalog.pg_database d
WHERE d.datname = current_database();
