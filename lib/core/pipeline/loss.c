/*
 * The end of a connection with batches in flight. Whatever libpq has been given may have reached
 * the server, so all that lies before an unanswered commit is unknown. The rest dies with the
 * session.
 */
#include "core/pipeline/internal.h"

#include <stdio.h>
#include <string.h>

enum { RESULTS_TO_SEARCH = 100000 };

/* What the server's last word shows about the work that it was sent. */
typedef enum { DIED_ANYWHERE, DIED_IN_FIRST, DIED_IDLE } place_of_death;

/* How much of the queue the server is known to skip, or never to reach. */
static size_t count_skipped(const pqb_conn *conn, place_of_death place)
{
    const pqbi_replies *const replies = &conn->replies;
    size_t n = 0;

    if (place != DIED_ANYWHERE)
        return replies->count;
    if (conn->server.segment == PQBI_SEGMENT_RUNNING)
        return 0;
    while (n < replies->count && pqbi_reply_at(conn, n++)->purpose.role != PQBI_FOR_SYNC)
        continue;
    return n;
}

static void mark(const pqbi_reply *reply, size_t count, pqb_outcome outcome)
{
    const pqbi_purpose *const purpose = &reply->purpose;
    pqb_batch *const batch = reply->flight->batch;

    if (reply->voided || (purpose->role != PQBI_FOR_STATEMENT && purpose->role != PQBI_FOR_MERGED))
        return;
    for (pqbi_position at = purpose->position; at < purpose->position + count; at++) {
        pqbi_statement *const statement = pqbi_statement_at(batch, at);
        if (statement->outcome != PQB_SKIPPED)
            continue;
        /* A merged statement may have had only part of its result split. */
        if (purpose->role == PQBI_FOR_MERGED)
            pqbi_batch_forget_answers(batch, at, at + 1);
        statement->outcome = (uint8_t)outcome;
    }
}

static void decide_outcomes(pqb_conn *conn, place_of_death place)
{
    const pqbi_replies *const replies = &conn->replies;
    const size_t skipped = count_skipped(conn, place);
    size_t in_doubt = replies->count;

    while (in_doubt > skipped && !pqbi_reply_at(conn, in_doubt - 1)->purpose.commits)
        in_doubt--;
    for (size_t n = skipped; n < replies->count; n++) {
        const pqbi_reply *const reply = pqbi_reply_at(conn, n);
        mark(reply, reply->purpose.count, n < in_doubt ? PQB_UNKNOWN : PQB_ROLLED_BACK);
    }
    if (place == DIED_IN_FIRST) {
        const pqbi_reply *const first = pqbi_reply_at(conn, 0);
        mark(first, first->purpose.merged ? first->purpose.count : 1, PQB_ROLLED_BACK);
    }

    /* Only the first flight has had replies. */
    pqbi_flight *const flight = pqbi_first_flight(conn);
    if (!pqbi_is_independent(flight->batch) || !flight->ledger.in_own_savepoint)
        pqbi_ledger_write_off(&flight->ledger);
    pqbi_ledger_decide(&flight->ledger, in_doubt > skipped ? PQB_UNKNOWN : PQB_ROLLED_BACK);
}

static void lose(pqb_conn *conn, int code, const PGresult *fatal, place_of_death place)
{
    const bool was_busy = conn->busy;

    conn->loss = conn->loss_message;
    conn->busy = true;
    if (conn->flight_count > 0)
        decide_outcomes(conn, place);

    while (conn->replies.count > 0) {
        pqbi_purpose *const purpose = &pqbi_reply_at(conn, 0)->purpose;
        if (purpose->entry != NULL)
            pqbi_cache_drop(&conn->session->cache, purpose->entry);
        purpose->count = 1;
        pqbi_pop_reply(conn);
    }
    PQclear(conn->copy.result);
    conn->copy = (pqbi_copy){.state = PQBI_COPY_NONE};
    while (conn->flight_count > 0)
        pqbi_report_lost(pqbi_first_flight(conn), code, fatal);

    conn->more = false;
    conn->busy = was_busy;
}

/* Only the first line of why is kept: libpq's others are general advice. */
static void note_loss(pqb_conn *conn, const char *what, const char *why)
{
    const size_t most = (size_t)PQBI_LOSS_MESSAGE_SIZE / 4 * 3;
    const size_t length = strcspn(why, "\n");
    (void)snprintf(conn->loss_message, sizeof conn->loss_message, "%s: %.*s", what,
                   (int)(length < most ? length : most), why);
}

const char *pqbi_problem_of(const pqb_conn *conn)
{
    if (conn->loss != NULL)
        return conn->loss;
    if (pqbi_link_is_alive(&conn->link))
        return NULL;
    const char *const error = PQerrorMessage(conn->link.pg);
    return *error != '\0' ? error : "the PGconn has no connection; it needs PQreset";
}

void pqbi_lose(pqb_conn *conn, int code, const char *why)
{
    note_loss(conn, "the connection was given up", why);
    lose(conn, code, NULL, DIED_ANYWHERE);
}

