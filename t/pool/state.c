/* Nothing stays on a shared connection: what is refused, borrowing, and wrong calls. */
#include "fixture.h"

#define BACKEND "SELECT pg_backend_pid()"

SCENARIO(state_is_refused)
{
    static const char *const refused[] = {
        "SET work_mem = '8MB'",
        "/* LOCAL */ set session work_mem to 100",
        "SET local.x = 1",
        "SET ROLE postgres",
        "SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY",
        "RESET ALL",
        "DISCARD ALL",
        "LOAD 'plpgsql'",
        "LISTEN news",
        "PREPARE p AS SELECT 1",
        "DEALLOCATE ALL",
        "DECLARE c CURSOR WITH HOLD FOR SELECT 1",
        "CREATE TEMP TABLE x (a int)",
        "create global temporary table x (a int) on commit delete rows",
        "CREATE OR REPLACE TEMP VIEW x AS SELECT 1",
        "CREATE TABLE IF NOT EXISTS pg_temp.x (a int)",
        "CREATE FUNCTION pg_temp.f() RETURNS int LANGUAGE sql AS 'SELECT 1'",
        "SELECT 1 INTO TEMP x",
        "EXPLAIN ANALYZE CREATE TEMP TABLE x AS SELECT 1",
        "SELECT set_config('a.b', 'c', false)",
        "SELECT pg_catalog.\"set_config\"('a.b', concat('c', true), true AND false)",
        "SELECT set_config('a.b', 'c', true), set_config('a.b', 'c', false)",
        "UPDATE pg_catalog.pg_settings SET setting = '100' WHERE name = 'work_mem'",
        "UPDATE ONLY pg_settings SET setting = '100' WHERE name = 'work_mem'",
        "; SET work_mem = '8MB'",
        "CREATE FOREIGN TABLE pg_temp.x () SERVER s",
        "SELECT setseed(0)",
        "INSERT INTO t SELECT 1 WHERE pg_try_advisory_lock(1)",
        "BEGIN",
        "COMMIT AND CHAIN"};
    observe("CREATE TABLE t (id int)");
    pqb_pool *const pool = open_pool(1);
    pqb_batch *const batch = pqb_batch_new(0);

    for (size_t n = 0; n < 2 * COUNT_OF(refused); n++) {
        test_context("%s", refused[n / 2]);
        FILL(batch, "INSERT INTO t VALUES (1)", refused[n / 2]);
        CHECK_INT(n % 2 ? pqb_pool_submit(pool, batch) : pqb_pool_run(pool, batch), PQB_E_USAGE);
        CHECK_OUTCOMES(batch, "SS");
        CHECK_INT(pqb_error_index(batch), 1);
        CHECK_CONTAINS(pqb_error_message(batch), "pqb_pool_borrow");
    }
    CHECK_INT(COUNTER(pool, SENDS), 0);
    pqb_pool_free(pool);
    pqb_batch_free(batch);
}

SCENARIO(what_ends_with_its_transaction_is_allowed)
{
    static const char *const allowed[] = {
        "SET LOCAL work_mem = '8MB'",
        "SET CONSTRAINTS ALL DEFERRED",
        "SET TRANSACTION READ ONLY",
        "SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE, READ ONLY",
        "WITH l AS (SELECT FROM temp FOR UPDATE) SELECT name FROM l, pg_settings",
        "SELECT set_config('a.b', concat('c', 'd'), TRUE)",
        "SELECT pg_advisory_xact_lock(1)",
        "CREATE TEMP TABLE x (a int) ON COMMIT DROP",
        "DECLARE c CURSOR FOR SELECT 1",
        "INSERT INTO temp (temporary) VALUES (1)",
        "UPDATE temp SET temporary = 2",
        "SELECT 'SET x; LISTEN y; pg_advisory_lock(1)'",
        "NOTIFY news"};
    observe("CREATE TABLE temp (temporary int)");
    pqb_pool *const pool = open_pool(1);
    pqb_batch *const batch = pqb_batch_new(0);

    for (size_t n = 0; n < COUNT_OF(allowed); n++) {
        test_context("%s", allowed[n]);
        FILL(batch, allowed[n], "SELECT 1");
        pqb_pool_run(pool, batch);
        CHECK_STATUS(batch, PQB_OK);
    }
    FILL(batch, "BEGIN", "INSERT INTO temp VALUES (3)", "SELECT 1/0", "COMMIT");
    CHECK_INT(pqb_pool_run(pool, batch), PQB_E_STATEMENT);
    CHECK_STR(pool_value(pool, "SELECT sum(temporary) FROM temp"), "2");
    CHECK_INT(COUNTER(pool, RECONNECTS), 0);
    pqb_pool_free(pool);
    pqb_batch_free(batch);
}

