/*
 * A bare INSERT keeps its usual form, which Citus turns into a COPY. With ON CONFLICT or RETURNING
 * that form would open a connection for each shard, so such an INSERT lists its rows in VALUES.
 */
#include "speed/merge/citus/citus.h"

#define STORED PQBI_OWN("stored")

/* The columns by which a row that comes back is known. */
typedef struct match {
    const pqbi_column *keys[PQBI_MOST_KEYS];
    size_t count;
    /* Rows with equal keys drew this column from a sequence, in the order of their statements. */
    const pqbi_column *drawn;
} match;

/* ---- The keys ---- */

bool pqbi_is_plain_key(const pqbi_facts *facts, const pqbi_column *column, size_t parameter)
{
    const Oid type = facts->parameter_types[parameter];

    if (pqbi_is_integer_type(type))
        return pqbi_is_integer_type(column->type);
    if (pqbi_is_string_type(type))
        return pqbi_is_string_type(column->type) && column->is_deterministic;
    return type == column->type && column->keeps_value &&
           (type == PQBI_OID_UUID || type == PQBI_OID_DATE || type == PQBI_OID_TIMESTAMP ||
            type == PQBI_OID_TIMESTAMPTZ);
}

/* An updated row has its statement's values only in the columns on which the two conflicted. */
static bool find_match(const pqbi_facts *facts, pqbi_recipe *recipe, match *found)
{
    const pqbi_table *const table = pqbi_target(facts);
    const pqbi_conflict conflict = facts->shape->conflict;

    for (size_t i = 0; i < table->column_count; i++) {
        const pqbi_column *const column = &table->columns[i];
        const size_t parameter = pqbi_bare_parameter(column->given);
        const bool is_plain = parameter != SIZE_MAX && found->count < PQBI_MOST_KEYS &&
                              column->may_select && pqbi_is_plain_key(facts, column, parameter);

        if (conflict == PQBI_CONFLICT_UPDATES && !column->is_in_arbiter)
            continue;
        if (conflict == PQBI_CONFLICT_UPDATES &&
            (!is_plain || column->is_updated || table->has_odd_uniqueness))
            return false;
        if (is_plain)
            found->keys[found->count++] = column;
        else if (conflict == PQBI_CONFLICT_FAILS && column->may_select &&
                 column->default_sequence != PQBI_ANY_SEQUENCE &&
                 pqbi_is_integer_type(column->type) && column->takes_default)
            found->drawn = column;
    }
    if (found->drawn == NULL && conflict != PQBI_CONFLICT_UPDATES) {
        recipe->repeats = PQBI_REPEATS_NEW_ROUND;
        for (size_t i = 0; i < found->count; i++)
            recipe->packings[pqbi_bare_parameter(found->keys[i]->given)].is_key = true;
    }
    return found->count > 0 || found->drawn != NULL;
}

/* ---- The SQL ---- */

/* One text for a row's keys, NULLs among them. A column's length may cut spaces off a string. */
static void put_keys(const pqbi_writer *w, const match *by, bool of_run)
{
    pqbi_put(w, "pg_catalog.concat(ROW(");
    for (size_t i = 0; i < by->count; i++) {
        const bool may_be_cut = pqbi_is_string_type(by->keys[i]->type) && !by->keys[i]->keeps_value;
        pqbi_put(w, "@,%s(", may_be_cut ? "pg_catalog.rtrim" : "");
        if (of_run)
            pqbi_put_span(w, by->keys[i]->given);
        else
            pqbi_put(w, "k%zu", i);
        pqbi_put(w, ")");
    }
    pqbi_put(w, "))");
}

/* The keys, and a number that tells equal ones apart. If nothing can, the two sides' differ. */
static void put_tag(const pqbi_writer *w, const match *by, bool of_run)
{
    pqbi_put(w, "pg_catalog.concat(");
    put_keys(w, by, of_run);
    if (by->drawn == NULL && !of_run) {
        pqbi_put(w, ", 1) AS tag");
        return;
    }
    pqbi_put(w, ", pg_catalog.%s OVER (PARTITION BY ",
             by->drawn != NULL ? "row_number()" : "count(*)");
    put_keys(w, by, of_run);
    pqbi_put(w, " COLLATE pg_catalog.\"C\"");
    if (by->drawn != NULL)
        pqbi_put(w, of_run ? " ORDER BY " PQBI_POSITION : " ORDER BY drawn");
    pqbi_put(w, ")) AS tag");
}

static void put_start_of_matching(const pqbi_writer *w, const match *by)
{
    pqbi_put(w, "WITH " STORED " (@columns");
    for (size_t i = 0; i < by->count; i++)
        pqbi_put(w, "@,k%zu", i);
    pqbi_put(w, by->drawn != NULL ? "@,drawn) AS (" : ") AS (");
}

