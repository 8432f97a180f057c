-- +goose Up

SET LOCAL TIME ZONE 'UTC';

-- Nothing can be written to an entity before its horizon. Of a rollup's entities, only noticed_at is used.
CREATE TABLE kalends.horizons (
    archive_id bigint NOT NULL,
    entity     text COLLATE "C" NOT NULL,
    horizon    timestamptz NOT NULL,
    -- When the scheduled job first found old rows of the entity, or infinity.
    noticed_at timestamptz NOT NULL,
    -- What carry and counters need of the rows before the floor. docs/storage-format.md has the keys.
    anchors    jsonb,
    PRIMARY KEY (archive_id, entity)
) WITH (fillfactor = 70);

-- The time that an archive or rollup does not have of an entity, or under '' of every entity.
CREATE TABLE kalends.missing (
    archive_id bigint NOT NULL,
    entity     text COLLATE "C" NOT NULL,
    -- expired: its rows are gone. lost: the part of that which went to no cold storage.
    -- unknown: a rollup's source did not have it. Any other is the one stored column that is unknown.
    cause      text NOT NULL,
    spans      tstzmultirange NOT NULL,
    PRIMARY KEY (archive_id, entity, cause)
) WITH (fillfactor = 70);

-- A request to erase entities. Their keys wait here, so that Temporal never has them.
CREATE TABLE kalends.erasures (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    archive_ids bigint[], -- NULL for all
    entities    text[] NOT NULL,
    asked_at    timestamptz NOT NULL DEFAULT now(),
    -- Once it has begun, the job retention finishes it if its own workflow does not.
    begun       boolean NOT NULL DEFAULT false
);

-- Neither table has anything of the archive after this time.
ALTER TABLE kalends.archives RENAME sealed_before TO closed_before;
-- The last commit that changed either.
ALTER TABLE kalends.archives RENAME sealed_commit TO cut_commit;

-- Time that had been computed when a rewind took it out of computed.
ALTER TABLE kalends.coverage ADD rewound tstzmultirange NOT NULL DEFAULT '{}';

-- A restore or an erasure counts its progress in steps, not in partitions.
ALTER TABLE kalends.runs
    DROP CONSTRAINT runs_kind_check,
    ADD CONSTRAINT runs_kind_check CHECK (kind IN ('pass', 'bucket', 'backfill', 'job', 'restore', 'erase')) NOT VALID,
    ADD steps      integer NOT NULL DEFAULT 0,
    ADD steps_done integer NOT NULL DEFAULT 0;

-- Each archive with every rollup above it, and the time that passes from the one to the other.
CREATE TABLE kalends.lineage AS
WITH RECURSIVE up (below, above, span) AS (
    SELECT id, id, '[-infinity,infinity)'::tstzrange FROM kalends.archives
    UNION SELECT up.below, s.rollup_id, up.span * s.span FROM up JOIN kalends.rollup_sources s ON s.source_id = up.above)
SELECT * FROM up;

-- From now on the spans of a file that counts are all time: its footer says what it has.
ALTER TABLE kalends.cold_files RENAME commit_no TO id;
CREATE SEQUENCE kalends.cold_file_ids OWNED BY kalends.cold_files.id;
SELECT setval('kalends.cold_file_ids', coalesce(max(id), 1)) FROM kalends.cold_files;
ALTER TABLE kalends.cold_files
    -- The archives that its rows stem from. By them an erasure finds the files of a rollup that has been deleted.
    ADD root_ids  bigint[] NOT NULL DEFAULT '{}',
    -- Its rows were never deleted, and now never will be.
    ADD abandoned boolean NOT NULL DEFAULT false,
    -- Entities that have been restored, and are yet to be taken out of the file.
    ADD retired   text[] NOT NULL DEFAULT '{}';
UPDATE kalends.cold_files f SET root_ids = ARRAY(SELECT DISTINCT below FROM kalends.lineage WHERE above = f.archive_id);

