/*
 * A small service: it answers one request for each line of standard input.
 *
 *   open NAME CENTS [NAME CENTS]...     independent statements
 *   transfer FROM TO CENTS              row counts as conditions, serializable, retried
 *   pay FROM TO CENTS [TO CENTS]...     chained batches: in order, until one fails
 *   close NAME HEIR                     a transaction of its own making, rolled back on failure
 *   audit                               one read-only snapshot
 *
 * Every request has a deadline, Ctrl-C cancels the one at hand and quits, and
 * slow statements are logged. The exit status is 1 if any request was refused.
 */
#include "common.h"

#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_WORDS = 64, MAX_TRIES = 20, BACKOFF_MS = 2, NS_PER_MS = 1000000 };

typedef struct {
    int64_t threshold_ms;
    int64_t since_ns; /* when the statement now running began, as far as the client can tell */
    size_t open_batches;
} slow_log;

typedef struct {
    PGconn *pg;
    pqb_conn *conn;
    int64_t deadline_ms;
    slow_log slow;
} service;

static pqb_conn *volatile conn_to_cancel;
static volatile sig_atomic_t interrupted;

static void on_interrupt(int signal_number)
{
    (void)signal_number;
    interrupted = 1;
    pqb_cancel(conn_to_cancel);
}

/*
 * The server holds small replies back until the batch ends, so a batch's time
 * lands on the first statement of each group of replies. The log therefore says
 * "at or after". It shows SQL only: values stay out of logs.
 */
static void log_if_slow(void *data, pqb_trace_event event, const pqb_batch *batch, size_t i,
                        int64_t time_ns)
{
    slow_log *log = data;
    const int64_t waited_ms = (time_ns - log->since_ns) / NS_PER_MS;

    switch (event) {
    case PQB_TRACE_SEALED:
        if (log->open_batches++ == 0)
            log->since_ns = time_ns;
        break;
    case PQB_TRACE_SENT:
        break;
    case PQB_TRACE_RESULT:
        if (waited_ms >= log->threshold_ms)
            fprintf(stderr, "slow: %" PRId64 " ms at or after: %s\n", waited_ms, pqb_sql(batch, i));
        log->since_ns = time_ns;
        break;
    case PQB_TRACE_FINISHED:
        log->open_batches--;
        break;
    }
}

static pqb_batch *new_request(const service *bank, unsigned flags)
{
    pqb_batch *batch = pqb_batch_new(flags);

    pqb_batch_set_deadline(batch, (int)bank->deadline_ms);
    return batch;
}

enum { DEBIT, CREDIT };

static void add_transfer(pqb_batch *batch, const char *from, const char *to, const char *cents)
{
    pqb_add(batch, "UPDATE account SET cents = cents - $2 WHERE name = $1 AND cents >= $2",
            pqb_text(from), pqb_text(cents));
    pqb_expect(batch, 1, 1);
    pqb_add(batch, "UPDATE account SET cents = cents + $2 WHERE name = $1", pqb_text(to),
            pqb_text(cents));
    pqb_expect(batch, 1, 1);
    pqb_add(batch, "INSERT INTO ledger (payer, payee, cents) VALUES ($1, $2, $3)", pqb_text(from),
            pqb_text(to), pqb_text(cents));
}

/* Prints the answer to one batch, and returns whether it succeeded. */
static bool answer(const pqb_batch *batch, const char *subject)
{
    if (pqb_status(batch) == PQB_OK)
        printf("ok %s\n", subject);
    else if (pqb_batch_outcome(batch) == PQB_UNKNOWN)
        printf("unknown %s: check the ledger before asking again\n", subject);
    else if (pqb_status(batch) == PQB_E_STATEMENT && *pqb_error_sqlstate(batch) != '\0')
        printf("refused %s: %s\n", subject,
               pqb_statement_error_message(batch, pqb_error_index(batch)));
    else if (pqb_status(batch) == PQB_E_STATEMENT)
        printf("refused %s: %s\n", subject,
               pqb_error_index(batch) == DEBIT ? "no such payer, or too little money"
                                               : "no such account");
    else
        printf("refused %s: %s\n", subject, pqb_strerror(pqb_status(batch)));
    return pqb_status(batch) == PQB_OK;
}

