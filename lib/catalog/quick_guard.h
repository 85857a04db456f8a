/*
 * The quick guard stands in for the guard, and reads none of the tables' rows in the catalog. The
 * server parses a prepared statement again whenever a table that it names is changed in any way. So
 * if the guard has passed since the quick guard was last parsed, what it found of the tables holds.
 *
 * A stamp is the time of that parse. The quick guard's one value is its stamp, or NULL if it was
 * parsed in this transaction, in which it could be parsed again with the same time. Given a stamp
 * that is no longer its own, it runs the guard, so that a mere ANALYZE fails no chunk.
 */
#ifndef PQBI_CATALOG_QUICK_GUARD_H
#define PQBI_CATALOG_QUICK_GUARD_H

#include "catalog/facts.h"
#include "catalog/template.h"

/* What a guard's conditions come to in the quick guard. All zeroes is a guard with none. */
typedef struct pqbi_quick_conditions {
    pqbi_buffer sql; /* each after an AND */
    bool impossible; /* one of them is neither shown by a parse, nor cheap to ask by itself */
} pqbi_quick_conditions;

/*
 * Takes note of a table of the guard. found is the SQL that finds its oid, and member_constants
 * names it and its partitions.
 */
void pqbi_note_table(pqbi_quick_conditions *quick, const pqbi_table *table, const char *found,
                     const char *member_constants);

/* Takes note of a condition of the guard. sql is its filled-in text, with the AND. */
void pqbi_note_condition(pqbi_quick_conditions *quick, const pqbi_template *condition,
                         const char *sql);

/* Leaves sql empty if there can be no quick guard. Frees the conditions. */
void pqbi_write_quick_guard(pqbi_buffer *sql, pqbi_quick_conditions *quick,
                            const pqbi_buffer *guard);

#endif
