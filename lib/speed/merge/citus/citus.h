/*
 * Merging on a table that Citus manages. Only a form whose facts name such a table comes here.
 *
 * Citus works on a statement's shards in any order, and returns their rows in any order. It keeps
 * the coordinator's settings from the workers, and allows no volatile function in a write. So what
 * needs a row's turn is refused, and rows find their statements by a join or by a key.
 */
#ifndef PQBI_MERGE_CITUS_CITUS_H
#define PQBI_MERGE_CITUS_CITUS_H

#include "speed/merge/rewrite/writer.h"

/* In the place of the usual rewriting, for a statement that has passed all other rules. */
pqbi_merge_reason pqbi_citus_rewrite(const pqbi_footprint *footprint, pqbi_recipe *recipe);

/* Gives each tenant its own rounds, if the recipe says so. False if the chunk would not pay. */
bool pqbi_citus_schedule(pqbi_workspace *work);

/* Adds the request for a round that lists its rows in VALUES. */
void pqbi_citus_list_rows(pqbi_workspace *work, const pqbi_facts *facts, const pqbi_round *round,
                          pqbi_chunk_role role, int result_format);

/* For forms.c. */
pqbi_merge_reason pqbi_citus_insert(const pqbi_footprint *footprint, pqbi_recipe *recipe);
/* True if the column holds the parameter's values as they are, and equal ones have one text. */
bool pqbi_is_plain_key(const pqbi_facts *facts, const pqbi_column *column, size_t parameter);

#endif
