/* Parts a stretch's statements into strands. */
#ifndef PQBI_REGROUP_STRANDS_H
#define PQBI_REGROUP_STRANDS_H

#include "speed/regroup/stretch.h"

/* Takes statements up to a barrier, and at most this many. */
void pqbi_find_strands(pqbi_stretch *stretch, size_t longest);
void pqbi_drop_strands(pqbi_stretch *stretch);

/* Makes each of the strand's forms a barrier, or with PQBI_WHY_NONE no longer one. */
void pqbi_set_barrier(pqbi_stretch *stretch, const pqbi_strand *strand, pqbi_merge_reason why);

/* The batch's statements that have one of the strand's forms. */
size_t pqbi_strand_uses(const pqbi_stretch *stretch, const pqbi_strand *strand);

/*
 * The facts of a strand's wide form hold for its statements only if their own types cannot show.
 * If they could, this returns true, and pqbi_find_strands then keeps its forms apart.
 */
bool pqbi_part_if_types_show(pqbi_stretch *stretch, const pqbi_strand *strand,
                             const pqbi_facts *facts);

/* As pqbi_count_mixed, for a run in the stretch's new order. 0 if its first strand has one form. */
size_t pqbi_count_strand(const pqbi_stretch *stretch, const pqbi_run *run, pqbi_form *wide);

#endif
