/*
 * No caller reaches another through what its SQL does not show: a trigger, a default, a view or a
 * function. The pools here ask the catalog at once, so each statement is judged, and none is kept
 * apart merely for being new.
 */
#include "fixture.h"

#include <string.h>

static void create_trigger(const char *table, const char *body)
{
    observe(test_format("CREATE OR REPLACE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql"
                        " AS $$ BEGIN %s; RETURN NEW; END $$;"
                        "CREATE OR REPLACE TRIGGER fire BEFORE INSERT ON %s FOR EACH ROW"
                        " EXECUTE FUNCTION fire()",
                        body, table));
}

static void run_all(pqb_pool *pool, pqb_batch **batches, size_t count)
{
    run_together(pool, batches, count);
    for (size_t n = 0; n < count; n++)
        CHECK_STATUS(batches[n], PQB_OK);
}

/* Leaves the pool's limits in the session of a pool of one. */
static void run_in_company(pqb_pool *pool)
{
    pqb_batch *batches[] = {new_batch(0, "SELECT 1"), new_batch(0, "SELECT 1")};
    const int64_t sends = COUNTER(pool, SENDS);

    run_all(pool, batches, 2);
    CHECK_INT(COUNTER(pool, SENDS), sends + 1);
    free_batches(batches, 2);
}

static const char *pool_sqlstate(pqb_pool *pool, const char *sql)
{
    pqb_batch *const batch = new_batch(0, sql);

    pqb_pool_run(pool, batch);
    const char *const sqlstate = test_format("%s", pqb_error_sqlstate(batch));
    pqb_batch_free(batch);
    return sqlstate;
}

/* ---- What could notice a limit, or a second run ---- */

SCENARIO(a_trigger_that_catches_errors_meets_no_limit)
{
    caller *callers[4];
    pqb_conn *conn = NULL;
    observe("CREATE TABLE t (id int); CREATE TABLE total AS SELECT 0 n");
    create_trigger("t", "BEGIN UPDATE total SET n = n + 1;"
                        " EXCEPTION WHEN OTHERS THEN RAISE WARNING 'lost'; END");
    pqb_pool *const pool = open_impatient_pool(2);
    PGconn *const holder = test_connect();

    CHECK_OK(pqb_pool_borrow(pool, 0, &conn, NULL));
    run_in_company(pool);
    test_query(holder, "BEGIN; UPDATE total SET n = n");
    for (size_t n = 0; n < COUNT_OF(callers); n++)
        callers[n] = start_caller(pool, new_insert(n % 2 ? PQB_MERGE : 0, (int64_t)n));
    AWAIT_SEEN("SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
               " AND query_start < now() - interval '150 ms'",
               "1");
    PQfinish(holder);
    for (size_t n = 0; n < COUNT_OF(callers); n++)
        pqb_batch_free(END_CALLER(callers[n], PQB_OK));
    CHECK_SEEN("TABLE total", "4");
    CHECK_OK(pqb_pool_give_back(pool, conn));
    pqb_pool_free(pool);
}

SCENARIO(a_write_through_dblink_happens_once)
{
    observe("CREATE EXTENSION dblink; CREATE TABLE t (id int); CREATE TABLE far (id int);"
            "CREATE TABLE strict (id int CHECK (id > 0))");
    create_trigger("t", test_format("PERFORM dblink_exec($a$%s$a$, 'INSERT INTO far VALUES (1)')",
                                    test_dsn("unix")));
    pqb_pool *const pool = open_pool(1);
    pqb_batch *batches[] = {new_insert(PQB_MERGE, 1),
                            new_batch(PQB_MERGE, "INSERT INTO strict VALUES (0)")};

    run_together(pool, batches, 2);
    CHECK_STATUS(batches[0], PQB_OK);
    CHECK_STATUS(batches[1], PQB_E_STATEMENT);
    CHECK_SEEN("SELECT count(*) FROM far", "1");
    pqb_pool_free(pool);
    free_batches(batches, 2);
}

/* ---- What stays in the session ---- */

