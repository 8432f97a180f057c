-- +goose Up

-- What a rollup has yet to take in: some entities (NULL for all) over some time.
-- A rollup's stored rows differ from the truth nowhere else.
CREATE TABLE kalends.changes (
    id        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    rollup_id bigint NOT NULL,
    entities  text[],
    spans     tstzmultirange NOT NULL,
    -- NULL as a write records it. Once a pass has widened it to all the buckets that it
    -- reaches, the id of the oldest change that went into it.
    origin    bigint
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

ALTER TABLE kalends.changes ALTER entities SET STORAGE EXTERNAL;
CREATE INDEX changes_rollup ON kalends.changes (rollup_id, id);

CREATE TABLE kalends.labels (
    archive_id bigint NOT NULL,
    entity     text COLLATE "C" NOT NULL,
    labels     jsonb NOT NULL,
    PRIMARY KEY (archive_id, entity)
);
