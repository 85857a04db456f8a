/* The statements that merge give what they give one at a time. */
#include "twin.h"

#define TABLE(schema, cases) twin_table(schema, cases, COUNT_OF(cases))

/* Has the even keys up to 40. */
#define ITEMS                                                                                      \
    "CREATE TABLE t (id int PRIMARY KEY, v text, n int NOT NULL DEFAULT 7 CHECK (n < 1000));"      \
    "INSERT INTO t SELECT 2 * g, 'old' || g, g FROM generate_series(1, 20) g;"

SCENARIO(inserts)
{
    static const twin_case cases[] = {
        {.sql = "INSERT INTO my_values VALUES (DEFAULT, $1, $2)", .values = "SELECT g, g" FORTY},
        {.sql = "insert /* values ($9) */ into public.my_values as m (b, a, id) values -- )\n"
                "($q$ $1, ) $q$ || $1::int || E'\\'', $1 * 2, default) returning *, m.a AS values;",
         .values = "SELECT g" FORTY},
        {.sql = "INSERT INTO my_values DEFAULT VALUES RETURNING id, c", .values = "SELECT" FORTY},
        {.sql = "INSERT INTO my_values (a, b) VALUES ('5', NULL)", .values = "SELECT" FORTY},
        {.sql = "INSERT INTO my_values (id, c) OVERRIDING SYSTEM VALUE"
                " VALUES (nextval('my_values_id_seq'), $1) RETURNING id",
         .values = "SELECT -g" FORTY},
        {.sql = "INSERT INTO \"Odd \"\"one\" VALUES ($2, $1) RETURNING \"a b\"",
         .values = "SELECT g, g + 1" FORTY},
        {.sql = "INSERT INTO my_values (a) VALUES ($1)",
         .values = "SELECT (ARRAY[' 7', '+8', '007', '-2147483648', NULL])[g % 5 + 1]" FORTY},
        {.sql = "INSERT INTO my_values (a) VALUES ($1)",
         .values = "SELECT 2147483620::int8 + g" FORTY,
         .error = "27 22003"},
    };
    TABLE("CREATE TABLE my_values (id serial PRIMARY KEY, a int, b text,"
          " c int8 GENERATED ALWAYS AS IDENTITY, d int8 GENERATED ALWAYS AS (a + 1::int8) STORED);"
          "CREATE INDEX ON my_values (lower(b));"
          "CREATE TABLE \"Odd \"\"one\" (gone int, \"a b\" int, \"select\" int);"
          "ALTER TABLE \"Odd \"\"one\" DROP gone",
          cases);
}

SCENARIO(conflicts_skipped)
{
    static const twin_case cases[] = {
        {.sql = "INSERT INTO t VALUES ($1) ON CONFLICT DO NOTHING RETURNING id",
         .values = "SELECT g" FORTY},
        {.sql = "INSERT INTO t VALUES ($1, $2) ON CONFLICT (id) DO NOTHING",
         .values = "SELECT g % 7, g" FORTY},
        {.sql = "INSERT INTO t VALUES ($1) ON CONFLICT DO NOTHING RETURNING *",
         .values = "SELECT 2" FORTY},
        {.sql = "INSERT INTO tag (name) VALUES ($1) ON CONFLICT (lower(name)) DO NOTHING"
                " RETURNING id, name",
         .values = "SELECT chr(65 + g % 3 * 32 % 64 + g % 11)" FORTY},
    };
    TABLE(ITEMS "CREATE TABLE tag (id serial, name text); CREATE UNIQUE INDEX ON tag (lower(name))",
          cases);
}

SCENARIO(upserts)
{
    static const twin_case cases[] = {
        {.sql = "INSERT INTO t VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET v = excluded.v",
         .values = "SELECT g % 11, g" FORTY},
        {.sql = "INSERT INTO t VALUES ($1, $2) ON CONFLICT ON CONSTRAINT t_pkey"
                " DO UPDATE SET v = t.v || $2, n = t.n + $3 RETURNING *, xmax = 0",
         .values = "SELECT g * g % 23, g, g" FORTY},
        {.sql = "INSERT INTO t AS o VALUES ($1, 'x', $2) ON CONFLICT (id)"
                " DO UPDATE SET (v, n) = ($3, $2) WHERE o.n < $2",
         .values = "SELECT g % 13, g * 7 % 20, g" FORTY},
        {.sql = "INSERT INTO t VALUES ($1, 'x', $2) ON CONFLICT (id) DO UPDATE SET n = t.n + $2",
         .values = "SELECT g % 10, CASE g WHEN 15 THEN 995 WHEN 25 THEN -995 ELSE 5 END" FORTY,
         .error = "14 23514"},
        {.sql = "INSERT INTO tag (name, code) VALUES ($1, $2) ON CONFLICT (name)"
                " DO UPDATE SET code = $2 RETURNING id",
         .values = "SELECT CASE WHEN g % 9 = 0 THEN 1 ELSE g END, g" FORTY},
        {.sql = "INSERT INTO price VALUES ($1, $2) ON CONFLICT (k) DO UPDATE SET v = $2, a = $3",
         .values = "SELECT g % 20, 1.005 * g, ARRAY[g]" FORTY},
        {.sql = "INSERT INTO price VALUES ($1, $2) ON CONFLICT (k) DO UPDATE SET v = $2",
         .values = "SELECT CASE g WHEN 1 THEN 1.0 WHEN 2 THEN 1.00 ELSE g END, g" FORTY,
         .why = "attempt failed"},
    };
    TABLE(ITEMS "CREATE TABLE tag (id serial, name text UNIQUE, code int UNIQUE);"
                "CREATE TABLE price (k numeric PRIMARY KEY, v numeric(6, 2), a int[])",
          cases);
}