SCENARIO(a_tenant_that_a_function_sets_ends_with_its_batch)
{
    observe("CREATE TABLE doc AS SELECT n % 2 tenant FROM generate_series(1, 500) n;"
            "ALTER TABLE doc ENABLE ROW LEVEL SECURITY; GRANT SELECT ON doc TO PUBLIC;"
            "CREATE POLICY own ON doc USING (tenant::text = current_setting('app.tenant', true));"
            "CREATE FUNCTION become(text) RETURNS text LANGUAGE sql"
            " AS $$ SELECT set_config('app.tenant', $1, false) $$");
    pqb_pool *const pool = open_pool_with(1, "SET ROLE pg_monitor");
    pqb_batch *const batch = pqb_batch_new(0);

    for (unsigned round = 0; round < 3; round++) {
        FILL(batch, "SELECT become('1')", "SELECT count(*) FROM doc");
        CHECK_OK(pqb_pool_run(pool, batch));
        CHECK_STR(first_value(batch, 1), "250");
        CHECK_STR(pool_value(pool, "SELECT count(*) FROM doc"), "0");
    }
    CHECK_INT(COUNTER(pool, RECONNECTS), 0);
    pqb_pool_free(pool);
    pqb_batch_free(batch);
}

static const char leave_all_sql[] =
    "CREATE SEQUENCE s; CREATE FUNCTION leave_all() RETURNS void LANGUAGE plpgsql AS $$ BEGIN"
    " PERFORM pg_advisory_lock(7), nextval('s'), set_config('app.region', 'other', false);"
    " CREATE TEMP TABLE left_over (); INSERT INTO basket VALUES (2); LISTEN left_over;"
    " EXECUTE 'DECLARE c CURSOR WITH HOLD FOR SELECT 1'; SET work_mem = '77MB';"
    " SET default_transaction_isolation = serializable; SET SESSION AUTHORIZATION pg_monitor;"
    " END $$";

static int set_up_all(void *data, PGconn *pg, pqb_conn *conn, pqb_batch *batch)
{
    (void)data, (void)conn;
    CHECK_INT(PQsetClientEncoding(pg, "LATIN1"), 0);
    pqb_add(batch, "INSERT INTO login DEFAULT VALUES");
    pqb_add(batch, "SELECT set_config('app.region', $1, false)", pqb_text("north"));
    pqb_add(batch, "SET work_mem = '5MB'");
    pqb_add(batch, "CREATE TEMP TABLE basket (id int)");
    pqb_add(batch, "INSERT INTO basket VALUES (1)");
    pqb_add(batch, "PREPARE own AS SELECT 5");
    pqb_add(batch, "LISTEN own");
    return 0;
}

static pqb_pool *open_pool_with_all(void)
{
    observe("CREATE TABLE login ()");
    observe(leave_all_sql);
    pqb_pool *const pool = pqb_pool_new(test_dsn(NULL), 1);
    CHECK_OK(pqb_pool_on_setup(pool, set_up_all, NULL));
    return pool;
}

static void check_as_set_up(pqb_pool *pool)
{
    CHECK_STR(pool_value(pool,
                         "SELECT concat_ws(' ', current_setting('app.region'),"
                         " current_setting('work_mem'), pg_client_encoding(),"
                         " current_setting('transaction_isolation'),"
                         " session_user <> 'pg_monitor', to_regclass('left_over') IS NULL,"
                         " (SELECT sum(id) FROM basket), ARRAY(SELECT pg_listening_channels()),"
                         " (SELECT count(*) FROM pg_cursors WHERE is_holdable),"
                         " (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'))"),
              "north 5MB LATIN1 read committed t t 1 {own} 0 0");
    CHECK_STR(pool_sqlstate(pool, "SELECT lastval()"), "55000");
    CHECK_STR(pool_value(pool, "EXECUTE own"), "5");
    CHECK_SEEN("SELECT count(*) FROM login", "1");
    CHECK_INT(COUNTER(pool, RECONNECTS), 0);
}

