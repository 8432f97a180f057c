-- +goose Up

-- The user's table that holds the archive's rows, if any: {schema, name, time, entity, final_after}.
ALTER TABLE kalends.archives ADD source_table jsonb;

ALTER TABLE kalends.rollups
    -- Left empty, it is table above a followed table, and else view.
    ADD sql_form text NOT NULL DEFAULT '' CHECK (sql_form IN ('', 'view', 'table')),
    -- The buckets before this boundary no longer follow the table that the rollup reads.
    ADD final_before timestamptz NOT NULL DEFAULT '-infinity';

-- What the triggers on followed tables append, in the application's own transactions. It has no
-- constraint that could fail them. Emptying it needs no lock that would block them, so vacuum never truncates it.
CREATE TABLE kalends.table_log (
    archive_id bigint,
    relation   oid,
    -- I, U, D or T for the statement, or E if the trigger could not tell what that touched.
    operation  "char",
    -- The times of its rows. Those without a zone are given as if they were in UTC.
    spans      tstzmultirange,
    -- The values of the entity columns, one entity after another. NULL stands for any entity.
    keys       text[],
    row_count  bigint,
    -- The rows that lay behind the horizon, and whether any had no time.
    late       bigint,
    timeless   boolean,
    horizon    timestamptz
) WITH (vacuum_truncate = false, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000);

CREATE INDEX table_log_archive ON kalends.table_log (archive_id);
-- Rows cannot be deleted from a table without an identity while a publication covers all tables.
ALTER TABLE kalends.table_log REPLICA IDENTITY FULL;

-- What kalends last saw of a followed table. Locking this row makes those who empty its log take turns.
CREATE TABLE kalends.followed (
    archive_id bigint PRIMARY KEY,
    -- The table and its partitions.
    relations  jsonb NOT NULL DEFAULT '[]',
    -- All time that has had rows.
    extent     tstzrange NOT NULL DEFAULT 'empty',
    -- Time that may have entities which kalends.labels lacks.
    unlisted   tstzmultirange NOT NULL DEFAULT '{}',
    -- Why it cannot be followed at present. Its rollups wait meanwhile.
    problem    text NOT NULL DEFAULT '',
    -- The time of a row at which a read has failed, until that row is mended.
    unreadable tstzrange NOT NULL DEFAULT 'empty',
    late       bigint NOT NULL DEFAULT 0,
    timeless   bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 50);

-- What carry and counters need of a followed table's rows before a rollup's final_before.
CREATE TABLE kalends.table_anchors (
    rollup_id bigint NOT NULL,
    entity    text COLLATE "C" NOT NULL,
    anchors   jsonb NOT NULL,
    PRIMARY KEY (rollup_id, entity)
) WITH (fillfactor = 70);

-- A rollup has a row here while its commits keep up a table of its outputs.
CREATE TABLE kalends.outputs (
    rollup_id    bigint PRIMARY KEY,
    -- In this schema: outputs_ID_HASH, with a hash of its columns.
    name         text NOT NULL,
    -- The table may still lack stored buckets from this time on.
    filled_until timestamptz NOT NULL,
    -- The sum of the commit numbers in its chain, when the open buckets were last computed.
    opened_at    bigint NOT NULL DEFAULT -1,
    -- Why they have not been computed since.
    problem      text NOT NULL DEFAULT ''
) WITH (fillfactor = 50);

-- +goose StatementBegin

CREATE OR REPLACE FUNCTION kalends.check_archive() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF OLD.deleted_at IS NOT NULL THEN
        PERFORM kalends.refuse('"%s" has been deleted, and its rows may be gone. Define it again', OLD.name);
    END IF;
    IF NEW.deleted_at IS NOT NULL AND kalends.dependents(OLD.id) <> '{}' THEN
        PERFORM kalends.refuse('"%s" cannot be deleted: it is a source of "%s". Delete those first, with `kalends rollup delete`',
            OLD.name, array_to_string(kalends.dependents(OLD.id), '", "'));
    END IF;
    IF NEW.time_zone <> OLD.time_zone THEN
        PERFORM kalends.require_created(OLD.id, 'time zone');
    END IF;
    IF (NEW.source_table IS NULL) <> (OLD.source_table IS NULL) THEN
        PERFORM kalends.refuse('archive "%s" cannot start or stop following a table. Define one with a new name', OLD.name);
    END IF;
    IF jsonb_path_query_array(NEW.source_table, '$.entity[*].name') <> jsonb_path_query_array(OLD.source_table, '$.entity[*].name') THEN
        PERFORM kalends.refuse('the entity of archive "%s" cannot change, since "%s" has rows under the present keys. Define an archive with a new name on the same table',
            OLD.name, array_to_string(kalends.dependents(OLD.id), '", "'))
        FROM kalends.readers WHERE source_id = OLD.id;
    END IF;
    IF NOT NEW.columns @> OLD.columns AND NEW.source_table IS NULL AND NOT EXISTS (SELECT FROM kalends.rollups WHERE id = OLD.id) THEN
        PERFORM kalends.refuse('the columns of archive "%s" cannot be removed or given another type. Add a column with a new name', OLD.name);
    END IF;
    NEW.revision := OLD.revision + 1;
    RETURN NEW;
END $$;

-- From now on the rollup's commits may not keep up its table, so that has to be filled again if it is wanted.
CREATE FUNCTION kalends.change_sql_form() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE kalends.archives SET revision = revision + 1 WHERE id = NEW.id;
    DELETE FROM kalends.outputs WHERE rollup_id = NEW.id AND NEW.sql_form <> 'table';
    RETURN NULL;
END $$;

-- horizon is the present one of a followed table. A clean-up that counts days may mean 24 hours or the
-- calendar's, so it is the later of the two.
CREATE FUNCTION kalends.horizon(final_after interval) RETURNS timestamptz
RETURN CASE WHEN final_after = '0' THEN '-infinity' ELSE greatest(
    clock_timestamp() - make_interval(secs => extract(epoch FROM final_after)),
    clock_timestamp() - justify_hours(final_after)) END;

-- safe_to_delete returns the time before which a followed table's rows can be deleted without any loss to its rollups.
CREATE FUNCTION kalends.safe_to_delete(archive text) RETURNS timestamptz
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    followed kalends.archives;
BEGIN
    SELECT * INTO followed FROM kalends.archives WHERE name = archive AND deleted_at IS NULL AND source_table IS NOT NULL;
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE = format('there is no archive "%s" that follows a table', archive);
    END IF;
    RETURN (
        SELECT CASE WHEN count(*) = 0 THEN '-infinity'
                    ELSE least(min(r.final_before), now() - make_interval(secs => (followed.source_table ->> 'final_after')::float8 / 1e9)) END
        FROM kalends.rollup_sources s JOIN kalends.rollups r ON r.id = s.rollup_id JOIN kalends.archives a ON a.id = r.id AND a.deleted_at IS NULL
        WHERE s.source_id = followed.id AND r.final_before < upper(s.span));
END $$;

-- +goose StatementEnd

CREATE TRIGGER lock_table BEFORE UPDATE OF source_table ON kalends.archives EXECUTE FUNCTION kalends.before_definition();

CREATE TRIGGER table_rules BEFORE UPDATE OF source_table ON kalends.archives
FOR EACH ROW WHEN (OLD.source_table IS DISTINCT FROM NEW.source_table) EXECUTE FUNCTION kalends.check_archive();

CREATE TRIGGER sql_form AFTER UPDATE OF sql_form ON kalends.rollups
FOR EACH ROW WHEN (OLD.sql_form <> NEW.sql_form) EXECUTE FUNCTION kalends.change_sql_form();
