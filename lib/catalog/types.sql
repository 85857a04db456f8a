-- question: types
-- A row for each type that the statement may touch.
--   $1 the statement's tables   $2 names that may be those of users' types
--   $3 its parameters' types, if an earlier answer lacked one
WITH RECURSIVE
used AS (
    -- The types of the parameters, the names, and the tables' rows, columns, defaults and checks.
    -- The limit lowers the estimated cost, which could otherwise have the query compiled.
    (SELECT unnest(array_cat(
        array_cat(array_append(ARRAY(SELECT oidin(textout(unnest(@list($3))))),
                               (SELECT r.reltype FROM pg_class r WHERE r.oid = c.oid)),
                  ARRAY(SELECT t.oid FROM pg_type t
                        WHERE t.typname = ANY (ARRAY(SELECT unnest(@list($2))::name)))),
        array_cat(ARRAY(SELECT a.atttypid FROM pg_attribute a
                        WHERE a.attrelid = c.oid AND a.attnum > 0),
                  @types_in(concat(@default_trees, @check_trees))))) AS type
     -- The NULL gives a statement on no table its row.
     FROM (SELECT @find(n) FROM unnest(array_append(@list($1), NULL)) n
           LIMIT (SELECT 2147483647)) AS c (oid),
          LATERAL (SELECT @members OFFSET 0) AS tree (members)
     LIMIT (SELECT 2147483647))
    UNION
    -- All that those are made of.
    SELECT unnest((
        SELECT array_agg(part)
        FROM (SELECT unnest(array_cat(
                  array_cat(ARRAY[t.typbasetype, t.typelem],
                            ARRAY(SELECT a.atttypid FROM pg_attribute a WHERE a.attrelid = t.typrelid)),
                  array_cat(ARRAY(SELECT g.rngsubtype FROM pg_range g
                                  WHERE t.oid = g.rngtypid OR t.oid = g.rngmultitypid),
                            @types_in(concat(t.typdefaultbin, @domain_check_trees)))))
              FROM pg_type t WHERE t.oid = ANY (ARRAY[used.type])) AS parts (part)))
    FROM (SELECT type FROM used WHERE type IS NOT NULL) used
),
-- The commonest built-in types too, so that a parameter's seldom needs a second question.
listed AS MATERIALIZED (
    SELECT array_cat(ARRAY(SELECT type FROM used),
                     '{16,17,20,21,23,25,114,700,701,869,1042,1043,1082,1083,1114,1184,1186,1700,2950,3802}'::oid[])
        AS types
)
SELECT -- each: pqbi_type
    t.oid AS oid,
    format('%s.%I', t.typnamespace::regnamespace, t.typname) AS name,
    CASE WHEN t.typinput::oid = 'pg_catalog.array_in'::regproc::oid THEN 'A' ELSE t.typtype END
        AS kind,
    t.typarray AS array_type,
    t.typbasetype AS base_type,
    t.typdelim AS delimiter,
    @has_cast_from_text(t.oid) AS has_cast_from_text,

    @calls_in(@domain_check_trees) AS checks,
    t.typtype <> 'd' OR @is_known_format(t.typdefaultbin, @domain_check_trees) AS is_known_format,
    t.xmin AS version,
    CASE WHEN t.typtype = 'd' THEN @domain_check_oids(t.oid) ELSE '' END AS check_versions,

    -- The same in every row: users' casts between any of these types, and the built-in ones.
    @calls(p.oid = ANY (ARRAY(
        SELECT s.castfunc FROM pg_cast s, listed
        WHERE s.oid >= @first_user_oid
          AND (s.castsource < @first_user_oid OR s.castsource = ANY (listed.types))
          AND (s.casttarget < @first_user_oid OR s.casttarget = ANY (listed.types))))) AS casts
FROM pg_type t
WHERE t.oid = ANY ((
    SELECT array_cat(types, ARRAY(SELECT e.typarray FROM pg_type e WHERE e.oid = ANY (types)))
    FROM listed)::oid[])

-- fragment: domain_check_trees
(SELECT string_agg(k.conbin::text, ';') FROM pg_constraint k WHERE k.contypid = t.oid)
