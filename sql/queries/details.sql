-- name: GetTableBacklog :one
-- The log has an entry for each statement that kalends has yet to see. They are counted up to most.
SELECT (SELECT count(*) FROM (SELECT FROM kalends.table_log l WHERE l.archive_id = @archive_id::bigint LIMIT @most) waiting)::bigint AS statements,
    kalends.safe_to_delete(@name::text)::timestamptz AS safe_to_delete;

-- name: ListRollupDetails :many
-- redone is the time with stored rows that a rewind or a redefinition has taken out of computed.
SELECT r.id, r.final_before, ((c.rewound - c.computed) * multirange(kalends.extent(r.id)))::tstzmultirange AS redone, r.outdated
FROM kalends.rollups r LEFT JOIN kalends.coverage c ON c.rollup_id = r.id
WHERE r.id = ANY (@ids::bigint[]);
