/* A merged statement has a column where a parameter was. The parser does not always treat them
 * alike. */
#ifndef PQBI_MERGE_PARAMETERS_H
#define PQBI_MERGE_PARAMETERS_H

#include "catalog/facts.h"

/* Every parameter in the statement must be among the facts' types. */
pqbi_merge_reason pqbi_judge_parameters(const pqbi_facts *facts);

#endif
