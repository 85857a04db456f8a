/* The terms on which a layer above has a batch sent. */
#ifndef PQBI_CORE_TERMS_H
#define PQBI_CORE_TERMS_H

#include "batch/statement.h"

#include <stddef.h>
#include <stdint.h>

/* What may be sent behind a batch before it is answered. */
typedef enum {
    PQBI_SEQUEL_NONE,     /* the caller seals nothing more until it has finished */
    PQBI_SEQUEL_ANY,      /* any batch, after a Sync */
    PQBI_SEQUEL_DEPENDENT /* batches that must not run if it fails. No Sync parts them from it, so
                             after an error the server skips them */
} pqbi_sequel;

/* A frame is a transaction of several batches, which a layer above rolls back if it fails. */
enum {
    PQBI_FRAME_HOLDS = 1,  /* the batch is a part of such a transaction */
    PQBI_FRAME_OPENS = 2,  /* and takes its BEGIN along */
    PQBI_FRAME_COMMITS = 4 /* or its COMMIT; not for independent statements */
};

typedef enum {
    PQBI_STEP_ONCE,
    PQBI_STEP_PREPARED, /* where the route allows it. Only for a plain statement */
    PQBI_STEP_DESCRIBED /* parsed and described, and not run */
} pqbi_step_kind;

typedef struct pqbi_prelude_step {
    pqbi_request request;
    pqbi_step_kind kind;
    bool has_failed;
    PGresult *answer; /* once it has succeeded; the owner clears it */
} pqbi_prelude_step;

/*
 * Commands that a layer above has sent around a batch. They travel in the batch's own segment, so
 * they cost no round trip, and a pooler runs them on the same server:
 *
 *     BEGIN; the prelude; COMMIT;   the batch; its COMMIT;   the reset; Sync
 *
 * All zeroes is none. What it points to must last until the batch has finished.
 */
typedef struct pqbi_asides {
    /*
     * If a step fails, the batch does not run, and ends with PQB_E_CHAIN. The block stays open, so
     * the server also refuses the batches behind it, up to one that ends a block of its own.
     */
    pqbi_prelude_step *prelude;
    size_t prelude_count;
    bool parses_afresh; /* behind the prelude, since a stale statement could not go again */
    /*
     * So many further steps are checks. In a batch that is one transaction, each goes before the
     * commit. If one fails, the batch is rolled back, and ends with PQB_E_CHAIN.
     */
    size_t check_count;
    /*
     * It runs however the batch ends, after a ROLLBACK if need be. Nothing is sent behind it until
     * it has succeeded, and if it cannot, the connection is given up.
     */
    const pqbi_prelude_step *reset; /* whose answers are not kept */
    size_t reset_count;
    const struct pqbi_asides *fallback; /* whose reset is tried if this one fails; or NULL */
    /* The role that the batch takes with no trait to show it; NULL or empty for none. */
    const char *role;
    /* A transaction may outlast the batch. The reset then waits for the batch that ends it. */
    bool may_stay_open;
} pqbi_asides;

/* The BEGIN for a transaction with the modes in these flags. */
const char *pqbi_begin_sql(unsigned flags);

enum { PQBI_OWN_DEADLINE = 0, PQBI_NO_DEADLINE = -1 };

typedef struct pqbi_terms {
    pqbi_sequel sequel;
    bool tolerant;               /* a failed statement does not stop a chained batch behind it */
    bool takes_misses;           /* a missed row count in a new order needs no second attempt */
    const char *control_refusal; /* why it may have no transaction control, or NULL */
    unsigned frame;
    unsigned frame_modes;      /* flags */
    int64_t deadline;          /* one of the two above, or a time of pqbi_now_ns */
    const pqbi_asides *asides; /* or NULL */
} pqbi_terms;

#endif
