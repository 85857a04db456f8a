/* On Citus, only tables that it does not manage merge, and a table may become managed any time. */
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
        check_merged(s.batch, merges_first ? NULL : "Citus");
        if (merges_first)
            observe(conversion);
        check_own_rows(&s, statement, RUN + 1);
        check_merged(s.batch, merges_first ? "attempt failed" : "Citus");
        check_row_count(statement);
        test_close(&s);
    }
}

SCENARIO(managed_tables_do_not_merge)
{
    check_conversions(false);
}

SCENARIO(a_local_table_merges_until_it_is_managed)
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
