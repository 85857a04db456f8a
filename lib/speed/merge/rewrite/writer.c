#include "speed/merge/rewrite/writer.h"

#include "speed/merge/limits.h"

void pqbi_put(const pqbi_writer *w, const char *text)
{
    pqbi_buffer_text(w->sql, text);
}

void pqbi_put_quoted(const pqbi_writer *w, const char *name)
{
    pqbi_put(w, "\"");
    for (; *name != '\0'; name++)
        pqbi_buffer_append(w->sql, *name == '"' ? "\"\"" : name, *name == '"' ? 2 : 1);
    pqbi_put(w, "\"");
}

void pqbi_put_column(const pqbi_writer *w, const pqbi_column *column)
{
    pqbi_buffer_append(w->sql, w->shape->alias->text, w->shape->alias->length);
    pqbi_put(w, ".");
    pqbi_put_quoted(w, column->name);
}

void pqbi_put_results(const pqbi_writer *w, const char *subquery)
{
    for (size_t i = 0; i < w->facts->result_width; i++) {
        pqbi_buffer_format(w->sql, "%s.c%zu AS ", subquery, i);
        pqbi_put_quoted(w, w->facts->result_names[i]);
        pqbi_put(w, ", ");
    }
}

void pqbi_put_cast(const pqbi_writer *w, size_t parameter)
{
    if (w->recipe->packings[parameter].element.codec == PQBI_CODEC_ARRAY)
        pqbi_buffer_format(w->sql, "::%s",
                           pqbi_find_type(w->facts, w->facts->parameter_types[parameter])->name);
}

const pqbi_column *pqbi_excluded_column(const pqbi_facts *facts, size_t parameter)
{
    pqbi_span list = facts->shape->values;
    pqbi_span item;

    for (size_t n = 0; pqbi_span_next_item(&list, &item); n++) {
        if (pqbi_span_length(item) != 1 || pqbi_parameter_index(item.first) != parameter)
            continue;
        const pqbi_column *const column = pqbi_column_of_item(facts, n);
        if (column->keeps_value && column->may_select && !pqbi_trigger_may_fill(facts, column) &&
            column->type == facts->parameter_types[parameter])
            return column;
    }
    return NULL;
}

void pqbi_put_parameter(const pqbi_writer *w, size_t parameter, pqbi_scope scope)
{
    if (scope == PQBI_SEES_RUN) {
        pqbi_buffer_format(w->sql, "(" PQBI_RUN "." PQBI_OWN("%zu") ")", parameter + 1);
        return;
    }
    const pqbi_column *const column = pqbi_excluded_column(w->facts, parameter);
    if (column != NULL) {
        pqbi_put(w, "(excluded.");
        pqbi_put_quoted(w, column->name);
        pqbi_put(w, ")");
        return;
    }
    pqbi_buffer_format(w->sql,
                       "($%zu[(" PQBI_READ_POSITION
                       " OPERATOR(pg_catalog.%%) %d) OPERATOR(pg_catalog.+) 1]",
                       parameter + 1, PQBI_MAX_CHUNK);
    pqbi_put_cast(w, parameter);
    pqbi_put(w, ")");
}

static void put_token(const pqbi_writer *w, const pqbi_token *token, pqbi_scope scope)
{
    if (token->kind == PQBI_TOKEN_PARAMETER)
        pqbi_put_parameter(w, pqbi_parameter_index(token), scope);
    else
        pqbi_buffer_append(w->sql, token->text, token->length);
}

static void put_gap_before(const pqbi_writer *w, const pqbi_token *token)
{
    const char *const gap = token[-1].text + token[-1].length;
    pqbi_buffer_append(w->sql, gap, (size_t)(token->text - gap));
}

static const char *before_target(pqbi_verb verb)
{
    switch (verb) {
    case PQBI_VERB_INSERT:
        return "INSERT INTO ";
    case PQBI_VERB_UPDATE:
        return "UPDATE ";
    case PQBI_VERB_DELETE:
        return "DELETE FROM ";
    case PQBI_VERB_SELECT:
        break;
    }
    return "FROM ";
}

void pqbi_put_verb(const pqbi_writer *w)
{
    pqbi_put_clause(w, before_target(w->shape->verb), w->shape->target, PQBI_SEES_RUN);
}

void pqbi_put_span(const pqbi_writer *w, pqbi_span span, pqbi_scope scope)
{
    for (const pqbi_token *at = span.first; at != span.end; at++) {
        if (at != span.first)
            put_gap_before(w, at);
        put_token(w, at, scope);
    }
}

