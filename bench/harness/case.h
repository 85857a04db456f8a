/*
 * Choosing cases, and printing their figures for bench/report. A target is
 * ">=N", "<=N" or NO_TARGET.
 */
#ifndef BENCH_CASE_H
#define BENCH_CASE_H

#include "contest.h"

#define NO_TARGET "-"

/* Only the cases whose names match this shell pattern will run. */
void case_select(const char *pattern);

/*
 * Runs measure in a process of its own, so that no case inherits another's heap
 * or peak memory. work may be NULL.
 */
void case_run(const char *name, void (*measure)(const workload *work), const workload *work);

/* The exit status for the cases so far. */
int case_status(void);

void report_samples(const char *measure, const char *unit, const char *target,
                    const double *samples, int count, const char *detail);

void report_value(const char *measure, const char *unit, const char *target, double value,
                  const char *detail);

void report_skip(const char *measure, const char *target, const char *reason);

/* How many times as fast as the baseline the subject was, in each round that both ran. */
void report_speed(const timing *subject, const timing *baseline, const char *target);

/* The same ratio, of the second timing's seconds to the first's, under a name of its own. */
void report_ratio(const char *measure, const timing *subject, const timing *baseline,
                  const char *target);

/* Its inverse: how many times the baseline's seconds the subject took. */
void report_cost(const char *measure, const timing *subject, const timing *baseline,
                 const char *target);

/* The most memory that the whole process has had resident, in MB. */
double peak_megabytes(void);

#endif
