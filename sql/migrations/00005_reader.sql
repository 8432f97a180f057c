-- +goose Up

-- The SQL reader: internal/segment's decoder once more, for the views in the schema rollups.
-- docs/storage-format.md has the bytes. Positions in data count from 0, and so do rows.

-- +goose StatementBegin

-- varint returns the unsigned varint at a position times 16, plus its length in bytes.
-- One number is several times cheaper to return than a record of two.
CREATE FUNCTION kalends.varint(data bytea, at int) RETURNS bigint LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    value bigint := 0;
BEGIN
    FOR i IN 0..8 LOOP
        value := value | ((get_byte(data, at + i) & 127)::bigint << (7 * i));
        IF get_byte(data, at + i) < 128 THEN
            RETURN value << 4 | (i + 1);
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION kalends.signed(varint bigint) RETURNS bigint IMMUTABLE RETURN (varint >> 5) # -((varint >> 4) & 1);

-- block_start and block_end return where the content of the block at a position starts and ends.
CREATE FUNCTION kalends.block_start(data bytea, at int) RETURNS int IMMUTABLE RETURN at + (kalends.varint(data, at) & 15);

CREATE FUNCTION kalends.block_end(data bytea, at int) RETURNS int IMMUTABLE
RETURN kalends.block_start(data, at) + (kalends.varint(data, at) >> 4);

CREATE FUNCTION kalends.block(data bytea, at int) RETURNS bytea IMMUTABLE
RETURN substr(data, kalends.block_start(data, at) + 1, (kalends.varint(data, at) >> 4)::int);

-- ints returns the values [first, stop) of the ints at a position, which has total of them.
CREATE FUNCTION kalends.ints(data bytea, at int, total int, first int, stop int) RETURNS bigint[] LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    result bigint[] := '{}';
    code bigint; value bigint; unit bigint; base bigint;
    page_end int; size int; width int; bits varbit;
BEGIN
    at := kalends.block_start(data, at);
    FOR page IN 0..stop - 1 BY 256 LOOP
        code := kalends.varint(data, at);
        at := at + (code & 15);
        page_end := at + (code >> 4);
        IF page + 256 > first THEN
            code := kalends.varint(data, at);  value := kalends.signed(code);  at := at + (code & 15);
            code := kalends.varint(data, at);  unit := kalends.signed(code);   at := at + (code & 15);
            base := 1;
            width := 0; -- which is right for a page without groups
            FOR start IN page..least(page + 256, stop) - 1 BY 32 LOOP
                size := least(32, total - start);
                IF at < page_end THEN
                    width := get_byte(data, at);
                    at := at + 1;
                    IF width >= 128 THEN
                        code := kalends.varint(data, at);  base := kalends.signed(code);  at := at + (code & 15);
                        width := width - 128;
                    END IF;
                END IF;
                IF width = 0 THEN
                    FOR i IN 1..size LOOP
                        result := result || (value + i * base * unit);
                    END LOOP;
                    value := value + size * base * unit;
                ELSE
                    bits := ('x' || encode(substr(data, at + 1, (size * width + 7) / 8), 'hex'))::varbit;
                    at := at + (size * width + 7) / 8;
                    FOR i IN 1..size * width BY width LOOP
                        value := value + (base + substring(bits FROM i FOR width)::bigint) * unit;
                        result := result || value;
                    END LOOP;
                END IF;
            END LOOP;
        END IF;
        at := page_end;
    END LOOP;
    RETURN result[first % 256 + 1 : first % 256 + stop - first];
END $$;

-- words is ints for the words at a position. It leaves the scale to its caller.
CREATE FUNCTION kalends.words(data bytea, at int, total int, first int, stop int) RETURNS bigint[] LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF get_byte(data, at) <> 255 THEN
        RETURN kalends.ints(data, at + 1, total, first, stop);
    END IF;
    RETURN ARRAY(SELECT (unnest(kalends.ints(data, at + 1, total, first, stop)) << 32)
                       | unnest(kalends.ints(data, kalends.block_end(data, at + 1), total, first, stop)));
END $$;

