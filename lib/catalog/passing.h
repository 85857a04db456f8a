/*
 * Whether a statement may pass one that was added before it. Pure.
 *
 * It may if the two, wherever they succeed in the order of adding, succeed the other way round
 * with the same results. The converse need not hold: an order that passes a line may save that
 * line from its foreign key. Nor may it pass a lock that could be what keeps other connections from
 * changing what it reads.
 */
#ifndef PQBI_CATALOG_PASSING_H
#define PQBI_CATALOG_PASSING_H

#include "catalog/footprint.h"

typedef enum { PQBI_PASSES, PQBI_PASSES_OTHER_KEYS, PQBI_STAYS } pqbi_passing_rule;

typedef struct pqbi_passing {
    pqbi_passing_rule rule;
    /* For PQBI_PASSES_OTHER_KEYS: the same columns, of which at least one must differ. */
    pqbi_key_set earlier_keys;
    pqbi_key_set later_keys;
} pqbi_passing;

pqbi_passing pqbi_judge_passing(const pqbi_footprint *earlier, const pqbi_footprint *later);

#endif
