/*
 * Learns the facts of one form, in one or more series of questions. No I/O: its owner sends the
 * requests and brings the answers. What the facts amount to is in footprint.h, and guard.h writes
 * the query that proves them, without which they must not be relied on.
 */
#ifndef PQBI_CATALOG_INQUIRY_H
#define PQBI_CATALOG_INQUIRY_H

#include "batch/statement.h"
#include "catalog/questions.h"
#include "catalog/store.h"

typedef enum {
    PQBI_INQUIRY_WAITS,   /* for more answers of this series, or for a series to be started */
    PQBI_INQUIRY_GOES_ON, /* the series is over, and its answers call for another */
    PQBI_INQUIRY_DONE,    /* the facts are whole */
    PQBI_INQUIRY_FAILED   /* they cannot be completed */
} pqbi_progress;

/* Each series starts with the description and the session, whatever is known. */
enum { PQBI_OWN_QUESTIONS = 2, PQBI_QUESTION_VALUES = 3 };

/* It points into itself, so it must not move. Others only read it. */
typedef struct pqbi_inquiry {
    char *sql;
    Oid *types; /* the facts' declared_types, and then their parameter_types */
    pqbi_shape shape;
    bool is_readable; /* the text is understood well enough to ask about it */
    pqbi_facts facts;
    pqbi_merge_reason why; /* it has failed, or PQBI_WHY_NONE */

    pqbi_answers answers; /* those that have no result are to be asked for, in this order */
    pqbi_store *store;
    uint64_t generation;      /* of the store's answers that may be recalled; 0 for none */
    uint64_t last_generation; /* of the store, when the facts were last completed */
    pqbi_buffer question_sql; /* of the latest request, with its values */
    const char *values[PQBI_QUESTION_VALUES];
    int lengths[PQBI_QUESTION_VALUES];
    unsigned first_question; /* of the series whose answers count */
    unsigned length;         /* of that series, or of the next */
    bool is_asking;          /* that series has been started, and is not over */
    unsigned answered;       /* questions of that series */
    unsigned follow_ups;     /* series after the first */
} pqbi_inquiry;

/*
 * For a plain statement. Returns what in its text forbids merging, or PQBI_WHY_NONE. Whatever that
 * is, it can be asked about if is_readable is set, and must be freed.
 */
pqbi_merge_reason pqbi_inquiry_init(pqbi_inquiry *inquiry, const pqbi_form *form,
                                    pqbi_dialect dialect);
void pqbi_inquiry_free(pqbi_inquiry *inquiry);

/* Drops the facts, and all answers that are still due. */
void pqbi_inquiry_reset(pqbi_inquiry *inquiry);

/* As that, after a guard has failed: the store forgets what the facts were made from, too. */
void pqbi_inquiry_refute(pqbi_inquiry *inquiry);

/*
 * Starts a series, and returns the number of its first question. Answers that are still due to
 * earlier ones will be ignored. A series may be dropped at any point.
 *
 * What the store knows is not asked, unless this inquiry has been reset and it knows no better than
 * before. The store may be NULL, and must otherwise last until the next start or refutation.
 */
unsigned pqbi_inquiry_start(pqbi_inquiry *inquiry, pqbi_store *store);

/*
 * Question n; false when there are no more. The request lasts until the next call. The first of a
 * series sets *describe: that SQL is parsed and described, not executed.
 */
bool pqbi_inquiry_question(pqbi_inquiry *inquiry, unsigned n, pqbi_request *request,
                           bool *describe);

/* Takes the successful answer to question n, which the caller keeps. */
pqbi_progress pqbi_inquiry_answer(pqbi_inquiry *inquiry, unsigned n, const PGresult *answer);

/* assembly.c. Makes the facts anew. They are whole if that succeeds and no result is missing. */
pqbi_merge_reason pqbi_assemble_facts(pqbi_inquiry *inquiry);

#endif
