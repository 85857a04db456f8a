/* New connections, and lost ones. */
#include "../faults/control.h"
#include "../faults/relay.h"
#include "fixture.h"
#include "system.h"

#include <string.h>

#define CUT_ALL                                                                                    \
    "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity"                                \
    " WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"

static int run_setup(void *data, PGconn *pg, pqb_conn *conn, pqb_batch *batch)
{
    const char *const *const sql = data;

    CHECK(PQstatus(pg) == CONNECTION_OK && pqb_is_clean(conn));
    return *sql != NULL && pqb_add(batch, *sql) == PQB_OK ? 0 : -1;
}

SCENARIO(each_connection_is_set_up_and_keeps_its_timeouts)
{
    const char *sql = "SET statement_timeout = '7s'";
    pqb_pool *const pool =
        pqb_pool_new(test_format("%s options=-clock_timeout=3s", test_dsn(NULL)), 1);
    pqb_batch *batches[] = {new_batch(0, "SELECT 1"), new_batch(0, "SELECT 2")};

    CHECK_OK(pqb_pool_on_setup(pool, run_setup, (void *)&sql));
    for (int round = 0; round < 2; round++) {
        run_together(pool, batches, 2);
        CHECK_STATUS(batches[0], PQB_OK);
        CHECK_STR(pool_value(pool, "SHOW statement_timeout"), "7s");
        CHECK_STR(pool_value(pool, "SHOW lock_timeout"), "3s");
        CHECK_INT(COUNTER(pool, RECONNECTS), round);
        /* A connection that dies while it is idle must fail nobody. */
        observe(CUT_ALL);
    }
    pqb_pool_free(pool);
    free_batches(batches, 2);
}

SCENARIO(a_failed_setup_is_a_failed_attempt)
{
    static const char *const setups[][2] = {{NULL, "its hook returned an error"},
                                            {"SELECT 1/0", "division by zero"},
                                            {"BEGIN", "left a transaction open"}};
    const char *sql = NULL;
    pqb_pool *const pool = pqb_pool_new(test_dsn(NULL), 2);
    pqb_batch *const batch = new_batch(0, "SELECT 1");
    char message[200];

    CHECK_OK(pqb_pool_on_setup(pool, run_setup, (void *)&sql));
    CHECK_OK(pqb_pool_set_option(pool, PQB_POOL_CONNECT_WAIT_MS, 0));
    for (size_t n = 0; n < COUNT_OF(setups); n++) {
        sql = setups[n][0];
        CHECK_INT(pqb_pool_run(pool, batch), PQB_E_CONNECTION);
        CHECK_OUTCOMES(batch, "S");
        CHECK_CONTAINS(pqb_error_message(batch), setups[n][1]);
    }
    CHECK_CONTAINS(pqb_pool_error_message(pool, message, sizeof message), "the setup failed");
    sql = "SELECT 1";
    CHECK_OK(pqb_pool_run(pool, batch));
    CHECK_STR(pqb_pool_error_message(pool, message, sizeof message), "");
    pqb_pool_free(pool);
    pqb_batch_free(batch);
}

SCENARIO(work_waits_for_the_server_and_attempts_back_off)
{
    caller *callers[4];
    pqb_pool *const pool = open_pool(4);
    pqb_batch *const hurried = new_batch(0, "SELECT 1");

    server_stop(MAIN_SERVER, "fast");
    for (size_t n = 0; n < COUNT_OF(callers); n++)
        callers[n] = start_caller(pool, new_batch(0, "SELECT 1"));
    CHECK_OK(pqb_batch_set_deadline(hurried, 300));
    const int code = pqb_pool_run(pool, hurried);
    const int64_t attempts = COUNTER(pool, FAILED_CONNECTS);
    server_start(MAIN_SERVER);

    CHECK_INT(code, PQB_E_DEADLINE);
    CHECK_CONTAINS(pqb_error_message(hurried), "The pool cannot connect: connection to server");
    CHECK_RANGE(attempts, 1, 16);
    for (size_t n = 0; n < COUNT_OF(callers); n++)
        pqb_batch_free(END_CALLER(callers[n], PQB_OK));
    pqb_pool_free(pool);
    pqb_batch_free(hurried);
}

