/* Loses the answer to a commit, changes the server's history, and then asks pqb_settle. */
#include "control.h"
#include "sweep.h"
#include "workload.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum { PATIENT_MS = 20000, BRIEF_MS = 30 };

typedef struct {
    test_session s;
    PGconn *keeper; /* holds the lock that the commit waits for */
    int backend;
    const char *xid;
} lost_commit;

/*
 * A held cursor is run by the commit. This one waits there, and only then writes
 * row 1: so far the transaction has logged nothing, and a crash forgets its id.
 */
static const char write_at_commit[] = "DECLARE c CURSOR WITH HOLD FOR SELECT public.late_write()";

static void create_objects(void)
{
    without_notices(test_observer());
    workload_create_tables();
    observe("CREATE FUNCTION late_write() RETURNS void LANGUAGE sql"
            " AS 'SELECT pg_advisory_xact_lock(1); INSERT INTO public.ledger VALUES (1)'");
}

static lost_commit prepare_on(const char *dsn, unsigned flags)
{
    lost_commit l = {.s.pg = without_notices(test_connect_to(dsn)),
                     .keeper = without_notices(test_connect_to(dsn))};

    l.s.conn = test_attach(l.s.pg);
    l.s.batch = pqb_batch_new(flags);
    l.backend = PQbackendPID(l.s.pg);
    test_query(l.keeper, "SELECT pg_advisory_lock(1)");
    return l;
}

static void cut_during_commit(lost_commit *l)
{
    CHECK_OK(pqb_seal(l->s.conn, l->s.batch));
    while (!*test_query(l->keeper, "SELECT pid FROM pg_locks WHERE NOT granted")) {
        CHECK_OK(pqb_process(l->s.conn));
        CHECK_STR(pqb_error_message(l->s.batch), "");
    }
    l->xid = test_query(
        l->keeper, test_format("SELECT backend_xid FROM pg_stat_get_activity(%d)", l->backend));
    CHECK(shutdown(PQsocket(l->s.pg), SHUT_RDWR) == 0);
    CHECK_INT(pqb_wait(l->s.conn, l->s.batch), PQB_E_CONNECTION);
    CHECK_INT(pqb_batch_outcome(l->s.batch), PQB_UNKNOWN);
}

static lost_commit lose_commit(void)
{
    lost_commit l = prepare_on(test_dsn(NULL), PQB_SETTLE);

    pqb_add(l.s.batch, write_at_commit);
    cut_during_commit(&l);
    return l;
}

static lost_commit begin(void)
{
    create_objects();
    return lose_commit();
}

static void let_it_commit(const lost_commit *l)
{
    test_query(l->keeper, "SELECT pg_advisory_unlock(1)");
    AWAIT_SEEN(test_format("SELECT pid FROM pg_stat_get_activity(%d)", l->backend), "");
}

static void make_it_abort(const lost_commit *l)
{
    observe(test_format("SELECT pg_terminate_backend(%d, %d)", l->backend, PATIENT_MS));
}

static void restart(const char *mode)
{
    server_stop(MAIN_SERVER, mode);
    server_start(MAIN_SERVER);
    reconnect(test_observer());
}

/* Commits other transactions until the server says "committed" of the lost one's id. */
static void reuse_id(PGconn *pg, const lost_commit *l)
{
    while (strtoll(test_query(pg, "SELECT txid_current()"), NULL, 10) < strtoll(l->xid, NULL, 10))
        continue;
    test_query(pg, "INSERT INTO pair SELECT txid_current()");
    CHECK_STR(test_query(pg, test_format("SELECT pg_xact_status('%s')", l->xid)), "committed");
}

/* Settles on the reset connection, compares with the table, and ends the case. */
static void expect(lost_commit *l, const char *outcomes, const char *rows)
{
    reconnect(l->s.pg);
    CHECK_OK(pqb_settle(l->s.conn, l->s.batch, PATIENT_MS));
    CHECK_OUTCOMES(l->s.batch, outcomes);
    CHECK_INT(pqb_batch_outcome(l->s.batch),
              pqb_outcome_of(l->s.batch, pqb_batch_size(l->s.batch) - 1));
    CHECK_INT(pqb_nothing_kept(l->s.batch), !strpbrk(outcomes, "C?"));
    CHECK_INT(pqb_status(l->s.batch), PQB_E_CONNECTION);
    CHECK(pqb_is_clean(l->s.conn));
    CHECK_SEEN("SELECT id FROM ledger ORDER BY id", rows);
    PQfinish(l->keeper);
    test_close(&l->s);
}

static void expect_other_server_cannot_tell(const lost_commit *l)
{
    PGconn *pg = test_connect_to(test_dsn("other"));
    pqb_conn *conn = test_attach(pg);

    CHECK_OK(pqb_settle(conn, l->s.batch, PATIENT_MS));
    CHECK_OUTCOMES(l->s.batch, "?");
    pqb_detach(conn);
    PQfinish(pg);
}

