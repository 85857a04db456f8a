#include "speed/merge/rewrite/writer.h"

#include <assert.h>
#include <stdarg.h>

pqbi_writer pqbi_writer_to(pqbi_buffer *sql, const pqbi_facts *facts, const pqbi_recipe *recipe)
{
    return (pqbi_writer){sql, facts, facts->shape, recipe, NULL};
}

void pqbi_put_cast(const pqbi_writer *w, size_t parameter)
{
    if (w->recipe->packings[parameter].element.codec == PQBI_CODEC_ARRAY)
        pqbi_put(w, "::%s", pqbi_find_type(w->facts, w->facts->parameter_types[parameter])->name);
}

void pqbi_put_span(const pqbi_writer *w, pqbi_span span)
{
    for (const pqbi_token *at = span.first; at != span.end; at++) {
        const char *const gap = at != span.first ? at[-1].text + at[-1].length : at->text;
        pqbi_buffer_append(w->sql, gap, (size_t)(at->text - gap));
        if (at->kind != PQBI_TOKEN_PARAMETER)
            pqbi_buffer_append(w->sql, at->text, at->length);
        else if (w->put_parameter != NULL)
            w->put_parameter(w, pqbi_parameter_index(at));
        else
            pqbi_buffer_format(w->sql, PQBI_VALUE, pqbi_parameter_index(at) + 1);
    }
}

void pqbi_put_results(const pqbi_writer *w, const char *subquery)
{
    for (size_t i = 0; i < w->facts->result_width; i++)
        pqbi_put(w, "%s.c%zu AS " PQBI_NAME ", ", subquery, i, w->facts->result_names[i]);
}

/* OFFSET keeps the original a subquery, which is executed once for each row of the run, in turn. */
void pqbi_put_lookup(const pqbi_writer *w)
{
    pqbi_put(w, "SELECT ");
    pqbi_put_results(w, PQBI_OWN("found"));
    pqbi_put(w,
             PQBI_OWN_POSITION " FROM @outer_run, LATERAL (SELECT * FROM (@all) " PQBI_OWN("one"));
    pqbi_put(w, " OFFSET 0) " PQBI_OWN("found") " (@columns)");
}

/* ---- The run, as rows ---- */

/* In a select list, unnest hands on each row at once, and leaves composite values whole. */
static void put_arrays(const pqbi_writer *w, const char *before, const char *after, bool with_extra)
{
    for (size_t i = 0; i < w->recipe->width; i++) {
        pqbi_put(w, "@,pg_catalog.unnest(%s$%zu%s)", before, i + 1, after);
        pqbi_put_cast(w, i);
        pqbi_put(w, " AS " PQBI_OWN("%zu"), i + 1);
    }
    if (with_extra)
        pqbi_put(w, "@,pg_catalog.unnest(%s$%zu%s) AS " PQBI_POSITION, before, w->recipe->width + 1,
                 after);
}

/* The array after the parameters' own becomes PQBI_POSITION. */
static void put_run(const pqbi_writer *w)
{
    pqbi_put(w, "(SELECT ");
    put_arrays(w, "", "", w->recipe->numbered);
    pqbi_put(w, ") " PQBI_RUN);
}

/* A query for a limit that never applies, which fails if two rows have equal keys. */
static void put_key_check(const pqbi_writer *w)
{
    pqbi_put(w, "(SELECT " PQBI_TO_INT4 "CASE WHEN pg_catalog.count(*) OPERATOR(pg_catalog.=) 0"
                " THEN '2147483647' ELSE '" PQBI_KEYS_EQUAL "' END)) FROM (SELECT FROM (SELECT ");
    for (size_t i = 0; i < w->recipe->width; i++)
        if (w->recipe->packings[i].is_key)
            pqbi_put(w, "@,pg_catalog.unnest($%zu) AS k%zu", i + 1, i);
    pqbi_put(w, ") keys GROUP BY ");
    for (size_t i = 0; i < w->recipe->width; i++)
        if (w->recipe->packings[i].is_key)
            pqbi_put(w, "@,k%zu", i);
    pqbi_put(w, " HAVING pg_catalog.count(*) OPERATOR(pg_catalog.>) 1) repeats)");
}

/*
 * The run as the outer side of a join. The planner sees neither the arrays nor the limit, and so
 * expects one row: it plans as for one statement, and keeps that plan for runs of any length. The
 * limit also does all that must be done before the first row.
 */
