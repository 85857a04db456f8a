-- question: cascade
-- One row, about what a DELETE from the table changes through foreign keys.
--
-- A merged DELETE removes all its own rows first. Then the foreign keys that refer to them act, row
-- by row, and only then those that refer to the rows which these removed. So the order shows where
-- a row that one foreign key checks at a later stage can be removed by
-- another. Keys that set a column to NULL or to its default are not followed.
WITH RECURSIVE
target AS MATERIALIZED (SELECT tree.members FROM @table_and_members),
emptied AS (
    SELECT unnest(members) AS oid FROM target
    UNION
    SELECT k.conrelid FROM emptied, pg_constraint k
    WHERE k.confrelid = emptied.oid AND k.confdeltype = 'c'
),
links AS MATERIALIZED (
    SELECT k.conrelid AS child, k.confdeltype AS action, k.condeferrable,
           k.confrelid = ANY ((SELECT members FROM target)::oid[]) AS is_direct
    FROM pg_constraint k WHERE k.confrelid = ANY (ARRAY(SELECT oid FROM emptied))
),
reach AS MATERIALIZED (
    SELECT ARRAY(SELECT child FROM links WHERE action = 'c' GROUP BY 1) AS removed,
           (SELECT members FROM target) AS members
)
SELECT -- into: pqbi_cascade
    array_to_string(removed, ' ') AS tables,
    NOT EXISTS (
        SELECT FROM links
        WHERE CASE
            WHEN action = ANY ('{a,r}') THEN
                CASE WHEN child = ANY (members) THEN NOT is_direct
                     ELSE child = ANY (removed) AND (condeferrable OR NOT is_direct) END
            ELSE action <> 'c' OR child = ANY (members)
        END)
    AND NOT EXISTS (SELECT FROM pg_class r
                    WHERE r.oid = ANY (removed) AND (r.relkind <> 'r' OR r.relhasrules))
    AND NOT EXISTS (
        SELECT FROM pg_trigger g
        WHERE g.tgrelid = ANY (removed) AND g.tgenabled <> 'D' AND NOT @is_constraint_machinery
          -- 8 is DELETE.
          AND (g.tgtype::int4 & 8) <> 0) AS is_orderless,
    EXISTS (SELECT FROM links WHERE condeferrable) AS defers,
    @trigger_versions(ANY (removed)) AS trigger_versions
FROM reach
