-- +goose Up

-- A run belongs to one workflow, across continue-as-new.
CREATE TABLE kalends.runs (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    pipeline     text NOT NULL,
    -- Tells a rollup from a deleted one of the same name. Zero for a job.
    rollup_id    bigint NOT NULL,
    kind         text NOT NULL CHECK (kind IN ('pass', 'bucket', 'backfill', 'job')),
    trigger      text NOT NULL CHECK (trigger IN ('schedule', 'backfill', 'cli', 'web', 'temporal')),
    dry_run      boolean NOT NULL,
    workflow_id  text NOT NULL,
    -- Temporal's id for the workflow's first execution. Empty until a worker takes the run up.
    execution    text NOT NULL,

    spans        tstzmultirange NOT NULL,
    remaining    tstzmultirange NOT NULL,
    failed       tstzmultirange NOT NULL DEFAULT '{}',
    -- The part of failed that no later run has been over.
    standing     tstzmultirange NOT NULL DEFAULT '{}',

    -- NULL while the run is live.
    outcome      text CHECK (outcome IN ('succeeded', 'failed', 'cancelled')),
    paused       boolean NOT NULL DEFAULT false,
    deferred     boolean NOT NULL DEFAULT false,
    attempt      integer NOT NULL DEFAULT 1,
    rows_read    bigint NOT NULL DEFAULT 0,
    rows_written bigint NOT NULL DEFAULT 0,
    error        text NOT NULL DEFAULT '',
    report       text[] NOT NULL DEFAULT '{}',

    queued_at    timestamptz NOT NULL,
    started_at   timestamptz,
    ended_at     timestamptz,
    -- When the workflow was last known to run, by the database's clock.
    seen_at      timestamptz NOT NULL DEFAULT now()
) WITH (fillfactor = 90, autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 1000);

CREATE UNIQUE INDEX runs_live ON kalends.runs (workflow_id) WHERE outcome IS NULL;
CREATE INDEX runs_execution ON kalends.runs (execution);
CREATE INDEX runs_standing ON kalends.runs (pipeline) WHERE NOT isempty(standing);
CREATE INDEX runs_recent ON kalends.runs (pipeline, id);
CREATE INDEX runs_over ON kalends.runs (pipeline, upper(spans), lower(spans));
CREATE INDEX runs_ended ON kalends.runs USING brin (ended_at);

-- A job has a row from its first run on. The lease is a row and not an advisory lock,
-- which a transaction pooler would hand to another client.
CREATE TABLE kalends.jobs (
    name         text PRIMARY KEY,
    first_run    timestamptz NOT NULL,
    last_run     timestamptz NOT NULL,
    last_success timestamptz NOT NULL DEFAULT '-infinity',
    holder       text NOT NULL,
    held_until   timestamptz NOT NULL
);
