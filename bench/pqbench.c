/*
 * pqbench SUITE [PATTERN]: runs a suite's cases on the server that libpq's
 * environment names, and prints their samples for bench/report. It replaces the
 * table bench_item there. bench/run is the usual way to call it.
 */
#include "suites/suites.h"

#include <string.h>

static const struct {
    const char *name;
    void (*offer_cases)(void);
} suites[] = {
    {"core", suite_core},
    {"merge", suite_merge},
    {"written", suite_written},
    {"citus", suite_citus},
    {"limit", suite_limit},
    {"harmless", suite_harmless},
    {"costs", suite_costs},
    {"independent", suite_independent},
    {"durable", suite_durable},
    {"distant", suite_distant},
    {"peers", suite_peers},
    {"reach", suite_reach},
    {"transactions", suite_transactions},
    {"pool", suite_pool},
    {"pool-durable", suite_pool_durable},
    {"pool-distant", suite_pool_distant},
    {"contention", suite_contention},
    {"contention-calls", suite_contention_calls},
    {"contention-distant", suite_contention_distant},
};

int main(int argc, char **argv)
{
    if (argc < 2 || argc > 3)
        fail("usage: pqbench SUITE [PATTERN]");
    if (strcmp(argv[1], "--libpq-version") == 0) {
        printf("%d.%d\n", PQlibVersion() / 10000, PQlibVersion() % 10000);
        return 0;
    }
    if (argc == 3)
        case_select(argv[2]);
    for (size_t i = 0; i < COUNT_OF(suites); i++) {
        if (strcmp(argv[1], suites[i].name) == 0) {
            suites[i].offer_cases();
            return case_status();
        }
    }
    fail("there is no suite \"%s\"", argv[1]);
}
