-- template: quick_guard
-- See quick_guard.h. $1 is a stamp, or NULL to do no more than ask for one.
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
:table = :oid AND ARRAY[:member_constants] IS NOT NULL
