/* What another connection does during a chunk ends as it could with the single statements. */
#include "support.h"
#include "twin.h"

#include <string.h>

static const char bump[] = "UPDATE t SET n = n + 1 WHERE id = $1";
static const char renew_others[] = "DELETE FROM t WHERE id > 1;"
                                   "INSERT INTO t SELECT g, 0 FROM generate_series(2, 40) g";
static const unsigned modes[] = {0, PQB_INDEPENDENT};

static void create_table(const char *more)
{
    observe(
        test_format("SET client_min_messages = warning;"
                    "DROP SCHEMA public CASCADE; CREATE SCHEMA public;"
                    "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t SELECT g, 0" FORTY
                    "; CREATE TABLE total (n int PRIMARY KEY); INSERT INTO total VALUES (0); %s",
                    more));
}

static const char *counting_trigger(const char *event, const char *handler)
{
    return test_format("CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
                       " UPDATE total SET n = n + 1; RETURN NULL; %s END $$;"
                       "CREATE TRIGGER f AFTER %s ON t FOR EACH ROW EXECUTE FUNCTION f(); %s",
                       handler, event,
                       *handler ? "COMMENT ON TRIGGER f ON t IS 'pqbatch: may merge'" : "");
}

/* The other connection does one thing before the batch, and the rest once the batch waits for it.
 */
static void run_beside(test_session *s, const char *before, const char *meanwhile, bool merges)
{
    PGconn *const other = test_connect();

    test_query(other, test_format("BEGIN; %s", before));
    CHECK_OK(pqb_seal(s->conn, s->batch));
    run_until_blocked(s);
    CHECK(PQsendQuery(other, test_format("%s; COMMIT", meanwhile)));
    for (PGresult *result = NULL;; PQclear(result)) {
        while (PQconsumeInput(other) && PQisBusy(other))
            turn(s->conn, 2);
        if ((result = PQgetResult(other)) == NULL)
            break;
        CHECK_STR(PQresultErrorMessage(result), "");
    }
    CHECK_OK(pqb_wait(s->conn, s->batch));
    CHECK_INT(pqb_counter(s->conn, PQB_COUNT_RESENDS) > 0, merges);
    PQfinish(other);
}

/* A trigger that was not read could tell that independent statements share a transaction. */
static bool merges_under(const char *schema, unsigned mode)
{
    return !(mode & PQB_INDEPENDENT) || strstr(schema, "may merge") == NULL;
}

SCENARIO(rows_that_are_replaced_during_a_wait_are_found)
{
    static const struct {
        const char *sql;
        bool is_vouched_for;
        const char *left;
    } cases[] = {{bump, false, "40|40"},
                 {bump, true, "40|40"},
                 {"DELETE FROM t WHERE id = $1", false, "0|0"}};

    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        test_context("case %zu, mode %zu", i / 2, i % 2);
        const char *const schema =
            cases[i / 2].is_vouched_for
                ? counting_trigger("UPDATE", "EXCEPTION WHEN OTHERS THEN RETURN NULL;")
                : "";
        create_table(schema);
        test_session s = test_open(PQB_MERGE | modes[i % 2]);
        add_rows(&s, cases[i / 2].sql, "SELECT g" FORTY);
        run_beside(&s, "SELECT FROM t WHERE id = 1 FOR UPDATE", renew_others,
                   merges_under(schema, modes[i % 2]));
        CHECK_SEEN("SELECT count(*), count(*) FILTER (WHERE n = 1) FROM t", cases[i / 2].left);
        test_close(&s);
    }
}

SCENARIO(a_condition_sees_what_was_committed_during_a_wait)
{
    create_table("");
    test_session s = test_open(PQB_MERGE);
    add_rows(&s, "UPDATE t SET n = 2 WHERE id = $1 AND n = $2", "SELECT g, (g > 1)::int" FORTY);
    run_beside(&s, "SELECT FROM t WHERE id = 1 FOR UPDATE", "UPDATE t SET n = 1 WHERE id = 2",
               true);
    CHECK_INT(pqb_affected(s.batch, 1), 1);
    test_close(&s);
}

SCENARIO(an_insert_reads_what_was_committed_during_a_wait)
{
    create_table("TRUNCATE t");
    test_session s = test_open(PQB_MERGE);
    add_rows(&s, "INSERT INTO t VALUES ($1, (SELECT n FROM total)) ON CONFLICT DO NOTHING",
             "SELECT g" FORTY);
    run_beside(&s, "INSERT INTO t VALUES (1, 7)", "UPDATE total SET n = 7", true);
    CHECK_SEEN("SELECT n, count(*) FROM t GROUP BY n", "7|40");
    test_close(&s);
}

