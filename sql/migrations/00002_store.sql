-- +goose Up

-- docs/storage-format.md describes this table. It has no foreign key, which would make every
-- write share-lock its archive's row long before it commits.
CREATE TABLE kalends.segments (
    id           bigint GENERATED ALWAYS AS IDENTITY (CACHE 64) PRIMARY KEY,
    archive_id   bigint NOT NULL,
    commit_no    bigint,
    upload_id    bigint,
    from_time    timestamptz NOT NULL,
    to_time      timestamptz NOT NULL,
    ordinal      integer NOT NULL,
    row_count    integer NOT NULL,
    entity_count integer NOT NULL,
    -- to_time - from_time is at most 8^reach seconds.
    reach        smallint NOT NULL,
    -- Compaction has seen it, and found no older segment for its rows to move into.
    settled      boolean NOT NULL,
    first_entity text COLLATE "C" NOT NULL,
    last_entity  text COLLATE "C" NOT NULL,
    entities     text[],
    marks        bigint[],
    data         bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 1000,
        toast.autovacuum_vacuum_scale_factor = 0.02, toast.autovacuum_vacuum_threshold = 1000);

ALTER TABLE kalends.segments ALTER data SET STORAGE EXTERNAL;
CREATE INDEX segments_time ON kalends.segments (archive_id, reach, from_time) WHERE commit_no IS NOT NULL;
CREATE INDEX segments_unsettled ON kalends.segments (archive_id, commit_no) WHERE NOT settled AND commit_no IS NOT NULL;
CREATE INDEX segments_staged ON kalends.segments (upload_id) WHERE upload_id IS NOT NULL;

-- The committed segments whose box overlaps [from_time, to_time). Within one reach, such a
-- segment starts at most that far before from_time, so each is one short index scan.
-- OFFSET 0 keeps that plan whatever the statistics say.
-- +goose StatementBegin
CREATE FUNCTION kalends.overlapping(archive_id bigint, from_time timestamptz, to_time timestamptz)
RETURNS SETOF kalends.segments LANGUAGE sql STABLE AS $$
    SELECT found.*
    FROM generate_series(0, 12) AS class (reach),
    LATERAL (
        SELECT * FROM kalends.segments s
        WHERE s.archive_id = $1 AND s.commit_no IS NOT NULL AND s.reach = class.reach::smallint
          AND s.from_time >= greatest($2, '0001-01-01Z') - make_interval(secs => 8 ^ class.reach)
          AND s.from_time < $3 AND s.to_time > $2
        OFFSET 0
    ) found
$$;
-- +goose StatementEnd

-- The smallest range that holds all of an archive's rows.
-- +goose StatementBegin
CREATE FUNCTION kalends.extent(archive_id bigint) RETURNS tstzrange LANGUAGE sql STABLE AS $$
    WITH starts AS (
        SELECT min(edge.earliest) AS earliest, max(edge.latest) AS latest
        FROM generate_series(0, 12) AS class (reach),
        LATERAL (
            SELECT min(s.from_time) AS earliest, max(s.from_time) AS latest FROM kalends.segments s
            WHERE s.archive_id = $1 AND s.commit_no IS NOT NULL AND s.reach = class.reach::smallint
        ) edge
    )
    SELECT CASE WHEN earliest IS NULL THEN 'empty'
                ELSE tstzrange(earliest, (SELECT max(o.to_time) FROM kalends.overlapping($1, latest, 'infinity') o)) END
    FROM starts
$$;
-- +goose StatementEnd

-- A write too large for one transaction stages its segments under an upload.
CREATE TABLE kalends.uploads (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    touched_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE kalends.labels (
    archive_id bigint NOT NULL,
    entity     text COLLATE "C" NOT NULL,
    labels     jsonb NOT NULL,
    PRIMARY KEY (archive_id, entity)
);

-- What a rollup has yet to take in: some entities (NULL for all) over some time.
-- A rollup's stored rows differ from the truth nowhere else.
CREATE TABLE kalends.changes (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    rollup_id   bigint NOT NULL,
    -- The format is that of texts in docs/storage-format.md: a fifth of an array, and rarely toasted.
    entities    bytea,
    spans       tstzmultirange NOT NULL,
    -- NULL as a write records it. Once a pass has widened it to all the buckets that it
    -- reaches, the id of the oldest change that went into it.
    origin      bigint,
    recorded_at timestamptz NOT NULL DEFAULT now()
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000,
        toast.autovacuum_vacuum_scale_factor = 0, toast.autovacuum_vacuum_threshold = 1000);

ALTER TABLE kalends.changes ALTER entities SET STORAGE EXTERNAL;
CREATE INDEX changes_rollup ON kalends.changes (rollup_id, id);

CREATE TABLE kalends.coverage (
    rollup_id bigint PRIMARY KEY,
    -- Computed at least once.
    computed  tstzmultirange NOT NULL,
    -- The calendar's partitions that hold rows.
    filled    tstzmultirange NOT NULL,
    -- Buckets that the source's do not nest in. Passes leave them alone.
    unfit     tstzmultirange NOT NULL
) WITH (fillfactor = 50);

-- The time that a rollup's latest commits replaced. A run that finds its own time here, under
-- a commit later than its start, has been overtaken.
CREATE TABLE kalends.replacements (
    rollup_id bigint NOT NULL,
    commit_no bigint NOT NULL,
    spans     tstzmultirange NOT NULL,
    PRIMARY KEY (rollup_id, commit_no)
) WITH (autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_threshold = 1000);

CREATE TABLE kalends.expiries (
    archive_id bigint NOT NULL,
    entity     text COLLATE "C" NOT NULL,
    -- Where retention removed rows. No bucket that overlaps it is computed again.
    expired    tstzmultirange NOT NULL,
    -- Where a write or delete would alter such a bucket, and is refused.
    sealed     tstzmultirange NOT NULL,
    -- The part of expired that went to no cold storage.
    lost       tstzmultirange NOT NULL,
    PRIMARY KEY (archive_id, entity)
);

-- A file is listed before it is written, and counts once the transaction that removes its rows has set its spans.
CREATE TABLE kalends.cold_files (
    archive_id bigint NOT NULL,
    commit_no  bigint NOT NULL,
    path       text NOT NULL,
    -- The time of its rows that has not been restored.
    spans      tstzmultirange,
    PRIMARY KEY (archive_id, commit_no)
);

-- Retention reads for long without a lock. It starts a watch first, and commits only if
-- no commit since has touched the time that it depends on.
ALTER TABLE kalends.archives
    ADD watched_since bigint NOT NULL DEFAULT 0,
    ADD touched_from  timestamptz NOT NULL DEFAULT 'infinity';
