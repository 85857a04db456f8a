/* Writes the SQL of a merged statement. Each parameter of the original becomes an array. */
#include "merge/recipe.h"

#define OWN(name) "\"" PQBI_OWN_PREFIX name "\""
#define RUN OWN("run")
#define POSITION "\"" PQBI_POSITION_COLUMN "\""

/*
 * RETURNING and DO UPDATE cannot see the row that an INSERT is working on. But the server takes
 * the rows one at a time, so each leaves its position in a setting as it passes.
 */
#define LEAVE_POSITION                                                                             \
    "pg_catalog.set_config('pqbatch.position', " RUN "." POSITION "::pg_catalog.text, true)"
#define READ_POSITION "pg_catalog.current_setting('pqbatch.position')::pg_catalog.int4"

/* The cost that enable_seqscan adds to a foreign key's query would otherwise have it compiled. */
const char pqbi_steer_sql[] =
    "SELECT pg_catalog.concat("
    "pg_catalog.set_config('pqbatch.seqscan', pg_catalog.current_setting('enable_seqscan'), true),"
    " pg_catalog.set_config('pqbatch.jit', pg_catalog.current_setting('jit'), true),"
    " pg_catalog.set_config('enable_seqscan', 'off', true),"
    " pg_catalog.set_config('jit', 'off', true)) AS \"" PQBI_STEER_COLUMN "\"";

const char pqbi_unsteer_sql[] =
    "SELECT pg_catalog.concat("
    "pg_catalog.set_config('enable_seqscan', pg_catalog.current_setting('pqbatch.seqscan'), true),"
    " pg_catalog.set_config('jit', pg_catalog.current_setting('pqbatch.jit'), true))"
    " AS \"" PQBI_STEER_COLUMN "\"";

typedef struct writer {
    pqbi_buffer *sql;
    const pqbi_facts *facts;
    const pqbi_shape *shape;
    const pqbi_recipe *recipe;
} writer;

/* How a parameter is reached. */
typedef enum { FROM_RUN, ON_CONFLICT } reach;

static void put(const writer *w, const char *text)
{
    pqbi_buffer_text(w->sql, text);
}

static void put_quoted(const writer *w, const char *name)
{
    put(w, "\"");
    for (; *name != '\0'; name++)
        pqbi_buffer_append(w->sql, *name == '"' ? "\"\"" : name, *name == '"' ? 2 : 1);
    put(w, "\"");
}

static void put_cast(const writer *w, size_t parameter)
{
    if (w->recipe->slots[parameter].element.codec == PQBI_CODEC_ARRAY)
        pqbi_buffer_format(w->sql, "::%s",
                           pqbi_type_fact(w->facts, w->facts->types[parameter], PQBI_TYPE_NAME));
}

/* A column of EXCLUDED that holds the parameter's value unchanged, or -1. */
static int echoing_column(const pqbi_facts *facts, size_t parameter)
{
    pqbi_span list = facts->shape->values;
    pqbi_span item;

    for (size_t n = 0; pqbi_span_next_item(&list, &item); n++) {
        if (pqbi_span_length(item) != 1 || pqbi_parameter_index(item.first) != parameter)
            continue;
        const int column = pqbi_column_of_item(facts, n);
        if (pqbi_column_flag(facts, column, PQBI_COLUMN_ECHOES_VALUE) &&
            pqbi_column_number(facts, column, PQBI_COLUMN_TYPE) == facts->types[parameter])
            return column;
    }
    return -1;
}

static void put_parameter(const writer *w, size_t parameter, reach how)
{
    if (how == FROM_RUN) {
        pqbi_buffer_format(w->sql, "(" RUN "." OWN("%zu") ")", parameter + 1);
        return;
    }
    const int column = echoing_column(w->facts, parameter);
    if (column >= 0) {
        put(w, "(excluded.");
        put_quoted(w, pqbi_column_name(w->facts, column));
        put(w, ")");
        return;
    }
    pqbi_buffer_format(w->sql, "($%zu[" READ_POSITION " %% %d + 1]", parameter + 1, PQBI_MAX_CHUNK);
    put_cast(w, parameter);
    put(w, ")");
}

/* Copies tokens with whatever stands between them, and replaces the parameters. */
static void put_span(const writer *w, pqbi_span span, reach how)
{
    for (const pqbi_token *at = span.first; at != span.end; at++) {
        if (at != span.first) {
            const char *const gap = at[-1].text + at[-1].length;
            pqbi_buffer_append(w->sql, gap, (size_t)(at->text - gap));
        }
        if (at->kind == PQBI_TOKEN_PARAMETER)
            put_parameter(w, pqbi_parameter_index(at), how);
        else
            pqbi_buffer_append(w->sql, at->text, at->length);
    }
}

static void put_clause(const writer *w, const char *keyword, pqbi_span span, reach how)
{
    if (pqbi_span_is_empty(span))
        return;
    put(w, keyword);
    put_span(w, span, how);
}

/* ---- The run, as rows ---- */

