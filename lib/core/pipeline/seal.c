/* Lets a batch into the queue, or refuses it before a byte is sent. */
#include "base/os/clock.h"
#include "base/os/socket.h"
#include "core/pipeline/internal.h"

static int finish_unsent(pqb_conn *conn, pqb_batch *batch)
{
    batch->state = PQBI_FINISHED;
    batch->outcome = PQB_SKIPPED;
    /* For a chained batch, a refused one counts as one that was sealed and failed. */
    if (conn != NULL)
        conn->sequence++;
    return batch->status;
}

int pqbi_refuse(pqb_conn *conn, pqb_batch *batch, int code, const char *why)
{
    pqbi_batch_reopen(batch);
    if (batch->add_status == PQB_OK)
        pqbi_batch_fail(batch, code, why);
    return finish_unsent(conn, batch);
}

static const char *control_problem(const pqb_batch *batch, const pqbi_form *form,
                                   const char *refusal)
{
    const pqbi_sql_kind kind = form->what.kind;
    char name[PQBI_NAME_SIZE];

    if (refusal != NULL)
        return refusal;
    if (batch->flags & PQB_INDEPENDENT)
        return "independent statements cannot include transaction control";
    if (batch->flags & PQBI_MODE_FLAGS)
        return "a batch with an isolation level or PQB_READ_ONLY cannot include transaction "
               "control; put the mode in its BEGIN instead";
    if ((kind == PQBI_SQL_SAVEPOINT || kind == PQBI_SQL_RELEASE || kind == PQBI_SQL_ROLLBACK_TO) &&
        !pqbi_savepoint_name(form->sql, batch->forms.dialect, name))
        return "outcomes cannot follow a savepoint by this name; use a short one, in ASCII";
    return NULL;
}

static bool statements_are_fit(pqb_batch *batch, pqbi_dialect dialect, const char *control_refusal)
{
    const char *problem = NULL;
    size_t i = 0;

    if (!pqbi_batch_read_as(batch, dialect))
        return false;
    for (uint32_t n = 0; problem == NULL && n < batch->forms.count; n++) {
        const pqbi_form *const form = &batch->forms.items[n];
        problem = pqbi_copy_problem(form, form->copy, dialect);
        if (problem == NULL && pqbi_sql_is_control(form->what.kind))
            problem = control_problem(batch, form, control_refusal);
        while (problem != NULL && batch->statements[i].form != n)
            i++;
    }
    if (problem == NULL && batch->encoding_matters != 0 &&
        pqbi_characters_can_end_in_ascii(dialect.encoding)) {
        i = batch->encoding_matters - 1;
        problem = "pqb_text_array cannot quote its text in this client encoding; use UTF8";
    }
    if (problem != NULL)
        pqbi_batch_refuse_statement(batch, PQB_E_USAGE, i, pqb_sql(batch, i), problem);
    return problem == NULL;
}

pqbi_dialect pqbi_dialect_of(const pqb_conn *conn)
{
    const char *const setting = PQparameterStatus(conn->link.pg, "standard_conforming_strings");
    return (pqbi_dialect){PQclientEncoding(conn->link.pg),
                          setting == NULL || strcmp(setting, "on") == 0};
}

static void observe_connection(pqb_conn *conn)
{
    conn->planner.dialect = pqbi_dialect_of(conn);
    if (conn->flight_count > 0)
        return;
    if (conn->session->route.kind == PQBI_ROUTE_UNTESTED)
        pqbi_route_look_for_pooler(&conn->session->route, conn->link.pg);
    conn->server = (pqbi_server_state){.segment = PQBI_SEGMENT_RUNNING};
    pqbi_transaction_observe(&conn->server.transaction, PQtransactionStatus(conn->link.pg));
}

