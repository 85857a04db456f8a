/* Times crowds of threads that share a pool and run one transaction a call, and checks their work.
 */
#ifndef BENCH_CROWD_H
#define BENCH_CROWD_H

#include "caller.h"
#include "rounds.h"

typedef struct {
    void (*create_tables)(PGconn *admin);
    const statement *statements; /* NULL if it fills the caller's batch itself */
    void (*transact)(caller *self);
    /* Whether the tables hold what the callers were told is committed, and no more. */
    bool (*adds_up)(PGconn *admin, const int64_t tallies[TALLIES]);
} crowd_work;

typedef struct {
    const char *name;
    const char *host; /* NULL for the environment's */
    int threads;      /* in all */
    int connections;  /* of each process */
    unsigned flags;
    int deadline_ms;
    bool is_plain;        /* libpq with prepared statements, a connection to each call */
    bool has_slow_thread; /* one runs statements of a second, and is left out of the figures */
    bool is_split;        /* between two processes, each with a pool */
} crowd;

typedef struct {
    timing times;
    double median_ms[MAX_ROUNDS]; /* of a call's latency, in each round */
    double tail_ms[MAX_ROUNDS];   /* its 99th percentile */
    double callers_a_send;
    double resent_share;
} crowd_result;

/* The work's tables are in the schema bench_crowd, which it replaces. */
void crowds_run(const crowd_work *work, const crowd *sides, int count, crowd_result *results);

/* How many times as fast the subject was, with the rates and latencies of both. */
void report_crowd_speed(const char *measure, const crowd_result *subject,
                        const crowd_result *baseline, const char *target);

/* How many times as long its 99th percentile was. */
void report_crowd_tail(const char *measure, const crowd_result *subject,
                       const crowd_result *baseline, const char *target);

#endif