/* ---- A server that keeps running ---- */

SCENARIO(waits_for_the_old_backend)
{
    lost_commit l = begin();

    CHECK_INT(pqb_settle(l.s.conn, l.s.batch, 0), PQB_E_CONNECTION);
    reconnect(l.s.pg);
    CHECK_INT(pqb_settle(l.s.conn, l.s.batch, 0), PQB_E_DEADLINE);
    const int64_t start = test_now_ms();
    CHECK_INT(pqb_settle(l.s.conn, l.s.batch, BRIEF_MS), PQB_E_DEADLINE);
    CHECK(test_now_ms() - start >= BRIEF_MS - 1);
    CHECK_OUTCOMES(l.s.batch, "?");
    CHECK(PQsendQuery(l.keeper, "SELECT pg_sleep(0.1), pg_advisory_unlock(1)"));
    expect(&l, "C", "1");
}

SCENARIO(aborted)
{
    lost_commit l = begin();
    make_it_abort(&l);
    expect(&l, "R", "");
}

SCENARIO(subtransactions_and_earlier_commits)
{
    for (int commits = 0; commits <= 1; commits++) {
        commits ? (void)observe("TRUNCATE ledger") : create_objects();
        lost_commit l = prepare_on(test_dsn(NULL), PQB_SETTLE | PQB_BINARY_RESULTS);
        const char *script = "BiCBPiTi";
        for (int64_t i = 0; script[i]; i++)
            workload_add(l.s.batch, script[i], 10 + i);
        pqb_add(l.s.batch, write_at_commit);
        workload_add(l.s.batch, 'C', 0);
        cut_during_commit(&l);
        (commits ? let_it_commit : make_it_abort)(&l);
        expect(&l, commits ? "CCCCCRCCCC" : "CCCRRRRRRR", commits ? "1,11,17" : "11");
    }
}

SCENARIO(plain_user_with_odd_settings)
{
    create_objects();
    observe("DROP ROLE IF EXISTS plain; CREATE USER plain;"
            "CREATE FUNCTION pg_xact_status(xid8) RETURNS text RETURN 'aborted';"
            "CREATE FUNCTION pg_is_in_recovery() RETURNS bool RETURN true");
    lost_commit l = prepare_on(
        test_format("%s user=plain options='-c search_path=public,pg_catalog -c DateStyle=German"
                    " -c default_transaction_isolation=serializable'",
                    test_dsn(NULL)),
        PQB_SETTLE | PQB_READ_ONLY);

    test_query(l.s.pg, "SET TimeZone = 'Asia/Kathmandu'; SET DateStyle = SQL");
    pqb_add(l.s.batch, "DECLARE c CURSOR WITH HOLD FOR SELECT pg_advisory_xact_lock(1)");
    cut_during_commit(&l);
    let_it_commit(&l);
    expect(&l, "C", "");
}

SCENARIO(statistics_reset_by_hand)
{
    lost_commit l = begin();
    const char *before = observe("SELECT stats_reset FROM pg_stat_archiver");

    let_it_commit(&l);
    observe("SELECT pg_stat_reset_shared('archiver')");
    /* Before PostgreSQL 15 a reset takes a moment to show. */
    AWAIT_SEEN(test_format("SELECT stats_reset > '%s' FROM pg_stat_archiver", before), "t");
    expect(&l, "C", "1");
}

SCENARIO(wrong_use)
{
    lost_commit l = begin();
    test_session fresh = test_open(PQB_SETTLE);

    CHECK_INT(pqb_settle(NULL, l.s.batch, 0), PQB_E_USAGE);
    CHECK_INT(pqb_settle(fresh.conn, NULL, 0), PQB_E_MEMORY);
    CHECK_INT(pqb_settle(fresh.conn, l.s.batch, -1), PQB_E_USAGE);
    CHECK_INT(pqb_settle(fresh.conn, fresh.batch, 0), PQB_E_USAGE);
    pqb_add(fresh.batch, "BEGIN");
    CHECK_RUN(fresh.conn, fresh.batch, PQB_OK);
    CHECK_OK(pqb_settle(fresh.conn, fresh.batch, 0));
    CHECK_INT(pqb_settle(fresh.conn, l.s.batch, 0), PQB_E_USAGE);
    CHECK_INT(PQtransactionStatus(fresh.pg), PQTRANS_INTRANS);
    make_it_abort(&l);
    expect(&l, "R", "");

    l = prepare_on(test_dsn(NULL), 0);
    pqb_add(l.s.batch, write_at_commit);
    cut_during_commit(&l);
    reconnect(l.s.pg);
    CHECK_INT(pqb_settle(l.s.conn, l.s.batch, 0), PQB_E_USAGE);
    PQfinish(l.keeper);
    test_close(&l.s);
    test_close(&fresh);
}

