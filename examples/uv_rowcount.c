/*
 * Several connections on one libuv loop: counts the rows of every table exactly.
 *
 *   uv_rowcount [--dsn CONNINFO] [--connections N] [--deadline-ms N]
 *
 * Each connection takes the next table when it is free. A table that is locked
 * or too large runs into its deadline, and holds up no other.
 */
#include "common.h"

#include <getopt.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <uv.h>

enum { MAX_CONNECTIONS = 32 };
enum { NAME_COLUMN, SQL_COLUMN };

typedef struct {
    PGresult *tables;
    int next_table;
    int counted;
    int64_t deadline_ms;
} job;

typedef struct {
    job *job;
    PGconn *pg;
    pqb_conn *conn;
    pqb_batch *batch;
    uv_poll_t socket;
    uv_timer_t timer;
} worker;

static void advance(worker *self);

static void on_socket(uv_poll_t *socket, int status, int events)
{
    (void)status; /* pqb_process finds a socket's error by itself */
    (void)events;
    advance(socket->data);
}

static void on_timer(uv_timer_t *timer)
{
    advance(timer->data);
}

/* The whole adapter: after each call on the connection, ask again what to wait for. */
static void watch(worker *self)
{
    const short events = pqb_events(self->conn);
    const int timeout_ms = pqb_timeout_ms(self->conn);

    if (events)
        uv_poll_start(&self->socket,
                      (events & POLLIN ? UV_READABLE : 0) | (events & POLLOUT ? UV_WRITABLE : 0),
                      on_socket);
    else
        uv_poll_stop(&self->socket);

    /* Some libuv versions run a timer of 0 again before they poll, which starves the others. */
    if (timeout_ms >= 0)
        uv_timer_start(&self->timer, on_timer, timeout_ms > 0 ? (uint64_t)timeout_ms : 1, 0);
    else
        uv_timer_stop(&self->timer);
}

static void report(job *work, const pqb_batch *batch)
{
    const char *table = pqb_batch_data(batch);
    int64_t rows = 0;

    if (pqb_status(batch) == PQB_OK && pqb_get_int(batch, 0, 0, 0, &rows) == PQB_OK) {
        printf("%s\t%" PRId64 "\n", table, rows);
        work->counted++;
    } else {
        fprintf(stderr, "%s: %s\n", table, pqb_error_message(batch));
    }
}

static void start_next_table(worker *self)
{
    job *work = self->job;

    while (work->next_table < PQntuples(work->tables) && pqb_is_clean(self->conn)) {
        const int row = work->next_table++;

        pqb_batch_clear(self->batch);
        pqb_batch_set_data(self->batch, PQgetvalue(work->tables, row, NAME_COLUMN));
        pqb_add(self->batch, PQgetvalue(work->tables, row, SQL_COLUMN));
        if (pqb_seal(self->conn, self->batch) != PQB_OK)
            report(work, self->batch);
    }
}

static void advance(worker *self)
{
    /* libpq may close a dead socket, and libuv must not be watching it then. */
    uv_poll_stop(&self->socket);
    pqb_process(self->conn);
    for (const pqb_batch *done; (done = pqb_next_done(self->conn));)
        report(self->job, done);
    start_next_table(self);
    watch(self);
}

static bool open_worker(worker *self, uv_loop_t *loop, job *work, const char *dsn)
{
    self->job = work;
    self->pg = connect_or_report(dsn);
    if (!self->pg)
        return false;
    self->conn = pqb_attach(self->pg);
    self->batch = pqb_batch_new(PQB_READ_ONLY | PQB_NO_PREPARE);
    if (!self->batch || uv_poll_init(loop, &self->socket, pqb_socket(self->conn)) != 0) {
        fputs("cannot watch the connection\n", stderr);
        return false;
    }
    uv_timer_init(loop, &self->timer);
    self->socket.data = self->timer.data = self;
    pqb_batch_set_deadline(self->batch, (int)work->deadline_ms);
    return true;
}

static void close_worker(worker *self)
{
    if (self->socket.data) {
        uv_close((uv_handle_t *)&self->socket, NULL);
        uv_close((uv_handle_t *)&self->timer, NULL);
    }
    pqb_batch_free(self->batch);
    pqb_detach(self->conn);
    PQfinish(self->pg);
}

/* Largest first, so that the connections finish together. */
static PGresult *list_tables(pqb_conn *conn)
{
    pqb_batch *batch = pqb_batch_new(0);
    PGresult *tables = NULL;

    pqb_add(batch, "SELECT oid::regclass, 'SELECT count(*) FROM ONLY ' || oid::regclass "
                   "FROM pg_class WHERE relkind = 'r' AND relpersistence <> 't' "
                   "AND relnamespace::regnamespace::text "
                   "NOT IN ('pg_catalog', 'information_schema') ORDER BY relpages DESC, oid");
    if (pqb_run(conn, batch) == PQB_OK)
        tables = pqb_take_result(batch, 0);
    else
        fprintf(stderr, "%s\n", pqb_error_message(batch));
    pqb_batch_free(batch);
    return tables;
}

static int count_tables(job *work, const char *dsn, size_t connections)
{
    worker workers[MAX_CONNECTIONS] = {0};
    uv_loop_t *loop = uv_default_loop();
    size_t opened = 0;
    int status = 2;

    while (opened < connections && open_worker(&workers[opened], loop, work, dsn))
        opened++;
    if (opened == connections)
        work->tables = list_tables(workers[0].conn);
    if (work->tables) {
        for (size_t i = 0; i < connections; i++)
            advance(&workers[i]);
        uv_run(loop, UV_RUN_DEFAULT);
        status = work->counted == PQntuples(work->tables) ? 0 : 1;
        if (status != 0)
            fprintf(stderr, "counted %d of %d tables\n", work->counted, PQntuples(work->tables));
    }
    for (size_t i = 0; i < connections; i++)
        close_worker(&workers[i]);
    uv_run(loop, UV_RUN_DEFAULT);
    uv_loop_close(loop);
    PQclear(work->tables);
    return status;
}

int main(int argc, char **argv)
{
    static const struct option options[] = {{"dsn", required_argument, NULL, 'd'},
                                            {"connections", required_argument, NULL, 'c'},
                                            {"deadline-ms", required_argument, NULL, 't'},
                                            {NULL, 0, NULL, 0}};
    job work = {.deadline_ms = 60000};
    const char *dsn = "";
    int64_t connections = 4;
    bool valid = true;

    for (int option; valid && (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 'd')
            dsn = optarg;
        else if (option == 'c')
            valid = parse_integer(optarg, 1, MAX_CONNECTIONS, &connections);
        else
            valid = option == 't' && parse_integer(optarg, 0, INT32_MAX, &work.deadline_ms);
    }
    if (!valid || optind != argc) {
        fprintf(stderr,
                "usage: uv_rowcount [--dsn CONNINFO] [--connections 1..%d] [--deadline-ms N]\n",
                MAX_CONNECTIONS);
        return 2;
    }
    return count_tables(&work, dsn, (size_t)connections);
}
