/* What a cast does to a parameter. Each function takes the type as pqbi_span_take_parameter gives
 * it. */
#ifndef PQBI_CATALOG_CASTS_H
#define PQBI_CATALOG_CASTS_H

#include "catalog/facts.h"

/* The built-in type that it names, whatever its length; InvalidOid if that is not sure. */
Oid pqbi_cast_type(const pqbi_facts *facts, pqbi_span type);

/* True if there is no cast, or if values that pass it equal just what they did before. */
bool pqbi_cast_keeps_value(const pqbi_facts *facts, size_t parameter, pqbi_span type);

#endif
