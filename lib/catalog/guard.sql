-- The guard, and the conditions from which guard.c puts it together.

-- template: guard
-- One column of the guard, for one table: 0 or an error. See pqbi_write_guard.
-- SQL has no RAISE, but the error for text that is not a number quotes that text.
int4in(textout(COALESCE((
    SELECT CASE
        WHEN (@definition_with(attributes.versions) = :definition :conditions) IS NOT TRUE THEN NULL
        WHEN @fresh_snapshots THEN '0'
        WHEN c.xmax = '0' AND attributes.current AND :changes_show THEN '0'
        -- The parser reads 'now', and parses again when a table that a constant names changes. So
        -- if 'now' is from an earlier transaction, none of the members has changed since then.
        WHEN 'now'::timestamptz <> now() AND ARRAY[:member_constants] IS NOT NULL THEN '0'
        ELSE :snapshot_too_old
    END
    -- A row whose xmax is set may have a newer version that the snapshot hides.
    FROM pg_class c,
         LATERAL (SELECT @versions_by(attnum), bool_and(xmax = '0')
                  FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0) AS attributes (versions, current)
    WHERE c.oid = (SELECT :table)
), :table_changed)))

-- template: guard_of_no_table
int4in(textout(CASE WHEN true :conditions THEN '0' ELSE :table_changed END))

-- Conditions on the table.

-- template: same_members
@members = :tables

-- template: not_distributed
@distribution IS NULL

-- template: same_distribution
@distribution = concat(:method::int4, ' ', :column::int4)

-- template: no_triggers
NOT c.relhastriggers

-- template: same_triggers
@trigger_versions(ANY (:tables)) = :triggers

-- template: no_checks
c.relchecks = 0

-- template: same_checks
(SELECT @list_of(oid) FROM pg_constraint WHERE contype = 'c' AND conrelid = ANY (:tables)) = :checks

-- template: same_indexes
(SELECT @list_of(indexrelid) FROM pg_index WHERE indrelid = ANY (:tables)) = :indexes

-- template: may_insert
has_column_privilege(c.oid, :column::int2, 'INSERT')

-- template: same_queries
@query_versions = :queries

-- template: spares_role
NOT row_security_active(:oid::oid)

-- Conditions on the rest of what the statement uses.

-- template: no_such_table
to_regclass(:name_literal) IS NULL

-- template: same_cascade
@trigger_versions(ANY (:tables)) = :triggers
AND NOT EXISTS (SELECT FROM pg_class r WHERE r.oid = ANY (:tables) AND r.relhasrules)

-- template: same_replica
(@is_replica) = :setting

-- template: is_vouched_for
@is_vouched_for(:oid)

-- template: still_harmless
-- For any of a user's functions, among which one was vouched for.
(@is_harmless(:oid) OR (SELECT provolatile <> 'v' FROM pg_proc WHERE oid = :oid))

-- template: same_session
@session = :session

-- template: same_array_nulls
current_setting('array_nulls') = :setting

-- template: rises
-- A column of its own. A sequence that has been drawn from cannot change, but the snapshot may be older.
int4in(textout(COALESCE((SELECT '0' FROM pg_sequence
                         WHERE seqrelid = :oid AND seqincrement > 0 AND NOT seqcycle AND xmax = '0'),
                        'pqbatch: cannot merge, since its sequence may not rise')))

-- template: no_citus
NOT @has_citus

-- template: same_function
-- Above READ COMMITTED, only its xmax shows that it was replaced behind the snapshot. An xmax that is
-- older than the snapshot, on a row that it sees, was rolled back.
(SELECT xmin FROM pg_proc
 WHERE oid = :oid AND (xmax = '0' OR @fresh_snapshots
                       OR age(xmax) > age(xid(pg_snapshot_xmin(pg_current_snapshot()))))) = :version

-- template: same_namesakes
@namesakes(:name_literal) = :list

-- template: same_operators_and_casts
@made_by_users(pg_operator) = :operators AND @made_by_users(pg_cast) = :casts

-- template: same_domain
(SELECT xmin FROM pg_type WHERE oid = :oid) = :version

-- template: same_domain_checks
@domain_check_oids(:oid) = :list

-- template: no_cast_from_text
NOT @has_cast_from_text(:oid)

-- template: quick_guard
-- The quick guard stands in for the guard, and reads none of the tables' rows in the catalog. The
-- server parses a prepared statement again whenever a table that it names is changed in any way. So
-- if the guard has passed since the quick guard was last parsed, what it found of the tables holds.
--
-- A stamp is the time of that parse. The quick guard's one value is its stamp, or NULL if it was
-- parsed in this transaction, in which it could be parsed again with the same time. Given a stamp
-- that is no longer its own, it runs the guard, so that a mere ANALYZE fails no chunk.
--
-- $1 is a stamp, or NULL to do no more than ask for one.
-- The parser reads 'now', and parses again when a table that a constant names changes.
-- query_to_xml is how plain SQL runs a query only if it must: the server opens the tables of a
-- subquery even if it never reads them. A result with no columns needs no XML library.
SELECT CASE WHEN 'now'::timestamptz <> now() THEN 'now'::timestamptz END AS stamp
WHERE CASE
    WHEN $1::timestamptz IS NULL THEN true
    WHEN 'now'::timestamptz = $1 :conditions THEN true
    -- A row IS NOT NULL only once all of its columns have been worked out.
    ELSE query_to_xml($pqb$ SELECT FROM (:guard) guard WHERE guard IS NOT NULL $pqb$, false, false, '') IS NOT NULL
END

-- template: same_parse
AND :table = :oid AND ARRAY[:member_constants] IS NOT NULL
