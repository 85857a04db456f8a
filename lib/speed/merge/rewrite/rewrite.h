/* Writes the SQL of a merged statement. Each parameter of the original becomes an array. */
#ifndef PQBI_MERGE_REWRITE_REWRITE_H
#define PQBI_MERGE_REWRITE_REWRITE_H

#include "speed/merge/recipe.h"

/* Each completes a recipe whose parameters and keys have been judged. */
void pqbi_rewrite_insert(const pqbi_facts *facts, pqbi_recipe *recipe);
void pqbi_rewrite_lookup(const pqbi_facts *facts, pqbi_recipe *recipe);
void pqbi_rewrite_change(const pqbi_facts *facts, pqbi_recipe *recipe); /* UPDATE and DELETE */

/* The start of the errors by which a merged statement finds that its values do not suit it. */
#define PQBI_GAVE_UP "pqbatch: cannot merge, since "
#define PQBI_KEYS_EQUAL PQBI_GAVE_UP "two statements have equal keys"
#define PQBI_ROW_CHANGED PQBI_GAVE_UP "another transaction has changed a row"
#define PQBI_BROKE_CHECK PQBI_GAVE_UP "a statement breaks a constraint"

#endif