CREATE FUNCTION kalends.words_end(data bytea, at int) RETURNS int IMMUTABLE
RETURN CASE get_byte(data, at) WHEN 255 THEN kalends.block_end(data, kalends.block_end(data, at + 1)) ELSE kalends.block_end(data, at + 1) END;

-- texts returns the texts at a position, up to and with the one that equals last.
CREATE FUNCTION kalends.texts(data bytea, at int, last text) RETURNS text[] LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    result text[] := '{}';
    stop int := kalends.block_end(data, at);
    code bigint; bytes bytea := ''; item text;
BEGIN
    at := kalends.block_start(data, at);
    WHILE at < stop LOOP
        code := kalends.varint(data, at + 1);
        bytes := substr(bytes, 1, get_byte(data, at)) || substr(data, at + 2 + (code & 15)::int, (code >> 4)::int);
        at := at + 1 + (code & 15) + (code >> 4);
        item := convert_from(bytes, 'UTF8');
        result := result || item;
        EXIT WHEN item = last;
    END LOOP;
    RETURN result;
END $$;

-- The views call the five functions below, which `kalends grant` lets a role execute.

-- list_segments returns the segments that may have rows of an entity (NULL for all) in a range. It splits
-- the range into the time that is contested, where another segment may have the same row, and the rest.
CREATE FUNCTION kalends.list_segments(archive bigint, since timestamptz, until timestamptz, entity text, may_overlap boolean)
RETURNS TABLE (id bigint, commit_no bigint, ordinal int, alone tstzmultirange, contested tstzmultirange)
LANGUAGE plpgsql STABLE SECURITY DEFINER ROWS 10 SET search_path = pg_catalog, pg_temp SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    key text COLLATE "C" := entity;
BEGIN
    since := coalesce(since, '-infinity');
    until := coalesce(until, 'infinity');
    RETURN QUERY
    SELECT s.id, s.commit_no, s.ordinal, asked.spans - others.spans, asked.spans * others.spans
    FROM kalends.overlapping(archive, since, until) s,
    LATERAL (SELECT multirange(tstzrange(greatest(since, s.from_time), least(until, s.to_time))) AS spans) asked,
    LATERAL (
        SELECT coalesce(range_agg(tstzrange(o.from_time, o.to_time)), '{}') AS spans
        FROM kalends.overlapping(archive, s.from_time, s.to_time) o
        WHERE may_overlap AND o.id <> s.id
          AND o.first_entity <= coalesce(key, s.last_entity) AND o.last_entity >= coalesce(key, s.first_entity)
    ) others
    WHERE since < until
      AND (key IS NULL OR key BETWEEN s.first_entity AND s.last_entity AND coalesce(entity = ANY(s.entities), true))
    ORDER BY s.from_time, s.first_entity;
END $$;

-- open_segment checks a segment, and finds the rows [first, stop) of an entity (NULL for all), which hold those
-- in the time that is wanted. It returns nothing if there are none. For each of these rows it gives the time,
-- the entity, and the labels that it has in the archives labelled_in, of which a later one wins. For each
-- of the named columns it gives the packed body and 10^scale, or 0 for the scale 255; NULL if there is no such column.
CREATE FUNCTION kalends.open_segment(segment bigint, wanted tstzmultirange, entity text, names text[], labelled_in bigint[])
RETURNS TABLE (total int, first int, stop int, times bigint[], entities text[], labels jsonb[], bodies bytea[], powers float8[])
LANGUAGE plpgsql STABLE SECURITY DEFINER ROWS 1 SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    data bytea; archive bigint; at int; keys text[]; ends bigint[]; place int; early int; late int;
    key text; tags jsonb; size int; body bytea;
