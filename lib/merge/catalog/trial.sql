-- template: trial_question
-- How the server plans the statement $1, in a row for each oid of $2, which may be 0. See pqbi_trial.
-- A statement that is about to be closed may have the same text, so the newest counts.
SELECT
    COALESCE(prepared.generic_plans, 0) AS generic_plans,
    COALESCE(prepared.custom_plans, 0) AS custom_plans,
    -- The count is of the sequential scans that this backend has yet to report, which are recent.
    COALESCE(bool_or(
        pg_stat_get_xact_numscans(c.oid) > 0
        AND (c.relpages::int8 * int4in(textout(current_setting('block_size'))))
            >= pg_size_bytes(current_setting('min_parallel_table_scan_size'))) OVER (), false)
        AS scans_large_table,
    quote_literal(@sizes) AS sizes_literal
FROM unnest($2) WITH ORDINALITY AS searched (oid, place)
LEFT JOIN LATERAL (SELECT c.oid, c.relpages, c.reltuples, c.relallvisible FROM pg_class c
                   WHERE c.oid = searched.oid::oid OFFSET 0) c ON true
LEFT JOIN (SELECT p.generic_plans, p.custom_plans FROM pg_prepared_statement() p
           WHERE p.statement = $1 ORDER BY p.prepare_time DESC LIMIT 1) prepared ON true
ORDER BY searched.place
