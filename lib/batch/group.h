/* Groups: neighbouring statements that have one fate, and a number of the caller's. */
#ifndef PQBI_BATCH_GROUP_H
#define PQBI_BATCH_GROUP_H

#include "pqbatch.h"

typedef struct pqbi_group {
    size_t first; /* an index */
    size_t count;
    uint64_t number;
    size_t failed; /* once the batch has finished: that member, or PQB_NO_STATEMENT */
} pqbi_group;

typedef struct pqbi_groups {
    pqbi_group *items; /* those that have ended and are not empty, in order */
    size_t count;
    size_t capacity;
    bool is_open;
    pqbi_group open;
    bool *joins; /* for pqbi_order */
    size_t joins_capacity;
} pqbi_groups;

/* At the seal: tells an independent batch's order which statements share a fate. False if memory
 * ran out. */
bool pqbi_groups_join(pqb_batch *batch);
/* When the outcomes are final. */
void pqbi_groups_find_failures(pqb_batch *batch);
/* The group that holds statement i, or NULL. */
const pqbi_group *pqbi_group_of(const pqbi_groups *groups, size_t i);

#endif