void pqbi_put_clause(const pqbi_writer *w, const char *keyword, pqbi_span span, pqbi_scope scope)
{
    if (pqbi_span_is_empty(span))
        return;
    pqbi_put(w, keyword);
    pqbi_put_span(w, span, scope);
}

/* ---- The run, as rows ---- */

/* In a select list, unnest hands on each row at once, and leaves composite values whole. */
void pqbi_put_arrays(const pqbi_writer *w, bool with_extra, bool hidden)
{
    const size_t width = w->recipe->width;

    pqbi_put(w, "SELECT ");
    for (size_t i = 0; i < width + with_extra; i++) {
        pqbi_buffer_format(w->sql, "%spg_catalog.unnest(%s$%zu%s)", i > 0 ? ", " : "",
                           hidden ? "(SELECT " : "", i + 1, hidden ? ")" : "");
        if (i == width) {
            pqbi_put(w, " AS " PQBI_POSITION);
        } else {
            pqbi_put_cast(w, i);
            pqbi_buffer_format(w->sql, " AS " PQBI_OWN("%zu"), i + 1);
        }
    }
}

#define LIMIT_OR_ERROR                                                                             \
    "CASE WHEN pg_catalog.count(*) OPERATOR(pg_catalog.=) 0 THEN '2147483647'"                     \
    " ELSE '" PQBI_KEYS_EQUAL "' END"

/* A query for a limit that never applies, which fails if two rows have equal keys. */
static void put_key_check(const pqbi_writer *w)
{
    const char *separator = "";

    pqbi_put(w, "SELECT " PQBI_TEXT_TO_INT4(LIMIT_OR_ERROR) " FROM (SELECT FROM (SELECT ");
    for (size_t i = 0; i < w->recipe->width; i++) {
        if (w->recipe->packings[i].is_key) {
            pqbi_buffer_format(w->sql, "%spg_catalog.unnest($%zu) AS k%zu", separator, i + 1, i);
            separator = ", ";
        }
    }
    separator = ") keys GROUP BY ";
    for (size_t i = 0; i < w->recipe->width; i++) {
        if (w->recipe->packings[i].is_key) {
            pqbi_buffer_format(w->sql, "%sk%zu", separator, i);
            separator = ", ";
        }
    }
    pqbi_put(w, " HAVING pg_catalog.count(*) OPERATOR(pg_catalog.>) 1) repeats");
}

/*
 * The planner sees neither the arrays nor the limit, and so
 * expects one row: it plans as for one statement, and keeps that plan for runs of any length.
 */
void pqbi_put_outer_run(const pqbi_writer *w, unsigned preludes)
{
    pqbi_put(w, " (");
    pqbi_put_arrays(w, true, true);
    pqbi_put(w, " LIMIT (");
    if (preludes & PQBI_CHECK_KEYS) {
        pqbi_put(w, "SELECT (");
        put_key_check(w);
        pqbi_put(w, ")");
    } else {
        pqbi_put(w, "SELECT 2147483647");
    }

    const char *separator = " WHERE ";
    if (w->recipe->disables_seqscan && w->recipe->runs_other_queries) {
        pqbi_buffer_format(w->sql, " WHERE %s IS NOT NULL", pqbi_end_plan_limits);
        separator = " AND ";
    }
    if (preludes & PQBI_RESET_POSITION)
        pqbi_buffer_format(w->sql,
                           "%spg_catalog.set_config('pqbatch.position', '0', true) IS NOT NULL",
                           separator);
    pqbi_put(w, ")) " PQBI_RUN);
}

void pqbi_put_items(const pqbi_writer *w, pqbi_span list)
{
    pqbi_span item;

    while (pqbi_span_next_item(&list, &item)) {
        if (pqbi_span_is(item, "*")) {
            pqbi_buffer_append(w->sql, w->shape->alias->text, w->shape->alias->length);
            pqbi_put(w, ".");
        }
        pqbi_put_span(w, item, PQBI_SEES_RUN);
        pqbi_put(w, ", ");
    }
}

void pqbi_put_returning(const pqbi_writer *w, const char *position)
{
    if (position == NULL) {
        pqbi_put_clause(w, " RETURNING ", w->shape->returning, PQBI_SEES_RUN);
        return;
    }
    pqbi_put(w, " RETURNING ");
    pqbi_put_items(w, w->shape->returning);
    pqbi_buffer_format(w->sql, "%s AS " PQBI_POSITION, position);
}