/* The server forgets ids a million at a time. */
SCENARIO(long_forgotten_id)
{
    lost_commit l = begin();

    test_watchdog(300);
    let_it_commit(&l);
    observe("DO 'BEGIN FOR n IN 1..1100000 LOOP PERFORM txid_current(); COMMIT; END LOOP; END'");
    observe("ALTER DATABASE template0 ALLOW_CONNECTIONS true");
    server_shell(MAIN_SERVER, test_format("vacuumdb -qaF --maintenance-db='%s'", test_dsn("unix")));
    CHECK_SEEN(test_format("SELECT pg_xact_status('%s')", l.xid), "NULL");
    expect(&l, "?", "1");
}

/* ---- Restarts and crashes ---- */

SCENARIO(clean_restarts)
{
    lost_commit l = begin();
    let_it_commit(&l);
    restart("fast");
    restart("fast");
    expect(&l, "C", "1");
}

SCENARIO(crash_before_the_commit)
{
    lost_commit l = begin();
    server_kill_backend(l.backend);
    expect(&l, "R", "");
}

SCENARIO(crash_after_the_commit)
{
    lost_commit l = begin();
    let_it_commit(&l);
    restart("immediate");
    expect(&l, "?", "1");
}

SCENARIO(id_reused_after_a_backend_crash)
{
    lost_commit l = begin();
    server_kill_backend(l.backend);
    reuse_id(test_observer(), &l);
    expect(&l, "?", "");
}

SCENARIO(id_reused_between_two_crashes_and_a_clean_restart)
{
    lost_commit l = begin();
    restart("immediate");
    reuse_id(test_observer(), &l);
    restart("immediate");
    restart("fast");
    expect(&l, "?", "");
}

/* Another connection saw the row, but the log writer slept, so the crash loses it. */
SCENARIO(asynchronous_commit_lost_in_a_crash)
{
    create_objects();
    lost_commit l = prepare_on(test_dsn(NULL), PQB_SETTLE);

    test_query(l.s.pg, "SET synchronous_commit = off");
    pqb_add(l.s.batch, write_at_commit);
    cut_during_commit(&l);
    let_it_commit(&l);
    CHECK_SEEN("SELECT id FROM ledger", "1");
    restart("immediate");

    const char *rows = observe("SELECT id FROM ledger");
    expect(&l, *rows ? "?" : "R", rows);
}

SCENARIO(restored_copy_of_a_stopped_server)
{
    create_objects();
    server_stop(MAIN_SERVER, "fast");
    server_shell(MAIN_SERVER, "cp -a data saved");
    server_start(MAIN_SERVER);

    lost_commit l = lose_commit();
    server_stop(MAIN_SERVER, "immediate");
    server_shell(MAIN_SERVER, "rm -r data; mv saved data");
    server_start(MAIN_SERVER);
    reconnect(test_observer());
    reuse_id(test_observer(), &l);
    observe("CHECKPOINT");
    expect(&l, "?", "");
}

/* ---- Other servers ---- */

SCENARIO(asking_a_copy_or_a_standby)
{
    create_objects();
    for (int as_standby = 0; as_standby <= 1; as_standby++) {
        observe("TRUNCATE ledger");
        server_clone(as_standby);
        lost_commit l = lose_commit();
        PGconn *other = test_connect_to(test_dsn("other"));

        expect_other_server_cannot_tell(&l);
        if (as_standby)
            test_query(other, "SELECT pg_promote()");
        reuse_id(other, &l);
        expect_other_server_cannot_tell(&l);
        PQfinish(other);
        let_it_commit(&l);
        expect(&l, "C", "1");
    }
}

/* Each has the port of the main server, so that only its history tells it apart. */
static void replace_main_server(const char *how)
{
    server_stop(MAIN_SERVER, "immediate");
    server_shell(
        MAIN_SERVER,
        test_format("mv data old; %s; cp old/postgresql.conf old/server.* data; rm -r old", how));
    server_start(MAIN_SERVER);
    reconnect(test_observer());
}

SCENARIO(asking_a_promoted_standby_in_its_place)
{
    create_objects();
    server_clone(true);
    lost_commit l = lose_commit();

    server_stop(OTHER_SERVER, "fast");
    let_it_commit(&l);
    replace_main_server(test_format("cp -a '%s' data", getenv(OTHER_SERVER)));
    server_start(OTHER_SERVER);
    observe("SELECT pg_promote()");
    observe("CHECKPOINT");
    expect(&l, "?", "");
}

SCENARIO(asking_another_cluster_in_its_place)
{
    lost_commit l = begin();

    let_it_commit(&l);
    replace_main_server("initdb -N -A trust -U postgres -E UTF8 --locale=C >initdb.log");
    workload_create_tables();
    expect(&l, "?", "");
}

SCENARIO(lost_on_a_standby)
{
    create_objects();
    server_clone(true);
    lost_commit l = prepare_on(test_dsn("other"), PQB_SETTLE);

    pqb_add(l.s.batch, "DECLARE c CURSOR WITH HOLD FOR SELECT pg_advisory_xact_lock(1)");
    cut_during_commit(&l);
    expect(&l, "R", "");
}
