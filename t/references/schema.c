/* After another connection's DDL, a warm reference gives what a fresh parse would. */
#include "ways.h"

typedef enum { ALONE, IN_TRANSACTION, INDEPENDENT, BEHIND_POOLER, WAYS } way;

static const struct {
    const char *old_type;
    const char *old_value;
    const char *new_type;
    const char *new_value;
} changes[] = {
    {"date", "2026-03-03", "timestamp", "2026-03-04 12:34:00"},
    {"float4", "1", "float8", "0.1"},
    {"int", "1", "text", "007"},
    {"int", "1", "bigint", "5000000000"},
    {"bool", "f", "text", "t"},
};

static test_session open_for(way how)
{
    test_session s = test_open(how == INDEPENDENT ? PQB_INDEPENDENT : 0);

    if (how == BEHIND_POOLER)
        CHECK_OK(pqb_set_option(s.conn, PQB_OPT_POOLER, PQB_POOLER_YES));
    test_learn_route(&s);
    return s;
}

static void add_pair(pqb_batch *batch, const char *source, const char *user)
{
    pqb_batch_clear(batch);
    pqb_group_begin(batch, 0);
    pqb_add(batch, source);
    pqb_add(batch, user, pqb_ref(0, 0));
    pqb_group_end(batch);
}

static int64_t run_in(const test_session *s, way how)
{
    if (how == IN_TRANSACTION)
        test_query(s->pg, "BEGIN");
    const int64_t trips = trips_of(s, PQB_OK);
    if (how == IN_TRANSACTION)
        test_query(s->pg, "COMMIT");
    return trips;
}

static void warm_up(const test_session *s, way how)
{
    for (int run = 0; run < 3; run++)
        (void)run_in(s, how);
    CHECK_INT(run_in(s, how), 1);
}

/* The table holds old_rows new values before the statement, and one after it. */
static void check_changes(const char *source_sql, const char *user, int old_rows)
{
    for (size_t n = 0; n < WAYS * COUNT_OF(changes); n++) {
        const way how = (way)(n % WAYS);
        const char *const type = changes[n / WAYS].new_type;
        const char *const value = changes[n / WAYS].new_value;
        const char *const old_type = changes[n / WAYS].old_type;

        test_context("%s; %s to %s, way %d", user, old_type, type, (int)how);
        observe(test_format("SET client_min_messages = warning; DROP TABLE IF EXISTS s, t;"
                            "CREATE TABLE s AS SELECT '%s'::%s AS a;"
                            "CREATE TABLE t (a %s UNIQUE, n int)",
                            changes[n / WAYS].old_value, old_type, old_type));
        test_session s = open_for(how);
        add_pair(s.batch, source_sql, user);
        warm_up(&s, how);

        observe(test_format("TRUNCATE t; ALTER TABLE t ALTER a TYPE %s; ALTER TABLE s ALTER a TYPE "
                            "%s USING '%s'; INSERT INTO t SELECT a FROM s LIMIT %d",
                            type, type, value, old_rows));
        (void)run_in(&s, how);
        CHECK_STR(first_value(s.batch, 0), value);
        CHECK_STR(first_value(s.batch, 1), value);
        CHECK_SEEN("SELECT a FROM t", value);
        warm_up(&s, how);
        test_close(&s);
    }
}

/* A result whose type changed would make the server refuse the prepared statement by itself. */
#define STORE "INSERT INTO t VALUES ($1) ON CONFLICT DO NOTHING RETURNING concat(a)"

SCENARIO(the_type_of_a_stored_value_changes)
{
    check_changes("SELECT concat(a) FROM s WHERE 1 = 1", STORE, 0);
}

SCENARIO(the_type_of_a_key_changes)
{
    check_changes("SELECT concat(a) FROM s WHERE 1 = 1",
                  "UPDATE t SET n = 2 WHERE a = $1 RETURNING concat(a)", 1);
}

SCENARIO(the_type_of_the_source_changes_too)
{
    check_changes("UPDATE s SET a = a RETURNING a", STORE, 0);
}

