/*
 * How many sends to have under way at once. Few gather more, and many hide waits and use more
 * cores. No client can see which is better, so another number is tried now and then, and the one
 * under which batches take less time is kept. Pure.
 */
#ifndef PQBI_POOL_WIDTH_H
#define PQBI_POOL_WIDTH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { PQBI_WIDTHS = 16 };

/* Each width is a power of two, and is kept as its exponent. */
typedef struct pqbi_width {
    unsigned present;
    unsigned best;                /* it differs from the present one during a trial */
    unsigned former;              /* best one */
    unsigned pauses[PQBI_WIDTHS]; /* periods until each may be tried */
    double best_ns;               /* a batch's mean time, in the last period at the best width */
    double paused_at_ns;          /* the same, when the pauses were last ended */

    /* The present period. */
    int64_t batches; /* below 0 while those finish that began in the last */
    int64_t sum_ns;
    size_t crowd; /* the most batches that were in the pool at once */
} pqbi_width;

/* The exponent of the least width that is at least this. */
unsigned pqbi_width_for(size_t sends);

/* A batch took so long, as one of a crowd. No exponent above widest is kept. */
void pqbi_width_note(pqbi_width *width, int64_t took_ns, size_t crowd, unsigned widest);

#endif
