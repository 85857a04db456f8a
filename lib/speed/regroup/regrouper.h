/*
 * Finds a batch's stretches, and puts those that gain by it in a new order. No I/O: the planner
 * sends the questions and the guards that the form sets call for.
 *
 * Nothing here needs to get an error right. If anything in a stretch fails, the pipeline undoes it
 * and sends its statements again in the order of adding.
 */
#ifndef PQBI_REGROUP_REGROUPER_H
#define PQBI_REGROUP_REGROUPER_H

#include "batch/batch.h"
#include "speed/records.h"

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

typedef struct pqbi_sorted_run {
    uint32_t form_set;
    uint32_t count;
} pqbi_sorted_run;

/* Neighbouring statements with no barrier among them, which may change places. */
typedef struct pqbi_stretch {
    const pqb_batch *batch;
    pqbi_form_note *notes; /* by form */
    pqbi_position first;   /* until the stretch is sorted, its positions are its indexes */
    size_t count;
    pqbi_form_set form_sets[PQBI_MOST_FORM_SETS];
    size_t form_set_count;
    pqbi_arena memory; /* for what the form sets point to, and for sorting */

    /* Once it is sorted. */
    pqbi_sorted_run *runs; /* in their order */
    uint32_t run_count;
    uint32_t *run_of; /* by statement: 1 + its run's place */
} pqbi_stretch;

/* The place of the form set that holds statement n of the stretch, as they were added. */
static inline size_t pqbi_form_set_of(const pqbi_stretch *stretch, size_t n)
{
    return stretch->notes[stretch->batch->statements[stretch->first + n].form].form_set - 1U;
}

/* One connection's. It serves one batch at a time. */
typedef struct pqbi_regrouper {
    pqbi_stretch stretch; /* of the last offer: at least one statement, which may be a barrier */
    size_t note_capacity;
    unsigned asks;         /* in a row */
    pqbi_penalty penalty;  /* for new orders that have failed */
    pqbi_merge_reason why; /* for forms that are no barriers */
} pqbi_regrouper;

pqbi_regrouper *pqbi_regrouper_new(void);
void pqbi_regrouper_free(pqbi_regrouper *regrouper);

/* Before each attempt at a batch. False if memory ran out. */
bool pqbi_regrouper_start(pqbi_regrouper *regrouper, const pqb_batch *batch);

/* Statements that have not been sent, and the terms on which they could change places. */
typedef struct pqbi_regroup_offer {
    pqb_batch *batch;
    pqbi_records *records;
    pqbi_merger *merger;
    pqbi_dialect dialect;
    pqbi_position first; /* of some statements that share a fate; from here on none has moved */
    size_t longest;
    size_t least;         /* PQB_OPT_MERGE_LEAST */
    size_t least_undone;  /* a shorter stretch could not be undone, as it must be if it fails */
    bool changed_meaning; /* so the dialect may be out of date */
    bool stays_prepared;  /* if not, each chunk and guard must be planned */
    bool awaits_answers;  /* whether or not that repays */
} pqbi_regroup_offer;

typedef enum {
    PQBI_ORDER_KEPT,    /* for the statements of the stretch */
    PQBI_ORDER_ASK,     /* put the questions of the form sets that must ask, and offer again */
    PQBI_ORDER_AWAIT,   /* the same, but offer again only when they have been answered */
    PQBI_ORDER_CHANGED, /* in the batch */
} pqbi_order_choice;

/* What to do with the leading statements, which become the stretch. It is taken to be done. */
pqbi_order_choice pqbi_regroup(pqbi_regrouper *regrouper, const pqbi_regroup_offer *offer);

/* Why the statements of a form did not meet; if the batch has too few of them, too_few. */
pqbi_merge_reason pqbi_why_apart(const pqbi_regrouper *regrouper, const pqb_batch *batch,
                                 uint32_t form, pqbi_merge_reason too_few);

/* ---- form_sets.c ---- */

/* Takes statements up to a barrier, and at most this many. */
void pqbi_find_form_sets(pqbi_stretch *stretch, size_t longest);
void pqbi_drop_form_sets(pqbi_stretch *stretch);

/* Makes each of the form set's forms a barrier, or with PQBI_WHY_NONE no longer one. */
void pqbi_set_barrier(pqbi_stretch *stretch, const pqbi_form_set *form_set, pqbi_merge_reason why);

/*
 * The facts of a form set's wide form hold for its statements only if their own types cannot show.
 * If they could, this returns true, and pqbi_find_form_sets then keeps its forms apart.
 */
bool pqbi_part_if_types_show(pqbi_stretch *stretch, const pqbi_form_set *form_set,
                             const pqbi_facts *facts);

/* As pqbi_count_mixed, for a run in the stretch's new order. 0 if its first form set has one form.
 */
size_t pqbi_count_form_set(const pqbi_stretch *stretch, const pqbi_run *run, pqbi_form *wide);

/* ---- sorter.c ---- */

/* False if memory ran out. */
bool pqbi_sort(pqbi_stretch *stretch);

#endif