SCENARIO(the_session_is_put_back_however_a_batch_ends)
{
    static const struct {
        unsigned flags;
        int status;
        const char *sql[4];
    } cases[] = {{0, PQB_OK, {"SELECT leave_all()"}},
                 {0, PQB_OK, {"DO $$ BEGIN PERFORM leave_all(); END $$"}},
                 {PQB_SERIALIZABLE | PQB_SETTLE, PQB_OK, {"SELECT leave_all()"}},
                 {0, PQB_E_STATEMENT, {"SELECT leave_all()", "SELECT 1 / 0"}},
                 {PQB_INDEPENDENT, PQB_E_STATEMENT, {"SELECT leave_all()", "SELECT 1 / 0"}},
                 {0, PQB_E_STATEMENT, {"BEGIN", "SELECT leave_all()", "SELECT 1 / 0", "COMMIT"}},
                 {0, PQB_E_STATEMENT, {"BEGIN", "SELECT leave_all()", "COMMIT", "SELECT 1 / 0"}},
                 {0, PQB_E_CANCELLED, {"SELECT leave_all()", "SELECT pg_sleep(3600)"}}};
    pqb_pool *const pool = open_pool_with_all();

    for (size_t n = 0; n < COUNT_OF(cases); n++) {
        pqb_batch *const batch = pqb_batch_new(cases[n].flags);
        test_context("case %zu", n);
        for (size_t i = 0; i < COUNT_OF(cases[n].sql) && cases[n].sql[i] != NULL; i++)
            pqb_add(batch, cases[n].sql[i]);
        caller *const who = start_caller(pool, batch);
        if (cases[n].status == PQB_E_CANCELLED) {
            AWAIT_SEEN("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'", "1");
            CHECK_OK(pqb_pool_cancel(pool, batch));
        }
        pqb_batch_free(END_CALLER(who, cases[n].status));
        CHECK_SEEN("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'", "0");
        check_as_set_up(pool);
    }
    pqb_pool_free(pool);
}

SCENARIO(the_session_is_put_back_when_a_loan_ends)
{
    pqb_pool *const pool = open_pool_with_all();
    pqb_batch *const batch = new_batch(0, "SELECT leave_all()");

    for (int round = 0; round < 4; round++) {
        pqb_conn *conn = NULL;
        PGconn *pg = NULL;
        CHECK_OK(pqb_pool_borrow(pool, 0, &conn, round % 2 ? &pg : NULL));
        if (pg != NULL) {
            CHECK_INT(PQsetErrorVerbosity(pg, PQERRORS_TERSE), PQERRORS_DEFAULT);
            test_query(pg, "PREPARE mine AS SELECT 1; SELECT leave_all()");
        } else {
            CHECK_RUN(conn, batch, PQB_OK);
        }
        CHECK_OK(pqb_pool_give_back(pool, conn));
        /* Nobody has to come for that. */
        AWAIT_SEEN("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'", "0");
        check_as_set_up(pool);
    }
    pqb_pool_free(pool);
    pqb_batch_free(batch);
}

SCENARIO(what_a_function_prepares_or_seeds_ends_with_its_batch)
{
    pqb_pool *const pool = open_pool_with_all();
    const char *draws[2];

    observe(
        "CREATE FUNCTION prepare(int) RETURNS int LANGUAGE plpgsql AS $$ BEGIN"
        " PERFORM setseed(0.5); EXECUTE 'PREPARE left_over AS SELECT 1'; RETURN 1 / $1; END $$");
    for (size_t round = 0; round < 4; round++) {
        CHECK_STR(pool_sqlstate(pool, test_format("SELECT prepare(%zu)", round / 2)),
                  round < 2 ? "22012" : "");
        draws[round % 2] = pool_value(pool, "SELECT random()");
        CHECK(round == 0 || strcmp(draws[0], draws[1]) != 0);
        CHECK_STR(pool_sqlstate(pool, "EXECUTE left_over"), "26000");
    }
    check_as_set_up(pool);
    pqb_pool_free(pool);
}

static int keep_handle(void *data, PGconn *pg, pqb_conn *conn, pqb_batch *batch)
{
    (void)pg;
    *(pqb_conn **)data = conn;
    pqb_add(batch, "SET work_mem = '5MB'");
    return pqb_set_option(conn, PQB_OPT_MERGE_LEAST, 2) == PQB_OK ? 0 : -1;
}

SCENARIO(limits_guards_and_resets_cost_no_round_trip)
{
    pqb_conn *conn = NULL;
    observe("CREATE TABLE t (id int, n serial)");
    pqb_pool *const pool = pqb_pool_new(test_dsn(NULL), 1);
    pqb_batch *inserts[] = {new_insert(0, 1), new_insert(0, 2)};
    pqb_batch *const other = new_batch(0, "SELECT pg_advisory_xact_lock(1)");

    CHECK_OK(pqb_pool_on_setup(pool, keep_handle, &conn));
    CHECK_OK(pqb_pool_set_option(pool, PQB_POOL_GIVE_WAY_MS, 600000));
    CHECK_OK(pqb_batch_set_deadline(other, 600000));
    for (int round = 0; round < 3; round++) {
        const int64_t waits = pqb_counter(conn, PQB_COUNT_WAITS);
        run_all(pool, inserts, 2);
        CHECK_OK(pqb_pool_run(pool, other));
        CHECK(round == 0 || pqb_counter(conn, PQB_COUNT_WAITS) == waits + 2);
    }
    CHECK_INT(COUNTER(pool, ALONE), 3);
    pqb_pool_free(pool);
    pqb_batch_free(other);
    free_batches(inserts, 2);
}

