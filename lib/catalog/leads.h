/* Finds all that a statement reaches: from its text, and then from what the server has told. */
#ifndef PQBI_CATALOG_LEADS_H
#define PQBI_CATALOG_LEADS_H

#include "catalog/facts.h"
#include "speed/merge/reason.h"

/* Drops the facts, and gives them the leads of the statement's text. */
pqbi_merge_reason pqbi_follow_text(pqbi_facts *facts);

/*
 * After a series of answers: adds to the facts' leads, and marks the tables that are used and the
 * triggers that fire. Sets *grew if the facts do not cover all leads.
 */
pqbi_merge_reason pqbi_follow_leads(pqbi_facts *facts, bool *grew);

/* Leaves them empty: all zeroes. */
void pqbi_leads_free(pqbi_leads *leads);

/* The table that a trigger's write goes to, or NULL if the client cannot be sure. */
const pqbi_table *pqbi_written_table(const pqbi_facts *facts, const pqbi_trigger *trigger,
                                     const pqbi_trigger_write *write);

/* True if the verdict rests on what the trigger's source does. */
static inline bool pqbi_is_judged_by_source(const pqbi_trigger *trigger)
{
    return trigger->fires && trigger->voucher == InvalidOid;
}

/* tables receives the names of those that the source writes, and must outlast the finder. */
pqbi_call_finder pqbi_calls_of_trigger(const pqbi_trigger *trigger,
                                       pqbi_span tables[PQBI_MAX_WRITES]);

#endif
