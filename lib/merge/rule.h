/* The insides of a rule and of the merger, for the files of this directory. */
#ifndef PQBI_MERGE_RULE_H
#define PQBI_MERGE_RULE_H

#include "merge/merge.h"
#include "merge/recipe.h"
#include "merge/workspace.h"

typedef enum {
    PQBI_RULE_HOPELESS, /* its text alone rules merging out */
    PQBI_RULE_UNASKED,
    PQBI_RULE_REFUSED,
    PQBI_RULE_READY
} pqbi_rule_state;

struct pqbi_rule {
    pqbi_rule *next; /* in the merger, which keeps the most recently used first */
    unsigned holders;
    uint64_t hash;
    char *sql;
    size_t width;
    Oid *declared_types;
    Oid *types; /* as last described; shares an allocation with declared_types */
    int result_format;
    pqbi_dialect dialect;
    pqbi_shape shape;

    pqbi_rule_state state;
    pqbi_merge_reason why; /* if it is hopeless or refused */
    bool types_were_asked; /* this round's questions named the described types */
    pqbi_question_space question;
    PGresult *answers[PQBI_QUESTION_COUNT];
    pqbi_recipe recipe;

    unsigned runs_to_wait; /* before a refused rule asks again, or a resting one tries again */
    unsigned demerits;
    unsigned rests;
    unsigned bad_rows; /* failures of independent chunks since the last success */
};

struct pqbi_merger {
    pqbi_rule *rules;
    pqbi_workspace workspace;
};

/* A rule that one holder holds, or NULL. */
pqbi_rule *pqbi_rule_new(const pqbi_form *form, pqbi_dialect dialect);

/* Makes it ask again, with a clean record. */
void pqbi_rule_forget(pqbi_rule *rule);

/* A chunk's guard has passed. */
void pqbi_rule_succeeded(pqbi_rule *rule, bool needs_old_guard);

#endif