SCENARIO(a_change_that_is_newer_than_the_snapshot)
{
    observe("CREATE TABLE t (a date)");
    test_session s = open_for(ALONE);

    add_pair(s.batch, "SELECT '2026-03-04 12:34'", STORE);
    warm_up(&s, ALONE);
    test_queries(s.pg, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    observe("ALTER TABLE t ALTER a TYPE timestamp");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_STR(first_value(s.batch, 1), "2026-03-04 12:34:00");
    test_close(&s);
}

/* The change starts with a lock that holds up only writes, and commits while the batch waits. */
SCENARIO(a_change_that_the_batch_waits_for)
{
    observe("CREATE TABLE t (a date)");
    test_session s = open_for(ALONE);
    test_session other = test_open(0);

    add_pair(s.batch, "SELECT '2026-03-04 12:34'", STORE);
    warm_up(&s, ALONE);
    test_queries(other.pg, "BEGIN; CREATE INDEX ON t (a)");
    CHECK_OK(pqb_seal(s.conn, s.batch));
    observe("DO $$BEGIN WHILE NOT EXISTS (SELECT FROM pg_locks WHERE NOT granted) LOOP "
            "PERFORM pg_sleep(0.01); END LOOP; END$$");
    test_queries(other.pg, "ALTER TABLE t ALTER a TYPE timestamp; COMMIT");
    CHECK_OK(pqb_wait(s.conn, s.batch));
    CHECK_STR(first_value(s.batch, 1), "2026-03-04 12:34:00");
    test_close(&other);
    test_close(&s);
}

SCENARIO(a_new_column_changes_nothing_and_the_check_needs_no_privilege)
{
    observe("CREATE TABLE t (a int); GRANT USAGE ON SCHEMA public TO pg_monitor;"
            "GRANT INSERT ON t TO pg_monitor");
    test_session s = open_for(ALONE);

    test_query(s.pg, "SET ROLE pg_monitor");
    add_pair(s.batch, "SELECT 1", "INSERT INTO t VALUES ($1)");
    warm_up(&s, ALONE);
    observe("ALTER TABLE t ADD b text, ALTER a SET NOT NULL");
    CHECK_INT(trips_of(&s, PQB_OK), 1);
    test_close(&s);
}

SCENARIO(a_source_becomes_a_view_with_a_volatile_column)
{
    observe("CREATE TABLE t (id int, stamp int8 DEFAULT 0); CREATE SEQUENCE s");
    test_session s = open_for(BEHIND_POOLER);

    add_pair(s.batch, "INSERT INTO t (id) VALUES (1) RETURNING stamp", "SELECT $1::int8");
    warm_up(&s, BEHIND_POOLER);
    observe("ALTER TABLE t RENAME TO u; CREATE VIEW t AS SELECT id, nextval('s') AS stamp FROM u");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_STR(first_value(s.batch, 1), first_value(s.batch, 0));
    test_close(&s);
}

/* The tag of such a DELETE counts no row, though its RETURNING gives one. */
SCENARIO(a_counted_write_gets_a_rule)
{
    static const char *const statements[] = {"DELETE FROM t WHERE id = 1",
                                             "DELETE FROM t RETURNING id", "DELETE FROM t"};

    for (size_t n = 0; n < 2 * COUNT_OF(statements); n++) {
        test_context("%s, case %zu", statements[n / 2], n % 2);
        observe("DROP TABLE IF EXISTS t; CREATE TABLE t (id int, gone bool)");
        test_session s = open_for(ALONE);

        FILL(s.batch, "INSERT INTO t VALUES (1)", statements[n / 2]);
        pqb_expect(s.batch, 1, 1);
        warm_up(&s, ALONE);
        if (n % 2)
            test_queries(s.pg, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
        observe("CREATE RULE r AS ON DELETE TO t DO INSTEAD "
                "UPDATE t SET gone = true WHERE id = old.id RETURNING t.*");
        CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
        CHECK_INT(pqb_affected(s.batch, 1), 0);
        CHECK_SEEN("SELECT count(*) FROM t", "0");
        test_close(&s);
    }
}
