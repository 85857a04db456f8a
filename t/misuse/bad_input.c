/* Bad input gets a clear error before a byte is sent, and leaves the connection usable. */
#include "spy.h"
#include "support.h"

#include <limits.h>
#include <string.h>
#include <sys/mman.h>

/* The batch holds one good statement, and then an add to it failed with this code. */
static void check_remembered(test_session *s, int code, const char *cause)
{
    CHECK_INT(pqb_status(s->batch), code);
    CHECK_INT(pqb_add(s->batch, INSERT, pqb_int(2)), code);
    CHECK_INT(pqb_batch_size(s->batch), 1);
    spy_on(s->pg);
    for (int run = 0; run < 2; run++) {
        CHECK_RUN(s->conn, s->batch, code);
        CHECK_OUTCOMES(s->batch, "S");
        CHECK_INT(pqb_batch_outcome(s->batch), PQB_SKIPPED);
        CHECK(pqb_nothing_kept(s->batch));
        CHECK_CONTAINS(pqb_error_message(s->batch), cause);
        CHECK_STR(pqb_error_sqlstate(s->batch), "");
    }
    CHECK_INT(spy.sends, 0);
    check_usable(s->conn);
    CHECK(spy.sends > 0);
    CHECK_SEEN(KEYS_IN_T, "");
}

