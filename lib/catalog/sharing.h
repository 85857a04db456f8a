/* Whether statements could tell that they share a transaction, or a moment. Pure. */
#ifndef PQBI_CATALOG_SHARING_H
#define PQBI_CATALOG_SHARING_H

#include "batch/statement.h"
#include "catalog/facts.h"

/* What else the transaction holds. */
typedef enum {
    PQBI_AMONG_ITS_LIKE, /* only statements of its own form, as pqbi_judge lets them merge */
    PQBI_AMONG_OTHERS
} pqbi_company;

/*
 * For a statement that merges, or has a footprint: PQBI_WHY_NONE, or what could tell. All that may
 * differ is the time in a column that nothing tests, and the xmin that later transactions see.
 */
pqbi_merge_reason pqbi_judge_sharing(const pqbi_facts *facts, pqbi_company company);

/* For a write: true if clock_timestamp() may reach a key, a constraint or a condition. */
bool pqbi_tests_clock(const pqbi_facts *facts);

/* True if the server may read one of the statement's values as the time of its transaction. */
bool pqbi_has_value_now(const pqbi_facts *facts, const pqbi_statement *statement);

#endif
