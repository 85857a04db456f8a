/*
 * An UPDATE whose keys repeat changes each row once. A recursive query takes the row through its
 * statements in turn, with their own expressions, so that each has the rounding, the overflow, the
 * refusal and the RETURNING that it would have by itself. Only the last step is stored.
 *
 * Two arrays of subscripts follow the parameters': for each statement the next that has its key, or
 * 0; and the first statement for each key.
 */
#include "speed/merge/rewrite/writer.h"
#include "speed/merge/rules.h"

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
           pqbi_span_has_name(w->shape->all, w->shape->dialect, column->name);
}

static void put_alias(const pqbi_writer *w)
{
    pqbi_buffer_append(w->sql, w->shape->alias->text, w->shape->alias->length);
}

/*
 * A subscript has to walk a flat array whose elements vary in size. array_append gives an expanded
 * one, which stays so as long as it is not stored: on the outer side of a lateral join.
 */
static void put_expanded_arrays(const pqbi_writer *w)
{
    pqbi_put(w, "(SELECT ");
    for (size_t i = 1; i <= w->recipe->width; i++)
        pqbi_buffer_format(w->sql,
                           "%spg_catalog.array_append((SELECT $%zu), $%zu[1]) AS " PQBI_OWN("a%zu"),
                           i > 1 ? ", " : "", i, i, i);
    pqbi_put(w, " OFFSET 0) " ARRAYS);
}

/* The next statement's values, under the names that they have in any run. */
static void put_next_values(const pqbi_writer *w)
{
    pqbi_put(w, ", LATERAL (SELECT ");
    for (size_t i = 0; i < w->recipe->width; i++) {
        pqbi_buffer_format(w->sql, "%s" PQBI_OWN("a%zu") "[" NEXT "]", i > 0 ? ", " : "", i + 1);
        pqbi_put_cast(w, i);
        pqbi_buffer_format(w->sql, " AS " PQBI_OWN("%zu"), i + 1);
    }
    pqbi_put(w, ") " PQBI_RUN);
}

/* The steps, each with its row under the names that the statement knows. */
static void put_from_steps(const pqbi_writer *w)
{
    const pqbi_table *const table = pqbi_target(w->facts);
    const char *separator = " FROM " STEPS " " STEP ", LATERAL (SELECT ";

    for (size_t i = 0; i < table->column_count; i++) {
        if (!is_carried(w, &table->columns[i]))
            continue;
        pqbi_buffer_format(w->sql, "%s" STEP "." PQBI_OWN("c%zu") " AS ", separator, i);
        separator = ", ";
        pqbi_put_quoted(w, table->columns[i].name);
    }
    pqbi_put(w, ") ");
    put_alias(w);
}

static void put_first_steps(const pqbi_writer *w)
{
    const pqbi_table *const table = pqbi_target(w->facts);
    const char *separator = " WHERE ";

    pqbi_put(w, "SELECT ");
    for (size_t i = 0; i < table->column_count; i++) {
        if (!is_carried(w, &table->columns[i]))
            continue;
        pqbi_put_column(w, &table->columns[i]);
        pqbi_buffer_format(w->sql, " AS " PQBI_OWN("c%zu") ", ", i);
    }
    pqbi_buffer_format(w->sql,
                       "ctid AS " ROW ", xmin AS " VERSION ", 0 AS " OWN ", " NEXT
                       ", false AS " PASSES ", false AS " CHANGED
                       " FROM (SELECT pg_catalog.unnest((SELECT $%zu)) AS " NEXT
                       " LIMIT (SELECT 2147483647)) " STEP,
                       w->recipe->width + 2);
    put_next_values(w);
    pqbi_put_clause(w, ", ", w->shape->target, PQBI_SEES_RUN);
    for (size_t n = 0; n < w->shape->equality_count; n++) {
        if (!w->recipe->equality_is_key[n])
            continue;
        pqbi_put_clause(w, separator, w->shape->equalities[n].column, PQBI_SEES_RUN);
        pqbi_put(w, " = ");
        pqbi_put_parameter(w, w->shape->equalities[n].parameter, PQBI_SEES_RUN);
        separator = " AND ";
    }
}

