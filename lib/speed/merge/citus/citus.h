/*
 * Merging on a table that Citus manages. Only a form whose facts name such a table comes here.
 *
 * Citus works on a statement's shards in any order, and returns their rows in any order. It keeps
 * the coordinator's settings from the workers, and allows no volatile function in a write. So what
 * needs a row's turn is refused, and rows find their statements by a join or by a key.
 */
#ifndef PQBI_MERGE_CITUS_CITUS_H
#define PQBI_MERGE_CITUS_CITUS_H

#include "speed/merge/merge.h"

/* Around a chunk's rounds. */
enum { PQBI_CITUS_REQUESTS = 4 };

/* In the place of the usual rewriting, for a statement that has passed all other rules. */
pqbi_merge_reason pqbi_citus_rewrite(const pqbi_footprint *footprint, pqbi_recipe *recipe);

/* Gives each tenant its own rounds, if the recipe says so. False if the chunk would not pay. */
bool pqbi_citus_schedule(const pqbi_recipe *recipe, pqbi_schedule *schedule);

/*
 * Takes a request for each round, with room for PQBI_CITUS_REQUESTS more, and makes them fit for
 * Citus. Returns how many there then are; 0 if memory ran out.
 */
size_t pqbi_citus_requests(pqbi_workspace *workspace, const pqbi_facts *facts,
                           const pqbi_recipe *recipe, const pqbi_schedule *schedule,
                           pqbi_chunk_request *requests);

#endif
