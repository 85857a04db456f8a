/*
 * Writes each line of standard input to the table "journal" exactly once, across
 * lost connections and server restarts. The table needs no unique key for that.
 *
 *     exactly_once "dbname=test" < FILE
 */
#include <pqbatch.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { LINES_PER_BATCH = 100, MAX_TRIES = 300, PAUSE_MS = 200, WAIT_MS = 10000 };

typedef struct {
    PGconn *pg;
    pqb_conn *conn;
    char run[40]; /* tells this run's rows from those of others */
    int64_t lines;
    int tries; /* since the last progress */
} journal;

static _Noreturn void die(const char *why)
{
    fprintf(stderr, "exactly_once: %s\n", why);
    exit(EXIT_FAILURE);
}

static void reconnect(journal *j)
{
    do {
        if (++j->tries > MAX_TRIES)
            die("the server stays out of reach");
        nanosleep(&(struct timespec){.tv_nsec = PAUSE_MS * 1000000L}, NULL);
        PQreset(j->pg);
    } while (PQstatus(j->pg) != CONNECTION_OK);
}

/* For work that is safe to repeat. */
static void run_until_done(journal *j, pqb_batch *batch)
{
    while (pqb_run(j->conn, batch) == PQB_E_CONNECTION)
        reconnect(j);
    if (pqb_status(batch) != PQB_OK)
        die(pqb_error_message(batch));
}

static void start_run(journal *j)
{
    pqb_batch *batch = pqb_batch_new(0);
    const char *run = "";

    pqb_add(batch, "SELECT gen_random_uuid()");
    pqb_add(batch, "SET client_min_messages = warning");
    pqb_add(batch, "CREATE TABLE IF NOT EXISTS journal (run uuid, number bigint, line text)");
    run_until_done(j, batch);
    pqb_get_text(batch, 0, 0, 0, &run, NULL);
    snprintf(j->run, sizeof j->run, "%s", run);
    pqb_batch_free(batch);
}

static bool has_last_line(journal *j)
{
    pqb_batch *batch = pqb_batch_new(0);

    pqb_add(batch, "SELECT FROM journal WHERE run = $1 AND number = $2", pqb_text(j->run),
            pqb_int(j->lines));
    run_until_done(j, batch);
    const bool found = pqb_row_count(batch, 0) > 0;
    pqb_batch_free(batch);
    return found;
}

/*
 * Looking in the table at once would be wrong: the old backend may still commit.
 * pqb_settle waits for that. Only after a crash or a failover can it fail to
 * tell, and then the old backend is gone, so the table has the answer.
 */
static bool was_committed(journal *j, pqb_batch *batch)
{
    int status;

    while ((status = pqb_settle(j->conn, batch, WAIT_MS)) != PQB_OK) {
        if (status != PQB_E_CONNECTION && status != PQB_E_DEADLINE)
            die(pqb_strerror(status));
        reconnect(j);
    }

    const pqb_outcome outcome = pqb_batch_outcome(batch);
    fprintf(stderr, "lost commit: %s\n", pqb_outcome_name(outcome));
    return outcome == PQB_UNKNOWN ? has_last_line(j) : outcome == PQB_COMMITTED;
}

static void write_once(journal *j, pqb_batch *batch)
{
    for (j->tries = 0; pqb_run(j->conn, batch) != PQB_OK;) {
        if (pqb_is_clean(j->conn))
            die(pqb_error_message(batch));
        reconnect(j);
        if (pqb_batch_outcome(batch) == PQB_COMMITTED ||
            (pqb_batch_outcome(batch) == PQB_UNKNOWN && was_committed(j, batch)))
            break;
    }
    pqb_batch_clear(batch);
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: exactly_once CONNINFO < FILE\n");
        return 2;
    }

    journal j = {.pg = PQconnectdb(argv[1])};
    if (PQstatus(j.pg) != CONNECTION_OK)
        die(PQerrorMessage(j.pg));
    j.conn = pqb_attach(j.pg);
    start_run(&j);

    pqb_batch *batch = pqb_batch_new(PQB_SETTLE | PQB_MERGE);
    char *line = NULL;
    size_t capacity = 0;
    ssize_t length;

    while ((length = getline(&line, &capacity, stdin)) > 0) {
        length -= line[length - 1] == '\n';
        pqb_add(batch, "INSERT INTO journal VALUES ($1, $2, $3)", pqb_text(j.run),
                pqb_int(++j.lines), pqb_text_n(line, (size_t)length));
        if (j.lines % LINES_PER_BATCH == 0)
            write_once(&j, batch);
    }
    if (j.lines % LINES_PER_BATCH != 0)
        write_once(&j, batch);
    if (ferror(stdin))
        die("cannot read standard input");
    printf("wrote %" PRId64 " lines\n", j.lines);

    free(line);
    pqb_batch_free(batch);
    pqb_detach(j.conn);
    PQfinish(j.pg);
    return EXIT_SUCCESS;
}
