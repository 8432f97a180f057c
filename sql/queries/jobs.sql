-- name: TakeJobLease :execrows
-- Leases go by the database's clock, the only one that all workers share.
INSERT INTO kalends.jobs AS jobs (name, first_run, last_run, holder, held_until)
VALUES (@name, @now, @now, @holder, now() + make_interval(secs => @seconds))
ON CONFLICT (name) DO UPDATE SET last_run = excluded.last_run, holder = excluded.holder, held_until = excluded.held_until
WHERE jobs.held_until <= now();

-- name: RenewJobLease :execrows
UPDATE kalends.jobs SET held_until = now() + make_interval(secs => @seconds) WHERE name = @name AND holder = @holder;

-- name: ReleaseJobLease :exec
UPDATE kalends.jobs
SET holder = '', held_until = '-infinity', last_success = CASE WHEN @succeeded::boolean THEN last_run ELSE last_success END
WHERE name = @name AND holder = @holder;

-- name: Jobs :many
SELECT name, first_run, last_run, last_success FROM kalends.jobs;
