/*
 * Sorts a stretch into runs, in one pass. Each statement joins the first run of its form set that
 * is not ahead of any statement which it may not pass. If there is none it starts one, at the end.
 */
#ifndef PQBI_REGROUP_SORTER_H
#define PQBI_REGROUP_SORTER_H

#include "speed/regroup/stretch.h"

typedef struct pqbi_sorted_run {
    uint32_t form_set;
    uint32_t count;
} pqbi_sorted_run;

typedef struct pqbi_sorter pqbi_sorter;

pqbi_sorter *pqbi_sorter_new(void);
void pqbi_sorter_free(pqbi_sorter *sorter);

/* Returns the runs in their order, which last until the next sort. NULL if memory ran out. */
const pqbi_sorted_run *pqbi_sort(pqbi_sorter *sorter, const pqbi_stretch *stretch,
                                 size_t *run_count);

/* Fills the stretch's part of the batch's indexes, from the last sort. Uses the runs up. */
void pqbi_write_order(pqbi_sorter *sorter, const pqbi_stretch *stretch, size_t *indexes);

#endif