/* In a select list, unnest hands on each row at once, and leaves composite values whole. */
static void put_arrays(const writer *w, bool with_extra, bool hidden)
{
    const size_t width = w->recipe->width;

    put(w, "SELECT ");
    for (size_t i = 0; i < width + with_extra; i++) {
        pqbi_buffer_format(w->sql, "%spg_catalog.unnest(%s$%zu%s)", i > 0 ? ", " : "",
                           hidden ? "(SELECT " : "", i + 1, hidden ? ")" : "");
        if (i == width) {
            put(w, " AS " POSITION);
        } else {
            put_cast(w, i);
            pqbi_buffer_format(w->sql, " AS " OWN("%zu"), i + 1);
        }
    }
}

/* A query for a limit that never applies, which fails if two rows have equal keys. */
static void put_key_check(const writer *w)
{
    const char *separator = "";

    put(w, "SELECT (CASE WHEN pg_catalog.count(*) = 0 THEN '2147483647' ELSE '" PQBI_KEYS_EQUAL
           "' END)::pg_catalog.int4 FROM (SELECT FROM (SELECT ");
    for (size_t i = 0; i < w->recipe->width; i++) {
        if (w->recipe->slots[i].is_key) {
            pqbi_buffer_format(w->sql, "%spg_catalog.unnest($%zu) AS k%zu", separator, i + 1, i);
            separator = ", ";
        }
    }
    separator = ") keys GROUP BY ";
    for (size_t i = 0; i < w->recipe->width; i++) {
        if (w->recipe->slots[i].is_key) {
            pqbi_buffer_format(w->sql, "%sk%zu", separator, i);
            separator = ", ";
        }
    }
    put(w, " HAVING pg_catalog.count(*) > 1) repeats");
}

/*
 * The run as the outer side of a join. The planner sees neither the arrays nor the limit, and so
 * expects one row: it plans as for one statement, and keeps that plan for runs of any length.
 */
static void put_outer_run(const writer *w, bool check_keys)
{
    put(w, " (");
    put_arrays(w, true, true);
    put(w, " LIMIT (");
    if (check_keys)
        put_key_check(w);
    else
        put(w, "SELECT 2147483647");
    put(w, ")) " RUN);
}

/* The statement's own RETURNING, and then the position if that is not NULL. */
static void put_returning(const writer *w, const char *position)
{
    const char *separator = " RETURNING ";
    pqbi_span item;

    for (pqbi_span list = w->shape->returning; pqbi_span_next_item(&list, &item);) {
        put(w, separator);
        separator = ", ";
        if (pqbi_span_is(item, "*")) {
            pqbi_buffer_append(w->sql, w->shape->alias->text, w->shape->alias->length);
            put(w, ".");
        }
        put_span(w, item, FROM_RUN);
    }
    if (position != NULL)
        pqbi_buffer_format(w->sql, "%s%s AS " POSITION, separator, position);
}

/* ---- Statements ---- */

/* The columns that VALUES does not leave to their defaults, and then a SELECT of their values. */
static void put_insert_row(const writer *w, int summed_column)
{
    const char *separator = " (";
    pqbi_span list = w->shape->values;
    pqbi_span item;

    put_clause(w, "INSERT INTO ", w->shape->target, FROM_RUN);
    for (size_t n = 0; pqbi_span_next_item(&list, &item); n++) {
        if (pqbi_span_is(item, "default"))
            continue;
        put(w, separator);
        separator = ", ";
        put_quoted(w, pqbi_column_name(w->facts, pqbi_column_of_item(w->facts, n)));
    }
    if (separator[0] == ',')
        put(w, ")");
    put_clause(w, " ", w->shape->overriding, FROM_RUN);

    put(w, " SELECT");
    separator = " ";
    list = w->shape->values;
    for (size_t n = 0; pqbi_span_next_item(&list, &item); n++) {
        if (pqbi_span_is(item, "default"))
            continue;
        put(w, separator);
        separator = ", ";
        if (summed_column >= 0 && pqbi_column_of_item(w->facts, n) == summed_column)
            put(w, RUN "." POSITION);
        else
            put_span(w, item, FROM_RUN);
    }
}

/* True if DO UPDATE has a parameter that can be reached only through its array. */
static bool updates_by_position(const pqbi_facts *facts)
{
    const pqbi_shape *const shape = facts->shape;

    if (shape->conflict != PQBI_CONFLICT_UPDATES)
        return false;
    for (const pqbi_token *at = shape->assignments.first; at != shape->all.end; at++)
        if (at->kind == PQBI_TOKEN_PARAMETER && echoing_column(facts, pqbi_parameter_index(at)) < 0)
            return true;
    return false;
}

/* False if each statement is sure to affect one row, and any rows come back in their order. */
static bool insert_reports_positions(const pqbi_shape *shape)
{
    return shape->conflict == PQBI_CONFLICT_SKIPS ||
           (shape->conflict == PQBI_CONFLICT_UPDATES &&
            !(pqbi_span_is_empty(shape->condition) && pqbi_span_is_empty(shape->returning)));
}