SCENARIO(counters)
{
    static const char add[] =
        "INSERT INTO w VALUES ($1, $2) ON CONFLICT (word) DO UPDATE SET n = excluded.n + w.n";
    static const twin_case cases[] = {
        {.sql = "INSERT INTO w VALUES ($1, 1) ON CONFLICT (word) DO UPDATE SET n = w.n + 1",
         .values = "SELECT g % 2" FORTY},
        {.sql = "INSERT INTO w VALUES ($1, 0) ON CONFLICT (word) DO UPDATE SET n = w.n + 1",
         .values = "SELECT g % 10" FORTY},
        {.sql = "INSERT INTO w VALUES ($1, 1) ON CONFLICT (word) DO UPDATE SET n = w.n + 1"
                " RETURNING n",
         .values = "SELECT g % 10" FORTY},
        {.sql = add, .values = "SELECT g % 3, g" FORTY},
        {.sql = add, .values = "SELECT nullif(g % 10, 0), g" FORTY},
        {.sql = add, .values = "SELECT g % 10, nullif(g, 17)" FORTY},
        {.sql = add, .values = "SELECT g % 2, 2000" FORTY, .error = "32 22003"},
        {.sql = add,
         .values = "SELECT g % 10, CASE WHEN g <= 20 THEN 20000 ELSE -20000 END" FORTY,
         .error = "10 22003"},
    };
    TABLE("CREATE TABLE w (word text UNIQUE, n int2); INSERT INTO w VALUES ('1', 5)", cases);
}

SCENARIO(lookups)
{
    static const twin_case cases[] = {
        {.sql = "SELECT * FROM t WHERE id = $1", .values = "SELECT nullif(g % 30, 4)" FORTY},
        {.sql = "SELECT id FROM t WHERE id = $1", .values = "SELECT -g" FORTY},
        {.sql = "SELECT FROM t WHERE id = $1", .values = "SELECT g" FORTY, .why = "can merge"},
        {.sql = "SELECT $1::int, $2::text, x.v, x.v, 'k', 1 AS from FROM ONLY public.t x"
                " WHERE x.n IS DISTINCT FROM 3 AND (id = $1)",
         .values = "SELECT g, g" FORTY},
        {.sql = "SELECT id, v FROM t WHERE n >= $1 ORDER BY v DESC LIMIT $2 OFFSET 1",
         .values = "SELECT g, g % 5" FORTY},
        {.sql = "SELECT count(*), max(v) FROM t WHERE id = ANY ($1)",
         .values = "SELECT ARRAY[g, g + 2, NULL]" FORTY},
        {.sql = "SELECT n FROM u WHERE id = $1",
         .values = "SELECT (ARRAY[k, upper(k), replace(k, 'a', 'b'), '{' || k || '}', NULL])"
                   "[g % 5 + 1]" FORTY ", concat('a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11') k"},
        {.sql = "SELECT 1 / (n - 9) FROM t WHERE id = $1",
         .values = "SELECT g" FORTY,
         .error = "17 22012"},
    };
    TABLE(ITEMS "CREATE TABLE u (id uuid PRIMARY KEY, n numeric(5, 1));"
                "INSERT INTO u VALUES ('a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', 1)",
          cases);
}

