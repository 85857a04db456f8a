-- The first questions about a table, which cost a fraction of table.sql and columns.sql, and are all
-- that a simple table needs. It has no partition, child, policy, rule, trigger of a user's or
-- reference to itself, and only common types, defaults, checks and indexes.
--
-- Any row may say that the table is_complex. The columns that go into pqbi_table are combined over
-- the rows: a flag holds if it does in any, and the texts are joined. Each row brings the version of
-- what it tells, so the four need not share a snapshot.

-- fragment: named_oid
(SELECT to_regclass($1)::oid)

-- question: simple_columns
-- A row for each column of the table named $1, dropped ones too. Collation 100 is the default.
-- Function 1574 is nextval, and 3432 gen_random_uuid.
SELECT -- into: pqbi_table
    c.relkind <> 'r' OR c.relispartition OR c.relhassubclass OR c.relrowsecurity OR c.relhasrules
        OR a.attgenerated <> '' OR a.attcollation > '100'
        OR (d.adbin::text ~ @uncommon_default) IS TRUE AS is_complex,
    CASE WHEN a.attnum = 1::int2 THEN concat(c.oid) ELSE '' END AS members,
    CASE WHEN a.attnum = 1::int2 THEN quote_literal($1) ELSE '' END AS name_literal,
    CASE WHEN a.attnum = 1::int2 THEN @definition_with(concat(a.attnum, ':', a.xmin))
         ELSE concat(a.attnum, ':', a.xmin) END AS definition_literal,
    c.relpersistence = 't' AS is_temporary,
    c.relchecks > 0::int2 AS has_checks,
    c.relhastriggers AS may_have_triggers,
    has_table_privilege(c.oid, 'SELECT') AS may_select_all,
    -- into: pqbi_column
    a.attname AS name,
    a.attnum AS number,
    a.atttypid AS type,
    @modifier AS modifier,
    a.attnotnull AS is_not_null,
    concat(CASE WHEN d.adbin::text ~ ':funcid 1299 |SQLVALUEFUNCTION :op [1-8] ' THEN 't' END,
           CASE WHEN a.attidentity <> '' OR d.adbin::text ~ ':funcid 1574 ' THEN @sequence
                WHEN d.adbin::text ~ ':funcid 3432 ' THEN @varies ELSE @none END) AS default_calls,
    COALESCE(CASE
        WHEN a.attidentity <> '' THEN
            (SELECT e.objid FROM pg_depend e
             WHERE e.refclassid = c.tableoid AND e.refobjid = c.oid AND e.refobjsubid = a.attnum
               AND e.classid = c.tableoid AND e.deptype = 'i' LIMIT 1)
        WHEN d.adbin::text ~ ':funcid 1574 ' THEN
            (SELECT e.refobjid FROM pg_depend e
             WHERE e.classid = d.tableoid AND e.objid = d.oid AND e.refobjid <> c.oid LIMIT 1)
        WHEN d.adbin::text ~ ':funcid 3432 ' THEN '0'
    END, '1') AS default_sequence,
    a.atttypmod < 0 AND a.attidentity = '' AS keeps_value,
    has_column_privilege(c.oid, a.attnum, 'SELECT') IS TRUE AS may_select,
    has_column_privilege(c.oid, a.attnum, 'INSERT') IS TRUE AS may_insert
FROM pg_class c
     JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0::int2
     LEFT JOIN LATERAL (SELECT oid, tableoid, adbin FROM pg_attrdef
                        WHERE adrelid = a.attrelid AND adnum = a.attnum AND a.atthasdef OFFSET 0) d ON true
WHERE c.oid = @named_oid ORDER BY a.attnum

-- fragment: uncommon_default
-- Any node but a constant, a keyword such as CURRENT_DATE, now, nextval, gen_random_uuid, and the
-- casts of one argument that fit a number, a string or a time to its column.
'^[^{]|[{](?!CONST |SQLVALUEFUNCTION |FUNCEXPR :funcid (1299|1574|3432|31[468]|48[01]|66[89]|1703|174[056]|196[17]|2027) )'

