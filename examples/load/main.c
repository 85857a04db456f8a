/*
 * Loads CSV from standard input with upserts; see load --help.
 *
 * An independent, merged stream loads the good rows at merged speed and gives
 * each bad one its own error. This file holds all use of the stream.
 */
#include "../common.h"
#include "options.h"
#include "tally.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { QUIET_MS = 50, PROGRESS_MS = 200, UNSENT_ROWS_LIMIT = 1000 };

typedef struct {
    options options;
    pqb_conn *conn;
    pqb_stream *stream;
    layout table;
    tally tally;
    bool read_all;
    bool stream_stopped; /* it takes no more rows, but still reports those it has */
    bool halted;         /* a row was neither loaded nor refused: later answers do not count */
    char halt_reason[REASON_SIZE];
    bool on_terminal;
    int64_t shown_ms;
} loader;

static volatile sig_atomic_t interrupted;

static void on_interrupt(int signal_number)
{
    (void)signal_number;
    interrupted = 1;
}

static void halt(loader *self, const char *reason)
{
    if (!self->halted)
        snprintf(self->halt_reason, sizeof self->halt_reason, "%s", reason);
    self->halted = true;
}

static void show_progress(loader *self)
{
    struct timespec now;

    if (!self->on_terminal)
        return;
    clock_gettime(CLOCK_MONOTONIC, &now);
    const int64_t now_ms = (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
    if (now_ms - self->shown_ms < PROGRESS_MS)
        return;
    self->shown_ms = now_ms;
    fprintf(stderr, "%" PRIu64 " loaded, %" PRIu64 " refused\r", self->tally.loaded,
            self->tally.refused);
}

/* A full disk, a lost right or a shutdown would fail any row: stop, rather than refuse them all. */
static bool is_fault_of_row(const PGresult *error)
{
    static const char *const classes[] = {"08", "0A", "25", "3F", "40", "42",
                                          "53", "55", "57", "58", "XX"};
    const char *sqlstate = PQresultErrorField(error, PG_DIAG_SQLSTATE);

    for (size_t i = 0; sqlstate && i < sizeof classes / sizeof *classes; i++)
        if (strncmp(sqlstate, classes[i], 2) == 0)
            return false;
    return sqlstate != NULL;
}

static void on_report(void *data, uint64_t position, pqb_batch *batch, size_t i)
{
    loader *self = data;
    const pqb_outcome outcome = pqb_outcome_of(batch, i);

    (void)position; /* positions come in order, as the tally's rows do */
    if (self->halted)
        return;
    if (outcome == PQB_COMMITTED)
        tally_answer(&self->tally, NULL);
    else if (outcome == PQB_FAILED && is_fault_of_row(pqb_result(batch, i)))
        tally_answer(&self->tally, pqb_statement_error_message(batch, i));
    else if (outcome == PQB_FAILED)
        halt(self, pqb_statement_error_message(batch, i));
    else
        halt(self, pqb_strerror(pqb_status(batch)));
    show_progress(self);
}

/* While the input is quiet, sends the rows that have come and takes the answers. */
static bool wait_for_input(void *data)
{
    loader *self = data;

    while (!interrupted && !self->halted && !self->tally.broken) {
        const short events = pqb_events(self->conn);
        const int timeout_ms = pqb_timeout_ms(self->conn);
        struct pollfd watched[] = {{STDIN_FILENO, POLLIN, 0},
                                   {events ? pqb_socket(self->conn) : -1, events, 0}};
        const int ready =
            poll(watched, 2, timeout_ms >= 0 && timeout_ms < QUIET_MS ? timeout_ms : QUIET_MS);

        if (ready > 0 && watched[0].revents)
            return true;
        if (!self->stream)
            continue;
        if (pqb_stream_ready(self->stream) && ready == 0)
            pqb_stream_flush(self->stream);
        show_progress(self);
    }
    return false;
}

static void load_record(loader *self, csv_record *record)
{
    static pqb_value values[CSV_MAX_FIELDS];
    static uint64_t unsent_rows;
    char reason[REASON_SIZE];
    const bool sound = row_to_values(&self->table, &self->options.rules, record, values, reason);

    if (!tally_add(&self->tally, record, sound ? NULL : reason)) {
        halt(self, pqb_strerror(PQB_E_MEMORY));
    } else if (sound) {
        const int code = pqb_add_values(pqb_stream_next(self->stream), self->table.upsert,
                                        self->table.column_count, values);
        if (code != PQB_OK)
            self->stream_stopped = true;
    } else if (++unsent_rows % UNSENT_ROWS_LIMIT == 0 && pqb_stream_ready(self->stream)) {
        /* These wait behind the last row that was sent, so do not let its batch stay open. */
        pqb_stream_flush(self->stream);
    }
}

static void load_records(loader *self, csv_reader *reader)
{
    while (!interrupted && !self->halted && !self->stream_stopped && !self->tally.broken) {
        csv_record *record = csv_peek(reader, self->table.delimiter);

        if (!record) {
            self->read_all = !csv_error(reader);
            break;
        }
        if (record->line >= (uint64_t)self->options.from_line &&
            !row_is_filler(&self->table, record))
            load_record(self, record);
        if (!self->halted)
            csv_advance(reader);
    }
}

static const char *why_stopped(const loader *self, const csv_reader *reader)
{
    if (self->halted)
        return self->halt_reason;
    if (self->tally.broken)
        return "the refused rows cannot be written";
    if (interrupted)
        return "interrupted";
    return csv_error(reader) ? csv_error(reader) : pqb_stream_error_message(self->stream);
}

static int summarize(const loader *self, const csv_reader *reader)
{
    const uint64_t unsettled = tally_first_unsettled(&self->tally);
    const uint64_t next_line = unsettled ? unsettled : csv_line(reader);
    const uint64_t from_line = (uint64_t)self->options.from_line;
    uint64_t unknown = 0;

    if (self->on_terminal)
        fputs("\033[K", stderr);
    printf("%" PRIu64 " loaded, %" PRIu64 " refused", self->tally.loaded, self->tally.refused);
    if (self->tally.refused > 0)
        printf(" (see %s)", self->options.refused_path);
    putchar('\n');
    fflush(stdout);
    if (self->read_all && !unsettled)
        return self->tally.refused > 0 ? SOME_REFUSED : ALL_LOADED;

    fprintf(stderr, "load: stopped: %s\n", why_stopped(self, reader));
    pqb_stream_resume_at(self->stream, &unknown);
    if (unknown > 0)
        fprintf(stderr, "load: up to %" PRIu64 " more rows may be in; an upsert can be repeated\n",
                unknown);
    fprintf(stderr, "load: resume with --from-line %" PRIu64 "\n",
            next_line > from_line ? next_line : from_line);
    return STOPPED_EARLY;
}

static int load(loader *self, csv_reader *reader)
{
    /* The first signal lets what was sent finish; a second one ends the program at once. */
    const struct sigaction action = {.sa_handler = on_interrupt, .sa_flags = (int)SA_RESETHAND};

    if (!layout_find(&self->table, self->conn, self->options.table, self->options.key, reader) ||
        !tally_open(&self->tally, &self->table, self->options.refused_path,
                    self->options.from_line > 0))
        return NOT_STARTED;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);

    self->stream = pqb_stream_new(self->conn, PQB_INDEPENDENT | PQB_MERGE);
    pqb_stream_on_report(self->stream, on_report, self);
    load_records(self, reader);
    pqb_stream_finish(self->stream);

    const int status = summarize(self, reader);
    pqb_stream_free(self->stream);
    tally_close(&self->tally);
    return status;
}

