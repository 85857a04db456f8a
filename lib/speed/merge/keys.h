/* Finds the parameters that pick a statement's rows, and what to do when a run repeats them. */
#ifndef PQBI_MERGE_KEYS_H
#define PQBI_MERGE_KEYS_H

#include "speed/merge/recipe.h"

/* For UPDATE and DELETE. Both take it that the recipe's in_order has been judged. */
pqbi_merge_reason pqbi_judge_change_keys(const pqbi_facts *facts, pqbi_recipe *recipe);

/* For ON CONFLICT DO UPDATE. */
void pqbi_judge_upsert_keys(const pqbi_facts *facts, pqbi_recipe *recipe);

/*
 * True if no value could earn it a better plan: it uses one table, and inserts, or names a row by a
 * unique index.
 */
bool pqbi_has_one_plan(const pqbi_facts *facts);

#endif
