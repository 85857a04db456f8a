/* Writes the SQL of a merged statement. Each parameter of the original becomes an array. */
#ifndef PQBI_MERGE_REWRITE_REWRITE_H
#define PQBI_MERGE_REWRITE_REWRITE_H

#include "merge/recipe.h"

/* Each completes a recipe whose slots and keys have been judged. */
void pqbi_rewrite_insert(const pqbi_facts *facts, pqbi_recipe *recipe);
void pqbi_rewrite_lookup(const pqbi_facts *facts, pqbi_recipe *recipe);
void pqbi_rewrite_change(const pqbi_facts *facts, pqbi_recipe *recipe); /* UPDATE and DELETE */

/*
 * Sent before and after a merged UPDATE or DELETE. With no sequential scan to choose, the planner
 * can only take the statements in turn and find each one's rows by index, so rows are locked in
 * statement order, however small the table was when the plan was made.
 */
extern const char pqbi_disable_seqscan_sql[];
extern const char pqbi_restore_settings_sql[];

/* The start of the error for keys that only the server knows to be equal. */
#define PQBI_KEYS_EQUAL "pqbatch: two statements have equal keys"

#endif
