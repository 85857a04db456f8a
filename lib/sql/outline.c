#include "sql/outline.h"

#include "sql/clauses.h"
#include "sql/from.h"
#include "sql/words.h"

#include <stdlib.h>
#include <string.h>

static bool has_sure_parameters(pqbi_span all, size_t value_count)
{
    for (const pqbi_token *at = all.first; at != all.end; at++)
        if (pqbi_token_is(*at, ";") ||
            (at->kind == PQBI_TOKEN_PARAMETER && pqbi_parameter_index(at) >= value_count))
            return false;
    return true;
}

/* Whether the token is the name by which the statement calls its table, and a dot follows. */
static bool is_qualifier(const pqbi_outline *outline, const pqbi_token *token)
{
    return token->length == outline->table->length && pqbi_token_is(token[1], ".") &&
           memcmp(token->text, outline->table->text, token->length) == 0;
}

/* For the first token of a condition or an item. */
static bool is_column_of_target(const pqbi_outline *outline, const pqbi_token *at)
{
    static const char *const after[] = {",", "[", "as", "in", "is", "between", "like", NULL};

    if (is_qualifier(outline, at))
        at += 2;
    else if (outline->is_joined || pqbi_is_reserved_word(*at))
        return false;
    return pqbi_token_is(*at, "*") ||
           (pqbi_token_is_name(at) &&
            (at + 1 == outline->main.end || at[1].kind == PQBI_TOKEN_OPERATOR ||
             pqbi_is_any_keyword(at + 1, after)));
}

/* For a condition or a RETURNING list, with the keyword before it. */
static bool reads_target(const pqbi_outline *outline, pqbi_span clause)
{
    static const char *const before[] = {"where", "and", "or", "returning", ",", NULL};

    if (pqbi_span_is_empty(clause))
        return false;
    for (const pqbi_token *at = clause.first - 1; at != clause.end; at = pqbi_token_step(at)) {
        const pqbi_token *first = at + 1;
        while (pqbi_token_is(*first, "(") && !pqbi_is_keyword(first + 1, "select"))
            first++;
        if (pqbi_is_any_keyword(at, before) && is_column_of_target(outline, first))
            return true;
    }
    return false;
}

static void take_target(pqbi_outline *outline, const pqbi_shape *shape)
{
    outline->target = shape->tables[0];
    outline->table = shape->alias;
    /* The condition of DO UPDATE finds no rows. */
    if (shape->conflict == PQBI_CONFLICT_FAILS)
        outline->condition = shape->condition;
}

static pqbi_outline_kind read_write(pqbi_outline *outline)
{
    pqbi_shape shape = {0};

    if (!pqbi_read_write(&shape, outline->main))
        return PQBI_OUTLINE_OPAQUE;
    take_target(outline, &shape);
    outline->returning = shape.returning;
    outline->columns = shape.columns;
    /* OVERRIDING USER VALUE passes over an item. */
    if (pqbi_span_is_empty(shape.overriding))
        outline->row = shape.values;
    outline->is_joined = !pqbi_span_is_empty(shape.from) || pqbi_span_has(shape.query, "from");
    outline->reads_target =
        reads_target(outline, outline->condition) || reads_target(outline, outline->returning);
    return pqbi_span_is_empty(shape.returning) ? PQBI_OUTLINE_WRITE : PQBI_OUTLINE_RETURNING;
}

/* After a WITH, a name in FROM need not be a table's. */
static pqbi_outline_kind read_query(pqbi_outline *outline)
{
    pqbi_shape shape = {0};

    if (pqbi_span_is_empty(outline->with) && pqbi_read_lookup(&shape, outline->main))
        take_target(outline, &shape);
    else
        outline->is_joined = pqbi_span_has(outline->main, "from");
    return PQBI_OUTLINE_QUERY;
}

/*
 * Whether a select list is empty, other than in an EXISTS. The query may then have no columns, and
 * libpq can make no result that has rows without any, so no column of ours could be taken off.
 */
static bool has_empty_list(pqbi_span all)
{
    pqbi_span distinct;

    for (const pqbi_token *at = all.first; at != all.end; at++)
        if (pqbi_is_keyword(at, "select") &&
            !(at - all.first >= 2 && pqbi_is_keyword(at - 2, "exists")) &&
            pqbi_span_is_empty(pqbi_select_list((pqbi_span){at + 1, all.end}, &distinct)))
            return true;
    return false;
}