static void put_outer_run(const pqbi_writer *w)
{
    const pqbi_recipe *const recipe = w->recipe;
    const bool is_change = pqbi_shape_does(w->shape, PQBI_UPDATES | PQBI_DELETES);
    const bool ends_limits = recipe->disables_seqscan && recipe->runs_other_queries;

    pqbi_put(w, "(SELECT ");
    put_arrays(w, "(SELECT ", ")", true);
    pqbi_put(w, " LIMIT (SELECT ");
    if (is_change && !recipe->exact_keys)
        put_key_check(w);
    else
        pqbi_put(w, "2147483647");
    if (ends_limits)
        pqbi_put(w, " WHERE %s IS NOT NULL", pqbi_end_plan_limits);
    if (is_change && recipe->in_order)
        pqbi_put(w, " %s pg_catalog.set_config('pqbatch.position', '0', true) IS NOT NULL",
                 ends_limits ? "AND" : "WHERE");
    pqbi_put(w, ")) " PQBI_RUN);
}

/* ---- The other parts ---- */

/* A write up to the end of its assignments, and the word by which it joins another table. */
static void put_change(const pqbi_writer *w)
{
    if (pqbi_shape_does(w->shape, PQBI_UPDATES))
        pqbi_put(w, "UPDATE @target SET @assignments FROM");
    else
        pqbi_put(w, "DELETE FROM @target USING");
}

/* The items of the statement's RETURNING or select list, each before a comma. */
static void put_items(const pqbi_writer *w)
{
    pqbi_span list =
        pqbi_shape_does(w->shape, PQBI_MODIFIES)
            ? w->shape->returning
            : pqbi_select_list((pqbi_span){w->shape->all.first + 1, w->shape->all.end});

    for (pqbi_span item; pqbi_span_next_item(&list, &item); pqbi_put(w, ", ")) {
        if (pqbi_span_is(item, "*"))
            pqbi_put(w, "@alias.");
        pqbi_put_span(w, item);
    }
}

/* Names for those, whose own may be alike. */
static void put_columns(const pqbi_writer *w)
{
    for (size_t i = 0; i < w->facts->result_width; i++)
        pqbi_put(w, "@,c%zu", i);
}

static void put_comma(const pqbi_writer *w)
{
    if (w->sql->length > 0 && strchr(" (", w->sql->bytes[w->sql->length - 1]) == NULL)
        pqbi_buffer_text(w->sql, ", ");
}

/* Returns the length of the name that the format starts with. */
static size_t put_part(const pqbi_writer *w, const char *format)
{
    const pqbi_shape *const shape = w->shape;
    const struct {
        const char *name;
        void (*put)(const pqbi_writer *w);
        pqbi_span span;
    } parts[] = {{",", .put = put_comma},
                 {"run", .put = put_run},
                 {"outer_run", .put = put_outer_run},
                 {"change", .put = put_change},
                 {"items", .put = put_items},
                 {"columns", .put = put_columns},
                 {"all", .span = shape->all},
                 {"target", .span = shape->target},
                 {"alias", .span = {shape->alias, shape->alias != NULL ? shape->alias + 1 : NULL}},
                 {"overriding", .span = shape->overriding},
                 {"arbiter", .span = shape->arbiter},
                 {"assignments", .span = shape->assignments},
                 {"condition", .span = shape->condition},
                 {"returning", .span = shape->returning}};

    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        if (strncmp(format, parts[i].name, strlen(parts[i].name)) != 0)
            continue;
        if (parts[i].put != NULL)
            parts[i].put(w);
        else
            pqbi_put_span(w, parts[i].span);
        return strlen(parts[i].name);
    }
    w->sql->failed = true;
    return 0;
}

static void put_name(const pqbi_writer *w, const char *name)
{
    pqbi_buffer_text(w->sql, "\"");
    for (; *name != '\0'; name++)
        pqbi_buffer_append(w->sql, *name == '"' ? "\"\"" : name, *name == '"' ? 2 : 1);
    pqbi_buffer_text(w->sql, "\"");
}

void pqbi_put(const pqbi_writer *w, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    for (const char *at = format; *at != '\0';) {
        if (*at == '@') {
            at += 1 + put_part(w, at + 1);
        } else if (strncmp(at, PQBI_NAME, sizeof PQBI_NAME - 1) == 0) {
            put_name(w, va_arg(arguments, const char *));
            at += sizeof PQBI_NAME - 1;
        } else if (strncmp(at, "%s", 2) == 0) {
            pqbi_buffer_text(w->sql, va_arg(arguments, const char *));
            at += 2;
        } else if (strncmp(at, "%zu", 3) == 0) {
            pqbi_buffer_format(w->sql, "%zu", va_arg(arguments, size_t));
            at += 3;
        } else {
            const size_t length = 1 + strcspn(at + 1, "@%\"");
            assert(*at != '%');
            pqbi_buffer_append(w->sql, at, length);
            at += length;
        }
    }
    va_end(arguments);
}
