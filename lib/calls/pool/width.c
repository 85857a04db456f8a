#include "calls/pool/width.h"

#include <string.h>

enum {
    /* A period lasts for so long, and for so many batches of each caller. */
    PERIOD_NS = 10 * 1000 * 1000,
    PERIOD_TURNS = 4,
    /* A trial's pause is this many times what it lost. */
    PAUSE_FACTOR = 300,
    LEAST_PAUSE = 4,
    LONGEST_PAUSE = 3000,
    /* If batches take this many times more or less, the work is no longer the same. */
    CHANGE = 4
};

/* What more connections must gain. */
static const double margin = 0.05;

unsigned pqbi_width_for(size_t sends)
{
    unsigned exponent = 0;

    while ((size_t)1 << exponent < sends)
        exponent++;
    return exponent;
}

/*
 * Too few connections can cost slow work any amount, so the way down is by steps, or back to where
 * the pool has been. A width that the
 * crowd does not fill makes no difference.
 */
static unsigned next_trial(const pqbi_width *width, unsigned widest)
{
    const unsigned filled = pqbi_width_for(width->crowd);
    const unsigned used = width->best < filled ? width->best : filled;
    const bool may_widen = width->best < filled && width->best < widest;

    if (width->former < used && width->pauses[width->former] == 0)
        return width->former;
    if (used > 0 && width->pauses[used - 1] == 0)
        return used - 1;
    if (may_widen && width->pauses[used + 1] == 0)
        return used + 1;
    return may_widen && width->pauses[widest] == 0 ? widest : width->best;
}

/* False if the best width is to have a period before the next trial. */
static bool end_period(pqbi_width *width, double mean_ns)
{
    if (width->present != width->best) {
        const double loss = mean_ns / width->best_ns - 1;
        /* Fewer sends may need a while to learn to merge, so a small loss there proves little. */
        const double doubt = width->present < width->best && loss < 1 ? loss : 1;
        const double pause = LEAST_PAUSE + PAUSE_FACTOR * (loss > 0 ? loss * doubt : 0);
        if (loss > (width->present > width->best ? -margin : 0)) {
            width->pauses[width->present] = pause < LONGEST_PAUSE ? (unsigned)pause : LONGEST_PAUSE;
            return false;
        }
        /* The next one down has lost only to another width. */
        width->pauses[width->present - (width->present > 0)] = 0;
        width->pauses[width->best] = LEAST_PAUSE;
        width->former = width->best;
        width->best = width->present;
    } else if (mean_ns > CHANGE * width->paused_at_ns || CHANGE * mean_ns < width->paused_at_ns) {
        memset(width->pauses, 0, sizeof width->pauses);
        width->paused_at_ns = mean_ns;
    }
    for (size_t n = 0; n < PQBI_WIDTHS; n++)
        width->pauses[n] -= width->pauses[n] > 0;
    width->best_ns = mean_ns;
    return true;
}

void pqbi_width_note(pqbi_width *width, int64_t took_ns, size_t crowd, unsigned widest)
{
    if (width->best > widest)
        width->best = width->present = width->present < widest ? width->present : widest;
    width->crowd = crowd > width->crowd ? crowd : width->crowd;
    width->sum_ns += ++width->batches > 0 ? took_ns : 0;
    if (width->batches < PERIOD_TURNS * (int64_t)width->crowd ||
        width->sum_ns < PERIOD_NS * (int64_t)width->crowd)
        return;

    const bool may_try = end_period(width, (double)width->sum_ns / (double)width->batches);
    width->present = may_try ? next_trial(width, widest) : width->best;
    width->batches = -(int64_t)width->crowd;
    width->sum_ns = 0;
    width->crowd = 0;
}