static int set_directly(void *data, PGconn *pg, pqb_conn *conn, pqb_batch *batch)
{
    (void)data, (void)conn, (void)batch;
    test_query(pg, "SET app.region = north");
    return 0;
}

SCENARIO(a_session_that_cannot_be_put_back_is_replaced)
{
    pqb_pool *const pool = pqb_pool_new(test_dsn(NULL), 1);

    CHECK_OK(pqb_pool_on_setup(pool, set_directly, NULL));
    pool_value(pool, "DO $$ BEGIN SET app.region = other; END $$");
    CHECK_STR(pool_value(pool, "SHOW app.region"), "north");
    pqb_pool_free(pool);

    observe("CREATE SEQUENCE once MAXVALUE 2");
    pqb_pool *const failing = open_pool_with(1, "SELECT nextval('once'), pg_sleep(0)");
    CHECK_STR(pool_value(failing, "SHOW port"), observe("SHOW port"));
    CHECK_INT(COUNTER(failing, CONNECTIONS), 0);
    pqb_pool_free(failing);
}

static int log_in_and_lock_down(void *data, PGconn *pg, pqb_conn *conn, pqb_batch *batch)
{
    (void)pg, (void)conn;
    pqb_add(batch, (const char *)data);
    pqb_add(batch, "SET default_transaction_read_only = on");
    return 0;
}

SCENARIO(a_read_only_session_gets_its_temporary_table_again)
{
    static char sql[] = "CREATE TEMP TABLE basket AS SELECT 5";
    pqb_pool *const pool = pqb_pool_new(test_dsn(NULL), 1);

    CHECK_OK(pqb_pool_on_setup(pool, log_in_and_lock_down, sql));
    for (int round = 0; round < 3; round++)
        CHECK_STR(pool_value(pool, "TABLE basket"), "5");
    CHECK_INT(COUNTER(pool, RECONNECTS), 0);
    pqb_pool_free(pool);
}

SCENARIO(a_default_reads_no_other_callers_draw)
{
    pqb_conn *conn = NULL;
    observe("CREATE TABLE t (id int, n serial);"
            "CREATE TABLE line (parent int DEFAULT currval('t_n_seq'), id int)");
    pqb_pool *const pool = open_pool(1);
    pqb_batch *const insert = new_insert(0, 1);
    pqb_batch *const line = new_batch(0, "INSERT INTO line (id) VALUES (1)");

    CHECK_OK(pqb_pool_run(pool, insert));
    CHECK_INT(COUNTER(pool, ALONE), 0);
    CHECK_STR(pool_sqlstate(pool, pqb_sql(line, 0)), "55000");
    CHECK_OK(pqb_pool_run(pool, insert));
    CHECK_OK(pqb_pool_borrow(pool, 0, &conn, NULL));
    CHECK_RUN(conn, line, PQB_E_STATEMENT);
    CHECK_OK(pqb_pool_give_back(pool, conn));
    pqb_pool_free(pool);
    free_batches((pqb_batch *[]){insert, line}, 2);
}

/* ---- What could tell that its transaction is shared ---- */

SCENARIO(a_table_that_a_commit_empties_is_not_shared)
{
    pqb_batch *batches[3];
    observe("CREATE TABLE account AS SELECT id, 100 balance FROM generate_series(0, 2) id");
    pqb_pool *const pool = open_pool_with(1, "CREATE TEMP TABLE t (id int) ON COMMIT DELETE ROWS");

    for (size_t n = 0; n < COUNT_OF(batches); n++) {
        batches[n] = new_insert(PQB_MERGE, (int64_t)n);
        pqb_add(batches[n], "UPDATE account SET balance = balance - 10 WHERE id IN (TABLE t)");
    }
    run_all(pool, batches, COUNT_OF(batches));
    CHECK_SEEN("SELECT balance FROM account", "90,90,90");
    pqb_pool_free(pool);
    free_batches(batches, COUNT_OF(batches));
}

