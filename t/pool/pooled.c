/* Behind a transaction pooler with one server connection, which all of its clients therefore share.
 */
#include "upkeep.h"

#define STATE                                                                                      \
    "SELECT concat_ws(' ', current_setting('lock_timeout'), current_setting('statement_timeout')," \
    " current_setting('search_path'), current_setting('work_mem'),"                                \
    " (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'),"                                \
    " (SELECT count(*) FROM pg_prepared_statements WHERE from_sql))"

#define CREATE_LEAVE                                                                               \
    "CREATE FUNCTION leave(int) RETURNS int LANGUAGE sql AS $$ SELECT pg_advisory_lock(1),"        \
    " set_config('work_mem', '77MB', false); SELECT 1 / $1 $$"

static const char *other_client_sees(const char *sql)
{
    PGconn *const other = PQconnectdb(test_dsn(NULL));
    PGresult *const result = PQexec(other, sql);
    const char *const seen = test_format("%s", PQresultStatus(result) == PGRES_TUPLES_OK
                                                   ? PQgetvalue(result, 0, 0)
                                                   : PQresultErrorField(result, PG_DIAG_SQLSTATE));

    PQclear(result);
    PQfinish(other);
    return seen;
}

static int add_statement(void *data, PGconn *pg, pqb_conn *conn, pqb_batch *batch)
{
    (void)pg;
    pqb_add(batch, (const char *)data);
    return pqb_set_option(conn, PQB_OPT_POOLER, PQB_POOLER_NO) == PQB_OK ? 0 : -1;
}

SCENARIO(a_hook_that_sets_up_a_session_is_refused)
{
    static char hooks[][60] = {"SET search_path = other",
                               "SELECT set_config('work_mem', '77MB', false)",
                               "DO $$ BEGIN SET search_path = other; END $$"};
    const char *const before = other_client_sees(STATE);
    pqb_batch *const batch = new_batch(0, "SELECT 1");

    for (size_t n = 0; n < COUNT_OF(hooks); n++) {
        pqb_pool *const pool = pqb_pool_new(test_dsn(NULL), 1);
        CHECK_OK(pqb_pool_on_setup(pool, add_statement, hooks[n]));
        CHECK_INT(pqb_pool_run(pool, batch), PQB_E_CONNECTION);
        CHECK_CONTAINS(pqb_error_message(batch), "behind a pooler");
        CHECK_STR(other_client_sees(STATE), before);
        pqb_pool_free(pool);
    }
    pqb_batch_free(batch);
}

SCENARIO(nobody_reads_anothers_draw)
{
    observe("CREATE TABLE t (id int, n serial)");
    pqb_pool *const pool = open_pool(1);
    pqb_batch *inserts[] = {new_insert(PQB_MERGE, 1), new_insert(PQB_MERGE, 2)};
    pqb_batch *const reader = pqb_batch_new(PQB_INDEPENDENT);

    run_together(pool, inserts, 2);
    CHECK_INT(COUNTER(pool, SHARED), 2);
    CHECK_STR(other_client_sees("SELECT lastval()"), "55000");
    for (int round = 0; round < 2; round++) {
        CHECK_STR(other_client_sees("SELECT nextval('t_n_seq') > 0"), "t");
        pqb_add(reader, "SELECT lastval()");
        CHECK_INT(pqb_pool_run(pool, reader), PQB_E_STATEMENT);
        CHECK_STR(pqb_error_sqlstate(reader), "55000");
    }
    CHECK_OUTCOMES(reader, "FF");
    pqb_pool_free(pool);
    pqb_batch_free(reader);
    free_batches(inserts, 2);
}

SCENARIO(an_idle_connection_outlasts_its_ping)
{
    observe("CREATE TABLE t (id int, n serial)");
    pqb_pool *const pool = open_pool(1);
    pqb_batch *inserts[] = {new_insert(PQB_MERGE, 1), new_insert(PQB_MERGE, 2)};
    pqb_conn *conn = NULL;

    for (int round = 0; round < 2; round++) {
        test_sleep_ms(round == 0 ? UNTIL_PINGED_MS : 0);
        run_together(pool, inserts, 2);
        test_sleep_ms(round == 0 ? 0 : UNTIL_PINGED_MS);
        CHECK_OK(pqb_pool_borrow(pool, 0, &conn, NULL));
        check_usable(conn);
        CHECK_OK(pqb_pool_give_back(pool, conn));
    }
    CHECK_SEEN(IDS, "1,1,2,2");
    CHECK_INT(COUNTER(pool, RECONNECTS), 0);
    pqb_pool_free(pool);
    free_batches(inserts, 2);
}

