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
static size_t count_skipped(const pqbi_pipeline *pipeline, place_of_death place)
{
    const pqbi_replies *const replies = &pipeline->replies;
    size_t n = 0;

    if (place != DIED_ANYWHERE)
        return replies->count;
    if (pipeline->server.segment == PQBI_SEGMENT_RUNNING)
        return 0;
    while (n < replies->count && pqbi_replies_at(replies, n++)->purpose.role != PQBI_FOR_SYNC)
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

static void decide_outcomes(pqbi_pipeline *pipeline, place_of_death place)
{
    const pqbi_replies *const replies = &pipeline->replies;
    const size_t skipped = count_skipped(pipeline, place);
    size_t in_doubt = replies->count;

    while (in_doubt > skipped && !pqbi_replies_at(replies, in_doubt - 1)->purpose.commits)
        in_doubt--;
    for (size_t n = skipped; n < replies->count; n++) {
        const pqbi_reply *const reply = pqbi_replies_at(replies, n);
        mark(reply, reply->purpose.count, n < in_doubt ? PQB_UNKNOWN : PQB_ROLLED_BACK);
    }
    if (place == DIED_IN_FIRST) {
        const pqbi_reply *const first = pqbi_replies_at(replies, 0);
        mark(first, first->purpose.merged ? first->purpose.count : 1, PQB_ROLLED_BACK);
    }

    /* Only the first flight has had replies. */
    pqbi_flight *const flight = pqbi_first_flight(pipeline);
    if (!pqbi_is_independent(flight->batch) || !flight->ledger.in_own_savepoint)
        pqbi_ledger_write_off(&flight->ledger);
    pqbi_ledger_decide(&flight->ledger, in_doubt > skipped ? PQB_UNKNOWN : PQB_ROLLED_BACK);
}

static void lose(pqbi_pipeline *pipeline, int code, pqbi_socket_fate fate, const PGresult *fatal,
                 place_of_death place)
{
    const bool was_busy = pipeline->busy;

    pipeline->lost = true;
    pipeline->busy = true;
    if (fate == PQBI_SEVER_SOCKET)
        pqbi_link_sever(&pipeline->link);
    if (pipeline->flight_count > 0)
        decide_outcomes(pipeline, place);

    while (pipeline->replies.count > 0) {
        pqbi_purpose *const purpose = &pqbi_replies_at(&pipeline->replies, 0)->purpose;
        if (purpose->entry != NULL)
            pqbi_cache_drop(&pipeline->planner.session->cache, purpose->entry);
        purpose->count = 1;
        pqbi_replies_pop(&pipeline->replies);
    }
    pqbi_copy_reset(&pipeline->copy);
    pqbi_interrupts_reset(&pipeline->interrupts);
    while (pipeline->flight_count > 0)
        pqbi_report_lost(pqbi_first_flight(pipeline), code, fatal);

    pipeline->more = false;
    pipeline->busy = was_busy;
}

/* Only the first line of why is kept: libpq's others are general advice. */
static void note_loss(pqbi_pipeline *pipeline, const char *what, const char *why)
{
    const size_t most = (size_t)PQBI_LOSS_MESSAGE_SIZE / 4 * 3;
    const size_t length = strcspn(why, "\n");
    (void)snprintf(pipeline->loss_message, sizeof pipeline->loss_message, "%s: %.*s", what,
                   (int)(length < most ? length : most), why);
}

void pqbi_pipeline_lose(pqbi_pipeline *pipeline, int code, const char *why, pqbi_socket_fate fate)
{
    note_loss(pipeline, "the connection was given up", why);
    lose(pipeline, code, fate, NULL, DIED_ANYWHERE);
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
static place_of_death where_it_died(const pqbi_pipeline *pipeline, const PGresult *fatal)
{
    const char *const source = PQresultErrorField(fatal, PG_DIAG_SOURCE_FUNCTION);

    if (pipeline->replies.count == 0 || pipeline->server.segment != PQBI_SEGMENT_RUNNING ||
        source == NULL)
        return DIED_ANYWHERE;
    if (pqbi_error_is(fatal, "57P05") && strcmp(source, "ProcessInterrupts") == 0 &&
        !pqbi_route_may_split(pipeline->planner.session, &pipeline->settings))
        return DIED_IDLE;
    const pqbi_purpose *const due = &pqbi_replies_at(&pipeline->replies, 0)->purpose;
    return pqbi_error_is(fatal, "57P01") && !due->commits && due->role != PQBI_FOR_SYNC
               ? DIED_IN_FIRST
               : DIED_ANYWHERE;
}

/* The server may have said why before it closed the socket. Answers before that are dropped. */
static PGresult *last_word(pqbi_pipeline *pipeline, bool *has_dropped)
{
    int nulls = 0;

    if (pqbi_link_is_alive(&pipeline->link) || pipeline->copy.state != PQBI_COPY_NONE)
        return NULL;
    for (int n = 0; n < RESULTS_TO_SEARCH && nulls < 2; n++) {
        PGresult *const result = pqbi_link_result(&pipeline->link);
        const char *const severity = PQresultErrorField(result, PG_DIAG_SEVERITY_NONLOCALIZED);
        if (has_reason(result) && (severity == NULL || strcmp(severity, "ERROR") != 0))
            return result;
        *has_dropped |= result != NULL;
        nulls = result == NULL ? nulls + 1 : 0;
        PQclear(result);
    }
    return NULL;
}

static void lose_for_memory(pqbi_pipeline *pipeline)
{
    pqbi_pipeline_lose(pipeline, PQB_E_MEMORY, "out of memory", PQBI_SEVER_SOCKET);
}

static void lose_link(pqbi_pipeline *pipeline)
{
    const char *const error = pqbi_link_error(&pipeline->link);

    if (pqbi_link_lacks_memory(&pipeline->link)) {
        lose_for_memory(pipeline);
        return;
    }
    note_loss(pipeline, "the connection was lost", *error != '\0' ? error : "it was closed");
    bool has_dropped = false;
    PGresult *const fatal = last_word(pipeline, &has_dropped);
    const bool was_idle = !has_dropped && where_it_died(pipeline, fatal) == DIED_IDLE;
    lose(pipeline, PQB_E_CONNECTION, PQBI_SEVER_SOCKET, fatal,
         was_idle ? DIED_IDLE : DIED_ANYWHERE);
    PQclear(fatal);
}

static void lose_over(pqbi_pipeline *pipeline, const PGresult *result)
{
    /* Short of memory, libpq drops a result or a field of an error, and says nothing. */
    if (pipeline->link.no_memory_since_entry) {
        lose_for_memory(pipeline);
    } else if (has_reason(result)) {
        note_loss(pipeline, "the connection was lost",
                  pqbi_error_summary(result, pqbi_link_verbosity(&pipeline->link)));
        lose(pipeline, PQB_E_CONNECTION, PQBI_SEVER_SOCKET, result,
             where_it_died(pipeline, result));
    } else if (PQresultStatus(result) == PGRES_FATAL_ERROR && *pqbi_link_error(&pipeline->link)) {
        lose_link(pipeline);
    } else {
        pqbi_pipeline_lose(pipeline, PQB_E_CONNECTION, "its replies do not fit what was sent",
                           PQBI_SEVER_SOCKET);
    }
}

void pqbi_tear_down(pqbi_pipeline *pipeline)
{
    const pqbi_fault fault = pipeline->fault;

    pipeline->fault = (pqbi_fault){.kind = PQBI_FAULT_NONE};
    switch (fault.kind) {
    case PQBI_FAULT_MEMORY:
        lose_for_memory(pipeline);
        break;
    case PQBI_FAULT_LINK:
        lose_link(pipeline);
        break;
    case PQBI_FAULT_REPLY:
        lose_over(pipeline, fault.result);
        break;
    case PQBI_FAULT_GIVEN_UP:
        pqbi_pipeline_lose(pipeline, PQB_E_CONNECTION, fault.why, PQBI_SEVER_SOCKET);
        break;
    case PQBI_FAULT_NONE:
        break;
    }
    PQclear(fault.result);
}

void pqbi_pipeline_revive(pqbi_pipeline *pipeline)
{
    pipeline->lost = false;
    pipeline->rows_split = false;
    pipeline->has_sent = false;
    pipeline->waiting = false;
    pipeline->planner.owes_flush = false;
    pipeline->send_buffer_checked = false;
    pipeline->settings.counter[PQB_COUNT_SEND_BUFFER_FOUND] = 0;
    pipeline->settings.counter[PQB_COUNT_SEND_BUFFER_SET] = 0;
}
