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
    ELSE query_to_xml(:guard_literal, false, false, '') IS NOT NULL
END

-- template: same_parse
AND :table = :oid AND ARRAY[:member_constants] IS NOT NULL
