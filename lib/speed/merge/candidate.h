/* The insides of a candidate and of the merger, for the files of this directory. */
#ifndef PQBI_MERGE_CANDIDATE_H
#define PQBI_MERGE_CANDIDATE_H

#include "catalog/inquiry.h"
#include "speed/merge/merge.h"
#include "speed/merge/payoff.h"
#include "speed/merge/recipe.h"
#include "speed/merge/timing.h"
#include "speed/merge/workspace.h"

typedef enum {
    PQBI_CANDIDATE_HOPELESS, /* its text alone forbids merging */
    PQBI_CANDIDATE_UNASKED,
    PQBI_CANDIDATE_REFUSED,
    PQBI_CANDIDATE_READY
} pqbi_candidate_state;

struct pqbi_candidate {
    pqbi_candidate *next; /* in the merger, which keeps the most recently used first */
    unsigned holders;
    uint64_t hash;
    int result_format;
    pqbi_dialect dialect;
    pqbi_inquiry inquiry;

    pqbi_candidate_state state;
    pqbi_merge_reason why; /* if it is hopeless or refused */
    pqbi_recipe recipe;

    bool is_forced;  /* by PQB_OPT_MERGE_LEAST, at its last verdict */
    bool is_doubted; /* by pqbi_merger_doubt, since its last verdict */

    pqbi_timing timing;
    bool awaits_sample;      /* its first has been sent */
    unsigned untimed_chunks; /* in a row */
    pqbi_account account;
    unsigned runs_to_wait;  /* before it tries again, if it is backing off */
    unsigned failure_score; /* rises with each failure, and falls with each success */
    unsigned backoffs;      /* since the score was last 0 */
    unsigned bad_rows;      /* failures of independent chunks since the last success */
};

struct pqbi_merger {
    pqbi_candidate *candidates;
    pqbi_advances advances;
    pqbi_workspace workspace;
    bool knows_timeout; /* a chunk has asked, and no change has been seen since */
    int64_t timeout;
};

/* A candidate that one holder holds, or NULL. */
pqbi_candidate *pqbi_candidate_new(const pqbi_form *form, pqbi_dialect dialect);

/* For one that is ready. A plain INSERT has no plan that could be a bad one. */
static inline bool pqbi_is_timed(const pqbi_candidate *candidate)
{
    return !candidate->is_forced && (candidate->inquiry.shape.verb != PQBI_VERB_INSERT ||
                                     pqbi_reads_more(&candidate->inquiry.facts));
}

void pqbi_candidate_ask_again(pqbi_candidate *candidate);

/* Makes it ask again, with no failures on its record. */
void pqbi_candidate_forget(pqbi_candidate *candidate);

/*
 * Acts on a doubt, or a change of PQB_OPT_MERGE_LEAST. repays: the run in hand pays for questions.
 */
void pqbi_candidate_refresh(pqbi_candidate *candidate, bool forced, bool repays);

/* A chunk's guard has passed; thanks to its age, if needs_age is set. See pqbi_write_guard. */
void pqbi_candidate_succeeded(pqbi_candidate *candidate, bool needs_age);

#endif