BEGIN
    IF isempty(wanted) THEN
        RETURN;
    END IF;
    -- Appending nothing fetches the bytes once, and not again for each use.
    SELECT s.data || '', s.archive_id INTO STRICT data, archive FROM kalends.segments s WHERE s.id = segment;
    IF substr(sha256(substr(data, 1, greatest(length(data) - 8, 0))), 1, 8) <> substr(data, length(data) - 7) THEN
        RAISE data_corrupted USING HINT = 'Run `kalends check`.',
            MESSAGE = format('segment %s of "%s" is damaged: its checksum does not match', segment, kalends.name_of(archive));
    END IF;
    IF get_byte(data, 0) <> 1 THEN
        RAISE feature_not_supported USING HINT = 'Run `kalends migrate` with the newest kalends.',
            MESSAGE = format('segment %s of "%s" is in format %s', segment, kalends.name_of(archive), get_byte(data, 0));
    END IF;

    total := kalends.varint(data, 1) >> 4;
    at := kalends.block_start(data, 1);
    keys := kalends.texts(data, at, entity);
    IF keys[cardinality(keys)] <> entity THEN
        RETURN;
    END IF;
    at := kalends.block_end(data, at);
    -- The number of ends is not known if the keys were cut short, but those before the last key are read alike.
    ends := 0::bigint || kalends.ints(data, at, cardinality(keys), 0, cardinality(keys));
    at := kalends.block_end(data, at);
    place := CASE WHEN entity IS NULL THEN 1 ELSE cardinality(keys) END;
    keys := keys[place:];
    ends := ends[place:];
    first := ends[1];
    stop := ends[cardinality(ends)];
    times := kalends.words(data, at, total, first, stop);
    IF cardinality(keys) = 1 THEN
        early := width_bucket((extract(epoch FROM lower(wanted)) * 1000000)::bigint - 1, times);
        late := width_bucket((extract(epoch FROM upper(wanted)) * 1000000)::bigint - 1, times);
        IF early = late THEN
            RETURN;
        END IF;
        times := times[early + 1 : late];
        stop := first + late;
        first := first + early;
        ends := ARRAY[first, stop];
    END IF;

    FOR key, tags, size IN
        SELECT run.key, coalesce((
            SELECT jsonb_object_agg(pair.key, pair.value ORDER BY array_position(labelled_in, l.archive_id))
            FROM kalends.labels l, jsonb_each(l.labels) pair
            WHERE l.archive_id = ANY(labelled_in) AND l.entity = run.key COLLATE "C"), '{}'), run.finish - run.start
        FROM unnest(keys, ends[:cardinality(keys)], ends[2:]) run (key, start, finish)
    LOOP
        -- Joining arrays copies both, while appending one item does not.
        IF size >= 64 THEN
            entities := entities || array_fill(key, ARRAY[size]);
            labels := labels || array_fill(tags, ARRAY[size]);
        ELSE
            FOR i IN 1..size LOOP
                entities := entities || key;
                labels := labels || tags;
            END LOOP;
        END IF;
    END LOOP;

    bodies := array_fill(NULL::bytea, ARRAY[cardinality(names)]);
    powers := array_fill(NULL::float8, ARRAY[cardinality(names)]);
    at := kalends.words_end(data, at);
    WHILE at < length(data) - 8 LOOP
        place := array_position(names, convert_from(kalends.block(data, at), 'UTF8'));
        at := kalends.block_end(data, at) + 1;
        IF place IS NOT NULL THEN
            body := kalends.block(data, at);
            bodies[place] := body;
            powers[place] := coalesce(('1e' || nullif(get_byte(body, kalends.block_end(body, 0)), 255))::float8, 0);
        END IF;
        at := kalends.block_end(data, at);
    END LOOP;
    RETURN NEXT;
END $$;

-- The next three return an item for each of the rows [first, stop) of a column's body, or NULL for no body.

-- column_cells gives 0 for absent, 1 for a value and 2 for a gap.
CREATE FUNCTION kalends.column_cells(body bytea, total int, first int, stop int) RETURNS bigint[]
LANGUAGE plpgsql IMMUTABLE STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE get_byte(body, 0) WHEN 0 THEN array_fill(1::bigint, ARRAY[stop - first]) ELSE kalends.ints(body, 0, total, first, stop) END;
END $$;

-- column_words gives NULL for a row without a value.
CREATE FUNCTION kalends.column_words(body bytea, total int, first int, stop int) RETURNS bigint[]
LANGUAGE plpgsql IMMUTABLE STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF get_byte(body, 0) = 0 THEN
        RETURN kalends.words(body, 1, total, first, stop);
    END IF;
    RETURN ARRAY(SELECT CASE cell WHEN 1 THEN word END FROM (
        SELECT unnest(kalends.ints(body, 0, total, first, stop)) AS cell,
               unnest(kalends.words(body, kalends.block_end(body, 0), total, first, stop)) AS word) each_row);
