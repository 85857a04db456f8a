/* The insides of a candidate, for the files of this directory, and for regrouping to read. */
#ifndef PQBI_MERGE_CANDIDATE_H
#define PQBI_MERGE_CANDIDATE_H

#include "catalog/inquiry.h"
#include "speed/merge/merge.h"
#include "speed/merge/recipe.h"
#include "speed/merge/timing.h"

typedef enum {
    PQBI_CANDIDATE_HOPELESS, /* its text alone forbids merging */
    PQBI_CANDIDATE_UNASKED,
    PQBI_CANDIDATE_REFUSED,
    PQBI_CANDIDATE_READY
} pqbi_candidate_state;

struct pqbi_candidate {
    unsigned holders;
    pqbi_inquiry inquiry;

    pqbi_candidate_state state;
    pqbi_merge_reason why; /* if it is hopeless or refused */
    pqbi_recipe recipe;

    bool is_forced;  /* by PQB_OPT_MERGE_LEAST, at its last verdict */
    bool is_doubted; /* by pqbi_candidate_doubt, since its last verdict */

    pqbi_timing timing;
    uint64_t unmerged;     /* statements sent that way */
    bool awaits_sample;    /* its first has been sent */
    unsigned chunks;       /* that could have been timed */
    unsigned bad_rows;     /* failures of independent chunks since the last success */
    pqbi_penalty asking;   /* for its questions; clear its pause to have the next series follow */
    pqbi_penalty planning; /* for chunks that were not prepared, and too short to repay that */
    pqbi_penalty failing;  /* for errors */
};

/* For one that is ready. A plain INSERT has no plan that could be a bad one. */
static inline bool pqbi_is_timed(const pqbi_candidate *candidate)
{
    return !candidate->is_forced && (pqbi_shape_does(&candidate->inquiry.shape, PQBI_SEARCHES) ||
                                     pqbi_reads_more(&candidate->inquiry.facts));
}

/* True if no value could earn it a better plan: on one table, it inserts, or names a unique key. */
static inline bool pqbi_has_one_plan(const pqbi_facts *facts)
{
    return !pqbi_reads_more(facts) && (!pqbi_shape_does(facts->shape, PQBI_SEARCHES) ||
                                       pqbi_hold_unique_key(facts, PQBI_MATCHED_PLAINLY));
}

void pqbi_candidate_ask_again(pqbi_candidate *candidate);

/*
 * Acts on a doubt, or a change of PQB_OPT_MERGE_LEAST. repays: the run in hand pays for questions.
 */
void pqbi_candidate_refresh(pqbi_candidate *candidate, bool forced, bool repays);

/* ---- For a form whose statements are scattered, and so make no run that gets a verdict ---- */

/*
 * Whether or not it can merge; NULL if any fact is missing. It lasts until its next verdict or
 * answer, or the next change of meaning. forced is for PQB_OPT_MERGE_LEAST.
 */
const pqbi_footprint *pqbi_candidate_footprint(pqbi_candidate *candidate, bool forced);

/*
 * For a candidate whose facts are missing or of no use, though it stands in the way of share
 * statements. Whether to put its questions; the verdict is taken to be done.
 */
pqbi_verdict pqbi_merger_study(pqbi_merger *merger, pqbi_candidate *candidate, size_t share,
                               bool forced);

/* The shortest run that would merge, or SIZE_MAX. If count is less, so many are taken to be sent.
 */
size_t pqbi_candidate_least_run(pqbi_candidate *candidate, size_t count, bool stays_prepared,
                                bool recurs);

#endif
