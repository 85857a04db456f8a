-- The questions about any table, which are cheap, and all that a simple one needs. Any row may say
-- that the table is_complex, and so needs complex.sql too.
--
-- $1 is the table's name. Each row brings the version of what it tells, so the four need not share
-- a snapshot.

-- fragment: any_member
-- In a subquery, so that a scan does not look the name up for each row.
ANY ((SELECT array_prepend(:table, ARRAY(SELECT relid::oid FROM pg_partition_tree(:table::regclass))))::oid[])

-- question: columns
-- A row for each column, dropped ones too. Collation 100 is the default.
SELECT -- into: pqbi_table
    c.relkind <> 'r' OR c.relispartition OR c.relrowsecurity OR a.attgenerated <> ''
        OR a.attcollation > '100' OR (d.tree ~ @uncommon_default) IS TRUE AS is_complex,
    c.oid AS oid,
    CASE WHEN a.attnum = 1::int2 THEN quote_literal($1) ELSE '' END AS name_literal,
    CASE WHEN a.attnum = 1::int2 THEN @definition_with(concat(a.attnum, ':', a.xmin))
         ELSE concat(a.attnum, ':', a.xmin) END AS column_versions,
    c.relkind = 'v' AS is_view,
    c.relkind = 'p' AS is_partitioned,
    c.relispartition AS is_partition,
    c.relpersistence = 't' AS is_temporary,
    c.relhassubclass AND c.relkind <> 'p' AS has_children,
    c.relrowsecurity AS has_row_security,
    c.relhasrules AS has_rules,
    c.relhastriggers AS may_have_triggers,
    has_table_privilege(c.oid, 'SELECT') AS may_select_all,
    -- each: pqbi_column
    a.attname AS name,
    a.attnum AS number,
    a.atttypid AS type,
    a.attcollation AS collation,
    concat(CASE WHEN a.atttypmod >= 0 THEN substring(format_type(a.atttypid, a.atttypmod), '[(].*[)]') END)
        AS modifier,
    a.attnotnull AS is_not_null,
    -- Functions 1299, 1574 and 3432 are now, nextval and gen_random_uuid.
    CASE WHEN a.attidentity <> '' OR d.tree ~ ':funcid 1574 ' THEN 'sequence'
         WHEN d.tree ~ ':funcid 3432 ' THEN 'uuid'
         WHEN d.tree ~ ':funcid 1299 |SQLVALUEFUNCTION :op [1-8] ' THEN 'transaction'
         ELSE '' END AS default_calls,
    COALESCE(CASE
        WHEN a.attidentity <> '' THEN
            (SELECT e.objid FROM pg_depend e
             WHERE e.refclassid = c.tableoid AND e.refobjid = c.oid AND e.refobjsubid = a.attnum
               AND e.classid = c.tableoid AND e.deptype = 'i' LIMIT 1)
        WHEN d.tree ~ ':funcid 1574 ' AND d.tree !~ @uncommon_default THEN
            (SELECT e.refobjid FROM pg_depend e
             WHERE e.classid = d.tableoid AND e.objid = d.oid AND e.refobjid <> c.oid LIMIT 1)
    END, '0') AS default_sequence,
    a.atttypmod < 0 AND a.attidentity = '' AS keeps_value,
    has_column_privilege(c.oid, a.attnum, 'SELECT') IS TRUE AS may_select
FROM pg_class c
     JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0::int2
     LEFT JOIN LATERAL (SELECT oid, tableoid, adbin::text AS tree FROM pg_attrdef
                        WHERE adrelid = a.attrelid AND adnum = a.attnum AND a.atthasdef OFFSET 0) d ON true
WHERE c.oid = (SELECT :table) ORDER BY a.attnum

-- fragment: uncommon_default
-- Any node but a constant, a keyword such as CURRENT_DATE, now, nextval, gen_random_uuid, and the
-- casts of one argument that fit a number, a string or a time to its column.
'^[^{]|[{](?!CONST |SQLVALUEFUNCTION |FUNCEXPR :funcid (1299|1574|3432|31[468]|48[01]|66[89]|1703|174[056]|196[17]|2027) )'

