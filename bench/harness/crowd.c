#include "crowd.h"

#include "case.h"
#include "db.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { ITEMS = 100000, MOST_SIDES = 8, MOST_THREADS = 64, MOST_CALLS = 1 << 20, TEXT_SIZE = 24 };

static const double turn_seconds = 0.1;
static const double slow_seconds = 1;
static const double warm_up_seconds = 0.3;
/* Where runs are long enough to merge, each connection must first earn its questions. */
static const double learning_seconds = 2;

typedef enum { LOOK_UP_ITEM, INSERT_LOG, UPDATE_ITEM, LOOK_UP_RANGE, DELETE_LOG, KINDS } kind;

/* The pool finds pg_sleep in the view, so this goes alone, and holds one of its connections. */
static const char slow_sql[] = "SELECT * FROM bench_slow";
static const char *const kind_names[KINDS] = {"a", "b", "c", "d", "e"};
static const char *const kind_sql[KINDS] = {
    [LOOK_UP_ITEM] = "SELECT id, name FROM bench_item WHERE id = $1",
    [INSERT_LOG] = "INSERT INTO bench_log (id, note) VALUES ($1, 'a short note')",
    [UPDATE_ITEM] = "UPDATE bench_item SET n = n + 1 WHERE id = $1",
    [LOOK_UP_RANGE] = "SELECT id, n FROM bench_item WHERE id >= $1 ORDER BY id LIMIT 3",
    [DELETE_LOG] = "DELETE FROM bench_log WHERE id = $1"};

typedef struct {
    const crowd *crowd;
    pqb_pool *pool;
    /* The plain pool. */
    pthread_mutex_t mutex;
    pthread_cond_t freed;
    PGconn *idle[MOST_THREADS];
    int idle_count;
} side;

typedef struct {
    crowd_work work;
    side sides[MOST_SIDES];
    crowd_result *results;
    double seconds;
    pthread_barrier_t start;
    float *latencies;
    atomic_size_t calls;
    atomic_int_fast64_t next_id, logged, updated;
} arena;

typedef struct {
    arena *arena;
    side *side;
    int number;
    uint64_t random;
    double began, ended;
} member;

/* ---- One call. Each returns the row count, and the first value if there is one ---- */

static int64_t call_plain(side *s, kind what, int64_t key, int64_t *first)
{
    char text[TEXT_SIZE];
    const char *const value = text;

    snprintf(text, sizeof text, "%" PRId64, key);
    pthread_mutex_lock(&s->mutex);
    while (s->idle_count == 0)
        pthread_cond_wait(&s->freed, &s->mutex);
    PGconn *const pg = s->idle[--s->idle_count];
    pthread_mutex_unlock(&s->mutex);

    PGresult *const result = PQexecPrepared(pg, kind_names[what], 1, &value, NULL, NULL, 0);
    pthread_mutex_lock(&s->mutex);
    s->idle[s->idle_count++] = pg;
    pthread_mutex_unlock(&s->mutex);
    pthread_cond_signal(&s->freed);

    const int64_t count = strtoll(PQcmdTuples(result), NULL, 10);
    if (PQntuples(result) > 0)
        *first = strtoll(PQgetvalue(result, 0, 0), NULL, 10);
    PQclear(result);
    return count;
}

static int64_t call_pool(side *s, pqb_batch *batch, kind what, int64_t key, int64_t *first)
{
    pqb_batch_clear(batch);
    pqb_add(batch, kind_sql[what], pqb_int(key));
    if (pqb_pool_run(s->pool, batch) != PQB_OK)
        fail("%s", pqb_error_message(batch));
    pqb_get_int(batch, 0, 0, 0, first);
    return pqb_affected(batch, 0);
}

static void call(member *m, pqb_batch *batch, kind what, int64_t key)
{
    int64_t first = key;
    const int64_t count = m->side->crowd->is_plain ? call_plain(m->side, what, key, &first)
                                                   : call_pool(m->side, batch, what, key, &first);
    if (count != (what == LOOK_UP_RANGE ? 3 : 1) || first != key)
        fail("a wrong answer to %s, for %" PRId64, kind_sql[what], key);
}

/* ---- One turn ---- */

static int64_t random_item(member *m)
{
    m->random = m->random * UINT64_C(6364136223846793005) + 1;
    return (int64_t)((m->random >> 33) % (ITEMS - 3));
}

