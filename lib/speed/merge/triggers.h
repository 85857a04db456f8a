/* Decides whether the triggers that a statement fires could notice that it is merged. */
#ifndef PQBI_MERGE_TRIGGERS_H
#define PQBI_MERGE_TRIGGERS_H

#include "speed/merge/recipe.h"

/* drawn is the effect of the statement's own functions. */
pqbi_merge_reason pqbi_judge_triggers(const pqbi_facts *facts, pqbi_effect drawn,
                                      pqbi_recipe *recipe);

/* True if a trigger's source assigns to the column of a row that is being updated. */
bool pqbi_trigger_updates(const pqbi_facts *facts, const pqbi_column *column);

/* True if a trigger may change the column of a row that is being inserted. */
bool pqbi_trigger_may_fill(const pqbi_facts *facts, const pqbi_column *column);

/* True if the statement, or a trigger, assigns to the column of a row that is being updated. */
static inline bool pqbi_is_updated(const pqbi_facts *facts, const pqbi_column *column)
{
    return pqbi_shape_assigns(facts->shape, column->name) || pqbi_trigger_updates(facts, column);
}

#endif
