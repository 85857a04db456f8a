/*
 * The server checks that blocks nest, so this takes their opening and closing words as they come.
 */
#include "sql/trigger.h"

#include "sql/clauses.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_VARIABLES = 32 };

typedef struct parser {
    pqbi_trigger_body *body;
    pqbi_span rest;
    const pqbi_token *variables[MAX_VARIABLES];
    size_t variable_count;
} parser;

/* ---- Expressions ---- */

/* The body is read under the standard_conforming_strings of the moment, which may change. */
static bool is_sure(const pqbi_trigger_body *body, const pqbi_token *token)
{
    char name[PQBI_NAME_SIZE];

    if (token->kind == PQBI_TOKEN_STRING)
        return strchr("eE$", token->text[0]) != NULL ||
               memchr(token->text, '\\', token->length) == NULL;
    return !pqbi_token_is_name(token) ||
           (pqbi_token_name(*token, body->dialect, name) && !pqbi_is_changed_by_merging(name));
}

/*
 * An expression of PL/pgSQL is a SELECT without that word, and so may go on with FROM. Only the
 * WITH that starts a statement can write, and no statement here starts so.
 */
static bool reads_no_table(pqbi_span span)
{
    return !pqbi_span_mentions(span, "select table into returning") && !pqbi_span_has(span, "from");
}

/* Takes all up to a keyword or sign, and that too. */
static bool take_through(parser *p, const char *word, pqbi_span *taken)
{
    *taken = p->rest;
    return pqbi_span_cut(taken, word, &p->rest);
}

/* ---- Statements ---- */

static bool is_named(const parser *p, const pqbi_token *token, const char *name)
{
    return pqbi_token_names(token, p->body->dialect, name);
}

static bool is_row(const parser *p, const pqbi_token *token)
{
    return is_named(p, token, "new") || is_named(p, token, "old");
}

static bool read_declaration(parser *p, pqbi_span statement)
{
    if (p->variable_count == MAX_VARIABLES || !pqbi_token_is_name(statement.first) ||
        is_row(p, statement.first) || pqbi_span_has(statement, "for"))
        return false;
    p->variables[p->variable_count++] = statement.first;
    return reads_no_table(statement);
}

static bool is_among(const parser *p, const pqbi_token *name, const pqbi_token *const *names,
                     size_t count)
{
    while (count > 0 && !pqbi_same_name(name, names[count - 1], p->body->dialect))
        count--;
    return count > 0;
}

static bool read_assignment(parser *p, pqbi_span statement)
{
    pqbi_trigger_body *const body = p->body;
    const pqbi_span target = pqbi_span_take_name(&statement);
    const pqbi_token *const field = pqbi_span_length(target) > 1 ? target.first + 2 : NULL;

    if (pqbi_span_is_empty(target) || !reads_no_table(statement) ||
        !pqbi_span_take(&statement, ":= = ["))
        return false;
    /* The function's own name may qualify NEW, and a variable may have that name. */
    if (is_among(p, target.first, p->variables, p->variable_count))
        return field == NULL || !is_row(p, field);
    if (field == NULL || !is_named(p, target.first, "new"))
        return false;
    if (is_among(p, field, body->assigned, body->assigned_count))
        return true;
    if (body->assigned_count == PQBI_MAX_ASSIGNED)
        return false;
    body->assigned[body->assigned_count++] = field;
    return true;
}

static bool read_return(parser *p, pqbi_span value)
{
    pqbi_span rows = value;

    (void)pqbi_span_take(&value, "coalesce");
    if (pqbi_span_take_group(&value, &rows) && !pqbi_span_is_empty(value))
        return false;
    for (pqbi_span row; pqbi_span_next_item(&rows, &row);) {
        if (pqbi_span_is(row, "null"))
            p->body->returns |= PQBI_RETURNS_NULL;
        else if (pqbi_span_length(row) == 1 && is_row(p, row.first))
            p->body->returns |= is_named(p, row.first, "new") ? PQBI_RETURNS_NEW : PQBI_RETURNS_OLD;
        else
            return false;
    }
    return true;
}

