/*
 * Pins the SQL for Citus, and runs it on a stock server whose catalog says that Citus manages the
 * tables. Citus takes few of the ways to write one thing, so run t/citus.t after any change here.
 */
#include "twin.h"

static const char schema[] =
    "CREATE TABLE item (id int PRIMARY KEY, n int); CREATE TABLE kind (id int PRIMARY KEY, n int);"
    "CREATE TABLE line (tenant int, id serial, n int, PRIMARY KEY (tenant, id));"
    "INSERT INTO item SELECT g, g" FORTY "; INSERT INTO kind TABLE item;"
    "INSERT INTO line (tenant, n) SELECT g % 2, g" FORTY "; SET allow_system_table_mods = on;"
    "CREATE TABLE pg_catalog.pg_dist_shard (logicalrelid regclass);"
    "CREATE TABLE pg_catalog.pg_dist_partition (logicalrelid regclass, partmethod \"char\","
    " partkey text); INSERT INTO pg_dist_partition VALUES ('item', 'h', '{VAR :varattno 1 }'),"
    " ('line', 'h', '{VAR :varattno 1 }'), ('kind', 'n', NULL);"
    "INSERT INTO pg_dist_shard SELECT logicalrelid FROM pg_dist_partition";

#define TWO " FROM generate_series(1, 2) g"

static const struct {
    const char *sql;
    const char *values;
    const char *merged;
} forms[] = {
    {"INSERT INTO line (tenant, n) VALUES ($1, $2)", "SELECT g, g" TWO,
     "INSERT INTO line (tenant, n) SELECT (pqb:run.pqb:1), (pqb:run.pqb:2) FROM (SELECT unnest($1) "
     "AS pqb:1, unnest($2) AS pqb:2) pqb:run"},
    {"INSERT INTO line (tenant) VALUES ($1) RETURNING id", "SELECT 7" TWO,
     "WITH pqb:stored (c0, k0, drawn) AS (INSERT INTO line (tenant) VALUES ($3),($4) RETURNING id, "
     "line.tenant, line.id) SELECT found.c0 AS id, "
     "int4in(textout(COALESCE(textin(int4out(given.pqb:n)), 'pqbatch: cannot merge, since a row "
     "matches no one statement'))) AS pqb:n FROM (SELECT *, concat(concat(ROW((k0))), row_number() "
     "OVER (PARTITION BY concat(ROW((k0))) COLLATE C ORDER BY drawn)) AS tag FROM pqb:stored) "
     "found LEFT JOIN (SELECT pqb:n, concat(concat(ROW(((pqb:run.pqb:1)))), row_number() OVER "
     "(PARTITION BY concat(ROW(((pqb:run.pqb:1)))) COLLATE C ORDER BY pqb:n)) AS tag FROM (SELECT "
     "unnest($1) AS pqb:1, unnest($2) AS pqb:n) pqb:run) given ON found.tag COLLATE C OPERATOR(=) "
     "given.tag"},
    {"INSERT INTO item VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET n = $2", "SELECT g, 9" TWO,
     "INSERT INTO item VALUES ($1, $2),($3, $4) ON CONFLICT (id) DO UPDATE SET n = (excluded.n)"},
    {"INSERT INTO item VALUES ($1) ON CONFLICT DO NOTHING", "SELECT 39 + g" TWO,
     "WITH pqb:stored (k0) AS (INSERT INTO item VALUES ($3),($4) ON CONFLICT DO NOTHING RETURNING "
     "item.id) SELECT int4in(textout(COALESCE(textin(int4out(given.pqb:n)), 'pqbatch: cannot "
     "merge, since a row matches no one statement'))) AS pqb:n FROM (SELECT *, "
     "concat(concat(ROW((k0))), 1) AS tag FROM pqb:stored) found LEFT JOIN (SELECT pqb:n, "
     "concat(concat(ROW(((pqb:run.pqb:1)))), count(*) OVER (PARTITION BY "
     "concat(ROW(((pqb:run.pqb:1)))) COLLATE C)) AS tag FROM (SELECT unnest($1) AS pqb:1, "
     "unnest($2) AS pqb:n) pqb:run) given ON found.tag COLLATE C OPERATOR(=) given.tag"},
    {"SELECT n FROM item WHERE id = $1", "SELECT g" TWO,
     "SELECT found.c0 AS n, pqb:run.pqb:n FROM (SELECT n, item.id FROM item WHERE (id = (item.id)"
     ") AND item.id OPERATOR(=) ANY (COALESCE((SELECT $1))) OFFSET 0) found (c0, k), (SELECT "
     "unnest($1) AS pqb:1, unnest($2) AS pqb:n) pqb:run WHERE found.k OPERATOR(=) (pqb:run.pqb:1)"},
    {"SELECT n FROM item WHERE id = $1 AND n > $2", "SELECT g, g" TWO,
     "SELECT n, pqb:run.pqb:n FROM item, (SELECT unnest($1) AS pqb:1, unnest($2) AS pqb:2, "
     "unnest($3) AS pqb:n) pqb:run WHERE (id = (pqb:run.pqb:1) AND n > (pqb:run.pqb:2)) AND "
     "item.id OPERATOR(=) ANY ($1)"},
    {"SELECT n FROM line WHERE tenant = $1 AND id = $2", "SELECT g % 2, g" TWO,
     "SELECT pqb:found.c0 AS n, pqb:run.pqb:n FROM (SELECT unnest((SELECT $1)) AS pqb:1, "
     "unnest((SELECT $2)) AS pqb:2, unnest((SELECT $3)) AS pqb:n LIMIT (SELECT 2147483647)) "
     "pqb:run, LATERAL (SELECT * FROM (SELECT n FROM line WHERE tenant = ($1[1]) AND id = "
     "(pqb:run.pqb:2)) pqb:one OFFSET 0) pqb:found (c0)"},
    {"UPDATE item SET n = $2 WHERE id = $1", "SELECT g, g" TWO,
     "UPDATE item SET n = (pqb:run.pqb:2) FROM (SELECT unnest($1) AS pqb:1, unnest($2) AS pqb:2, "
     "unnest($3) AS pqb:n) pqb:run WHERE (id = (pqb:run.pqb:1)) AND item.id OPERATOR(=) ANY ($1) "
     "RETURNING pqb:run.pqb:n AS pqb:n"},
    {"UPDATE line SET n = $1 WHERE tenant = $1 AND id = $2", "SELECT g % 2, g" TWO,
     "UPDATE line SET n = ($1[1]) FROM (SELECT unnest((SELECT $1)) AS pqb:1, unnest((SELECT $2)) "
     "AS pqb:2, unnest((SELECT $3)) AS pqb:n LIMIT (SELECT 2147483647)) pqb:run WHERE (tenant = "
     "($1[1]) AND id = (pqb:run.pqb:2)) RETURNING pqb:run.pqb:n AS pqb:n"},
    {"DELETE FROM kind WHERE id = $1 RETURNING n", "SELECT g" TWO,
     "DELETE FROM kind USING (SELECT unnest((SELECT $1)) AS pqb:1, unnest((SELECT $2)) AS pqb:n "
     "LIMIT (SELECT 2147483647)) pqb:run WHERE (id = (pqb:run.pqb:1)) RETURNING n, pqb:run.pqb:n "
     "AS pqb:n"},
};

