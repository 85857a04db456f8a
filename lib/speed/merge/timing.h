/*
 * Whether a statement that searches is really quicker merged. No rule foresees every bad plan, so
 * the server times it both ways. All times are the server's, in microseconds.
 */
#ifndef PQBI_MERGE_TIMING_H
#define PQBI_MERGE_TIMING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All zeroes is a statement that has not been timed. */
typedef struct pqbi_timing {
    /* What unmerged statements have taken. Older samples count for less. */
    int64_t sampled_time;
    int64_t sampled_count;
    size_t sample_gap; /* by how much the statements between two samples have grown */
    size_t sent;       /* since the last */

    int64_t started; /* the sample or chunk that is being answered */
    int64_t lost;    /* by chunks, less what later ones have gained */
    unsigned losses; /* chunks in a row that were clearly slower */
    int64_t pause;   /* the time for which it must yet go unmerged */
    unsigned pauses; /* since it last did well for long */
} pqbi_timing;

static inline bool pqbi_has_sample(const pqbi_timing *timing)
{
    return timing->sampled_count > 0;
}

static inline bool pqbi_is_paused(const pqbi_timing *timing)
{
    return timing->pause > 0;
}

/* Whether statements should go unmerged now, to be timed. It is taken to be done. */
bool pqbi_take_sample(pqbi_timing *timing);

/* What count statements would take unmerged; 0 with no sample. */
int64_t pqbi_unmerged_time(const pqbi_timing *timing, size_t count);

/* The most statements for one chunk, whose time must stay well below any usual timeout. */
size_t pqbi_longest_chunk(const pqbi_timing *timing);

/* So many statements were sent: in a chunk, or unmerged for a pause. */
void pqbi_count_sent(pqbi_timing *timing, size_t count);

/* The clock after count unmerged statements, and after a chunk of so many. */
void pqbi_end_sample(pqbi_timing *timing, size_t count, int64_t now);
void pqbi_end_chunk(pqbi_timing *timing, size_t count, int64_t now);

/* Merging has wasted this much time. */
void pqbi_pause(pqbi_timing *timing, int64_t wasted);

#endif
