/*
 * Whether a statement that searches is really quicker merged. No rule foresees every bad plan, so
 * the server times it both ways. All times are the server's, in microseconds.
 */
#ifndef PQBI_MERGE_TIMING_H
#define PQBI_MERGE_TIMING_H

#include "base/util/penalty.h"

/* The default of PQB_OPT_MERGE_ALLOWANCE_MS. */
enum { PQBI_USUAL_ALLOWANCE_MS = 40 };

/* All zeroes is a statement that has not been timed. */
typedef struct pqbi_timing {
    int64_t allowance;    /* the option, at the last verdict; the thresholds are parts of it */
    double unmerged;      /* the time of one statement; 0 before the first sample */
    size_t sample_gap;    /* merged statements between the last sample and the next */
    size_t until_sample;  /* of those */
    int64_t started;      /* the sample or chunk that is being answered */
    unsigned losses;      /* chunks in a row that were clearly slower */
    pqbi_penalty penalty; /* its unit is this statement, however slow that is */
} pqbi_timing;

static inline bool pqbi_has_sample(const pqbi_timing *timing)
{
    return timing->unmerged > 0;
}

/* Whether statements should go unmerged now, to be timed. It is taken to be done. */
bool pqbi_take_sample(pqbi_timing *timing);

/* The most statements for one chunk, whose time must stay well below any usual timeout. */
size_t pqbi_longest_chunk(const pqbi_timing *timing);

/* The clock after count unmerged statements, and after a chunk of so many with its guard. */
void pqbi_end_sample(pqbi_timing *timing, size_t count, int64_t now);
void pqbi_end_chunk(pqbi_timing *timing, size_t count, bool recurs, int64_t now);

/* Merging has lost this much time, and pauses if it has lost the tolerance in all. */
void pqbi_lose_time(pqbi_timing *timing, double lost, double tolerance);

#endif
