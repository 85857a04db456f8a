/*
 * How a speed-up that wastes time is paused, and taken up again. Waste adds a multiple of its cost
 * to a penalty, and each statement that is sent takes 1 off. So however often the speed-up fails,
 * it wastes only a fixed part of the time. costs.h has the unit.
 */
#ifndef PQBI_UTIL_PENALTY_H
#define PQBI_UTIL_PENALTY_H

#include "base/util/costs.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All zeroes is no penalty. */
typedef struct pqbi_penalty {
    uint32_t statements; /* to be sent until all is forgiven */
    bool pauses;         /* from when those pass the tolerance, until there are none */
} pqbi_penalty;

/* tolerance is the waste, not yet forgiven, at which the pause begins. */
static inline void pqbi_penalise(pqbi_penalty *penalty, uint64_t waste, uint64_t tolerance)
{
    const uint64_t sum = penalty->statements + PQBI_PENALTY_FACTOR * waste;

    penalty->statements = sum < PQBI_LONGEST_PAUSE ? (uint32_t)sum : PQBI_LONGEST_PAUSE;
    penalty->pauses |= sum > 0 && sum >= PQBI_PENALTY_FACTOR * tolerance;
}

/* One failure may be chance, or a change of the schema. The third in a row begins a pause. */
static inline void pqbi_penalise_failure(pqbi_penalty *penalty, uint64_t waste)
{
    pqbi_penalise(penalty, waste, 5 * waste / 2);
}

static inline void pqbi_forgive(pqbi_penalty *penalty, size_t sent)
{
    penalty->statements -= sent < penalty->statements ? (uint32_t)sent : penalty->statements;
    penalty->pauses &= penalty->statements > 0;
}

/* A gain makes up for as much waste. */
static inline void pqbi_reward(pqbi_penalty *penalty, size_t gain)
{
    pqbi_forgive(penalty, PQBI_PENALTY_FACTOR * gain);
}

#endif
