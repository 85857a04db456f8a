/*
 * Finds a batch's stretches, sorts them, and tells whether they gain by it. No I/O: the planner
 * finds the facts, and sends the questions and the guards that the form sets call for.
 *
 * Nothing here needs to get an error right. If anything in a stretch fails, the pipeline undoes it
 * and sends its statements again in the order of adding.
 */
#ifndef PQBI_REGROUP_STRETCH_H
#define PQBI_REGROUP_STRETCH_H

#include "batch/batch.h"
#include "catalog/footprint.h"
#include "speed/merge/merge.h"

/* These bound the time for each statement, and the memory. */
enum { PQBI_MOST_FORM_SETS = 32, PQBI_LONGEST_STRETCH = 16384 };

/* The statements of a stretch that have one form, or mixed forms: see batch/mixed.c. */
typedef struct pqbi_form_set {
    uint32_t form;  /* the first of a list, which goes on in the notes */
    pqbi_form wide; /* that form, or the one that can hold them all */
    size_t count;
    size_t uses;                     /* the batch's statements that have one of its forms */
    pqbi_candidate *candidate;       /* held, or NULL */
    const pqbi_footprint *footprint; /* only while the stretch is being sorted */
    size_t least_run;                /* that merges; SIZE_MAX if none does */
    bool must_ask;                   /* its questions have been paid for, and are to be put */
    /* What its forms' notes take over, when the next stretch is looked for. */
    pqbi_merge_reason barrier;
    bool keeps_types;

    /* A copy, since the candidate's facts may change while the stretch is being sent. */
    const char *guard;
    bool is_guarded; /* a chunk has brought that same guard */
} pqbi_form_set;

/* What is known of one of a batch's forms. */
typedef struct pqbi_form_note {
    uint8_t form_set;   /* 0, or 1 + its place among the stretch's */
    uint8_t barrier;    /* the pqbi_merge_reason why it is one; else PQBI_WHY_NONE */
    bool keeps_types;   /* they could show, so it shares no form set */
    uint32_t next_form; /* 0, or 1 + the next form of its form set */
} pqbi_form_note;

/* Neighbouring statements with no barrier among them, which may change places. */
typedef struct pqbi_stretch {
    const pqb_batch *batch;
    pqbi_form_note *notes; /* by form */
    size_t note_capacity;
    pqbi_position first; /* until the stretch is sorted, its positions are its indexes */
    size_t count;        /* at least one statement, which may be a barrier */
    pqbi_form_set form_sets[PQBI_MOST_FORM_SETS];
    size_t form_set_count;
    pqbi_arena memory; /* for what the form sets point to, and for sorting */

    /* Once it is sorted. The form sets take turns in its runs, of which some are empty. */
    uint32_t *run_of;  /* by statement */
    uint32_t *lengths; /* by run */
    size_t run_count;
} pqbi_stretch;

/* The place of the form set that holds statement n of the stretch, as they were added. */
static inline size_t pqbi_form_set_of(const pqbi_stretch *stretch, size_t n)
{
    return stretch->notes[stretch->batch->statements[stretch->first + n].form].form_set - 1U;
}

/* stretch.c */
/* Before each attempt at a batch. False if memory ran out. */
bool pqbi_stretch_start(pqbi_stretch *stretch, const pqb_batch *batch);
void pqbi_stretch_free(pqbi_stretch *stretch);
/* Takes statements up to a barrier, and at most so many. From first on none has moved. */
void pqbi_find_stretch(pqbi_stretch *stretch, pqbi_position first, size_t longest);
/* The facts of a wide form hold for its form set only if the statements' own types cannot show. */
bool pqbi_types_show(const pqbi_stretch *stretch, const pqbi_form_set *form_set);
/* If each form set were one run that merged. least is PQB_OPT_MERGE_LEAST. */
bool pqbi_might_repay(pqbi_stretch *stretch, size_t least);
/* As it is sorted. A form set with no chunk pays for a guard. */
bool pqbi_runs_repay(const pqbi_stretch *stretch, size_t least, size_t guard_cost);

/* sorter.c */
/* False if memory ran out. */
bool pqbi_sort(pqbi_stretch *stretch);
/* Gives the indexes in their new order, and uses the runs up. */
void pqbi_write_order(const pqbi_stretch *stretch, size_t *indexes);

#endif
