#include "sql/span.h"

#include "base/util/buffer.h"

pqbi_merge_reason pqbi_read_tokens(const char *sql, pqbi_dialect dialect, pqbi_token **tokens,
                                   pqbi_span *all)
{
    pqbi_scanner scanner = {sql, dialect};
    pqbi_token token = {PQBI_TOKEN_END, .text = sql};
    int depth = 0;
    uint64_t squares = 0; /* a bit for each open bracket, set if it is a square one */
    size_t capacity = 0;
    size_t count = 0;

    for (;;) {
        if (!PQBI_GROW(*tokens, capacity, count + 1))
            return PQBI_WHY_NO_MEMORY;
        (*tokens)[count++] = token;
        if (count > 1 && token.kind == PQBI_TOKEN_END)
            break;
        token = pqbi_scan_next(&scanner);
        const int nesting = pqbi_nesting(token);
        const bool is_square = token.text[0] == '[' || token.text[0] == ']';
        depth += nesting;
        if (token.kind == PQBI_TOKEN_BAD || count == PQBI_MAX_TOKENS || depth < 0 ||
            depth > PQBI_MAX_DEPTH || (nesting < 0 && (squares & 1) != is_square))
            return PQBI_WHY_GRAMMAR;
        if (nesting != 0)
            squares = nesting > 0 ? squares << 1 | is_square : squares >> 1;
    }
    *all = (pqbi_span){*tokens + 1, *tokens + count - 1};
    while (pqbi_token_is(all->end[-1], ";"))
        all->end--;
    return depth == 0 ? PQBI_WHY_NONE : PQBI_WHY_GRAMMAR;
}

void pqbi_mark_table(pqbi_token *tokens, pqbi_span name)
{
    for (; name.first != name.end; name.first++)
        tokens[name.first - tokens].is_table = true;
}

bool pqbi_token_names(const pqbi_token *token, const char *name)
{
    char own[PQBI_NAME_SIZE];
    return pqbi_token_name(*token, own) && strcmp(own, name) == 0;
}

bool pqbi_same_name(const pqbi_token *one, const pqbi_token *other)
{
    char name[PQBI_NAME_SIZE];
    return pqbi_token_name(*one, name) && pqbi_token_names(other, name);
}

/* AS may itself be a name, as in t.as, and then it makes no name of the next word. */
static bool is_only_a_name(const pqbi_token *word)
{
    bool is_name = false;

    for (; pqbi_token_is(word[-1], "as"); word--)
        is_name = !is_name;
    return is_name != pqbi_token_is(word[-1], ".");
}

/* DISTINCT alone may be a column's label. */
static bool is_part_of_phrase(const pqbi_token *word)
{
    if (pqbi_token_is(*word, "from"))
        return pqbi_token_is(word[-1], "distinct") && pqbi_token_in(word[-2], "is not") &&
               !is_only_a_name(word - 2);
    return pqbi_token_is(word[1], "(") &&
           pqbi_token_is(word[-1], pqbi_token_is(*word, "for") ? "collation" : "within") &&
           pqbi_token_in(*word, "for group") && !is_only_a_name(word - 1);
}

bool pqbi_is_keyword(const pqbi_token *token, const char *list)
{
    return pqbi_token_in(*token, list) &&
           (token->kind != PQBI_TOKEN_WORD || !(is_only_a_name(token) || is_part_of_phrase(token)));
}

/* VALUES is not reserved, so a table may have that name. */
bool pqbi_starts_query(const pqbi_token *at)
{
    return pqbi_is_keyword(at, "select with table") ||
           (pqbi_is_keyword(at, "values") && pqbi_token_is(at[1], "("));
}

size_t pqbi_parameter_index(const pqbi_token *token)
{
    if (token->kind != PQBI_TOKEN_PARAMETER || token->length > sizeof "$65535")
        return SIZE_MAX;

    uint64_t number = 0;
    pqbi_scan_unsigned(token->text + 1, token->length - 1, &number);
    return number == 0 ? SIZE_MAX : (size_t)number - 1;
}

const pqbi_token *pqbi_token_step(const pqbi_token *token)
{
    int depth = 0;

    do
        depth += pqbi_nesting(*token++);
    while (depth > 0);
    return token;
}

const pqbi_token *pqbi_span_find(pqbi_span span, const char *list)
{
    while (span.first != span.end && !pqbi_is_keyword(span.first, list))
        span.first = pqbi_token_step(span.first);
    return span.first;
}

bool pqbi_span_mentions(pqbi_span span, const char *list)
{
    for (const pqbi_token *at = span.first; at != span.end; at++)
        if (pqbi_is_keyword(at, list))
            return true;
    return false;
}

bool pqbi_span_has_name(pqbi_span span, const char *name)
{
    for (const pqbi_token *at = span.first; at != span.end; at++)
        if (pqbi_token_names(at, name))
            return true;
    return false;
}

bool pqbi_names_any(pqbi_span span, const char *list)
{
    char name[PQBI_NAME_SIZE];

    for (const pqbi_token *at = span.first; at != span.end; at++)
        if (pqbi_token_name(*at, name) && pqbi_is_listed(name, strlen(name), list))
            return true;
    return false;
}

pqbi_span pqbi_span_take_clause(pqbi_span *span)
{
    const pqbi_token *const first = span->first;

    span->first = pqbi_span_find(*span, ") returning " PQBI_QUERY_CLAUSES " " PQBI_SET_OPERATIONS);
    return (pqbi_span){first, span->first};
}

pqbi_span pqbi_select_list(pqbi_span rest)
{
    if (!pqbi_span_take(&rest, "all") && pqbi_span_take(&rest, "distinct") &&
        pqbi_span_take(&rest, "on"))
        (void)pqbi_span_take_group(&rest, &(pqbi_span){0});
    return pqbi_span_take_clause(&rest);
}

