#include "twin.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_VALUES = 24 };

typedef struct {
    const char *sql;
    int count;
    Oid types[MOST_VALUES];
    const char *values[MOST_VALUES];
    int lengths[MOST_VALUES];
    int formats[MOST_VALUES];
} arguments;

static PGresult *fetch_values(PGconn *pg, const char *query, bool binary)
{
    PGresult *const rows = PQexecParams(pg, query, 0, NULL, NULL, NULL, NULL, binary);
    CHECK_STR(PQresultErrorMessage(rows), "");
    CHECK_RANGE(PQnfields(rows), 0, MOST_VALUES);
    return rows;
}

/* Binary values name their types, and text leaves them to the server. */
static arguments arguments_of(const char *sql, const PGresult *rows, int row)
{
    const int first = sql == NULL;
    arguments a = {.sql = first ? PQgetvalue(rows, row, 0) : sql, .count = PQnfields(rows) - first};

    for (int i = 0; i < a.count; i++) {
        a.formats[i] = PQfformat(rows, first + i);
        a.types[i] = a.formats[i] ? PQftype(rows, first + i) : InvalidOid;
        a.values[i] = PQgetisnull(rows, row, first + i) ? NULL : PQgetvalue(rows, row, first + i);
        a.lengths[i] = PQgetlength(rows, row, first + i);
    }
    return a;
}

static void add_all(pqb_batch *batch, const char *sql, const PGresult *rows, int result_format)
{
    for (int row = 0; row < PQntuples(rows); row++) {
        const arguments a = arguments_of(sql, rows, row);
        CHECK_OK(pqb_add_params(batch, a.sql, a.count, a.types, a.values, a.lengths, a.formats,
                                result_format));
        CHECK_STR(pqb_sql(batch, pqb_last_index(batch)), a.sql);
    }
}

void add_rows(test_session *session, const char *sql, const char *values)
{
    PGresult *const rows = fetch_values(session->pg, values, false);
    add_all(session->batch, sql, rows, 0);
    PQclear(rows);
}

void check_merged(const pqb_batch *batch, const char *why)
{
    const char *reason = NULL;

    if (why != NULL) {
        CHECK(!pqb_merged(batch, 0, &reason));
        CHECK_CONTAINS(reason, why);
        /* The function may write, and the server would then be free to leave its calls out. */
        CHECK(strstr(reason, "IMMUTABLE") == NULL);
        return;
    }
    for (size_t i = 0; i < pqb_batch_size(batch); i++)
        if (!pqb_merged(batch, i, &reason))
            FAIL("statement %zu was not merged: %s", i, reason);
}

/* All that a caller can learn from one statement's answer. */
static const char *describe(int64_t affected, const PGresult *result)
{
    test_text written;
    FILE *const out = test_text_open(&written);
    /* Only some of Citus's planners tell where a column comes from. */
    const bool has_origin = !test_setting("PQB_TEST_DISTRIBUTE", 0);

    (void)fprintf(out, "%scount %lld", PQresultErrorMessage(result), (long long)affected);
    for (int i = 0; i < PQnfields(result); i++)
        (void)fprintf(out, "; %s type %u/%d format %d from %u/%d", PQfname(result, i),
                      PQftype(result, i), PQfmod(result, i), PQfformat(result, i),
                      has_origin ? PQftable(result, i) : 0,
                      has_origin ? PQftablecol(result, i) : 0);
    for (int row = 0; row < PQntuples(result); row++) {
        for (int i = 0; i < PQnfields(result); i++) {
            const unsigned char *const value = (unsigned char *)PQgetvalue(result, row, i);
            (void)fputs(PQgetisnull(result, row, i) ? " NULL" : " =", out);
            for (int at = 0; at < PQgetlength(result, row, i); at++)
                (void)fprintf(out, value[at] >= ' ' && value[at] <= '~' ? "%c" : "\\%03o",
                              value[at]);
        }
        (void)fputs(";", out);
    }
    char *const text = test_text_close(&written);
    const char *const kept = test_format("%s", text);
    free(text);
    return kept;
}

/* On a Citus cluster, which is not ours, the tests keep to a schema of their own. */
#define SCHEMA "coalesce(to_regnamespace('pqbatch_test'), 'public')"

static const char *dump_tables(PGconn *pg)
{
    return test_query(
        pg, test_query(pg, "SELECT string_agg(format('SELECT %L || t::text FROM ONLY %s t',"
                           " relname, oid::regclass), ' UNION ALL ') || ' ORDER BY 1' FROM pg_class"
                           " WHERE relnamespace = " SCHEMA " AND relkind = 'r'"
                           " AND has_table_privilege(oid, 'SELECT')"));
}