static bool open_accounts(const service *bank, char *const *pairs, size_t count)
{
    pqb_batch *batch = new_request(bank, PQB_INDEPENDENT);

    for (size_t i = 0; i < count; i++)
        pqb_add(batch, "INSERT INTO account VALUES ($1, $2)", pqb_text(pairs[2 * i]),
                pqb_text(pairs[2 * i + 1]));
    const bool ok = pqb_run(bank->conn, batch) == PQB_OK;

    for (size_t i = 0; i < count; i++) {
        const pqb_outcome outcome = pqb_outcome_of(batch, i);

        if (outcome == PQB_COMMITTED)
            printf("ok %s\n", pairs[2 * i]);
        else if (outcome == PQB_FAILED)
            printf("refused %s: %s\n", pairs[2 * i], pqb_statement_error_message(batch, i));
        else
            printf("%s %s\n", pqb_outcome_name(outcome), pairs[2 * i]);
    }
    pqb_batch_free(batch);
    return ok;
}

static bool transfer(const service *bank, const char *from, const char *to, const char *cents)
{
    pqb_batch *batch = new_request(bank, PQB_SERIALIZABLE);

    add_transfer(batch, from, to, cents);
    pqb_run_retrying(bank->conn, batch, MAX_TRIES, BACKOFF_MS, NULL);
    const bool ok = answer(batch, to);
    pqb_batch_free(batch);
    return ok;
}

/* Each payment commits by itself, but none may jump the queue past one that failed. */
static bool pay_in_order(const service *bank, const char *from, char *const *pairs, size_t count)
{
    pqb_batch *payments[MAX_WORDS / 2];
    bool ok = true;

    for (size_t i = 0; i < count; i++) {
        payments[i] = new_request(bank, i > 0 ? PQB_CHAINED : 0);
        add_transfer(payments[i], from, pairs[2 * i], pairs[2 * i + 1]);
        pqb_seal(bank->conn, payments[i]);
    }
    for (size_t i = 0; i < count; i++) {
        pqb_wait(bank->conn, payments[i]);
        ok = answer(payments[i], pairs[2 * i]) && ok;
        pqb_batch_free(payments[i]);
    }
    return ok;
}

/* After a failure the COMMIT is skipped; the flag keeps the failed transaction out of the pool. */
static bool close_account(const service *bank, const char *name, const char *heir)
{
    pqb_batch *batch = new_request(bank, PQB_AUTO_ROLLBACK);

    pqb_add(batch, "BEGIN");
    pqb_add(batch,
            "WITH closed AS (DELETE FROM account WHERE name = $1 RETURNING cents) "
            "UPDATE account SET cents = account.cents + closed.cents FROM closed "
            "WHERE name = $2 AND name <> $1",
            pqb_text(name), pqb_text(heir));
    pqb_expect(batch, 1, 1);
    pqb_add(batch, "COMMIT");
    pqb_run(bank->conn, batch);
    const bool ok = answer(batch, name);
    pqb_batch_free(batch);
    return ok;
}

static bool audit(const service *bank)
{
    pqb_batch *batch = new_request(bank, PQB_READ_ONLY | PQB_REPEATABLE_READ);
    int64_t cents = 0;
    int64_t transfers = 0;

    pqb_add(batch, "SELECT coalesce(sum(cents), 0)::bigint FROM account");
    pqb_add(batch, "SELECT count(*) FROM ledger");
    const bool ok = pqb_run(bank->conn, batch) == PQB_OK &&
                    pqb_get_int(batch, 0, 0, 0, &cents) == PQB_OK &&
                    pqb_get_int(batch, 1, 0, 0, &transfers) == PQB_OK;
    if (ok)
        printf("ok %" PRId64 " cents, %" PRId64 " transfers\n", cents, transfers);
    else
        answer(batch, "audit");
    pqb_batch_free(batch);
    return ok;
}

