/* Times several ways on one workload, in interleaved rounds, and checks their work. */
#ifndef BENCH_CONTEST_H
#define BENCH_CONTEST_H

#include "rounds.h"
#include "way.h"

enum { MAX_WAYS = 10 };

typedef struct {
    workload work;
    way ways[MAX_WAYS]; /* up to the first without a name */
    int clients;        /* connections at work at once, each on a thread; 0 means 1 */
    bool cpu_time;      /* count this process's CPU time, not the time that passes */
    bool cold;          /* no warm-up, for rounds that are long enough to drown it */
    double warm_up_seconds;
    int least_rounds; /* as in round_rules */
    double time_factor;
} contest;

/* Fills one timing for each way, in their order. */
void contest_run(const contest *rules, timing *timings);

/* Runs count statements on an open client, checks its answers, and returns the seconds taken. */
double contest_lap(client *runner, int64_t first, size_t count, ledger *written);

client client_open(const way *how, const workload *work);

#endif
