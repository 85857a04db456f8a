/*
 * Whether a statement that searches is really quicker merged. No rule foresees every bad plan, so
 * the server times it both ways. All times are the server's, in microseconds.
 */
#include "speed/merge/merge.h"

enum {
    /* The first sample finds the caches cold, so the second comes soon. */
    FIRST_SAMPLE_GAP = 4000,
    LONGEST_SAMPLE_GAP = 64000,
    /* Reading the clock takes about as long as this many quick statements. */
    CLOCK_COST = 2,
    /* The server plans the first five chunks, and a busy one may hold up others. */
    MOST_LOSSES = 8,
    /* Anything longer is a clock that was set. */
    LONGEST_TIME = 600 * 1000 * 1000
};

/* Parts of the allowance. The second is reached before the server's own limit. */
static const double longest_chunk = 2.5;
static const double most_lost = 0.625;
/* A part of the unmerged time, at the usual allowance. */
static const double clear_loss = 0.05;

bool pqbi_take_sample(pqbi_timing *timing)
{
    if (pqbi_has_sample(timing) && timing->until_sample > 0)
        return false;
    if (timing->sample_gap < LONGEST_SAMPLE_GAP)
        timing->sample_gap = timing->sample_gap > 0 ? 2 * timing->sample_gap : FIRST_SAMPLE_GAP;
    timing->until_sample = timing->sample_gap;
    return true;
}

size_t pqbi_longest_chunk(const pqbi_timing *timing)
{
    const double count = pqbi_has_sample(timing)
                             ? longest_chunk * (double)timing->allowance / timing->unmerged
                             : INT32_MAX;
    return count < INT32_MAX ? (size_t)count : INT32_MAX;
}

/* Merging has lost this much time, and pauses if it has lost the tolerance in all. */
static void lose_time(pqbi_timing *timing, double lost, double tolerance)
{
    pqbi_penalise(&timing->penalty, (uint64_t)(lost / timing->unmerged),
                  (uint64_t)(tolerance / timing->unmerged));
    /* Its values may have changed, so that it takes longer unmerged too. */
    if (timing->penalty.pauses)
        timing->until_sample = timing->sample_gap = timing->losses = 0;
}

static bool is_plausible(int64_t time)
{
    return time > 0 && time < LONGEST_TIME;
}

void pqbi_candidate_timed(pqbi_candidate *candidate, size_t count, int64_t now)
{
    pqbi_timing *const timing = &candidate->timing;
    const double each = (double)(now - timing->started) / (double)(count + CLOCK_COST);

    /* A stall can only lengthen a sample, and would hide a loss, so a shorter one is believed. */
    if (count == 0)
        timing->started = now;
    else if (is_plausible(now - timing->started))
        timing->unmerged = pqbi_has_sample(timing) && each > timing->unmerged
                               ? (timing->unmerged + each) / 2
                               : each;
}

/*
 * A pool's chunks are short, and gain in the client and between statements, where this clock does
 * not see. So they have twice their time, or that of the usual least.
 */
void pqbi_end_chunk(pqbi_timing *timing, size_t count, bool recurs, int64_t now)
{
    const size_t allowed = count < PQBI_CHUNK_COST ? 2 * (size_t)PQBI_CHUNK_COST
                                                   : count + (recurs ? count : CLOCK_COST);
    const double unmerged = (double)allowed * timing->unmerged;
    const double lost = (double)(now - timing->started) - unmerged;
    const double leniency = (double)timing->allowance / (PQBI_USUAL_ALLOWANCE_MS * 1000);

    if (!is_plausible(now - timing->started) || !pqbi_has_sample(timing))
        return;
    timing->losses = lost > clear_loss * leniency * unmerged ? timing->losses + 1 : 0;
    /* The work may have grown, as when statements that found no rows now find them. */
    if (timing->losses > 1)
        timing->until_sample = 0;
    if (lost > 0)
        lose_time(timing, lost,
                  timing->losses < MOST_LOSSES ? most_lost * (double)timing->allowance : 0);
    else
        pqbi_reward(&timing->penalty, (size_t)(-lost / timing->unmerged));
}

void pqbi_candidate_timed_out(pqbi_candidate *candidate, int64_t timeout, size_t undone)
{
    if (candidate->state == PQBI_CANDIDATE_READY && pqbi_is_timed(candidate) &&
        pqbi_has_sample(&candidate->timing))
        lose_time(&candidate->timing, (double)timeout, 0);
    else
        pqbi_penalise_failure(&candidate->failing, undone);
}
