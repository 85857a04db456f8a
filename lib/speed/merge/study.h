/* Learning about a statement whose like are scattered, and so form no run that gets a verdict. */
#ifndef PQBI_MERGE_STUDY_H
#define PQBI_MERGE_STUDY_H

#include "base/util/buffer.h"
#include "catalog/facts.h"
#include "speed/merge/merge.h"

/* The shortest chunk that gains, as far as the facts have been learnt. */
size_t pqbi_least_chunk(const pqbi_facts *facts);

/* Why its text alone forbids merging, or PQBI_WHY_NONE. */
pqbi_merge_reason pqbi_candidate_obstacle(const pqbi_candidate *candidate);

/* False if it has been refused. */
bool pqbi_candidate_may_merge(const pqbi_candidate *candidate);

/*
 * All that the server has told of it, whether or not it can merge; NULL if any is missing. They
 * last until its next verdict or answer, or the next change of meaning. forced is for
 * PQB_OPT_MERGE_LEAST.
 */
pqbi_facts *pqbi_candidate_facts(pqbi_candidate *candidate, bool forced);

/*
 * For a candidate whose facts are missing or of no use, though it stands in the way of share
 * statements. Whether to put its questions; the verdict is taken to be done.
 */
pqbi_verdict pqbi_merger_study(pqbi_merger *merger, pqbi_candidate *candidate, size_t share,
                               bool forced);

/* The rest is for a candidate that has its facts. */

/* Appends a guard for the facts. Returns true if it must also be sent before any work. */
bool pqbi_candidate_write_guard(const pqbi_candidate *candidate, pqbi_buffer *sql);

/* For one that has just built a chunk: true if that chunk proves all that this guard does. */
bool pqbi_candidate_has_guard(const pqbi_candidate *candidate, const char *sql);

#endif
