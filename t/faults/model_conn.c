/* The model test's calls on connections and streams. */
#include "model.h"
#include "workload.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

/* ---- Connections ---- */

/* Two connections of one thread can wait for each other's locks. */
void model_connect(model *w, model_link *link, model_batch *m)
{
    (void)w, (void)m;
    if (!link->pg && !link->conn)
        link->pg = without_notices(
            test_connect_to(test_format("%s options='-c lock_timeout=50'", test_dsn(NULL))));
    if (!link->conn)
        link->conn = test_attach(link->pg);
}

void model_detach(model *w, model_link *link, model_batch *m)
{
    const bool busy = pqb_in_flight(link->conn) > 0;
    const int status = pqb_detach(link->conn);

    (void)m;
    CHECK(!busy || status == PQB_E_CONNECTION);
    for (model_batch *each = w->batches; each < w->batches + MODEL_BATCHES; each++) {
        if (link->conn && each->owed_by == link->conn) {
            CHECK(pqb_batch_outcome(each->batch) != PQB_PENDING);
            each->owed_by = NULL;
        }
    }
    link->conn = NULL;
}

void model_finish(model *w, model_link *link, model_batch *m)
{
    (void)w, (void)m;
    PQfinish(link->pg);
    link->pg = NULL;
    CHECK_INT(pqb_socket(link->conn), -1);
    CHECK_INT(pqb_in_flight(link->conn), 0);
}

static void reset(model *w, model_link *link, model_batch *m)
{
    (void)w, (void)m;
    PQreset(link->pg);
    CHECK_INT(pqb_in_flight(link->conn), 0);
    if (link->pg && link->conn && !link->stream)
        CHECK(pqb_is_clean(link->conn));
}

/* Mends a link, so that most of a sequence runs on one that works. */
static void revive(model *w, model_link *link, model_batch *m)
{
    if (!link->pg)
        model_detach(w, link, m);
    model_connect(w, link, m);
    if (*pqb_conn_error_message(link->conn))
        reset(w, link, m);
}

static void attach_twice(model *w, model_link *link, model_batch *m)
{
    (void)w, (void)m;
    if (!link->conn)
        return;

    pqb_conn *second = test_attach(link->pg);
    pqb_batch *batch = pqb_batch_new(0);
    workload_add(batch, 'i', books_new_row(NO_ROW));
    CHECK(pqb_run(second, batch) != PQB_OK);
    pqb_batch_free(batch);
    pqb_detach(second);
}

static void use_directly(model *w, model_link *link, model_batch *m)
{
    static const char *const commands[] = {"BEGIN", "COMMIT", "COMMIT", "ROLLBACK", "DISCARD ALL"};

    (void)m;
    if (link->pg && pqb_in_flight(link->conn) == 0 && !link->stream)
        PQclear(PQexec(link->pg, commands[roll(&w->dice, COUNT_OF(commands))]));
}

static void meddle(void *data, pqb_trace_event event, const pqb_batch *batch, size_t i,
                   int64_t time_ns)
{
    (void)event, (void)time_ns;
    model_read(batch, i);
    CHECK_INT(pqb_process(data), PQB_E_USAGE);
    CHECK_INT(pqb_drain(data), PQB_E_USAGE);
}

static void configure(model *w, model_link *link, model_batch *m)
{
    static const int64_t values[] = {-1, 0, 1, 2, 3, 100, INT64_MAX};
    const pqb_option option = (pqb_option)roll(&w->dice, 7);
    const int64_t value = values[roll(&w->dice, COUNT_OF(values))];

    (void)m;
    if (pqb_set_option(link->conn, option, value) == PQB_OK)
        CHECK_INT(pqb_option_value(link->conn, option), value);
    CHECK(pqb_counter(link->conn, (pqb_counter_id)roll(&w->dice, 13)) >= -1);
    pqb_on_trace(link->conn, roll(&w->dice, 2) ? meddle : NULL, link->conn);
}

/* ---- Running ---- */

static void note_seal(model *w, model_batch *m, const pqb_conn *owed_by)
{
    m->running = m->batch != NULL;
    m->owed_by = owed_by;
    m->seal_number = ++w->seals;
}

static void seal(model *w, model_link *link, model_batch *m)
{
    const int status = pqb_seal(link->conn, m->batch);

    if (m->running) {
        CHECK_INT(status, PQB_E_USAGE);
        return;
    }
    CHECK(status != PQB_OK || (!m->spoilt && link->pg));
    for (size_t i = 0; status != PQB_OK && i < m->size; i++)
        CHECK_INT(pqb_outcome_of(m->batch, i), PQB_SKIPPED);
    note_seal(w, m, status == PQB_OK ? link->conn : NULL);
}

static void run(model *w, model_link *link, model_batch *m)
{
    const int status = pqb_run(link->conn, m->batch);

    if (m->running) {
        CHECK_INT(status, PQB_E_USAGE);
    } else if (m->batch) {
        CHECK_INT(pqb_status(m->batch), status);
        note_seal(w, m, NULL);
    }
}

static void run_retrying(model *w, model_link *link, model_batch *m)
{
    int tries = 0;
    const int status = pqb_run_retrying(link->conn, m->batch, (int)roll(&w->dice, 4), 1, &tries);

    CHECK(status != PQB_OK || (tries > 0 && !m->running));
    if (!m->running)
        note_seal(w, m, NULL);
}

