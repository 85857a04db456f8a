#include "core/link/link.h"

#include "base/os/socket.h"
#include "pqbatch.h"

#include <errno.h>
#include <string.h>

#ifdef HAVE_OPENSSL
#include <openssl/ssl.h>
#endif

enum {
    MESSAGE_OVERHEAD = 32,
    FITS_ANY_WINDOW = 32 * 1024,
    LARGE_BACKLOG = 8 << 20,
    /* If the server stops reading to write, the wait is lost: so it grows with the stakes. */
    BACKLOG_FOR_A_MS = 2 << 20,
    /* Few, since nothing says how large a row is. */
    ROWS_IN_A_PART = 16,
    READS_TO_FIND_THE_END = 100000
};

bool pqbi_link_caller_is_busy(const pqbi_link *link)
{
    return PQtransactionStatus(link->pg) == PQTRANS_ACTIVE ||
           PQpipelineStatus(link->pg) == PQ_PIPELINE_ABORTED;
}

/* libpq tells it only in exchange for a new one. */
PGVerbosity pqbi_link_verbosity(const pqbi_link *link)
{
    const PGVerbosity verbosity = PQsetErrorVerbosity(link->pg, PQERRORS_DEFAULT);
    PQsetErrorVerbosity(link->pg, verbosity);
    return verbosity;
}

bool pqbi_link_survives_refused_commit(void)
{
    const int version = PQlibVersion();
    return version >= (version < 150000 ? 140011 : version < 160000 ? 150006 : 160002);
}

/* Its words tell nothing: they may be translated, or be the server's, or quote a value. */
bool pqbi_link_lacks_memory(const pqbi_link *link)
{
    return link->lacked_memory && *PQerrorMessage(link->pg) != '\0';
}

static void check(pqbi_link *link, bool succeeded)
{
    if (succeeded || link->fault != PQBI_FAULT_NONE)
        return;
    link->lacked_memory |= errno == ENOMEM;
    link->fault = PQBI_FAULT_LINK;
}

bool pqbi_link_enter_pipeline(pqbi_link *link)
{
    *link = (pqbi_link){link->pg,
                        link->counter,
                        link->owns_user_timeout,
                        .was_nonblocking = PQisnonblocking(link->pg) != 0,
                        .was_pipelined = PQpipelineStatus(link->pg) != PQ_PIPELINE_OFF,
                        .lift_at = link->owns_user_timeout ? FITS_ANY_WINDOW : UINT64_MAX};
    if (PQsetnonblocking(link->pg, 1) == 0 && PQenterPipelineMode(link->pg) == 1)
        return true;
    pqbi_link_leave_pipeline(link);
    return false;
}

void pqbi_link_leave_pipeline(pqbi_link *link)
{
    if (!link->was_pipelined)
        PQexitPipelineMode(link->pg);
    PQsetnonblocking(link->pg, link->was_nonblocking);
    if (link->lifted_user_timeout_ms > 0)
        (void)pqbi_socket_swap_user_timeout(PQsocket(link->pg), link->lifted_user_timeout_ms);
}

void pqbi_link_sever(pqbi_link *link)
{
    if (!pqbi_link_is_alive(link))
        return;
    pqbi_socket_shut_down(PQsocket(link->pg));
    /* Reading to the end makes PQstatus tell the caller so too. */
    for (int n = 0; n < READS_TO_FIND_THE_END && pqbi_link_is_alive(link); n++)
        if (PQconsumeInput(link->pg) == 0 && n > 1)
            break;
}

static inline void gave(pqbi_link *link, int succeeded, size_t bytes)
{
    check(link, succeeded == 1);
    link->given += bytes + MESSAGE_OVERHEAD;
    /*
     * A server that waits for a lock reads nothing. Linux counts the time for which its window is
     * full towards tcp_user_timeout, and would end a healthy link.
     */
    if (link->given > link->lift_at) {
        link->lift_at = UINT64_MAX;
        link->lifted_user_timeout_ms = pqbi_socket_swap_user_timeout(PQsocket(link->pg), 0);
    }
    link->unflushed = true;
    /* A send that finds the socket full reads too. */
    link->may_hold_input = true;
}

/*
 * libpq moves all that is left after each partial send, which for one large value takes quadratic
 * time: 10 s for 256 MB on a Unix socket. A non-blocking send takes at most one send buffer, which
 * many systems cap at 416 kB, and a value cannot be given to libpq in parts. Its blocking mode
 * moves nothing, but waits with no timeout, so no deadline or cancel could be served. So for a
 * moment the socket itself blocks, and one send takes all that the server reads meanwhile. With TLS
 * or GSS, libpq sees no partial sends.
 */
void pqbi_link_flush(pqbi_link *link, int patience_ms)
{
    const uint64_t backlog = link->given - link->gone;

    if (link->fault != PQBI_FAULT_NONE)
        return;
    if (backlog < LARGE_BACKLOG || PQsslInUse(link->pg) || PQgssEncInUse(link->pg))
        patience_ms = 0;
    else if (backlog / BACKLOG_FOR_A_MS < (uint64_t)patience_ms)
        patience_ms = (int)(backlog / BACKLOG_FOR_A_MS);
    link->counter[PQB_COUNT_FLUSHES] += link->unflushed;
    link->unflushed = false;
    link->may_hold_input = true;

    const int left = pqbi_flush_blocking(link->pg, patience_ms);
    link->blocked = left > 0;
    if (left == 0)
        link->gone = link->given;
    check(link, left >= 0);
}

