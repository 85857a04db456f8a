-- question: columns
-- A row for each column of the table named $1, in order.
--   $2 the constraint of ON CONFLICT ON CONSTRAINT, or the empty string
SELECT -- into: pqbi_column
    a.attname AS name,
    a.atttypid AS type,
    @modifier AS modifier,
    a.attnotnull AS is_not_null,
    CASE WHEN a.attidentity <> '' THEN concat(@sequence)
         ELSE @calls_in(COALESCE(
             (SELECT d.adbin::text FROM pg_attrdef d WHERE d.adrelid = c.oid AND d.adnum = a.attnum),
             (SELECT t.typdefaultbin::text FROM pg_type t WHERE t.oid = a.atttypid)))
    END AS default_calls,
    @default_sequence AS default_sequence,
    -- Before PostgreSQL 16 a partition may generate a column that its parent does not.
    EXISTS (SELECT FROM pg_attribute b
            WHERE b.attrelid = ANY (tree.members) AND b.attname = a.attname
              AND b.attgenerated <> '') AS is_generated,
    (SELECT l.collisdeterministic FROM pg_collation l WHERE l.oid = a.attcollation) IS NOT FALSE
        AS is_deterministic,

    -- A partition numbers its columns by itself, so b is the column of that name in each member.
    -- Number 0 is the whole row.
    EXISTS (SELECT FROM pg_index i
            WHERE i.indrelid = ANY (tree.members) AND (i.indisunique OR i.indisexclusion)
              AND (SELECT b.attnum = ANY (i.indkey)
                          OR strpos(concat(i.indexprs, i.indpred), ':varattno 0 ') > 0
                          OR strpos(concat(i.indexprs, i.indpred),
                                    concat(':varattno ', b.attnum, ' ')) > 0
                   FROM pg_attribute b WHERE b.attrelid = i.indrelid AND b.attname = a.attname))
        AS is_unique,
    EXISTS (SELECT FROM pg_constraint k
            WHERE k.conrelid = c.oid AND k.contype <> 'n' AND NOT @is_plain_check
              AND (a.attnum = ANY (k.conkey) OR 0 = ANY (k.conkey)))
        OR tests.trees ~ concat(':varattno (0|', a.attnum, ') ') AS is_constrained,
    EXISTS (SELECT FROM pg_attribute b
            WHERE b.attrelid = ANY (tree.members) AND b.attname = a.attname
              AND (EXISTS (SELECT FROM pg_constraint k
                           WHERE k.conrelid = b.attrelid AND k.contype <> 'n'
                             AND (b.attnum = ANY (k.conkey) OR 0 = ANY (k.conkey)))
                   OR tests.trees ~ concat(':varattno (0|', b.attnum, ') '))) AS is_tested,
    EXISTS (SELECT FROM pg_constraint k
            WHERE k.conrelid = c.oid AND k.conname = $2::name AND a.attnum = ANY (k.conkey))
        AS is_in_arbiter,
    c.relkind = 'p' AND EXISTS (
        SELECT FROM pg_partitioned_table t, pg_attribute b
        WHERE t.partrelid = ANY (tree.members) AND b.attrelid = t.partrelid AND b.attname = a.attname
          AND (t.partexprs IS NOT NULL OR b.attnum = ANY (t.partattrs))) AS is_partition_key,

    a.atttypmod < 0 AND a.attidentity = ''
        AND a.attcollation = (SELECT t.typcollation FROM pg_type t WHERE t.oid = a.atttypid)
        AS keeps_value,
    has_column_privilege(c.oid, a.attnum, 'SELECT') AS may_select,
    has_column_privilege(c.oid, a.attnum, 'INSERT') AS may_insert,
    a.attnum AS number,

    -- Access methods 403 and 405 are B-tree and hash.
    EXISTS (SELECT FROM pg_index i
            WHERE i.indrelid = c.oid AND i.indisvalid AND i.indpred IS NULL
              AND i.indkey[0] = a.attnum AND i.indcollation[0] = a.attcollation
              AND (SELECT x.relam FROM pg_class x WHERE x.oid = i.indexrelid) = ANY ('{403,405}'))
        AS starts_index,
    (SELECT COALESCE(bit_or(1::int8 << i.n::int4), 0)
     FROM (SELECT i.indkey, i.indnkeyatts, row_number() OVER (ORDER BY i.indexrelid) AS n
           FROM pg_index i
           WHERE i.indrelid = c.oid AND i.indisunique AND i.indisvalid
             AND COALESCE(i.indexprs, i.indpred) IS NULL) i
     WHERE i.n < 63 AND a.attnum = ANY (i.indkey[0 : i.indnkeyatts - 1])) AS unique_indexes
FROM @named_table_and_members,
     -- Of all defaults, only those of generated columns can name a column.
     LATERAL (SELECT concat(
         (SELECT string_agg(d.adbin::text, ';') FROM pg_attrdef d WHERE d.adrelid = ANY (tree.members)),
         (SELECT string_agg(g.tgqual::text, ';') FROM pg_trigger g WHERE g.tgrelid = ANY (tree.members)),
         @query_trees) OFFSET 0) AS tests (trees),
     pg_attribute a
WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
ORDER BY a.attnum
