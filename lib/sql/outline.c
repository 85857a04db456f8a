#include "sql/outline.h"

#include "sql/tokens.h"

#include <stdlib.h>

static bool has_sure_parameters(pqbi_span all, size_t value_count)
{
    for (const pqbi_token *at = all.first; at != all.end; at++)
        if (pqbi_token_is(*at, ";") ||
            (at->kind == PQBI_TOKEN_PARAMETER && pqbi_parameter_index(at) >= value_count))
            return false;
    return true;
}

/* Takes a write's table, and returns what the statement calls it. */
static const pqbi_token *take_table(pqbi_outline *outline, pqbi_span *rest,
                                    bool may_have_bare_alias)
{
    static const char *const clauses[] = {"set", "using", "where", NULL};

    (void)pqbi_span_take(rest, "only");
    const pqbi_span name = pqbi_span_take_name(rest);
    if (pqbi_span_is_empty(name))
        return NULL;
    outline->target = name;
    (void)pqbi_span_take(rest, "*");

    const bool has_alias = pqbi_span_take(rest, "as") ||
                           (may_have_bare_alias && !pqbi_is_any_keyword(rest->first, clauses));
    return has_alias && !pqbi_span_is_empty(*rest) && pqbi_token_is_name(rest->first)
               ? rest->first++
               : name.end - 1;
}

static pqbi_span find_row(pqbi_span rest)
{
    pqbi_span row = {0};

    (void)pqbi_span_take_group(&rest, &row);
    if (pqbi_span_take(&rest, "values") && pqbi_span_take_group(&rest, &row) &&
        (pqbi_span_is_empty(rest) || pqbi_is_keyword(rest.first, "on")))
        return row;
    return (pqbi_span){0};
}

static pqbi_outline_kind read_write(pqbi_outline *outline)
{
    pqbi_span rest = outline->main;
    const bool returns = pqbi_span_cut(&rest, "returning", &outline->returning);

    if (pqbi_span_take(&rest, "insert") && pqbi_span_take(&rest, "into")) {
        outline->table = take_table(outline, &rest, false);
        outline->row = find_row(rest);
    } else if (pqbi_span_take(&rest, "update") ||
               (pqbi_span_take(&rest, "delete") && pqbi_span_take(&rest, "from"))) {
        outline->table = take_table(outline, &rest, true);
        if (pqbi_span_find(rest, "from") != rest.end || pqbi_span_find(rest, "using") != rest.end)
            outline->table = NULL;
    } else if (returns && pqbi_span_take(&rest, "merge") && pqbi_span_take(&rest, "into")) {
        (void)take_table(outline, &rest, true);
    }
    if (pqbi_span_is_empty(outline->target))
        return PQBI_OUTLINE_OPAQUE;
    if (!returns)
        return PQBI_OUTLINE_WRITE;
    return pqbi_span_is_empty(outline->returning) ? PQBI_OUTLINE_OPAQUE : PQBI_OUTLINE_RETURNING;
}

/*
 * Whether a select list is empty, other than in an EXISTS. The query may then have no columns, and
 * libpq can make no result that has rows without any, so no column of ours could be taken off.
 */
static bool has_empty_list(pqbi_span all)
{
    static const char *const clauses[] = {"from",      "where", "group",  "having", "window",
                                          "order",     "limit", "offset", "fetch",  "for",
                                          "intersect", "union", "except", ")",      NULL};

    for (const pqbi_token *at = all.first; at != all.end; at++) {
        if (!pqbi_is_keyword(at, "select") ||
            (at - all.first >= 2 && pqbi_is_keyword(at - 2, "exists")))
            continue;
        const pqbi_token *const next =
            at + 1 + (at + 1 != all.end && pqbi_is_keyword(at + 1, "all"));
        if (next == all.end || pqbi_is_any_keyword(next, clauses))
            return true;
    }
    return false;
}