SCENARIO(a_clean_loan_keeps_its_connection)
{
    pqb_conn *conn = NULL;
    observe("CREATE TABLE t (id int)");
    pqb_pool *const pool = open_pool(1);
    pqb_batch *const batch = new_batch(0, "BEGIN");
    const char *const backend = pool_value(pool, BACKEND);

    CHECK_OK(pqb_pool_borrow(pool, 0, &conn, NULL));
    CHECK_OK(pqb_set_option(conn, PQB_OPT_CACHE_SIZE, 0));
    CHECK_RUN(conn, batch, PQB_OK);
    FILL(batch, "INSERT INTO t VALUES (1)", "COMMIT");
    CHECK_OK(pqb_seal(conn, batch));
    CHECK_OK(pqb_drain(conn));
    CHECK_OK(pqb_pool_give_back(pool, conn));
    CHECK_INT(pqb_pool_give_back(pool, conn), PQB_E_USAGE);
    CHECK_STR(pool_value(pool, BACKEND), backend);

    CHECK_OK(pqb_pool_borrow(pool, 0, &conn, NULL));
    CHECK(pqb_option_value(conn, PQB_OPT_CACHE_SIZE) > 0);
    CHECK(pqb_next_done(conn) == NULL);
    CHECK_OK(pqb_pool_give_back(pool, conn));
    CHECK_SEEN(IDS, "1");
    pqb_pool_free(pool);
    pqb_batch_free(batch);
}

static int add_two_rows(void *data, pqb_conn *conn, pqb_batch *batch)
{
    (void)data;
    add_id(batch, 1);
    const int code = pqb_run(conn, batch);
    pqb_batch_clear(batch);
    add_id(batch, 2);
    return code;
}

SCENARIO(a_loan_serves_the_transaction_helper)
{
    pqb_conn *conn = NULL;
    observe("CREATE TABLE t (id int)");
    pqb_pool *const pool = open_pool(1);
    pqb_batch *const batch = pqb_batch_new(PQB_SERIALIZABLE);

    CHECK_OK(pqb_pool_borrow(pool, 0, &conn, NULL));
    CHECK_OK(pqb_transact(conn, batch, add_two_rows, NULL, 3, 1, NULL));
    CHECK_OK(pqb_pool_give_back(pool, conn));
    CHECK_STR(pool_value(pool, ROW_COUNT), "2");
    CHECK_INT(COUNTER(pool, RECONNECTS), 0);
    pqb_pool_free(pool);
    pqb_batch_free(batch);
}

static void ignore_notice(void *data, const char *message)
{
    (void)data, (void)message;
}

