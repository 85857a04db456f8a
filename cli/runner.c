#include "runner.h"

#include "progress.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    BATCH_SIZE = 5000,
    DEPTH = 4,
    RING_SIZE = (DEPTH + 2) * BATCH_SIZE,
    RUN_WORTH_A_BATCH = 32,
    MOST_RETURNING = 200 /* in one batch, which keeps their rows */
};

static const char not_a_write[] = "it is not an INSERT, UPDATE or DELETE";

static void stop(runner *run, status why)
{
    if (run->status == STATUS_OK || why == STATUS_CONNECTION)
        run->status = why;
}

static int64_t attempt_of(const runner *run)
{
    return pqb_counter(run->session->conn, PQB_COUNT_RESENDS);
}

/* ---- Failures ---- */

static bool has_state(const PGresult *error, const char *sqlstate)
{
    const char *const state = PQresultErrorField(error, PG_DIAG_SQLSTATE);

    return state != NULL && strcmp(state, sqlstate) == 0;
}

/* True if the run goes on after it. */
static bool note_failure(runner *run, place at, const char *message)
{
    say_text(&at, message);
    run->books->failed++;
    if (!run->keep_going)
        stop(run, STATUS_SCRIPT);
    return run->keep_going;
}

static bool note_failed_statement(runner *run, place at, pqb_batch *batch, size_t i)
{
    const PGresult *const error = pqb_result(batch, i);
    const char *const message =
        error != NULL ? PQresultErrorMessage(error) : pqb_statement_error_message(batch, i);

    if (session_is_interrupted() && has_state(error, "57014"))
        return false;

    const bool goes_on = note_failure(run, at, message);
    /* These two come from the way in which a file was saved, and cannot be seen in it. */
    if (has_state(error, "42601") && strstr(message, "\xC2\xA0") != NULL)
        say(&at, "the statement has a no-break space, which is no white space in SQL");
    if (has_state(error, "22021"))
        say(&at, "if the file is in another encoding, name that in PGCLIENTENCODING");
    return goes_on;
}

/* For a batch that something other than one of its statements has stopped. */
static void note_failed_batch(runner *run, place at, const pqb_batch *batch)
{
    const int code = pqb_status(batch);
    const char *const message = pqb_error_message(batch);

    if (code == PQB_OK || code == PQB_E_CHAIN || run->status != STATUS_OK ||
        ((code == PQB_E_STATEMENT || code == PQB_E_COMMIT) &&
         pqb_error_index(batch) != PQB_NO_STATEMENT))
        return;
    if (code != PQB_E_CANCELLED)
        say(&at, "%.*s", (int)strcspn(message, "\n"), message);
    if (code == PQB_E_CONNECTION)
        stop(run, STATUS_CONNECTION);
    else
        stop(run, code == PQB_E_MEMORY ? STATUS_FATAL : STATUS_SCRIPT);
}

/* ---- The stream ---- */

static const sent *sent_at(const runner *run, uint64_t position)
{
    return &run->ring[position % RING_SIZE];
}

/* A batch's data is the place of its first statement in the ring. */
static const sent *sent_in(const runner *run, const pqb_batch *batch, size_t i)
{
    return sent_at(run, (uint64_t)((const sent *)pqb_batch_data(batch) - run->ring) + i);
}

static void on_notice(void *data, const char *text)
{
    runner *const run = data;

    if (run->stream == NULL || run->added == 0) {
        say_text(&run->lone_at, text);
        return;
    }
    const sent *const cause =
        run->running == sent_at(run, run->added) ? sent_at(run, run->added - 1) : run->running;
    backlog_add_notice(&run->backlog, cause->at, attempt_of(run), text);
    backlog_limit(&run->backlog);
}

/* A notice comes before its statement's answer, so it belongs to the one after the last answered.
 */