static bool configure_session(pqb_conn *conn, const options *given)
{
    pqb_batch *batch = pqb_batch_new(0);

    pqb_add(batch,
            "SELECT set_config('client_encoding', $1, false), "
            "set_config('DateStyle', coalesce($2, current_setting('DateStyle')), false)",
            pqb_text(given->encoding),
            given->date_order ? pqb_text(given->date_order) : pqb_null());
    const bool ok = pqb_run(conn, batch) == PQB_OK;
    if (!ok)
        fprintf(stderr, "load: %s\n", pqb_error_message(batch));
    pqb_batch_free(batch);
    return ok;
}

int main(int argc, char **argv)
{
    static loader self;
    int status = NOT_STARTED;

    self.options = parse_options(argc, argv);
    self.on_terminal = isatty(STDERR_FILENO);
    PGconn *pg = connect_or_report(self.options.dsn);
    if (!pg)
        return NOT_STARTED;
    self.conn = pqb_attach(pg);

    csv_reader *reader = csv_open(STDIN_FILENO, wait_for_input, &self);
    if (!reader)
        perror("load");
    else if (configure_session(self.conn, &self.options))
        status = load(&self, reader);
    csv_close(reader);
    layout_free(&self.table);
    pqb_detach(self.conn);
    PQfinish(pg);
    return status;
}
