/* An INSERT takes its rows from a SELECT on the run. */
#include "speed/merge/rewrite/writer.h"

/* The columns that VALUES does not leave to their defaults, and then a SELECT of their values. */
static void put_insert_row(const pqbi_writer *w, const pqbi_column *summed_column)
{
    const char *separator = " (";
    pqbi_span list = w->shape->values;
    pqbi_span item;

    pqbi_put_verb(w);
    for (size_t n = 0; pqbi_span_next_item(&list, &item); n++) {
        if (pqbi_span_is(item, "default"))
            continue;
        pqbi_put(w, separator);
        separator = ", ";
        pqbi_put_quoted(w, pqbi_column_of_item(w->facts, n)->name);
    }
    if (separator[0] == ',')
        pqbi_put(w, ")");
    pqbi_put_clause(w, " ", w->shape->overriding, PQBI_SEES_RUN);

    pqbi_put(w, " SELECT");
    separator = " ";
    list = w->shape->values;
    for (size_t n = 0; pqbi_span_next_item(&list, &item); n++) {
        if (pqbi_span_is(item, "default"))
            continue;
        pqbi_put(w, separator);
        separator = ", ";
        if (pqbi_column_of_item(w->facts, n) == summed_column)
            pqbi_put(w, PQBI_RUN "." PQBI_POSITION);
        else
            pqbi_put_span(w, item, PQBI_SEES_RUN);
    }
}

bool pqbi_updates_by_position(const pqbi_facts *facts)
{
    const pqbi_shape *const shape = facts->shape;

    if (shape->conflict != PQBI_CONFLICT_UPDATES)
        return false;
    for (const pqbi_token *at = shape->assignments.first; at != shape->all.end; at++)
        if (at->kind == PQBI_TOKEN_PARAMETER &&
            pqbi_excluded_column(facts, pqbi_parameter_index(at)) == NULL)
            return true;
    return false;
}

/* False if each statement is sure to affect one row, and any rows come back in their order. */
static bool insert_reports_positions(const pqbi_shape *shape, const pqbi_recipe *recipe)
{
    return recipe->may_skip_rows || recipe->checks_references ||
           (recipe->last_goes_alone && !pqbi_span_is_empty(shape->returning)) ||
           shape->conflict == PQBI_CONFLICT_SKIPS ||
           (shape->conflict == PQBI_CONFLICT_UPDATES &&
            !(pqbi_span_is_empty(shape->condition) && pqbi_span_is_empty(shape->returning)));
}

static void put_values(const pqbi_writer *w)
{
    put_insert_row(w, NULL);
    pqbi_put(w, " FROM");
    if (w->shape->has_queries) {
        pqbi_put_outer_run(w, 0);
    } else {
        pqbi_put(w, " (");
        pqbi_put_arrays(w, w->recipe->numbered, false);
        pqbi_put(w, ") " PQBI_RUN);
    }
    if (w->recipe->returns_positions || pqbi_updates_by_position(w->facts))
        pqbi_put(w, " WHERE " PQBI_LEAVE_POSITION " IS NOT NULL");
    /*
     * In a subquery, an aggregate of parameters alone would become one over the run. A window that
     * nothing uses costs nothing, and makes that an error.
     */
    if (w->shape->has_queries)
        pqbi_put(w, " WINDOW " PQBI_OWN("w") " AS (ORDER BY " PQBI_RUN "." PQBI_POSITION ")");
}

void pqbi_put_conflict(const pqbi_writer *w)
{
    const pqbi_shape *const shape = w->shape;

    if (shape->conflict != PQBI_CONFLICT_FAILS) {
        pqbi_put(w, " ON CONFLICT ");
        pqbi_put_span(w, shape->arbiter, PQBI_SEES_RUN);
        pqbi_put(w, shape->conflict == PQBI_CONFLICT_SKIPS ? " DO NOTHING" : " DO UPDATE");
        pqbi_put_clause(w, " SET ", shape->assignments, PQBI_SEES_EXCLUDED);
        pqbi_put_clause(w, " WHERE ", shape->condition, PQBI_SEES_EXCLUDED);
    }
}

static void put_insert(const pqbi_writer *w)
{
    pqbi_start_reference_check(w);
    put_values(w);
    pqbi_put_conflict(w);
    pqbi_put_returning(w, w->recipe->returns_positions ? PQBI_READ_POSITION : NULL);
    pqbi_end_reference_check(w);
}

void pqbi_put_summed_conflict(const pqbi_writer *w)
{
    const char *const name = w->recipe->counter.column->name;

    pqbi_put_clause(w, " ON CONFLICT ", w->shape->arbiter, PQBI_SEES_RUN);
    pqbi_put(w, " DO UPDATE SET ");
    pqbi_put_quoted(w, name);
    pqbi_put_clause(w, " = ", (pqbi_span){w->shape->alias, w->shape->alias + 1}, PQBI_SEES_RUN);
    pqbi_put(w, ".");
    pqbi_put_quoted(w, name);
    pqbi_put(w, " OPERATOR(pg_catalog.+) excluded.");
    pqbi_put_quoted(w, name);
}

static void put_summed_upsert(const pqbi_writer *w)
{
    put_insert_row(w, w->recipe->counter.column);
    pqbi_put(w, " FROM (");
    pqbi_put_arrays(w, true, false);
    pqbi_put(w, ") " PQBI_RUN);
    pqbi_put_summed_conflict(w);
}

void pqbi_rewrite_insert(const pqbi_facts *facts, pqbi_recipe *recipe)
{
    const pqbi_shape *const shape = facts->shape;

    recipe->returns_positions = insert_reports_positions(shape, recipe);
    /* With no parameters, only the positions can give the run its rows. */
    recipe->numbered = recipe->returns_positions || recipe->width == 0 || shape->has_queries ||
                       pqbi_updates_by_position(facts);
    put_insert(&(pqbi_writer){&recipe->sql, facts, shape, recipe});
    if (recipe->counter.column != NULL)
        put_summed_upsert(&(pqbi_writer){&recipe->summed_sql, facts, shape, recipe});
}
