/* Traits that come from within a statement: the settings, functions and literals that it names. */
#ifndef PQBI_SQL_EFFECTS_H
#define PQBI_SQL_EFFECTS_H

#include "sql/reader.h"

/* The traits of a query or a write, from the token in hand to the end. */
unsigned pqbi_query_traits(pqbi_reader reader);

/* True if a query has no word that writes or locks, and calls only a few well-known functions. */
bool pqbi_only_reads(pqbi_reader reader);

/* The traits of SET or RESET. The reader stands just after that word. */
unsigned pqbi_setting_traits(pqbi_reader reader);

#endif
