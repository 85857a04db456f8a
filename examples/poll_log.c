/*
 * A plain poll loop: stores each line of standard input in the table log_line.
 *
 *   tail -f app.log | poll_log [CONNINFO]
 *
 * One batch fills while another is in flight, so a lone line is stored at once
 * and a flood goes in large batches, with no timer. It prints how far the input
 * is committed, and stops at the first batch that fails.
 */
#include "common.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MAX_LINE = 1 << 20, FULL_BATCH = 5000 };

typedef struct {
    char bytes[MAX_LINE];
    size_t length;
    bool ended;
    bool failed;
} input;

static void add_line(pqb_batch *batch, const char *line, size_t length)
{
    if (length > 0 && line[length - 1] == '\r')
        length--;
    pqb_add(batch, "INSERT INTO log_line (line) VALUES ($1)", pqb_text_n(line, length));
}

/* Reads once, adds the whole lines, and keeps the unfinished one. */
static void read_lines(input *in, pqb_batch *batch)
{
    const ssize_t got = read(STDIN_FILENO, in->bytes + in->length, MAX_LINE - in->length);

    if (got < 0) {
        if (errno != EINTR && errno != EAGAIN) {
            perror("standard input");
            in->ended = in->failed = true;
        }
        return;
    }
    const char *start = in->bytes;
    const char *const end = in->bytes + in->length + got;

    for (const char *newline; (newline = memchr(start, '\n', (size_t)(end - start)));) {
        add_line(batch, start, (size_t)(newline - start));
        start = newline + 1;
    }
    in->length = (size_t)(end - start);
    memmove(in->bytes, start, in->length);
    if (got == 0) {
        in->ended = true;
        if (in->length > 0)
            add_line(batch, in->bytes, in->length);
    } else if (in->length == MAX_LINE) {
        fprintf(stderr, "a line is longer than %d bytes\n", MAX_LINE - 1);
        in->ended = in->failed = true;
    }
}

/* A batch that refused a line must be sealed too, for that is how its error comes back. */
static bool has_work(const pqb_batch *batch)
{
    return pqb_batch_size(batch) > 0 || pqb_status(batch) != PQB_E_PENDING;
}

static bool collect(pqb_batch *done, uint64_t *committed)
{
    if (pqb_status(done) != PQB_OK) {
        fprintf(stderr, "from line %" PRIu64 " on: %s: %s\n", *committed + 1,
                pqb_outcome_name(pqb_batch_outcome(done)), pqb_error_message(done));
        return false;
    }
    *committed += pqb_batch_size(done);
    printf("committed through line %" PRIu64 "\n", *committed);
    fflush(stdout);
    pqb_batch_clear(done);
    return true;
}

/* spare is NULL while it is in flight. */
static bool store_input(pqb_conn *conn, pqb_batch *filling, pqb_batch *spare)
{
    static input in;
    uint64_t committed = 0;

    while (!in.ended || !spare) {
        /* Leaving the input unread pushes back on the writer while the server is behind. */
        const bool want_input = !in.ended && pqb_batch_size(filling) < FULL_BATCH;
        const short events = pqb_events(conn);
        struct pollfd watched[] = {{want_input ? STDIN_FILENO : -1, POLLIN, 0},
                                   {events ? pqb_socket(conn) : -1, events, 0}};

        if (poll(watched, 2, pqb_timeout_ms(conn)) < 0 && errno != EINTR) {
            perror("poll");
            return false;
        }
        if (watched[0].revents)
            read_lines(&in, filling);

        /* A dead connection ends its batches, so their status tells all. */
        pqb_process(conn);
        for (pqb_batch *done; (done = pqb_next_done(conn)); spare = done)
            if (!collect(done, &committed))
                return false;

        if (spare && has_work(filling)) {
            if (pqb_seal(conn, filling) != PQB_OK)
                return collect(filling, &committed);
            filling = spare;
            spare = NULL;
        }
    }
    return !in.failed;
}

int main(int argc, char **argv)
{
    if (argc > 2 || (argc == 2 && argv[1][0] == '-')) {
        fputs("usage: poll_log [CONNINFO] < LINES\n", stderr);
        return 2;
    }
    PGconn *pg = connect_or_report(argc == 2 ? argv[1] : "");
    if (!pg)
        return 2;

    pqb_conn *conn = pqb_attach(pg);
    pqb_batch *first = pqb_batch_new(PQB_MERGE);
    pqb_batch *second = pqb_batch_new(PQB_MERGE);

    pqb_add(first, "SET client_min_messages = warning");
    pqb_add(first, "CREATE TABLE IF NOT EXISTS log_line (id bigserial PRIMARY KEY, "
                   "at timestamptz NOT NULL DEFAULT now(), line text NOT NULL)");
    bool ok = second && pqb_run(conn, first) == PQB_OK;
    if (ok) {
        pqb_batch_clear(first);
        ok = store_input(conn, first, second);
    } else {
        fprintf(stderr, "%s\n", pqb_error_message(second ? first : NULL));
    }
    pqb_batch_free(first);
    pqb_batch_free(second);
    pqb_detach(conn);
    PQfinish(pg);
    return ok ? 0 : 1;
}
