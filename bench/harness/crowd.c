#include "crowd.h"

#include "case.h"
#include "db.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_SIDES = 8, MOST_THREADS = 64, MOST_CALLS = 1 << 20 };
enum { STATEMENTS, MERGED, BATCHES, SENDS, RESENDS, COUNTERS };

/* Many times a call's latency, so that the start and the end of a turn count for little. */
static const double turn_seconds = 0.2;
static const double slow_seconds = 1;
static const double warm_up_seconds = 0.3;
/* Where runs are long enough to merge, each connection must first earn its questions. */
static const double learning_seconds = 1.5;

/* What both processes see. */
typedef struct {
    double seconds; /* of a turn */
    double began[MOST_THREADS], ended[MOST_THREADS];
    atomic_size_t calls;
    atomic_int_fast64_t last_id, tallies[TALLIES];
    float latencies[MOST_CALLS];
} scores;

typedef struct {
    const crowd_work *work;
    const crowd *sides;
    caller_pool *pools[MOST_SIDES];
    crowd_result *results;
    scores *scores;
    pthread_barrier_t start;
    int other_process; /* a socket */
} arena;

typedef struct {
    arena *arena;
    int side;
    int number;
} member;

/* ---- One turn ---- */

static void make_calls(const arena *a, caller *self)
{
    scores *const s = a->scores;
    const double began = seconds_now();
    double ended = began;

    for (; ended < began + s->seconds; self->made++) {
        a->work->transact(self);
        const double now = seconds_now();
        s->latencies[s->calls++ % MOST_CALLS] = (float)(now - ended);
        ended = now;
    }
    s->began[self->number] = began;
    s->ended[self->number] = ended;
    for (int n = 0; n < TALLIES; n++)
        s->tallies[n] += self->tallies[n];
}

static void *take_part(void *item)
{
    const member *const m = item;
    const crowd *const rules = &m->arena->sides[m->side];
    caller self = {.pool = m->arena->pools[m->side],
                   .batch = pqb_batch_new(rules->flags),
                   .random = (uint64_t)(seconds_now() * 1e6) * (uint64_t)(2 * m->number + 1),
                   .number = m->number,
                   .last_id = &m->arena->scores->last_id};

    pqb_batch_set_deadline(self.batch, rules->deadline_ms);
    pthread_barrier_wait(&m->arena->start);
    if (rules->has_slow_thread && m->number == rules->threads - 1) {
        /* It goes alone, and holds one of the pool's connections. */
        pqb_add(self.batch, "SELECT pg_sleep($1)", pqb_float(slow_seconds));
        if (caller_run_batch(&self) != PQB_OK)
            fail("%s", pqb_error_message(self.batch));
    } else {
        make_calls(m->arena, &self);
    }
    pqb_batch_free(self.batch);
    return NULL;
}

static void run_threads(arena *a, int side, int first, int count)
{
    member members[MOST_THREADS];

    for (int n = 0; n < count; n++)
        members[n] = (member){a, side, first + n};
    pthread_barrier_init(&a->start, NULL, (unsigned)count);
    run_at_once(take_part, members, count, sizeof *members);
    pthread_barrier_destroy(&a->start);
}

/* Returns the seconds for one call. */
static double run_crowd(arena *a, int side)
{
    const crowd *const rules = &a->sides[side];
    scores *const s = a->scores;
    char word = (char)side;

    s->calls = 0;
    if (rules->is_split && write(a->other_process, &word, 1) != 1)
        fail("the other process has ended");
    run_threads(a, side, 0, rules->is_split ? rules->threads / 2 : rules->threads);
    if (rules->is_split && read(a->other_process, &word, 1) != 1)
        fail("the other process has failed");

    double began = s->began[0], ended = s->ended[0];
    for (int n = 1; n < rules->threads - rules->has_slow_thread; n++) {
        began = s->began[n] < began ? s->began[n] : began;
        ended = s->ended[n] > ended ? s->ended[n] : ended;
    }
    return (ended - began) / (double)s->calls;
}

static int by_latency(const void *left, const void *right)
{
    const float a = *(const float *)left;
    const float b = *(const float *)right;
    return (a > b) - (a < b);
}

static double take_turn(void *data, int side, int round)
{
    arena *const a = data;
    const double seconds = run_crowd(a, side);
    const size_t calls = a->scores->calls < MOST_CALLS ? a->scores->calls : MOST_CALLS;
    float *const latencies = a->scores->latencies;

    qsort(latencies, calls, sizeof *latencies, by_latency);
    a->results[side].median_ms[round] = (double)latencies[calls / 2] * 1e3;
    a->results[side].tail_ms[round] = (double)latencies[calls * 99 / 100] * 1e3;
    return seconds;
}

/* ---- All turns ---- */

static void open_side(arena *a, int side)
{
    const crowd *const rules = &a->sides[side];

    a->pools[side] =
        caller_pool_open(a->work->statements, rules->host, rules->connections, rules->is_plain);
}

