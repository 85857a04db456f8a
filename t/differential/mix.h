/* Makes up tables that bear on each other, and work in which kinds of statement take turns. */
#ifndef DIFFERENTIAL_MIX_H
#define DIFFERENTIAL_MIX_H

#include "pattern.h"

enum { MIX_TABLES = 4, MIX_KINDS = 7 };

/* The letter of each slot is that of the column whose values it takes. */
typedef struct {
    slotted_sql text;
    const char *writes; /* its table, or NULL */
} mix_kind;

typedef struct {
    dice dice;
    bool harmless; /* only what must be regrouped: nothing is shared that orders two tables */
    bool large;    /* keys enough for long jobs */
    bool sized;    /* u and v have any integer type, and a NULL has none */
    const char *key_type;
    int keys; /* the values of a column are below this */
    mix_kind kinds[MIX_KINDS];
} mix;

/* SQL that creates t0 to t3 and audit in the schema main, with half of the keys in each. */
const char *make_mix_schema(mix *m);
/* DDL that makes two tables bear on each other in a new way. It may fail. */
const char *make_mix_change(mix *m);

/* Numbers each ?x of the expanded pattern, in which @t and @o are these tables. */
mix_kind make_mix_kind(mix *m, const char *pattern, int own, int other);
/* Fills in the kinds at random. */
void make_mix_kinds(mix *m);

/* Its ?k is this key, and its other values are random. */
statement make_mix_statement(mix *m, const mix_kind *kind, int key);

#endif
