/* Passwords, refusals, and slow setups. The server asks the role "guarded" for a password. */
#include "../faults/relay.h"
#include "system.h"
#include "upkeep.h"

#include <string.h>

static const char *as_guarded(const char *more)
{
    observe("SET client_min_messages = error; DROP ROLE IF EXISTS guarded;"
            "CREATE ROLE guarded LOGIN PASSWORD 'first'");
    return test_format("%s user=guarded passfile=absent %s", test_dsn(NULL), more);
}

SCENARIO(a_refusal_that_waiting_cannot_cure_is_reported_at_once)
{
    static const char *const cases[][2] = {
        {"password=wrong", "28P01"},  {"password=wrong sslmode=prefer", "28P01"},
        {"", "no password"},          {"password=first dbname=absent", "3D000"},
        {"user=absent", "28000"},     {"password=first options=-cabsent=1", "42704"},
        {"sslmode=absent", "sslmode"}};
    pqb_batch *const batch = new_batch(0, "SELECT 1");
    pqb_conn *conn = NULL;

    for (size_t n = 0; n < COUNT_OF(cases); n++) {
        pqb_pool *const pool = pqb_pool_new(as_guarded(cases[n][0]), 2);
        test_context("%s", cases[n][0]);
        CHECK_OK(pqb_batch_set_deadline(batch, n % 2 ? 50000 : 0));
        CHECK_INT(pqb_pool_run(pool, batch), PQB_E_CONNECTION);
        CHECK_OUTCOMES(batch, "S");
        CHECK_CONTAINS(pqb_error_message(batch), cases[n][1]);
        CHECK_INT(pqb_pool_borrow(pool, 0, &conn, NULL), PQB_E_CONNECTION);
        CHECK_INT(COUNTER(pool, FAILED_CONNECTS), 2);
        pqb_pool_free(pool);
    }
    pqb_batch_free(batch);
}

static void await_failed_connects(pqb_pool *pool, int64_t count)
{
    while (COUNTER(pool, FAILED_CONNECTS) < count)
        test_sleep_ms(1);
}

SCENARIO(a_full_server_is_waited_for)
{
    pqb_pool *const pool = pqb_pool_new(as_guarded("password=first"), 1);

    observe("ALTER ROLE guarded CONNECTION LIMIT 0");
    caller *const who = start_caller(pool, new_batch(0, "SELECT 1"));
    await_failed_connects(pool, 2);
    observe("ALTER ROLE guarded CONNECTION LIMIT -1");
    pqb_batch_free(END_CALLER(who, PQB_OK));
    pqb_pool_free(pool);
}

SCENARIO(a_connection_on_loan_is_waited_for_but_not_for_ever)
{
    pqb_pool *const pool = pqb_pool_new(as_guarded("password=first"), 2);
    pqb_conn *conn = NULL;

    CHECK_OK(pqb_pool_borrow(pool, 0, &conn, NULL));
    observe("ALTER ROLE guarded NOLOGIN");
    caller *const who = start_caller(pool, new_batch(0, "SELECT 1"));
    await_failed_connects(pool, 2);
    CHECK_OK(pqb_pool_give_back(pool, conn));
    pqb_batch_free(END_CALLER(who, PQB_OK));

    CHECK_OK(pqb_pool_borrow(pool, 0, &conn, NULL));
    observe("SELECT pg_terminate_backend(pid)" OTHER_SESSIONS);
    SET_OPTION(pool, CONNECT_WAIT_MS, 50);
    CHECK_CONTAINS(pool_failure(pool, "SELECT 1", PQB_E_CONNECTION), "28000");
    CHECK_OK(pqb_pool_give_back(pool, conn));
    pqb_pool_free(pool);
}

typedef struct {
    const char *password; /* NULL to fail */
    int calls;
} vault;

static int fetch_password(void *data, char *buffer, size_t capacity)
{
    vault *const secrets = data;

    secrets->calls++;
    if (secrets->password == NULL)
        return -1;
    CHECK(strlen(secrets->password) < capacity);
    memcpy(buffer, secrets->password, strlen(secrets->password) + 1);
    return 0;
}

SCENARIO(each_connection_gets_a_fresh_password)
{
    vault secrets = {"", 0};
    pqb_pool *const pool = pqb_pool_new(as_guarded("password=first"), 1);

    CHECK_INT(pqb_pool_on_password(NULL, fetch_password, &secrets), PQB_E_MEMORY);
    CHECK_OK(pqb_pool_on_password(pool, fetch_password, &secrets));
    CHECK_STR(pool_value(pool, "SELECT current_user"), "guarded");
    CHECK_INT(pqb_pool_on_password(pool, NULL, NULL), PQB_E_USAGE);

    secrets.password = test_format("a' host=b \\ %s", repeated('x', 900));
    observe(test_format("ALTER ROLE guarded PASSWORD $$%s$$", secrets.password));
    pool_value(pool, "SELECT 1");
    CHECK_INT(secrets.calls, 1);
    CHECK_OK(pqb_pool_reconnect(pool));
    pool_value(pool, "SELECT 1");
    CHECK_INT(secrets.calls, 2);

    secrets.password = NULL;
    SET_OPTION(pool, CONNECT_WAIT_MS, 0);
    CHECK_OK(pqb_pool_reconnect(pool));
    CHECK_CONTAINS(pool_failure(pool, "SELECT 1", PQB_E_CONNECTION), "password hook");
    pqb_pool_free(pool);
}

static int run_setup(void *sql, PGconn *pg, pqb_conn *conn, pqb_batch *batch)
{
    (void)conn;
    CHECK_INT(PQsetErrorVerbosity(pg, PQERRORS_DEFAULT), PQERRORS_DEFAULT);
    return pqb_add(batch, (const char *)sql);
}

SCENARIO(a_setup_may_take_longer_than_connect_timeout)
{
    pqb_pool *const pool = pqb_pool_new(test_format("%s connect_timeout=2", test_dsn(NULL)), 1);

    CHECK_OK(pqb_pool_on_setup(pool, run_setup, "SELECT pg_sleep(2.2)"));
    pool_value(pool, "SELECT 1");
    CHECK_INT(COUNTER(pool, FAILED_CONNECTS), 0);
    pqb_pool_free(pool);
}

SCENARIO(a_setup_with_a_mistake_is_reported_at_once)
{
    pqb_pool *const pool = pqb_pool_new(test_dsn(NULL), 1);

    CHECK_OK(pqb_pool_on_setup(pool, run_setup, "SET absent = 1"));
    CHECK_CONTAINS(pool_failure(pool, "SELECT 1", PQB_E_CONNECTION), "absent");
    CHECK_INT(COUNTER(pool, FAILED_CONNECTS), 1);
    pqb_pool_free(pool);
}

SCENARIO(a_silent_standby_that_is_only_preferred_is_passed_over)
{
    int silent_port = 0;
    const int silent = loopback_listen(&silent_port);
    pqb_pool *const pool =
        pqb_pool_new(test_format("%s host=127.0.0.1,127.0.0.1 port=%s,%d connect_timeout=2"
                                 " target_session_attrs=prefer-standby",
                                 test_dsn("tcp"), PQport(test_observer()), silent_port),
                     1);

    CHECK_STR(pool_value(pool, "SELECT pg_is_in_recovery()"), "f");
    CHECK_INT(COUNTER(pool, FAILED_CONNECTS), 0);
    pqb_pool_free(pool);
    close_socket(silent);
}
