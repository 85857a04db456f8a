/* The library as a guest in a process: signals, high descriptors, and fork. */
#include "relay.h"
#include "sweep.h"
#include "trial.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LARGE = 8 * 1024 * 1024, STORM_INTERVAL_US = 200 };

static volatile sig_atomic_t signals_seen;
static pqb_conn *volatile to_cancel;

static void on_alarm(int signal_number)
{
    (void)signal_number;
    signals_seen++;
    if (to_cancel)
        pqb_cancel(to_cancel); /* NOLINT(bugprone-signal-handler,cert-sig30-c): it is safe there */
}

/* Without SA_RESTART, so that every wait is interrupted. 0 ends the storm. */
static void storm(int interval_us)
{
    const struct itimerval timer = {{0, interval_us}, {0, interval_us}};

    CHECK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL) == 0);
    CHECK(setitimer(ITIMER_REAL, &timer, NULL) == 0);
}

/* More than the sockets hold, so that the sender has to wait. */
static void add_large(pqb_batch *batch)
{
    static char large[LARGE];
    pqb_add(batch, "SELECT length($1::bytea)", pqb_lend(pqb_bytes(large, sizeof large)));
}

SCENARIO(signals_during_every_wait)
{
    test_session s = test_open(0);
    int tries = 0;

    test_watchdog((unsigned)sweep_size(60, 600));
    workload_create_tables();
    without_notices(s.pg);
    storm(STORM_INTERVAL_US);
    trial_every_workload(s.conn, sweep_size(2, 500), "signals");

    pqb_add(s.batch, "SELECT pg_sleep(0.03)");
    add_large(s.batch);
    pqb_add(s.batch, "SELECT repeat('x', 4000000)");
    CHECK_OK(pqb_seal(s.conn, s.batch));
    CHECK_OK(pqb_drain(s.conn));
    CHECK_OUTCOMES(s.batch, "CCC");
    check_deadline_cancels(s.conn);

    pqb_batch_clear(s.batch);
    pqb_add(s.batch, "DO 'BEGIN RAISE serialization_failure; END'");
    pqb_add(s.batch, "SELECT 1");
    CHECK_INT(pqb_run_retrying(s.conn, s.batch, 3, 10, &tries), PQB_E_STATEMENT);
    CHECK_INT(tries, 3);

    pqb_batch_clear(s.batch);
    pqb_add(s.batch, "SELECT pg_sleep(3600)");
    to_cancel = s.conn;
    CHECK_RUN(s.conn, s.batch, PQB_E_CANCELLED);
    to_cancel = NULL;
    storm(0);
    CHECK(signals_seen > 0);
    printf("signals: %d were handled\n", (int)signals_seen);
    test_close(&s);
}

/* SIGPIPE has its default action here, which would end the scenario. */
SCENARIO(no_sigpipe)
{
    relay *r = relay_open();
    pqb_batch *batch = pqb_batch_new(0);
    sigset_t blocked;

    CHECK(signal(SIGPIPE, SIG_DFL) != SIG_ERR);
    workload_create_tables();
    workload_add(batch, 'i', 1);
    add_large(batch);
    for (size_t offset = 0; offset < LARGE; offset = offset * 8 + 1) {
        PGconn *pg = relay_connect(r);
        pqb_conn *conn = test_attach(pg);

        relay_arm(r, (link_fault){.kind = FAULT_RESET, .offset = offset});
        CHECK_RUN(conn, batch, PQB_E_CONNECTION);
        CHECK_RUN(conn, batch, PQB_E_CONNECTION);
        pqb_detach(conn);
        PQfinish(pg);
        relay_await_quiet(r);
    }
    CHECK_SEEN("SELECT count(*) FROM ledger", "0");
    CHECK(signal(SIGPIPE, SIG_DFL) == SIG_DFL);
    CHECK(sigprocmask(SIG_BLOCK, NULL, &blocked) == 0 && !sigismember(&blocked, SIGPIPE));
    pqb_batch_free(batch);
    relay_close(r);
}

SCENARIO(descriptors_above_1024)
{
    struct rlimit limit;

    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = (rlim_t)FD_SETSIZE * 2;
    if (setrlimit(RLIMIT_NOFILE, &limit) != 0)
        test_skip("the hard limit on open files is below 2048");
    for (int fd = 0; fd <= FD_SETSIZE;)
        CHECK((fd = open("/dev/null", O_RDONLY | O_CLOEXEC)) >= 0);

    test_session s = test_open(0);
    CHECK(pqb_socket(s.conn) > FD_SETSIZE && pqb_wake_socket(s.conn) > FD_SETSIZE);
    workload_create_tables();
    without_notices(s.pg);
    trial_every_workload(s.conn, 1, "high descriptors");
    check_deadline_cancels(s.conn);
    test_close(&s);
}

/* A child may free its handles in any order. It must leave the PGconn, as libpq asks. */
static void fork_and_free(pqb_conn *conn, pqb_batch *const batches[2], size_t detach_at)
{
    int status = 0;
    const pid_t child = fork();

    if (child == 0) {
        for (size_t i = 0; i <= 2; i++) {
            if (i == detach_at)
                pqb_detach(conn);
            if (i < 2)
                pqb_batch_free(batches[i]);
        }
        _exit(EXIT_SUCCESS);
    }
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    CHECK_INT(status, 0);
}

SCENARIO(fork_with_batches_in_flight)
{
    test_session s = test_open(0);
    pqb_batch *const batches[] = {s.batch, pqb_batch_new(0)};

    workload_create_tables();
    CHECK(pqb_wake_socket(s.conn) >= 0);
    for (size_t detach_at = 0; detach_at <= 2; detach_at++) {
        /* The first batch waits for the lock with its commit sent; the second is half sent. */
        observe("TRUNCATE ledger; SELECT pg_advisory_lock(1)");
        pqb_add(batches[0], "SELECT pg_advisory_xact_lock(1)");
        workload_add(batches[0], 'i', 1);
        workload_add(batches[1], 'i', 2);
        add_large(batches[1]);
        workload_add(batches[1], 'i', 3);
        CHECK_OK(pqb_seal(s.conn, batches[0]));
        CHECK_OK(pqb_seal(s.conn, batches[1]));
        fork_and_free(s.conn, batches, detach_at);

        observe("SELECT pg_advisory_unlock(1)");
        CHECK_OK(pqb_drain(s.conn));
        CHECK_OUTCOMES(batches[0], "CC");
        CHECK_OUTCOMES(batches[1], "CCC");
        CHECK_SEEN("SELECT id FROM ledger ORDER BY id", "1,2,3");
        pqb_batch_clear(batches[0]);
        pqb_batch_clear(batches[1]);
    }
    pqb_batch_free(batches[1]);
    test_close(&s);
}
