-- question: cascade
-- One row, about what a DELETE from the table named $1 changes through foreign keys.
--
-- A merged DELETE removes all its own rows first. Then the foreign keys that refer to them act, row
-- by row, and only then those that refer to the rows which these removed. So the order shows where
-- a row that one foreign key checks or changes at a later stage can be removed or changed by
-- another, and where a column that is set to NULL is part of a second key.
WITH RECURSIVE
target AS MATERIALIZED (SELECT tree.members FROM @named_table_and_members),
emptied AS (
    SELECT unnest(members) AS oid FROM target
    UNION
    SELECT k.conrelid FROM emptied, pg_constraint k
    WHERE k.confrelid = emptied.oid AND k.confdeltype = 'c'
),
links AS MATERIALIZED (
    SELECT k.conrelid AS child, k.conkey, k.confdeltype AS action, k.condeferrable,
           k.confrelid = ANY ((SELECT members FROM target)::oid[]) AS is_direct
    FROM pg_constraint k WHERE k.confrelid = ANY (ARRAY(SELECT oid FROM emptied))
),
reach AS MATERIALIZED (
    SELECT ARRAY(SELECT child FROM links WHERE action <> ALL ('{a,r}') GROUP BY 1) AS changed,
           ARRAY(SELECT child FROM links WHERE action = 'c') AS removed,
           ARRAY(SELECT child FROM links WHERE action = 'n') AS cleared,
           (SELECT members FROM target) AS members
)
SELECT -- into: pqbi_cascade
    array_to_string(changed, ' ') AS tables,
    NOT EXISTS (
        SELECT FROM links
        WHERE CASE
            WHEN action = ANY ('{a,r}') THEN
                CASE WHEN child = ANY (members) THEN NOT is_direct
                     ELSE child = ANY (changed) AND (condeferrable OR NOT is_direct) END
            WHEN action = 'd' OR child = ANY (members) THEN true
            WHEN action = 'n' THEN
                (NOT is_direct
                 AND (child = ANY (removed) OR cardinality(array_positions(cleared, child)) > 1))
                OR (SELECT count(*) FROM pg_constraint k
                    WHERE k.conrelid = child AND k.contype = 'f' AND k.conparentid = '0'
                      AND k.conkey && links.conkey) > 1
                OR EXISTS (SELECT FROM pg_constraint k
                           WHERE k.confrelid = child AND k.confkey && links.conkey)
                -- A generated key may change with the columns that are cleared.
                OR EXISTS (SELECT FROM pg_constraint k, pg_attribute a
                           WHERE k.confrelid = child AND a.attrelid = child
                             AND a.attnum = ANY (k.confkey) AND a.attgenerated <> '')
        END)
    AND NOT EXISTS (SELECT FROM pg_class r
                    WHERE r.oid = ANY (changed) AND (r.relkind <> 'r' OR r.relhasrules))
    AND NOT EXISTS (
        SELECT FROM pg_trigger g
        WHERE g.tgrelid = ANY (changed) AND g.tgenabled <> 'D' AND NOT @is_constraint_machinery
          -- 8 and 16 are DELETE and UPDATE.
          AND ((g.tgrelid = ANY (removed) AND (g.tgtype::int4 & 8) <> 0)
               OR (g.tgrelid = ANY (cleared) AND (g.tgtype::int4 & 16) <> 0)))
    AND @is_known_format(tests.trees) AS is_orderless,
    EXISTS (SELECT FROM links WHERE condeferrable) AS defers,
    @calls_in(tests.trees) AS checks,
    quote_literal(@trigger_versions(ANY (changed))) AS triggers_literal,
    quote_literal(@check_oids(ANY (changed))) AS checks_literal
FROM reach,
     LATERAL (SELECT string_agg(k.conbin::text, ';') FROM pg_constraint k
              WHERE k.conrelid = ANY (cleared)) AS tests (trees)