SCENARIO(updates)
{
    static const twin_case cases[] = {
        {.sql = "UPDATE t SET v = $2 WHERE id = $1", .values = "SELECT nullif(g, 2), g" FORTY},
        {.sql = "UPDATE t AS x SET n = n * 2 % 900 + $1, v = DEFAULT WHERE $2::int = x.id"
                " RETURNING *, v IS NULL",
         .values = "SELECT g, g * g % 26" FORTY},
        {.sql = "UPDATE t SET n = n + 1 WHERE id = $1 AND n = $2 RETURNING n",
         .values = "SELECT g % 10 * 2, g % 10 + g / 20" FORTY},
        {.sql = "UPDATE t SET v = 'x' WHERE n BETWEEN 3 AND 15 AND id = $1 AND (v <> $2 OR false)",
         .values = "SELECT g, 'old5'" FORTY},
        {.sql = "UPDATE pair SET n = n + $3 WHERE a = $1 AND b = $2 RETURNING n",
         .values = "SELECT g % 4, g % 3, g" FORTY},
        {.sql = "UPDATE pair SET n = n + $2 WHERE a = $1", .values = "SELECT g % 8, g" FORTY},
        {.sql = "UPDATE pair SET n = n * 2 + $2 WHERE k = $1", .values = "SELECT g % 9, g" FORTY},
        {.sql = "UPDATE pair SET n = n * 2 + $2 WHERE k = $1",
         .values = "SELECT CASE g WHEN 9 THEN 1.00 ELSE g END, g" FORTY,
         .why = "attempt failed"},
        {.sql = "UPDATE t SET n = n + $2 WHERE id = $1",
         .values = "SELECT CASE g WHEN 1 THEN '+2' WHEN 3 THEN '002' ELSE g::text END, g" FORTY,
         .why = "write keys plainly"},
        {.sql = "UPDATE t SET n = n + 1 WHERE id = $1", .values = "SELECT 2" FORTY},
    };
    TABLE(ITEMS "CREATE TABLE pair (a int8, b varchar(5), k numeric UNIQUE, n int,"
                " PRIMARY KEY (a, b));"
                "INSERT INTO pair SELECT g / 3, g % 3, g, 0 FROM generate_series(0, 11) g",
          cases);
}

SCENARIO(deletes)
{
    static const twin_case cases[] = {
        {.sql = "DELETE FROM t WHERE id = $1 RETURNING *", .values = "SELECT g % 9 + 10" FORTY},
        {.sql = "DELETE FROM t x WHERE id = $1 AND n < $2", .values = "SELECT 12, g" FORTY},
        {.sql = "DELETE FROM child WHERE parent = $1", .values = "SELECT g % 6" FORTY},
        {.sql = "DELETE FROM t WHERE id = $1",
         .values = "SELECT 41 - g" FORTY,
         .error = "36 23503"},
        {.sql = "INSERT INTO child VALUES ($1)", .values = "SELECT g % 20 * 2 + 2" FORTY},
        {.sql = "INSERT INTO child VALUES ($1)",
         .values = "SELECT g * 2" FORTY,
         .error = "20 23503"},
    };
    TABLE(ITEMS "CREATE TABLE child (parent int REFERENCES t); CREATE INDEX ON child (parent);"
                "INSERT INTO child VALUES (2), (2), (4)",
          cases);
}

SCENARIO(partitions)
{
    static const twin_case cases[] = {
        {.sql = "INSERT INTO p (id, side) VALUES ($1, $2) RETURNING s, tableoid",
         .values = "SELECT 100 + g, g % 2" FORTY},
        {.sql = "INSERT INTO p VALUES ($1, 0) ON CONFLICT DO NOTHING", .values = "SELECT g" FORTY},
        {.sql = "SELECT * FROM p WHERE id = $1", .values = "SELECT g" FORTY},
        {.sql = "UPDATE p SET side = 1 - side WHERE id = $1 RETURNING side",
         .values = "SELECT g % 12" FORTY},
        {.sql = "DELETE FROM p WHERE id = $1 RETURNING s", .values = "SELECT g" FORTY},
    };
    TABLE("CREATE TABLE p (id int, side int, s serial) PARTITION BY LIST (side);"
          "CREATE TABLE p0 PARTITION OF p FOR VALUES IN (0);"
          "CREATE TABLE p1 (s int NOT NULL, side int, id int);"
          "ALTER TABLE p ATTACH PARTITION p1 DEFAULT; CREATE INDEX ON p (id);"
          "CREATE UNIQUE INDEX ON p0 (s);"
          "INSERT INTO p SELECT g, g % 2 FROM generate_series(1, 20) g",
          cases);
}

/* Rounds would give the first statement for key 2 its time before the second for key 1. */
SCENARIO(defaults_read_the_clock_in_turn)
{
    static const char *const statements[] = {
        "UPDATE t SET at = DEFAULT, n = $2 WHERE k = $1",
        "INSERT INTO t VALUES ($1, $2) ON CONFLICT (k) DO UPDATE SET n = $2, at = excluded.at"};

    observe("CREATE TABLE t (k int PRIMARY KEY, n int, at timestamptz DEFAULT clock_timestamp());"
            "INSERT INTO t SELECT g" FORTY);
    test_session s = test_open(PQB_MERGE);
    for (size_t i = 0; i < COUNT_OF(statements); i++) {
        pqb_batch_clear(s.batch);
        add_rows(&s, statements[i], "SELECT greatest(g - 1, 1), g" FORTY);
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        check_merged(s.batch, NULL);
        CHECK_SEEN("SELECT count(*) FROM t a, t b WHERE a.n < b.n AND a.at > b.at", "0");
    }
    test_close(&s);
}
