-- +goose Up

-- A rollup is an archive too. Locking this row orders an archive's commits.
CREATE TABLE kalends.archives (
    id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- Left out, it becomes the id.
    name          text NOT NULL CHECK (octet_length(name) <= 63),
    -- Raised by every change to the definition, that in kalends.rollups included.
    revision      bigint NOT NULL DEFAULT 1,
    last_commit   bigint NOT NULL DEFAULT 0,
    -- No entity is sealed by retention at or after this time.
    sealed_before timestamptz NOT NULL DEFAULT '-infinity',
    -- The commit number of retention's last cut.
    sealed_commit bigint NOT NULL DEFAULT 0,
    deleted_at    timestamptz,
    model         text NOT NULL DEFAULT '',
    -- A rollup's entity type and columns are derived. They are stored for those who read by SQL.
    entity_type   text NOT NULL DEFAULT '',
    columns       jsonb NOT NULL DEFAULT '[]' CHECK (jsonb_typeof(columns) = 'array'), -- of {name, type}
    time_zone     text NOT NULL DEFAULT 'UTC',
    -- Zero keeps rows for ever.
    retention     interval NOT NULL DEFAULT '0' CHECK (retention >= '0'),
    max_future    interval NOT NULL DEFAULT '366 days' CHECK (max_future > '0' AND max_future <= '73050 days'),
    cold_storage  text NOT NULL DEFAULT '',
    import_flags  jsonb NOT NULL DEFAULT '{}'
) WITH (fillfactor = 50, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

CREATE UNIQUE INDEX archives_name ON kalends.archives (name) WHERE deleted_at IS NULL;

CREATE TABLE kalends.rollups (
    id             bigint PRIMARY KEY REFERENCES kalends.archives ON DELETE CASCADE,
    state          text NOT NULL DEFAULT 'created' CHECK (state IN ('created', 'active', 'disabled', 'failed')),
    watermark      timestamptz NOT NULL DEFAULT '-infinity',
    bucket         text NOT NULL,
    bucket_offset  interval NOT NULL DEFAULT '0',
    lag            interval NOT NULL DEFAULT '5 minutes' CHECK (lag >= '0'),
    aggregations   jsonb NOT NULL DEFAULT '[]', -- of {column, function}; none means those of the source
    computed       jsonb NOT NULL DEFAULT '[]', -- of {name, expression}
    carry_lookback interval NOT NULL DEFAULT '35 days' CHECK (carry_lookback > '0'),
    max_step       interval NOT NULL DEFAULT '1096 days' CHECK (max_step > '0'),
    counters       text NOT NULL DEFAULT 'meter' CHECK (counters IN ('meter', 'resetting')),
    start_at       timestamptz NOT NULL DEFAULT '-infinity',
    -- With backfill: manual, activation sets manual_before to its own time.
    manual         boolean NOT NULL DEFAULT false,
    manual_before  timestamptz NOT NULL DEFAULT '-infinity',
    frozen_until   timestamptz NOT NULL DEFAULT '-infinity',
    -- The passes in a row that have failed for a lasting reason.
    failures       integer NOT NULL DEFAULT 0,
    last_error     text NOT NULL DEFAULT '',
    last_error_at  timestamptz NOT NULL DEFAULT '-infinity'
) WITH (fillfactor = 50, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

CREATE TABLE kalends.rollup_sources (
    rollup_id bigint NOT NULL REFERENCES kalends.rollups ON DELETE CASCADE,
    source_id bigint NOT NULL REFERENCES kalends.archives,
    span      tstzrange NOT NULL DEFAULT '[-infinity,infinity)' CHECK (NOT isempty(span) AND NOT upper_inc(span)),
    PRIMARY KEY (rollup_id, span)
);

CREATE INDEX rollup_sources_source ON kalends.rollup_sources (source_id);

-- The schema version of each model, and under '' the global one. No row means zero.
CREATE TABLE kalends.schema_versions (
    model   text PRIMARY KEY,
    version bigint NOT NULL
);

-- One row. Every change to a definition updates it first, so the rules below are checked one
-- transaction at a time. Unlike an advisory lock, that also holds under REPEATABLE READ.
CREATE TABLE kalends.installation (
    only_row      boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    -- Keeps apart the installations that share a Redis or a Temporal namespace.
    id            text NOT NULL DEFAULT gen_random_uuid(),
    last_definer  text NOT NULL DEFAULT ''
);

INSERT INTO kalends.installation DEFAULT VALUES;

-- +goose StatementBegin
CREATE FUNCTION kalends.lock_definitions() RETURNS void LANGUAGE sql AS $$
    UPDATE kalends.installation SET last_definer = pg_current_xact_id() || ' ' || now()
    WHERE last_definer <> pg_current_xact_id() || ' ' || now()
$$;

CREATE FUNCTION kalends.before_definition() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM kalends.lock_definitions();
    RETURN NULL;
END $$;

-- refuse raises the error of a broken rule. The catalog knows it by its code.
CREATE FUNCTION kalends.refuse(message text, VARIADIC arguments text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION USING ERRCODE = 'KA001', MESSAGE = format(message, VARIADIC arguments);
END $$;

CREATE FUNCTION kalends.name_of(archive bigint) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT name FROM kalends.archives WHERE id = archive
$$;

-- wall_clock spells a time as the commands read it: on the clock of an archive's zone.
CREATE FUNCTION kalends.wall_clock(archive bigint, moment timestamptz) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT (moment AT TIME ZONE time_zone)::text FROM kalends.archives WHERE id = archive
$$;

-- dependents lists the live rollups that have a source, whatever the span.
CREATE FUNCTION kalends.dependents(source bigint) RETURNS text[] LANGUAGE sql STABLE AS $$
    SELECT ARRAY(
        SELECT DISTINCT a.name FROM kalends.rollup_sources s JOIN kalends.archives a ON a.id = s.rollup_id
        WHERE s.source_id = source AND a.deleted_at IS NULL ORDER BY 1)
$$;

CREATE FUNCTION kalends.require_created(rollup_id bigint, what text) RETURNS void LANGUAGE sql AS $$
    SELECT kalends.refuse('rollup "%s" is %s, so its %s cannot change. Define a successor under a new name. Keep this one for any time in which its source has expired',
        kalends.name_of(id), state, what)
    FROM kalends.rollups WHERE id = rollup_id AND state <> 'created'
$$;

CREATE FUNCTION kalends.name_archive() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.name := coalesce(nullif(NEW.name, ''), NEW.id::text);
    RETURN NEW;
END $$;

CREATE FUNCTION kalends.check_archive() RETURNS trigger LANGUAGE plpgsql AS $$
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
    IF NOT NEW.columns @> OLD.columns AND NOT EXISTS (SELECT FROM kalends.rollups WHERE id = OLD.id) THEN
        PERFORM kalends.refuse('the columns of archive "%s" cannot be removed or given another type. Add a column with a new name', OLD.name);
    END IF;
    NEW.revision := OLD.revision + 1;
    RETURN NEW;
END $$;

CREATE FUNCTION kalends.check_new_rollup() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.state <> 'created' THEN
        PERFORM kalends.refuse('rollup "%s" must start in the state created. Add its sources, then activate it', kalends.name_of(NEW.id));
    END IF;
    IF EXISTS (SELECT FROM kalends.archives WHERE id = NEW.id AND last_commit > 0) THEN
        PERFORM kalends.refuse('archive "%s" holds rows, so it cannot become a rollup. Insert a new one', kalends.name_of(NEW.id));
    END IF;
    RETURN NEW;
END $$;

CREATE FUNCTION kalends.check_rollup() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF (NEW.bucket, NEW.bucket_offset, NEW.aggregations, NEW.carry_lookback, NEW.max_step, NEW.counters, NEW.start_at, NEW.manual, NEW.manual_before)
    <> (OLD.bucket, OLD.bucket_offset, OLD.aggregations, OLD.carry_lookback, OLD.max_step, OLD.counters, OLD.start_at, OLD.manual, OLD.manual_before) THEN
        PERFORM kalends.require_created(OLD.id, 'buckets, aggregations, carry and start');
    END IF;
    IF NEW.frozen_until < OLD.frozen_until AND NEW.frozen_until <> '-infinity' THEN
        PERFORM kalends.refuse('rollup "%s" is frozen until %s, and that time only moves forward. To go back, first run `kalends rollup unfreeze %1$s`',
            kalends.name_of(OLD.id), kalends.wall_clock(OLD.id, OLD.frozen_until));
    END IF;
    IF NEW.state <> OLD.state AND NEW.state <> 'active'
        AND (OLD.state, NEW.state) NOT IN (('active', 'disabled'), ('active', 'failed'), ('failed', 'disabled')) THEN
        PERFORM kalends.refuse('rollup "%s" is %s, and cannot become %s from there. Run `kalends rollup activate %1$s`, or leave it as it is',
            kalends.name_of(OLD.id), OLD.state, NEW.state);
    END IF;
    IF NEW.state = 'active' AND OLD.state <> 'active' THEN
        NEW.failures := 0;
    END IF;
    IF NEW.state = 'active' AND OLD.state = 'created' THEN
        -- A write takes the same lock before it looks for dependents. So it either sees this
        -- rollup active, or has committed before the change below can be read.
        PERFORM FROM kalends.archives
        WHERE id IN (SELECT source_id FROM kalends.rollup_sources WHERE rollup_id = NEW.id) ORDER BY id FOR NO KEY UPDATE;
        IF NOT FOUND THEN
            PERFORM kalends.refuse('rollup "%s" has no source, so it cannot be activated. Add one first', kalends.name_of(NEW.id));
        END IF;
        INSERT INTO kalends.changes (rollup_id, spans) VALUES (NEW.id, '{[-infinity,infinity)}');
        IF NEW.manual AND NEW.manual_before = '-infinity' THEN
            NEW.manual_before := now();
        END IF;
    END IF;
    UPDATE kalends.archives SET revision = revision + 1 WHERE id = NEW.id;
    RETURN NEW;
END $$;

CREATE FUNCTION kalends.check_watermark() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('kalends.rewinding', true) IS DISTINCT FROM 'on' THEN
        PERFORM kalends.refuse('the watermark of rollup "%s" is at %s, and only moves forward. To go back, run `kalends rollup rewind %1$s --to TIME`',
            kalends.name_of(OLD.id), kalends.wall_clock(OLD.id, OLD.watermark));
    END IF;
    RETURN NEW;
END $$;

CREATE FUNCTION kalends.check_source() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    reader text := kalends.name_of(NEW.rollup_id);
    source kalends.archives;
    other  text;
BEGIN
    -- The sources of a deleted rollup may go. OLD is NULL for an insert, and NEW for a delete.
    PERFORM kalends.require_created(id, 'sources') FROM kalends.archives
    WHERE id IN (OLD.rollup_id, NEW.rollup_id) AND deleted_at IS NULL;
    UPDATE kalends.archives SET revision = revision + 1 WHERE id IN (OLD.rollup_id, NEW.rollup_id) AND deleted_at IS NULL;
    IF TG_OP = 'DELETE' THEN
        RETURN NULL;
    END IF;

    SELECT * INTO source FROM kalends.archives WHERE id = NEW.source_id;
    IF source.deleted_at IS NOT NULL THEN
        PERFORM kalends.refuse('rollup "%s" cannot read "%s", which has been deleted. Name another source', reader, source.name);
    END IF;
    SELECT kalends.name_of(source_id) INTO other FROM kalends.rollup_sources
    WHERE rollup_id = NEW.rollup_id AND span && NEW.span AND span <> NEW.span;
    IF FOUND THEN
        PERFORM kalends.refuse('rollup "%s": the spans of sources "%s" and "%s" overlap. End one where the other starts', reader, other, source.name);
    END IF;
    SELECT a.name INTO other FROM kalends.rollup_sources s JOIN kalends.archives a ON a.id = s.source_id
    WHERE s.rollup_id = NEW.rollup_id AND source.entity_type <> '' AND a.entity_type NOT IN ('', source.entity_type);
    IF FOUND THEN
        PERFORM kalends.refuse('rollup "%s": sources "%s" and "%s" hold different types of entity. Roll them up apart', reader, other, source.name);
    END IF;
    IF NEW.rollup_id IN (
        WITH RECURSIVE upstream (id) AS (
            VALUES (NEW.source_id)
            UNION SELECT s.source_id FROM kalends.rollup_sources s JOIN upstream ON s.rollup_id = upstream.id)
        SELECT id FROM upstream)
    THEN
        PERFORM kalends.refuse('rollup "%s" cannot read "%s": their sources would form a cycle. Point one of them at an archive', reader, source.name);
    END IF;
    RETURN NULL;
END $$;

CREATE FUNCTION kalends.check_removal() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM kalends.refuse('"%s" is live, so its row cannot be removed. Set deleted_at, and its rows are dropped for you', name)
    FROM kalends.archives WHERE id = OLD.id AND deleted_at IS NULL;
    RETURN OLD;
END $$;
-- +goose StatementEnd

-- The triggers list their columns, so that a write or a pass fires none of them.
CREATE TRIGGER lock BEFORE INSERT OR UPDATE OF
    name, deleted_at, model, entity_type, columns, time_zone, retention, max_future, cold_storage, import_flags
ON kalends.archives EXECUTE FUNCTION kalends.before_definition();

CREATE TRIGGER name BEFORE INSERT ON kalends.archives FOR EACH ROW EXECUTE FUNCTION kalends.name_archive();

CREATE TRIGGER rules BEFORE UPDATE OF
    name, deleted_at, model, entity_type, columns, time_zone, retention, max_future, cold_storage, import_flags
ON kalends.archives FOR EACH ROW WHEN (OLD IS DISTINCT FROM NEW) EXECUTE FUNCTION kalends.check_archive();

CREATE TRIGGER removal BEFORE DELETE ON kalends.archives FOR EACH ROW EXECUTE FUNCTION kalends.check_removal();

CREATE TRIGGER lock BEFORE INSERT OR UPDATE OF
    state, bucket, bucket_offset, lag, aggregations, computed, carry_lookback, max_step, counters, start_at, manual, manual_before, frozen_until
ON kalends.rollups EXECUTE FUNCTION kalends.before_definition();

CREATE TRIGGER created BEFORE INSERT ON kalends.rollups FOR EACH ROW EXECUTE FUNCTION kalends.check_new_rollup();

CREATE TRIGGER rules BEFORE UPDATE OF
    state, bucket, bucket_offset, lag, aggregations, computed, carry_lookback, max_step, counters, start_at, manual, manual_before, frozen_until
ON kalends.rollups FOR EACH ROW WHEN (OLD IS DISTINCT FROM NEW) EXECUTE FUNCTION kalends.check_rollup();

CREATE TRIGGER watermark BEFORE UPDATE OF watermark
ON kalends.rollups FOR EACH ROW WHEN (NEW.watermark < OLD.watermark) EXECUTE FUNCTION kalends.check_watermark();

CREATE TRIGGER removal BEFORE DELETE ON kalends.rollups FOR EACH ROW EXECUTE FUNCTION kalends.check_removal();

CREATE TRIGGER lock BEFORE INSERT OR UPDATE OR DELETE ON kalends.rollup_sources EXECUTE FUNCTION kalends.before_definition();

CREATE TRIGGER rules AFTER INSERT OR UPDATE OR DELETE ON kalends.rollup_sources FOR EACH ROW EXECUTE FUNCTION kalends.check_source();
