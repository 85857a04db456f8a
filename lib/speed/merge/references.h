/*
 * Decides whether constraints could tell a merged statement from its originals. Foreign keys and
 * deferrable constraints are checked at its end, and other unique indexes row by row.
 */
#ifndef PQBI_MERGE_REFERENCES_H
#define PQBI_MERGE_REFERENCES_H

#include "speed/merge/recipe.h"

pqbi_merge_reason pqbi_judge_references(const pqbi_facts *facts, pqbi_recipe *recipe);

/* Has the merged UPDATE fail if it changes the column. False if it cannot be made to. */
bool pqbi_pin(const pqbi_facts *facts, const pqbi_column *column, pqbi_recipe *recipe);

/* A foreign key from the target to itself. */
typedef struct pqbi_own_reference {
    size_t length;
    const Oid *referring; /* the columns, by number */
    const Oid *referred;
} pqbi_own_reference;

/* Takes the next from pqbi_table.own_references; false when none is left. */
bool pqbi_next_own_reference(pqbi_oids *rest, pqbi_own_reference *reference);

#endif