/* A pattern for a statement around the rounds, and a part that it must have. */
static const char *const around[][2] = {
    {"sequential[^,]*, true[)][)]",
     "set_config('citus.multi_shard_modify_mode', 'sequential', true)"},
    {"sequential.*propagate", "set_config('citus.enable_deadlock_prevention', 'off', true)"},
    {"sequential.*propagate", "set_config('citus.propagate_set_commands', 'local', true)"},
    {"^SET LOCAL.*=", "SET LOCAL lock_timeout = '1ms'"},
    {"^SET LOCAL.*TO", "SET LOCAL lock_timeout TO DEFAULT"},
};

/* Less the comment at its end, quotes around names, and the schema of built-in ones. */
static const char *last_prepared(PGconn *pg, const char *pattern)
{
    return test_query(pg, test_format("SELECT regexp_replace(statement, '\n--.*|\"|pg_catalog[.]|"
                                      " (?= )', '', 'g') FROM pg_prepared_statements"
                                      " WHERE statement ~ '%s' ORDER BY prepare_time DESC LIMIT 1",
                                      pattern));
}

SCENARIO(the_forms_for_citus)
{
    observe(schema);
    test_session s = test_open(PQB_MERGE);
    CHECK_OK(pqb_set_option(s.conn, PQB_OPT_MERGE_LEAST, 2));
    test_query(s.pg, "SET citus.multi_shard_modify_mode = parallel;"
                     "SET citus.enable_deadlock_prevention = on;"
                     "SET citus.propagate_set_commands = none");
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        for (twin_format format = TWIN_TEXT; format <= TWIN_BINARY_RESULTS; format++)
            twin_run(&s, &(twin_case){.sql = forms[i].sql, .values = forms[i].values}, format);
        CHECK_STR(last_prepared(s.pg, "-- [0-9a-f]{16}"), forms[i].merged);
    }
    for (size_t i = 0; i < COUNT_OF(around); i++)
        CHECK_CONTAINS(last_prepared(s.pg, around[i][0]), around[i][1]);

    test_query(s.pg, "BEGIN");
    pqb_batch_clear(s.batch);
    add_rows(&s, "DELETE FROM item WHERE id = $1", "SELECT g" FORTY);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    check_merged(s.batch, NULL);
    CHECK_STR(test_query(s.pg, "SELECT current_setting(unnest('{citus.multi_shard_modify_mode,"
                               "citus.enable_deadlock_prevention,citus.propagate_set_commands,"
                               "lock_timeout}'::text[]))"),
              "parallel,on,none,0");
    test_query(s.pg, "ROLLBACK");
    observe("DROP TABLE pg_dist_partition, pg_dist_shard");
    test_close(&s);
}
