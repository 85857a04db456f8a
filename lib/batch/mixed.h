/*
 * Drivers type an integer by its size, and give a NULL no type. So like statements may have forms
 * that are mixed: the same SQL, and types of which one list can hold all their values.
 */
#ifndef PQBI_BATCH_MIXED_H
#define PQBI_BATCH_MIXED_H

#include "batch/batch.h"

/* True if the forms differ in nothing but their types. */
bool pqbi_differ_only_in_types(const pqbi_form *a, const pqbi_form *b);

/* Widens a list of types, which starts as zeroes, to hold a statement's values. False if none can.
 */
bool pqbi_widen_types(Oid *types, const pqbi_form *form, const pqbi_statement *statement);

/* Makes such a list, and ends it, for the rows of one statement. Each has so many values. */
bool pqbi_widen_rows(Oid *types, size_t width, const pqbi_form *written,
                     const pqbi_statement *statement);

/* Ends such a list, and gives it to a copy of one of the forms. */
void pqbi_end_wide_types(pqbi_form *wide, Oid *types);

/*
 * Counts the leading statements of a run whose forms can be mixed, and makes *wide the form that
 * can hold them all. Its types last until the next call on the batch, or the next add.
 */
size_t pqbi_count_mixed(pqb_batch *batch, const pqbi_run *run, pqbi_form *wide);

#endif