bool pqbi_span_take(pqbi_span *span, const char *list)
{
    if (pqbi_span_is_empty(*span) || !pqbi_is_keyword(span->first, list))
        return false;
    span->first++;
    return true;
}

bool pqbi_span_take_group(pqbi_span *span, pqbi_span *inside)
{
    if (pqbi_span_is_empty(*span) || !pqbi_token_is(*span->first, "("))
        return false;
    const pqbi_token *const after = pqbi_token_step(span->first);
    *inside = (pqbi_span){span->first + 1, after - 1};
    span->first = after;
    return true;
}

pqbi_span pqbi_span_take_name(pqbi_span *span)
{
    pqbi_span name = {span->first, span->first};

    if (pqbi_span_is_empty(*span) || !pqbi_token_is_name(span->first))
        return name;
    name.end++;
    while (span->end - name.end >= 2 && pqbi_token_is(*name.end, ".") &&
           pqbi_token_is_name(name.end + 1))
        name.end += 2;
    span->first = name.end;
    return name;
}

size_t pqbi_span_take_parameter(pqbi_span *span, pqbi_span *type)
{
    pqbi_span call;
    const bool is_call = pqbi_span_take(span, "cast") && pqbi_span_take_group(span, &call);
    pqbi_span *const rest = is_call ? &call : span;
    const size_t index = pqbi_span_is_empty(*rest) ? SIZE_MAX : pqbi_parameter_index(rest->first++);

    *type = (pqbi_span){0};
    if (!pqbi_span_take(rest, is_call ? "as" : "::"))
        return is_call ? SIZE_MAX : index;
    *type = pqbi_span_take_name(rest);
    while (rest->first != rest->end &&
           pqbi_is_keyword(rest->first, "( with without time zone precision varying"))
        type->end = rest->first = pqbi_token_step(rest->first);
    return pqbi_span_is_empty(*type) || (is_call && !pqbi_span_is_empty(call)) ? SIZE_MAX : index;
}

bool pqbi_span_take_with(pqbi_span *span)
{
    pqbi_span query;

    if (!pqbi_span_take(span, "with"))
        return true;
    do {
        span->first = pqbi_span_find(*span, "as");
        if (!pqbi_span_take(span, "as"))
            return false;
        while (!pqbi_span_is_empty(*span) && span->first->kind == PQBI_TOKEN_WORD)
            span->first++;
        if (!pqbi_span_take_group(span, &query))
            return false;
    } while (pqbi_span_take(span, ","));
    return true;
}

bool pqbi_span_cut(pqbi_span *span, const char *word, pqbi_span *tail)
{
    const pqbi_token *const at = pqbi_span_find(*span, word);
    if (at == span->end)
        return false;
    *tail = (pqbi_span){at + 1, span->end};
    span->end = at;
    return true;
}

static bool take_until(pqbi_span *list, const pqbi_token *separator, pqbi_span *part)
{
    if (pqbi_span_is_empty(*list))
        return false;
    *part = (pqbi_span){list->first, separator};
    list->first = separator == list->end ? separator : separator + 1;
    return true;
}

bool pqbi_span_next_item(pqbi_span *list, pqbi_span *item)
{
    return take_until(list, pqbi_span_find(*list, ","), item);
}

bool pqbi_span_next_conjunct(pqbi_span *chain, pqbi_span *conjunct)
{
    size_t open_cases = 0;
    size_t open_betweens = 0;
    const pqbi_token *at = chain->first;

    for (; at != chain->end; at = pqbi_token_step(at)) {
        if (pqbi_is_keyword(at, "case")) {
            open_cases++;
        } else if (open_cases > 0) {
            open_cases -= pqbi_is_keyword(at, "end");
        } else if (pqbi_is_keyword(at, "between")) {
            open_betweens++;
        } else if (pqbi_is_keyword(at, "and")) {
            if (open_betweens == 0)
                break;
            open_betweens--;
        }
    }
    return take_until(chain, at, conjunct);
}

bool pqbi_next_subquery(pqbi_span *rest, pqbi_span *subquery)
{
    for (; !pqbi_span_is_empty(*rest); rest->first++) {
        const pqbi_token *inside = rest->first;

        /* A set operation may start with a query in parentheses. */
        while (pqbi_token_is(*inside, "("))
            inside++;
        if (inside != rest->first && pqbi_starts_query(inside))
            return pqbi_span_take_group(rest, subquery);
    }
    return false;
}

bool pqbi_span_is(pqbi_span span, const char *word)
{
    return pqbi_span_length(span) == 1 && pqbi_is_keyword(span.first, word);
}

bool pqbi_span_has_parameter(pqbi_span span)
{
    for (const pqbi_token *at = span.first; at != span.end; at++)
        if (at->kind == PQBI_TOKEN_PARAMETER)
            return true;
    return false;
}

bool pqbi_span_assigns(pqbi_span assignments, const char *column)
{
    for (pqbi_span assignment; pqbi_span_next_item(&assignments, &assignment);) {
        pqbi_span targets = {assignment.first, pqbi_span_find(assignment, "=")};
        (void)pqbi_span_take_group(&assignment, &targets);
        for (pqbi_span target; pqbi_span_next_item(&targets, &target);)
            if (pqbi_token_names(target.first, column))
                return true;
    }
    return false;
}

bool pqbi_may_be_several_columns(pqbi_span item)
{
    for (const pqbi_token *at = item.first; at != item.end; at++)
        if (pqbi_token_is(*at, "*") && (at == item.first || pqbi_token_is(at[-1], ".")))
            return true;
    return false;
}
