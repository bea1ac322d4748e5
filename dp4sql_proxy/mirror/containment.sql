-- What keeps an analyst from disturbing or observing another, and the proxy's own objects.
SET LOCAL allow_system_table_mods = on;

-- Tools leave schemas with this prefix out of their lists.
CREATE SCHEMA pg_dp4sql;
CREATE ROLE dp4sql_resolver LOGIN;
GRANT USAGE, CREATE ON SCHEMA pg_dp4sql TO dp4sql_resolver;

REVOKE CREATE ON SCHEMA public FROM PUBLIC;
REVOKE TEMPORARY ON DATABASE dp4sql FROM PUBLIC;
REVOKE CONNECT ON DATABASE template1 FROM PUBLIC;
REVOKE USAGE ON LANGUAGE plpgsql FROM PUBLIC;

-- Each table's row-security policy calls this. It is IMMUTABLE, so planning a read of the table raises,
-- while Parse and Describe succeed. No statement that slips past the proxy can answer from an empty table.
CREATE FUNCTION pg_dp4sql.trap() RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    RAISE feature_not_supported USING
        MESSAGE = 'a table cannot be read in this way through dp4sql',
        HINT = 'Send the query as a SELECT of its own.';
END $$;

-- Stands for a parameter past the hundred that a function can take, while a statement is resolved.
CREATE FUNCTION pg_dp4sql.parameter(integer, anyelement) RETURNS anyelement IMMUTABLE LANGUAGE sql AS 'SELECT $2';

CREATE SCHEMA dp4sql;
GRANT USAGE ON SCHEMA dp4sql TO PUBLIC;
COMMENT ON SCHEMA dp4sql IS 'Differential privacy: the budget, and margins of error';

CREATE DOMAIN dp4sql.as_text AS text;
COMMENT ON DOMAIN dp4sql.as_text IS 'The text of a value whose stored type dp4sql does not analyse';

CREATE FUNCTION dp4sql.margin(anyelement) RETURNS float8 STABLE LANGUAGE plpgsql AS $$
BEGIN
    RAISE feature_not_supported USING
        MESSAGE = 'dp4sql.margin takes an aggregate over a table',
        HINT = 'For example: SELECT count(*), dp4sql.margin(count(*)) FROM ...';
END $$;
COMMENT ON FUNCTION dp4sql.margin IS 'Half the width of the 95% interval of a noisy aggregate';

-- The proxy puts the balances in this setting of a connection before it reads the view.
CREATE VIEW dp4sql.budget AS
SELECT * FROM jsonb_to_recordset(nullif(current_setting('dp4sql.balances', true), '')::jsonb) AS balances (
    protection text,
    epsilon_spent numeric, epsilon_left numeric, delta_spent numeric, delta_left numeric,
    analyst_spent numeric, allowance_left numeric);
GRANT SELECT ON dp4sql.budget TO PUBLIC;
COMMENT ON VIEW dp4sql.budget IS 'What is spent and left of each protection''s budget, and of your allowance';

DO $$
DECLARE
    own_process CONSTANT text :=
        'pid IN (SELECT pid FROM pg_stat_get_activity(NULL) WHERE pg_get_userbyid(usesysid) = session_user)';
    view name;
    condition text;
    function regprocedure;
BEGIN
    -- These views keep working, for the tools that read them, but show each analyst only their own rows.
    FOR view, condition IN VALUES
        ('pg_stat_activity', own_process),
        ('pg_stat_ssl', own_process),
        ('pg_stat_gssapi', own_process),
        ('pg_stat_replication', own_process),
        ('pg_locks', own_process),
        ('pg_roles', 'rolname = session_user OR oid < 16384'),
        ('pg_user', 'usename = session_user OR usesysid < 16384')
    LOOP
        EXECUTE format(
            'CREATE FUNCTION pg_dp4sql.%1$I() RETURNS SETOF pg_catalog.%1$I STABLE ROWS 20'
            ' SECURITY DEFINER SET search_path = pg_catalog LANGUAGE sql AS %2$L',
            view, format('SELECT * FROM (%s) v WHERE %s', rtrim(pg_get_viewdef(view::regclass), ';'), condition));
        EXECUTE format('CREATE OR REPLACE VIEW pg_catalog.%1$I AS SELECT * FROM pg_dp4sql.%1$I()', view);
    END LOOP;

    FOR function IN
        SELECT oid FROM pg_proc
        WHERE proname ~ ANY (ARRAY[
            -- Shared memory, storage and messages. Connection pools call pg_advisory_unlock_all.
            '^pg_(try_)?advisory_(xact_)?lock', '^lo_', '^lo(read|write)$',
            '^pg_notify$', '^pg_logical_emit_message$', '^pg_export_snapshot$',
            -- The mirror holds only a placeholder for a cursor that the proxy streams.
            '^cursor_to_xml',
            -- Other sessions.
            '^pg_stat_get_(activity$|backend_)', '^pg_lock_status$'])
    LOOP
        EXECUTE format('REVOKE EXECUTE ON FUNCTION %s FROM PUBLIC', function);
    END LOOP;
END $$;
