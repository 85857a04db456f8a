/* Seeded choices that come out the same on every machine. */
#ifndef DICE_H
#define DICE_H

#include "harness.h"

/* Any number is a seed. */
typedef struct {
    uint64_t state;
} dice;

/* From 0 to sides - 1, by the SplitMix64 generator. */
static inline int roll(dice *d, size_t sides)
{
    uint64_t bits = d->state += 0x9E3779B97F4A7C15U;

    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
    return (int)((bits ^ (bits >> 31)) % sides);
}

static inline bool chance(dice *d, int percent)
{
    return roll(d, 100) < percent;
}

#define PICK(d, array) ((array)[roll(d, COUNT_OF(array))])

#endif