END $$;

CREATE FUNCTION kalends.column_texts(body bytea, total int, first int, stop int) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    dictionary text[] := kalends.texts(body, kalends.words_end(body, kalends.block_end(body, 0)), NULL);
    result text[] := '{}';
    code bigint;
BEGIN
    FOREACH code IN ARRAY kalends.column_words(body, total, first, stop) LOOP
        result := array_append(result, dictionary[code + 1]);
    END LOOP;
    RETURN result;
END $$;

-- The rest are plain arithmetic. The planner writes them into the views' queries.

-- instant is exact from 1685 to 2255, where a float holds every microsecond. No row lies outside that.
CREATE FUNCTION kalends.instant(microseconds bigint) RETURNS timestamptz STABLE
RETURN timestamptz 'epoch' + microseconds * interval '1 microsecond';

-- number turns a word into a float: by its power of ten or, if that is 0, as IEEE 754 bits.
CREATE FUNCTION kalends.number(word bigint, power float8) RETURNS float8 IMMUTABLE
RETURN CASE WHEN power > 0 THEN word / power ELSE
    ((word & 4503599627370495) / 4503599627370496::float8 + least((word >> 52) & 2047, 1))
    * 2::float8 ^ (greatest((word >> 52) & 2047, 1) - 1023) * ((word >> 63) | 1) END;

-- The operators of computed columns give what internal/computed gives, where PostgreSQL's raise an error:
-- 0 for a result that is too small to hold, and NULL for one that is too large or undefined.
CREATE FUNCTION kalends.calculate(operator text, a float8, b float8) RETURNS float8 LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    RETURN CASE operator WHEN '+' THEN a + b WHEN '*' THEN a * b WHEN '/' THEN a / b WHEN '^' THEN a ^ b ELSE exp(a) END;
EXCEPTION
    WHEN division_by_zero OR invalid_argument_for_power_function THEN
        RETURN NULL;
    WHEN numeric_value_out_of_range THEN
        RETURN CASE WHEN CASE operator WHEN '+' THEN false WHEN '*' THEN abs(a) < 1 WHEN '/' THEN abs(b) > 1
                                       WHEN '^' THEN (abs(a) < 1) = (b > 0) ELSE a < 0 END THEN 0 END;
END $$;

-- Catching errors is slow, so operands of ordinary size go around that.
CREATE FUNCTION kalends.ordinary(a float8) RETURNS boolean IMMUTABLE RETURN abs(a) BETWEEN 1e-150::float8 AND 1e150::float8 OR a = 0;

CREATE FUNCTION kalends.plus(a float8, b float8) RETURNS float8 IMMUTABLE STRICT
RETURN CASE WHEN kalends.ordinary(a) THEN a + b ELSE kalends.calculate('+', a, b) END;

CREATE FUNCTION kalends.times(a float8, b float8) RETURNS float8 IMMUTABLE STRICT
RETURN CASE WHEN kalends.ordinary(a) AND kalends.ordinary(b) THEN a * b ELSE kalends.calculate('*', a, b) END;

CREATE FUNCTION kalends.divided(a float8, b float8) RETURNS float8 IMMUTABLE STRICT
RETURN CASE WHEN kalends.ordinary(a) AND kalends.ordinary(b) THEN a / nullif(b, 0) ELSE kalends.calculate('/', a, b) END;

CREATE FUNCTION kalends.root(a float8) RETURNS float8 IMMUTABLE STRICT RETURN CASE WHEN a >= 0 THEN sqrt(a) END;

-- rounded takes halves away from zero. PostgreSQL's round takes them to the even neighbour.
CREATE FUNCTION kalends.rounded(a float8) RETURNS float8 IMMUTABLE STRICT
RETURN CASE WHEN abs(a - trunc(a)) = 0.5 THEN trunc(a) + sign(a) ELSE round(a) END;

-- +goose StatementEnd

REVOKE EXECUTE ON FUNCTION
    kalends.list_segments, kalends.open_segment, kalends.column_cells, kalends.column_words, kalends.column_texts
FROM PUBLIC;
