/* Packs a literal of the SQL as a value, as pqbi_param_next reads it. Pure. */
#ifndef PQBI_BATCH_LITERAL_H
#define PQBI_BATCH_LITERAL_H

#include "base/util/buffer.h"
#include "sql/scan.h"

typedef struct pqbi_literal_use {
    pqbi_dialect dialect;
    bool is_negative; /* a minus sign stands before it */
    bool is_stored;   /* it is the whole value of a column */
    bool is_cast;
} pqbi_literal_use;

/*
 * Appends it, maybe as a pointer into its text. False if the token is no literal, or none whose
 * value the client can be sure of.
 */
bool pqbi_pack_literal(pqbi_buffer *values, pqbi_token token, pqbi_literal_use use);

#endif
