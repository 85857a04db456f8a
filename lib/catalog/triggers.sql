-- question: triggers
-- A row for each trigger of the table or of its partitions, which may share one.
SELECT -- each: pqbi_trigger
    g.tgtype AS type,
    -- A partition numbers its columns by itself, so b is the column of that name in the table.
    array_to_string(ARRAY(
        SELECT b.attnum FROM pg_attribute a, pg_attribute b
        WHERE a.attrelid = g.tgrelid AND a.attnum = ANY (g.tgattr)
          AND b.attrelid = c.oid AND b.attname = a.attname), ' ') AS columns,
    g.tginitdeferred AS is_deferred,
    g.tgqual IS NOT NULL AS has_condition,
    g.tgenabled = 'A' OR (g.tgenabled = 'R') = (@is_replica) AS is_enabled,
    -- A partition's copy of a trigger has no comment of its own.
    COALESCE((SELECT min(v.oid) FROM pg_trigger v
              WHERE v.tgrelid = ANY (array_prepend(g.tgrelid, ARRAY(
                        SELECT relid::oid FROM pg_partition_ancestors(g.tgrelid::regclass)
                        WHERE g.tgparentid <> '0')))
                AND v.tgname = g.tgname AND v.tgfoid = g.tgfoid AND @is_vouched_for(v.oid)), '0')
        AS voucher,
    p.oid AS function,
    @is_harmless(p.oid) AS is_harmless,
    p.version AS version,
    p.prosecdef OR p.proconfig IS NOT NULL AS has_own_path,
    -- The trigger functions that come with PostgreSQL are given a source that does as much.
    CASE WHEN (SELECT l.lanname FROM pg_language l WHERE l.oid = p.prolang) = 'plpgsql' THEN p.prosrc
         WHEN p.prolang <> ALL ('{12,13}') THEN ''
         WHEN p.prosrc = 'suppress_redundant_updates_trigger'
             THEN 'BEGIN IF NEW *= OLD THEN RETURN NULL; END IF; RETURN NEW; END'
         WHEN p.prosrc ~ '^(moddatetime|tsvector_update_trigger_by(id|column))$'
              AND @first_argument ~ '^[A-Za-z0-9_]+$'
             THEN format('BEGIN NEW.%I := %s; RETURN NEW; END', @first_argument,
                         CASE WHEN p.prosrc = 'moddatetime' THEN 'CURRENT_TIMESTAMP' ELSE 'NULL' END)
         ELSE '' END AS text
FROM @table_and_members, pg_trigger g,
     LATERAL (SELECT p.oid, int8in(xidout(p.xmin)) AS version, p.prosecdef, p.proconfig, p.prolang, p.prosrc
              FROM pg_proc p WHERE p.oid = g.tgfoid OFFSET 0) p
WHERE g.tgrelid = ANY (tree.members) AND g.tgenabled <> 'D' AND NOT @is_constraint_machinery
GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11

-- fragment: first_argument
split_part(encode(g.tgargs, 'escape'), concat(chr(92), '000'), 1)
