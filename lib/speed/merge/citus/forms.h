/* What the files of this directory share. */
#ifndef PQBI_MERGE_CITUS_FORMS_H
#define PQBI_MERGE_CITUS_FORMS_H

#include "speed/merge/citus/citus.h"
#include "speed/merge/rewrite/writer.h"

/* True if the column holds the parameter's values as they are, and equal ones have one text. */
bool pqbi_is_plain_key(const pqbi_facts *facts, const pqbi_column *column, size_t parameter);

/* column is the distribution column, or NULL. */
pqbi_merge_reason pqbi_citus_insert(const pqbi_footprint *footprint, const pqbi_column *column,
                                    pqbi_recipe *recipe);

#endif
