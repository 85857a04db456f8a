/*
 * Most texts repeat an earlier one byte for byte, but for their literals. Comparing them is several
 * times as quick as reading their tokens. Pure.
 */
#ifndef PQBI_BATCH_MODEL_H
#define PQBI_BATCH_MODEL_H

#include "base/util/buffer.h"
#include "sql/scan.h"

/* The cast that follows a value. It points into the SQL. */
typedef struct pqbi_cast {
    const char *text; /* NULL while the value has only been a bare NULL, which any cast suits */
    size_t length;
    size_t repeated; /* so much of its end casts to the same type again, and so does nothing */
} pqbi_cast;

typedef enum {
    PQBI_STORED, /* the whole value of a column */
    PQBI_OPERAND,
    PQBI_ENCLOSED_OPERAND, /* a parenthesis closes behind it, and then the value ends */
    PQBI_LEFT_OPERAND
} pqbi_literal_role;

/* Where a value stands. */
typedef struct pqbi_value_place {
    const char *start; /* of the literal, with its sign; NULL for a parameter */
    const char *end;   /* behind its cast */
    pqbi_literal_role role;
    pqbi_cast cast;
} pqbi_value_place;

/* A part of a text that has been read, with the places that lie in it. */
typedef struct pqbi_model {
    const char *start;
    const char *end;
    const pqbi_value_place *places;
    size_t place_count;
} pqbi_model;

/*
 * If the scanner's text starts as the model does, with any literals that suit its places, appends
 * those and returns where that part ends. Otherwise returns NULL, and appends nothing.
 */
const char *pqbi_match_model(pqbi_model model, pqbi_scanner text, pqbi_buffer *literals);

#endif
