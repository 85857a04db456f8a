#include "rounds.h"

#include "db.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

enum { DEFAULT_ROUNDS = 6 };

static const double default_case_seconds = 1.5;

static double seconds_on(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

double seconds_now(void)
{
    return seconds_on(CLOCK_MONOTONIC);
}

double cpu_seconds_now(void)
{
    return seconds_on(CLOCK_PROCESS_CPUTIME_ID);
}

static double case_seconds(const round_rules *rules)
{
    const char *setting = getenv("BENCH_SECONDS");
    char *end = NULL;
    const double seconds = setting ? strtod(setting, &end) : default_case_seconds;
    if (setting && (end == setting || *end || !(seconds >= 0)))
        fail("BENCH_SECONDS must be a number of seconds, not \"%s\"", setting);
    return rules->time_factor > 0 ? seconds * rules->time_factor : seconds;
}

void rounds_run(const round_rules *rules, timing *timings)
{
    const int least = rules->least_rounds ? rules->least_rounds : DEFAULT_ROUNDS;
    const double until = seconds_now() + case_seconds(rules);
    for (int round = 0; round < MAX_ROUNDS && (round < least || seconds_now() < until); round++) {
        for (int place = 0; place < rules->sides; place++) {
            /* Every other round runs backwards, so that no side gains by its place. */
            const int side = round % 2 ? rules->sides - 1 - place : place;
            const double seconds = rules->take_turn(rules->data, side, round);
            if (seconds > 0)
                timings[side].seconds[timings[side].rounds++] = seconds;
        }
    }
}

void run_at_once(void *(*work)(void *item), void *items, int count, int size)
{
    if (count == 1) {
        work(items);
        return;
    }
    pthread_t *const threads = allocate((size_t)count * sizeof *threads);
    for (int i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, work, (char *)items + (ptrdiff_t)i * size) != 0)
            fail("cannot start a thread");
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    free(threads);
}
