-- Procedures that fill a schema with namesakes of what pg_catalog holds. Each namesake fails when
-- it is used, so with that schema first in search_path, only SQL that qualifies every name works.
-- The functions claim to be immutable, or the library would refuse to merge at the sight of them.
CREATE SCHEMA traps;
GRANT USAGE ON SCHEMA traps TO PUBLIC;

-- Spares = on the given types, and on the pseudo-types that might stand for them.
CREATE PROCEDURE traps.shadow_operators(target text, key_types regtype[])
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
    o record;
BEGIN
    FOR o IN
        SELECT p.oid, oprname, nullif(oprleft, 0)::regtype AS l, oprright::regtype AS r,
               oprresult::regtype AS result
        FROM pg_operator p JOIN pg_type t ON t.oid = oprright
        WHERE oprnamespace = 'pg_catalog'::regnamespace
          AND NOT (oprname = '=' AND (t.typtype = 'p' OR oprright = ANY (key_types::oid[])))
    LOOP
        EXECUTE format('CREATE FUNCTION %s.operator_%s(%s) RETURNS %s LANGUAGE plpgsql IMMUTABLE'
                       ' AS %L', target, o.oid, concat_ws(', ', o.l, o.r), o.result,
                       format('BEGIN RAISE %L, %L; END', 'trapped: %', o.oid::regoperator));
        EXECUTE format('CREATE OPERATOR %1$s.%2$s (FUNCTION = %1$s.operator_%3$s, %4$s'
                       ' RIGHTARG = %5$s)', target, o.oprname, o.oid,
                       'LEFTARG = ' || o.l || ',', o.r);
    END LOOP;
END $$;

-- PL/pgSQL cannot take every pseudo-type, so each namesake is shell_out: a function of the server's
-- that reads no argument, and raises an error.
CREATE PROCEDURE traps.shadow_functions(target text)
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
    f record;
BEGIN
    FOR f IN
        SELECT proname, oidvectortypes(proargtypes) AS arguments FROM pg_proc
        WHERE pronamespace = 'pg_catalog'::regnamespace
          AND NOT 'internal'::regtype = ANY (proargtypes)
    LOOP
        EXECUTE format('CREATE FUNCTION %s.%I(%s) RETURNS void LANGUAGE internal IMMUTABLE'
                       ' AS ''shell_out''', target, f.proname, f.arguments);
    END LOOP;
END $$;

-- A table is a type too, and this one has none of the columns or values of its namesake.
CREATE PROCEDURE traps.shadow_types_and_tables(target text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    taken name;
BEGIN
    FOR taken IN
        SELECT typname FROM pg_type
        WHERE typnamespace = 'pg_catalog'::regnamespace AND typname !~ '^_|^pg_stat'
    LOOP
        EXECUTE format('CREATE TABLE %s.%I ()', target, taken);
    END LOOP;
END $$;
