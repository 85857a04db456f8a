/* An INSERT takes its rows from a SELECT on the run. */
#include "speed/merge/rewrite/writer.h"

/* The columns that VALUES does not leave to their defaults, and then a SELECT of their values. */
static void put_insert_row(const pqbi_writer *w)
{
    pqbi_span list = w->shape->values;
    pqbi_span item;
    size_t given = 0;

    pqbi_put(w, "INSERT INTO @target");
    for (size_t n = 0; pqbi_span_next_item(&list, &item); n++)
        if (!pqbi_span_is(item, "default"))
            pqbi_put(w, "%s" PQBI_NAME, given++ > 0 ? ", " : " (",
                     pqbi_column_of_item(w->facts, n)->name);
    pqbi_put(w, "%s @overriding SELECT ", given > 0 ? ")" : "");

    list = w->shape->values;
    while (pqbi_span_next_item(&list, &item)) {
        if (pqbi_span_is(item, "default"))
            continue;
        pqbi_put(w, "@,");
        pqbi_put_span(w, item);
    }
}

/* ---- ON CONFLICT ---- */

/* A column of EXCLUDED that holds the parameter's value unchanged, or NULL. */
static const pqbi_column *excluded_column(const pqbi_facts *facts, size_t parameter)
{
    for (size_t i = 0; i < pqbi_target(facts)->column_count; i++) {
        const pqbi_column *const column = &pqbi_target(facts)->columns[i];
        if (pqbi_bare_parameter(column->given) == parameter && column->keeps_value &&
            column->may_select && !column->is_filled_by_trigger &&
            column->type == facts->parameter_types[parameter])
            return column;
    }
    return NULL;
}

bool pqbi_updates_by_position(const pqbi_facts *facts)
{
    const pqbi_shape *const shape = facts->shape;

    if (shape->conflict != PQBI_CONFLICT_UPDATES)
        return false;
    for (const pqbi_token *at = shape->assignments.first; at != shape->all.end; at++)
        if (at->kind == PQBI_TOKEN_PARAMETER &&
            excluded_column(facts, pqbi_parameter_index(at)) == NULL)
            return true;
    return false;
}

/* DO UPDATE cannot see the run. */
static void put_excluded(const pqbi_writer *w, size_t parameter)
{
    const pqbi_column *const column = excluded_column(w->facts, parameter);

    if (column != NULL) {
        pqbi_put(w, "(excluded." PQBI_NAME ")", column->name);
        return;
    }
    pqbi_put(w, "($%zu[(" PQBI_READ_POSITION " %s %zu) OPERATOR(pg_catalog.+) 1]", parameter + 1,
             "OPERATOR(pg_catalog.%)", (size_t)PQBI_MAX_CHUNK);
    pqbi_put_cast(w, parameter);
    pqbi_put(w, ")");
}

void pqbi_put_conflict(const pqbi_writer *w)
{
    pqbi_writer update = *w;

    update.put_parameter = put_excluded;
    if (w->shape->conflict == PQBI_CONFLICT_SKIPS)
        pqbi_put(w, " ON CONFLICT @arbiter DO NOTHING");
    else if (w->shape->conflict == PQBI_CONFLICT_UPDATES)
        pqbi_put(&update, " ON CONFLICT @arbiter DO UPDATE SET @assignments%s@condition",
                 pqbi_span_is_empty(w->shape->condition) ? "" : " WHERE ");
}

/* ---- A table that refers to itself ---- */

#define DONE PQBI_OWN("done")
/* The rows of one statement may come in any order, so only its place in the chunk counts. */
#define FIRST_STATEMENT "pg_catalog.min(pg_catalog.int4div(n, %zu)) FILTER (WHERE "

/*
 * Such a foreign key is checked at the end of a merged statement, when a later statement's row may
 * have satisfied it. So the INSERT is a WITH query, which also returns the keys' columns, and the
 * query around it fails if a row came before its parent.
 */
static void put_reference_check(const pqbi_writer *w)
{
    const pqbi_oids columns = pqbi_target(w->facts)->own_references;

    for (size_t i = 0; i < columns.count; i++)
        pqbi_put(w, ", " PQBI_COLUMN " AS k%zu",
                 pqbi_column_numbered(w->facts, columns.oids[i])->name, i);
    pqbi_put(w, ") SELECT ");
    pqbi_put_results(w, DONE);
    pqbi_put(w,
             "n AS " PQBI_POSITION " FROM " DONE " LIMIT (SELECT " PQBI_TO_INT4 "CASE WHEN false");
    for (size_t i = 0; i < columns.count; i += 2)
        pqbi_put(w,
                 " OR EXISTS (SELECT FROM (SELECT n, true AS is_parent, k%zu AS k FROM " DONE
                 " UNION ALL SELECT n, false, k%zu FROM " DONE " WHERE k%zu IS NOT NULL) keys"
                 " GROUP BY k HAVING " FIRST_STATEMENT
                 "NOT is_parent) OPERATOR(pg_catalog.<) " FIRST_STATEMENT "is_parent))",
                 i + 1, i, i, (size_t)PQBI_MAX_CHUNK, (size_t)PQBI_MAX_CHUNK);
    pqbi_put(w, " THEN '" PQBI_GAVE_UP
                "a row is out of turn with its parent' ELSE '2147483647' END)))");
}

/* ---- The whole ---- */

/* False if each statement is sure to affect one row, and any rows come back in their order. */
static bool insert_reports_positions(const pqbi_shape *shape, const pqbi_recipe *recipe)
{
    return recipe->may_skip_rows || recipe->checks_references ||
           (recipe->last_goes_alone && !pqbi_span_is_empty(shape->returning)) ||
           shape->conflict == PQBI_CONFLICT_SKIPS ||
           (shape->conflict == PQBI_CONFLICT_UPDATES &&
            !(pqbi_span_is_empty(shape->condition) && pqbi_span_is_empty(shape->returning)));
}

void pqbi_rewrite_insert(const pqbi_facts *facts, pqbi_recipe *recipe)
{
    const pqbi_shape *const shape = facts->shape;
    const pqbi_writer w = pqbi_writer_to(&recipe->sql, facts, recipe);

    recipe->returns_positions = insert_reports_positions(shape, recipe);
    const bool leaves_positions = recipe->returns_positions || pqbi_updates_by_position(facts);
    /* With no parameters, only the positions can give the run its rows. */
    recipe->numbered = leaves_positions || recipe->width == 0 || shape->has_queries;

    if (recipe->checks_references)
        pqbi_put(&w, "WITH " DONE " (@columns@,n) AS (");
    put_insert_row(&w);
    pqbi_put(&w, shape->has_queries ? " FROM @outer_run" : " FROM @run");
    if (leaves_positions)
        pqbi_put(&w, " WHERE pg_catalog.set_config('pqbatch.position', %s, true) IS NOT NULL",
                 PQBI_INT4_TO_TEXT(PQBI_OWN_POSITION));
    /*
     * In a subquery, an aggregate of parameters alone would become one over the run. A window that
     * nothing uses costs nothing, and makes that an error.
     */
    if (shape->has_queries)
        pqbi_put(&w, " WINDOW " PQBI_OWN("w") " AS (ORDER BY " PQBI_OWN_POSITION ")");
    pqbi_put_conflict(&w);
    if (recipe->returns_positions)
        pqbi_put(&w, " RETURNING @items" PQBI_READ_POSITION " AS " PQBI_POSITION);
    else if (!pqbi_span_is_empty(shape->returning))
        pqbi_put(&w, " RETURNING @returning");
    if (recipe->checks_references)
        put_reference_check(&w);
}