/* A query that puts the sequences back where they are now. */
static const char *save_sequences(PGconn *pg)
{
    return test_query(pg, "SELECT concat('SELECT 1', string_agg(format(', setval(%L, %s, %L)',"
                          " quote_ident(sequencename), coalesce(last_value, start_value),"
                          " last_value IS NOT NULL), '')) FROM pg_sequences"
                          " WHERE quote_ident(schemaname)::regnamespace = " SCHEMA);
}

/* Runs the statements in turn, and undoes them. Returns the error, or "" and the tables' rows. */
static const char *run_singly(PGconn *pg, const char *sql, const PGresult *rows, int result_format,
                              const char **answers, const char **tables)
{
    const char *const restore = save_sequences(pg);
    const char *error = "";

    test_query(pg, "BEGIN");
    for (int row = 0; row < PQntuples(rows) && error[0] == '\0'; row++) {
        const arguments a = arguments_of(sql, rows, row);
        PGresult *const result = PQexecParams(pg, a.sql, a.count, a.types, a.values, a.lengths,
                                              a.formats, result_format);
        if (PQresultStatus(result) == PGRES_FATAL_ERROR)
            error = test_format("%d %s", row, PQresultErrorField(result, PG_DIAG_SQLSTATE));
        answers[row] = describe(strtoll(PQcmdTuples(result), NULL, 10), result);
        PQclear(result);
    }
    if (error[0] == '\0')
        *tables = dump_tables(pg);
    test_query(pg, "ROLLBACK");
    test_query(pg, restore);
    return error;
}

void twin_run(test_session *session, const twin_case *test, twin_format format)
{
    const int result_format = format == TWIN_BINARY_RESULTS;
    PGresult *const rows = fetch_values(session->pg, test->values, format == TWIN_BINARY_VALUES);
    const size_t count = (size_t)PQntuples(rows);
    const char **const answers = test_alloc(count * sizeof *answers);
    const char *tables = dump_tables(session->pg);
    pqb_batch *const batch = session->batch;

    test_context("%s, with %s, format %d", test->sql ? test->sql : "SQL", test->values,
                 (int)format);
    CHECK_STR(run_singly(session->pg, test->sql, rows, result_format, answers, &tables),
              test->error == NULL ? "" : test->error);
    pqb_batch_clear(batch);
    add_all(batch, test->sql, rows, result_format);
    PQclear(rows);

    if (result_format)
        test_query(session->pg, "BEGIN");
    CHECK_RUN(session->conn, batch, test->error == NULL ? PQB_OK : PQB_E_STATEMENT);
    if (result_format)
        test_query(session->pg, "COMMIT");
    if (test->error != NULL) {
        CHECK_STR(test_format("%zu %s", pqb_error_index(batch), pqb_error_sqlstate(batch)),
                  test->error);
        const size_t i = pqb_error_index(batch);
        if (test->sql == NULL)
            CHECK_STR(describe(0, pqb_result(batch, i)), answers[i]);
    }
    for (size_t i = 0; test->error == NULL && i < count; i++)
        CHECK_STR(describe(pqb_affected(batch, i), pqb_result(batch, i)), answers[i]);
    if (test->error == NULL || test->why != NULL)
        check_merged(batch, test->why);
    CHECK_STR(dump_tables(session->pg), tables);
}

void twin_table(const char *schema, const twin_case *cases, size_t count)
{
    test_session session = test_open(PQB_MERGE);

    test_query(session.pg, "SET client_min_messages = warning");
    for (size_t i = 0; i < 2 * count; i++) {
        test_context("schema for %s", cases[i / 2].values);
        test_query(session.pg, "DROP SCHEMA public CASCADE; CREATE SCHEMA public");
        test_query(session.pg, schema);
        twin_run(&session, &cases[i / 2], i % 2 == 0 ? TWIN_TEXT : TWIN_BINARY_RESULTS);
    }
    test_close(&session);
}

void twin_verdicts(const twin_verdict *cases, size_t count)
{
    test_session s = test_open(PQB_MERGE);

    test_query(s.pg, "SET client_min_messages = warning");
    for (size_t i = 0; i < count; i++) {
        const twin_verdict *const c = &cases[i];
        const int64_t resends = pqb_counter(s.conn, PQB_COUNT_RESENDS);
        test_context("%s", c->schema);
        test_query(s.pg, "RESET ROLE; DROP SCHEMA public CASCADE; CREATE SCHEMA public");
        test_query(s.pg, c->schema);
        twin_run(
            &s, &(twin_case){c->sql, c->values ? c->values : "SELECT g, g" FORTY, c->why, c->error},
            TWIN_TEXT);
        CHECK_INT(pqb_counter(s.conn, PQB_COUNT_RESENDS) - resends,
                  c->why != NULL ? strstr(c->why, "attempt failed") != NULL : c->error != NULL);
    }
    test_close(&s);
}
