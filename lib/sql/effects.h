/* Traits that come from within a statement: the settings, functions and literals that it names. */
#ifndef PQBI_SQL_EFFECTS_H
#define PQBI_SQL_EFFECTS_H

#include "sql/reader.h"

typedef struct pqbi_query_effects {
    unsigned traits;
    bool only_reads; /* no word writes or locks, and it calls only a few well-known functions */
} pqbi_query_effects;

/* Of a query or a write, from the token in hand to the end. */
pqbi_query_effects pqbi_read_query_effects(pqbi_reader reader);

/* The traits of SET or RESET. The reader stands just after that word. */
unsigned pqbi_setting_traits(pqbi_reader reader);

#endif
