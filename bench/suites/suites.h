/* Each suite offers its cases to case_run, which runs the chosen ones. */
#ifndef BENCH_SUITES_H
#define BENCH_SUITES_H

#include "../harness/case.h"
#include "../harness/db.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

void suite_core(void);
void suite_merge(void);
void suite_written(void);
void suite_citus(void);
void suite_limit(void);
void suite_reach(void);
void suite_harmless(void);
void suite_costs(void);
void suite_distant(void);
void suite_independent(void);
void suite_durable(void);
void suite_transactions(void);
void suite_peers(void);
void suite_pool(void);
void suite_pool_durable(void);
void suite_pool_distant(void);
void suite_contention(void);
void suite_contention_calls(void);
void suite_contention_distant(void);

#endif