SCENARIO(a_key_that_holds_the_time_keeps_every_row)
{
    pqb_batch *batches[80];
    observe("CREATE TABLE t (id int, at timestamptz DEFAULT now(), PRIMARY KEY (id, at));"
            "CREATE TABLE given (id int, at timestamptz, PRIMARY KEY (id, at))");
    pqb_pool *const pool = open_pool(1);

    for (size_t n = 0; n < COUNT_OF(batches); n++) {
        batches[n] = pqb_batch_new(PQB_MERGE);
        if (n % 2)
            pqb_add(batches[n], "INSERT INTO t VALUES ($1) ON CONFLICT DO NOTHING", pqb_int(1));
        else
            pqb_add(batches[n], "INSERT INTO given VALUES (1, $1) ON CONFLICT DO NOTHING",
                    pqb_text("now"));
    }
    run_all(pool, batches, COUNT_OF(batches));
    CHECK_SEEN("SELECT count(*) FROM t UNION ALL SELECT count(*) FROM given", "40,40");
    CHECK_INT(COUNTER(pool, SHARED), 0);
    CHECK(COUNTER(pool, SENDS) < 5);
    pqb_pool_free(pool);
    free_batches(batches, COUNT_OF(batches));
}

SCENARIO(a_transactions_id_is_one_callers)
{
    observe("CREATE TABLE t AS SELECT 1 id, 0 n; CREATE TABLE audit (xid bigint DEFAULT"
            " txid_current() PRIMARY KEY, actor int)");
    pqb_pool *const pool = open_pool(1);
    pqb_batch *batches[4];

    for (size_t n = 0; n < COUNT_OF(batches); n++)
        batches[n] = new_batch(PQB_MERGE, n < 2 ? "UPDATE t SET n = n + 1 RETURNING xmin"
                                                : "INSERT INTO audit (actor) VALUES (1)");
    run_all(pool, batches, COUNT_OF(batches));
    CHECK(strcmp(first_value(batches[0], 0), first_value(batches[1], 0)) != 0);
    CHECK_INT(COUNTER(pool, SHARED) + COUNTER(pool, RESENDS), 0);
    pqb_pool_free(pool);
    free_batches(batches, COUNT_OF(batches));
}

SCENARIO(what_a_trigger_sets_for_its_transaction_reaches_nobody)
{
    observe("CREATE TABLE t (id int); CREATE TABLE seen (id int, tenant text DEFAULT"
            " current_setting('app.tenant', true))");
    create_trigger("t", "PERFORM set_config('app.tenant', 'a', true),"
                        " set_config('synchronous_commit', 'off', true)");
    pqb_pool *const pool = open_pool(1);
    pqb_batch *batches[6];

    for (size_t n = 0; n < COUNT_OF(batches); n++)
        batches[n] = n % 2 ? new_insert(PQB_MERGE, 1)
                           : new_batch(PQB_MERGE, "INSERT INTO seen (id) VALUES (1)");
    run_all(pool, batches, COUNT_OF(batches));
    CHECK_SEEN("SELECT count(*) FROM seen WHERE tenant = 'a'", "0");
    CHECK_SEEN("SELECT count(*) FROM seen, t WHERE seen.xmin = t.xmin", "0");
    CHECK_INT(COUNTER(pool, SHARED), 3);
    pqb_pool_free(pool);
    free_batches(batches, COUNT_OF(batches));
}

SCENARIO(a_deferred_check_sees_one_callers_work)
{
    observe("CREATE TABLE t (id int); CREATE FUNCTION balances() RETURNS trigger LANGUAGE plpgsql"
            " AS $$ BEGIN ASSERT (SELECT sum(id) FROM t) = 0; RETURN NULL; END $$;"
            "CREATE CONSTRAINT TRIGGER balances AFTER INSERT ON t INITIALLY DEFERRED FOR EACH ROW"
            " EXECUTE FUNCTION balances(); CREATE TABLE parent (id int PRIMARY KEY);"
            "CREATE TABLE child (id int REFERENCES parent INITIALLY DEFERRED)");
    pqb_pool *const pool = open_pool(1);
    pqb_batch *batches[] = {new_insert(PQB_MERGE, 10), new_insert(PQB_MERGE, -10),
                            new_batch(PQB_MERGE, "INSERT INTO child VALUES (1)"),
                            new_batch(PQB_MERGE, "INSERT INTO parent VALUES (1)")};

    run_together(pool, batches, COUNT_OF(batches));
    for (size_t n = 0; n < COUNT_OF(batches); n++)
        CHECK_STATUS(batches[n], n < 3 ? PQB_E_COMMIT : PQB_OK);
    pqb_pool_free(pool);
    free_batches(batches, COUNT_OF(batches));
}

/* ---- Asking, and changes ---- */

