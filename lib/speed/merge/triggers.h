/* Decides whether the triggers that a statement fires could notice that it is merged. */
#ifndef PQBI_MERGE_TRIGGERS_H
#define PQBI_MERGE_TRIGGERS_H

#include "speed/merge/recipe.h"

/* drawn is the effect of the statement's own functions. */
pqbi_merge_reason pqbi_judge_triggers(const pqbi_facts *facts, pqbi_effect drawn,
                                      pqbi_recipe *recipe);

#endif
