-- What table.sql and columns.sql ask for lib/speed/regroup, which puts statements in another order.

-- fragment: of_foreign_keys(item)
-- A list of an item of each foreign key k from or to a member. The item may be NULL.
array_to_string(ARRAY(SELECT :item FROM pg_constraint k
                      WHERE k.oid = ANY (triggers.constraints) AND k.contype = 'f' GROUP BY 1), ' ')

-- fragment: parents
@of_foreign_keys(CASE WHEN k.conrelid = ANY (tree.members) THEN @root_of(k.confrelid) END)

-- fragment: referring_columns
@of_foreign_keys(unnest(CASE WHEN k.conrelid = c.oid THEN k.conkey END))

-- fragment: referred_columns
@of_foreign_keys(unnest(CASE WHEN k.confrelid = c.oid THEN k.confkey END))

-- fragment: has_odd_uniqueness
EXISTS (SELECT FROM pg_index i
        WHERE i.indrelid = ANY (tree.members) AND (i.indisunique OR i.indisexclusion)
          AND (i.indisexclusion OR NOT i.indisvalid OR COALESCE(i.indexprs, i.indpred) IS NOT NULL
               OR (i.indrelid <> c.oid
                   AND NOT (SELECT x.relispartition FROM pg_class x WHERE x.oid = i.indexrelid))
               OR @first_user_oid <= ANY (i.indclass)
               OR (SELECT bool_or(NOT l.collisdeterministic) FROM pg_collation l
                   WHERE l.oid = ANY (i.indcollation))))

-- fragment: default_sequence
-- For column a. The numbers that are no sequence's oid are PQBI_NO_SEQUENCE and PQBI_ANY_SEQUENCE.
COALESCE(CASE
    WHEN a.attidentity <> '' THEN
        (SELECT max(e.objid) FROM pg_depend e
         WHERE e.refclassid = 'pg_catalog.pg_class'::regclass::oid AND e.refobjid = c.oid
           AND e.refobjsubid = a.attnum AND e.classid = e.refclassid AND e.deptype = 'i'
         HAVING count(*) = 1)
    ELSE
        (SELECT CASE
            WHEN NOT starts_with(d.adbin::text, '{FUNCEXPR ') THEN NULL
            WHEN pg_get_expr(d.adbin, c.oid) ~ '^nextval[(]''[^'']*''::regclass[)]$' THEN
                (SELECT max(e.refobjid) FROM pg_depend e
                 WHERE e.classid = d.tableoid AND e.objid = d.oid AND e.refobjid <> c.oid
                 HAVING count(*) = 1)
            WHEN pg_get_expr(d.adbin, c.oid)
                 ~ '^([a-z_]+[.])?(gen_random_uuid|uuidv4|uuid_generate_v4)[(][)]$' THEN '0'
         END FROM pg_attrdef d WHERE d.adrelid = c.oid AND d.adnum = a.attnum)
END, '1')
