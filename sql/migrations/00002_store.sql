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
    -- A rollup's buckets that it never had, as they depend on rows that expired before it began.
    lacking    tstzmultirange NOT NULL DEFAULT '{}',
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

-- The rollups that record the changes of each archive.
CREATE VIEW kalends.readers AS
SELECT s.source_id, s.rollup_id
FROM kalends.rollup_sources s
JOIN kalends.rollups r ON r.id = s.rollup_id AND r.state <> 'created'
JOIN kalends.archives a ON a.id = s.rollup_id AND a.deleted_at IS NULL;

-- An archive's row as a commit holds it. cut says that retention has sealed time that the commit touches, since its caller last looked.
CREATE TYPE kalends.head AS (
    id bigint, last_commit bigint, revision bigint, sealed_commit bigint, watched_since bigint, touched_from timestamptz, cut boolean
);

-- The last step of every write, as one call, so that a small write is one round trip. It locks the rows
-- of archives, in order, and gives each its next commit number: ids do not commit in order, and these
-- do. It then inserts segments, and changes for each rollup that reads them. It returns the archives'
-- heads, but stores nothing if one is gone or cut. Arrays of arrays come as text.
-- +goose StatementBegin
CREATE FUNCTION kalends.take_commits(
    ids bigint[], touched timestamptz[], checked bigint[],
    archive_ids bigint[], from_times timestamptz[], to_times timestamptz[], ordinals integer[], row_counts integer[], entity_counts integer[],
    reaches smallint[], first_entities text[], last_entities text[], entity_lists text[], mark_lists text[], contents bytea[],
    changed_ids bigint[], changed_entities bytea[], changed_spans text[]
) RETURNS SETOF kalends.head LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    heads kalends.head[];
    clear boolean;
BEGIN
    -- Only then does a statement after the lock see every activation that held it before.
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RETURN;
    END IF;
    WITH locked AS MATERIALIZED (
        SELECT l.id FROM kalends.archives l WHERE l.id = ANY (ids) AND l.deleted_at IS NULL ORDER BY l.id FOR NO KEY UPDATE
    ), taken AS (
        UPDATE kalends.archives a SET last_commit = a.last_commit + 1, touched_from = least(a.touched_from, given.touched)
        FROM unnest(ids, touched, checked) given (id, touched, checked)
        WHERE a.id = given.id AND (SELECT count(*) FROM locked) = cardinality(ids)
        RETURNING a.id, a.last_commit, a.revision, a.sealed_commit, a.watched_since, a.touched_from,
                  coalesce(given.touched < a.sealed_before AND given.checked < a.sealed_commit, false) AS cut
    )
    SELECT array_agg(ROW(taken.*)::kalends.head), NOT bool_or(cut) INTO heads, clear FROM taken;
    IF clear THEN
        INSERT INTO kalends.segments (archive_id, commit_no, from_time, to_time, ordinal, row_count, entity_count,
                                      reach, settled, first_entity, last_entity, entities, marks, data)
        SELECT s.id, (SELECT a.last_commit FROM kalends.archives a WHERE a.id = s.id), s.from_time, s.to_time, s.ordinal, s.row_count, s.entity_count,
               s.reach, false, s.first_entity, s.last_entity, nullif(s.entities, '')::text[], nullif(s.marks, '')::bigint[], s.data
        FROM unnest(archive_ids, from_times, to_times, ordinals, row_counts, entity_counts, reaches, first_entities, last_entities, entity_lists, mark_lists, contents)
             s (id, from_time, to_time, ordinal, row_count, entity_count, reach, first_entity, last_entity, entities, marks, data);
        INSERT INTO kalends.changes (rollup_id, entities, spans)
        SELECT reader.rollup_id, c.entities, c.spans::tstzmultirange
        FROM unnest(changed_ids, changed_entities, changed_spans) c (id, entities, spans),
        LATERAL (SELECT DISTINCT r.rollup_id FROM kalends.readers r WHERE r.source_id = c.id) reader;
    END IF;
    RETURN QUERY SELECT * FROM unnest(heads);
END $$;
-- +goose StatementEnd
