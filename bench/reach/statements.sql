-- Fills the table reach.statement with four statements for each table that has a primary key, and
-- with a query that gives values for two of each.
CREATE SCHEMA reach;

CREATE VIEW reach.field AS
SELECT c.oid::regclass AS tab, a.attnum, quote_ident(a.attname) AS name,
       a.attnum = ANY (k.conkey) AS is_key,
       a.attidentity <> '' OR (a.atthasdef AND a.attnum = ANY (k.conkey)) AS is_made,
       CASE WHEN t.typcategory IN ('N', 'S') OR t.typname IN ('bytea', 'json', 'jsonb') THEN 'n'
            WHEN t.typcategory = 'B' THEN 'true'
            WHEN t.typcategory = 'D' THEN 'now()'
            WHEN t.typcategory = 'I' THEN '''10.0.0.'' || n'
            WHEN t.typname = 'uuid' THEN 'md5(n::text)::uuid'
            ELSE 'NULL' END AS value
FROM pg_class c
JOIN pg_constraint k ON k.conrelid = c.oid AND k.contype = 'p'
JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
JOIN pg_type t ON t.oid = a.atttypid
WHERE c.relnamespace <> 'pg_catalog'::regnamespace AND NOT c.relispartition AND a.attgenerated = '';

CREATE TABLE reach.statement AS
WITH kind (place, kind) AS (
    VALUES (1, 'insert'), (2, 'update'), (3, 'full-row update'), (4, 'delete')
), used AS (
    SELECT kind.*, f.*, '$' || row_number() OVER (PARTITION BY place, tab ORDER BY attnum) AS parameter
    FROM kind, reach.field f
    WHERE CASE kind
        WHEN 'insert' THEN NOT is_made
        -- An update changes the table's last column outside the key.
        WHEN 'update' THEN is_key OR attnum = (SELECT max(attnum) FROM reach.field g
                                               WHERE g.tab = f.tab AND NOT is_key AND NOT is_made)
        WHEN 'full-row update' THEN is_key OR NOT is_made
        ELSE is_key END
), clauses AS (
    SELECT place, kind, tab,
           string_agg(name, ', ' ORDER BY attnum) AS names,
           string_agg(parameter, ', ' ORDER BY attnum) AS parameters,
           string_agg(name || ' = ' || parameter, ', ') FILTER (WHERE NOT is_key) AS assignments,
           string_agg(name || ' = ' || parameter, ' AND ') FILTER (WHERE is_key) AS condition,
           'SELECT ' || string_agg(value, ', ' ORDER BY attnum) || ' FROM generate_series(8, 9) n' AS values
    FROM used GROUP BY place, kind, tab
)
SELECT place, kind, values,
       CASE kind WHEN 'insert' THEN format('INSERT INTO %s (%s) VALUES (%s)', tab, names, parameters)
                 WHEN 'delete' THEN format('DELETE FROM %s WHERE %s', tab, condition)
                 ELSE format('UPDATE %s SET %s WHERE %s', tab, assignments, condition) END AS sql
FROM clauses WHERE kind NOT LIKE '%update' OR assignments IS NOT NULL;