static int deny_pooler(void *data, PGconn *pg, pqb_conn *conn, pqb_batch *batch)
{
    (void)data, (void)pg, (void)batch;
    CHECK_OK(pqb_set_option(conn, PQB_OPT_POOLER, PQB_POOLER_NO));
    CHECK_OK(pqb_set_option(conn, PQB_OPT_BLOCK, PQB_BLOCK_NO));
    CHECK_OK(pqb_set_option(conn, PQB_OPT_CACHE_SIZE, 0));
    CHECK_OK(pqb_set_option(conn, PQB_OPT_MERGE_LEAST, 2));
    return 0;
}

SCENARIO(nothing_is_left_for_other_clients)
{
    static const unsigned flags[] = {0, 0, PQB_MERGE, PQB_MERGE, PQB_INDEPENDENT};
    observe("CREATE TABLE t (id int);" CREATE_LEAVE);
    const char *const before = other_client_sees(STATE);
    pqb_batch *batches[COUNT_OF(flags)];

    for (int way = 0; way < 6; way++) {
        pqb_pool *const pool = pqb_pool_new(
            test_format("%s client_encoding=LATIN1 application_name=own", test_dsn(NULL)), 1);
        test_context("way %d", way);
        CHECK_OK(pqb_pool_on_setup(pool, way % 2 ? deny_pooler : NULL, NULL));
        for (size_t n = 0; n < COUNT_OF(flags); n++) {
            batches[n] = new_insert(flags[n], 1);
            if (way >= 2)
                pqb_add(batches[n], "SELECT leave($1)", pqb_int(way < 4));
        }
        run_together(pool, batches, COUNT_OF(flags));
        for (size_t n = 0; n < COUNT_OF(flags); n++)
            CHECK_STATUS(batches[n], way < 4 ? PQB_OK : PQB_E_STATEMENT);
        CHECK_STR(other_client_sees(STATE), before);
        CHECK_STR(
            pool_value(pool, "SELECT pg_client_encoding() || current_setting('application_name')"),
            "LATIN1own");
        CHECK_INT(COUNTER(pool, RECONNECTS), 0);
        pqb_pool_free(pool);
        free_batches(batches, COUNT_OF(flags));
    }
}

static int leave_and_go_on(void *data, pqb_conn *conn, pqb_batch *batch)
{
    pqb_add(batch, "SELECT leave(1)");
    const int code = pqb_run(conn, batch);
    pqb_batch_clear(batch);
    pqb_add(batch, "SELECT current_setting('work_mem'), 1 / $1::int", pqb_int(*(int *)data));
    return code;
}

SCENARIO(a_borrowers_state_ends_with_its_transaction)
{
    pqb_conn *conn = NULL;
    observe("CREATE TABLE t (id int);" CREATE_LEAVE);
    const char *const before = other_client_sees(STATE);
    pqb_pool *const pool = open_pool(1);
    pqb_batch *const batch = new_batch(0, "SELECT leave(1)");

    CHECK_OK(pqb_pool_borrow(pool, 0, &conn, NULL));
    CHECK_RUN(conn, batch, PQB_OK);
    CHECK_STR(other_client_sees(STATE), before);
    for (int divisor = 0; divisor < 2; divisor++) {
        CHECK_INT(pqb_transact(conn, batch, leave_and_go_on, &divisor, 1, 0, NULL),
                  divisor > 0 ? PQB_OK : PQB_E_STATEMENT);
        CHECK_STR(other_client_sees(STATE), before);
    }
    CHECK_STR(first_value(batch, 0), "77MB");

    pqb_stream *const stream = pqb_stream_new(conn, 0);
    CHECK_OK(pqb_stream_set_option(stream, PQB_STREAM_STATEMENTS, 2));
    for (int n = 0; n < 7; n++)
        pqb_add(pqb_stream_next(stream), "INSERT INTO t VALUES (leave(1))");
    CHECK_OK(pqb_stream_finish(stream));
    pqb_stream_free(stream);
    CHECK_SEEN(ROW_COUNT, "7");
    CHECK_STR(other_client_sees(STATE), before);
    CHECK_OK(pqb_pool_give_back(pool, conn));
    CHECK_STR(pool_value(pool, "SELECT 1"), "1");
    CHECK_INT(COUNTER(pool, RECONNECTS), 0);
    pqb_pool_free(pool);
    pqb_batch_free(batch);
}

SCENARIO(what_a_function_prepares_is_not_left)
{
    observe("CREATE FUNCTION prepare() RETURNS void LANGUAGE plpgsql"
            " AS $$ BEGIN EXECUTE 'PREPARE \"Left over\" AS SELECT 1'; END $$");
    const char *const before = other_client_sees(STATE);
    pqb_pool *const pool = open_pool(1);

    for (int round = 0; round < 2; round++)
        pool_value(pool, "SELECT prepare()");
    CHECK_STR(other_client_sees(STATE), before);
    pqb_pool_free(pool);
}
