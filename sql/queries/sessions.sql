-- name: EndStalledSessions :many
-- Only this role's sessions, in a statement that kalends sent, for whose locks another session waits.
WITH stalled AS MATERIALIZED (
    SELECT s.pid, s.client_addr FROM pg_catalog.pg_stat_activity s
    WHERE s.datname = current_database() AND s.usename = session_user
      AND s.state = 'active' AND s.wait_event IN ('ClientRead', 'ClientWrite')
      AND s.query_start < now() - make_interval(secs => @seconds::float8)
      AND (s.query LIKE 'copy "kalends".%' OR s.query LIKE '__ name: %kalends.%')
      AND EXISTS (SELECT FROM pg_catalog.pg_stat_activity w WHERE w.wait_event_type = 'Lock' AND s.pid = ANY (pg_blocking_pids(w.pid)))
)
SELECT pid::integer AS pid, coalesce(host(client_addr), 'local')::text AS client FROM stalled WHERE pg_terminate_backend(pid);
