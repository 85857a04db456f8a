/*
 * Every cost that a decision about speed rests on. The unit is a statement: what the server saves
 * when one quick statement is merged, which is most of its time. They were measured with
 * bench/cliffs, as the server's CPU time.
 */
#ifndef PQBI_UTIL_COSTS_H
#define PQBI_UTIL_COSTS_H

/* Penalties: see penalty.h. */
enum {
    /* A pause is this many times as long as the waste that caused it. */
    PQBI_PENALTY_FACTOR = 20,
    PQBI_LONGEST_PAUSE = 1000 * 1000
};

#endif
