/*
 * An UPDATE whose keys repeat changes each row once. A recursive query takes the row through its
 * statements in turn, with their own expressions, so that each has the rounding, the overflow, the
 * refusal and the RETURNING that it would have by itself. Only the last step is stored.
 *
 * Two arrays of subscripts follow the parameters': for each statement the next that has its key, or
 * 0; and the first statement for each key.
 */
#include "speed/merge/rewrite/writer.h"

/* A row for each row as it was found, and one for each statement on it. */
#define STEPS PQBI_OWN("steps")
#define STEP PQBI_OWN("step")
#define ARRAYS PQBI_OWN("arrays")
#define STORED PQBI_OWN("stored")
#define FOUND PQBI_OWN("found")

#define ROW PQBI_OWN("ctid")
#define VERSION PQBI_OWN("xmin")
#define OWN PQBI_OWN("own")         /* the step's statement */
#define NEXT PQBI_OWN("next")       /* the one that follows it */
#define PASSES PQBI_OWN("passes")   /* the row meets the statement's condition */
#define CHANGED PQBI_OWN("changed") /* it has met that of any so far */

#define EQUALS " OPERATOR(pg_catalog.=) "
#define COUNT "pg_catalog.count(*)"

/* The steps have only the columns that the statement or a check may read. */
static bool is_carried(const pqbi_writer *w, const pqbi_column *column)
{
    return column->is_tested || pqbi_span_mentions(w->shape->returning, "*") ||
           pqbi_span_has_name(w->shape->all, column->name);
}

/* The next statement's values, under the names that they have in any run. */
static void put_next_values(const pqbi_writer *w)
{
    pqbi_put(w, ", LATERAL (SELECT ");
    for (size_t i = 0; i < w->recipe->width; i++) {
        pqbi_put(w, "@," PQBI_OWN("a%zu") "[" NEXT "]", i + 1);
        pqbi_put_cast(w, i);
        pqbi_put(w, " AS " PQBI_OWN("%zu"), i + 1);
    }
    pqbi_put(w, ") " PQBI_RUN);
}

/* The steps, each with its row under the names that the statement knows. */
static void put_from_steps(const pqbi_writer *w, const pqbi_table *table)
{
    pqbi_put(w, " FROM " STEPS " " STEP ", LATERAL (SELECT ");
    for (size_t i = 0; i < table->column_count; i++)
        if (is_carried(w, &table->columns[i]))
            pqbi_put(w, "@," STEP "." PQBI_OWN("c%zu") " AS " PQBI_NAME, i, table->columns[i].name);
    pqbi_put(w, ") @alias");
}

static void put_first_steps(const pqbi_writer *w, const pqbi_table *table)
{
    pqbi_put(w, "SELECT ");
    for (size_t i = 0; i < table->column_count; i++)
        if (is_carried(w, &table->columns[i]))
            pqbi_put(w, PQBI_COLUMN " AS " PQBI_OWN("c%zu") ", ", table->columns[i].name, i);
    pqbi_put(w,
             "ctid AS " ROW ", xmin AS " VERSION ", 0 AS " OWN ", " NEXT ", false AS " PASSES
             ", false AS " CHANGED " FROM (SELECT pg_catalog.unnest((SELECT $%zu)) AS " NEXT
             " LIMIT (SELECT 2147483647)) " STEP,
             w->recipe->width + 2);
    put_next_values(w);
    pqbi_put(w, ", @target");
    for (size_t i = 0, keys = 0; i < table->column_count; i++)
        if (table->columns[i].match == PQBI_MATCHED_AS_KEY)
            pqbi_put(w, " %s " PQBI_COLUMN " = " PQBI_VALUE, keys++ > 0 ? "AND" : "WHERE",
                     table->columns[i].name, table->columns[i].parameter + 1);
}

static void put_next_steps(const pqbi_writer *w, const pqbi_table *table)
{
    pqbi_put(w, "SELECT ");
    for (size_t i = 0; i < table->column_count; i++) {
        const pqbi_column *const column = &table->columns[i];
        if (column->is_assigned) {
            pqbi_put(w, "CASE WHEN (@condition) THEN (");
            pqbi_put_span(w, column->assigned);
            pqbi_put(w, ")::%s%s ELSE " PQBI_COLUMN " END, ",
                     pqbi_find_type(w->facts, column->type)->name, column->modifier, column->name);
        } else if (is_carried(w, column)) {
            pqbi_put(w, PQBI_COLUMN ", ", column->name);
        }
    }
    pqbi_put(w,
             ROW ", " VERSION ", " NEXT ", $%zu[" NEXT "], (@condition) IS TRUE, " CHANGED
                 " OR (@condition) IS TRUE",
             w->recipe->width + 1);
    put_from_steps(w, table);
    put_next_values(w);
    pqbi_put(w, " WHERE " NEXT " OPERATOR(pg_catalog.<>) 0");
}