SCENARIO(a_new_statement_goes_alone_until_it_has_recurred)
{
    pqb_batch *batches[20];
    observe("CREATE TABLE t (id int)");
    pqb_pool *const pool = pqb_pool_new(test_dsn(NULL), 1);
    const char *why = NULL;

    CHECK_OK(pqb_pool_set_option(pool, PQB_POOL_GIVE_WAY_MS, 600000));
    for (size_t n = 0; n < COUNT_OF(batches); n++)
        batches[n] = new_insert(PQB_MERGE, (int64_t)n);
    run_all(pool, batches, COUNT_OF(batches));
    CHECK_INT(COUNTER(pool, ALONE), 8);
    CHECK_INT(COUNTER(pool, SHARED), 12);
    CHECK(!pqb_merged(batches[0], 0, &why));
    CHECK_CONTAINS(why, "not yet asked");
    CHECK_OK(pqb_pool_run(pool, batches[0]));
    CHECK(!pqb_merged(batches[0], 0, &why));
    CHECK_CONTAINS(why, "no other batch");

    create_trigger("t", "PERFORM pg_sleep(0)");
    test_sleep_ms(2);
    run_all(pool, batches, 2);
    CHECK(!pqb_merged(batches[1], 0, &why));
    CHECK_CONTAINS(why, "harmless");
    pqb_pool_free(pool);
    free_batches(batches, COUNT_OF(batches));
}

/* A trigger that ran in a send which was then undone would show in the sequence. */
SCENARIO(a_new_trigger_is_noticed_before_it_runs)
{
    static const unsigned flags[] = {0, PQB_MERGE, PQB_SERIALIZABLE, PQB_INDEPENDENT};
    observe("CREATE TABLE t (id int); CREATE SEQUENCE runs");

    for (size_t way = 0; way < 2 * COUNT_OF(flags); way++) {
        const size_t count = way % 2 ? 3 : 1;
        pqb_pool *const pool = open_pool(1);
        pqb_batch *batches[3];

        test_context("way %zu", way);
        for (size_t n = 0; n < count; n++)
            batches[n] = new_insert(flags[way / 2], (int64_t)n);
        for (int round = 0; round < 5; round++, test_sleep_ms(2))
            run_all(pool, batches, count);
        CHECK_INT(COUNTER(pool, ALONE), 0);
        create_trigger("t", "PERFORM nextval('runs'), set_config('work_mem', '77MB', false)");
        test_sleep_ms(2);
        run_all(pool, batches, count);
        CHECK_INT(COUNTER(pool, ALONE), count);
        CHECK_SEEN("SELECT last_value FROM runs", test_format("%zu", count));
        CHECK_STR(pool_value(pool, "SHOW work_mem"), observe("SHOW work_mem"));
        CHECK_INT(COUNTER(pool, RECONNECTS), 0);
        observe("DROP TRIGGER fire ON t; ALTER SEQUENCE runs RESTART");
        pqb_pool_free(pool);
        free_batches(batches, count);
    }
}

/* The COMMIT of the second ends the block in which the server refuses all behind a failed guard. */
SCENARIO(no_batch_runs_behind_a_failed_guard)
{
    observe("CREATE TABLE t (id int, lock_timeout text)");
    pqb_pool *const pool = open_pool(1);
    pqb_batch *batches[] = {new_insert(0, 1), new_insert(PQB_SERIALIZABLE, 2), new_insert(0, 3)};

    run_all(pool, batches, COUNT_OF(batches));
    create_trigger("t", "PERFORM pg_sleep(0); NEW.lock_timeout := current_setting('lock_timeout')");
    test_sleep_ms(2);
    run_all(pool, batches, COUNT_OF(batches));
    CHECK_SEEN("SELECT lock_timeout FROM t WHERE lock_timeout IS NOT NULL", "0,0,0");
    pqb_pool_free(pool);
    free_batches(batches, COUNT_OF(batches));
}

SCENARIO(no_connection_relies_on_a_guard_that_is_still_under_way)
{
    pqb_batch *batches[6];
    observe("CREATE TABLE t (id int)");
    pqb_pool *const pool = open_pool(2);

    for (size_t n = 0; n < COUNT_OF(batches); n++)
        batches[n] = new_insert(PQB_MERGE, 1);
    CHECK_OK(pqb_pool_run(pool, batches[0]));
    create_trigger("t", "PERFORM pg_sleep(0)");
    test_sleep_ms(2);
    run_all(pool, batches, COUNT_OF(batches));
    CHECK_INT(COUNTER(pool, ALONE), COUNT_OF(batches));
    pqb_pool_free(pool);
    free_batches(batches, COUNT_OF(batches));
}

