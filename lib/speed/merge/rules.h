/* The topics that judge.c hands to the files beside it. Each adds to the recipe, or refuses. */
#ifndef PQBI_MERGE_RULES_H
#define PQBI_MERGE_RULES_H

#include "speed/merge/recipe.h"

/* triggers.c */
pqbi_merge_reason pqbi_judge_triggers(const pqbi_footprint *footprint, pqbi_recipe *recipe);

/* references.c */
pqbi_merge_reason pqbi_judge_references(const pqbi_facts *facts, pqbi_recipe *recipe);

/* sums.c. For an UPDATE by a unique key, whose statements may go in any order: see rewrite/sum.c.
 */
bool pqbi_may_sum(const pqbi_facts *facts, const pqbi_recipe *recipe);

/* parameters.c. Every parameter in the statement must be among the facts' types. */
pqbi_merge_reason pqbi_judge_parameters(const pqbi_facts *facts);

/* keys.c. Once the recipe's in_order has been judged. */
pqbi_merge_reason pqbi_judge_keys(const pqbi_facts *facts, pqbi_recipe *recipe);
/*
 * True if no value could earn it a better plan: it uses one table, and inserts, or names a row by a
 * unique index.
 */
bool pqbi_has_one_plan(const pqbi_facts *facts);

#endif
