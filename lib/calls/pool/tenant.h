/* The settings that a batch begins by giving its transaction: custom ones, and a role. Pure. */
#ifndef PQBI_POOL_TENANT_H
#define PQBI_POOL_TENANT_H

#include "batch/batch.h"

enum { PQBI_TENANT_NAMES_SIZE = 128 };

/* All zeroes is none. */
typedef struct pqbi_tenant {
    size_t statements; /* the batch's first so many */
    size_t forms;      /* the same; no later statement has one of these */
    char names[PQBI_TENANT_NAMES_SIZE];
    char role[PQBI_NAME_SIZE];
} pqbi_tenant;

/* The tenant is all zeroes, and stays so unless the library is sure of each name, and of the role.
 */
void pqbi_read_tenant(pqbi_tenant *tenant, const pqb_batch *batch);

/* An order of two batches by their first so many statements. 0 only if those are the same. */
int pqbi_compare_statements(const pqb_batch *a, const pqb_batch *b, size_t count);

#endif
