#include "core.h"

#include <poll.h>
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

void close_gate(void)
{
    observe("SELECT pg_advisory_lock(1)");
}

void open_gate(void)
{
    CHECK_SEEN("SELECT pg_advisory_unlock(1)", "t");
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
