/*
 * The session of one of the pool's connections: how its setup left it, what brings it back there,
 * and what harmless batches have added since. It belongs to the connection's driver.
 */
#ifndef PQBI_POOL_SESSION_H
#define PQBI_POOL_SESSION_H

#include "calls/pool/login.h"
#include "core/layer.h"

/* After how long the server ends a wait for a lock, and a statement; 0 for never. */
typedef struct pqbi_limits {
    int lock_ms;
    int time_ms;
} pqbi_limits;

enum { PQBI_LIMITS_UNKNOWN = -1, PQBI_LIMIT_TEXT_SIZE = 12 };

typedef struct pqbi_pool_session {
    pqb_batch setup; /* the hook's statements */
    pqb_batch question;
    bool has_route;         /* the first question has been answered */
    const char *encoding;   /* if the hook has set one */
    bool hook_ran_commands; /* by itself, so that nobody knows what it did */

    /* As the setup left it. */
    pqbi_limits own_limits;
    int deadlock_timeout_ms;
    int transaction_timeout_ms;
    bool may_set_limits;
    bool may_take_turns;
    bool may_run_code;     /* in a DO */
    bool knows_set_config; /* no user's function has that name */
    int prepared;          /* the number of statements that it made with PREPARE */
    bool has_temporary;    /* objects, or had */
    bool can_reset;
    pqbi_asides reset;
    pqbi_asides thorough_reset;   /* which also drops all prepared statements */
    pqbi_asides reset_as_prelude; /* or none, if it cannot be one */
    pqbi_arena memory;            /* of those three */

    /* Since then. */
    pqbi_limits limits;  /* the pool's */
    bool has_drawn;      /* from a sequence, or may have */
    uint64_t suspicions; /* those of the pool that a reset has answered */

    char limit_texts[2][PQBI_LIMIT_TEXT_SIZE];
    const char *limit_values[2];
    pqbi_prelude_step clearing[2];
} pqbi_pool_session;

/* Its values are both limits, which last for the transaction. */
extern const char pqbi_local_limits_sql[];
extern const pqbi_prelude_step pqbi_forget_sequences;

/* The shorter of the pool's limits and the session's own. */
pqbi_limits pqbi_limits_in_force(const pqbi_pool_session *session, pqbi_limits limits);
/* The command that gives the session these limits of the pool's. It lasts until the next call. */
pqbi_request pqbi_set_limits(pqbi_pool_session *session, pqbi_limits limits);

static inline bool pqbi_has_limits(pqbi_limits limits)
{
    return limits.time_ms != 0;
}

/* A reset has been queued. */
static inline void pqbi_note_reset(pqbi_pool_session *session)
{
    session->limits = (pqbi_limits){0};
    session->has_drawn = false;
}

/* The commands that take away what harmless batches have left; at least one, if must_ask. */
pqbi_asides pqbi_clear_session(pqbi_pool_session *session, bool must_ask);
void pqbi_pool_session_free(pqbi_pool_session *session);

/* Calls the hook, which may be NULL, and sends the first part of the setup. False if it failed. */
bool pqbi_setup_start(pqbi_pool_session *session, PGconn *pg, pqb_conn *conn, pqb_setup_fn hook,
                      void *data);
/* Call after that, and after each turn of the connection. A failure sets *why. */
pqbi_opening_state pqbi_setup_advance(pqbi_pool_session *session, pqb_conn *conn, const char **why);

#endif
