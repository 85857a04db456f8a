-- What functions may do, and which of them a stored expression (a pg_node_tree) calls.

-- fragment: calls(condition)
-- A pqbi_calls for the functions p that meet the condition: a word for each pqbi_effect, and the oid
-- and the version of each that a user made. Languages 12 and 13 are internal and C.
concat((SELECT string_agg(concat(' ', CASE
        WHEN p.prokind <> 'f' AND p.oid >= @first_user_oid THEN 'unknown'
        WHEN p.provolatile = 'i' THEN ''
        WHEN p.oid >= @first_user_oid AND p.provolatile = 's' THEN 'reads'
        WHEN p.oid >= @first_user_oid AND p.prolang <> ALL ('{12,13}') THEN @unless_vouched_for
        WHEN p.proname ~ '^(gen_random_uuid|uuidv4|uuid_generate_v4)$' THEN 'uuid'
        WHEN p.proname ~ '^(random|clock_timestamp|uuidv7|uuid_generate_v1)$' THEN 'varies'
        WHEN p.oid >= @first_user_oid THEN @unless_vouched_for
        WHEN p.proname = 'nextval' THEN 'sequence'
        WHEN p.provolatile = 's'
             AND p.proname !~ '^(pg_(?!trigger_depth)|txid_|statement_timestamp)|_to_xml' THEN ''
        ELSE 'unknown'
    END, CASE WHEN p.proretset THEN ' sets' END,
    CASE WHEN p.oid >= @first_user_oid THEN concat(' ', p.oid, ' ', p.xmin) END), '')
 FROM pg_proc p WHERE :condition))

-- fragment: is_harmless(function)
-- A user has vouched for it. That says nothing to merging.
EXISTS (SELECT FROM pg_description d
        WHERE d.objoid = :function AND d.classoid = 'pg_catalog.pg_proc'::regclass::oid
          AND strpos(d.description, 'pqbatch: harmless') > 0)

-- fragment: unless_vouched_for
CASE WHEN @is_harmless(p.oid) THEN 'vouched' ELSE 'unknown' END

-- fragment: calls_in(trees)
-- The same for stored expressions. Function 2649 is clock_timestamp. One that may read a setting
-- which a chunk changes counts as calling set_config, whose effect is unknown.
concat(CASE WHEN :trees ~ @sees_transaction THEN 'transaction ' END,
       CASE WHEN :trees ~ ':funcid 2649 ' THEN 'clock' END, @calls(p.oid = ANY (array_append(
    ARRAY(SELECT oidin(textout(m[1]))
          FROM regexp_matches(:trees, ':(?:funcid|opfuncid|aggfnoid|winfnoid) ([0-9]+)', 'g') m),
    CASE WHEN :trees ~ @reads_server_setting THEN '2078'::oid END))))

-- fragment: sees_transaction
-- now and transaction_timestamp; CURRENT_TIMESTAMP and the other keywords for a time of day; text
-- that is read as a time, which may be 'now'; and xmin.
':funcid (1299|2647) |SQLVALUEFUNCTION :op [1-8] |:resulttype (1083|1114|1184|1266) :resultcollid |:varattno -2 '

-- fragment: reads_server_setting
-- current_setting, but for a constant with a dot in it, which names a custom setting.
':funcid (2077|3294) (?![^{]*[{]CONST [^}[]*[[][^}]* 46 )'

-- fragment: tables_in(trees)
ARRAY(SELECT oidin(textout(m[1])) FROM regexp_matches(:trees, ':relid ([1-9][0-9]*)', 'g') m GROUP BY 1)

-- fragment: columns_in(trees)
array_to_string(ARRAY(SELECT m[1] FROM regexp_matches(:trees, ':varattno ([0-9]+) ', 'g') m), ' ')

-- fragment: types_in(trees)
-- The types that the expressions convert to, whose domain checks and casts they may call.
ARRAY(SELECT oidin(textout(m[1])) FROM regexp_matches(:trees, ':resulttype ([0-9]+)', 'g') m)

-- fragment: is_known_format(trees)
-- The text of a pg_node_tree is no interface, and a pattern that finds nothing in it would look
-- like an expression that calls nothing. So the patterns here and in complex.sql count only if
-- every node is of a kind listed below, and has the field that they look for. A kind belongs in
-- the list if all that it calls is named by those fields, or is part of a type's own definition:
-- its input, output, subscripts or ordering. Semicolons stand between the trees.
(SELECT nodes = '' OR (
        nodes !~ '(^|;)(?![(]?[{])'
    AND nodes !~ '[{]FUNCEXPR (?!:funcid [1-9])'
    AND nodes !~ '(OP|DISTINCT|NULLIF)EXPR (?!:opno [0-9]+ :opfuncid [1-9])'
    AND nodes !~ '[{]VAR (?!:varno [0-9]+ :varattno -?[0-9]+ )'
    AND (SELECT bool_and(node[1] = ANY (array_cat(@converting_nodes, @other_nodes)))
                AND count(*) FILTER (WHERE node[1] = ANY (@converting_nodes))
                    = (SELECT count(*) FROM regexp_matches(nodes, ':resulttype [1-9]', 'g'))
         FROM regexp_matches(nodes, '[{]([^ }]*)', 'g') node))
 FROM concat_ws(';', :trees) nodes)

-- fragment: converting_nodes
'{ARRAYCOERCEEXPR, COERCETODOMAIN, COERCEVIAIO, CONVERTROWTYPEEXPR, FIELDSELECT,
  RELABELTYPE}'::text[]

-- fragment: other_nodes
'{FUNCEXPR, OPEXPR, DISTINCTEXPR, NULLIFEXPR, SCALARARRAYOPEXPR, VAR,
  ARRAY, ARRAYEXPR, BOOLEANTEST, BOOLEXPR, CASE, CASEEXPR, CASETESTEXPR, CASEWHEN, COALESCE,
  COALESCEEXPR, COERCETODOMAINVALUE, COLLATE, COLLATEEXPR, CONST, JSONCONSTRUCTOREXPR, JSONFORMAT,
  JSONISPREDICATE, JSONRETURNING, JSONVALUEEXPR, MINMAX, MINMAXEXPR, NAMEDARGEXPR, NULLTEST, ROW,
  ROWCOMPARE, ROWCOMPAREEXPR, ROWEXPR, SQLVALUEFUNCTION, SUBSCRIPTINGREF, WHEN, XMLEXPR,
  AGGREF, ALIAS, COMMONTABLEEXPR, FROMEXPR, GROUPINGFUNC, GROUPINGSET, JOINEXPR, PARAM, QUERY,
  RANGETBLENTRY, RANGETBLFUNCTION, RANGETBLREF, ROWMARKCLAUSE, RTE, RTEPERMISSIONINFO,
  SETOPERATIONSTMT, SORTGROUPCLAUSE, SUBLINK, TARGETENTRY, WINDOWCLAUSE, WINDOWFUNC}'::text[]
