-- question: session
-- One row of what may differ from one series of questions to the next.
--   $1 the tables that the statement names   $2 its other names
SELECT -- into: pqbi_session_facts
    @is_replica AS is_replica,
    pg_client_encoding() = getdatabaseencoding() AS same_encoding,
    current_setting('array_nulls') = 'on' AS array_nulls,
    @fresh_snapshots AS fresh_snapshots,
    EXISTS (SELECT FROM pg_type WHERE typname = ANY (@list($2)) AND oid >= @first_user_oid) AS names_type,
    array_to_string(ARRAY(SELECT COALESCE(to_regclass(unnest)::oid, '0') FROM unnest(@list($1))), ' ')
        AS tables,
    @context AS context,
    quote_literal(@session) AS session_literal

-- question: database
-- One row. Function 2924 is query_to_xml.
SELECT -- into: pqbi_database_facts
    @has_citus AS has_citus,
    has_function_privilege('2924'::oid, 'EXECUTE') AS may_guard_quickly,
    @context AS context,
    array_to_string(@made_by_users(pg_operator), ' ') AS operators,
    array_to_string(@made_by_users(pg_cast), ' ') AS casts
