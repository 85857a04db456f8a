/* Whether the literals that were taken out of a statement mean the same as its form's values. */
#ifndef PQBI_CATALOG_LITERALS_H
#define PQBI_CATALOG_LITERALS_H

#include "batch/statement.h"
#include "catalog/facts.h"

/* If not, the form's facts say nothing sure of the statement. */
bool pqbi_literals_keep_meaning(const pqbi_facts *facts, const pqbi_statement *statement);

#endif