/* The chunk stands still at its first row, with no lock to wait for, until the sequence is drawn.
 */
SCENARIO(rows_that_are_replaced_with_no_wait_are_found)
{
    create_table("CREATE SEQUENCE go; CREATE FUNCTION drawn() RETURNS bool LANGUAGE sql"
                 " AS 'SELECT is_called FROM go';"
                 "CREATE FUNCTION linger(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN"
                 " WHILE NOT drawn() LOOP PERFORM pg_sleep(0.001); END LOOP; RETURN n; END'");
    test_session s = test_open(PQB_MERGE);
    add_rows(&s, "UPDATE t SET n = linger(n) + 1 WHERE id = $1", "SELECT g" FORTY);
    CHECK_OK(pqb_seal(s.conn, s.batch));
    while (!*observe("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
        turn(s.conn, 2);
    observe(renew_others);
    observe("SELECT nextval('go')");
    CHECK_OK(pqb_wait(s.conn, s.batch));
    CHECK_SEEN("SELECT sum(n) FROM t", "40");
    test_close(&s);
}

SCENARIO(locks_that_change_nothing_stop_no_chunk)
{
    PGconn *const other = test_connect();

    create_table("SELECT FROM t WHERE id < 10 FOR UPDATE");
    test_query(other, "BEGIN; UPDATE t SET n = 5 WHERE id = 15; ROLLBACK;"
                      "BEGIN; SELECT FROM t WHERE id = 25 FOR KEY SHARE");
    test_session s = test_open(PQB_MERGE);
    test_query(s.pg, "BEGIN; SAVEPOINT own; SELECT FROM t WHERE id > 30 FOR UPDATE");
    add_rows(&s, bump, "SELECT g" FORTY);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    check_merged(s.batch, NULL);
    PQfinish(other);
    test_close(&s);
}

/* The single statements would wait at the first, with no later row held. */
SCENARIO(locks_at_the_end_of_a_chunk_deadlock_nobody)
{
    static const char insert[] = "INSERT INTO t VALUES (100 + $1, 0)";
    static const char insert_30[] = "INSERT INTO t VALUES (130, 0); DELETE FROM t WHERE id = 130";
    static const char bump_30[] = "SELECT FROM t WHERE id = 30 FOR UPDATE";
    const struct {
        const char *schema;
        const char *sql;
        const char *meanwhile;
        const char *total;
    } cases[] = {
        {counting_trigger("UPDATE", ""), bump, bump_30, "40"},
        /* It would catch a lock timeout, and lose its count. */
        {counting_trigger("UPDATE", "EXCEPTION WHEN OTHERS THEN RETURN NULL;"), bump, bump_30,
         "40"},
        {counting_trigger("INSERT", ""), insert, insert_30, "41"},
        {"ALTER TABLE t ADD FOREIGN KEY (n) REFERENCES total", insert, insert_30, "0"},
    };

    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        test_context("case %zu, mode %zu", i / 2, i % 2);
        create_table(cases[i / 2].schema);
        test_session s = test_open(PQB_MERGE | modes[i % 2]);
        add_rows(&s, cases[i / 2].sql, "SELECT g" FORTY);
        run_beside(&s, "SELECT FROM total FOR UPDATE", cases[i / 2].meanwhile,
                   merges_under(cases[i / 2].schema, modes[i % 2]));
        CHECK_SEEN("SELECT n FROM total", cases[i / 2].total);
        test_close(&s);
    }
}

/* Regrouped, all the upserts come first, and they have no need to give way by themselves. */
SCENARIO(a_new_order_deadlocks_nobody)
{
    create_table("CREATE TABLE u (LIKE t INCLUDING ALL); INSERT INTO u TABLE t");
    test_session s = test_open(PQB_MERGE | PQB_REGROUP);
    for (int id = 1; id <= 40; id++) {
        pqb_add(s.batch, "INSERT INTO t VALUES ($1) ON CONFLICT (id) DO UPDATE SET n = 1",
                pqb_int(id));
        pqb_add(s.batch, "INSERT INTO u VALUES ($1) ON CONFLICT (id) DO UPDATE SET n = 1",
                pqb_int(id));
    }
    run_beside(&s, "UPDATE u SET n = 5 WHERE id = 1", "UPDATE t SET n = 5 WHERE id = 30", true);
    CHECK_SEEN("SELECT sum(t.n + u.n) FROM t JOIN u USING (id)", "80");
    test_close(&s);
}