SCENARIO(a_loan_that_cannot_be_put_back_closes_it)
{
    enum { OPEN_TRANSACTION, IN_FLIGHT, NEW_ENCODING, NOTICE_HOOK, PIPELINE, RESET, WAYS };
    pqb_pool *const pool = open_pool(1);
    pqb_batch *const batch = pqb_batch_new(0);

    for (int way = 0; way < WAYS; way++) {
        pqb_conn *conn = NULL;
        PGconn *pg = NULL;

        test_context("way %d", way);
        CHECK_OK(pqb_pool_borrow(pool, 0, &conn, &pg));
        FILL(batch, way == OPEN_TRANSACTION ? "BEGIN"
                    : way == NEW_ENCODING   ? "SET client_encoding = LATIN2"
                                            : "SELECT 1");
        CHECK_OK(way == IN_FLIGHT ? pqb_seal(conn, batch) : pqb_run(conn, batch));
        if (way == NOTICE_HOOK)
            PQsetNoticeProcessor(pg, ignore_notice, NULL);
        if (way == PIPELINE)
            CHECK(PQenterPipelineMode(pg));
        if (way == RESET)
            PQreset(pg);
        const int backend = PQbackendPID(pg);
        CHECK_OK(pqb_pool_give_back(pool, conn));
        AWAIT_SEEN(test_format("SELECT count(*) FROM pg_stat_activity WHERE pid = %d", backend),
                   "0");
    }
    CHECK_STR(pool_value(pool, "SELECT 1"), "1");
    CHECK_INT(COUNTER(pool, RECONNECTS), WAYS);
    pqb_pool_free(pool);
    pqb_batch_free(batch);
}

SCENARIO(a_submitted_batch_cannot_be_changed)
{
    pqb_pool *const pool = open_pool(1);
    test_session other = test_open(0);
    pqb_batch *const batch = new_batch(0, "SELECT 7");

    CHECK_OK(pqb_pool_submit(pool, batch));
    CHECK_INT(pqb_status(batch), PQB_E_PENDING);
    CHECK_INT(pqb_pool_submit(pool, batch), PQB_E_USAGE);
    CHECK_INT(pqb_pool_run(pool, batch), PQB_E_USAGE);
    CHECK_INT(pqb_run(other.conn, batch), PQB_E_USAGE);
    CHECK_INT(pqb_add(batch, "SELECT 8"), PQB_E_USAGE);
    CHECK_INT(pqb_batch_set_deadline(batch, 1), PQB_E_USAGE);
    pqb_batch_clear(batch);
    pqb_batch_free(batch);
    CHECK(next_from_pool(pool) == batch);
    CHECK_STR(first_value(batch, 0), "7");
    CHECK(pqb_pool_next_done(pool) == NULL);
    CHECK_OK(pqb_pool_process(pool));
    CHECK(pqb_pool_timeout_ms(pool) > 60000);
    CHECK_RUN(other.conn, batch, PQB_OK);
    test_close(&other);
    pqb_pool_free(pool);
    pqb_batch_free(batch);
}

