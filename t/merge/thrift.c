#include "thrift.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

thrift thrift_open(unsigned flags)
{
    thrift t = {.session = test_open(PQB_MERGE | flags)};

    test_warm_up(&t.session);
    CHECK_OK(pqb_set_option(t.session.conn, PQB_OPT_MERGE_LEAST, 0));
    return t;
}

void thrift_close(thrift *t)
{
    test_close(&t->session);
}

void thrift_add(thrift *t, const char *sql, const char *values, int count)
{
    if (t->has_run)
        pqb_batch_clear(t->session.batch);
    t->has_run = false;
    add_rows(&t->session, sql,
             test_format("SELECT %s FROM generate_series(1, %d) g", values, count));
}

/* One answer of each series has a column of this name. */
static int64_t count_questions(const char *trace)
{
    int64_t count = 0;

    for (; (trace = strstr(trace, "\"names_type\"")) != NULL; trace++)
        count++;
    return count;
}

void thrift_run(thrift *t)
{
    pqb_conn *const conn = t->session.conn;
    test_text written;
    FILE *const out = test_text_open(&written);

    t->waits = -pqb_counter(conn, PQB_COUNT_WAITS);
    t->merged = -pqb_counter(conn, PQB_COUNT_MERGED);
    t->resends = -pqb_counter(conn, PQB_COUNT_RESENDS);
    PQtrace(t->session.pg, out);
    PQsetTraceFlags(t->session.pg, PQTRACE_SUPPRESS_TIMESTAMPS);
    CHECK_RUN(conn, t->session.batch, PQB_OK);
    PQuntrace(t->session.pg);
    char *const trace = test_text_close(&written);
    t->waits += pqb_counter(conn, PQB_COUNT_WAITS);
    t->merged += pqb_counter(conn, PQB_COUNT_MERGED);
    t->resends += pqb_counter(conn, PQB_COUNT_RESENDS);
    t->questions = count_questions(trace);
    t->has_run = true;
    free(trace);
}

void thrift_send(thrift *t, const char *sql, const char *values, int count)
{
    thrift_add(t, sql, values, count);
    thrift_run(t);
}

const char *thrift_reason(const thrift *t)
{
    const char *why = NULL;

    (void)pqb_merged(t->session.batch, pqb_batch_size(t->session.batch) - 1, &why);
    return why;
}
