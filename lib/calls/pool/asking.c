/* Asks the catalog about one form, in as many series of questions as that takes. */
#include "calls/pool/pool.h"

static void add_question(pqb_batch *questions, const pqbi_request *request)
{
    pqb_add_params(questions, request->sql, request->count, request->types, request->values,
                   request->lengths, request->formats, request->result_format);
}

/* The description is no statement, so it goes as the last step of the prelude. */
void pqbi_queue_questions(pqbi_connection *connection)
{
    pqbi_pool_send *const send = &connection->send;
    pqbi_inquiry *const inquiry = &send->asked->inquiry;
    pqb_batch *const questions = &connection->own;
    pqbi_request request;
    bool describes = false;

    questions->flags = 0;
    pqb_batch_clear(questions);
    if (pqbi_add_role_to_prelude(connection) != NULL)
        add_question(questions, &connection->prelude[send->asides.prelude_count - 1].request);
    send->first_question = pqbi_inquiry_start(inquiry, connection->pool->store);
    for (unsigned n = send->first_question; pqbi_inquiry_question(inquiry, n, &request, &describes);
         n++)
        if (describes)
            pqbi_add_to_prelude(connection, request, PQBI_STEP_DESCRIBED);
        else
            add_question(questions, &request);
    /* An empty batch would send nothing. */
    pqb_add_values(questions, "SELECT", 0, NULL);
    (void)pqbi_queue(connection->conn, questions,
                     (pqbi_terms){.sequel = PQBI_SEQUEL_NONE,
                                  .deadline = send->deadline,
                                  .asides = &send->asides});
}

static pqbi_progress read_series(pqbi_connection *connection)
{
    const pqbi_pool_send *const send = &connection->send;
    pqbi_inquiry *const inquiry = &send->asked->inquiry;
    const unsigned first = send->tenant.role[0] != '\0';
    const PGresult *const schemas = pqb_result(&connection->own, 0);

    /* The core is not told of a shared transaction's role, so that must not change names. */
    if (first > 0 && strcmp(PQgetvalue(schemas, 0, 0), PQgetvalue(schemas, 0, 2)) != 0)
        return PQBI_INQUIRY_FAILED;

    pqbi_progress made = pqbi_inquiry_answer(
        inquiry, send->first_question, send->asides.prelude[send->asides.prelude_count - 1].answer);

    for (unsigned i = 0; made == PQBI_INQUIRY_WAITS && first + i + 1 < connection->own.count; i++)
        made = pqbi_inquiry_answer(inquiry, send->first_question + 1 + i,
                                   pqb_result(&connection->own, first + i));
    return made;
}

bool pqbi_advance_asking(pqbi_connection *connection)
{
    pqbi_pool_send *const send = &connection->send;

    while (pqb_in_flight(connection->conn) == 0) {
        const pqbi_progress made =
            connection->own.status == PQB_OK ? read_series(connection) : PQBI_INQUIRY_WAITS;

        send->found = (pqbi_sharing){PQBI_UNDER_RESET, made == PQBI_INQUIRY_FAILED
                                                           ? PQBI_WHY_POOL_NOT_HARMLESS
                                                           : PQBI_WHY_POOL_UNASKED};
        if (made == PQBI_INQUIRY_DONE)
            send->found = pqbi_read_facts(send->asked, connection->pool->connection_count,
                                          send->route.prepares);
        if (made != PQBI_INQUIRY_GOES_ON || send->is_cancelled)
            return true;
        pqbi_clear_prelude(connection);
        pqbi_queue_questions(connection);
        pqbi_send_queued(connection->conn);
    }
    return false;
}
