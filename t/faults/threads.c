/* A connection for each of many threads, and one more thread that cancels them all. */
#include "sweep.h"
#include "trial.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

enum { THREADS = 8 };

typedef struct {
    pthread_t thread;
    dice dice;
    test_session session;
    trial *trials;
    size_t count, cancelled;
} worker;

static atomic_int working = THREADS;

/* Only a cancel can end this wait, so each one that is lost shows as a hang. */
static void sleep_until_cancelled(test_session *s)
{
    pqb_batch_clear(s->batch);
    pqb_add(s->batch, "SELECT pg_sleep(3600)");
    CHECK_RUN(s->conn, s->batch, PQB_E_CANCELLED);
}

static void *work(void *data)
{
    worker *w = data;
    pqb_conn *conn = w->session.conn;

    sleep_until_cancelled(&w->session);
    for (trial *t = w->trials; t < w->trials + w->count; t++) {
        *t = trial_new(&workloads[roll(&w->dice, workload_count)]);
        trial_run(t, conn);
        trial_release(t);
        w->cancelled += t->status == PQB_E_CANCELLED;
        CHECK_STR(pqb_conn_error_message(conn), "");
        if (!pqb_is_clean(conn)) {
            trial_check_own_transaction(t);
            test_query(w->session.pg, "ROLLBACK");
        }
    }
    working--;
    return NULL;
}

SCENARIO(cancel_from_another_thread)
{
    worker workers[THREADS] = {0};
    dice d = dice_for(THREADS);
    size_t cancelled = 0;
    tally sum = {0};

    test_watchdog((unsigned)sweep_size(60, 1200));
    workload_create_tables();
    for (size_t i = 0; i < THREADS; i++) {
        worker *w = &workers[i];
        *w =
            (worker){.dice = dice_for(i), .session = test_open(0), .count = sweep_size(100, 10000)};
        w->trials = test_alloc(w->count * sizeof(trial));
        without_notices(w->session.pg);
        CHECK_INT(pthread_create(&w->thread, NULL, work, w), 0);
    }
    while (working > 0) {
        CHECK_OK(pqb_cancel(workers[roll(&d, THREADS)].session.conn));
        nanosleep(&(struct timespec){.tv_nsec = (long)roll(&d, 4000000)}, NULL);
    }
    for (worker *w = workers; w < workers + THREADS; w++) {
        pthread_join(w->thread, NULL);
        test_close(&w->session);
        for (size_t i = 0; i < w->count; i++)
            trial_verify(&w->trials[i], &sum);
        cancelled += w->cancelled;
    }
    CHECK(cancelled > 0 && sum.kept > 0);
    CHECK_INT(sum.unknown, 0);
    tally_print("threads", &sum);
    printf("threads: %zu trials were cancelled\n", cancelled);
}