static void note_answer(runner *run, const pqb_batch *batch, size_t i)
{
    const sent *const statement = sent_in(run, batch, i);
    const int64_t attempt = attempt_of(run);

    if (attempt != run->attempt)
        backlog_rewind(&run->backlog, statement->at, attempt);
    run->attempt = attempt;
    run->running = sent_in(run, batch, i + 1);
    if (statement->kind != PQB_KIND_QUERY)
        backlog_add_rows(&run->backlog, statement->at, attempt, batch, i);
    progress_note(statement->end_offset, 1);
}

static void on_trace(void *data, pqb_trace_event event, const pqb_batch *batch, size_t i,
                     int64_t time_ns)
{
    (void)time_ns;
    if (event == PQB_TRACE_RESULT && pqb_batch_data(batch) != NULL)
        note_answer(data, batch, i);
}

/* A batch with this callback has no second attempt, so all that it has brought may be printed. */
static void on_rows(void *data, const pqb_batch *batch, size_t i, const PGresult *rows)
{
    runner *const run = data;

    (void)rows;
    backlog_add_rows(&run->backlog, sent_in(run, batch, i)->at, attempt_of(run), batch, i);
    backlog_limit(&run->backlog);
}

static void on_report(void *data, uint64_t position, pqb_batch *batch, size_t i)
{
    runner *const run = data;
    const sent *const statement = sent_at(run, position);
    const pqb_outcome outcome = pqb_outcome_of(batch, i);
    bool is_done = outcome == PQB_COMMITTED;
    const char *why = not_a_write;

    backlog_print(&run->backlog, &statement->at, outcome != PQB_FAILED && outcome != PQB_SKIPPED);
    if (outcome == PQB_FAILED) {
        is_done = note_failed_statement(run, statement->at, batch, i) && !run->in_transaction;
        run->has_failed_transaction = run->in_transaction;
    } else if (outcome == PQB_SKIPPED && run->has_failed_transaction && run->status == STATUS_OK) {
        note_failure(run, statement->at, "not run, since the transaction has failed");
    } else if (outcome != PQB_SKIPPED && outcome != PQB_UNKNOWN) {
        account_count(run->books,
                      statement->kind == PQB_KIND_WRITE && pqb_merged(batch, i, &why) ? NULL : why);
    }
    if (outcome != PQB_COMMITTED && outcome != PQB_UNCOMMITTED)
        note_failed_batch(run, statement->at, batch);

    /* Independent statements that were on their way run on behind an interrupted one. */
    if (outcome == PQB_UNKNOWN || (outcome == PQB_COMMITTED && run->books->has_open))
        account_doubt(run->books, statement->at, statement->last_line);
    else if (is_done && !run->books->has_open)
        account_close(run->books);
    else
        account_leave_open(run->books, statement->at);
}

static void start_stream(runner *run)
{
    const unsigned fates = run->keep_going ? PQB_INDEPENDENT : PQB_AUTOCOMMIT;

    run->in_transaction = PQtransactionStatus(run->session->pg) != PQTRANS_IDLE;
    run->has_failed_transaction = false;
    run->added = 0;
    run->running = run->ring;
    run->attempt = attempt_of(run);
    /*
     * Later statements may name rows by the numbers that psql would have given them. Outside a
     * transaction, a chunk that fails or waits for a lock is sent again, and its rows are kept.
     */
    pqb_set_option(run->session->conn, PQB_OPT_MERGE_SEQUENCES,
                   run->in_transaction && !run->keep_going);
    run->stream = pqb_stream_new(run->session->conn, PQB_MERGE | (run->in_transaction ? 0 : fates));
    pqb_stream_set_option(run->stream, PQB_STREAM_STATEMENTS, BATCH_SIZE);
    pqb_stream_set_option(run->stream, PQB_STREAM_DEPTH, DEPTH);
    pqb_stream_on_report(run->stream, on_report, run);
}

