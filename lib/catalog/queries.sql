-- question: queries
-- One row about the queries stored with the table named $1.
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
FROM @named_table_and_members,
     LATERAL (SELECT @query_trees,
                     (SELECT string_agg(g.tgqual::text, ';') FROM pg_trigger g
                      WHERE g.tgrelid = ANY (tree.members))
              OFFSET 0) AS trees (queries, conditions)
