/* Lets a batch into the queue, or refuses it before a byte is sent. */
#include "base/os/clock.h"
#include "base/os/send_buffer.h"
#include "core/pipeline/internal.h"

void pqbi_pipeline_note_refusal(pqbi_pipeline *pipeline)
{
    pipeline->sequence++;
    pipeline->last_succeeded = false;
}

static int finish_unsent(pqbi_pipeline *pipeline, pqb_batch *batch)
{
    batch->state = PQBI_FINISHED;
    batch->outcome = PQB_SKIPPED;
    if (pipeline != NULL)
        pqbi_pipeline_note_refusal(pipeline);
    return batch->status;
}

int pqbi_pipeline_refuse(pqbi_pipeline *pipeline, pqb_batch *batch, int code, const char *why)
{
    pqbi_batch_reopen(batch);
    if (batch->add_status == PQB_OK)
        pqbi_batch_fail(batch, code, why);
    return finish_unsent(pipeline, batch);
}

const char *pqbi_pipeline_problem(const pqbi_pipeline *pipeline)
{
    if (pipeline->lost)
        return pipeline->loss_message;
    if (pqbi_link_is_alive(&pipeline->link))
        return NULL;
    const char *const error = pqbi_link_error(&pipeline->link);
    return *error != '\0' ? error : "the PGconn has no connection; it needs PQreset";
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

static void check_send_buffer(pqbi_pipeline *pipeline)
{
    if (pipeline->send_buffer_checked)
        return;
    pipeline->send_buffer_checked = true;

    pqbi_settings *const settings = &pipeline->settings;
    const pqbi_send_buffer buffer = pqbi_socket_raise_send_buffer(
        PQsocket(pipeline->link.pg), (int)settings->option[PQB_OPT_SEND_BUFFER_MIN]);
    if (settings->counter[PQB_COUNT_SEND_BUFFER_FOUND] == 0)
        settings->counter[PQB_COUNT_SEND_BUFFER_FOUND] = buffer.found;
    if (buffer.set != 0)
        settings->counter[PQB_COUNT_SEND_BUFFER_SET] = buffer.set;
}

static void observe_connection(pqbi_pipeline *pipeline)
{
    const pqbi_link *const link = &pipeline->link;
    pqbi_route *const route = &pipeline->planner.session->route;

    pipeline->planner.dialect =
        (pqbi_dialect){PQclientEncoding(link->pg), pqbi_link_has_standard_strings(link)};
    if (pipeline->flight_count > 0)
        return;
    if (*route == PQBI_ROUTE_UNTESTED && pqbi_link_looks_pooled(link))
        *route = pqbi_route_after_signs_of_pooler(*route, &pipeline->settings);
    pipeline->server = (pqbi_server_state){.segment = PQBI_SEGMENT_RUNNING};
    pqbi_transaction_observe(&pipeline->server.transaction, pqbi_link_transaction(link));
}

static pqbi_flight *enqueue(pqbi_pipeline *pipeline, pqb_batch *batch, pqbi_terms terms)
{
    if (pipeline->flight_count == 0 && !pqbi_link_enter_pipeline(&pipeline->link))
        return NULL;

    if (terms.asides == NULL)
        terms.asides = pipeline->usual_asides;
    pqbi_flight *const flight = pqbi_flight_new(pipeline, batch, terms);
    if (flight != NULL)
        check_send_buffer(pipeline);
    else if (pipeline->flight_count == 0)
        pqbi_link_leave_pipeline(&pipeline->link);
    return flight;
}

static void set_deadline(pqbi_flight *flight, int own_ms)
{
    const int64_t given = flight->terms.deadline;

    if (given == PQBI_NO_DEADLINE || (given == PQBI_OWN_DEADLINE && own_ms == 0))
        return;
    flight->deadline =
        given != PQBI_OWN_DEADLINE ? given : pqbi_now_ns() + (int64_t)own_ms * PQBI_NS_PER_MS;
    pqbi_interrupts *const interrupts = &flight->pipeline->interrupts;
    interrupts->next_deadline = pqbi_earlier(interrupts->next_deadline, flight->deadline);
}

static void note_seal(pqbi_flight *flight)
{
    pqbi_pipeline *const pipeline = flight->pipeline;
    pqb_batch *const batch = flight->batch;

    batch->has_answers = true;
    pipeline->unrepeatable_batches += !flight->survey->repeatable;
    pipeline->settings.counter[PQB_COUNT_BATCHES]++;
    pipeline->settings.counter[PQB_COUNT_STATEMENTS] += (int64_t)batch->count;
    set_deadline(flight, batch->deadline_ms);

    pqbi_trace(flight, PQB_TRACE_SEALED, PQBI_NO_POSITION);
}

int pqbi_pipeline_seal(pqbi_pipeline *pipeline, pqb_batch *batch, pqbi_terms terms)
{
    /* A cancel that came before this seal is not meant for this batch. */
    pqbi_interrupts_take_cancel(pipeline);

    const char *const problem = pqbi_pipeline_problem(pipeline);
    if (problem != NULL || batch->add_status != PQB_OK)
        return pqbi_pipeline_refuse(pipeline, batch, PQB_E_CONNECTION, problem);
    if (pipeline->flight_count == 0 && pqbi_link_caller_is_busy(&pipeline->link))
        return pqbi_pipeline_refuse(
            pipeline, batch, PQB_E_USAGE,
            "the PGconn is busy: read the results of its last command first");

    pqbi_batch_reopen(batch);
    batch->verbosity = pqbi_link_verbosity(&pipeline->link);
    observe_connection(pipeline);
    if (!statements_are_fit(batch, pipeline->planner.dialect, terms.control_refusal))
        return finish_unsent(pipeline, batch);
    if (pipeline->flight_count == 0 && (batch->flags & PQBI_MODE_FLAGS) &&
        pipeline->server.transaction.state != PQBI_TX_IDLE)
        return pqbi_pipeline_refuse(pipeline, batch, PQB_E_USAGE, PQBI_MODE_IN_TRANSACTION);
    if ((batch->flags & PQB_AUTOCOMMIT) &&
        batch->groups.count + batch->references.count + batch->expectations > 0)
        return pqbi_pipeline_refuse(pipeline, batch, PQB_E_USAGE,
                                    "PQB_AUTOCOMMIT excludes groups, references and pqb_expect");
    if (batch->groups.is_open)
        return pqbi_pipeline_refuse(pipeline, batch, PQB_E_USAGE,
                                    "the batch has a group that pqb_group_end has not ended");

    pqbi_flight *const flight = pqbi_groups_join(batch) ? enqueue(pipeline, batch, terms) : NULL;
    if (flight == NULL)
        return pqbi_pipeline_refuse(pipeline, batch, PQB_E_MEMORY, pqb_strerror(PQB_E_MEMORY));
    note_seal(flight);
    return PQB_OK;
}

void pqbi_pipeline_queue_rollback(pqbi_pipeline *pipeline, const pqbi_asides *asides,
                                  int deadline_ms)
{
    pqbi_interrupts_take_cancel(pipeline);
    if (pqbi_pipeline_problem(pipeline) != NULL ||
        (pipeline->flight_count == 0 && pqbi_link_caller_is_busy(&pipeline->link)))
        return;

    observe_connection(pipeline);
    pqbi_flight *const flight =
        enqueue(pipeline, NULL, (pqbi_terms){.sequel = PQBI_SEQUEL_ANY, .asides = asides});
    if (flight == NULL) {
        pqbi_pipeline_lose(pipeline, PQB_E_MEMORY, "there was no memory for a ROLLBACK",
                           PQBI_SEVER_SOCKET);
        return;
    }
    set_deadline(flight, deadline_ms);
}
