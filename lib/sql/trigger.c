/*
 * The server checks that blocks nest, so this takes their opening and closing words as they come.
 */
#include "sql/trigger.h"

/* ---- Expressions ---- */

/* The body is read under the standard_conforming_strings of the moment, which may change. */
static bool is_sure(const pqbi_token *token)
{
    char name[PQBI_NAME_SIZE];

    if (token->kind == PQBI_TOKEN_STRING)
        return strchr("eE$", token->text[0]) != NULL ||
               memchr(token->text, '\\', token->length) == NULL;
    return !pqbi_token_is_name(token) || pqbi_token_name(*token, name);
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
static bool take_through(pqbi_span *rest, const char *word, pqbi_span *taken)
{
    *taken = *rest;
    return pqbi_span_cut(taken, word, rest);
}

/* ---- Statements ---- */

static bool is_row(const pqbi_token *token)
{
    return pqbi_token_names(token, "new") || pqbi_token_names(token, "old");
}

static bool read_assignment(const pqbi_trigger_body *body, pqbi_span statement)
{
    const pqbi_span target = pqbi_span_take_name(&statement);
    const bool has_field = pqbi_span_length(target) > 1;

    if (pqbi_span_is_empty(target) || !reads_no_table(statement) ||
        !pqbi_span_take(&statement, ":= = ["))
        return false;
    /* The function's own name may qualify NEW, and a variable may have that name. */
    for (const pqbi_token *at = body->declarations.first; at != body->declarations.end; at++)
        if ((at == body->declarations.first || pqbi_token_is(at[-1], ";")) &&
            pqbi_same_name(at, target.first))
            return !has_field || !is_row(target.first + 2);
    return has_field && pqbi_token_names(target.first, "new");
}

static bool read_return(pqbi_trigger_body *body, pqbi_span value)
{
    pqbi_span rows = value;

    (void)pqbi_span_take(&value, "coalesce");
    if (pqbi_span_take_group(&value, &rows) && !pqbi_span_is_empty(value))
        return false;
    for (pqbi_span row; pqbi_span_next_item(&rows, &row);) {
        if (pqbi_span_is(row, "null"))
            body->returns |= PQBI_RETURNS_NULL;
        else if (pqbi_span_length(row) == 1 && is_row(row.first))
            body->returns |=
                pqbi_token_names(row.first, "new") ? PQBI_RETURNS_NEW : PQBI_RETURNS_OLD;
        else
            return false;
    }
    return true;
}

static bool read_write(pqbi_trigger_body *body, pqbi_span statement)
{
    pqbi_shape shape = {0};

    if (!pqbi_read_write(&shape, statement) || body->write_count == PQBI_MAX_WRITES ||
        !pqbi_span_is_empty(shape.from))
        return false;

    pqbi_span rest = {shape.target.end, statement.end};
    pqbi_span query = shape.query;
    /* As in INSERT INTO log SELECT NEW.*, which has no FROM. */
    if (pqbi_span_take(&query, "select"))
        rest.first = query.first;
    pqbi_mark_table(body->tokens, shape.tables[0]);
    body->writes[body->write_count++] =
        (pqbi_trigger_write){shape.verb,      shape.tables[0],   shape.columns,
                             shape.first_row, shape.assignments, shape.conflict};
    return reads_no_table(shape.columns) && reads_no_table(rest);
}

/* One that holds no other, without its semicolon. */
static bool read_simple_statement(pqbi_trigger_body *body, pqbi_span statement)
{
    if (pqbi_span_take(&statement, "end"))
        return pqbi_span_length(statement) <= 1;
    if (pqbi_span_is(statement, "null"))
        return true;
    if (pqbi_span_take(&statement, "return"))
        return read_return(body, statement);
    /* A notice would reach the client again after a second attempt, so only errors are taken. */
    if (pqbi_span_take(&statement, "raise"))
        return (pqbi_span_take(&statement, "exception") ||
                statement.first->kind == PQBI_TOKEN_STRING) &&
               reads_no_table(statement);
    return pqbi_is_keyword(statement.first, "insert update delete")
               ? read_write(body, statement)
               : read_assignment(body, statement);
}

static bool read_statement(pqbi_trigger_body *body, pqbi_span *rest)
{
    pqbi_span statement;

    if (pqbi_span_take(rest, "begin else"))
        return true;
    if (pqbi_span_take(rest, "if elsif elseif case when"))
        return take_through(rest, "then", &statement) && reads_no_table(statement) &&
               !pqbi_span_has(statement, ";");
    return take_through(rest, ";", &statement) && read_simple_statement(body, statement);
}

static bool read_function(pqbi_trigger_body *body)
{
    pqbi_span rest = body->all;

    for (const pqbi_token *at = rest.first; at != rest.end; at++)
        if (!is_sure(at))
            return false;
    if (pqbi_span_is_empty(rest) || pqbi_names_any(rest, PQBI_CHANGED_BY_MERGING) ||
        !pqbi_is_keyword(--rest.end, "end"))
        return false;

    const bool declares = pqbi_span_take(&rest, "declare");
    body->declarations.first = rest.first;
    for (pqbi_span one; !pqbi_span_take(&rest, "begin");)
        if (!declares || !take_through(&rest, ";", &one) || !pqbi_token_is_name(one.first) ||
            is_row(one.first) || pqbi_span_has(one, "for") || !reads_no_table(one))
            return false;
    body->declarations.end = rest.first - 1;
    while (!pqbi_span_is_empty(rest))
        if (!read_statement(body, &rest))
            return false;
    return true;
}

bool pqbi_trigger_parse(pqbi_trigger_body *body, const char *text, pqbi_dialect dialect)
{
    *body = (pqbi_trigger_body){0};

    const pqbi_merge_reason status = pqbi_read_tokens(text, dialect, &body->tokens, &body->all);
    body->is_read = status == PQBI_WHY_NONE && read_function(body);
    return status != PQBI_WHY_NO_MEMORY;
}

/* Within an expression, THEN NEW.a = 1 is taken for an assignment too. */
bool pqbi_trigger_assigns(const pqbi_trigger_body *body, const char *column)
{
    for (const pqbi_token *at = body->all.first; at != body->all.end; at++)
        if (pqbi_token_in(at[-1], "; begin then else") && pqbi_token_names(at, "new") &&
            pqbi_token_is(at[1], ".") && pqbi_token_names(at + 2, column) &&
            pqbi_token_in(at[3], ":= = [ ."))
            return true;
    return false;
}