/*
 * A subscript has to walk a flat array whose elements vary in size. array_append gives an expanded
 * one, which stays so as long as it is not stored: on the outer side of a lateral join.
 */
static void put_steps(const pqbi_writer *w, const pqbi_table *table)
{
    pqbi_put(w, "WITH " STEPS " AS (SELECT " STEPS ".* FROM (SELECT ");
    for (size_t i = 1; i <= w->recipe->width; i++)
        pqbi_put(w, "@,pg_catalog.array_append((SELECT $%zu), $%zu[1]) AS " PQBI_OWN("a%zu"), i, i,
                 i);
    pqbi_put(w, " OFFSET 0) " ARRAYS ", LATERAL (WITH RECURSIVE " STEPS " AS (");
    put_first_steps(w, table);
    pqbi_put(w, " UNION ALL ");
    put_next_steps(w, table);
    pqbi_put(w, ") TABLE " STEPS ") " STEPS ")");
}

/* After a wait the server goes on with the row's new version, which xmin turns away. */
static void put_update(const pqbi_writer *w, const pqbi_table *table)
{
    pqbi_put(w, ", " STORED " (@columns@,n) AS (UPDATE @target SET ");
    for (size_t i = 0; i < table->column_count; i++)
        if (table->columns[i].is_assigned)
            pqbi_put(w, "@," PQBI_NAME " = " PQBI_OWN("c%zu"), table->columns[i].name, i);
    pqbi_put(w, " FROM " STEPS " WHERE " NEXT EQUALS "0 AND " CHANGED " AND ctid" EQUALS ROW
                " AND pg_catalog.xideq(xmin, " VERSION ") RETURNING @items0 AS " PQBI_POSITION ")");
}

/* What the server checks when it stores a row. The casts have checked the domains. */
static void put_checks(const pqbi_writer *w, const pqbi_table *table)
{
    pqbi_put(w, " WHERE " PASSES " AND " PQBI_TO_INT4 "CASE WHEN NOT " PASSES " OR true %s",
             table->check_conditions);
    for (size_t i = 0; i < table->column_count; i++)
        if (table->columns[i].is_not_null && table->columns[i].is_assigned)
            pqbi_put(w, " AND " PQBI_COLUMN " IS NOT NULL", table->columns[i].name);
    pqbi_put(w, " THEN '0' ELSE '" PQBI_BROKE_CHECK "' END)) IS NOT NULL");
}

/* A limit that never applies. It fails unless each row was found once, and stored if it changed. */
static void put_limit(const pqbi_writer *w)
{
    pqbi_put(w, " LIMIT (SELECT " PQBI_TO_INT4 "CASE");
    if (!w->recipe->exact_keys)
        pqbi_put(w, " WHEN pg_catalog.count(DISTINCT " ROW ") OPERATOR(pg_catalog.<) " COUNT
                    " THEN '" PQBI_KEYS_EQUAL "'");
    pqbi_put(w, " WHEN " COUNT " FILTER (WHERE " CHANGED ")" EQUALS "(SELECT " COUNT " FROM " STORED
                ") THEN '2147483647' ELSE '" PQBI_ROW_CHANGED "' END)) FROM " STEPS
                " WHERE " NEXT EQUALS "0)");
}

void pqbi_put_summed_update(const pqbi_writer *w)
{
    const pqbi_table *const table = pqbi_target(w->facts);

    put_steps(w, table);
    put_update(w, table);
    /* Only RETURNING says which table a column is from, so its columns follow, with no values. */
    pqbi_put(w, " SELECT ");
    pqbi_put_results(w, FOUND);
    pqbi_put_results(w, STORED);
    pqbi_put(w,
             FOUND ".n AS " PQBI_POSITION " FROM (SELECT @items"
                   "pg_catalog.int4mul(pg_catalog.int4mi(" OWN ", 1), %zu)",
             (size_t)PQBI_MAX_CHUNK);
    put_from_steps(w, table);
    put_checks(w, table);
    pqbi_put(w, ") " FOUND " (@columns@,n)%s",
             w->facts->result_width > 0 ? " LEFT JOIN " STORED " ON false" : "");
    put_limit(w);
}