static void wait_for(model *w, model_link *link, model_batch *m)
{
    const int status = pqb_wait(link->conn, m->batch);

    (void)w;
    if (link->conn && m->owed_by == link->conn) {
        CHECK_INT(status, pqb_status(m->batch));
        CHECK(status != PQB_E_PENDING);
        m->owed_by = NULL;
    } else if (m->running) {
        CHECK_INT(status, PQB_E_USAGE);
    }
}

static void drain(model *w, model_link *link, model_batch *m)
{
    (void)w, (void)m;
    pqb_drain(link->conn);
    CHECK_INT(pqb_in_flight(link->conn), 0);
}

/* A loop that does as it is told must always have something to wake it. */
static void process(model *w, model_link *link, model_batch *m)
{
    struct pollfd watch[] = {{.fd = pqb_socket(link->conn), .events = pqb_events(link->conn)},
                             {.fd = pqb_wake_socket(link->conn), .events = POLLIN}};

    (void)m;
    if (pqb_in_flight(link->conn) > 0 && roll(&w->dice, 2))
        poll(watch, COUNT_OF(watch), pqb_timeout_ms(link->conn));
    pqb_process(link->conn);
}

static void next_done(model *w, model_link *link, model_batch *m)
{
    model_batch *first = NULL;

    for (m = w->batches; link->conn && m < w->batches + MODEL_BATCHES; m++)
        if (m->owed_by == link->conn && (!first || m->seal_number < first->seal_number))
            first = m;

    const pqb_batch *done = pqb_next_done(link->conn);
    if (done) {
        CHECK(first && !first->running && done == first->batch);
        first->owed_by = NULL;
    } else {
        /* One whose deadline passed in the queue waits its turn, also behind a freed batch. */
        CHECK(!first || pqb_in_flight(link->conn) > 0);
    }
}

static void cancel(model *w, model_link *link, model_batch *m)
{
    (void)w, (void)m;
    pqb_cancel(link->conn);
}

/* The books already hold the batch as unknown, which covers either answer. */
static void settle(model *w, model_link *link, model_batch *m)
{
    const int before = pqb_status(m->batch);

    pqb_settle(link->conn, m->batch, (int)roll(&w->dice, 3) - 1);
    CHECK(m->running || pqb_status(m->batch) == before);
}

/* ---- Streams ---- */

static void enter_report(void *data, uint64_t position, pqb_batch *batch, size_t i)
{
    const char *bytes = NULL;
    size_t length = 0;
    char id[24] = "";

    (void)data, (void)position;
    model_read(batch, i);
    CHECK_OK(pqb_parameter(batch, i, 0, &bytes, &length, NULL));
    CHECK(length < sizeof id);
    memcpy(id, bytes, length);
    books_withdraw(strtoll(id, NULL, 10));
    books_enter(strtoll(id, NULL, 10), pqb_outcome_of(batch, i));
}

void model_free_stream(model *w, model_link *link, model_batch *m)
{
    (void)w, (void)m;
    pqb_stream_free(link->stream);
    link->stream = NULL;
}

static void new_stream(model *w, model_link *link, model_batch *m)
{
    model_free_stream(w, link, m);
    link->stream =
        pqb_stream_new(link->conn, model_flags(w) | (roll(&w->dice, 3) ? 0 : PQB_ONE_TRANSACTION));
    pqb_stream_on_report(link->stream, enter_report, NULL);
    for (int n = 0; n < 3; n++)
        pqb_stream_set_option(link->stream, (pqb_stream_option)(100 + roll(&w->dice, 6)),
                              (int64_t)roll(&w->dice, 8) - 1);
}

static void feed_stream(model *w, model_link *link, model_batch *m)
{
    (void)m;
    for (size_t n = roll(&w->dice, 12); n > 0; n--) {
        const int64_t row = books_new_row(NO_ROW);
        if (workload_add(pqb_stream_next(link->stream), roll(&w->dice, 30) ? 'i' : 'x', row) == 0)
            books_enter(row, PQB_UNKNOWN);
    }
    if (roll(&w->dice, 2))
        pqb_stream_flush(link->stream);
    if (roll(&w->dice, 2))
        pqb_stream_ready(link->stream);
}

static void finish_stream(model *w, model_link *link, model_batch *m)
{
    uint64_t unknown = 0;
    const int status = pqb_stream_finish(link->stream);

    pqb_stream_resume_at(link->stream, &unknown);
    CHECK(status != PQB_OK || (unknown == 0 && !*pqb_stream_error_message(link->stream)));
    if (roll(&w->dice, 4))
        model_free_stream(w, link, m);
}

const model_call connection_calls[] = {{"revive", 10, revive},
                                       {"detach", 1, model_detach},
                                       {"PQfinish", 1, model_finish},
                                       {"PQreset", 1, reset},
                                       {"attach twice", 1, attach_twice},
                                       {"PQexec", 8, use_directly},
                                       {"configure", 4, configure},
                                       {"seal", 36, seal},
                                       {"run", 14, run},
                                       {"run retrying", 3, run_retrying},
                                       {"wait", 14, wait_for},
                                       {"drain", 5, drain},
                                       {"process", 18, process},
                                       {"next done", 10, next_done},
                                       {"cancel", 2, cancel},
                                       {"settle", 2, settle},
                                       {"new stream", 2, new_stream},
                                       {"feed stream", 16, feed_stream},
                                       {"finish stream", 8, finish_stream},
                                       {"free stream", 3, model_free_stream},
                                       {NULL, 0, NULL}};