SCENARIO(hosts_that_refuse_or_are_silent_are_passed_over)
{
    int silent_port = 0;
    int closed_port = 0;
    const int silent = loopback_listen(&silent_port);
    close_socket(loopback_listen(&closed_port));
    pqb_pool *const pool = pqb_pool_new(
        test_format("%s host=127.0.0.1,127.0.0.1,127.0.0.1 port=%d,%d,%s connect_timeout=1",
                    test_dsn("tcp"), silent_port, closed_port, PQport(test_observer())),
        2);
    pqb_batch *const batch = new_batch(0, "SELECT 1");
    pqb_conn *conn = NULL;

    run_together(pool, (pqb_batch *[]){batch}, 1);
    CHECK_STATUS(batch, PQB_OK);

    /* This caller starts on the silent host too, and leaves that for a connection that is free. */
    CHECK_OK(pqb_pool_borrow(pool, 0, &conn, NULL));
    caller *const opener = start_caller(pool, batch);
    await_counter(pool, PQB_POOL_COUNT_QUEUED, 1);
    CHECK_OK(pqb_pool_give_back(pool, conn));
    END_CALLER(opener, PQB_OK);
    CHECK_INT(COUNTER(pool, CONNECTIONS), 1);
    CHECK_INT(COUNTER(pool, FAILED_CONNECTS), 0);
    pqb_pool_free(pool);
    pqb_batch_free(batch);
    close_socket(silent);
}

/* The trigger ends the session, at the commit or before it. */
static void check_loss(unsigned flags, const char *timing, const char *outcome)
{
    observe(test_format("DROP TRIGGER IF EXISTS die ON t; ALTER SEQUENCE runs RESTART;"
                        "CREATE CONSTRAINT TRIGGER die AFTER INSERT ON t %s FOR EACH ROW"
                        " EXECUTE FUNCTION die()",
                        timing));
    pqb_pool *const pool = open_pool(1);
    pqb_batch *batches[] = {new_insert(flags, 1), new_insert(flags, 2)};

    run_together(pool, batches, 2);
    CHECK_STATUS(batches[0], PQB_E_CONNECTION);
    CHECK_STATUS(batches[1], PQB_E_CONNECTION);
    CHECK_OUTCOMES(batches[0], outcome);
    CHECK_SEEN(ROW_COUNT, "0");
    CHECK_STR(pool_value(pool, "SELECT last_value FROM runs"), "2");
    pqb_pool_free(pool);
    free_batches(batches, 2);
}

SCENARIO(what_a_lost_connection_may_have_run_is_not_run_again)
{
    observe("CREATE TABLE t (id int); CREATE SEQUENCE runs;"
            "CREATE FUNCTION die() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
            " PERFORM nextval('runs'), pg_terminate_backend(pg_backend_pid()), pg_sleep(60);"
            " RETURN NULL; END $$");
    check_loss(PQB_MERGE, "INITIALLY DEFERRED", "?");
    check_loss(0, "INITIALLY DEFERRED", "?");
    check_loss(0, "", "R");
}

static int exit_on_error(void *data, PGconn *pg, pqb_conn *conn, pqb_batch *batch)
{
    (void)data, (void)pg;
    CHECK_OK(pqb_set_option(conn, PQB_OPT_MERGE_LEAST, 2));
    return pqb_add(batch, "SET exit_on_error = on");
}

/* The lock holds the send back, so that the error and the end of the session are read at once. */
SCENARIO(a_failed_batch_keeps_its_error_when_a_companion_ends_the_session)
{
    observe("CREATE TABLE t AS SELECT 1 n;"
            "CREATE FUNCTION die() RETURNS int STABLE LANGUAGE plpgsql AS $$ BEGIN IF"
            " (SELECT n = 0 FROM t) THEN PERFORM pg_terminate_backend(pg_backend_pid()),"
            " pg_sleep(60); END IF; RETURN 1; END $$");
    pqb_pool *const pool = open_pool(1);
    pqb_batch *batches[] = {new_batch(0, "SELECT 1 / n FROM t"), new_batch(0, "SELECT die()")};
    PGconn *const holder = test_connect();

    run_together(pool, batches, 2);
    test_query(holder, "BEGIN; LOCK t; UPDATE t SET n = 0");
    CHECK_OK(pqb_pool_submit(pool, batches[0]));
    CHECK_OK(pqb_pool_submit(pool, batches[1]));
    const char *pid = "";
    while (*(pid = observe("SELECT pid FROM pg_locks WHERE NOT granted")) == '\0')
        pqb_pool_process(pool);
    test_query(holder, "COMMIT");
    AWAIT_SEEN(test_format("SELECT count(*) FROM pg_stat_get_activity(%s)", pid), "0");
    for (int left = 2; left > 0; left--)
        (void)next_from_pool(pool);
    CHECK_STATUS(batches[0], PQB_E_STATEMENT);
    CHECK_STR(pqb_error_sqlstate(batches[0]), "22012");
    CHECK_STATUS(batches[1], PQB_E_CONNECTION);
    PQfinish(holder);
    pqb_pool_free(pool);
    free_batches(batches, 2);
}

