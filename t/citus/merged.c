/* What merges on Citus, compared with the same statements one at a time; and what the guard sees.
 */
#include "../merge/twin.h"

static const char *const conversions[] = {
    "SELECT create_distributed_table('item', 'id')",
    "SELECT create_reference_table('item')",
    "SELECT citus_add_local_table_to_metadata('item')",
};

/* Each returns its key. */
static const char *const statements[] = {
    "INSERT INTO item VALUES ($1) RETURNING id",
    "INSERT INTO item VALUES ($1) ON CONFLICT DO NOTHING RETURNING id",
    "INSERT INTO item VALUES ($1) ON CONFLICT (id) DO UPDATE SET n = 1 RETURNING id",
    "SELECT id FROM item WHERE id = $1",
    "UPDATE item SET n = n + 1 WHERE id = $1 RETURNING id",
    "DELETE FROM item WHERE id = $1 RETURNING id",
};
enum { INSERTS = 3, RUN = 30 };

static void create_table(void)
{
    observe("SET client_min_messages = warning; DROP TABLE IF EXISTS item, other;"
            "CREATE TABLE item (id int PRIMARY KEY, n int DEFAULT 0);"
            "INSERT INTO item SELECT generate_series(1, 60)");
}

static int key_of(size_t statement, int first, int i)
{
    return (statement < INSERTS ? 100 : 0) + first + i * 7 % RUN;
}

static void check_own_rows(test_session *s, size_t statement, int first)
{
    pqb_batch_clear(s->batch);
    for (int i = 0; i < RUN; i++)
        pqb_add(s->batch, statements[statement], pqb_int(key_of(statement, first, i)));
    CHECK_RUN(s->conn, s->batch, PQB_OK);
    for (int i = 0; i < RUN; i++) {
        CHECK_INT(pqb_affected(s->batch, (size_t)i), 1);
        CHECK_STR(PQgetvalue(pqb_result(s->batch, (size_t)i), 0, 0),
                  test_format("%d", key_of(statement, first, i)));
    }
}

static void check_row_count(size_t statement)
{
    const bool deletes = statement == COUNT_OF(statements) - 1;
    CHECK_SEEN("SELECT count(*) FROM item", statement < INSERTS ? "120" : deletes ? "0" : "60");
}

static void check_conversions(bool merges_first)
{
    test_watchdog(300);
    for (size_t i = 0; i < COUNT_OF(conversions) * COUNT_OF(statements); i++) {
        const char *const conversion = conversions[i / COUNT_OF(statements)];
        const size_t statement = i % COUNT_OF(statements);

        test_context("%s; %s", conversion, statements[statement]);
        create_table();
        if (!merges_first)
            observe(conversion);
        test_session s = test_open(PQB_MERGE);
        check_own_rows(&s, statement, 1);
        check_merged(s.batch, NULL);
        if (merges_first)
            observe(conversion);
        check_own_rows(&s, statement, RUN + 1);
        check_merged(s.batch, merges_first ? "attempt failed" : NULL);
        check_row_count(statement);
        test_close(&s);
    }
}

SCENARIO(managed_tables_merge)
{
    check_conversions(false);
}

SCENARIO(the_guard_sees_a_table_become_managed)
{
    check_conversions(true);
}

