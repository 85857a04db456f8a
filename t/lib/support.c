#include "support.h"
#include "system.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

test_session open_with_table(unsigned flags)
{
    observe("CREATE TABLE t (a int PRIMARY KEY)");
    return test_open(flags);
}

void fill(pqb_batch *batch, const char *const *statements)
{
    pqb_batch_clear(batch);
    for (; *statements; statements++)
        CHECK_OK(pqb_add(batch, *statements));
}

void add_inserts(pqb_batch *batch, int first, int last)
{
    for (int key = first; key <= last; key++)
        CHECK_OK(pqb_add(batch, INSERT, pqb_int(key)));
}

const char *first_value(pqb_batch *batch, size_t i)
{
    const PGresult *result = pqb_result(batch, i);
    CHECK_INT(PQresultStatus(result), PGRES_TUPLES_OK);
    CHECK(PQntuples(result) > 0);
    return PQgetisnull(result, 0, 0) ? "NULL" : PQgetvalue(result, 0, 0);
}

void check_usable(pqb_conn *conn)
{
    CHECK_INT(pqb_in_flight(conn), 0);
    pqb_batch *batch = pqb_batch_new(0);
    pqb_add(batch, "SELECT 'still ' || $1", pqb_text("usable"));
    CHECK_RUN(conn, batch, PQB_OK);
    CHECK_OUTCOMES(batch, "C");
    CHECK_STR(first_value(batch, 0), "still usable");
    pqb_batch_free(batch);
}

char *repeated(char letter, size_t length)
{
    return memset(test_alloc(length + 1), letter, length);
}

void turn_loop(pqb_conn *conn)
{
    struct pollfd watch = {.fd = pqb_socket(conn), .events = pqb_events(conn)};
    CHECK(poll(&watch, 1, pqb_timeout_ms(conn)) >= 0);
    CHECK_OK(pqb_process(conn));
}

static void append_notice(void *data, const PGresult *notice)
{
    const char **text = data;
    *text = test_format("%s%s\n", *text, PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY));
}

void collect_notices(PGconn *pg, const char **text)
{
    *text = "";
    PQsetNoticeReceiver(pg, append_notice, text);
}

test_session open_with_ids(unsigned flags)
{
    observe("CREATE TABLE t (id int PRIMARY KEY CHECK (id >= 0))");
    return test_open(flags);
}

test_session open_with_deferred_key(unsigned flags)
{
    observe("CREATE TABLE t (id int UNIQUE DEFERRABLE INITIALLY DEFERRED CHECK (id >= 0))");
    return test_open(flags);
}

void add_id(pqb_batch *batch, int64_t id)
{
    CHECK_OK(pqb_add(batch, INSERT_ID, pqb_int(id)));
}

pqb_batch *new_insert(unsigned flags, int64_t id)
{
    pqb_batch *batch = pqb_batch_new(flags);
    add_id(batch, id);
    return batch;
}

const char *sqlstate_of(pqb_batch *batch, size_t i)
{
    const char *sqlstate = PQresultErrorField(pqb_result(batch, i), PG_DIAG_SQLSTATE);
    return sqlstate ? sqlstate : "";
}

int64_t round_trips(const pqb_conn *conn)
{
    return pqb_counter(conn, PQB_COUNT_WAITS);
}

void check_reusable(const test_session *session)
{
    pqb_batch *batch = pqb_batch_new(0);
    int64_t answer = 0;

    CHECK_STR(pqb_conn_error_message(session->conn), "");
    pqb_add(batch, "SELECT 42");
    CHECK_RUN(session->conn, batch, PQB_OK);
    CHECK_OK(pqb_get_int(batch, 0, 0, 0, &answer));
    CHECK_INT(answer, 42);
    CHECK(pqb_is_clean(session->conn));
    CHECK_STR(test_query(session->pg, "SELECT 43"), "43");
    pqb_batch_free(batch);
}

void check_refused(const test_session *session, pqb_batch *batch)
{
    const PGTransactionStatusType before = PQtransactionStatus(session->pg);
    test_text traffic;

    PQtrace(session->pg, test_text_open(&traffic));
    CHECK_RUN(session->conn, batch, PQB_E_USAGE);
    PQuntrace(session->pg);
    CHECK_STR(test_text_close(&traffic), "");
    free(traffic.bytes);

    CHECK(*pqb_error_message(batch) != '\0');
    CHECK_INT(strspn(test_outcomes(batch), "S"), pqb_batch_size(batch));
    CHECK(pqb_nothing_kept(batch));
    CHECK_INT(PQtransactionStatus(session->pg), before);
}

void close_gate(void)
{
    observe("SELECT pg_advisory_lock(1)");
}

void open_gate(void)
{
    CHECK_SEEN("SELECT pg_advisory_unlock(1)", "t");
}

void run_until_blocked(const test_session *session)
{
    /* A merged statement that gives way waits for a moment too. */
    while (
        !*observe("SELECT 1 FROM pg_locks WHERE waitstart < clock_timestamp() - interval '10 ms'"))
        turn(session->conn, 2);
}

void turn(pqb_conn *conn, int limit_ms)
{
    struct pollfd watched = {pqb_socket(conn), pqb_events(conn), 0};
    int timeout_ms = pqb_timeout_ms(conn);

    if (limit_ms >= 0 && (timeout_ms < 0 || timeout_ms > limit_ms))
        timeout_ms = limit_ms;
    CHECK(timeout_ms >= 0 || watched.events != 0);
    CHECK(poll(&watched, 1, timeout_ms) >= 0 || errno == EINTR);
    pqb_process(conn);
}

void turn_for(pqb_conn *conn, int milliseconds)
{
    for (const int64_t end = test_now_ms() + milliseconds; test_now_ms() < end;)
        turn(conn, 5);
}

pqb_batch *await_done(pqb_conn *conn)
{
    pqb_batch *done = NULL;

    while (!(done = pqb_next_done(conn)))
        turn(conn, -1);
    return done;
}

const char *text_of_size(size_t size)
{
    return memset(test_alloc(size + 1), 'x', size);
}

int postmaster_pid(void)
{
    return (int)strtol(observe("SELECT pg_read_file('postmaster.pid')"), NULL, 10);
}

/* The server sends the signal, since the scenario may be a Windows program. */
static const char *signalling(const char *name, int pid)
{
    CHECK(pid > 1);
    return test_format("COPY (SELECT WHERE false) TO PROGRAM 'kill -%s %d'", name, pid);
}

/* A backend does the waking, once the observer's lock is gone: so a death leaves none stopped. */
PGconn *freeze(int pid)
{
    PGconn *const waker = test_connect_to(test_dsn("unix"));

    observe("SELECT pg_advisory_lock(2, 2)");
    CHECK(
        PQsendQuery(waker, test_format("DO $$BEGIN PERFORM pg_advisory_xact_lock(2, 2); %s; END$$",
                                       signalling("CONT", pid))));
    observe(signalling("STOP", pid));
    return waker;
}

void thaw(PGconn *frozen)
{
    CHECK_SEEN("SELECT pg_advisory_unlock(2, 2)", "t");
    PGresult *const result = PQgetResult(frozen);
    CHECK_INT(PQresultStatus(result), PGRES_COMMAND_OK);
    PQclear(result);
    PQfinish(frozen);
}