#define CHECK_REFUSED(s, add, code, cause)                                                         \
    do {                                                                                           \
        test_context("%s", #add);                                                                  \
        FILL((s).batch, "INSERT INTO t VALUES (1)");                                               \
        CHECK_INT(add, code);                                                                      \
        check_remembered(&(s), code, cause);                                                       \
    } while (0)

SCENARIO(bad_values)
{
    const pqb_value zeroes = {0};
    test_session s = open_with_table(0);
    CHECK_REFUSED(s, pqb_add(s.batch, NULL), PQB_E_USAGE, "NULL");
    CHECK_REFUSED(s, pqb_add(s.batch, INSERT, pqb_text(NULL)), PQB_E_USAGE, "NULL");
    CHECK_REFUSED(s, pqb_add(s.batch, INSERT, pqb_text_n(NULL, 1)), PQB_E_USAGE, "NULL");
    CHECK_REFUSED(s, pqb_add(s.batch, INSERT, pqb_bytes(NULL, 1)), PQB_E_USAGE, "NULL");
    CHECK_REFUSED(s, pqb_add(s.batch, INSERT, pqb_binary(0, NULL, 1)), PQB_E_USAGE, "NULL");
    CHECK_REFUSED(s, pqb_add(s.batch, INSERT, pqb_int_array(NULL, 1)), PQB_E_USAGE, "NULL");
    CHECK_REFUSED(s, pqb_add(s.batch, INSERT, pqb_text_array(NULL, 1)), PQB_E_USAGE, "NULL");
    CHECK_REFUSED(s, pqb_add(s.batch, INSERT, pqb_lend(pqb_text(NULL))), PQB_E_USAGE, "NULL");
    CHECK_REFUSED(s, pqb_add(s.batch, INSERT, pqb_text_n("a\0b", 3)), PQB_E_USAGE, "zero byte");
    CHECK_REFUSED(s, pqb_add(s.batch, INSERT, pqb_lend(pqb_text_n("a", 2))), PQB_E_USAGE, "zero");
    CHECK_REFUSED(s, pqb_add(s.batch, INSERT, pqb_int(1), zeroes), PQB_E_USAGE, "$2");
    CHECK_REFUSED(s, pqb_add(s.batch, INSERT, pqb_lend(zeroes)), PQB_E_USAGE, "$1");
    CHECK_REFUSED(s, pqb_add(s.batch, INSERT, pqb_typed(INT4_OID, zeroes)), PQB_E_USAGE, "$1");
    CHECK_REFUSED(s, pqb_add_values(s.batch, INSERT, 1, NULL), PQB_E_USAGE, "NULL");

    FILL(s.batch, "INSERT INTO t VALUES (3)");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_STR(pqb_error_message(s.batch), "");
    CHECK_SEEN(KEYS_IN_T, "3");
    test_close(&s);
}

SCENARIO(bad_arguments_of_pqexecparams)
{
    const char *const value = "1";
    const int binary = 1, unknown = 2, negative = -1;
    test_session s = open_with_table(0);
    pqb_batch *b = s.batch;
    CHECK_REFUSED(s, pqb_add_params(b, NULL, 0, NULL, NULL, NULL, NULL, 0), PQB_E_USAGE, "NULL");
    CHECK_REFUSED(s, pqb_add_params(b, INSERT, -1, NULL, &value, NULL, NULL, 0), PQB_E_USAGE, "");
    CHECK_REFUSED(s, pqb_add_params(b, INSERT, 1, NULL, &value, NULL, &binary, 0), PQB_E_USAGE,
                  "length");
    CHECK_REFUSED(s, pqb_add_params(b, INSERT, 1, NULL, &value, &negative, &binary, 0), PQB_E_USAGE,
                  "length");
    CHECK_REFUSED(s, pqb_add_params(b, INSERT, 1, NULL, &value, &binary, &unknown, 0), PQB_E_USAGE,
                  "format");
    CHECK_REFUSED(s, pqb_add_params(b, INSERT, 1, NULL, &value, NULL, NULL, 2), PQB_E_USAGE,
                  "format");
    test_close(&s);
}

SCENARIO(too_many_values)
{
    enum { TOO_MANY = 65536 };
    pqb_value *values = test_alloc(TOO_MANY * sizeof *values);
    const char *const *nulls = test_alloc(TOO_MANY * sizeof *nulls);
    for (size_t i = 0; i < TOO_MANY; i++)
        values[i] = pqb_int(1);
    test_session s = open_with_table(0);
    CHECK_REFUSED(s, pqb_add_values(s.batch, INSERT, TOO_MANY, values), PQB_E_LIMIT, "535");
    CHECK_REFUSED(s, pqb_add_values(s.batch, INSERT, SIZE_MAX, values), PQB_E_LIMIT, "535");
    CHECK_REFUSED(s, pqb_add_params(s.batch, INSERT, TOO_MANY, NULL, nulls, NULL, NULL, 0),
                  PQB_E_LIMIT, "535");
    test_close(&s);
}

/* The memory cannot be read, so the sizes alone must decide. */
SCENARIO(over_a_gigabyte)
{
    const size_t gigabyte = 1024 * MEGABYTE;
    void *huge = mmap(NULL, gigabyte, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(huge != MAP_FAILED);
    const pqb_value half = pqb_lend(pqb_bytes(huge, gigabyte / 2));
    const pqb_value endless = pqb_lend(pqb_bytes(huge, SIZE_MAX));
    test_session s = open_with_table(0);
    CHECK_REFUSED(s, pqb_add(s.batch, INSERT, pqb_bytes(huge, gigabyte)), PQB_E_LIMIT, "1 GB");
    CHECK_REFUSED(s, pqb_add(s.batch, INSERT, half, half), PQB_E_LIMIT, "1 GB");
    CHECK_REFUSED(s, pqb_add(s.batch, INSERT, pqb_int(10), endless), PQB_E_LIMIT, "1 GB");
    CHECK_REFUSED(s, pqb_add(s.batch, INSERT, pqb_text_n(huge, SIZE_MAX)), PQB_E_LIMIT, "1 GB");
    CHECK_REFUSED(s, pqb_add(s.batch, INSERT, pqb_int_array(huge, SIZE_MAX / 8 + 2)), PQB_E_LIMIT,
                  "1 GB");
    CHECK_REFUSED(s, pqb_add(s.batch, INSERT, pqb_text_array(huge, SIZE_MAX)), PQB_E_LIMIT, "1 GB");
    test_close(&s);
}

SCENARIO(copy_as_a_plain_statement)
{
    static const char *const copies[] = {"/* c */ COPY t FROM STDIN",
                                         "copy t to stdout",
                                         "-- c\n\tCoPy t(a)FROM stdin",
                                         "COPY (SELECT 'to' FROM t) TO STDOUT",
                                         ";COPY t FROM STDIN;",
                                         "COPY t FROM STDOUT",
                                         "/* /* */ */COPY BINARY \"t\" TO STDIN"};
    test_session s = open_with_table(0);
    for (size_t i = 0; i < COUNT_OF(copies); i++)
        CHECK_REFUSED(s, pqb_add(s.batch, copies[i]), PQB_E_USAGE, "COPY");

    FILL(s.batch, "SELECT 'COPY t FROM STDIN'", "/* COPY t FROM STDIN */ SELECT 1 AS copy",
         "COPY (SELECT 1 AS stdout) TO '/dev/null'");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_INT(pqb_affected(s.batch, 2), 1);
    test_close(&s);
}

SCENARIO(bad_flags)
{
    static const unsigned flags[] = {1U << 20, UINT_MAX, PQB_SERIALIZABLE | PQB_READ_COMMITTED,
                                     PQB_INDEPENDENT | PQB_SETTLE, PQB_ONE_TRANSACTION};
    test_session s = test_open(0);
    spy_on(s.pg);
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        test_context("flags %u", flags[i]);
        pqb_batch *batch = pqb_batch_new(flags[i]);
        CHECK(batch != NULL);
        CHECK_INT(pqb_add(batch, "SELECT 1"), PQB_E_USAGE);
        pqb_batch_clear(batch);
        CHECK_RUN(s.conn, batch, PQB_E_USAGE);
        CHECK(pqb_error_message(batch)[0] != '\0');
        CHECK_INT(pqb_add(batch, "SELECT 1"), PQB_E_USAGE);
        pqb_batch_free(batch);
    }
    CHECK_INT(spy.sends, 0);
    check_usable(s.conn);
    test_close(&s);
}

static void check_seal_fails(test_session *s, int code)
{
    FILL(s->batch, "INSERT INTO t VALUES (1)", "SELECT 1");
    spy_on(s->pg);
    CHECK_INT(pqb_seal(s->conn, s->batch), code);
    CHECK_INT(pqb_status(s->batch), code);
    CHECK_OUTCOMES(s->batch, "SS");
    CHECK(pqb_nothing_kept(s->batch));
    CHECK(pqb_error_message(s->batch)[0] != '\0');
    CHECK_INT(pqb_in_flight(s->conn), 0);
    CHECK(pqb_next_done(s->conn) == NULL);
    CHECK_INT(spy.sends, 0);
}

static void check_own_result(PGconn *pg, ExecStatusType status)
{
    PGresult *result = PQgetResult(pg);
    CHECK_INT(PQresultStatus(result), status);
    PQclear(result);
    CHECK(PQgetResult(pg) == NULL);
}

SCENARIO(a_busy_connection)
{
    test_session s = open_with_table(0);
    CHECK(PQsendQuery(s.pg, "SELECT 1"));
    check_seal_fails(&s, PQB_E_USAGE);
    CHECK(!pqb_is_clean(s.conn));
    check_own_result(s.pg, PGRES_TUPLES_OK);
    check_usable(s.conn);

    PQclear(PQexec(s.pg, "COPY t FROM STDIN"));
    check_seal_fails(&s, PQB_E_USAGE);
    CHECK_INT(PQputCopyEnd(s.pg, NULL), 1);
    check_own_result(s.pg, PGRES_COMMAND_OK);
    check_usable(s.conn);
    test_close(&s);
}

/* Our Sync would commit work that the caller has not synced. */
SCENARIO(the_callers_own_pipeline)
{
    test_session s = open_with_table(0);
    CHECK(PQenterPipelineMode(s.pg));
    CHECK(PQsendQueryParams(s.pg, "INSERT INTO t VALUES (5)", 0, NULL, NULL, NULL, NULL, 0));
    check_seal_fails(&s, PQB_E_USAGE);
    CHECK(PQpipelineSync(s.pg));
    check_own_result(s.pg, PGRES_COMMAND_OK);
    PQclear(PQgetResult(s.pg));
    CHECK(PQexitPipelineMode(s.pg));
    check_usable(s.conn);
    CHECK_SEEN(KEYS_IN_T, "5");
    test_close(&s);
}

SCENARIO(a_dead_connection)
{
    test_session s = open_with_table(0);
    PQclear(PQexec(s.pg, "SELECT pg_terminate_backend(pg_backend_pid())"));
    CHECK_INT(PQstatus(s.pg), CONNECTION_BAD);
    check_seal_fails(&s, PQB_E_CONNECTION);
    CHECK(!pqb_is_clean(s.conn));
    PQreset(s.pg);
    check_usable(s.conn);
    test_close(&s);
}

SCENARIO(a_connection_that_was_never_made)
{
    test_session s = {PQconnectdb(test_format("%s dbname=absent", test_dsn(NULL))), NULL, NULL};
    s.conn = pqb_attach(s.pg);
    s.batch = pqb_batch_new(0);
    check_seal_fails(&s, PQB_E_CONNECTION);
    CHECK_CONTAINS(pqb_error_message(s.batch), "\"absent\" does not exist");
    CHECK_INT(pqb_events(s.conn), 0);
    test_close(&s);
}

SCENARIO(a_second_handle)
{
    test_session s = open_with_table(0);
    test_session second = {s.pg, pqb_attach(s.pg), s.batch};
    check_seal_fails(&second, PQB_E_USAGE);
    CHECK(pqb_conn_error_message(second.conn)[0] != '\0');
    pqb_detach(second.conn);
    check_usable(s.conn);
    test_close(&s);
}

SCENARIO(a_change_to_a_batch_in_flight)
{
    test_session s = open_with_table(0), other = test_open(0);
    close_gate();
    FILL(s.batch, WAIT_AT_GATE, "INSERT INTO t VALUES (1)");
    CHECK_OK(pqb_seal(s.conn, s.batch));
    spy_on(s.pg);
    CHECK_INT(pqb_add(s.batch, INSERT, pqb_int(2)), PQB_E_USAGE);
    CHECK_INT(pqb_add(s.batch, NULL), PQB_E_USAGE);
    CHECK_INT(pqb_seal(s.conn, s.batch), PQB_E_USAGE);
    CHECK_INT(pqb_run(s.conn, s.batch), PQB_E_USAGE);
    CHECK_INT(pqb_seal(other.conn, s.batch), PQB_E_USAGE);
    CHECK_INT(pqb_seal(NULL, s.batch), PQB_E_USAGE);
    CHECK_INT(pqb_wait(other.conn, s.batch), PQB_E_USAGE);
    CHECK_INT(spy.sends, 0);
    CHECK_INT(pqb_status(s.batch), PQB_E_PENDING);
    CHECK_OUTCOMES(s.batch, "PP");

    open_gate();
    CHECK_OK(pqb_wait(s.conn, s.batch));
    CHECK_OUTCOMES(s.batch, "CC");
    CHECK_STR(pqb_error_message(s.batch), "");
    CHECK_SEEN(KEYS_IN_T, "1");
    test_close(&other);
    test_close(&s);
}

SCENARIO(bad_options)
{
    static const struct {
        pqb_option option;
        int64_t initial, bad;
    } cases[] = {{PQB_OPT_SEND_BUFFER_MIN, 32768, -1},
                 {PQB_OPT_SEND_BUFFER_MIN, 32768, INT64_MAX},
                 {PQB_OPT_CACHE_SIZE, 256, -1},
                 {PQB_OPT_CANCEL_GRACE_MS, 5000, -1},
                 {PQB_OPT_POOLER, 0, 3},
                 {PQB_OPT_MERGE_CHUNK, 1000, 1},
                 {PQB_OPT_MERGE_LEAST, 16, 1},
                 {PQB_OPT_MERGE_ALLOWANCE_MS, 600000, 0},
                 {PQB_OPT_MERGE_SEQUENCES, 1, 2},
                 {(pqb_option)0, -1, 1},
                 {(pqb_option)99, -1, 1}};
    test_session s = test_open(0);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        test_context("option %d", cases[i].option);
        CHECK_INT(pqb_set_option(s.conn, cases[i].option, cases[i].bad), PQB_E_USAGE);
        CHECK_INT(pqb_option_value(s.conn, cases[i].option), cases[i].initial);
    }
    CHECK_INT(pqb_counter(s.conn, (pqb_counter_id)0), -1);
    CHECK_INT(pqb_counter(s.conn, (pqb_counter_id)99), -1);
    test_close(&s);
}
