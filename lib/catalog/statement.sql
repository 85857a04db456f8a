-- template: statement_question
-- One row, about the session. See pqbi_statement_facts.
SELECT
    @is_replica AS is_replica,
    pg_client_encoding() = getdatabaseencoding() AS same_encoding,
    current_setting('array_nulls') = 'on' AS array_nulls,
    @fresh_snapshots AS fresh_snapshots,
    @has_citus AS has_citus,
    has_function_privilege('pg_catalog.query_to_xml(pg_catalog.text, boolean, boolean, pg_catalog.text)',
                           'EXECUTE') AS may_guard_quickly,
    quote_literal(@operators_and_casts) AS operators_and_casts_literal,
    quote_literal(@session) AS session_literal