static int give(PGconn *pg, pqbi_action action, const char *name, const pqbi_request *request)
{
    switch (action) {
    case PQBI_DO_QUERY:
        return PQsendQueryParams(pg, request->sql, request->count, request->types, request->values,
                                 request->lengths, request->formats, request->result_format);
    case PQBI_DO_EXECUTE:
        return PQsendQueryPrepared(pg, name, request->count, request->values, request->lengths,
                                   request->formats, request->result_format);
    case PQBI_DO_PREPARE:
        return PQsendPrepare(pg, name, request->sql, request->count, request->types);
    case PQBI_DO_DESCRIBE:
        return PQsendDescribePrepared(pg, name);
#if PQBI_HAS_LIBPQ_17
    case PQBI_DO_CLOSE:
        return PQsendClosePrepared(pg, name);
    case PQBI_DO_SYNC:
        return PQsendPipelineSync(pg);
#else
    case PQBI_DO_CLOSE:
        break;
    case PQBI_DO_SYNC:
        return PQpipelineSync(pg);
#endif
    case PQBI_DO_FLUSH:
        return PQsendFlushRequest(pg);
    case PQBI_DO_COPY:
        /* As a simple query. Otherwise libpq sends two Syncs, and a COPY that fails before it has
         * read the first is answered twice. */
        return PQexitPipelineMode(pg) == 1 ? PQsendQuery(pg, request->sql) : 0;
    }
    return 0;
}

void pqbi_link_send(pqbi_link *link, pqbi_action action, const char *name,
                    const pqbi_request *request)
{
    const bool has_sql =
        action == PQBI_DO_QUERY || action == PQBI_DO_PREPARE || action == PQBI_DO_COPY;
    const bool has_values = action == PQBI_DO_QUERY || action == PQBI_DO_EXECUTE;
    size_t size = has_sql ? strlen(request->sql) : has_values ? MESSAGE_OVERHEAD : 0;

    for (int n = 0; has_values && n < request->count; n++)
        size += sizeof(int32_t) + (request->lengths != NULL ? (size_t)request->lengths[n] : 0);
    gave(link, give(link->pg, action, name, request), size);
    /* An old Sync flushes. Flushing again is free if all has gone, and tells if it has not. */
    if (!PQBI_HAS_LIBPQ_17 && action == PQBI_DO_SYNC)
        pqbi_link_flush(link, 0);
}

void pqbi_link_read(pqbi_link *link)
{
    link->counter[PQB_COUNT_READS]++;
    check(link, pqbi_consume_input(link->pg, &link->may_hold_input));
}

/*
 * libpq keeps the part of a GSS packet that does not fit in its input buffer, and no call tells of
 * it. But it goes to the socket only when it keeps nothing, so a read that would block is proof.
 */
bool pqbi_link_holds_input(const pqbi_link *link)
{
#ifdef HAVE_OPENSSL
    /* libpq leaves read-ahead off, so there is never a whole record that SSL_pending would miss. */
    const SSL *const ssl = PQsslInUse(link->pg) ? PQsslStruct(link->pg, "OpenSSL") : NULL;
    if (ssl != NULL)
        return SSL_pending(ssl) > 0;
#endif
    return link->may_hold_input && PQgssEncInUse(link->pg);
}

bool pqbi_link_has_result(pqbi_link *link, bool is_of_sync)
{
    errno = 0;
    const bool busy = PQisBusy(link->pg) != 0;
    const bool lacks = errno == ENOMEM;

    link->lacked_memory |= lacks;
    /*
     * With no memory for a Sync's result, libpq drops the message. It then waits for ever, or
     * offers the next statement's error in its place. For the start of a COPY it waits too, and
     * leaves no message at all.
     */
    if (is_of_sync ? (lacks || busy) && pqbi_link_lacks_memory(link)
                   : lacks && busy && PQpipelineStatus(link->pg) == PQ_PIPELINE_OFF)
        link->fault = PQBI_FAULT_MEMORY;
    /* libpq has dropped its own queue by now, so its results no longer line up with ours. */
    else if (!busy && !pqbi_link_is_alive(link))
        link->fault = PQBI_FAULT_LINK;
    return !busy && link->fault == PQBI_FAULT_NONE;
}

PGresult *pqbi_link_result(pqbi_link *link)
{
    errno = 0;
    PGresult *const result = PQgetResult(link->pg);
    link->lacked_memory |= errno == ENOMEM;
    return result;
}

void pqbi_link_split_rows(pqbi_link *link)
{
#if PQBI_HAS_LIBPQ_17
    PQsetChunkedRowsMode(link->pg, ROWS_IN_A_PART);
#else
    PQsetSingleRowMode(link->pg);
#endif
}

void pqbi_link_copy_put(pqbi_link *link, const char *bytes, size_t length)
{
    gave(link,
         length > 0 ? PQputCopyData(link->pg, bytes, (int)length) : PQputCopyEnd(link->pg, bytes),
         length);
}

int pqbi_link_copy_get(pqbi_link *link, char **row)
{
    const int length = PQgetCopyData(link->pg, row, 1);
    check(link, length >= -1);
    return length;
}
