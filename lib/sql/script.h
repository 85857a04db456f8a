/* Splits a script where psql does. Pure. */
#ifndef PQBI_SQL_SCRIPT_H
#define PQBI_SQL_SCRIPT_H

#include "sql/scan.h"

#include <pqbatch.h>

/* The pointers are as pqb_split's offsets. */
typedef struct pqbi_piece {
    pqb_piece kind;
    const char *start;
    const char *mark;
    const char *end;
} pqbi_piece;

pqbi_piece pqbi_split(const char *text, pqbi_dialect dialect);

#endif