static void put_insert(const writer *w)
{
    const pqbi_shape *const shape = w->shape;
    const bool reports = insert_reports_positions(shape);

    put_insert_row(w, -1);
    put(w, " FROM (");
    put_arrays(w, w->recipe->numbered, false);
    put(w, ") " RUN);
    if (reports || updates_by_position(w->facts))
        put(w, " WHERE " LEAVE_POSITION " IS NOT NULL");
    if (shape->conflict != PQBI_CONFLICT_FAILS) {
        put(w, " ON CONFLICT ");
        put_span(w, shape->arbiter, FROM_RUN);
        put(w, shape->conflict == PQBI_CONFLICT_SKIPS ? " DO NOTHING" : " DO UPDATE");
        put_clause(w, " SET ", shape->assignments, ON_CONFLICT);
        put_clause(w, " WHERE ", shape->condition, ON_CONFLICT);
    }
    put_returning(w, reports ? READ_POSITION : NULL);
}

static void put_summed_upsert(const writer *w)
{
    const int column = w->recipe->counter.column;
    const char *const name = pqbi_column_name(w->facts, column);

    put_insert_row(w, column);
    put(w, " FROM (");
    put_arrays(w, true, false);
    put_clause(w, ") " RUN " ON CONFLICT ", w->shape->arbiter, FROM_RUN);
    put(w, " DO UPDATE SET ");
    put_quoted(w, name);
    put_clause(w, " = ", (pqbi_span){w->shape->alias, w->shape->alias + 1}, FROM_RUN);
    put(w, ".");
    put_quoted(w, name);
    put(w, " + excluded.");
    put_quoted(w, name);
}

/* OFFSET keeps the original a subquery, which runs once for each row of the run, in turn. */
static void put_lookup(const writer *w)
{
    const PGresult *const description = w->facts->answers[PQBI_ASK_DESCRIPTION];
    const int columns = PQnfields(description);

    put(w, "SELECT ");
    for (int i = 0; i < columns; i++) {
        pqbi_buffer_format(w->sql, OWN("found") ".c%d AS ", i);
        put_quoted(w, PQfname(description, i));
        put(w, ", ");
    }
    put(w, RUN "." POSITION " FROM");
    put_outer_run(w, false);
    put_clause(w, ", LATERAL (SELECT * FROM (", w->shape->all, FROM_RUN);
    put(w, ") " OWN("one") " OFFSET 0) " OWN("found"));
    for (int i = 0; i < columns; i++)
        pqbi_buffer_format(w->sql, "%sc%d%s", i == 0 ? " (" : ", ", i, i + 1 == columns ? ")" : "");
}

/*
 * UPDATE and DELETE. No hash or merge join can use = ANY. The other conditions are tied to the
 * run, so that they offer no way into the table that could be the join's outer side.
 */
static void put_change(const writer *w)
{
    const pqbi_shape *const shape = w->shape;
    const bool update = shape->verb == PQBI_VERB_UPDATE;
    const char *separator = " WHERE ";
    bool filtered = shape->filter_count > 0;

    put_clause(w, update ? "UPDATE " : "DELETE FROM ", shape->target, FROM_RUN);
    put_clause(w, " SET ", shape->assignments, FROM_RUN);
    put(w, update ? " FROM" : " USING");
    put_outer_run(w, update && !w->recipe->exact_keys);
    for (size_t n = 0; n < shape->equality_count; n++) {
        filtered |= !w->recipe->equality_is_key[n];
        if (!w->recipe->equality_is_key[n])
            continue;
        put_clause(w, separator, shape->equalities[n].column, FROM_RUN);
        separator = " AND ";
        put(w, " = ANY (ARRAY[");
        put_parameter(w, shape->equalities[n].parameter, FROM_RUN);
        put(w, "])");
    }
    if (filtered) {
        put_clause(w, " AND CASE WHEN " RUN "." POSITION " IS NOT NULL THEN (", shape->condition,
                   FROM_RUN);
        put(w, ") END");
    }
    put_returning(w, RUN "." POSITION);
}

void pqbi_rewrite(const pqbi_facts *facts, pqbi_recipe *recipe)
{
    const pqbi_shape *const shape = facts->shape;
    const writer w = {&recipe->sql, facts, shape, recipe};

    recipe->steers_planner = shape->verb == PQBI_VERB_UPDATE || shape->verb == PQBI_VERB_DELETE;
    recipe->returns_positions = shape->verb != PQBI_VERB_INSERT || insert_reports_positions(shape);
    recipe->numbered =
        recipe->returns_positions || recipe->width == 0 || updates_by_position(facts);
    if (shape->verb == PQBI_VERB_INSERT)
        put_insert(&w);
    else if (shape->verb == PQBI_VERB_SELECT)
        put_lookup(&w);
    else
        put_change(&w);
    if (recipe->counter.column >= 0)
        put_summed_upsert(&(writer){&recipe->summed_sql, facts, shape, recipe});
}
