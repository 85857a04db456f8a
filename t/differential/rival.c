/* The other connection, as it holds locks that an episode runs into. It has a thread. */
#include "round.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

/* A statement of the library's that has waited this long is taken to wait for good. */
#define PATIENCE "250 ms"

struct rival {
    const episode *work;
    PGconn *pg;
    int watched; /* the process of the side's first connection */
    pthread_t thread;
    atomic_bool episode_ended;
    const char *story;
};

/* When the watched connection began to wait for this one, or "" if it does not wait. */
static const char *start_of_wait(const rival *r)
{
    return test_query(r->pg, test_format("SELECT waitstart FROM pg_locks WHERE pid = %d"
                                         " AND pg_backend_pid() = ANY (pg_blocking_pids(%d))"
                                         " AND waitstart IS NOT NULL",
                                         r->watched, r->watched));
}

static bool is_in_episode(const episode *work, const char *sql)
{
    for (size_t n = 0; n < work->count; n++)
        for (size_t i = 0; i < work->jobs[n].count; i++)
            if (strcmp(work->jobs[n].statements[i].sql, sql) == 0)
                return true;
    return false;
}

/*
 * A merged statement may wait for a moment and then give way, so to act on that wait would be a
 * race. A statement in its own place, as it was written, stays blocked. The second look shows that
 * the text was read during the same wait.
 */
static bool stays_blocked(const rival *r)
{
    const char *const since = start_of_wait(r);

    if (*since == '\0')
        return false;
    const char *const sql = test_query(
        r->pg,
        test_format("SELECT pg_stat_clear_snapshot(); SELECT query FROM pg_stat_get_activity(%d)",
                    r->watched));
    const char *const is_long =
        test_query(r->pg, test_format("SELECT clock_timestamp() - '%s' > '" PATIENCE "'", since));
    return (is_in_episode(r->work, sql) || *is_long == 't') && strcmp(start_of_wait(r), since) == 0;
}

static void act(rival *r)
{
    CHECK_INT(PQsendQuery(r->pg, r->work->rival.then), 1);
    for (PGresult *result; (result = PQgetResult(r->pg)) != NULL; PQclear(result))
        r->story =
            test_format("%s%s%s; ", r->story, PQcmdStatus(result), PQresultErrorMessage(result));
}

static void *watch(void *data)
{
    rival *const r = data;

    while (*r->story == '\0' && !atomic_load(&r->episode_ended)) {
        if (stays_blocked(r))
            act(r);
        else
            test_sleep_ms(2);
    }
    if (PQtransactionStatus(r->pg) != PQTRANS_IDLE)
        test_query(r->pg, "ROLLBACK");
    return NULL;
}

rival *start_rival(const side *on, const episode *work)
{
    if (work->rival.holds == NULL)
        return NULL;

    rival *const r = test_alloc(sizeof *r);
    r->work = work;
    r->pg = on->other;
    r->watched = PQbackendPID(on->pg);
    r->story = "";
    atomic_init(&r->episode_ended, false);
    /* The library would hide a deadlock by a second attempt, so this side must find it first. */
    test_query(r->pg,
               test_format("BEGIN; SET LOCAL deadlock_timeout = '10ms'; %s", work->rival.holds));
    CHECK_INT(pthread_create(&r->thread, NULL, watch, r), 0);
    return r;
}

const char *finish_rival(rival *r)
{
    if (r == NULL)
        return "";
    atomic_store(&r->episode_ended, true);
    CHECK_INT(pthread_join(r->thread, NULL), 0);
    return r->story;
}
