/*
 * Finds a batch's stretches, and puts those that gain by it in a new order. No I/O: the planner
 * sends the questions and the guards that the form sets call for.
 *
 * Nothing here needs to get an error right. If anything in a stretch fails, the pipeline undoes it
 * and sends its statements again in the order of adding.
 */
#ifndef PQBI_REGROUP_REGROUPER_H
#define PQBI_REGROUP_REGROUPER_H

#include "speed/records.h"
#include "speed/regroup/stretch.h"

/* One connection's. It serves one batch at a time. */
typedef struct pqbi_regrouper {
    pqbi_stretch stretch; /* of the last offer: at least one statement, which may be a barrier */
    size_t note_capacity;
    struct pqbi_sorter *sorter;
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

#endif
