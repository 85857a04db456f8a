-- template: trial_question
-- One row, about how the server plans the statement $1 on the table named $2. See pqbi_trial.
-- A statement that is about to be closed may have the same text, so the newest counts.
SELECT
    COALESCE(prepared.generic_plans, 0) AS generic_plans,
    COALESCE(prepared.custom_plans, 0) AS custom_plans,
    -- The count is of the sequential scans that this backend has yet to report, which are recent.
    pg_stat_get_xact_numscans(c.oid) > 0
        AND (c.relpages::int8 * int4in(textout(current_setting('block_size'))))
            >= pg_size_bytes(current_setting('min_parallel_table_scan_size')) AS scans_large_table,
    quote_literal(@sizes) AS sizes_literal
FROM pg_class c
LEFT JOIN (SELECT p.generic_plans, p.custom_plans FROM pg_prepared_statement() p
           WHERE p.statement = $1 ORDER BY p.prepare_time DESC LIMIT 1) prepared ON true
WHERE c.oid = (SELECT to_regclass($2)::oid)
