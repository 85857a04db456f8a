/* What the server makes of a statement's values: under casts, in other types, and as literals. */
#ifndef PQBI_CATALOG_VALUES_H
#define PQBI_CATALOG_VALUES_H

#include "batch/array.h"
#include "catalog/facts.h"

/*
 * casts.c. True if there is no cast, or if values that pass it equal just what they did before.
 * The type is as pqbi_span_take_parameter gives it.
 */
bool pqbi_cast_keeps_value(const pqbi_facts *facts, size_t parameter, pqbi_span type);

/* True if a narrower integer, or a NULL of no type, does the same there: see batch/mixed.c. */
bool pqbi_may_widen(const pqbi_facts *facts, size_t parameter);

/*
 * literals.c. Whether those that were taken out of a statement mean the same as its form's values.
 * If not, the form's facts say nothing sure of the statement.
 */
bool pqbi_literals_keep_meaning(const pqbi_facts *facts, const pqbi_statement *statement);

/*
 * The server fits a literal to its column and cast as it plans, so an assignment can fail although
 * no row matches. In a chunk it would not. This is the size up to which a literal is sure to fit.
 */
typedef struct pqbi_room {
    size_t size;    /* in characters; SIZE_MAX for any */
    bool is_digits; /* only those before the point count */
} pqbi_room;

pqbi_room pqbi_room_for_literal(const pqbi_facts *facts, size_t parameter);
bool pqbi_literal_fits(pqbi_room room, pqbi_param literal, int encoding);

#endif
