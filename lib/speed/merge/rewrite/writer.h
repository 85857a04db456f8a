/*
 * Writes the SQL of a merged statement. Each parameter of the original becomes an array.
 *
 * The SQL is read under the caller's search_path, so each function, type and operator that it adds
 * is qualified with pg_catalog. A cast cannot be qualified, and users can create any that pg_cast
 * lacks, so numbers and text are converted by their input and output functions.
 */
#ifndef PQBI_MERGE_REWRITE_WRITER_H
#define PQBI_MERGE_REWRITE_WRITER_H

#include "speed/merge/workspace.h"

#define PQBI_OWN(name) "\"" PQBI_OWN_PREFIX name "\""

/* The subquery that has a row for each statement, and its column of positions. */
#define PQBI_RUN PQBI_OWN("run")
#define PQBI_POSITION PQBI_OWN("n")
#define PQBI_OWN_POSITION PQBI_RUN "." PQBI_POSITION

/* SQL has no RAISE, but the error for text that is not a number quotes that text. */
#define PQBI_TO_INT4 "pg_catalog.int4in(pg_catalog.textout("
#define PQBI_TEXT_TO_INT4(text) PQBI_TO_INT4 text "))"
#define PQBI_INT4_TO_TEXT(number) "pg_catalog.textin(pg_catalog.int4out(" number "))"
#define PQBI_FAIL_UNLESS(condition, error)                                                         \
    PQBI_TEXT_TO_INT4("CASE WHEN " condition " THEN '0' ELSE '" error "' END")

/*
 * RETURNING and DO UPDATE cannot see the row that an INSERT is working on. But the server takes
 * the rows one at a time, so each leaves its position in a setting as it passes.
 */
#define PQBI_READ_POSITION PQBI_TEXT_TO_INT4("pg_catalog.current_setting('pqbatch.position')")

/* For pqbi_put. They take a parameter's number, a name, and that of a column of the target. */
#define PQBI_VALUE "(" PQBI_RUN "." PQBI_OWN("%zu") ")"
#define PQBI_NAME "\"%s\""
#define PQBI_COLUMN "@alias." PQBI_NAME

typedef struct pqbi_writer {
    pqbi_buffer *sql;
    const pqbi_facts *facts;
    const pqbi_shape *shape;
    const pqbi_recipe *recipe;
    /* What stands in a parameter's place. If this is NULL, the run's column does. */
    void (*put_parameter)(const struct pqbi_writer *w, size_t parameter);
} pqbi_writer;

/* writer.c */
pqbi_writer pqbi_writer_to(pqbi_buffer *sql, const pqbi_facts *facts, const pqbi_recipe *recipe);

/*
 * Appends SQL, in which %s and %zu are as for printf, and @name is one of the parts that writer.c
 * lists. "@," is a comma, unless a list has just begun, behind a space or a parenthesis.
 */
void pqbi_put(const pqbi_writer *w, const char *format, ...)
    __attribute__((format(PQBI_PRINTF, 2, 3)));

/* Copies tokens with whatever stands between them. Replaces the parameters. */
void pqbi_put_span(const pqbi_writer *w, pqbi_span span);

/* What an element of a parameter's array needs to have the parameter's type; mostly nothing. */
void pqbi_put_cast(const pqbi_writer *w, size_t parameter);

/* The columns that @columns has named in a subquery, under the original's names, each before a
 * comma. */
void pqbi_put_results(const pqbi_writer *w, const char *subquery);

void pqbi_put_lookup(const pqbi_writer *w);

/* insert.c, change.c and sum.c. The first two complete a recipe whose keys have been judged. */
void pqbi_rewrite_insert(const pqbi_facts *facts, pqbi_recipe *recipe);
void pqbi_rewrite_change(const pqbi_facts *facts, pqbi_recipe *recipe); /* UPDATE and DELETE */
void pqbi_put_summed_update(const pqbi_writer *w);

/* An INSERT's ON CONFLICT, if it has one. */
void pqbi_put_conflict(const pqbi_writer *w);

/* True if DO UPDATE has a parameter that can be reached only through its array. */
bool pqbi_updates_by_position(const pqbi_facts *facts);

#endif
