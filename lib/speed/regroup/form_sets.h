/* Parts a stretch's statements into form sets. */
#ifndef PQBI_REGROUP_FORM_SETS_H
#define PQBI_REGROUP_FORM_SETS_H

#include "speed/regroup/stretch.h"

/* Takes statements up to a barrier, and at most this many. */
void pqbi_find_form_sets(pqbi_stretch *stretch, size_t longest);
void pqbi_drop_form_sets(pqbi_stretch *stretch);

/* Makes each of the form set's forms a barrier, or with PQBI_WHY_NONE no longer one. */
void pqbi_set_barrier(pqbi_stretch *stretch, const pqbi_form_set *form_set, pqbi_merge_reason why);

/* The batch's statements that have one of the form set's forms. */
size_t pqbi_form_set_uses(const pqbi_stretch *stretch, const pqbi_form_set *form_set);

/*
 * The facts of a form set's wide form hold for its statements only if their own types cannot show.
 * If they could, this returns true, and pqbi_find_form_sets then keeps its forms apart.
 */
bool pqbi_part_if_types_show(pqbi_stretch *stretch, const pqbi_form_set *form_set,
                             const pqbi_facts *facts);

/* As pqbi_count_mixed, for a run in the stretch's new order. 0 if its first form set has one form.
 */
size_t pqbi_count_form_set(const pqbi_stretch *stretch, const pqbi_run *run, pqbi_form *wide);

#endif
