/* Finds all that a statement reaches: from its text, and then from what the server has told. */
#ifndef PQBI_CATALOG_DEPENDENCIES_H
#define PQBI_CATALOG_DEPENDENCIES_H

#include "catalog/facts.h"

/* Drops the facts, and gives them the dependencies of the statement's text. */
pqbi_merge_reason pqbi_follow_text(pqbi_facts *facts);

/* Adds what its text leads to, given what is known of the session and the database. */
void pqbi_follow_statement(pqbi_facts *facts);

/*
 * After a series of answers: adds to the facts' dependencies, and marks the tables that are used
 * and the triggers that fire. Sets *grew if the facts do not cover all dependencies.
 */
pqbi_merge_reason pqbi_follow_answers(pqbi_facts *facts, bool *grew);

/* Leaves them empty: all zeroes. */
void pqbi_dependencies_free(pqbi_dependencies *dependencies);

/* The table that a trigger's write goes to, or NULL if the client cannot be sure. */
const pqbi_table *pqbi_written_table(const pqbi_facts *facts, const pqbi_trigger *trigger,
                                     const pqbi_trigger_write *write);

/* True if the decision rests on what the trigger's body does. */
static inline bool pqbi_is_judged_by_body(const pqbi_trigger *trigger)
{
    const bool is_readable =
        trigger->kind != PQBI_TRIGGER_UNKNOWN && (trigger->type & PQBI_FOR_EACH_ROW);

    return trigger->fires && trigger->voucher == InvalidOid &&
           (is_readable || !trigger->is_harmless);
}

#endif
