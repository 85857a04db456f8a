/* The small grammar in which schemas and statements are written. */
#ifndef DIFFERENTIAL_PATTERN_H
#define DIFFERENTIAL_PATTERN_H

#include "round.h"

/* What @ and a letter stand for in a pattern. */
typedef struct {
    const char *of[128];
} vocabulary;

/* Replaces each {one|of|these} by a random choice, and each @x by its word, itself a pattern. */
const char *expand(dice *d, const vocabulary *words, const char *pattern);

/* A statement, and for each $n a letter that says what kind of value it takes. */
typedef struct {
    const char *sql;
    char slots[MAX_VALUES + 1];
} slotted_sql;

/* Expands the pattern, and numbers each ?x. */
slotted_sql expand_statement(dice *d, const vocabulary *words, const char *pattern);

#endif
