-- What the questions and the guard share. embed.pl explains the notation. c is the table's row of
-- pg_class, and "members" are the table and its partitions.

-- fragment: first_user_oid
'16384'

-- fragment: members
array_prepend(c.oid, ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid::regclass) WHERE level > 0))

-- fragment: list(text)
-- The names in a question's value.
string_to_array(:text, chr(1))

-- fragment: find(name)
-- The oid of a pqbi_table, by its name. A trigger's function may have the right to use a schema that
-- the role has not, for which to_regclass raises an error. So its names start with a dot.
CASE WHEN :name ~ '^[0-9]' THEN oidin(textout(:name))
     WHEN starts_with(:name, '.') THEN @find_in_schema(:name)
     ELSE to_regclass(:name)::oid END

-- fragment: find_in_schema(name)
(SELECT f.oid FROM pg_class f
 WHERE f.relname = ((parse_ident(substr(:name, 2)))[2])::name
   AND f.relnamespace = to_regnamespace(quote_ident((parse_ident(substr(:name, 2)))[1]))::oid)

-- The same where the name is known, for the blank :table.
-- template: by_name
to_regclass(:name)::oid
-- template: by_oid
oidin(textout(:name::text))
-- template: in_schema
@find_in_schema(:name::text)

-- fragment: table_and_members
-- For FROM. OFFSET has the members found once, and not wherever they are used.
(SELECT :table OFFSET 0) AS named (oid)
JOIN pg_class c ON c.oid = named.oid,
LATERAL (SELECT @members OFFSET 0) AS tree (members)

-- fragment: fresh_snapshots
starts_with(current_setting('transaction_isolation'), 'read')

-- fragment: list_of(number)
-- The guard compares whole lists, since two changes could leave a sum as it was.
concat(string_agg(concat(:number), ' ' ORDER BY :number))

-- fragment: versions_by(key)
-- A catalog row gets a new xmin with every change, except those of VACUUM and ANALYZE.
concat(string_agg(concat(:key, ':', xmin), ' ' ORDER BY :key))

-- fragment: definition_with(versions)
-- Changes with the table's kind and its columns. pg_class.xmin would also change with TRUNCATE.
concat_ws('/', c.oid, c.relkind, c.relhasrules, c.relrowsecurity, c.relhassubclass,
          c.relispartition, :versions)

-- fragment: session
-- The schemas are those that the role may use. The temporary one is left out, since no function or
-- operator is looked for in it, and the guard looks up the tables itself.
concat_ws('/', current_schemas(false), pg_client_encoding())

-- fragment: context
-- Two answers go together only if this was the same for both.
concat(@is_replica, quote_literal(@session), CURRENT_USER)

-- fragment: trigger_versions(tables)
(SELECT @versions_by(oid) FROM pg_trigger WHERE tgrelid = :tables)

-- fragment: query_versions
-- Changes with a view's query, and with a table's policies.
CASE WHEN c.relkind = 'v' THEN (SELECT @versions_by(oid) FROM pg_rewrite WHERE ev_class = c.oid)
     WHEN c.relrowsecurity THEN (SELECT @versions_by(oid) FROM pg_policy WHERE polrelid = c.oid)
     ELSE '' END

-- fragment: query_trees
CASE WHEN c.relkind = 'v' THEN
         (SELECT w.ev_action::text FROM pg_rewrite w WHERE w.ev_class = c.oid AND w.ev_type = '1')
     WHEN c.relrowsecurity THEN
         (SELECT string_agg(concat_ws(';', y.polqual, y.polwithcheck), ';') FROM pg_policy y
          WHERE y.polrelid = c.oid AND COALESCE(y.polqual, y.polwithcheck) IS NOT NULL) END

-- fragment: is_replica
current_setting('session_replication_role') = 'replica'

-- fragment: is_vouched_for(trigger)
EXISTS (SELECT FROM pg_description d
        WHERE d.objoid = :trigger AND d.classoid = 'pg_catalog.pg_trigger'::regclass::oid
          AND strpos(d.description, 'pqbatch: may merge') > 0)

-- fragment: is_constraint_machinery
-- For trigger g. Foreign keys and deferrable constraints work through triggers.
(g.tgisinternal AND g.tgfoid < @first_user_oid AND g.tgconstraint <> '0')

-- fragment: domain_check_oids(domain)
(SELECT @list_of(oid) FROM pg_constraint WHERE contypid = :domain)

-- fragment: made_by_users(catalog)
-- A new operator or cast may give a statement another meaning.
-- Every chunk asks for this, so it has no aggregate, which takes long to set up.
ARRAY(SELECT oid FROM :catalog WHERE oid >= @first_user_oid ORDER BY oid)

-- fragment: namesakes(name)
(SELECT @list_of(oid) FROM pg_proc WHERE proname = :name AND oid >= @first_user_oid)

-- fragment: has_cast_from_text(type)
EXISTS (SELECT FROM pg_cast WHERE castsource = 'pg_catalog.text'::regtype::oid AND casttarget = :type)

-- fragment: has_citus
to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL

-- fragment: distribution
-- Parses only where Citus is installed, which lists in this catalog every table that it manages.
(SELECT concat(ascii(concat(partmethod)), ' ', COALESCE(substring(partkey, ':varattno ([0-9]+)'), '0'))
 FROM pg_dist_partition WHERE logicalrelid::oid = c.oid)