-- question: simple_indexes
-- A row for each index. Access methods 403 and 405 are B-tree and hash.
SELECT -- into: pqbi_table
    NOT i.indisvalid OR i.indisexclusion OR i.indexprs IS NOT NULL OR i.indpred IS NOT NULL
        OR '100' < ANY (i.indcollation)
        OR (i.indisunique AND @first_user_oid <= ANY (i.indclass)) AS is_complex,
    i.indexrelid AS indexes_literal,
    -- into: pqbi_simple_index
    i.indkey AS columns,
    i.indnkeyatts AS key_count,
    i.indisunique AS is_unique,
    (SELECT x.relam = '403' OR x.relam = '405' FROM pg_class x WHERE x.oid = i.indexrelid)
        AS finds_equals
FROM pg_index i WHERE i.indrelid = @named_oid ORDER BY i.indexrelid

-- question: simple_triggers
-- A row for each trigger, with the constraint that it serves.
SELECT -- into: pqbi_table
    (g.tgenabled <> 'D' AND NOT @is_constraint_machinery) OR (k.conrelid = k.confrelid) IS TRUE
        AS is_complex,
    concat(g.oid, ':', g.xmin) AS triggers_literal,
    concat(CASE WHEN k.conrelid = g.tgrelid AND k.contype = 'f' THEN @root_of(k.confrelid) END) AS parents,
    concat(CASE WHEN k.conrelid = g.tgrelid AND k.contype = 'f' THEN array_to_string(k.conkey, ' ') END)
        AS referring_columns,
    concat(CASE WHEN k.confrelid = g.tgrelid THEN array_to_string(k.confkey, ' ') END) AS referred_columns,
    (k.confrelid = g.tgrelid) IS TRUE AS is_referred_to,
    (k.confrelid = g.tgrelid AND k.confdeltype <> 'a' AND k.confdeltype <> 'r') IS TRUE AS cascades_deletes,
    (k.condeferrable AND k.contype <> 'f') IS TRUE AS defers_uniqueness,
    (k.condeferrable AND k.contype = 'f') IS TRUE AS defers_references,
    g.tgenabled <> 'D' AND NOT @is_constraint_machinery AS has_own_triggers
FROM pg_trigger g LEFT JOIN pg_constraint k ON k.oid = g.tgconstraint AND g.tgisinternal
WHERE g.tgrelid = @named_oid ORDER BY g.oid

-- question: simple_checks
-- A row for each check.
SELECT -- into: pqbi_table
    @is_uncommon_check AS is_complex,
    k.oid AS checks_literal,
    concat(array_to_string(k.conkey, ' ')) AS checked_columns,
    concat(CASE WHEN NOT @is_plain_check THEN array_to_string(k.conkey, ' ') END) AS constrained_columns,
    concat(@check_condition) AS check_conditions
FROM pg_constraint k WHERE k.conrelid = @named_oid AND k.contype = 'c' ORDER BY k.oid

-- fragment: is_uncommon_check
-- For constraint k. A common check holds only columns, constants, the casts above, the length of a
-- string, and built-in operators, of which none varies or reads a table.
(k.conbin::text ~ '^[^{]|[{](?!CONST |BOOLEXPR |NULLTEST |RELABELTYPE |ARRAY(EXPR)? |VAR :varno 1 :varattno [1-9]|(SCALARARRAY)?OPEXPR :opno [0-9]{1,4} :opfuncid [1-9]|FUNCEXPR :funcid (31[468]|48[01]|66[89]|1703|174[056]|1317|1381) )')

-- fragment: is_plain_check
-- A common one whose constants are booleans, integers, numerics and strings: no setting changes their text.
(k.contype = 'c' AND NOT @is_uncommon_check AND k.conbin::text !~ ':consttype (?!(16|2[0135]|104[23]|1700) )')

-- fragment: check_condition
CASE WHEN @is_plain_check THEN concat('AND (', pg_get_expr(k.conbin, k.conrelid), ') IS NOT FALSE') END

-- fragment: modifier
-- For column a: the parentheses of numeric(12,2) or timestamp(6).
concat(CASE WHEN a.atttypmod >= 0 THEN substring(format_type(a.atttypid, a.atttypmod), '[(].*[)]') END)
