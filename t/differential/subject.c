/* Runs an episode through the library. */
#include "round.h"
#include "system.h"

#include <string.h>

/* What the callbacks of one statement work on. */
typedef struct {
    answer *out;
    const char *unread;
} exchange;

static void take_rows(void *data, const pqb_batch *batch, size_t i, const PGresult *rows)
{
    answer *out = ((exchange *)data)->out;

    (void)batch;
    (void)i;
    if (!out->result)
        out->result = PQcopyResult(rows, PG_COPYRES_ATTRS);
    for (int row = 0, to = PQntuples(out->result); row < PQntuples(rows); row++, to++) {
        for (int column = 0; column < PQnfields(rows); column++)
            CHECK(PQsetvalue(out->result, to, column, PQgetvalue(rows, row, column),
                             PQgetisnull(rows, row, column) ? -1 : PQgetlength(rows, row, column)));
    }
}

static int64_t give_bytes(void *data, void *buffer, size_t capacity)
{
    enum { PIECE = 23 };
    exchange *with = data;
    const size_t length = strnlen(with->unread, capacity < PIECE ? capacity : PIECE);

    memcpy(buffer, with->unread, length);
    with->unread += length;
    return (int64_t)length;
}

static int take_bytes(void *data, const void *bytes, size_t length)
{
    answer *out = ((exchange *)data)->out;

    out->copied = test_format("%s%.*s", out->copied, (int)length, (const char *)bytes);
    return 0;
}

static int add_lent(pqb_batch *batch, const statement *one)
{
    pqb_value values[MAX_VALUES];

    for (int n = 0; n < one->count; n++) {
        const char *bytes = one->values[n];
        values[n] = !bytes            ? pqb_null()
                    : one->formats[n] ? pqb_binary(0, bytes, (size_t)one->lengths[n])
                                      : pqb_text_n(bytes, strlen(bytes));
        (void)make_everyday_value(one, n, &values[n]);
        values[n] = pqb_lend(one->types[n] ? pqb_typed(one->types[n], values[n]) : values[n]);
        if (one->refers[n])
            values[n] = pqb_ref(pqb_batch_size(batch) - 1, 0);
    }
    return pqb_add_values(batch, one->sql, (size_t)one->count, values);
}

static void add(pqb_batch *batch, unsigned flags, const statement *one, answer *out)
{
    exchange *with = test_alloc(sizeof *with);

    *with = (exchange){out, one->copy_data};
    if (one->role == ROLE_COPY_OUT)
        CHECK_OK(pqb_add_copy_out(batch, one->sql, take_bytes, with));
    else if (one->role == ROLE_COPY_IN && one->by_callback)
        CHECK_OK(pqb_add_copy_source(batch, one->sql, give_bytes, with));
    else if (one->role == ROLE_COPY_IN)
        CHECK_OK(pqb_add_copy_in(batch, one->sql, one->copy_data, strlen(one->copy_data)));
    else if (everyday_kind(one, flags) != NULL ||
             (one->lent && one->result_format == ((flags & PQB_BINARY_RESULTS) != 0)))
        CHECK_OK(add_lent(batch, one));
    else
        CHECK_OK(pqb_add_params(batch, one->sql, one->count, one->types, one->values, one->lengths,
                                one->formats, one->result_format));
    if (one->role == ROLE_WORK && one->by_callback)
        CHECK_OK(pqb_on_rows(batch, take_rows, with));
    if (one->expects)
        CHECK_OK(pqb_expect(batch, one->least, one->most));
}

/*
 * The getters read a merged statement's rows in place, so they take another path than the result.
 */
static const char *last_cell(const pqb_batch *batch, size_t i)
{
    const char *text = NULL;

    if (pqb_get_text(batch, i, pqb_row_count(batch, i) - 1, 0, &text, NULL) != PQB_OK)
        return NULL;
    return test_format("%s", text);
}