status runner_finish(runner *run)
{
    if (run->stream != NULL) {
        const int code = pqb_stream_finish(run->stream);
        backlog_print(&run->backlog, NULL, true);
        if (code == PQB_E_CANCELLED)
            stop(run, STATUS_SCRIPT);
        if (code != PQB_OK && code != PQB_E_STATEMENT && run->status == STATUS_OK) {
            say_text(NULL, pqb_stream_error_message(run->stream));
            stop(run, code == PQB_E_CONNECTION ? STATUS_CONNECTION : STATUS_FATAL);
        }
        pqb_stream_free(run->stream);
        run->stream = NULL;
        run->runs_query = false;
    }
    if (run->backlog.has_lost_rows && run->status == STATUS_OK)
        stop(run, say_no_memory());
    return run->status;
}

/* Nothing merges in a batch that has a callback for rows, so queries and runs of writes are parted.
 */
static pqb_batch *batch_for(runner *run, pqb_kind kind)
{
    run->writes = kind == PQB_KIND_WRITE ? run->writes + 1 : 0;
    if (run->returning < MOST_RETURNING &&
        (run->has_query ? run->writes < RUN_WORTH_A_BATCH : kind != PQB_KIND_QUERY))
        return pqb_stream_next(run->stream);

    /* Unlike pqb_stream_flush, this waits while the server is behind. */
    pqb_stream_set_option(run->stream, PQB_STREAM_STATEMENTS, 1);
    pqb_batch *const batch = pqb_stream_next(run->stream);
    pqb_stream_set_option(run->stream, PQB_STREAM_STATEMENTS, BATCH_SIZE);
    return batch;
}

/* The word may be part of a value, which only costs a shorter batch. */
static bool mentions_returning(const char *sql)
{
    for (const char *at = sql; (at = strpbrk(at, "gG")) != NULL; at++)
        if (at - sql >= 8 && strncasecmp(at - 8, "returning", strlen("returning")) == 0)
            return true;
    return false;
}

/* False if the stream has stopped, and has not taken it. */
static bool add_to_stream(runner *run, const item *statement)
{
    if (run->stream == NULL)
        start_stream(run);

    pqb_batch *const batch = batch_for(run, statement->kind);
    sent *const record = &run->ring[run->added % RING_SIZE];
    if (batch == NULL)
        return false;
    if (pqb_batch_size(batch) == 0) {
        pqb_batch_set_data(batch, record);
        run->has_query = false;
        run->returning = 0;
    }
    if (pqb_add(batch, statement->text) != PQB_OK)
        return false;
    if (statement->kind == PQB_KIND_QUERY) {
        pqb_on_rows(batch, on_rows, run);
        run->has_query = run->runs_query = true;
    }
    run->returning += statement->kind == PQB_KIND_WRITE && mentions_returning(statement->verb);
    *record = (sent){statement->at, statement->last_line, statement->end_offset, statement->kind};
    run->added++;
    return true;
}

/* ---- Statements that go alone ---- */

static int print_copy_row(void *data, const void *bytes, size_t length)
{
    (void)data;
    progress_hide();
    fwrite(bytes, 1, length, stdout);
    return 0;
}

/* The library refuses a savepoint whose name it cannot follow, which does not matter here. */
static void send_past_the_library(runner *run, const item *statement)
{
    PGresult *const result = PQexec(run->session->pg, statement->text);

    if (PQresultStatus(result) == PGRES_COMMAND_OK)
        account_count(run->books, not_a_write);
    else
        note_failure(run, statement->at, PQerrorMessage(run->session->pg));
    if (PQstatus(run->session->pg) != CONNECTION_OK)
        stop(run, STATUS_CONNECTION);
    PQclear(result);
}

