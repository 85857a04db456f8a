/* Runs statements merged, and one at a time through plain libpq, and compares everything. */
#ifndef TWIN_H
#define TWIN_H

#include "harness.h"

/* The numbers from 1 to 40, as g. */
#define FORTY " FROM generate_series(1, 40) g"

typedef struct {
    const char *sql;    /* NULL if the first column of the query has each statement's own */
    const char *values; /* a query that gives one row for each statement */
    const char *why; /* part of the reason why the first statement is not merged; NULL if all are */
    const char *error; /* "index SQLSTATE" of the statement that must fail, or NULL */
} twin_case;

typedef enum { TWIN_TEXT, TWIN_BINARY_RESULTS, TWIN_BINARY_VALUES } twin_format;

/* Adds a statement for each row of a query, which runs on the session's own connection. */
void add_rows(test_session *session, const char *sql, const char *values);

/* Checks that all of a batch was merged, or, given a part of the reason, that its first was not. */
void check_merged(const pqb_batch *batch, const char *why);

/*
 * Compares counts, rows, column descriptions, the error and every table in the schema public. The
 * merged run is committed. Binary results are run inside a transaction of the caller's.
 */
void twin_run(test_session *session, const twin_case *test, twin_format format);

/* For each case, with text and with binary results: builds the schema afresh, and runs it. */
void twin_table(const char *schema, const twin_case *cases, size_t count);

typedef struct {
    const char *schema;
    const char *sql;
    const char *why;    /* as in twin_case, like those below */
    const char *values; /* NULL for two that both go from 1 to 40 */
    const char *error;
} twin_verdict;

/* The fields that follow sql may be left out. */
#define VERDICT(schema_sql, ...)                                                                   \
    {                                                                                              \
        .schema = schema_sql, .sql = __VA_ARGS__                                                   \
    }

/* Runs each case on its own schema. None is sent again, unless its error or its reason says so. */
void twin_verdicts(const twin_verdict *cases, size_t count);

#endif
