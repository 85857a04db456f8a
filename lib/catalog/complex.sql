-- What table.sql cannot tell of a complex table. Its versions have been read by now. So if it changes
-- during these, which no lock may prevent, the guard fails.

-- question: complex
-- One row, or none if the snapshot has no such table.
SELECT -- into: pqbi_table
    @root_of(c.oid) AS root,
    array_to_string(tree.members, ' ') AS members,
    NOT EXISTS (SELECT FROM pg_class m
                WHERE m.oid = ANY (tree.members) AND m.relkind <> ALL ('{r,p,m}')) AS is_ordinary,
    row_security_active(c.oid) AS binds_role,
    -- Before PostgreSQL 16 a view's query names the view too.
    array_to_string(array_remove(@tables_in(@query_trees), CASE WHEN c.relkind = 'v' THEN c.oid END), ' ')
        AS reads,
    @query_versions AS query_versions,
    c.relkind = 'p' AND EXISTS (
        SELECT FROM pg_attribute a, pg_attribute b
        WHERE a.attrelid = c.oid AND b.attrelid = ANY (tree.members) AND b.attname = a.attname
          AND b.attnum <> a.attnum AND NOT a.attisdropped) AS renumbers,
    array_to_string(ARRAY(SELECT unnest(t.partattrs) FROM pg_partitioned_table t
                          WHERE t.partrelid = ANY (tree.members)), ' ') AS partition_columns,
    @columns_in(indexes.unique_trees) AS unique_operands,
    -- Of all defaults, only those of generated columns can name a column.
    @columns_in(concat((SELECT string_agg(d.adbin::text, ';') FROM pg_attrdef d
                        WHERE d.adrelid = ANY (tree.members)),
                       @condition_trees, CASE WHEN c.relkind <> 'v' THEN @query_trees END)) AS operands,
    EXISTS (SELECT FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attgenerated <> '')
        OR indexes.trees IS NOT NULL AS derives_values,
    @calls_in(checks.trees) AS checks,
    @is_known_format(checks.trees, indexes.trees, @default_trees) AS is_known_format
FROM @table_and_members,
     LATERAL (SELECT @check_trees OFFSET 0) AS checks (trees),
     LATERAL (SELECT string_agg(@index_trees, ';'), string_agg(@index_trees, ';') FILTER (WHERE @is_unique)
              FROM pg_index i WHERE i.indrelid = ANY (tree.members) AND @is_derived)
         AS indexes (trees, unique_trees)

-- fragment: index_trees
concat_ws(';', i.indexprs, i.indpred)

-- fragment: check_trees
(SELECT string_agg(k.conbin::text, ';') FROM pg_constraint k WHERE k.conrelid = ANY (tree.members))

-- fragment: default_trees
(SELECT string_agg(d.adbin::text, ';') FROM pg_attrdef d WHERE d.adrelid = c.oid)

-- fragment: condition_trees
(SELECT string_agg(g.tgqual::text, ';') FROM pg_trigger g WHERE g.tgrelid = ANY (tree.members))

-- question: complex_columns
-- A row for each column, in order. $2 is the constraint of ON CONFLICT ON CONSTRAINT, or empty.
SELECT -- each: pqbi_column
    CASE WHEN a.attidentity <> '' THEN 'sequence'
         ELSE @calls_in(COALESCE(
             (SELECT d.adbin::text FROM pg_attrdef d WHERE d.adrelid = c.oid AND d.adnum = a.attnum),
             t.typdefaultbin::text))
    END AS default_calls,
    CASE WHEN t.typtype = 'd' THEN t.version ELSE '0' END AS domain_version,
    -- Before PostgreSQL 16 a partition may generate a column that its parent does not.
    EXISTS (SELECT FROM pg_attribute b
            WHERE b.attrelid = ANY (tree.members) AND b.attname = a.attname
              AND b.attgenerated <> '') AS is_generated,
    (SELECT l.collisdeterministic FROM pg_collation l WHERE l.oid = a.attcollation) IS NOT FALSE
        AS is_deterministic,
    EXISTS (SELECT FROM pg_constraint k
            WHERE k.conrelid = c.oid AND k.conname = $2::name AND a.attnum = ANY (k.conkey))
        AS is_in_arbiter,
    a.attcollation = t.typcollation AS keeps_value
FROM @table_and_members, pg_attribute a,
     LATERAL (SELECT typdefaultbin, typcollation, typtype, xmin AS version
              FROM pg_type WHERE oid = a.atttypid OFFSET 0) t
WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum

-- question: queries
-- One row about the queries stored with the table.
SELECT -- into: pqbi_stored_queries
    @calls_in(trees.queries) AS calls,
    @calls_in(trees.conditions) AS condition_calls,
    -- These are ctid, cmin, xmax and cmax.
    concat(trees.queries, trees.conditions) ~ ':varattno -[1345] ' AS reads_traces,
    concat(trees.queries) ~ '[{]ROWMARKCLAUSE ' AS has_locking_read,
    @is_known_format(trees.queries, trees.conditions)
        -- The checks of a domain are not in the tree.
        AND concat(trees.queries, trees.conditions)
            !~ ':rtekind 0 (?!:relid [1-9])|[{]AGGREF (?!:aggfnoid)|[{]WINDOWFUNC (?!:winfnoid)|[{]COERCETODOMAIN '
        AND (SELECT count(*) FROM regexp_matches(trees.queries, '[{](?:RTE|RANGETBLENTRY) ', 'g'))
            = (SELECT count(*) FROM regexp_matches(trees.queries, ':rtekind [0-9]', 'g'))
        AS is_known_format
FROM @table_and_members,
     LATERAL (SELECT @query_trees, @condition_trees OFFSET 0) AS trees (queries, conditions)

-- question: distribution
-- Only where Citus is installed.
SELECT -- into: pqbi_table
    concat(@distribution || (SELECT concat(' ', count(*)) FROM pg_dist_shard WHERE logicalrelid::oid = c.oid))
        AS distribution
FROM (SELECT :table) AS c (oid)
