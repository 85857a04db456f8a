-- template: statement_question
-- One row, about the statement's own functions and the session. See pqbi_statement_facts.
--   $1 the statement's tables      $3 its names that follow a dot, since t.f may mean f(t)
--   $2 the names that it calls     $4 its operators
-- The search path is ignored, so the answer covers whatever these names may resolve to.
SELECT
    @calls(
        p.proname = ANY (array_cat(
            ARRAY(SELECT unnest($2)::name),
            ARRAY(SELECT unnest($3)::name
                  EXCEPT
                  SELECT a.attname FROM pg_attribute a
                  WHERE a.attrelid = ANY (ARRAY(SELECT to_regclass(unnest($1))::oid)))))
        OR p.oid = ANY (ARRAY(SELECT o.oprcode::oid FROM pg_operator o
                              WHERE o.oid >= @first_user_oid
                                AND o.oprname = ANY (ARRAY(SELECT unnest($4)::name))))
    ) AS calls,
    pg_client_encoding() = getdatabaseencoding() AS same_encoding,
    current_setting('array_nulls') = 'on' AS array_nulls,
    @fresh_snapshots AS fresh_snapshots,
    @has_citus AS has_citus,
    has_function_privilege('pg_catalog.query_to_xml(pg_catalog.text, boolean, boolean, pg_catalog.text)',
                           'EXECUTE') AS may_guard_quickly,
    quote_literal(@session) AS session_literal
