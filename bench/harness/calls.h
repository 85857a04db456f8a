/* Counts, from outside the library, the calls that this thread makes. */
#ifndef BENCH_CALLS_H
#define BENCH_CALLS_H

#include <stdint.h>

typedef struct {
    int64_t sends;
    int64_t reads;
    int64_t empty_reads;
    int64_t allocations; /* by this program and libpqbatch, not by libpq */
} call_counts;

call_counts calls_so_far(void);

#endif