static bool read_write(parser *p, pqbi_span statement)
{
    pqbi_trigger_body *const body = p->body;
    pqbi_shape shape = {0};

    if (!pqbi_read_write(&shape, statement) || body->write_count == PQBI_MAX_WRITES ||
        !pqbi_span_is_empty(shape.from))
        return false;

    pqbi_span rest = {shape.target.end, statement.end};
    pqbi_span query = shape.query;
    /* As in INSERT INTO log SELECT NEW.*, which has no FROM. */
    if (pqbi_span_take(&query, "select"))
        rest.first = query.first;
    body->writes[body->write_count++] = (pqbi_trigger_write){
        shape.verb, shape.tables[0], shape.columns, pqbi_first_row(&shape), shape.assignments};
    return reads_no_table(shape.columns) && reads_no_table(rest);
}

/* One that holds no other, without its semicolon. */
static bool read_simple_statement(parser *p, pqbi_span statement)
{
    if (pqbi_span_take(&statement, "end"))
        return pqbi_span_length(statement) <= 1;
    if (pqbi_span_is(statement, "null"))
        return true;
    if (pqbi_span_take(&statement, "return"))
        return read_return(p, statement);
    /* A notice would reach the client again after a second attempt, so only errors are taken. */
    if (pqbi_span_take(&statement, "raise"))
        return (pqbi_span_take(&statement, "exception") ||
                statement.first->kind == PQBI_TOKEN_STRING) &&
               reads_no_table(statement);
    return pqbi_is_keyword(statement.first, "insert update delete") ? read_write(p, statement)
                                                                    : read_assignment(p, statement);
}

static bool read_statement(parser *p)
{
    pqbi_span statement;

    if (pqbi_span_take(&p->rest, "begin else"))
        return true;
    if (pqbi_span_take(&p->rest, "if elsif elseif case when"))
        return take_through(p, "then", &statement) && reads_no_table(statement) &&
               !pqbi_span_has(statement, ";");
    return take_through(p, ";", &statement) && read_simple_statement(p, statement);
}

static bool read_function(parser *p)
{
    for (const pqbi_token *at = p->rest.first; at != p->rest.end; at++)
        if (!is_sure(p->body, at))
            return false;
    if (pqbi_span_is_empty(p->rest) || !pqbi_is_keyword(--p->rest.end, "end"))
        return false;

    const bool declares = pqbi_span_take(&p->rest, "declare");
    for (pqbi_span declaration; !pqbi_span_take(&p->rest, "begin");)
        if (!declares || !take_through(p, ";", &declaration) || !read_declaration(p, declaration))
            return false;
    while (!pqbi_span_is_empty(p->rest))
        if (!read_statement(p))
            return false;
    return true;
}

pqbi_trigger_kind pqbi_trigger_parse(pqbi_trigger_body *body, const char *text,
                                     pqbi_dialect dialect)
{
    *body = (pqbi_trigger_body){.dialect = dialect};

    const pqbi_merge_reason status =
        pqbi_read_tokens(text, dialect, PQBI_MAX_TOKENS, &body->tokens, &body->all);
    if (status == PQBI_WHY_NO_MEMORY)
        return PQBI_TRIGGER_NO_MEMORY;
    if (status != PQBI_WHY_NONE || !read_function(&(parser){.body = body, .rest = body->all}))
        return PQBI_TRIGGER_UNKNOWN;
    return body->write_count > 0 ? PQBI_TRIGGER_WRITES : PQBI_TRIGGER_ASSIGNS;
}

void pqbi_trigger_body_free(pqbi_trigger_body *body)
{
    free(body->tokens);
    *body = (pqbi_trigger_body){0};
}

bool pqbi_trigger_assigns(const pqbi_trigger_body *body, const char *column)
{
    for (size_t i = 0; i < body->assigned_count; i++)
        if (pqbi_token_names(body->assigned[i], body->dialect, column))
            return true;
    return false;
}