-- The rest turns kalends.expiries into horizons. It has nothing of rows that expired while no rollup read them.
-- Such an archive or rollup gets a record for each entity that it has now: by its files, or else by its first row.
WITH unrecorded AS (
    SELECT a.id, f.span IS NULL AS lost, coalesce(f.span, tstzrange(least(gone.since, gone.until), gone.until)) AS span
    FROM kalends.archives a,
    LATERAL (SELECT range_merge(range_agg(part)) AS span FROM kalends.cold_files, unnest(spans) part WHERE archive_id = a.id) f,
    LATERAL (
        -- The retention may have been lengthened. Runs are kept for 30 days, and say how far they cut.
        SELECT least(lower(kalends.extent(a.id)), greatest(now() - nullif(a.retention, '0'), coalesce((
                   SELECT max(substring(line FROM ' from before (\S+)\.$')::timestamptz) FROM kalends.runs, unnest(report) line
                   WHERE pipeline = 'retention' AND starts_with(line, a.name || ': deleted ')), now() - interval '30 days'))) AS until,
               coalesce(min(least(lower(kalends.extent(l.below)), (SELECT min(lower(expired)) FROM kalends.expiries WHERE archive_id = l.below))), '1800-01-01') AS since
        FROM kalends.lineage l WHERE l.above = a.id AND l.below <> a.id
    ) gone
    WHERE a.deleted_at IS NULL AND a.watched_since > 0 AND EXISTS (SELECT FROM kalends.jobs WHERE name = 'retention')
      AND (f.span IS NOT NULL OR a.cold_storage = '')
      AND NOT EXISTS (SELECT FROM kalends.readers WHERE source_id = a.id)
      AND NOT EXISTS (SELECT FROM kalends.expiries WHERE archive_id = a.id AND NOT isempty(expired))
), keys AS MATERIALIZED (
    SELECT DISTINCT u.id, substr(s.data, at + 1, kalends.block_end(s.data, at) - at) AS block
    FROM unrecorded u, LATERAL (
        SELECT data || '' AS data FROM kalends.overlapping(u.id, '-infinity', 'infinity')
        WHERE substr(sha256(substr(data, 1, greatest(length(data) - 8, 0))), 1, 8) = substr(data, length(data) - 7) OFFSET 0
    ) s, kalends.block_start(s.data, 1) at
)
INSERT INTO kalends.expiries AS e (archive_id, entity, expired, sealed, lost)
SELECT DISTINCT u.id, entity, multirange(u.span), multirange(u.span), CASE WHEN u.lost THEN multirange(u.span) ELSE '{}' END
FROM unrecorded u JOIN keys USING (id), unnest(kalends.texts(keys.block, 0, NULL)) entity
ON CONFLICT (archive_id, entity) DO UPDATE SET expired = excluded.expired, lost = excluded.lost;

-- A column has no anchors unless a rollup that was there from the start has kept rows for it. Those rows
-- stay in their segments until the next run of retention.
INSERT INTO kalends.horizons (archive_id, entity, horizon, noticed_at, anchors)
SELECT e.archive_id, e.entity, ends.horizon, 'infinity', jsonb_build_object('floor', ends.floor, 'horizon', ends.horizon, 'lost', (
    SELECT coalesce(jsonb_object_agg(c ->> 'name', ends.floor - interval '1 microsecond'), '{}') FROM jsonb_array_elements(a.columns) c
    WHERE NOT EXISTS (
        SELECT FROM kalends.readers s JOIN kalends.rollups r ON r.id = s.rollup_id, jsonb_array_elements(r.aggregations) g
        WHERE s.source_id = a.id AND g ->> 'column' = c ->> 'name' AND g ->> 'function' ~ '^(twavg|integral|increase|time_in)'
          AND EXISTS (SELECT FROM kalends.coverage WHERE rollup_id = r.id)
          AND NOT EXISTS (SELECT FROM kalends.expiries WHERE archive_id = r.id AND entity = e.entity AND NOT isempty(lacking)))))
FROM kalends.expiries e JOIN kalends.archives a ON a.id = e.archive_id,
LATERAL (SELECT upper(e.expired) AS floor, upper(e.sealed + e.expired) AS horizon) ends
WHERE NOT isempty(e.expired) AND NOT EXISTS (SELECT FROM kalends.rollups WHERE id = a.id);

-- An entity that is restored, but sealed for the sake of a rollup above.
INSERT INTO kalends.horizons (archive_id, entity, horizon, noticed_at)
SELECT archive_id, entity, upper(sealed), 'infinity' FROM kalends.expiries
WHERE isempty(expired) AND NOT isempty(sealed) AND NOT EXISTS (SELECT FROM kalends.rollups WHERE id = archive_id);

