/* Messages follow PQsetErrorVerbosity, so that values can be kept out of logs. */
#include "support.h"

#include <string.h>

#define SECRET "4242"
#define DUPLICATE "duplicate key value violates unique constraint \"t_pkey\""

static const char *message_at(test_session *s, PGVerbosity verbosity, const char *sql)
{
    PQsetErrorVerbosity(s->pg, verbosity);
    FILL(s->batch, sql);
    CHECK(pqb_run(s->conn, s->batch) != PQB_OK);
    CHECK_INT(PQsetErrorVerbosity(s->pg, verbosity), verbosity);
    return pqb_error_message(s->batch);
}

SCENARIO(each_verbosity)
{
    static const char sql[] = "INSERT INTO t VALUES (" SECRET "), (" SECRET ")";
    test_session s = open_with_table(0);

    CHECK_STR(message_at(&s, PQERRORS_TERSE, sql),
              "statement 0 failed: " DUPLICATE " (SQLSTATE 23505)");
    CHECK_STR(pqb_statement_error_message(s.batch, 0), DUPLICATE);
    CHECK_STR(message_at(&s, PQERRORS_SQLSTATE, sql), "statement 0 failed: SQLSTATE 23505");
    CHECK_STR(pqb_statement_error_message(s.batch, 0), "23505");
    CHECK_STR(pqb_error_sqlstate(s.batch), "23505");
    CHECK_CONTAINS(message_at(&s, PQERRORS_DEFAULT, sql), "\nDETAIL: Key (a)=(" SECRET ")");
    CHECK(strstr(pqb_error_message(s.batch), "CONSTRAINT NAME") == NULL);
    CHECK_CONTAINS(message_at(&s, PQERRORS_VERBOSE, sql), "\nCONSTRAINT NAME: t_pkey");
    test_close(&s);
}

SCENARIO(refused_commits_and_streams_keep_values_out)
{
    observe("CREATE TABLE t (a int UNIQUE DEFERRABLE INITIALLY DEFERRED)");
    test_session s = test_open(0);

    CHECK(strstr(message_at(&s, PQERRORS_TERSE, "INSERT INTO t VALUES (" SECRET "), (" SECRET ")"),
                 SECRET) == NULL);
    CHECK_INT(pqb_status(s.batch), PQB_E_COMMIT);

    PQsetErrorVerbosity(s.pg, PQERRORS_SQLSTATE);
    pqb_stream *stream = pqb_stream_new(s.conn, 0);
    pqb_add(pqb_stream_next(stream), INSERT, pqb_text(SECRET "x"));
    CHECK_INT(pqb_stream_finish(stream), PQB_E_STATEMENT);
    CHECK_STR(pqb_stream_error_message(stream),
              "the statement at position 0 failed: SQLSTATE 22P02");
    pqb_stream_free(stream);

    CHECK_STR(message_at(&s, PQERRORS_SQLSTATE, "SELECT pg_terminate_backend(pg_backend_pid())"),
              "the connection was lost: SQLSTATE 57P01");
    CHECK_STR(pqb_conn_error_message(s.conn), "the connection was lost: 57P01");
    test_close(&s);
}