-- question: indexes
-- A row for each index of a member. Access methods 403 and 405 are B-tree and hash.
SELECT -- into: pqbi_table
    @is_derived AS is_complex,
    i.indexrelid AS index_versions,
    CASE WHEN @is_unique THEN array_to_string(array_remove(i.indkey[0 :], '0'), ' ') ELSE '' END
        AS unique_columns,
    @is_unique AND (i.indisexclusion OR NOT i.indisvalid OR @is_derived
                    OR @first_user_oid <= ANY (i.indclass) OR '100' < ANY (i.indcollation)
                    OR (i.indrelid <> :table AND NOT x.relispartition)) AS has_odd_uniqueness,
    -- each: pqbi_index
    i.indrelid AS owner,
    CASE WHEN i.indisunique AND i.indisvalid AND NOT @is_derived
         THEN array_to_string(i.indkey[0 : i.indnkeyatts - 1], ' ') ELSE '' END AS unique_key,
    CASE WHEN i.indisvalid AND i.indpred IS NULL AND (x.relam = '403' OR x.relam = '405')
         THEN i.indkey[0] ELSE '0' END AS first_column,
    i.indcollation[0] AS collation
FROM pg_index i, LATERAL (SELECT relam, relispartition FROM pg_class WHERE oid = i.indexrelid OFFSET 0) x
WHERE i.indrelid = @any_member ORDER BY i.indexrelid

-- fragment: is_unique
(i.indisunique OR i.indisexclusion)

-- fragment: is_derived
(i.indexprs IS NOT NULL OR i.indpred IS NOT NULL)

-- question: keys
-- A row for each trigger of a member, with the constraint that it serves. Each foreign key has one
-- that calls function 1644, on the table that refers.
SELECT -- into: pqbi_table
    g.tgqual IS NOT NULL AS is_complex,
    concat(g.oid, ':', g.xmin) AS trigger_versions,
    CASE WHEN g.tgenabled <> 'D' AND NOT @is_constraint_machinery THEN g.tgtype ELSE '0' END
        AS trigger_events,
    concat(CASE WHEN g.tgfoid = '1644' THEN @root_of(k.confrelid) END) AS parents,
    concat(CASE WHEN g.tgfoid = '1644' THEN array_to_string(k.conkey, ' ') END) AS referring_columns,
    concat(CASE WHEN k.confrelid = g.tgrelid THEN array_to_string(k.confkey, ' ') END) AS referred_columns,
    concat(CASE WHEN g.tgfoid = '1644' AND k.conrelid = k.confrelid THEN
        CASE WHEN k.conkey[2] IS NULL THEN concat(k.conkey[1], ' ', k.confkey[1]) ELSE '0 0' END END)
        AS own_references,
    (k.confrelid = g.tgrelid AND k.confdeltype <> 'a' AND k.confdeltype <> 'r') IS TRUE AS cascades_deletes,
    (k.condeferrable AND k.contype <> 'f') IS TRUE AS defers_uniqueness,
    (k.condeferrable AND k.contype = 'f') IS TRUE AS defers_references
FROM pg_trigger g LEFT JOIN pg_constraint k ON k.oid = g.tgconstraint AND g.tgisinternal
WHERE g.tgrelid = @any_member ORDER BY g.oid

-- fragment: root_of(member)
COALESCE(pg_partition_root(:member::regclass)::oid, :member)

-- question: checks
-- A row for each check of a member.
SELECT -- into: pqbi_table
    @is_uncommon_check AS is_complex,
    k.oid AS check_versions,
    concat(array_to_string(k.conkey, ' ')) AS checked_columns,
    concat(CASE WHEN NOT @is_plain_check THEN array_to_string(k.conkey, ' ') END) AS constrained_columns,
    concat(CASE WHEN @is_plain_check THEN concat('AND (', pg_get_expr(k.conbin, k.conrelid), ') IS NOT FALSE') END)
        AS check_conditions
FROM pg_constraint k WHERE k.conrelid = @any_member AND k.contype = 'c' ORDER BY k.oid

-- fragment: is_uncommon_check
-- A common check holds only columns, constants, the casts above, the length of a string, and built-in
-- operators, of which none varies or reads a table.
(k.conbin::text ~ '^[^{]|[{](?!CONST |BOOLEXPR |NULLTEST |RELABELTYPE |ARRAY(EXPR)? |VAR :varno 1 :varattno [1-9]|(SCALARARRAY)?OPEXPR :opno [0-9]{1,4} :opfuncid [1-9]|FUNCEXPR :funcid (31[468]|48[01]|66[89]|1703|174[056]|1317|1381) )')

-- fragment: is_plain_check
-- A common one whose constants are booleans, integers, numerics and strings: no setting changes their text.
(NOT @is_uncommon_check AND k.conbin::text !~ ':consttype (?!(16|2[0135]|104[23]|1700) )')
