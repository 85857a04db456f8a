/* Ends backends and restarts the server while several threads write, with fsync on. */
#include "control.h"
#include "sweep.h"
#include "trial.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { WORKERS = 4, TRIALS_BETWEEN_FAULTS = 12, SETTLE_MS = 5000 };

typedef enum { TERMINATE, KILL, RESTART_FAST, RESTART_IMMEDIATE, FAULT_KINDS } server_fault;

typedef struct {
    pthread_t thread;
    dice dice;
    trial *trials;
    size_t count, capacity, lost, settled;
} worker;

static atomic_bool stopping;
static atomic_size_t progress;

static void keep(worker *w, const trial *t)
{
    if (w->count == w->capacity) {
        w->capacity = w->capacity * 2 + 1024;
        w->trials = realloc(w->trials, w->capacity * sizeof *t);
        CHECK(w->trials != NULL);
    }
    w->trials[w->count++] = *t;
}

static void recover(worker *w, trial *t, PGconn *pg, pqb_conn *conn)
{
    reconnect(pg);
    if (!trial_can_settle(t))
        return;
    w->lost++;
    while (trial_settle(t, conn, SETTLE_MS) != PQB_OK)
        reconnect(pg);
    w->settled += !trial_can_settle(t);
}

static void *work(void *data)
{
    worker *w = data;
    PGconn *pg = without_notices(PQconnectdb(test_format("%s application_name=w", test_dsn(NULL))));

    reconnect(pg);
    pqb_conn *conn = test_attach(pg);
    while (!stopping) {
        trial t = trial_new(roll(&w->dice, 3) ? &workloads[roll(&w->dice, workload_count)]
                                              : workload_named("settling"));
        trial_run(&t, conn);
        if (pqb_is_clean(conn) && t.status != PQB_E_CONNECTION)
            progress++;
        else
            recover(w, &t, pg, conn);
        trial_release(&t);
        keep(w, &t);
    }
    pqb_detach(conn);
    PQfinish(pg);
    return NULL;
}

static int pick_backend(void)
{
    int backend = 0;
    while (backend == 0)
        backend =
            (int)strtol(observe("SELECT pid FROM pg_stat_activity WHERE application_name = 'w'"
                                " ORDER BY random() LIMIT 1"),
                        NULL, 10);
    return backend;
}

static void inflict(server_fault fault)
{
    if (fault == TERMINATE) {
        observe(test_format("SELECT pg_terminate_backend(%d, 10000)", pick_backend()));
    } else if (fault == KILL) {
        server_kill_backend(pick_backend());
    } else {
        server_stop(MAIN_SERVER, fault == RESTART_FAST ? "fast" : "immediate");
        server_start(MAIN_SERVER);
        reconnect(test_observer());
    }
}

/* A backend that was picked must still be there, so all wait until every worker is back. */
static void await_load(dice *d)
{
    AWAIT_SEEN("SELECT count(*) FROM pg_stat_activity"
               " WHERE application_name = 'w' AND query <> ''",
               test_format("%d", WORKERS));
    for (const size_t enough = progress + 1 + roll(d, TRIALS_BETWEEN_FAULTS); progress < enough;)
        test_sleep_ms(1);
}

SCENARIO(faults_under_load)
{
    worker workers[WORKERS] = {0};
    size_t inflicted[FAULT_KINDS] = {0};
    size_t lost = 0;
    size_t settled = 0;
    dice d = dice_for(WORKERS);
    tally sum = {0};

    without_notices(test_observer());
    CHECK_SEEN("SHOW fsync", "on");
    workload_create_tables();
    for (size_t i = 0; i < WORKERS; i++) {
        workers[i].dice = dice_for(i);
        CHECK_INT(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    for (size_t n = 0; n < sweep_size(24, 1000); n++) {
        /* The quick form has one of each of the slow faults. */
        const server_fault fault =
            n < FAULT_KINDS || test_full() ? (server_fault)(n % FAULT_KINDS) : TERMINATE;
        if (!sweep_takes(n / FAULT_KINDS))
            continue;
        test_watchdog(120);
        await_load(&d);
        inflict(fault);
        inflicted[fault]++;
    }
    stopping = true;
    for (size_t i = 0; i < WORKERS; i++)
        pthread_join(workers[i].thread, NULL);

    test_watchdog(1200);
    await_other_backends_gone();
    for (worker *w = workers; w < workers + WORKERS; w++) {
        for (size_t i = 0; i < w->count; i++)
            trial_verify(&w->trials[i], &sum);
        lost += w->lost;
        settled += w->settled;
        free(w->trials);
    }
    tally_print("load", &sum);
    printf("load: %zu terminated, %zu killed, %zu fast and %zu immediate restarts;"
           " %zu of %zu lost commits settled\n",
           inflicted[TERMINATE], inflicted[KILL], inflicted[RESTART_FAST],
           inflicted[RESTART_IMMEDIATE], settled, lost);
}