/* Submits the batches, and commits the observer's transaction once their send waits for it. */
static void commit_once_blocked(pqb_pool *pool, pqb_batch *const *batches, size_t count)
{
    for (size_t n = 0; n < count; n++)
        CHECK_OK(pqb_pool_submit(pool, batches[n]));
    while (strcmp(observe("SELECT count(*) FROM pg_locks WHERE NOT granted"), "1") != 0)
        CHECK_OK(pqb_pool_process(pool));
    observe("COMMIT");
}

/*
 * The send's first guard passes, and its inserts then wait for the lock of the change. Were they to
 * commit together, the audit would have one row for them all.
 */
SCENARIO(a_trigger_that_comes_during_a_shared_transaction_undoes_it)
{
    pqb_batch *batches[3];
    observe("CREATE TABLE t (id int); CREATE TABLE audit (xid bigint PRIMARY KEY)");
    pqb_pool *const pool = open_pool(1);

    /* Several rows keep a statement from merging. */
    for (size_t n = 0; n < COUNT_OF(batches); n++)
        batches[n] = new_batch(PQB_MERGE, "INSERT INTO t VALUES (1), (2)");
    run_all(pool, batches, COUNT_OF(batches));
    CHECK_INT(COUNTER(pool, SHARED), 3);
    observe("BEGIN");
    create_trigger("t", "INSERT INTO audit VALUES (txid_current()) ON CONFLICT DO NOTHING");
    commit_once_blocked(pool, batches, COUNT_OF(batches));
    for (size_t n = 0; n < COUNT_OF(batches); n++)
        CHECK_STATUS(next_from_pool(pool), PQB_OK);
    CHECK_SEEN("SELECT count(*) FROM audit", "3");
    CHECK_INT(COUNTER(pool, RECONNECTS), 0);
    pqb_pool_free(pool);
    free_batches(batches, COUNT_OF(batches));
}

/* The same for reads, of which each would see what the one before it has set. */
SCENARIO(a_view_that_changes_during_a_shared_transaction_undoes_it)
{
    static const char *const levels[] = {"'read committed'", "serializable"};
    pqb_batch *batches[3];
    observe("CREATE TABLE t AS SELECT 1 id; CREATE VIEW v AS SELECT ''::text seen FROM t");

    for (size_t level = 0; level < COUNT_OF(levels); level++) {
        pqb_pool *const pool =
            open_pool_with(1, test_format("SET default_transaction_isolation = %s", levels[level]));
        for (size_t n = 0; n < COUNT_OF(batches); n++)
            batches[n] = new_batch(PQB_MERGE, "SELECT * FROM v");
        for (int round = 0; round < 3; round++)
            run_all(pool, batches, COUNT_OF(batches));
        CHECK_INT(COUNTER(pool, SHARED), 9);
        observe("BEGIN; CREATE OR REPLACE VIEW v AS SELECT coalesce(current_setting('app.a', true),"
                " '') || left(set_config('app.a', 'x', true), 0) seen FROM t");
        commit_once_blocked(pool, batches, COUNT_OF(batches));
        for (size_t n = 0; n < COUNT_OF(batches); n++)
            CHECK_STR(first_value(next_from_pool(pool), 0), "");
        observe("CREATE OR REPLACE VIEW v AS SELECT ''::text seen FROM t");
        pqb_pool_free(pool);
        free_batches(batches, COUNT_OF(batches));
    }
}

/* Returns how many of two such batches went alone. */
static int64_t run_two(pqb_pool *pool, const char *sql)
{
    pqb_batch *batches[] = {new_batch(PQB_MERGE, sql), new_batch(PQB_MERGE, sql)};
    const int64_t alone = COUNTER(pool, ALONE);

    /* The pool was idle, so no earlier guard counts. */
    test_sleep_ms(2);
    run_all(pool, batches, 2);
    free_batches(batches, 2);
    return COUNTER(pool, ALONE) - alone;
}