static void make_calls(member *m, pqb_batch *batch)
{
    arena *const a = m->arena;
    int64_t logged = 0, updated = 0, last_logged = -1;

    m->began = m->ended = seconds_now();
    for (int step = m->number; m->ended < m->began + a->seconds; step++) {
        kind what = a->work == CROWD_MIXED     ? (kind)(step % KINDS)
                    : a->work == CROWD_LOOKUPS ? LOOK_UP_ITEM
                                               : INSERT_LOG;
        what = what == DELETE_LOG && last_logged < 0 ? INSERT_LOG : what;
        last_logged = what == INSERT_LOG ? a->next_id++ : last_logged;
        call(m, batch, what,
             what == INSERT_LOG || what == DELETE_LOG ? last_logged : random_item(m));
        logged += (what == INSERT_LOG) - (what == DELETE_LOG);
        updated += what == UPDATE_ITEM;

        const double now = seconds_now();
        a->latencies[a->calls++ % MOST_CALLS] = (float)(now - m->ended);
        m->ended = now;
    }
    a->logged += logged;
    a->updated += updated;
}

static void *take_part(void *item)
{
    member *const m = item;
    const crowd *const rules = m->side->crowd;
    pqb_batch *const batch = pqb_batch_new(rules->flags);

    pqb_batch_set_deadline(batch, rules->deadline_ms);
    pthread_barrier_wait(&m->arena->start);
    if (rules->has_slow_thread && m->number == rules->threads - 1) {
        pqb_add(batch, slow_sql);
        if (pqb_pool_run(m->side->pool, batch) != PQB_OK)
            fail("%s", pqb_error_message(batch));
    } else {
        make_calls(m, batch);
    }
    pqb_batch_free(batch);
    return NULL;
}

/* Returns the seconds for one statement. */
static double run_crowd(arena *a, side *s)
{
    const int threads = s->crowd->threads;
    member members[MOST_THREADS];

    for (int n = 0; n < threads; n++)
        members[n] =
            (member){a, s, n, (uint64_t)(seconds_now() * 1e6) * (uint64_t)(2 * n + 1), 0, 0};
    a->calls = 0;
    pthread_barrier_init(&a->start, NULL, (unsigned)threads);
    run_at_once(take_part, members, threads, sizeof *members);
    pthread_barrier_destroy(&a->start);

    double began = members[0].began, ended = members[0].ended;
    for (int n = 1; n < threads - s->crowd->has_slow_thread; n++) {
        began = members[n].began < began ? members[n].began : began;
        ended = members[n].ended > ended ? members[n].ended : ended;
    }
    return (ended - began) / (double)a->calls;
}

static int by_latency(const void *left, const void *right)
{
    const float a = *(const float *)left;
    const float b = *(const float *)right;
    return (a > b) - (a < b);
}

static double take_turn(void *data, int number, int round)
{
    arena *const a = data;
    const double seconds = run_crowd(a, &a->sides[number]);
    const size_t calls = a->calls < MOST_CALLS ? a->calls : MOST_CALLS;

    qsort(a->latencies, calls, sizeof *a->latencies, by_latency);
    a->results[number].median_ms[round] = (double)a->latencies[calls / 2] * 1e3;
    a->results[number].tail_ms[round] = (double)a->latencies[calls * 99 / 100] * 1e3;
    return seconds;
}

/* ---- All turns ---- */

static void open_side(side *s, const crowd *rules)
{
    char conninfo[128] = "";

    *s = (side){
        .crowd = rules, .mutex = PTHREAD_MUTEX_INITIALIZER, .freed = PTHREAD_COND_INITIALIZER};
    if (rules->host != NULL)
        snprintf(conninfo, sizeof conninfo, "host=%s", rules->host);
    if (!rules->is_plain)
        s->pool = pqb_pool_new(conninfo, rules->connections);
    while (rules->is_plain && s->idle_count < rules->connections) {
        PGconn *const pg = s->idle[s->idle_count++] = db_connect(rules->host);
        for (int what = 0; what < KINDS; what++)
            PQclear(PQprepare(pg, kind_names[what], kind_sql[what], 1, NULL));
    }
}