static void account_for_lone(runner *run, const item *statement, pqb_batch *batch,
                             uint64_t last_line)
{
    const pqb_outcome outcome = pqb_outcome_of(batch, 0);
    const int code = pqb_status(batch);

    if (outcome == PQB_FAILED) {
        if (!note_failed_statement(run, statement->at, batch, 0))
            stop(run, STATUS_SCRIPT);
    } else if (code == PQB_OK) {
        backlog_add_rows(&run->backlog, statement->at, 0, batch, 0);
        backlog_print(&run->backlog, NULL, true);
        account_count(run->books, not_a_write);
        run->books->has_prepared |= prepares_transaction(statement);
    }
    if (code == PQB_E_USAGE && statement->kind == PQB_KIND_CONTROL)
        send_past_the_library(run, statement);
    else if (code == PQB_E_COMMIT && outcome != PQB_FAILED && statement->kind == PQB_KIND_CONTROL)
        say(&statement->at, "the transaction had failed, and is rolled back");
    else if (code == PQB_E_COMMIT && outcome != PQB_FAILED)
        note_failure(run, statement->at, pqb_error_message(batch));
    else
        note_failed_batch(run, statement->at, batch);

    const bool is_idle = PQtransactionStatus(run->session->pg) == PQTRANS_IDLE;
    if (outcome == PQB_COMMITTED || (run->status == STATUS_OK && is_idle))
        account_close(run->books);
    else if (pqb_batch_outcome(batch) == PQB_UNKNOWN)
        account_doubt(run->books, statement->at, last_line);
    else
        account_leave_open(run->books, statement->at);
}

static void send_alone(runner *run, const item *statement, script *from)
{
    pqb_batch *const batch = pqb_batch_new(PQB_NO_PREPARE);
    const bool copies_in = statement->kind == PQB_KIND_COPY_IN;

    if (copies_in)
        pqb_add_copy_source(batch, statement->text, script_read_copy, from);
    else if (statement->kind == PQB_KIND_COPY_OUT)
        pqb_add_copy_out(batch, statement->text, print_copy_row, NULL);
    else
        pqb_add(batch, statement->text);
    run->lone_at = statement->at;
    pqb_run(run->session->conn, batch);
    if (copies_in && from->copy_status != STATUS_OK)
        stop(run, from->copy_status);
    account_for_lone(run, statement, batch, copies_in ? from->in.line - 1 : statement->last_line);
    pqb_batch_free(batch);
    if (copies_in && from->copy == COPY_START && run->status == STATUS_OK)
        say(&statement->at, "the lines up to the next \\. are its data, and are passed over");
    progress_note(copies_in ? from->start_offset + from->in.offset : statement->end_offset, 1);
}

/* ---- The whole ---- */

status runner_send(runner *run, const item *statement, script *from)
{
    const pqb_kind kind = statement->kind;
    const bool may_stream =
        (kind == PQB_KIND_WRITE || kind == PQB_KIND_QUERY || kind == PQB_KIND_DEFINITION) &&
        (run->stream != NULL || PQtransactionStatus(run->session->pg) != PQTRANS_INERROR);

    if (may_stream && add_to_stream(run, statement))
        return run->status;
    if (runner_finish(run) == STATUS_OK && !session_is_interrupted())
        send_alone(run, statement, from);
    else
        account_leave_open(run->books, statement->at);
    return run->status;
}

status runner_send_unseen(runner *run, const char *sql, place at)
{
    run->lone_at = at;

    PGconn *const pg = run->session->pg;
    PGresult *const result = PQexec(pg, sql);
    const ExecStatusType answer = PQresultStatus(result);
    PQclear(result);
    if (answer == PGRES_COMMAND_OK || answer == PGRES_TUPLES_OK)
        return STATUS_OK;
    note_failure(run, at, PQerrorMessage(pg));
    if (PQstatus(pg) != CONNECTION_OK)
        stop(run, STATUS_CONNECTION);
    return run->status;
}

void runner_listen(runner *run)
{
    PQsetNoticeProcessor(run->session->pg, on_notice, run);
    pqb_on_trace(run->session->conn, on_trace, run);
}

status runner_start(runner *run, session *s, account *books, bool keep_going)
{
    *run = (runner){.session = s, .books = books, .keep_going = keep_going};
    run->ring = calloc(RING_SIZE, sizeof *run->ring);
    if (run->ring == NULL)
        return say_no_memory();
    runner_listen(run);
    return STATUS_OK;
}

void runner_free(runner *run)
{
    free(run->ring);
}
