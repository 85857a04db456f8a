/* The library's side of a PGconn: libpq's modes, its send and receive calls, and its versions. */
#ifndef PQBI_LINK_LINK_H
#define PQBI_LINK_LINK_H

#include "base/util/request.h"

#include <stddef.h>
#include <stdint.h>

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

typedef struct pqbi_link {
    PGconn *pg; /* NULL after PQfinish */
    bool was_nonblocking;
    bool was_pipelined;
    bool unflushed;              /* libpq has been given something since the last flush */
    bool blocked;                /* the socket has no room */
    bool may_hold_input;         /* libpq may have read since it last found the socket empty */
    bool no_memory_at_last_look; /* libpq lacked it in the last pqbi_link_is_busy */
    bool no_memory_since_entry;  /* the same, in any call since the pipeline was entered */
    size_t given;                /* bytes, roughly, since pqbi_link_open_window */
    size_t backlog;              /* the most that libpq can still hold */
    size_t next_look;            /* when given gets this far, ask whether there is room */
    bool owns_user_timeout;     /* the socket's tcp_user_timeout is the library's, not the user's */
    int lifted_user_timeout_ms; /* to put back when the pipeline is left, or 0 */
    size_t given_since_entry;
    int64_t *flushes;
} pqbi_link;

static inline bool pqbi_link_is_alive(const pqbi_link *link)
{
    return PQstatus(link->pg) == CONNECTION_OK;
}

/* True if the caller has a command of its own under way. */
bool pqbi_link_caller_is_busy(const pqbi_link *link);
/* What the caller has chosen with PQsetErrorVerbosity. */
PGVerbosity pqbi_link_verbosity(const pqbi_link *link);
bool pqbi_link_can_close_statements(void);
bool pqbi_link_sync_flushes(void);
/* False if libpq drops a Sync from its queue at the error of its commit, before it is answered. */
bool pqbi_link_survives_refused_commit(void);
/* Whether libpq's last error is a failed allocation. */
bool pqbi_link_lacks_memory(const pqbi_link *link);

/* Into pipeline and non-blocking mode, and back into the modes that the caller had. */
bool pqbi_link_enter_pipeline(pqbi_link *link);
void pqbi_link_leave_pipeline(pqbi_link *link);
/* Closes both directions, so that the server rolls back and nothing more can follow. */
void pqbi_link_sever(pqbi_link *link);

void pqbi_link_open_window(pqbi_link *link);
/*
 * Whether the socket is writable. libpq sends by itself from 8 kB on, and once the socket is full
 * it tries again, in vain, for every message that it is given. Asking sends no packet.
 */
bool pqbi_link_has_room(pqbi_link *link);

/* Each of these returns false if libpq failed, which may leave half of a command behind. */
bool pqbi_link_send(pqbi_link *link, pqbi_action action, const char *name,
                    const pqbi_request *request);
/* A very large statement may take up to patience_ms to go. */
bool pqbi_link_flush(pqbi_link *link, int patience_ms);
bool pqbi_link_read(pqbi_link *link);
/* True if decrypted bytes, which poll cannot see, may be waiting. Read before sleeping. */
bool pqbi_link_holds_input(const pqbi_link *link);

/* True if the next result has not all arrived. */
bool pqbi_link_is_busy(pqbi_link *link);
/* Never blocks unless the link is busy. NULL marks the end of one command's results. */
PGresult *pqbi_link_result(pqbi_link *link);
/* Has the next statement's rows come in parts. Call it before asking whether the link is busy. */
void pqbi_link_split_rows(pqbi_link *link);
bool pqbi_link_is_part(const PGresult *result);

bool pqbi_link_copy_put(pqbi_link *link, const char *bytes, size_t length);
/* failure is NULL, or the reason that the server is to fail the COPY with. */
bool pqbi_link_copy_end(pqbi_link *link, const char *failure);
/* As PQgetCopyData without waiting. */
int pqbi_link_copy_get(pqbi_link *link, char **row);

#endif