static void close_side(side *s, timing *times)
{
    if (s->pool != NULL)
        times->merged_share = (double)pqb_pool_counter(s->pool, PQB_POOL_COUNT_MERGED) /
                              (double)pqb_pool_counter(s->pool, PQB_POOL_COUNT_STATEMENTS);
    pqb_pool_free(s->pool);
    while (s->idle_count > 0)
        PQfinish(s->idle[--s->idle_count]);
}

static void create_tables(PGconn *admin)
{
    db_execute(
        admin,
        "DROP TABLE IF EXISTS bench_item, bench_log CASCADE;"
        "CREATE TABLE bench_item (id bigint PRIMARY KEY, name text, n int) WITH (fillfactor = 70);"
        "INSERT INTO bench_item SELECT id, 'item ' || id, 0 FROM generate_series(0, %d) id;"
        "CREATE TABLE bench_log (id bigint PRIMARY KEY, note text);"
        "CREATE OR REPLACE VIEW bench_slow AS SELECT pg_sleep(%g)::text",
        ITEMS - 1, slow_seconds);
    db_execute(admin, "VACUUM ANALYZE bench_item");
}

void crowds_run(crowd_work work, const crowd *sides, int count, crowd_result *results)
{
    arena *const a = allocate(sizeof *a);
    timing *const times = allocate((size_t)count * sizeof *times);
    PGconn *const admin = db_connect(NULL);
    bool is_slow = false;

    create_tables(admin);
    a->work = work;
    a->results = results;
    a->latencies = allocate(MOST_CALLS * sizeof *a->latencies);
    for (int n = 0; n < count; n++) {
        const bool may_merge = sides[n].flags != 0 && sides[n].threads > 16 * sides[n].connections;
        a->seconds = may_merge ? learning_seconds : warm_up_seconds;
        open_side(&a->sides[n], &sides[n]);
        run_crowd(a, &a->sides[n]);
        is_slow |= sides[n].has_slow_thread;
    }

    a->seconds = is_slow ? slow_seconds : turn_seconds;
    rounds_run(&(round_rules){count, take_turn, a, is_slow ? 3 : 0, 0}, times);
    for (int n = 0; n < count; n++) {
        close_side(&a->sides[n], &times[n]);
        results[n].times = times[n];
    }
    if (db_integer(admin, "SELECT count(*) FROM bench_log") != a->logged ||
        db_integer(admin, "SELECT sum(n) FROM bench_item") != a->updated)
        fail("the tables do not hold what was written");
    PQfinish(admin);
    free(a->latencies);
    free(a);
    free(times);
}

/* ---- Reports ---- */

static int by_value(const void *left, const void *right)
{
    const double a = *(const double *)left;
    const double b = *(const double *)right;
    return (a > b) - (a < b);
}

static double median(const double *samples, int count)
{
    double sorted[MAX_ROUNDS];

    memcpy(sorted, samples, (size_t)count * sizeof *sorted);
    qsort(sorted, (size_t)count, sizeof *sorted, by_value);
    return (sorted[(count - 1) / 2] + sorted[count / 2]) / 2;
}

static void report(const char *measure, const crowd_result *subject, const crowd_result *baseline,
                   const char *target, bool of_tail)
{
    const int rounds = subject->times.rounds;
    double ratios[MAX_ROUNDS];
    char detail[200];

    for (int n = 0; n < rounds; n++)
        ratios[n] = of_tail ? subject->tail_ms[n] / baseline->tail_ms[n]
                            : baseline->times.seconds[n] / subject->times.seconds[n];
    snprintf(detail, sizeof detail,
             "%.0f and %.0f a second; median %.2f and %.2f ms; 99th percentile %.2f and %.2f ms; "
             "%.0f%% merged",
             1 / median(subject->times.seconds, rounds),
             1 / median(baseline->times.seconds, rounds), median(subject->median_ms, rounds),
             median(baseline->median_ms, rounds), median(subject->tail_ms, rounds),
             median(baseline->tail_ms, rounds), subject->times.merged_share * 100);
    report_samples(measure, "x", target, ratios, rounds, detail);
}

void report_crowd_speed(const char *measure, const crowd_result *subject,
                        const crowd_result *baseline, const char *target)
{
    report(measure, subject, baseline, target, false);
}

void report_crowd_tail(const char *measure, const crowd_result *subject,
                       const crowd_result *baseline, const char *target)
{
    report(measure, subject, baseline, target, true);
}
