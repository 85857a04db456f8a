/*
 * The pieces of SQL that every kind of merged statement is made of.
 *
 * The SQL is read under the caller's search_path, so each function, type and operator that it adds
 * is qualified with pg_catalog. A cast cannot be qualified, and users can create any that pg_cast
 * lacks, so numbers and text are converted by their input and output functions.
 */
#ifndef PQBI_MERGE_REWRITE_WRITER_H
#define PQBI_MERGE_REWRITE_WRITER_H

#include "speed/merge/rewrite/rewrite.h"

#define PQBI_OWN(name) "\"" PQBI_OWN_PREFIX name "\""

/* The subquery that has a row for each statement, and its column of positions. */
#define PQBI_RUN PQBI_OWN("run")
#define PQBI_POSITION PQBI_OWN("n")

/* SQL has no RAISE, but the error for text that is not a number quotes that text. */
#define PQBI_TO_INT4 "pg_catalog.int4in(pg_catalog.textout("
#define PQBI_TEXT_TO_INT4(text) PQBI_TO_INT4 text "))"
#define PQBI_INT4_TO_TEXT(number) "pg_catalog.textin(pg_catalog.int4out(" number "))"

/*
 * RETURNING and DO UPDATE cannot see the row that an INSERT is working on. But the server takes
 * the rows one at a time, so each leaves its position in a setting as it passes.
 */
#define PQBI_LEAVE_POSITION                                                                        \
    "pg_catalog.set_config('pqbatch.position', " PQBI_INT4_TO_TEXT(PQBI_RUN                        \
                                                                   "." PQBI_POSITION) ", true)"
#define PQBI_READ_POSITION PQBI_TEXT_TO_INT4("pg_catalog.current_setting('pqbatch.position')")

typedef struct pqbi_writer {
    pqbi_buffer *sql;
    const pqbi_facts *facts;
    const pqbi_shape *shape;
    const pqbi_recipe *recipe;
} pqbi_writer;

/* What a clause can see, and so how it reaches a parameter's value. */
typedef enum { PQBI_SEES_RUN, PQBI_SEES_EXCLUDED } pqbi_scope;

void pqbi_put(const pqbi_writer *w, const char *text);
void pqbi_put_quoted(const pqbi_writer *w, const char *name);
void pqbi_put_column(const pqbi_writer *w, const pqbi_column *column); /* of the target */
void pqbi_put_parameter(const pqbi_writer *w, size_t parameter, pqbi_scope scope);

/* What an element of a parameter's array needs to have the parameter's type; mostly nothing. */
void pqbi_put_cast(const pqbi_writer *w, size_t parameter);

/* A write up to the end of its target. */
void pqbi_put_verb(const pqbi_writer *w);

/* Copies tokens with whatever stands between them. Replaces the parameters. */
void pqbi_put_span(const pqbi_writer *w, pqbi_span span, pqbi_scope scope);

/* The keyword and the span; nothing if the span is empty. */
void pqbi_put_clause(const pqbi_writer *w, const char *keyword, pqbi_span span, pqbi_scope scope);

/*
 * A SELECT that gives the run's rows. with_extra adds the array after the parameters' own, as
 * PQBI_POSITION. hidden keeps the arrays' lengths from the planner.
 */
void pqbi_put_arrays(const pqbi_writer *w, bool with_extra, bool hidden);

/* What the run does before it gives its first row. */
enum {
    PQBI_CHECK_KEYS = 1,    /* it fails if two rows have equal keys */
    PQBI_RESET_POSITION = 2 /* it leaves 0 where PQBI_READ_POSITION looks */
};

/* The run as the outer side of a join. */
void pqbi_put_outer_run(const pqbi_writer *w, unsigned preludes);

/* The columns c0, c1 and so on of a subquery under the original's names, each before a comma. */
void pqbi_put_results(const pqbi_writer *w, const char *subquery);

/* These go around an INSERT that returns positions, and add nothing unless the recipe says so. */
void pqbi_start_reference_check(const pqbi_writer *w);
void pqbi_end_reference_check(const pqbi_writer *w);

/* These go around a lookup's own text. */
void pqbi_start_lookup(const pqbi_writer *w);
void pqbi_end_lookup(const pqbi_writer *w);

/* An INSERT's ON CONFLICT, if it has one. */
void pqbi_put_conflict(const pqbi_writer *w);
/* The same for a counter whose rows hold sums. */
void pqbi_put_summed_conflict(const pqbi_writer *w);

/* True if DO UPDATE has a parameter that can be reached only through its array. */
bool pqbi_updates_by_position(const pqbi_facts *facts);

/* The items of the statement's own RETURNING or select list, each before a comma. */
void pqbi_put_items(const pqbi_writer *w, pqbi_span list);

/* Its RETURNING, and then the position; which only an INSERT may leave NULL. */
void pqbi_put_returning(const pqbi_writer *w, const char *position);

void pqbi_put_summed_update(const pqbi_writer *w);

/* A column of EXCLUDED that holds the parameter's value unchanged, or NULL. */
const pqbi_column *pqbi_excluded_column(const pqbi_facts *facts, size_t parameter);

#endif
