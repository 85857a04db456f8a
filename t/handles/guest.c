/* The library is a guest on the connection and in the process. */
#include "support.h"

#include <dirent.h>
#include <libpq-events.h>
#include <signal.h>
#include <sys/time.h>

SCENARIO(the_pgconn_is_the_callers_between_batches)
{
    test_session s = open_with_table(0);
    for (int key = 1; key < 6; key += 2) {
        pqb_batch_clear(s.batch);
        add_inserts(s.batch, key, key);
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        test_query(s.pg, test_format("INSERT INTO t VALUES (%d)", key + 1));
    }
    CHECK_SEEN(KEYS_IN_T, "1,2,3,4,5,6");
    test_close(&s);
}

SCENARIO(the_pgconn_keeps_its_modes)
{
    for (int modes = 0; modes < 4; modes++) {
        const int nonblocking = modes & 1;
        const PGpipelineStatus pipeline = modes & 2 ? PQ_PIPELINE_ON : PQ_PIPELINE_OFF;
        test_context("modes %d", modes);
        PGconn *pg = test_connect();
        CHECK_INT(PQsetnonblocking(pg, nonblocking), 0);
        CHECK(pipeline == PQ_PIPELINE_OFF || PQenterPipelineMode(pg));
        pqb_conn *conn = pqb_attach(pg);
        check_usable(conn);
        CHECK_INT(PQisnonblocking(pg), nonblocking);
        CHECK_INT(PQpipelineStatus(pg), pipeline);
        CHECK_OK(pqb_detach(conn));
        CHECK_INT(PQisnonblocking(pg), nonblocking);
        CHECK_INT(PQpipelineStatus(pg), pipeline);
        PQfinish(pg);
    }
}

SCENARIO(notices_and_notifications_reach_the_caller)
{
    const char *notices;
    test_session s = test_open(0);
    collect_notices(s.pg, &notices);
    test_query(s.pg, "LISTEN news");
    FILL(s.batch, "DO $$BEGIN RAISE NOTICE 'one'; END$$", "NOTIFY news, 'payload'",
         "DO $$BEGIN RAISE WARNING 'two'; END$$");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    PGnotify *notification = PQnotifies(s.pg);
    CHECK(notification != NULL);
    CHECK_STR(notification->extra, "payload");
    PQfreemem(notification);

    pqb_detach(s.conn);
    s.conn = NULL;
    test_query(s.pg, "DO $$BEGIN RAISE NOTICE 'three'; END$$");
    CHECK_STR(notices, "one\ntwo\nthree\n");
    test_close(&s);
}

SCENARIO(our_own_statements_raise_no_notices)
{
    const char *notices;
    test_session s = open_with_table(0);
    collect_notices(s.pg, &notices);
    FILL(s.batch, "LOCK t", "SELECT 1");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    FILL(s.batch, "LOCK t", "SELECT 1/0");
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    FILL(s.batch, "BEGIN", "LOCK t", "COMMIT", "LOCK t", "SELECT 1");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    test_query(s.pg, "BEGIN");
    FILL(s.batch, "LOCK t", "SELECT 1");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_STR(notices, "");
    test_close(&s);
}

SCENARIO(the_callers_prepared_statements_stay)
{
    test_session s = open_with_table(0);
    test_query(s.pg, "PREPARE mine AS SELECT 42");
    CHECK_OK(pqb_set_option(s.conn, PQB_OPT_CACHE_SIZE, 1));
    FILL(s.batch, "TABLE t", "TABLE t", "EXECUTE mine", "EXECUTE mine", "TABLE t", "TABLE t");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    observe("ALTER TABLE t ADD b int");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    FILL(s.batch, "DROP TABLE t", "EXECUTE mine");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_STR(test_query(s.pg, "EXECUTE mine"), "42");
    test_close(&s);
}

static int count_results(PGEventId event, void *details, void *count)
{
    (void)details;
    *(int *)count += event == PGEVT_RESULTCREATE;
    return 1;
}

SCENARIO(the_callers_event_procedure_keeps_working)
{
    int results = 0;
    test_session s = test_open(0);
    CHECK(PQregisterEventProc(s.pg, count_results, "counter", &results));
    check_usable(s.conn);
    CHECK(results > 0);
    test_close(&s);
}

static int count_entries(const char *path)
{
    int count = 0;
    DIR *folder = opendir(path);
    CHECK(folder != NULL);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static const char *describe_process(void)
{
    const char *text =
        test_format("%d threads, %d files, signals:", count_entries("/proc/self/task"),
                    count_entries("/proc/self/fd"));
    sigset_t blocked;
    CHECK_INT(sigprocmask(SIG_BLOCK, NULL, &blocked), 0);
    for (int number = 1; number <= SIGSYS; number++) {
        struct sigaction action;
        CHECK_INT(sigaction(number, NULL, &action), 0);
        text = test_format("%s %d%d", text, action.sa_handler == SIG_DFL,
                           sigismember(&blocked, number));
    }
    return text;
}

SCENARIO(no_threads_handlers_or_files_are_left)
{
    PGconn *pg = test_connect();
    const char *before = describe_process();
    pqb_conn *conn = pqb_attach(pg);
    check_usable(conn);
    CHECK_OK(pqb_detach(conn));
    CHECK_STR(describe_process(), before);
    PQfinish(pg);
}

static volatile sig_atomic_t alarms;

static void count_alarm(int number)
{
    (void)number;
    alarms++;
}

SCENARIO(the_callers_signals_do_not_break_a_wait)
{
    const struct sigaction action = {.sa_handler = count_alarm};
    const struct itimerval often = {{0, 1000}, {0, 1000}}, never = {{0, 0}, {0, 0}};
    test_session s = open_with_table(0);
    FILL(s.batch, "SELECT pg_sleep(0.05)");
    add_inserts(s.batch, 1, 3000);
    CHECK_INT(sigaction(SIGALRM, &action, NULL), 0);
    CHECK_INT(setitimer(ITIMER_REAL, &often, NULL), 0);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_INT(setitimer(ITIMER_REAL, &never, NULL), 0);
    CHECK(alarms > 0);
    CHECK_SEEN("SELECT count(*) FROM t", "3000");
    test_close(&s);
}