static bool serve(const service *bank, char *line)
{
    static const char spaces[] = " \t\r\n";
    char *words[MAX_WORDS];
    char *rest = NULL;
    size_t count = 0;

    for (char *word = strtok_r(line, spaces, &rest); word; word = strtok_r(NULL, spaces, &rest)) {
        if (count == MAX_WORDS) {
            printf("refused: a request has at most %d words\n", MAX_WORDS);
            return false;
        }
        words[count++] = word;
    }
    if (count == 0)
        return true;
    if (strcmp(words[0], "open") == 0 && count >= 3 && count % 2 == 1)
        return open_accounts(bank, words + 1, count / 2);
    if (strcmp(words[0], "transfer") == 0 && count == 4)
        return transfer(bank, words[1], words[2], words[3]);
    if (strcmp(words[0], "pay") == 0 && count >= 4 && count % 2 == 0)
        return pay_in_order(bank, words[1], words + 2, count / 2 - 1);
    if (strcmp(words[0], "close") == 0 && count == 3)
        return close_account(bank, words[1], words[2]);
    if (strcmp(words[0], "audit") == 0 && count == 1)
        return audit(bank);
    puts("refused: expected open NAME CENTS..., transfer FROM TO CENTS, pay FROM TO CENTS..., "
         "close NAME HEIR or audit");
    return false;
}

static bool create_tables(const service *bank)
{
    pqb_batch *batch = pqb_batch_new(0);

    pqb_add(batch, "SET client_min_messages = warning");
    pqb_add(batch, "CREATE TABLE IF NOT EXISTS account "
                   "(name text PRIMARY KEY, cents bigint NOT NULL CHECK (cents >= 0))");
    pqb_add(batch, "CREATE TABLE IF NOT EXISTS ledger (id bigserial PRIMARY KEY, "
                   "payer text, payee text, cents bigint NOT NULL CHECK (cents > 0))");
    const bool ok = pqb_run(bank->conn, batch) == PQB_OK;
    if (!ok)
        fprintf(stderr, "%s\n", pqb_error_message(batch));
    pqb_batch_free(batch);
    return ok;
}

static bool serve_all(service *bank)
{
    /* Without SA_RESTART, so that the signal also ends a wait for input. */
    const struct sigaction action = {.sa_handler = on_interrupt};
    char *line = NULL;
    size_t capacity = 0;
    bool ok = true;

    conn_to_cancel = bank->conn;
    sigaction(SIGINT, &action, NULL);
    pqb_on_trace(bank->conn, log_if_slow, &bank->slow);
    while (!interrupted && getline(&line, &capacity, stdin) >= 0) {
        ok = serve(bank, line) && ok;
        fflush(stdout);
        /* What a pool does before it lends the connection to the next request. */
        if (!pqb_is_clean(bank->conn)) {
            fputs("reconnecting\n", stderr);
            PQreset(bank->pg);
        }
    }
    signal(SIGINT, SIG_DFL);
    free(line);
    return ok;
}

int main(int argc, char **argv)
{
    static const struct option options[] = {{"dsn", required_argument, NULL, 'd'},
                                            {"deadline-ms", required_argument, NULL, 't'},
                                            {"slow-ms", required_argument, NULL, 's'},
                                            {NULL, 0, NULL, 0}};
    service bank = {.deadline_ms = 5000, .slow.threshold_ms = 100};
    const char *dsn = "";
    bool valid = true;

    for (int option; valid && (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 'd')
            dsn = optarg;
        else if (option == 't')
            valid = parse_integer(optarg, 0, INT32_MAX, &bank.deadline_ms);
        else
            valid = option == 's' && parse_integer(optarg, 0, INT32_MAX, &bank.slow.threshold_ms);
    }
    if (!valid || optind != argc) {
        fputs("usage: bank [--dsn CONNINFO] [--deadline-ms N] [--slow-ms N] < REQUESTS\n", stderr);
        return 2;
    }
    bank.pg = connect_or_report(dsn);
    if (!bank.pg)
        return 2;
    bank.conn = pqb_attach(bank.pg);

    int status = 2;
    if (create_tables(&bank))
        status = serve_all(&bank) ? 0 : 1;
    pqb_detach(bank.conn);
    PQfinish(bank.pg);
    return status;
}