SCENARIO(a_function_that_is_vouched_for_is_believed_while_its_comment_stands)
{
    static const char *const uses[][2] = {{"f", "SELECT f(id) FROM one"},
                                          {"f", "INSERT INTO by_default (id) VALUES (1)"},
                                          {"fire", "INSERT INTO t VALUES (1)"},
                                          {"fire", "UPDATE one SET id = 1"},
                                          {"fire", "DELETE FROM one WHERE id = 2"}};
    observe(
        "CREATE TABLE t (id int); CREATE TABLE one AS SELECT 1 id; CREATE TABLE log (id serial);"
        "CREATE FUNCTION f(int) RETURNS int LANGUAGE sql"
        " AS 'INSERT INTO log DEFAULT VALUES RETURNING id';"
        "CREATE TABLE by_default (id int, n int DEFAULT f(1))");
    create_trigger("t", "EXECUTE 'SELECT f(1)'");
    observe("CREATE TRIGGER fire AFTER UPDATE ON one FOR EACH ROW WHEN (NEW.id > 0)"
            " EXECUTE FUNCTION fire();"
            "CREATE TRIGGER once AFTER DELETE ON one EXECUTE FUNCTION fire()");

    for (size_t n = 0; n < COUNT_OF(uses); n++) {
        test_context("%s", uses[n][1]);
        observe(test_format("COMMENT ON FUNCTION %s IS 'Logs. pqbatch: harmless'", uses[n][0]));
        pqb_pool *const pool = open_pool(1);
        for (int round = 0; round < 4; round++)
            CHECK_INT(run_two(pool, uses[n][1]), 0);
        CHECK_INT(COUNTER(pool, SHARED), 8);
        CHECK_INT(COUNTER(pool, MERGED), 0);
        CHECK_STR(pool_sqlstate(pool, "SELECT lastval()"), "55000");
        observe(test_format("COMMENT ON FUNCTION %s IS NULL", uses[n][0]));
        CHECK_INT(run_two(pool, uses[n][1]), 2);
        pqb_pool_free(pool);
    }
    CHECK_SEEN("SELECT count(*) FROM log", "50");
}

SCENARIO(a_stable_function_shares_a_send_but_no_transaction)
{
    observe(
        "CREATE TABLE t (id int); CREATE FUNCTION f() RETURNS timestamptz STABLE"
        " LANGUAGE sql AS 'SELECT now()'; CREATE TABLE dated (id int, at timestamptz DEFAULT f())");
    pqb_pool *const pool = open_pool(1);

    CHECK_INT(run_two(pool, "SELECT f() FROM t"), 0);
    CHECK_INT(run_two(pool, "INSERT INTO dated (id) VALUES (1)"), 0);
    CHECK_INT(COUNTER(pool, SENDS), 2);
    CHECK_INT(COUNTER(pool, SHARED), 0);
    pqb_pool_free(pool);
}

SCENARIO(a_second_connection_asks_nothing_again)
{
    pqb_conn *conns[2];
    observe("CREATE TABLE t (id int)");
    pqb_pool *const pool = open_pool(2);

    CHECK_OK(pqb_pool_borrow(pool, 0, &conns[0], NULL));
    run_two(pool, "INSERT INTO t VALUES (1)");
    CHECK_OK(pqb_pool_borrow(pool, 0, &conns[1], NULL));
    CHECK_OK(pqb_pool_give_back(pool, conns[0]));
    const int64_t batches = pqb_counter(conns[0], PQB_COUNT_BATCHES);
    CHECK_INT(run_two(pool, "INSERT INTO t VALUES (1)"), 0);
    CHECK_INT(pqb_counter(conns[0], PQB_COUNT_BATCHES), batches + 1);
    CHECK_OK(pqb_pool_give_back(pool, conns[1]));
    pqb_pool_free(pool);
}

SCENARIO(a_role_that_may_not_read_or_change_settings_is_served)
{
    observe("CREATE TABLE t (id int); GRANT ALL ON t TO PUBLIC;"
            "REVOKE SELECT ON pg_settings FROM PUBLIC;"
            "REVOKE EXECUTE ON FUNCTION set_config FROM PUBLIC");
    pqb_pool *const pool = open_pool_with(1, "SET ROLE pg_signal_backend");
    pqb_batch *batches[] = {new_insert(0, 1), new_insert(0, 2), new_insert(PQB_MERGE, 3),
                            new_insert(PQB_MERGE, 4)};

    run_all(pool, batches, COUNT_OF(batches));
    CHECK_STR(pool_value(pool, "SHOW role"), "pg_signal_backend");
    CHECK_SEEN(IDS, "1,2,3,4");
    CHECK_INT(COUNTER(pool, RECONNECTS), 0);
    observe("GRANT SELECT ON pg_settings TO PUBLIC;"
            "GRANT EXECUTE ON FUNCTION set_config TO PUBLIC");
    pqb_pool_free(pool);
    free_batches(batches, COUNT_OF(batches));
}