SCENARIO(bad_arguments)
{
    static const struct {
        const char *conninfo;
        int connections;
        const char *complaint;
    } pools[] = {{"", 0, "from 1 to"},
                 {"", -1, "from 1 to"},
                 {"colour=blue", 1, "colour"},
                 {NULL, 1, "NULL pointer"}};
    pqb_batch *const batch = new_batch(0, "SELECT 1");
    pqb_batch *const chained = new_batch(PQB_CHAINED, "SELECT 1");
    pqb_conn *conn = NULL;
    char message[100];

    for (size_t n = 0; n < COUNT_OF(pools); n++) {
        pqb_pool *const bad = pqb_pool_new(pools[n].conninfo, pools[n].connections);
        CHECK_INT(pqb_pool_run(bad, batch), PQB_E_USAGE);
        CHECK_CONTAINS(pqb_error_message(batch), pools[n].complaint);
        CHECK_INT(pqb_pool_borrow(bad, 0, &conn, NULL), PQB_E_USAGE);
        CHECK_CONTAINS(pqb_pool_error_message(bad, message, sizeof message), pools[n].complaint);
        pqb_pool_free(bad);
    }

    CHECK_INT(pqb_pool_run(NULL, batch), PQB_E_MEMORY);
    CHECK_OUTCOMES(batch, "S");
    CHECK_INT(pqb_pool_submit(NULL, batch), PQB_E_MEMORY);
    CHECK_INT(pqb_pool_cancel(NULL, batch), PQB_E_MEMORY);
    CHECK_INT(pqb_pool_borrow(NULL, 0, &conn, NULL), PQB_E_MEMORY);
    CHECK_INT(pqb_pool_give_back(NULL, NULL), PQB_E_MEMORY);
    CHECK_INT(pqb_pool_on_setup(NULL, NULL, NULL), PQB_E_MEMORY);
    CHECK_INT(pqb_pool_on_trace(NULL, NULL, NULL), PQB_E_MEMORY);
    CHECK_INT(pqb_pool_set_option(NULL, PQB_POOL_QUEUE_LIMIT, 1), PQB_E_MEMORY);
    CHECK_INT(pqb_pool_process(NULL), PQB_E_MEMORY);
    CHECK_INT(COUNTER(NULL, SENDS), -1);
    CHECK_INT(pqb_pool_watch(NULL, NULL, NULL, 0), 0);
    CHECK_INT(pqb_pool_timeout_ms(NULL), -1);
    CHECK(pqb_pool_next_done(NULL) == NULL);
    CHECK_STR(pqb_pool_error_message(NULL, message, 4), "the");
    pqb_pool_free(NULL);

    pqb_pool *const pool = open_pool(1);
    CHECK_INT(pqb_pool_run(pool, NULL), PQB_E_MEMORY);
    CHECK_INT(pqb_pool_run(pool, chained), PQB_E_USAGE);
    CHECK_INT(pqb_add(batch, NULL), PQB_E_USAGE);
    CHECK_INT(pqb_pool_run(pool, batch), PQB_E_USAGE);
    CHECK_CONTAINS(pqb_error_message(batch), "NULL pointer");
    CHECK_INT(pqb_pool_borrow(pool, -1, &conn, NULL), PQB_E_USAGE);
    CHECK_INT(pqb_pool_borrow(pool, 0, NULL, NULL), PQB_E_USAGE);
    CHECK_INT(pqb_pool_give_back(pool, NULL), PQB_E_USAGE);
    CHECK_INT(pqb_pool_on_setup(pool, NULL, NULL), PQB_E_USAGE);
    CHECK_INT(pqb_pool_set_option(pool, PQB_POOL_QUEUE_LIMIT, 0), PQB_E_USAGE);
    CHECK_INT(pqb_pool_set_option(pool, (pqb_pool_option)PQB_OPT_CACHE_SIZE, 1), PQB_E_USAGE);
    CHECK_INT(pqb_pool_counter(pool, (pqb_pool_counter_id)PQB_COUNT_MERGED), -1);
    CHECK_INT(pqb_pool_watch(pool, NULL, NULL, 9), 1);
    CHECK_INT(COUNTER(pool, SENDS), 0);
    pqb_pool_free(pool);
    pqb_batch_free(batch);
    pqb_batch_free(chained);
}

SCENARIO(nobody_reads_what_another_drew_from_a_sequence)
{
    static const char *const readers[] = {"SELECT lastval()",
                                          "SELECT pg_catalog.currval('t_id_seq')"};
    observe("CREATE TABLE t (id serial)");
    pqb_pool *const pool = open_pool(1);
    pqb_batch *const batch = pqb_batch_new(0);

    for (size_t n = 0; n < COUNT_OF(readers); n++) {
        FILL(batch, "INSERT INTO t DEFAULT VALUES", readers[n]);
        CHECK_OK(pqb_pool_run(pool, batch));
        CHECK_STR(first_value(batch, 1), observe("SELECT max(id) FROM t"));
        FILL(batch, "INSERT INTO t SELECT WHERE false", readers[n]);
        CHECK_INT(pqb_pool_run(pool, batch), PQB_E_STATEMENT);
        CHECK_STR(pqb_error_sqlstate(batch), "55000");
    }
    CHECK_INT(COUNTER(pool, RECONNECTS), 0);
    pqb_pool_free(pool);
    pqb_batch_free(batch);
}
