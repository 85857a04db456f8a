#include "speed/merge/timing.h"

enum {
    /* The first sample finds the caches cold, so the second comes soon. */
    FIRST_SAMPLE_GAP = 4000,
    LONGEST_SAMPLE_GAP = 64000,
    MOST_SAMPLED = 4000,
    /* Reading the clock takes about as long as this many quick statements. */
    CLOCK_COST = 2,
    LONGEST_CHUNK_TIME = 100 * 1000,
    /* Planning may cost a chunk less than this, and a busy server may hold up one or two. */
    CLEAR_LOSS = 1000,
    MOST_LOSSES = 3,
    MOST_LOST = 25 * 1000,
    /* A pause this many times as long as the waste keeps that to a twentieth of the time. */
    PAUSE_FACTOR = 20,
    MOST_DOUBLINGS = 6,
    /* Anything longer is a clock that was set. */
    LONGEST_TIME = 600 * 1000 * 1000
};

static void fade_samples(pqbi_timing *timing)
{
    if (timing->sampled_count > 1) {
        timing->sampled_time /= 2;
        timing->sampled_count /= 2;
    }
}

bool pqbi_take_sample(pqbi_timing *timing)
{
    if (!pqbi_has_sample(timing))
        return true;
    if (timing->sent < FIRST_SAMPLE_GAP + timing->sample_gap)
        return false;
    if (timing->sample_gap < LONGEST_SAMPLE_GAP)
        timing->sample_gap += FIRST_SAMPLE_GAP + timing->sample_gap;
    else if (!pqbi_is_paused(timing))
        timing->pauses = 0;
    timing->sent = 0;
    fade_samples(timing);
    return true;
}

int64_t pqbi_unmerged_time(const pqbi_timing *timing, size_t count)
{
    return pqbi_has_sample(timing) ? (int64_t)count * timing->sampled_time / timing->sampled_count
                                   : 0;
}

size_t pqbi_longest_chunk(const pqbi_timing *timing)
{
    return timing->sampled_time > 0
               ? (size_t)(LONGEST_CHUNK_TIME * timing->sampled_count / timing->sampled_time)
               : SIZE_MAX;
}

void pqbi_count_sent(pqbi_timing *timing, size_t count)
{
    timing->sent += count;
    /* The 1 keeps rounding from making it endless. */
    if (pqbi_is_paused(timing))
        timing->pause -= pqbi_unmerged_time(timing, count) + 1;
}

static bool is_plausible(int64_t time)
{
    return time > 0 && time < LONGEST_TIME;
}

void pqbi_end_sample(pqbi_timing *timing, size_t count, int64_t now)
{
    if (!is_plausible(now - timing->started))
        return;
    if (timing->sampled_count > MOST_SAMPLED)
        fade_samples(timing);
    timing->sampled_time += now - timing->started;
    timing->sampled_count += (int64_t)count + CLOCK_COST;
}

void pqbi_end_chunk(pqbi_timing *timing, size_t count, int64_t now)
{
    const int64_t loss = now - timing->started - pqbi_unmerged_time(timing, count);

    if (!is_plausible(now - timing->started) || !pqbi_has_sample(timing))
        return;
    timing->lost = timing->lost + loss > 0 ? timing->lost + loss : 0;
    timing->losses = loss >= CLEAR_LOSS ? timing->losses + 1 : 0;
    if (timing->lost >= MOST_LOST || timing->losses >= MOST_LOSSES)
        pqbi_pause(timing, 0);
}

void pqbi_pause(pqbi_timing *timing, int64_t wasted)
{
    /* Chunks that were under way when a pause began only lengthen it. */
    if (!pqbi_is_paused(timing)) {
        timing->pause = 0;
        timing->pauses += timing->pauses <= MOST_DOUBLINGS;
    }
    timing->pause += (PAUSE_FACTOR * (timing->lost + wasted)) << (timing->pauses - 1);
    timing->lost = 0;
    timing->losses = 0;
    /* Its values may have changed, so that it takes longer unmerged too. */
    timing->sample_gap = 0;
    timing->sent = FIRST_SAMPLE_GAP;
}
