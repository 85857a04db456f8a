/* The insides of a candidate and of the merger, for the files of this directory. */
#ifndef PQBI_MERGE_CANDIDATE_H
#define PQBI_MERGE_CANDIDATE_H

#include "merge/merge.h"
#include "merge/recipe.h"
#include "merge/workspace.h"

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
    char *sql;
    size_t width;
    Oid *declared_types;
    Oid *types; /* as last described; shares an allocation with declared_types */
    int result_format;
    pqbi_dialect dialect;
    pqbi_shape shape;

    pqbi_candidate_state state;
    pqbi_merge_reason why; /* if it is hopeless or refused */
    bool types_were_asked; /* this round's questions named the described types */
    pqbi_question_space question;
    PGresult *answers[PQBI_QUESTION_COUNT];
    pqbi_recipe recipe;

    unsigned runs_to_wait; /* before a refused candidate asks again, or a resting one tries again */
    unsigned demerits;
    unsigned rests;
    unsigned bad_rows; /* failures of independent chunks since the last success */
};

struct pqbi_merger {
    pqbi_candidate *candidates;
    pqbi_workspace workspace;
};

/* A candidate that one holder holds, or NULL. */
pqbi_candidate *pqbi_candidate_new(const pqbi_form *form, pqbi_dialect dialect);

/* Makes it ask again, with a clean record. */
void pqbi_candidate_forget(pqbi_candidate *candidate);

/* A chunk's guard has passed. */
void pqbi_candidate_succeeded(pqbi_candidate *candidate, bool needs_old_guard);

#endif
