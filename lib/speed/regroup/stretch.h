/* A stretch: neighbouring statements with no barrier among them, which may change places. */
#ifndef PQBI_REGROUP_STRETCH_H
#define PQBI_REGROUP_STRETCH_H

#include "batch/batch.h"
#include "catalog/footprint.h"
#include "speed/merge/merge.h"

/* These bound the time for each statement, and the memory. */
enum { PQBI_MOST_FORM_SETS = 32, PQBI_LONGEST_STRETCH = 16384 };

/* The statements of a stretch that have one form, or mixed forms: see batch/mixed.h. */
typedef struct pqbi_form_set {
    uint32_t form;     /* the first of a list, which goes on in the notes */
    pqbi_form wide;    /* that form, or the one that can hold them all */
    pqbi_buffer types; /* room for the latter's */
    size_t count;
    pqbi_candidate *candidate;       /* held, or NULL */
    const pqbi_footprint *footprint; /* only while the stretch is being sorted */
    size_t least_run;                /* that merges; SIZE_MAX if none does */
    bool must_ask;                   /* its questions have been paid for, and are to be put */

    /* A copy, since the candidate's facts may change while the stretch is being sent. */
    pqbi_buffer guard;
    bool is_guarded; /* a chunk has brought that same guard */
} pqbi_form_set;

/* What is known of one of a batch's forms. */
typedef struct pqbi_form_note {
    uint8_t form_set;   /* 0, or 1 + its place among the stretch's */
    uint8_t barrier;    /* the pqbi_merge_reason why it is one; else PQBI_WHY_NONE */
    bool keeps_types;   /* they could show, so it shares no form set */
    uint32_t next_form; /* 0, or 1 + the next form of its form set */
} pqbi_form_note;

typedef struct pqbi_stretch {
    const pqb_batch *batch;
    pqbi_form_note *notes; /* by form */
    pqbi_position first;   /* until the stretch is sorted, its positions are its indexes */
    size_t count;
    pqbi_form_set form_sets[PQBI_MOST_FORM_SETS];
    size_t form_set_count;
} pqbi_stretch;

/* The place of the form set that holds statement n of the stretch, as they were added. */
static inline size_t pqbi_form_set_of(const pqbi_stretch *stretch, size_t n)
{
    return stretch->notes[stretch->batch->statements[stretch->first + n].form].form_set - 1U;
}

static inline bool pqbi_is_mixed(const pqbi_stretch *stretch, const pqbi_form_set *form_set)
{
    return stretch->notes[form_set->form].next_form != 0;
}

#endif