/* It runs the second half of the threads of each side that it is told, until the socket closes. */
static pid_t start_other_process(arena *a)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0 || fflush(stdout) != 0)
        fail("cannot make a pair of sockets");
    const pid_t child = fork();
    if (child < 0)
        fail("cannot start a process");
    close(ends[child == 0]);
    a->other_process = ends[child != 0];
    if (child != 0)
        return child;

    for (unsigned char side; read(a->other_process, &side, 1) == 1;) {
        const int half = a->sides[side].threads / 2;
        if (a->pools[side] == NULL)
            open_side(a, side);
        run_threads(a, side, half, a->sides[side].threads - half);
        if (write(a->other_process, &side, 1) != 1)
            fail("the first process has ended");
    }
    exit(EXIT_SUCCESS);
}

/* Makes each of the counts what the pool's counter has gained on it. */
static void count_since(const caller_pool *pool, double counts[COUNTERS])
{
    static const pqb_pool_counter_id ids[COUNTERS] = {[STATEMENTS] = PQB_POOL_COUNT_STATEMENTS,
                                                      [MERGED] = PQB_POOL_COUNT_MERGED,
                                                      [BATCHES] = PQB_POOL_COUNT_BATCHES,
                                                      [SENDS] = PQB_POOL_COUNT_SENDS,
                                                      [RESENDS] = PQB_POOL_COUNT_RESENDS};

    for (int n = 0; n < COUNTERS && caller_pool_ours(pool) != NULL; n++)
        counts[n] = (double)pqb_pool_counter(caller_pool_ours(pool), ids[n]) - counts[n];
}

static void close_side(caller_pool *pool, double counts[COUNTERS], crowd_result *result)
{
    count_since(pool, counts);
    if (counts[SENDS] > 0) {
        result->times.merged_share = counts[MERGED] / counts[STATEMENTS];
        result->callers_a_send = counts[BATCHES] / counts[SENDS];
        result->resent_share = counts[RESENDS] / counts[BATCHES];
    }
    caller_pool_close(pool);
}

static scores *new_scores(void)
{
    scores *const made =
        mmap(NULL, sizeof *made, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (made == MAP_FAILED)
        fail("out of memory");
    return made;
}

void crowds_run(const crowd_work *work, const crowd *sides, int count, crowd_result *results)
{
    arena a = {.work = work, .sides = sides, .results = results, .scores = new_scores()};
    const pid_t other = start_other_process(&a);
    timing *const times = allocate((size_t)count * sizeof *times);
    PGconn *const admin = db_connect(NULL);
    double counts[MOST_SIDES][COUNTERS] = {{0}};
    bool is_slow = false;

    db_execute(admin, "DROP SCHEMA IF EXISTS bench_crowd CASCADE; CREATE SCHEMA bench_crowd;"
                      "SET search_path = bench_crowd");
    work->create_tables(admin);
    for (int n = 0; n < count; n++) {
        const bool may_merge = sides[n].flags != 0 && sides[n].threads > 16;
        a.scores->seconds = may_merge ? learning_seconds : warm_up_seconds;
        open_side(&a, n);
        run_crowd(&a, n);
        count_since(a.pools[n], counts[n]);
        is_slow |= sides[n].has_slow_thread;
    }

    a.scores->seconds = is_slow ? slow_seconds : turn_seconds;
    rounds_run(&(round_rules){count, take_turn, &a, is_slow ? 3 : 0, 0}, times);
    for (int n = 0; n < count; n++) {
        results[n].times = times[n];
        results[n].callers_a_send = results[n].resent_share = 0;
        close_side(a.pools[n], counts[n], &results[n]);
    }
    close(a.other_process);
    waitpid(other, NULL, 0);
    if (!work->adds_up(admin, (const int64_t[TALLIES]){a.scores->tallies[0], a.scores->tallies[1]}))
        fail("the tables do not hold what was written");
    db_execute(admin, "DROP SCHEMA bench_crowd CASCADE");
    PQfinish(admin);
    munmap(a.scores, sizeof *a.scores);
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
    char detail[256];

    for (int n = 0; n < rounds; n++)
        ratios[n] = of_tail ? subject->tail_ms[n] / baseline->tail_ms[n]
                            : baseline->times.seconds[n] / subject->times.seconds[n];
    snprintf(detail, sizeof detail,
             "%.0f and %.0f a second; median %.2f and %.2f ms; 99th percentile %.2f and %.2f ms; "
             "%.0f%% merged, %.1f callers a send, %.0f%% sent again",
             1 / median(subject->times.seconds, rounds),
             1 / median(baseline->times.seconds, rounds), median(subject->median_ms, rounds),
             median(baseline->median_ms, rounds), median(subject->tail_ms, rounds),
             median(baseline->tail_ms, rounds), subject->times.merged_share * 100,
             subject->callers_a_send, subject->resent_share * 100);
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
