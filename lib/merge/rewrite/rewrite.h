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

/*
 * A statement that runs other queries puts the settings back as it starts, since it has been
 * planned by then. So this is sent before each of its later rounds.
 */
extern const char pqbi_disable_seqscan_again_sql[];

/* The start of the errors by which a merged statement finds that its values do not suit it. */
#define PQBI_GAVE_UP "pqbatch: cannot merge, since "
#define PQBI_KEYS_EQUAL PQBI_GAVE_UP "two statements have equal keys"

#endif
