-- question: table
-- One row about the table named $1, or none if the snapshot has no such table.
SELECT -- into: pqbi_table
    c.oid AS oid,
    @root_of(c.oid) AS root,
    quote_literal($1) AS name_literal,
    array_to_string(tree.members, ' ') AS members,

    NOT EXISTS (SELECT FROM pg_class m
                WHERE m.oid = ANY (tree.members) AND m.relkind <> ALL ('{r,p,m}')) AS is_ordinary,
    c.relkind = 'v' AS is_view,
    c.relkind = 'p' AS is_partitioned,
    c.relispartition AS is_partition,
    c.relpersistence = 't' AS is_temporary,
    :distribution AS distribution,
    c.relhassubclass AND c.relkind <> 'p' AS has_children,
    c.relrowsecurity AS has_row_security,
    row_security_active(c.oid) AS binds_role,
    -- Before PostgreSQL 16 a view's query names the view too.
    array_to_string(array_remove(@tables_in(@query_trees), CASE WHEN c.relkind = 'v' THEN c.oid END), ' ')
        AS reads,
    c.relhasrules AS has_rules,
    c.relchecks > 0 AS has_checks,
    c.relhastriggers AS may_have_triggers,
    has_table_privilege(c.oid, 'SELECT') AS may_select_all,
    COALESCE(triggers.events, 0) AS trigger_events,

    @any_constraint(k.contype = 'f' AND @root_of(k.conrelid) = @root_of(k.confrelid))
        AS refers_to_itself,
    @of_foreign_keys(CASE WHEN k.conrelid = k.confrelid THEN
        CASE WHEN k.conkey[2] IS NULL THEN concat(k.conkey[1], ' ', k.confkey[1]) ELSE '0 0' END END)
        AS own_references,
    @any_constraint(k.confrelid = ANY (tree.members)) AS is_referred_to,
    @any_constraint(k.confrelid = ANY (tree.members) AND k.confdeltype <> ALL ('{a,r}'))
        AS cascades_deletes,
    @any_constraint(k.condeferrable AND k.contype <> 'f') AS defers_uniqueness,
    @any_constraint(k.condeferrable AND k.contype = 'f') AS defers_references,
    @parents AS parents,
    @referring_columns AS referring_columns,
    @referred_columns AS referred_columns,
    @has_odd_uniqueness AS has_odd_uniqueness,

    EXISTS (SELECT FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attgenerated <> '')
        OR indexes.trees IS NOT NULL AS derives_values,
    @calls_in(checks.trees) AS checks,
    (SELECT concat(string_agg(@check_condition, ' ' ORDER BY k.oid)) FROM pg_constraint k
     WHERE k.conrelid = c.oid) AS check_conditions,
    @is_known_format(checks.trees, indexes.trees, @default_trees) AS is_known_format,

    quote_literal(@definition) AS definition_literal,
    quote_literal(@trigger_versions(ANY (tree.members))) AS triggers_literal,
    quote_literal(@check_oids(ANY (tree.members))) AS checks_literal,
    quote_literal(@index_oids(ANY (tree.members))) AS indexes_literal,
    quote_literal(@query_versions) AS queries_literal
FROM
    @named_table_and_members,
    @attributes,
    LATERAL (SELECT @check_trees OFFSET 0) AS checks (trees),
    LATERAL (SELECT string_agg(concat_ws(';', i.indexprs, i.indpred), ';') FROM pg_index i
             WHERE i.indrelid = ANY (tree.members)
               AND COALESCE(i.indexprs, i.indpred) IS NOT NULL) AS indexes (trees),
    LATERAL (SELECT array_agg(g.tgconstraint) FILTER (WHERE g.tgisinternal),
                    bit_or(g.tgtype) FILTER (WHERE g.tgenabled <> 'D' AND NOT @is_constraint_machinery)
             FROM pg_trigger g WHERE g.tgrelid = ANY (tree.members)) AS triggers (constraints, events)

-- fragment: any_constraint(condition)
EXISTS (SELECT FROM pg_constraint k WHERE k.oid = ANY (triggers.constraints) AND :condition)

-- fragment: root_of(table)
COALESCE(pg_partition_root(:table::regclass)::oid, :table)

-- fragment: check_trees
(SELECT string_agg(k.conbin::text, ';') FROM pg_constraint k WHERE k.conrelid = ANY (tree.members))

-- fragment: default_trees
(SELECT string_agg(d.adbin::text, ';') FROM pg_attrdef d WHERE d.adrelid = c.oid)
