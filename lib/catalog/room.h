/*
 * The server fits a literal to its column and cast as it plans, so an assignment can fail although
 * no row matches. In a chunk it would not. This is the size up to which a literal is sure to fit.
 */
#ifndef PQBI_CATALOG_ROOM_H
#define PQBI_CATALOG_ROOM_H

#include "batch/statement.h"
#include "catalog/facts.h"

typedef struct pqbi_room {
    size_t size;    /* in characters; SIZE_MAX for any */
    bool is_digits; /* only those before the point count */
} pqbi_room;

pqbi_room pqbi_room_for_literal(const pqbi_facts *facts, size_t parameter);
bool pqbi_literal_fits(pqbi_room room, pqbi_param literal, int encoding);

#endif
