/* Builds a statement's facts from the answers at hand, and finds the questions that remain. */
#ifndef PQBI_CATALOG_ASSEMBLY_H
#define PQBI_CATALOG_ASSEMBLY_H

#include "catalog/store.h"

typedef struct pqbi_assembly {
    pqbi_answers answers;  /* those that have no result are to be asked for, in this order */
    PGresult *description; /* these two are from the latest series, or NULL */
    PGresult *session;
    pqbi_store *store;
    uint64_t generation; /* of the store's answers that may be recalled; 0 for none */
} pqbi_assembly;

/*
 * Makes the facts anew. They are whole if it returns PQBI_WHY_NONE and every answer has a result.
 */
pqbi_merge_reason pqbi_assemble_facts(pqbi_assembly *assembly, pqbi_facts *facts);

#endif