-- Time that was frozen before a manual rollup's backfill, or before any rollup's first run.
CREATE TABLE kalends.uncomputed AS
SELECT r.id, pending.spans * multirange(tstzrange(least('1800-01-01', bound.until), bound.until)) - coalesce(c.computed, '{}') AS spans
FROM kalends.rollups r LEFT JOIN kalends.coverage c ON c.rollup_id = r.id,
LATERAL (SELECT range_agg(part) AS spans FROM kalends.changes, unnest(spans) part WHERE rollup_id = r.id) pending,
LATERAL (SELECT CASE WHEN c.rollup_id IS NULL THEN r.frozen_until ELSE least(r.frozen_until, r.manual_before) END AS until) bound
WHERE pending.spans IS NOT NULL;

INSERT INTO kalends.changes (rollup_id, spans, origin) SELECT id, spans, 0 FROM kalends.uncomputed WHERE NOT isempty(spans);

INSERT INTO kalends.missing (archive_id, entity, cause, spans)
SELECT archive_id, entity, 'expired', expired FROM kalends.expiries WHERE NOT isempty(expired)
UNION ALL SELECT archive_id, entity, 'lost', lost FROM kalends.expiries WHERE NOT isempty(lost)
UNION ALL SELECT l.above, own.entity, 'unknown', range_agg(part * l.span)
FROM (
    SELECT archive_id, entity, lacking AS spans FROM kalends.expiries
    UNION ALL SELECT id, '', spans FROM kalends.uncomputed
    UNION ALL SELECT s.rollup_id, e.entity, e.expired * multirange(s.span)
    FROM kalends.expiries e JOIN kalends.rollup_sources s ON s.source_id = e.archive_id
    WHERE NOT EXISTS (SELECT FROM kalends.coverage WHERE rollup_id = s.rollup_id)
) own JOIN kalends.lineage l ON l.below = own.archive_id JOIN kalends.rollups r ON r.id = l.above AND r.state <> 'created', unnest(own.spans) part
WHERE part && l.span
GROUP BY 1, 2;

UPDATE kalends.archives a SET closed_before = greatest(closed_before, m.until), last_commit = last_commit + 1, cut_commit = last_commit + 1
FROM (SELECT archive_id, max(upper(spans)) AS until FROM kalends.missing GROUP BY archive_id) m WHERE m.archive_id = a.id;

-- A rollup whose retention has been removed gets back what its source still has.
INSERT INTO kalends.changes (rollup_id, spans, origin)
SELECT r.id, multirange(tstzrange(min(lower(m.spans)), max(upper(m.spans)))), 0
FROM kalends.rollups r JOIN kalends.archives a USING (id) JOIN kalends.missing m ON m.archive_id = r.id AND m.cause = 'expired'
WHERE a.retention = '0' GROUP BY r.id;

DROP TABLE kalends.expiries, kalends.lineage, kalends.uncomputed;
DROP FUNCTION kalends.take_commits;
DROP TYPE kalends.head;
ALTER TABLE kalends.archives DROP watched_since, DROP touched_from;

-- An archive's row as a commit holds it. cut says that a horizon may have passed the commit's rows since its caller last looked.
CREATE TYPE kalends.head AS (id bigint, last_commit bigint, revision bigint, cut_commit bigint, cut boolean);

-- +goose StatementBegin

-- The last step of every write, as one call, so that a small write is one round trip. It locks the rows
-- of archives, in order, and gives each its next commit number: ids do not commit in order, and these
-- do. It then inserts segments, and changes for each rollup that reads them. It returns the archives'
-- heads, but stores nothing if one is gone or cut. A segment names its archive by its place in ids.
-- Arrays of arrays come as text.
CREATE FUNCTION kalends.take_commits(
    ids bigint[], touched timestamptz[], checked bigint[],
    places integer[], from_times timestamptz[], to_times timestamptz[], ordinals integer[], row_counts integer[], entity_counts integer[],
    reaches smallint[], first_entities text[], last_entities text[], entity_lists text[], mark_lists text[], contents bytea[],
    changed_ids bigint[], changed_entities bytea[], changed_spans text[]
) RETURNS SETOF kalends.head LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    head kalends.head;
    heads kalends.head[] := '{}';
    clear boolean := true;
