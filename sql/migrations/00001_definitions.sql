-- +goose Up
-- A rollup is an archive too. Locking this row orders an archive's commits.
CREATE TABLE kalends.archives (
    id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name          text NOT NULL,
    -- Raised by every change to the definition, that in kalends.rollups included.
    revision      bigint NOT NULL DEFAULT 1,
    last_commit   bigint NOT NULL DEFAULT 0,
    -- No entity is sealed by retention at or after this time.
    sealed_before timestamptz NOT NULL DEFAULT '-infinity',
    -- The commit number of retention's last cut.
    sealed_commit bigint NOT NULL DEFAULT 0,
    deleted_at    timestamptz
) WITH (fillfactor = 50, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

CREATE UNIQUE INDEX archives_name ON kalends.archives (name) WHERE deleted_at IS NULL;

CREATE TABLE kalends.rollups (
    id        bigint PRIMARY KEY REFERENCES kalends.archives ON DELETE CASCADE,
    state     text NOT NULL DEFAULT 'created' CHECK (state IN ('created', 'active', 'disabled', 'failed')),
    watermark timestamptz NOT NULL DEFAULT '-infinity'
);

CREATE TABLE kalends.rollup_sources (
    rollup_id bigint NOT NULL REFERENCES kalends.rollups ON DELETE CASCADE,
    source_id bigint NOT NULL REFERENCES kalends.archives,
    span      tstzrange NOT NULL DEFAULT '[-infinity,infinity)',
    PRIMARY KEY (rollup_id, span)
);

CREATE INDEX rollup_sources_source ON kalends.rollup_sources (source_id);