bool pqbi_outline_parse(pqbi_outline *outline, const char *sql, size_t value_count,
                        pqbi_dialect dialect)
{
    static const char *const queries[] = {"select", "values", "table", "(", NULL};

    *outline = (pqbi_outline){.kind = PQBI_OUTLINE_NONE};
    const pqbi_tokens_status status =
        pqbi_read_tokens(sql, dialect, &outline->tokens, &outline->all);
    if (status != PQBI_TOKENS_OK || outline->all.first >= outline->all.end ||
        !has_sure_parameters(outline->all, value_count))
        return status != PQBI_TOKENS_NO_MEMORY;

    outline->kind = PQBI_OUTLINE_OPAQUE;
    outline->main = outline->all;
    if (has_empty_list(outline->all) || !pqbi_span_take_with(&outline->main) ||
        pqbi_span_is_empty(outline->main))
        return true;
    outline->with = (pqbi_span){outline->all.first, outline->main.first};
    outline->kind = pqbi_is_any_keyword(outline->main.first, queries) ? PQBI_OUTLINE_QUERY
                                                                      : read_write(outline);
    return true;
}

void pqbi_outline_free(pqbi_outline *outline)
{
    free(outline->tokens);
}

/* The parameter that an item of the row consists of, with or without a cast; or NULL. */
static const pqbi_token *next_whole_item(pqbi_span *row)
{
    for (pqbi_span item; pqbi_span_next_item(row, &item);) {
        const size_t length = pqbi_span_length(item);
        if ((length == 1 || (length == 3 && pqbi_token_is(item.first[1], "::"))) &&
            item.first->kind == PQBI_TOKEN_PARAMETER)
            return item.first;
    }
    return NULL;
}

bool pqbi_outline_is_whole_item(const pqbi_outline *outline, const pqbi_token *parameter)
{
    pqbi_span row = outline->row;

    for (const pqbi_token *item; (item = next_whole_item(&row)) != NULL;)
        if (item == parameter)
            return true;
    return false;
}

bool pqbi_outline_always_reads(const pqbi_outline *outline, size_t parameter)
{
    pqbi_span row = outline->row;

    for (const pqbi_token *item; (item = next_whole_item(&row)) != NULL;)
        if (pqbi_parameter_index(item) == parameter)
            return true;
    return false;
}

/* A parenthesis after a name is taken for a call of a function that may be volatile. */
static bool is_repeatable(pqbi_span items)
{
    static const char *const subqueries[] = {"select", "values", "table", "with", NULL};
    static const char *const harmless[] = {
        "returning", "and",      "or",      "not",      "in",      "when",   "then",    "else",
        "cast",      "coalesce", "nullif",  "greatest", "least",   "row",    "extract", "trim",
        "numeric",   "varchar",  "lower",   "upper",    "length",  "concat", "abs",     "round",
        "now",       "md5",      "to_json", "to_jsonb", "to_char", NULL};

    for (const pqbi_token *at = items.first; at != items.end; at++) {
        if (pqbi_is_any_keyword(at, subqueries))
            return false;
        if (pqbi_token_is(*at, "(") && pqbi_token_is_name(at - 1) &&
            !pqbi_is_any_keyword(at - 1, harmless))
            return false;
    }
    return true;
}

/* The server expands t.* in parentheses too, and with an alias. */
static bool may_expand(pqbi_span item)
{
    for (const pqbi_token *at = item.first; at != item.end; at++)
        if (pqbi_token_is(*at, "*") && (at == item.first || pqbi_token_is(at[-1], ".")))
            return true;
    return false;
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
        if (pqbi_span_is_empty(item) || (pqbi_span_is(item, "*") && outline->table == NULL))
            return false;
        if (first_star == NULL && may_expand(item)) {
            first_star = item.first;
            *place = column - n;
        }
        *items = (pqbi_span){first_star != NULL ? first_star : item.first, item.end};
    }
    if (first_star == NULL)
        *place = 0;
    return (first_star != NULL || n > column) && is_repeatable(*items);
}