BEGIN
    -- Only then does a statement after the lock see every activation that held it before.
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RETURN;
    END IF;
    IF cardinality(ids) > 1 THEN
        PERFORM FROM kalends.archives l WHERE l.id = ANY (ids) ORDER BY l.id FOR NO KEY UPDATE;
    END IF;
    FOR i IN 1 .. cardinality(ids) LOOP
        UPDATE kalends.archives a SET last_commit = a.last_commit + 1 WHERE a.id = ids[i] AND a.deleted_at IS NULL
        RETURNING a.id, a.last_commit, a.revision, a.cut_commit, coalesce(touched[i] < a.closed_before AND checked[i] < a.cut_commit, false) INTO head;
        IF NOT FOUND THEN
            RETURN;
        END IF;
        heads[i] := head;
        clear := clear AND NOT head.cut;
    END LOOP;
    IF clear THEN
        FOR i IN 1 .. coalesce(cardinality(places), 0) LOOP
            head := heads[places[i]];
            INSERT INTO kalends.segments (archive_id, commit_no, from_time, to_time, ordinal, row_count, entity_count,
                                          reach, settled, first_entity, last_entity, entities, marks, data)
            VALUES (head.id, head.last_commit, from_times[i], to_times[i], ordinals[i], row_counts[i], entity_counts[i], reaches[i], false,
                    first_entities[i], last_entities[i], nullif(entity_lists[i], '')::text[], nullif(mark_lists[i], '')::bigint[], contents[i]);
        END LOOP;
        FOR i IN 1 .. coalesce(cardinality(changed_ids), 0) LOOP
            INSERT INTO kalends.changes (rollup_id, entities, spans)
            SELECT DISTINCT ON (r.rollup_id) r.rollup_id, changed_entities[i], changed_spans[i]::tstzmultirange FROM kalends.readers r WHERE r.source_id = changed_ids[i];
        END LOOP;
    END IF;
    FOREACH head IN ARRAY heads LOOP
        RETURN NEXT head;
    END LOOP;
END $$;

-- A rollup that starts will never have what its sources are missing. check_rollup has locked their rows.
CREATE FUNCTION kalends.inherit_missing() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    hull tstzrange;
BEGIN
    WITH inherited AS (
        INSERT INTO kalends.missing AS m (archive_id, entity, cause, spans)
        SELECT NEW.id, below.entity, CASE below.cause WHEN 'expired' THEN 'unknown' ELSE below.cause END, range_agg(part * s.span)
        FROM kalends.rollup_sources s JOIN kalends.missing below ON below.archive_id = s.source_id, unnest(below.spans) part
        WHERE s.rollup_id = NEW.id AND below.cause <> 'lost' AND part && s.span
        GROUP BY 2, 3
        ON CONFLICT (archive_id, entity, cause) DO UPDATE SET spans = m.spans + excluded.spans
        RETURNING spans
    )
    SELECT tstzrange(min(lower(spans)), max(upper(spans))) INTO hull FROM inherited HAVING count(*) > 0;
    IF FOUND THEN
        UPDATE kalends.archives SET closed_before = greatest(closed_before, upper(hull)), last_commit = last_commit + 1, cut_commit = last_commit + 1
        WHERE id = NEW.id;
        INSERT INTO kalends.changes (rollup_id, spans) SELECT rollup_id, multirange(hull) FROM kalends.readers WHERE source_id = NEW.id;
    END IF;
    RETURN NULL;
END $$;

-- A rollup that is to keep its rows for longer computes its expired time again.
CREATE FUNCTION kalends.refill_expired() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO kalends.changes (rollup_id, spans, origin)
    SELECT r.id, multirange(tstzrange(min(lower(m.spans)), max(upper(m.spans)))), 0
    FROM kalends.rollups r JOIN kalends.missing m ON m.archive_id = r.id AND m.cause = 'expired' AND NOT isempty(m.spans)
    WHERE r.id = NEW.id GROUP BY r.id;
    RETURN NULL;
END $$;

-- +goose StatementEnd

CREATE TRIGGER started AFTER UPDATE OF state ON kalends.rollups
FOR EACH ROW WHEN (OLD.state = 'created' AND NEW.state <> 'created') EXECUTE FUNCTION kalends.inherit_missing();

CREATE TRIGGER lengthened AFTER UPDATE OF retention ON kalends.archives
FOR EACH ROW WHEN (OLD.retention > '0' AND (NEW.retention = '0' OR NEW.retention > OLD.retention)) EXECUTE FUNCTION kalends.refill_expired();

-- The id of the database that may change the folders of cold storage and of datapoints. A copy of it has another id.
CREATE TABLE kalends.folder_keeper (
    only_row     boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    installation text NOT NULL
);
