-- What the questions and the guard share. embed.pl explains the notation. c is the table's row of
-- pg_class, and "members" are the table and its partitions.

-- fragment: first_user_oid
'16384'

-- fragment: members
array_prepend(c.oid, ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid::regclass) WHERE level > 0))

-- fragment: named_table_and_members
-- For FROM. OFFSET has the members found once, and not wherever they are used.
(SELECT to_regclass($1)::oid) AS named (oid)
JOIN pg_class c ON c.oid = named.oid,
LATERAL (SELECT @members OFFSET 0) AS tree (members)

-- fragment: fresh_snapshots
starts_with(current_setting('transaction_isolation'), 'read')

-- fragment: sum_of_versions
-- A catalog row gets a new xmin with every change, except those of VACUUM and ANALYZE.
COALESCE(sum(int8in(xidout(xmin))), 0)

-- fragment: attributes
-- For FROM. A row whose xmax is set may have a newer version that the snapshot hides.
LATERAL (SELECT @sum_of_versions, bool_and(xmax = '0')
         FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0) AS attributes (versions, current)

-- fragment: definition
-- Changes with the table's kind and its columns. pg_class.xmin would also change with TRUNCATE.
concat_ws('/', c.oid, c.relkind, c.relhasrules, c.relrowsecurity, c.relhassubclass,
          c.relispartition, attributes.versions)

-- fragment: sizes
-- VACUUM and ANALYZE change these, and the server then makes its plans for the table again.
concat_ws('/', c.relpages, c.reltuples::int8, c.relallvisible)

-- fragment: session
-- The schemas are those that the role may use. The temporary one is left out, since no function or
-- operator is looked for in it, and the guard looks up the tables itself.
concat_ws('/', current_schemas(false), pg_client_encoding())

-- fragment: trigger_versions(tables)
(SELECT @sum_of_versions FROM pg_trigger WHERE tgrelid = :tables)

-- fragment: check_oids(tables)
(SELECT COALESCE(sum(oid::int8), 0) FROM pg_constraint WHERE contype = 'c' AND conrelid = :tables)

-- fragment: index_oids(tables)
(SELECT COALESCE(sum(indexrelid::int8), 0) FROM pg_index WHERE indrelid = :tables)

-- fragment: domain_check_oids(domain)
(SELECT COALESCE(sum(oid::int8), 0) FROM pg_constraint WHERE contypid = :domain)

-- fragment: has_cast_from_text(type)
EXISTS (SELECT FROM pg_cast WHERE castsource = 'pg_catalog.text'::regtype::oid AND casttarget = :type)

-- fragment: has_citus
to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL

-- template: is_distributed
-- Parses only where Citus is installed, which lists in this catalog every table that it manages.
EXISTS (SELECT FROM pg_dist_partition WHERE logicalrelid::oid = :tables)
