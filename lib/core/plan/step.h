/* One thing to send, and what its reply will mean. */
#ifndef PQBI_PLAN_STEP_H
#define PQBI_PLAN_STEP_H

#include "core/link/link.h"
#include "core/session/cache.h"
#include "speed/merge/merge.h"

typedef enum {
    PQBI_FOR_STATEMENT,
    PQBI_FOR_MERGED,
    PQBI_FOR_PREPARE,
    PQBI_FOR_CLOSE,
    PQBI_FOR_PATH, /* see session/cache.h; number is 1 if it is about the entry's own tables */
    PQBI_FOR_QUESTION,
    PQBI_FOR_CLOCK, /* see merge/limits.h; at the end of a sample, number is its length */
    PQBI_FOR_SYNC,
    /* The library's own commands. */
    PQBI_FOR_BEGIN,
    PQBI_FOR_OPENING, /* the BEGIN of a frame, which is as one among the batch's statements */
    PQBI_FOR_COMMIT,
    PQBI_FOR_ROLLBACK,
    PQBI_FOR_SAVEPOINT,
    PQBI_FOR_RELEASE,
    PQBI_FOR_ROLLBACK_TO,
    PQBI_FOR_ABORT,  /* cannot parse, and so keeps the transaction from committing */
    PQBI_FOR_EFFECT, /* a guard, or a change of a setting or of the server: its rows do not matter
                      */
    PQBI_FOR_XACT_INFO,
    PQBI_FOR_PROBE,
    PQBI_FOR_ASIDE, /* see core/terms.h; number is its place in the prelude or the reset */
    PQBI_FOR_TEXT,  /* of the binary value that a reference needs; number is its source */
    /* For carrying. The number of the first two is the generation of the session's carriers. */
    PQBI_FOR_PARAMETERS,
    PQBI_FOR_CONVERSIONS,
    PQBI_FOR_VALUE_CHECK,
    PQBI_FOR_COUNT_CHECK,
    /* Whether a prepared statement's parameters are still what a fresh parse would make them. */
    PQBI_FOR_TYPES,
    PQBI_FOR_COLUMN_CHECK
} pqbi_role;

/* No statement of the batch is to blame for an error in a prelude or a reset. */
typedef enum { PQBI_IN_BATCH, PQBI_IN_PRELUDE, PQBI_IN_RESET } pqbi_aside;

typedef struct pqbi_purpose {
    pqbi_role role;
    unsigned number;            /* of the question, the probe's query, or the chunk's request */
    pqbi_chunk_role chunk_role; /* with PQBI_FOR_MERGED */
    bool last;                  /* of the chunk's requests */
    bool commits;               /* once the server has this, what came before it may be committed */
    bool merged;            /* an error here is no one statement's: they must go again unmerged */
    bool regrouped;         /* the same, and in the order of adding: it is a part of a stretch */
    uint8_t aside;          /* a pqbi_aside */
    pqbi_position position; /* of the statement that an error here belongs to, if any */
    size_t count;           /* statements from there on */
    pqbi_cached *entry;
    pqbi_candidate *candidate;
} pqbi_purpose;

/* Its pointers last only while it is being sent. */
typedef struct pqbi_step {
    pqbi_action action;
    const char *name; /* of the prepared statement */
    pqbi_request request;
    pqbi_purpose purpose;
    /* Other values may go by the same step only if this statement reads them alike; or NULL. */
    const pqbi_cached *unchecked;
} pqbi_step;

#endif