static void collect(pqb_batch *batch, size_t i, answer *out)
{
    const size_t rows = pqb_row_count(batch, i);
    const char *cell = last_cell(batch, i);
    PGresult *result = pqb_take_result(batch, i);

    CHECK_INT(rows, PQntuples(result));
    if (cell && PQfformat(result, 0) == 0)
        CHECK_STR(cell, PQgetvalue(result, (int)rows - 1, 0));
    out->outcome = pqb_outcome_of(batch, i);
    out->affected = pqb_affected(batch, i);
    const bool merged = pqb_merged(batch, i, &out->why_single);
    CHECK_INT(merged, *out->why_single == '\0');
    if (out->result && (!result || PQresultStatus(result) != PGRES_FATAL_ERROR)) {
        CHECK_INT(rows, 0);
        PQclear(result);
    } else {
        PQclear(out->result);
        out->result = result;
    }
}

static void wait_in_event_loop(pqb_conn *conn, const pqb_batch *batch)
{
    const pqb_batch *done = NULL;

    while (!(done = pqb_next_done(conn))) {
        struct pollfd watched = {pqb_socket(conn), pqb_events(conn), 0};
        CHECK(poll(&watched, 1, pqb_timeout_ms(conn)) >= 0);
        CHECK_OK(pqb_process(conn));
    }
    CHECK(done == batch);
}

static void finish_batch(pqb_conn *conn, const job *work, pqb_batch *batch, report *out)
{
    if (pqb_status(batch) == PQB_E_PENDING && work->event_loop)
        wait_in_event_loop(conn, batch);
    else
        pqb_wait(conn, batch);
    out->status = pqb_status(batch);
    out->error_index = pqb_error_index(batch);
    out->sqlstate = test_format("%s", pqb_error_sqlstate(batch));
    out->message = test_format("%s", pqb_error_message(batch));
    out->outcome = pqb_batch_outcome(batch);
    out->nothing_kept = pqb_nothing_kept(batch);
    for (size_t i = 0; i < work->count; i++)
        collect(batch, i, &out->answers[i]);
    pqb_batch_free(batch);
}

/* Runs a batch and those that overlap it, and returns how many that was. */
static size_t run_batches(pqb_conn *conn, const job jobs[], report reports[])
{
    pqb_batch *batches[MAX_JOBS];
    size_t count = 0;

    do {
        const job *work = &jobs[count];
        batches[count] = pqb_batch_new(work->flags);
        for (size_t i = 0; i < work->count; i++)
            add(batches[count], work->flags, &work->statements[i], &reports[count].answers[i]);
        pqb_seal(conn, batches[count]);
    } while (jobs[count++].overlaps);
    for (size_t i = 0; i < count; i++)
        finish_batch(conn, &jobs[i], batches[i], &reports[i]);
    return count;
}

typedef struct {
    report *out;
    uint64_t reported;
} stream_progress;

static void take_report(void *data, uint64_t position, pqb_batch *batch, size_t i)
{
    stream_progress *progress = data;

    CHECK_INT(position, progress->reported++);
    collect(batch, i, &progress->out->answers[position]);
}

static void run_stream(pqb_conn *conn, const job *work, report *out)
{
    pqb_stream *stream = pqb_stream_new(conn, work->flags);
    stream_progress progress = {out, 0};
    size_t added = 0;
    uint64_t unknown = 0;

    CHECK_OK(pqb_stream_set_option(stream, PQB_STREAM_STATEMENTS, (int64_t)work->cut_at));
    CHECK_OK(pqb_stream_on_report(stream, take_report, &progress));
    for (pqb_batch *batch; added < work->count && (batch = pqb_stream_next(stream)); added++)
        add(batch, work->flags, &work->statements[added], &out->answers[added]);
    out->status = pqb_stream_finish(stream);
    out->message = test_format("%s", pqb_stream_error_message(stream));
    out->resume_at = pqb_stream_resume_at(stream, &unknown);
    CHECK_INT(unknown, 0);
    CHECK_INT(progress.reported, added);
    pqb_stream_free(stream);
}

void run_on_subject(side *subject, const episode *work, report reports[])
{
    for (size_t i = 0; i < work->count; i++)
        reports[i] = report_new(&work->jobs[i]);
    for (size_t i = 0; i < work->count; i++) {
        const job *one = &work->jobs[i];

        if (one->kind == JOB_BATCH)
            i += run_batches(subject->conn, one, &reports[i]) - 1;
        else if (one->kind == JOB_STREAM)
            run_stream(subject->conn, one, &reports[i]);
        else
            run_lone_statement(subject, one, &reports[i]);
        reports[i].transaction = PQtransactionStatus(subject->pg);
    }
}
