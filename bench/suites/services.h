/* What the callers of a pool do. */
#ifndef BENCH_SERVICES_H
#define BENCH_SERVICES_H

#include "../harness/crowd.h"

/* One statement, on 100,000 items. */
extern const crowd_work single_lookups, single_inserts, five_kinds;
/* One that waits 5 ms: as for a disk, so that the pool takes it for harmless; or in pg_sleep. */
extern const crowd_work slow_lookups, sleeps;

/* pgbench's transaction, on 2 branches, 20 tellers and 200,000 accounts. */
extern const crowd_work tpcb;
/* A checked debit of one of 10 accounts, a credit of one of 100,000, and a history row. */
extern const crowd_work transfers;
/* The same, where one in twenty asks for too much money, or repeats a key of the history. */
extern const crowd_work transfers_refused, transfers_repeated;
/* A generated key, and three lines that refer to it. */
extern const crowd_work orders;
/* A setting for one of 20 tenants, and an update and an insert that read it. */
extern const crowd_work tenants;
/* A volatile function with an update and an insert. */
extern const crowd_work function_calls;
/* Those of examples/tpcc, on two warehouses. */
extern const crowd_work tpcc_payments, tpcc_new_orders;

#endif