/* False if memory ran out. */
static bool enqueue(pqb_conn *conn, pqb_batch *batch, pqbi_terms terms, int own_deadline_ms)
{
    if (conn->flight_count == 0 && !pqbi_link_enter_pipeline(&conn->link))
        return false;
    if (terms.asides == NULL)
        terms.asides = conn->usual_asides;

    pqbi_flight *const flight = pqbi_flight_new(conn, batch, &terms);
    if (flight == NULL) {
        if (conn->flight_count == 0)
            pqbi_link_leave_pipeline(&conn->link);
        return false;
    }
    if (!conn->send_buffer_checked)
        pqbi_socket_raise_send_buffer(
            PQsocket(conn->link.pg), (int)conn->settings.option[PQB_OPT_SEND_BUFFER_MIN],
            &conn->counter[PQB_COUNT_SEND_BUFFER_FOUND], &conn->counter[PQB_COUNT_SEND_BUFFER_SET]);
    conn->send_buffer_checked = true;
    if (terms.deadline > 0)
        flight->deadline = terms.deadline;
    else if (terms.deadline == PQBI_OWN_DEADLINE && own_deadline_ms != 0)
        flight->deadline = pqbi_now_ns() + (int64_t)own_deadline_ms * PQBI_NS_PER_MS;
    conn->next_deadline = pqbi_earlier(conn->next_deadline, flight->deadline);
    return true;
}

int pqbi_queue(pqb_conn *conn, pqb_batch *batch, pqbi_terms terms)
{
    /* A cancel that came before this seal is not meant for this batch. */
    (void)pqbi_cancels(conn);

    const char *const problem = pqbi_problem_of(conn);
    if (problem != NULL || batch->add_status != PQB_OK)
        return pqbi_refuse(conn, batch, PQB_E_CONNECTION, problem);
    if (conn->flight_count == 0 && pqbi_link_caller_is_busy(&conn->link))
        return pqbi_refuse(conn, batch, PQB_E_USAGE,
                           "the PGconn is busy: read the results of its last command first");

    pqbi_batch_reopen(batch);
    batch->verbosity = pqbi_link_verbosity(&conn->link);
    observe_connection(conn);
    if (!statements_are_fit(batch, conn->planner.dialect, terms.control_refusal))
        return finish_unsent(conn, batch);
    if (conn->flight_count == 0 && (batch->flags & PQBI_MODE_FLAGS) &&
        conn->server.transaction.state != PQBI_TX_IDLE)
        return pqbi_refuse(conn, batch, PQB_E_USAGE, PQBI_MODE_IN_TRANSACTION);
    if ((batch->flags & PQB_AUTOCOMMIT) &&
        batch->groups.count + batch->reference_count + batch->expectations > 0)
        return pqbi_refuse(conn, batch, PQB_E_USAGE,
                           "PQB_AUTOCOMMIT excludes groups, references and pqb_expect");
    if (batch->groups.is_open)
        return pqbi_refuse(conn, batch, PQB_E_USAGE,
                           "the batch has a group that pqb_group_end has not ended");

    if (!pqbi_groups_join(batch) || !enqueue(conn, batch, terms, batch->deadline_ms))
        return pqbi_refuse(conn, batch, PQB_E_MEMORY, pqb_strerror(PQB_E_MEMORY));

    batch->has_answers = true;
    conn->state.unrepeatable_batches += !batch->flight->plan.survey.repeatable;
    conn->counter[PQB_COUNT_BATCHES]++;
    conn->counter[PQB_COUNT_STATEMENTS] += (int64_t)batch->count;
    pqbi_trace(batch->flight, PQB_TRACE_SEALED, PQBI_NO_POSITION);
    return PQB_OK;
}

void pqbi_queue_rollback(pqb_conn *conn, const pqbi_asides *asides, int deadline_ms)
{
    /* A reset takes back a SET, under which statements may have been prepared since. */
    if (asides != NULL && conn->session != NULL && conn->session->has_changed_meaning) {
        pqbi_session_meaning_changed(conn->session, PQBI_SQL_KEEPS_DEFINITIONS);
        conn->session->has_changed_meaning = false;
    }
    (void)pqbi_cancels(conn);
    if (pqbi_problem_of(conn) != NULL ||
        (conn->flight_count == 0 && pqbi_link_caller_is_busy(&conn->link)))
        return;

    observe_connection(conn);
    if (!enqueue(conn, NULL, (pqbi_terms){.sequel = PQBI_SEQUEL_ANY, .asides = asides},
                 deadline_ms))
        pqbi_give_up(conn, PQB_E_MEMORY, "there was no memory for a ROLLBACK");
}
