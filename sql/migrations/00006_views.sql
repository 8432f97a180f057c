-- +goose Up

-- What stands in the schema rollups: a view and a function under each name.
CREATE TABLE kalends.views (
    name      text PRIMARY KEY,
    columns   jsonb NOT NULL, -- of {name, type}, in the view's order
    -- A hash of the query, which tells when the view is out of date.
    signature text NOT NULL
);

-- +goose StatementBegin

-- drop_view fails, and does not cascade, if something of a user's depends on the view or the function.
CREATE FUNCTION kalends.drop_view(view_name text) RETURNS void LANGUAGE plpgsql SET client_min_messages = warning AS $$
BEGIN
    DELETE FROM kalends.views WHERE name = view_name;
    IF FOUND THEN
        EXECUTE format('DROP FUNCTION IF EXISTS rollups.%1$I(timestamptz, timestamptz, text); DROP VIEW IF EXISTS rollups.%1$I', view_name);
    END IF;
END $$;

-- define_view creates or replaces a view and its function. The function returns the view's rows, so a column
-- can be added to both in place. With afresh they are dropped first, and get their grants back afterwards.
CREATE FUNCTION kalends.define_view(view_name text, view_query text, function_query text, afresh boolean, view_columns jsonb, view_signature text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    the_view text := format('rollups.%I', view_name);
    the_function text := the_view || '(timestamptz, timestamptz, text)';
    is_new boolean := afresh OR to_regclass(the_view) IS NULL;
    grants text[] := '{}';
    command text;
BEGIN
    IF NOT is_new AND NOT EXISTS (SELECT FROM kalends.views WHERE name = view_name) THEN
        RAISE duplicate_table USING MESSAGE = format('%s exists, and kalends did not make it', the_view);
    END IF;
    IF afresh THEN
        grants := ARRAY(
            SELECT format('GRANT %s %s ON %s TO %s %s', g.privilege_type, object.part, object.name,
                CASE g.grantee WHEN 0 THEN 'PUBLIC' ELSE g.grantee::regrole::text END, CASE WHEN g.is_grantable THEN 'WITH GRANT OPTION' END)
            FROM (
                SELECT the_view, NULL, relacl FROM pg_class WHERE oid = to_regclass(the_view)
                UNION ALL SELECT 'FUNCTION ' || the_function, NULL, proacl FROM pg_proc WHERE oid = to_regprocedure(the_function)
                UNION ALL SELECT the_view, format('(%I)', attname), attacl FROM pg_attribute WHERE attrelid = to_regclass(the_view)
                    AND (attnum <= 3 OR view_columns @> jsonb_build_array(jsonb_build_object('name', attname)))
            ) object (name, part, acl), aclexplode(object.acl) g);
        PERFORM kalends.drop_view(view_name);
    END IF;

    EXECUTE format('CREATE OR REPLACE VIEW %s AS %s', the_view, view_query);
    EXECUTE format('CREATE OR REPLACE FUNCTION %s(from_time timestamptz, to_time timestamptz, entity text DEFAULT NULL) RETURNS SETOF %1$s
        LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off SET plan_cache_mode = force_generic_plan AS %L',
        the_view, E'#variable_conflict use_column\nBEGIN RETURN QUERY ' || function_query || '; END');
    EXECUTE format('REVOKE EXECUTE ON FUNCTION %s FROM PUBLIC', the_function);

    IF afresh THEN
        -- The default privileges must not give back what was revoked by hand.
        grants := ARRAY(
            SELECT DISTINCT format('REVOKE ALL ON %s FROM %s; REVOKE ALL ON FUNCTION %s FROM %2$s', the_view, g.grantee::regrole, the_function)
            FROM pg_default_acl d, aclexplode(d.defaclacl) g
            WHERE d.defaclnamespace = 'rollups'::regnamespace AND g.grantee NOT IN (0, d.defaclrole)) || grants;
    END IF;
    FOREACH command IN ARRAY grants LOOP
        EXECUTE command;
    END LOOP;

    INSERT INTO kalends.views VALUES (view_name, view_columns, view_signature)
    ON CONFLICT (name) DO UPDATE SET columns = excluded.columns, signature = excluded.signature;
END $$;

-- grant_reading lets a role read all that is, or will be, in the schema rollups. Without USAGE of the schema
-- kalends, the role reaches the decoder through the views alone.
CREATE FUNCTION kalends.grant_reading(role_name text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('
        GRANT USAGE ON SCHEMA rollups TO %1$I;
        GRANT SELECT ON ALL TABLES IN SCHEMA rollups TO %1$I;
        GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA rollups TO %1$I;
        ALTER DEFAULT PRIVILEGES IN SCHEMA rollups GRANT SELECT ON TABLES TO %1$I;
        ALTER DEFAULT PRIVILEGES IN SCHEMA rollups GRANT EXECUTE ON FUNCTIONS TO %1$I;
        GRANT EXECUTE ON FUNCTION
            kalends.list_segments, kalends.open_segment, kalends.column_cells, kalends.column_words, kalends.column_texts
        TO %1$I', role_name);
END $$;

-- +goose StatementEnd