static void put_matching(const pqbi_writer *w, const match *by)
{
    pqbi_put(w, " RETURNING @items");
    for (size_t i = 0; i < by->count + (by->drawn != NULL); i++)
        pqbi_put(w, "@," PQBI_COLUMN, (i < by->count ? by->keys[i] : by->drawn)->name);
    pqbi_put(w, ") SELECT ");
    pqbi_put_results(w, "found");
    pqbi_put(w,
             PQBI_TO_INT4 "COALESCE(%s, '" PQBI_GAVE_UP "a row matches no one statement')))"
                          " AS " PQBI_POSITION " FROM (SELECT *, ",
             PQBI_INT4_TO_TEXT("given." PQBI_POSITION));
    put_tag(w, by, false);
    pqbi_put(w, " FROM " STORED ") found LEFT JOIN (SELECT " PQBI_POSITION ", ");
    put_tag(w, by, true);
    pqbi_put(
        w,
        " FROM @run) given ON found.tag COLLATE pg_catalog.\"C\" OPERATOR(pg_catalog.=) given.tag");
}

pqbi_merge_reason pqbi_citus_insert(const pqbi_footprint *footprint, pqbi_recipe *recipe)
{
    const pqbi_facts *const facts = footprint->facts;
    const pqbi_shape *const shape = facts->shape;
    const pqbi_column *const column = recipe->citus.column;
    const pqbi_writer w = pqbi_writer_to(&recipe->sql, facts, recipe);
    match by = {0};

    if (column != NULL)
        recipe->citus.parameter = pqbi_bare_parameter(column->given);
    if (shape->conflict == PQBI_CONFLICT_FAILS && pqbi_span_is_empty(shape->returning)) {
        pqbi_rewrite_insert(facts, recipe);
        return PQBI_WHY_NONE;
    }
    /* Citus draws for the items of a list first, and then for the columns that it leaves out. */
    if (footprint->early.count > 1)
        return PQBI_WHY_SEQUENCE;
    /* Citus refuses a parameter for the distribution column, but not EXCLUDED in its place. */
    if (pqbi_updates_by_position(facts) ||
        (column != NULL && pqbi_span_has_parameter(column->assigned)))
        return PQBI_WHY_SHARD_ORDER;

    recipe->numbered = recipe->returns_positions = shape->conflict != PQBI_CONFLICT_UPDATES ||
                                                   !pqbi_span_is_empty(shape->condition) ||
                                                   !pqbi_span_is_empty(shape->returning);
    if (recipe->width == 0 || pqbi_span_mentions(shape->overriding, "user") ||
        (recipe->returns_positions && !find_match(facts, recipe, &by)))
        return PQBI_WHY_SHARD_ROWS;

    if (recipe->returns_positions)
        put_start_of_matching(&w, &by);
    /* All up to the first parenthesis of VALUES. */
    pqbi_put_span(&w, (pqbi_span){shape->all.first, shape->values.first - 1});
    recipe->citus.rows_at = recipe->sql.length;
    pqbi_put_conflict(&w);
    if (recipe->returns_positions)
        put_matching(&w, &by);
    if (by.drawn != NULL)
        pqbi_guard_rising(&recipe->guard_sql, by.drawn->default_sequence);
    return recipe->guard_sql.failed ? PQBI_WHY_NO_MEMORY : PQBI_WHY_NONE;
}

/* ---- The rows ---- */

/* The statement's own row, with its parameters moved past so many others. */
static void put_row(const pqbi_writer *w, size_t before)
{
    const pqbi_span row = {w->shape->values.first - 1, w->shape->values.end + 1};
    const char *start = row.first->text;

    for (const pqbi_token *at = row.first; at != row.end; at++) {
        if (at->kind != PQBI_TOKEN_PARAMETER)
            continue;
        pqbi_buffer_append(w->sql, start, (size_t)(at->text - start));
        pqbi_buffer_format(w->sql, "$%zu", before + 1 + pqbi_parameter_index(at));
        start = at->text + at->length;
    }
    pqbi_buffer_append(w->sql, start, (size_t)(row.end[-1].text + 1 - start));
}

/* The arrays stand in front of the rows' values only where the matching reads them. */
void pqbi_citus_list_rows(pqbi_workspace *work, const pqbi_facts *facts, const pqbi_round *round,
                          pqbi_chunk_role role, int result_format)
{
    const pqbi_recipe *const recipe = work->recipe;
    const pqbi_writer w = pqbi_writer_to(&work->text, facts, recipe);
    const char *const sql = recipe->sql.bytes;
    size_t values = recipe->returns_positions ? recipe->width + 1 : 0;

    pqbi_buffer_append(w.sql, sql, recipe->citus.rows_at);
    for (size_t n = 0; n < round->count; n++, values += recipe->width) {
        pqbi_buffer_text(w.sql, n > 0 ? "," : " ");
        put_row(&w, values);
    }
    pqbi_buffer_text(w.sql, sql + recipe->citus.rows_at);
    pqbi_add_request(work, role, NULL, values, result_format);

    if (recipe->returns_positions)
        pqbi_add_arrays(work, round);
    for (uint32_t n = 0, i = round->first; n < round->count; n++, i = work->rows[i].next)
        for (size_t p = 0; p < recipe->width; p++)
            pqbi_add_value(work, facts->parameter_types[p],
                           work->cells[i * recipe->width + p].given);
}
