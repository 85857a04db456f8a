/* Whole transactions from many threads: pools of 2 and of 16, against a plain pool of 16. */
#include "services.h"
#include "suites.h"

#include <stdlib.h>

enum { THREADS = 64, SMALL = 2, LARGE = 16, TOGETHER = PQB_MERGE | PQB_REGROUP };

#define NO_LOSS ">=0.95"

typedef struct {
    const char *name;
    const crowd_work *work;
    const char *target;
    enum {
        USUAL,
        TWO_PROCESSES, /* each has half of the threads, and half of the plain pool */
        WAITING,       /* the rate is set by the number of connections, so like meets like */
        DISTANT
    } kind;
} row;

static row chosen;
static crowd ours; /* but for the size of the pool */

static crowd pool_of(int connections)
{
    crowd made = ours;

    made.connections = connections;
    return made;
}

static crowd plain_pool_of(int connections)
{
    crowd made = pool_of(ours.is_split ? connections / 2 : connections);

    made.flags = 0;
    made.is_plain = true;
    return made;
}

static void measure(const workload *unused)
{
    enum { PLAIN, OURS_SMALL, OURS_LARGE, PLAIN_SMALL, SIDES };
    const crowd sides[SIDES] = {plain_pool_of(LARGE), pool_of(SMALL), pool_of(LARGE),
                                plain_pool_of(SMALL)};
    crowd_result results[SIDES];

    (void)unused;
    if (chosen.kind == DISTANT && ours.host == NULL) {
        report_skip("the whole case", chosen.target, "the delay line cannot run here");
        return;
    }
    crowds_run(chosen.work, sides, chosen.kind == WAITING ? SIDES : PLAIN_SMALL, results);
    report_crowd_speed("pool of 2", &results[OURS_SMALL],
                       &results[chosen.kind == WAITING ? PLAIN_SMALL : PLAIN], chosen.target);
    report_crowd_speed("pool of 16", &results[OURS_LARGE], &results[PLAIN], chosen.target);
}

static void offer_as(const char *ending, row one, int threads, unsigned flags)
{
    char name[64];

    snprintf(name, sizeof name, "%s%s", one.name, ending);
    chosen = one;
    ours = (crowd){.host = one.kind == DISTANT ? getenv("BENCH_FAR_HOST") : NULL,
                   .threads = threads,
                   .flags = flags,
                   .is_split = one.kind == TWO_PROCESSES};
    case_run(name, measure, NULL);
}

static void offer(row one)
{
    offer_as("", one, THREADS, TOGETHER);
}

/* Where there is nothing to gain, the pool must not lose. */
static void offer_few_threads(row one)
{
    one.target = NO_LOSS;
    offer_as("-1-thread", one, 1, TOGETHER);
    offer_as("-4-threads", one, 4, TOGETHER);
    offer_as("-8-threads", one, 8, TOGETHER);
}

void suite_contention(void)
{
    static const row four[] = {{"tpcb", &tpcb, ">=6", USUAL},
                               {"transfers", &transfers, ">=3.5", USUAL},
                               {"orders", &orders, ">=2.8", USUAL},
                               {"tenants", &tenants, ">=2", USUAL}};

    for (size_t n = 0; n < COUNT_OF(four); n++)
        offer(four[n]);
    offer((row){"transfers-refused", &transfers_refused, ">=2", USUAL});
    offer((row){"transfers-duplicate-keys", &transfers_repeated, ">=2", USUAL});
    offer((row){"transfers-two-processes", &transfers, ">=2", TWO_PROCESSES});
    offer((row){"tpcc-payment", &tpcc_payments, NO_TARGET, USUAL});
    offer((row){"tpcc-new-order", &tpcc_new_orders, NO_TARGET, USUAL});
    offer((row){"slow-lookups", &slow_lookups, NO_LOSS, WAITING});
    offer((row){"sleeps", &sleeps, NO_LOSS, WAITING});
    for (size_t n = 0; n < COUNT_OF(four); n++) {
        offer_as("-no-flag", (row){four[n].name, four[n].work, NO_LOSS, USUAL}, THREADS, 0);
        offer_few_threads(four[n]);
    }
}

/* With fsync off, so that the pool's own cost shows. */
void suite_contention_calls(void)
{
    static const row calls[] = {{"lookups", &single_lookups, ">=2.5", USUAL},
                                {"inserts", &single_inserts, ">=2.5", USUAL}};

    for (size_t n = 0; n < COUNT_OF(calls); n++) {
        offer(calls[n]);
        offer_few_threads(calls[n]);
    }
}

void suite_contention_distant(void)
{
    offer((row){"tenants-5ms", &tenants, ">=2.5", DISTANT});
    offer((row){"function-5ms", &function_calls, ">=2.5", DISTANT});
}
