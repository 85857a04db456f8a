/* Times crowds of threads that share a pool and run one statement a call, and checks their work. */
#ifndef BENCH_CROWD_H
#define BENCH_CROWD_H

#include "rounds.h"

#include <stdbool.h>

typedef enum { CROWD_LOOKUPS, CROWD_INSERTS, CROWD_MIXED } crowd_work;

typedef struct {
    const char *name;
    const char *host; /* NULL for the environment's */
    int threads;
    int connections;
    unsigned flags;
    int deadline_ms;
    bool is_plain;        /* libpq with prepared statements, a connection to each call */
    bool has_slow_thread; /* one runs statements of a second, and is left out of the figures */
} crowd;

typedef struct {
    timing times;
    double median_ms[MAX_ROUNDS]; /* of a call's latency, in each round */
    double tail_ms[MAX_ROUNDS];   /* its 99th percentile */
} crowd_result;

/* It replaces the tables bench_item and bench_log. */
void crowds_run(crowd_work work, const crowd *sides, int count, crowd_result *results);

/* How many times as fast the subject was, with the rates and latencies of both. */
void report_crowd_speed(const char *measure, const crowd_result *subject,
                        const crowd_result *baseline, const char *target);

/* How many times as long its 99th percentile was. */
void report_crowd_tail(const char *measure, const crowd_result *subject,
                       const crowd_result *baseline, const char *target);

#endif
