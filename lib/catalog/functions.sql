-- question: functions
-- A row for each name in $1 or $2, with all that it may call.
--   $1 the names of functions and the signs of operators   $2 fields   $3 the statement's tables
-- The search path is ignored, so the answer covers whatever these names may resolve to.
SELECT -- each: pqbi_named_calls
    n AS name,
    @calls(p.oid = ANY (array_cat(
        ARRAY(SELECT f.oid FROM pg_proc f
              WHERE f.proname = n::name
                -- A field that is a column of one table may yet be a function of another's row.
                AND (n = ANY (@list($1)) OR n::name <> ALL (columns.names)
                     OR (f.prokind = 'f' AND (SELECT t.typtype = ANY ('{c,d,p}') FROM pg_type t
                                              WHERE t.oid = f.proargtypes[0])))),
        ARRAY(SELECT o.oprcode::oid FROM pg_operator o
              WHERE o.oprname = n::name AND o.oid >= @first_user_oid)))) AS calls,
    CASE WHEN n = ANY (@list($1)) AND EXISTS (SELECT FROM pg_proc f WHERE f.proname = n::name)
         THEN quote_literal(n) ELSE '' END AS name_literal,
    @namesakes(n::name) AS namesake_versions
FROM (SELECT ARRAY(SELECT a.attname FROM pg_attribute a
                   WHERE a.attrelid = ANY (ARRAY(SELECT @find(t) FROM unnest(@list($3)) t)))
      OFFSET 0) AS columns (names),
     -- The limit lowers the estimated cost, which could otherwise have the query compiled.
     (SELECT unnest((SELECT array_cat(@list($1), @list($2)))) LIMIT (SELECT 2147483647)) AS names (n)