SCENARIO(a_fatal_error_tells_nobody_of_anothers_value)
{
    for (unsigned flags = 0; flags <= PQB_MERGE; flags += PQB_MERGE) {
        pqb_pool *const pool = pqb_pool_new(test_dsn(NULL), 1);
        pqb_batch *batches[] = {pqb_batch_new(flags), pqb_batch_new(flags)};

        CHECK_OK(pqb_pool_on_setup(pool, exit_on_error, NULL));
        pqb_add(batches[0], "SELECT $1::int", pqb_text("secret"));
        pqb_add(batches[1], "SELECT $1::int", pqb_text("1"));
        run_together(pool, batches, 2);
        CHECK_STATUS(batches[1], PQB_E_CONNECTION);
        CHECK(strstr(pqb_error_message(batches[1]), "secret") == NULL);
        CHECK_STR(pqb_error_sqlstate(batches[1]), "");
        pqb_pool_free(pool);
        free_batches(batches, 2);
    }
}

SCENARIO(a_loop_with_nothing_submitted_keeps_no_connection_half_open)
{
    pqb_pool *const pool = pqb_pool_new(test_dsn(NULL), 1);
    pqb_batch *const batch = new_batch(0, "SELECT 1");

    CHECK_OK(pqb_batch_set_deadline(batch, 5000));
    CHECK_OK(pqb_pool_submit(pool, batch));
    CHECK_OK(pqb_pool_cancel(pool, batch));
    CHECK(pqb_pool_next_done(pool) == batch);
    CHECK_OK(pqb_pool_run(pool, batch));
    pqb_pool_free(pool);
    pqb_batch_free(batch);
}

/* It stands for any step that blocks, such as looking up a name. */
static int wait_for_lock(void *data, PGconn *pg, pqb_conn *conn, pqb_batch *batch)
{
    PGconn *const other = PQconnectdb(test_dsn(NULL));

    (void)data, (void)pg, (void)conn, (void)batch;
    PQclear(PQexec(other, "SELECT pg_advisory_xact_lock(1)"));
    PQfinish(other);
    return 0;
}

SCENARIO(a_caller_that_is_stuck_in_connecting_holds_up_nobody)
{
    pqb_pool *const pool = pqb_pool_new(test_dsn(NULL), 2);
    pqb_batch *batches[] = {new_batch(PQB_MERGE, "SELECT 1"), new_batch(PQB_MERGE, "SELECT 2")};
    pqb_conn *conn = NULL;

    CHECK_OK(pqb_pool_on_setup(pool, wait_for_lock, NULL));
    CHECK_OK(pqb_pool_borrow(pool, 0, &conn, NULL));
    observe("SELECT pg_advisory_lock(1)");
    caller *const opener = start_caller(pool, batches[0]);
    AWAIT_SEEN("SELECT count(*) FROM pg_locks WHERE NOT granted", "1");
    CHECK_OK(pqb_pool_give_back(pool, conn));

    CHECK_OK(pqb_batch_set_deadline(batches[1], 5000));
    CHECK_OK(pqb_pool_run(pool, batches[1]));
    observe("SELECT pg_advisory_unlock(1)");
    END_CALLER(opener, PQB_OK);
    pqb_pool_free(pool);
    free_batches(batches, 2);
}

static int set_up_in_a_hurry(void *data, PGconn *pg, pqb_conn *conn, pqb_batch *batch)
{
    (void)conn;
    *(int *)data = PQbackendPID(pg);
    return pqb_batch_set_deadline(batch, 200) == PQB_OK ? 0 : -1;
}

SCENARIO(the_deadline_of_a_setup_ends_with_it)
{
    int backend = 0;
    pqb_pool *const pool = pqb_pool_new(test_dsn(NULL), 1);
    pqb_batch *batches[] = {new_batch(0, "SELECT 1"), new_batch(0, "SELECT 2")};

    CHECK_OK(pqb_pool_on_setup(pool, set_up_in_a_hurry, &backend));
    run_together(pool, batches, 2);
    PGconn *const frozen = freeze(backend);
    CHECK_OK(pqb_pool_submit(pool, batches[0]));
    CHECK_OK(pqb_pool_submit(pool, batches[1]));
    CHECK_OK(pqb_pool_process(pool));
    const int timeout_ms = pqb_pool_timeout_ms(pool);
    thaw(frozen);
    CHECK(timeout_ms < 0 || timeout_ms > 200);
    CHECK_STATUS(next_from_pool(pool), PQB_OK);
    CHECK_STATUS(next_from_pool(pool), PQB_OK);
    pqb_pool_free(pool);
    free_batches(batches, 2);
}