static void put_next_steps(const pqbi_writer *w)
{
    const pqbi_table *const table = pqbi_target(w->facts);
    const pqbi_span condition = w->shape->condition;

    pqbi_put(w, "SELECT ");
    for (size_t i = 0; i < table->column_count; i++) {
        const pqbi_column *const column = &table->columns[i];
        const pqbi_span value = pqbi_assigned_value(w->shape, column);
        if (!is_carried(w, column))
            continue;
        if (!pqbi_span_is_empty(value)) {
            pqbi_put_clause(w, "CASE WHEN (", condition, PQBI_SEES_RUN);
            pqbi_put_clause(w, ") THEN (", value, PQBI_SEES_RUN);
            pqbi_buffer_format(w->sql, ")::%s%s ELSE ",
                               pqbi_find_type(w->facts, column->type)->name, column->modifier);
        }
        pqbi_put_column(w, column);
        pqbi_put(w, pqbi_span_is_empty(value) ? ", " : " END, ");
    }
    pqbi_buffer_format(w->sql, ROW ", " VERSION ", " NEXT ", $%zu[" NEXT "], ",
                       w->recipe->width + 1);
    pqbi_put_clause(w, "(", condition, PQBI_SEES_RUN);
    pqbi_put_clause(w, ") IS TRUE, " CHANGED " OR (", condition, PQBI_SEES_RUN);
    pqbi_put(w, ") IS TRUE");
    put_from_steps(w);
    put_next_values(w);
    pqbi_put(w, " WHERE " NEXT " OPERATOR(pg_catalog.<>) 0");
}

/* After a wait the server goes on with the row's new version, which xmin turns away. */
static void put_update(const pqbi_writer *w)
{
    const pqbi_table *const table = pqbi_target(w->facts);
    const char *separator = " SET ";

    pqbi_put_verb(w);
    for (size_t i = 0; i < table->column_count; i++) {
        if (!pqbi_shape_assigns(w->shape, table->columns[i].name))
            continue;
        pqbi_put(w, separator);
        pqbi_put_quoted(w, table->columns[i].name);
        pqbi_buffer_format(w->sql, " = " PQBI_OWN("c%zu"), i);
        separator = ", ";
    }
    pqbi_put(w, " FROM " STEPS " WHERE " NEXT EQUALS "0 AND " CHANGED " AND ctid" EQUALS ROW
                " AND pg_catalog.xideq(xmin, " VERSION ")");
    pqbi_put_returning(w, "0");
}

static void put_column_names(const pqbi_writer *w)
{
    pqbi_put(w, " (");
    for (size_t i = 0; i < w->facts->result_width; i++)
        pqbi_buffer_format(w->sql, "c%zu, ", i);
    pqbi_put(w, "n)");
}

/* What the server checks when it stores a row. The casts have checked the domains. */
static void put_checks(const pqbi_writer *w)
{
    const pqbi_table *const table = pqbi_target(w->facts);

    pqbi_buffer_format(w->sql, " AND " PQBI_TO_INT4 "CASE WHEN NOT " PASSES " OR true %s",
                       table->check_conditions);
    for (size_t i = 0; i < table->column_count; i++) {
        if (!table->columns[i].is_not_null || !pqbi_shape_assigns(w->shape, table->columns[i].name))
            continue;
        pqbi_put(w, " AND ");
        pqbi_put_column(w, &table->columns[i]);
        pqbi_put(w, " IS NOT NULL");
    }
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
    pqbi_put(w, "WITH " STEPS " AS (SELECT " STEPS ".* FROM ");
    put_expanded_arrays(w);
    pqbi_put(w, ", LATERAL (WITH RECURSIVE " STEPS " AS (");
    put_first_steps(w);
    pqbi_put(w, " UNION ALL ");
    put_next_steps(w);
    pqbi_put(w, ") TABLE " STEPS ") " STEPS "), " STORED);
    put_column_names(w);
    pqbi_put(w, " AS (");
    put_update(w);
    pqbi_put(w, ") SELECT ");
    /* Only RETURNING says which table a column is from, so its columns follow, with no values. */
    pqbi_put_results(w, FOUND);
    pqbi_put_results(w, STORED);
    pqbi_put(w, FOUND ".n AS " PQBI_POSITION " FROM (SELECT ");
    pqbi_put_items(w, w->shape->returning);
    pqbi_buffer_format(w->sql, "pg_catalog.int4mul(pg_catalog.int4mi(" OWN ", 1), %d)",
                       PQBI_MAX_CHUNK);
    put_from_steps(w);
    pqbi_put(w, " WHERE " PASSES);
    put_checks(w);
    pqbi_put(w, ") " FOUND);
    put_column_names(w);
    if (w->facts->result_width > 0)
        pqbi_put(w, " LEFT JOIN " STORED " ON false");
    put_limit(w);
}