void pqbi_give_up(pqb_conn *conn, int code, const char *why)
{
    pqbi_link_sever(&conn->link);
    pqbi_lose(conn, code, why);
}

static bool has_reason(const PGresult *result)
{
    return PQresultStatus(result) == PGRES_FATAL_ERROR &&
           PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY) != NULL;
}

/*
 * The server answers in order. If it says that it is shutting down in place of a statement's
 * answer, it never got to the commit behind that statement. If it says that the session was idle
 * for too long, it has begun nothing that is unanswered; unless that is a standby's word, passed on
 * by a load balancer.
 */
static place_of_death where_it_died(const pqb_conn *conn, const PGresult *fatal)
{
    const char *const source = PQresultErrorField(fatal, PG_DIAG_SOURCE_FUNCTION);

    if (conn->replies.count == 0 || conn->server.segment != PQBI_SEGMENT_RUNNING || source == NULL)
        return DIED_ANYWHERE;
    if (pqbi_error_is(fatal, "57P05") && strcmp(source, "ProcessInterrupts") == 0 &&
        !conn->session->route.may_split)
        return DIED_IDLE;
    const pqbi_purpose *const due = &pqbi_reply_at(conn, 0)->purpose;
    return pqbi_error_is(fatal, "57P01") && !due->commits && due->role != PQBI_FOR_SYNC
               ? DIED_IN_FIRST
               : DIED_ANYWHERE;
}

/* The server may have said why before it closed the socket. Answers before that are dropped. */
static PGresult *last_word(pqb_conn *conn, bool *has_dropped)
{
    int nulls = 0;

    if (pqbi_link_is_alive(&conn->link) || conn->copy.state != PQBI_COPY_NONE)
        return NULL;
    for (int n = 0; n < RESULTS_TO_SEARCH && nulls < 2; n++) {
        PGresult *const result = pqbi_link_result(&conn->link);
        const char *const severity = PQresultErrorField(result, PG_DIAG_SEVERITY_NONLOCALIZED);
        if (has_reason(result) && (severity == NULL || strcmp(severity, "ERROR") != 0))
            return result;
        *has_dropped |= result != NULL;
        nulls = result == NULL ? nulls + 1 : 0;
        PQclear(result);
    }
    return NULL;
}

/* Short of memory, libpq drops a result or a field of an error, and says nothing. */
static pqbi_fault_kind cause_of(const pqb_conn *conn, pqbi_fault_kind kind, const PGresult *result)
{
    if (kind == PQBI_FAULT_REPLY && conn->link.lacked_memory)
        return PQBI_FAULT_MEMORY;
    if (kind == PQBI_FAULT_REPLY && !has_reason(result) &&
        PQresultStatus(result) == PGRES_FATAL_ERROR && *PQerrorMessage(conn->link.pg) != '\0')
        kind = PQBI_FAULT_LINK;
    return kind == PQBI_FAULT_LINK && pqbi_link_lacks_memory(&conn->link) ? PQBI_FAULT_MEMORY
                                                                          : kind;
}

void pqbi_tear_down(pqb_conn *conn)
{
    static const char *const reasons[] = {
        [PQBI_FAULT_MEMORY] = "out of memory",
        [PQBI_FAULT_REPLY] = "its replies do not fit what was sent",
        [PQBI_FAULT_CANCEL_IGNORED] = "the server did not answer the cancel in time",
        [PQBI_FAULT_NOT_RESET] = "its session could not be reset",
        [PQBI_FAULT_OLD_LIBPQ] =
            "libpq before 14.11, 15.6 or 16.2 cannot go on after a refused commit"};
    PGresult *fatal = conn->link.fault_result;
    const pqbi_fault_kind cause = cause_of(conn, conn->link.fault, fatal);
    const char *const error = PQerrorMessage(conn->link.pg);
    place_of_death place = DIED_ANYWHERE;
    bool has_dropped = false;

    conn->link.fault = PQBI_FAULT_NONE;
    conn->link.fault_result = NULL;
    if (cause == PQBI_FAULT_LINK) {
        note_loss(conn, "the connection was lost", *error != '\0' ? error : "it was closed");
        PQclear(fatal);
        fatal = last_word(conn, &has_dropped);
        place = !has_dropped && where_it_died(conn, fatal) == DIED_IDLE ? DIED_IDLE : DIED_ANYWHERE;
    } else if (cause == PQBI_FAULT_REPLY && has_reason(fatal)) {
        note_loss(conn, "the connection was lost",
                  pqbi_error_summary(fatal, pqbi_link_verbosity(&conn->link)));
        place = where_it_died(conn, fatal);
    } else {
        note_loss(conn, "the connection was given up", reasons[cause]);
        PQclear(fatal);
        fatal = NULL;
    }
    pqbi_link_sever(&conn->link);
    lose(conn, cause == PQBI_FAULT_MEMORY ? PQB_E_MEMORY : PQB_E_CONNECTION, fatal, place);
    PQclear(fatal);
}