bool pqbi_outline_parse(pqbi_outline *outline, const char *sql, size_t value_count,
                        pqbi_dialect dialect)
{
    *outline = (pqbi_outline){.kind = PQBI_OUTLINE_NONE};
    const pqbi_tokens_status status =
        pqbi_read_tokens(sql, dialect, PQBI_MAX_TOKENS, &outline->tokens, &outline->all);
    if (status != PQBI_TOKENS_OK || outline->all.first >= outline->all.end ||
        !has_sure_parameters(outline->all, value_count))
        return status != PQBI_TOKENS_NO_MEMORY;

    outline->kind = PQBI_OUTLINE_OPAQUE;
    outline->main = outline->all;
    if (has_empty_list(outline->all) || !pqbi_span_take_with(&outline->main) ||
        pqbi_span_is_empty(outline->main))
        return true;
    outline->with = (pqbi_span){outline->all.first, outline->main.first};
    outline->kind =
        pqbi_starts_query(outline->main.first) || pqbi_token_is(*outline->main.first, "(")
            ? read_query(outline)
            : read_write(outline);
    return true;
}

void pqbi_outline_free(pqbi_outline *outline)
{
    free(outline->tokens);
}

/* True if an item of the row is this token, or else this parameter, with or without a cast. */
static bool has_whole_item(pqbi_span row, const pqbi_token *token, size_t parameter)
{
    for (pqbi_span item; pqbi_span_next_item(&row, &item);) {
        const size_t length = pqbi_span_length(item);
        if ((length == 1 || (length == 3 && pqbi_token_is(item.first[1], "::"))) &&
            (token != NULL ? item.first == token : pqbi_parameter_index(item.first) == parameter))
            return true;
    }
    return false;
}

bool pqbi_outline_is_whole_item(const pqbi_outline *outline, const pqbi_token *parameter)
{
    return has_whole_item(outline->row, parameter, 0);
}

bool pqbi_outline_always_reads(const pqbi_outline *outline, size_t parameter)
{
    return has_whole_item(outline->row, NULL, parameter);
}

static bool is_plain_suffix(pqbi_span suffix)
{
    const pqbi_token *const at = suffix.first;
    const size_t length = pqbi_span_length(suffix);

    if (length == 3 && pqbi_token_is(*at, "["))
        return at[1].kind == PQBI_TOKEN_NUMBER || at[1].kind == PQBI_TOKEN_PARAMETER;
    return length == 0 || (length == 2 && at[1].kind == PQBI_TOKEN_NUMBER &&
                           (pqbi_token_is(*at, "+") || pqbi_token_is(*at, "-")));
}

/* t.f may mean f(t), which may be volatile. A bare f cannot, and then fails. */
pqbi_span pqbi_outline_plain_item(const pqbi_outline *outline, pqbi_span item)
{
    pqbi_span label;

    (void)pqbi_span_cut(&item, "as", &label);
    const size_t length = pqbi_span_length(item);
    if (length == 3 && pqbi_token_is(item.first[1], ".") && pqbi_token_is(item.first[2], "*"))
        return item;
    if (length == 1 && pqbi_token_is(*item.first, "*") && !outline->is_joined)
        return item;
    if (length >= 3 && !outline->is_joined && is_qualifier(outline, item.first))
        item.first += 2;
    return length > 0 &&
                   (pqbi_token_is_name(item.first) || item.first->kind == PQBI_TOKEN_NUMBER) &&
                   is_plain_suffix((pqbi_span){item.first + 1, item.end})
               ? item
               : (pqbi_span){0};
}

static bool are_plain(const pqbi_outline *outline, pqbi_span items)
{
    for (pqbi_span item; pqbi_span_next_item(&items, &item);)
        if (pqbi_span_is_empty(pqbi_outline_plain_item(outline, item)))
            return false;
    return true;
}

bool pqbi_outline_find_column(const pqbi_outline *outline, size_t column, pqbi_span *items,
                              size_t *place)
{
    const pqbi_token *first_star = NULL;
    pqbi_span list = outline->returning;
    pqbi_span item = {0};
    size_t n = 0;

    /* Nobody here knows how many columns a star has, so all from the first one on may hold it. */
    for (; n <= column && pqbi_span_next_item(&list, &item); n++) {
        if (pqbi_span_is_empty(item))
            return false;
        if (first_star == NULL && pqbi_may_be_several_columns(item)) {
            first_star = item.first;
            *place = column - n;
        }
        *items = (pqbi_span){first_star != NULL ? first_star : item.first, item.end};
    }
    if (first_star == NULL)
        *place = 0;
    return (first_star != NULL || n > column) && are_plain(outline, *items);
}