/* The table has triggers already, so Citus changes none of the rows that the snapshot sees. */
SCENARIO(a_table_is_distributed_behind_the_snapshot)
{
    for (size_t statement = 0; statement < COUNT_OF(statements); statement++) {
        test_context("%s", statements[statement]);
        create_table();
        observe("CREATE TABLE other (id int REFERENCES item); DROP TABLE other");
        test_session s = test_open(PQB_MERGE);
        check_own_rows(&s, statement, 1);
        check_merged(s.batch, NULL);
        test_query(s.pg, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
        observe(conversions[0]);
        check_own_rows(&s, statement, RUN + 1);
        check_merged(s.batch, "attempt failed");
        test_query(s.pg, "COMMIT");
        check_row_count(statement);
        test_close(&s);
    }
}

/* A position that is out of range would end the connection before the guard could fail. */
SCENARIO(an_earlier_insert_has_left_a_position)
{
    enum { SKIPPING = 1 };

    create_table();
    observe("CREATE TABLE other (id int PRIMARY KEY)");
    test_session s = test_open(PQB_MERGE);
    check_own_rows(&s, SKIPPING, 1);
    observe(conversions[0]);
    test_query(s.pg, "BEGIN");
    pqb_batch_clear(s.batch);
    add_rows(&s, "INSERT INTO other VALUES ($1) ON CONFLICT DO NOTHING", "SELECT g" FORTY);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    check_merged(s.batch, NULL);
    check_own_rows(&s, SKIPPING, RUN + 1);
    test_query(s.pg, "COMMIT");
    check_row_count(SKIPPING);
    test_close(&s);
}

SCENARIO(the_guard_sees_another_distribution)
{
    static const char *const changes[][2] = {
        {"create_distributed_table('item', 'id')", "undistribute_table('item')"},
        {"create_distributed_table('item', 'id')", "alter_distributed_table('item', 'n')"},
        {"citus_add_local_table_to_metadata('item')", "create_distributed_table('item', 'id')"},
    };
    static const twin_case before[] = {
        {"INSERT INTO item VALUES ($1, $2) RETURNING id", "SELECT g, g" FORTY, NULL, NULL},
        {"SELECT n FROM item WHERE id = $1", "SELECT g" FORTY, NULL, NULL}};

    for (size_t i = 0; i < COUNT_OF(changes) * COUNT_OF(before); i++) {
        twin_case test = before[i % COUNT_OF(before)];
        observe(test_format("SET client_min_messages = warning; DROP TABLE IF EXISTS item;"
                            "CREATE TABLE item (id int, n int); SELECT %s;"
                            "INSERT INTO item SELECT g, g" FORTY,
                            changes[i / COUNT_OF(before)][0]));
        test_session s = test_open(PQB_MERGE);
        twin_run(&s, &test, TWIN_TEXT);
        observe(test_format("SELECT %s", changes[i / COUNT_OF(before)][1]));
        test.why = "attempt failed";
        twin_run(&s, &test, TWIN_TEXT);
        test_close(&s);
    }
}

/* ---- Forms ---- */

static const char schema[] =
    "CREATE TABLE kind (id int PRIMARY KEY, name text UNIQUE, n int);"
    "CREATE TABLE item (id bigint PRIMARY KEY, n int CHECK (n < 5000), note text);"
    "CREATE TABLE word (w varchar(4) PRIMARY KEY, n int, tags text[]);"
    "CREATE TABLE line (tenant int, id bigint GENERATED BY DEFAULT AS IDENTITY, n int, j jsonb,"
    "                   PRIMARY KEY (tenant, id));"
    "CREATE TABLE event (id bigserial PRIMARY KEY, j jsonb);"
    "CREATE TABLE price (p numeric PRIMARY KEY);"
    "CREATE TABLE reading (sensor int, at date, n int, PRIMARY KEY (sensor, at))"
    "    PARTITION BY RANGE (at);"
    "CREATE TABLE reading_1 PARTITION OF reading DEFAULT;"
    "SELECT create_reference_table('kind'), create_distributed_table('item', 'id'),"
    "  create_distributed_table('word', 'w'), create_distributed_table('line', 'tenant'),"
    "  create_distributed_table('event', 'id'), create_distributed_table('price', 'p'),"
    "  create_distributed_table('reading', 'sensor');"
    "INSERT INTO kind SELECT g, g, g" FORTY "; INSERT INTO item SELECT 2 * g, g" FORTY ";"
    "INSERT INTO word SELECT 2 * g, g" FORTY "; INSERT INTO line (tenant, n) SELECT g % 3, g" FORTY;

#define KEYS "SELECT g * 7 % 41" FORTY
#define PAIRS "SELECT g * 7 % 41, g" FORTY
#define REPEATS "SELECT g * 7 % 17, g" FORTY
#define NEW_PAIRS "SELECT 100 + g * 7 % 41, g" FORTY
#define TENANTS "SELECT g % 3, g * 7 % 23" FORTY
#define CASE(sql_, ...)                                                                            \
    {                                                                                              \
        .sql = sql_, .values = __VA_ARGS__                                                         \
    }

/* The cases build on each other. */
static void check_cases(const twin_case *cases, size_t count)
{
    for (twin_format format = TWIN_TEXT; format <= TWIN_BINARY_RESULTS; format++) {
        observe("SET client_min_messages = warning; DROP SCHEMA pqbatch_test CASCADE;"
                "CREATE SCHEMA pqbatch_test");
        observe(schema);
        test_session s = test_open(PQB_MERGE);
        for (size_t i = 0; i < count; i++)
            twin_run(&s, &cases[i], format);
        test_close(&s);
    }
}

SCENARIO(inserts)
{
    static const twin_case cases[] = {
        CASE("INSERT INTO item VALUES ($1, $2)", NEW_PAIRS),
        CASE("INSERT INTO item VALUES ($1, $2)", PAIRS, .error = "1 23505"),
        CASE("INSERT INTO item VALUES ($1 + 100, $2, DEFAULT) RETURNING *", NEW_PAIRS),
        CASE("INSERT INTO item VALUES ($1 + 200, $2 + 1) RETURNING *", NEW_PAIRS, "could not be"),
        CASE("INSERT INTO kind (id, n) VALUES ($1, $2)", NEW_PAIRS),
        CASE("INSERT INTO line (tenant, n) VALUES ($1, $2)", TENANTS),
        CASE("INSERT INTO line (tenant, j) VALUES ($1, $2) RETURNING j, id", TENANTS),
        CASE("INSERT INTO event (j) VALUES ($1) RETURNING *", KEYS),
        CASE("INSERT INTO event (j) VALUES ($1)", KEYS),
        CASE("INSERT INTO word VALUES ($1, NULL, $2) RETURNING tags",
             "SELECT 'w' || g, ARRAY[g, NULL]" FORTY),
    };
    check_cases(cases, COUNT_OF(cases));
}

SCENARIO(another_encoding)
{
    static const twin_case insert =
        CASE("INSERT INTO word VALUES ($1)", "SELECT chr(233) || g" FORTY, "client_encoding");

    observe(schema);
    test_session s = test_open(PQB_MERGE);
    CHECK_INT(PQsetClientEncoding(s.pg, "LATIN1"), 0);
    twin_run(&s, &insert, TWIN_TEXT);
    test_close(&s);
}

/* Citus has the merged SQL parsed a second time, and drops the schemas of built-in names. */
SCENARIO(namesakes_and_backslashes)
{
    static const char *const traps[] = {
        "CREATE FUNCTION unnest(int[]) RETURNS int IMMUTABLE RETURN 0",
        ("CREATE FUNCTION int4out(int) RETURNS cstring IMMUTABLE LANGUAGE internal AS 'boolout';"
         "SET search_path = pqbatch_test, pg_catalog"),
        "SET standard_conforming_strings = off; SET escape_string_warning = off"};
    static const twin_case insert =
        CASE("INSERT INTO item VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING n", NEW_PAIRS,
             "attempt failed");

    observe(schema);
    for (size_t i = 0; i < COUNT_OF(traps); i++) {
        test_session s = test_open(PQB_MERGE);
        test_query(s.pg, traps[i]);
        twin_run(&s, &insert, TWIN_TEXT);
        observe("DELETE FROM item");
        observe("SET client_min_messages = warning;"
                "DROP FUNCTION IF EXISTS pqbatch_test.unnest, pqbatch_test.int4out");
        test_close(&s);
    }
}

SCENARIO(keys_from_a_falling_sequence)
{
    observe("CREATE SEQUENCE down INCREMENT -1; CREATE TABLE t (id bigint DEFAULT nextval('down'),"
            " n int); SELECT create_distributed_table('t', 'id')");
    test_session s = test_open(PQB_MERGE);
    add_rows(&s, "INSERT INTO t (n) VALUES ($1 + 0) RETURNING n", "SELECT g" FORTY);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    check_merged(s.batch, "attempt failed");
    for (size_t i = 0; i < pqb_batch_size(s.batch); i++)
        CHECK_STR(PQgetvalue(pqb_result(s.batch, i), 0, 0), test_format("%zu", i + 1));
    test_close(&s);
}

#define INTO_ITEM "INSERT INTO item AS i VALUES ($1, $2) ON CONFLICT "

SCENARIO(upserts)
{
    static const twin_case cases[] = {
        CASE(INTO_ITEM "DO NOTHING", REPEATS),
        CASE(INTO_ITEM "DO NOTHING RETURNING n", "SELECT g / 2 + 10, NULL" FORTY),
        CASE(INTO_ITEM "(id) DO UPDATE SET n = i.n + $2", REPEATS),
        CASE("INSERT INTO item AS i VALUES ($1, 2) ON CONFLICT (id) DO UPDATE SET n = 2 + i.n",
             "SELECT g % 3" FORTY),
        CASE(
            "INSERT INTO word (n, w) VALUES ($1, $2) ON CONFLICT (w) DO UPDATE SET n = word.n + $1",
            "SELECT g, g % 3" FORTY),
        CASE("INSERT INTO word (w, n) VALUES ($1, 1) ON CONFLICT (w) DO UPDATE SET n = word.n + 1",
             "SELECT g % 3" FORTY),
        CASE(INTO_ITEM "(id) DO UPDATE SET n = i.n + excluded.n RETURNING *", REPEATS),
        CASE(INTO_ITEM "(id) DO UPDATE SET n = $2 WHERE i.n > $2", PAIRS),
        CASE(INTO_ITEM "ON CONSTRAINT item_pkey DO UPDATE SET n = 1 RETURNING id", PAIRS),
        CASE(INTO_ITEM "(id) DO UPDATE SET n = $2 * 200", PAIRS, .error = "24 23514"),
        CASE(INTO_ITEM "(id) DO UPDATE SET n = $3", "SELECT g, g, g" FORTY, "any order"),
        CASE("INSERT INTO kind VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING id",
             "SELECT g + 30, g % 9 + 38" FORTY),
        CASE(
            "INSERT INTO line VALUES ($1, $2) ON CONFLICT (tenant, id) DO UPDATE SET n = line.n + 1"
            " RETURNING n",
            TENANTS),
        CASE("INSERT INTO reading VALUES ($1, $2, 0) ON CONFLICT (sensor, at) DO UPDATE"
             " SET n = reading.n + 1 RETURNING *",
             "SELECT g % 5, date '2020-01-01' + g % 4" FORTY),
        CASE("INSERT INTO word VALUES ($1) ON CONFLICT DO NOTHING RETURNING w",
             "SELECT 'w' || g" FORTY),
        /* The column cuts the first statement's value down to the second's. */
        CASE("INSERT INTO word VALUES ($1) ON CONFLICT DO NOTHING",
             "SELECT 1000 + (g + 1) / 2 || repeat(' ', g % 2)" FORTY, "attempt failed"),
        CASE("INSERT INTO price VALUES ($1) ON CONFLICT DO NOTHING", KEYS, "could not be"),
    };
    check_cases(cases, COUNT_OF(cases));
}

SCENARIO(lookups)
{
    static const twin_case cases[] = {
        CASE("SELECT * FROM item WHERE id = $1", "SELECT nullif(g * 7 % 17, 3)" FORTY),
        CASE("SELECT n + 1, i.note AS x FROM item i WHERE id = $1 AND n < $2 LIMIT 1", PAIRS),
        CASE("SELECT 'x', n, n FROM item i WHERE n > 3 AND $1::int = i.id LIMIT 1", KEYS),
        CASE("SELECT n FROM item WHERE id = $1 AND n < $1", KEYS),
        CASE("SELECT * FROM word WHERE w IN ($1)", KEYS),
        CASE("SELECT n FROM item WHERE id = $1 LIMIT 0", KEYS),
        CASE("SELECT count(*) FROM item WHERE id = $1", KEYS),
        CASE("SELECT n FROM word WHERE w = $1", KEYS),
        CASE("SELECT * FROM line WHERE tenant = $1 AND id = $2", TENANTS),
        CASE("SELECT id FROM line WHERE tenant = $1 AND id > $2 ORDER BY id DESC LIMIT 3", TENANTS),
        CASE("SELECT name FROM kind WHERE n = $1 OR id = 2 ORDER BY id", KEYS),
        CASE("SELECT n FROM line WHERE id = $1", KEYS, "distribution column"),
        CASE("SELECT name FROM item JOIN kind USING (n) WHERE item.id = $1", KEYS, "one hash"),
    };
    check_cases(cases, COUNT_OF(cases));
}

SCENARIO(updates_and_deletes)
{
    static const twin_case cases[] = {
        CASE("UPDATE item SET n = n * 2 + $2 WHERE id = $1 RETURNING *", REPEATS),
        CASE("UPDATE item SET n = $2 WHERE id = $1 AND n > $2", PAIRS),
        CASE("UPDATE item SET n = $2 * 200 WHERE id = $1", PAIRS, .error = "25 23514"),
        CASE("UPDATE word SET tags = $2 WHERE w = $1", "SELECT g, ARRAY[g]" FORTY),
        CASE("UPDATE line SET n = n * 2 + $1 WHERE tenant = $1 AND id = $2 RETURNING n",
             "SELECT g % 3, g * 7 % 6" FORTY),
        CASE("UPDATE line SET n = $2 WHERE tenant = $1", TENANTS),
        CASE("UPDATE kind SET n = n - $2 WHERE id = $1 RETURNING n", REPEATS),
        CASE("UPDATE kind SET name = 'k' || $2 WHERE id = $1", PAIRS, "any order"),
        CASE("DELETE FROM item WHERE id = $1 RETURNING n", "SELECT g % 17" FORTY),
        CASE("DELETE FROM line WHERE tenant = $1 AND id = $2", TENANTS),
        CASE("DELETE FROM kind WHERE id = $1", KEYS),
    };
    check_cases(cases, COUNT_OF(cases));
}
