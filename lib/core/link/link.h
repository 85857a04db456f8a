/* The library's side of a PGconn: libpq's modes, its send and receive calls, and its versions. */
#ifndef PQBI_LINK_LINK_H
#define PQBI_LINK_LINK_H

#include "batch/statement.h"
#include "config.h"

#include <stddef.h>
#include <stdint.h>

/* From 17 on, libpq closes a statement without SQL, and sends a Sync without a flush. */
#ifdef HAVE_PQSENDPIPELINESYNC
#define PQBI_HAS_LIBPQ_17 1
#define PQBI_PART_OF_ROWS PGRES_TUPLES_CHUNK
#else
#define PQBI_HAS_LIBPQ_17 0
#define PQBI_PART_OF_ROWS PGRES_SINGLE_TUPLE
#endif

typedef enum {
    PQBI_DO_QUERY, /* parse as the unnamed statement, and run */
    PQBI_DO_EXECUTE,
    PQBI_DO_PREPARE,
    PQBI_DO_DESCRIBE,
    PQBI_DO_CLOSE,
    PQBI_DO_SYNC,
    PQBI_DO_FLUSH, /* the only action that gets no reply */
    PQBI_DO_COPY   /* starts one. It runs outside the pipeline, which must be empty */
} pqbi_action;

/* Why the connection must be given up. Any code may record one, and pipeline/loss.c acts on it. */
typedef enum {
    PQBI_FAULT_NONE,
    PQBI_FAULT_MEMORY,
    PQBI_FAULT_LINK,  /* a call of libpq's failed */
    PQBI_FAULT_REPLY, /* a result is fatal, is missing, or makes no sense */
    PQBI_FAULT_CANCEL_IGNORED,
    PQBI_FAULT_NOT_RESET,
    PQBI_FAULT_OLD_LIBPQ
} pqbi_fault_kind;

typedef struct pqbi_link {
    PGconn *pg;             /* NULL after PQfinish */
    int64_t *counter;       /* the handle's */
    bool owns_user_timeout; /* the socket's tcp_user_timeout is the library's, not the user's */

    /* The rest starts afresh whenever the pipeline is entered. */
    bool was_nonblocking;
    bool was_pipelined;
    bool unflushed;             /* libpq has been given something since the last flush */
    bool blocked;               /* the socket has no room */
    bool may_hold_input;        /* libpq may have read since it last found the socket empty */
    bool lacked_memory;         /* libpq did, in some call */
    uint64_t given;             /* bytes, roughly */
    uint64_t gone;              /* those of them that libpq is known not to hold */
    uint64_t lift_at;           /* when given passes this, the user timeout is lifted */
    int lifted_user_timeout_ms; /* to put back when the pipeline is left, or 0 */
    struct pqbi_cancel *cancel; /* the request that is under way, or NULL */
    int64_t cancel_ended_at;    /* the last one, by pqbi_now_ns */
    pqbi_fault_kind fault;      /* recorded, and not yet acted on */
    PGresult *fault_result;
} pqbi_link;

static inline bool pqbi_link_is_alive(const pqbi_link *link)
{
    return PQstatus(link->pg) == CONNECTION_OK;
}

/* True if the caller has a command of its own under way. */
bool pqbi_link_caller_is_busy(const pqbi_link *link);
/* What the caller has chosen with PQsetErrorVerbosity. */
PGVerbosity pqbi_link_verbosity(const pqbi_link *link);
/* False if libpq drops a Sync from its queue at the error of its commit, before it is answered. */
bool pqbi_link_survives_refused_commit(void);
/* Whether libpq's last error is a failed allocation. */
bool pqbi_link_lacks_memory(const pqbi_link *link);

/* Into pipeline and non-blocking mode, and back into the modes that the caller had. */
bool pqbi_link_enter_pipeline(pqbi_link *link);
void pqbi_link_leave_pipeline(pqbi_link *link);
/* Closes both directions, so that the server rolls back and nothing more can follow. */
void pqbi_link_sever(pqbi_link *link);

/* If libpq fails, each of these records a fault: half of a command may be left behind. */
void pqbi_link_send(pqbi_link *link, pqbi_action action, const char *name,
                    const pqbi_request *request);
/* A very large statement may take up to patience_ms to go. */
void pqbi_link_flush(pqbi_link *link, int patience_ms);
void pqbi_link_read(pqbi_link *link);
/* True if decrypted bytes, which poll cannot see, may be waiting. Read before sleeping. */
bool pqbi_link_holds_input(const pqbi_link *link);

/* False if the next result has not all arrived, or a fault has been recorded. */
bool pqbi_link_has_result(pqbi_link *link, bool is_of_sync);
/* Never blocks once it has one. NULL marks the end of one command's results. */
PGresult *pqbi_link_result(pqbi_link *link);
/* Has the next statement's rows come in parts. Call it before asking whether it has one. */
void pqbi_link_split_rows(pqbi_link *link);

/* A length of 0 ends the data. bytes is then NULL, or the reason to fail the COPY with. */
void pqbi_link_copy_put(pqbi_link *link, const char *bytes, size_t length);
/* As PQgetCopyData without waiting. */
int pqbi_link_copy_get(pqbi_link *link, char **row);

/* cancel.c. A request hits whatever the server is running when it arrives. None of these blocks. */
/* Carries the request forward, or starts one if none is under way. */
void pqbi_cancel_drive(pqbi_link *link, bool may_meet_pooler);
/* True if no request can still take effect. Drops one that has not gone yet. */
bool pqbi_cancel_is_quiet(pqbi_link *link);
/* Whatever has become of it. */
void pqbi_cancel_drop(pqbi_link *link);

#endif
