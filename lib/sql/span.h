/* Stretches of a statement's tokens, and ways to cut them up. Pure. */
#ifndef PQBI_SQL_SPAN_H
#define PQBI_SQL_SPAN_H

#include "sql/scan.h"

/*
 * The tokens from first up to end. They lie in an array whose brackets match, with a
 * PQBI_TOKEN_END on both sides, so the neighbours of any token in a span may be read.
 */
typedef struct pqbi_span {
    const pqbi_token *first;
    const pqbi_token *end;
} pqbi_span;

static inline size_t pqbi_span_length(pqbi_span span)
{
    return span.first == span.end ? 0 : (size_t)(span.end - span.first);
}

static inline bool pqbi_span_is_empty(pqbi_span span)
{
    return span.first == span.end;
}

static inline bool pqbi_token_is_name(const pqbi_token *token)
{
    return token->kind == PQBI_TOKEN_WORD || token->kind == PQBI_TOKEN_QUOTED_NAME;
}

/* True if the token is a name that stands for this one. */
bool pqbi_token_names(const pqbi_token *token, pqbi_dialect dialect, const char *name);

/* As pqbi_token_is, but false where the word is only a name: after a dot, or after AS. */
bool pqbi_is_keyword(const pqbi_token *token, const char *word);

/* As pqbi_is_keyword, for any in a list that ends with NULL. */
bool pqbi_is_any_keyword(const pqbi_token *token, const char *const *words);

/* As pqbi_is_keyword, but false for the FROM of IS DISTINCT FROM, and in COLLATION FOR. */
bool pqbi_is_clause_word(const pqbi_token *token, const char *word);

/* True for the first word of a SELECT's FROM, or of a later clause. */
bool pqbi_starts_query_clause(const pqbi_token *token);

/* True for UNION, INTERSECT or EXCEPT outside all brackets. */
bool pqbi_has_set_operation(pqbi_span query);

/* 0 for $1, and so on; SIZE_MAX if the token is no parameter. */
size_t pqbi_parameter_index(const pqbi_token *token);

/* The token after this one, or after the bracket that closes it. */
const pqbi_token *pqbi_token_step(const pqbi_token *token);

/* The first such keyword or sign outside all brackets, or span.end. */
const pqbi_token *pqbi_span_find(pqbi_span span, const char *word);

static inline bool pqbi_span_has(pqbi_span span, const char *word)
{
    return pqbi_span_find(span, word) != span.end;
}

/* True if any keyword or sign of a list that ends with NULL stands outside all brackets. */
bool pqbi_span_has_any(pqbi_span span, const char *const *words);

/* As those two, but at any depth. */
bool pqbi_span_mentions(pqbi_span span, const char *word);
bool pqbi_span_mentions_any(pqbi_span span, const char *const *words);

/* True if a token at any depth is a name that stands for this one. */
bool pqbi_span_has_name(pqbi_span span, pqbi_dialect dialect, const char *name);

/* The span without the parentheses, if any, that enclose all of it. */
pqbi_span pqbi_span_unwrap(pqbi_span span);

/* Takes all up to the next clause of a query, a RETURNING, or the end of the parentheses. */
pqbi_span pqbi_span_take_clause(pqbi_span *span);

/* rest follows a SELECT. Gives its items. */
pqbi_span pqbi_select_list(pqbi_span rest);

/* Drops the first token, if it is this keyword or sign. */
bool pqbi_span_take(pqbi_span *span, const char *word);

/* If the span starts with a parenthesis: drops all up to its partner, and gives the inside. */
bool pqbi_span_take_group(pqbi_span *span, pqbi_span *inside);

/* Drops a name with its qualifiers, and returns them; empty if there is none. */
pqbi_span pqbi_span_take_name(pqbi_span *span);

/*
 * Drops $n, $n::type or CAST($n AS type), and returns its index; or SIZE_MAX, and may then have
 * dropped a part. *type is empty if there is no cast.
 */
size_t pqbi_span_take_parameter(pqbi_span *span, pqbi_span *type);

/*
 * Drops a leading WITH and its list, if there is one. What follows is SEARCH or CYCLE, if a query
 * in the list has one. False if the list is not well formed.
 */
bool pqbi_span_take_with(pqbi_span *span);

/* If the span holds this keyword: cuts it off there, and gives what followed the keyword. */
bool pqbi_span_cut(pqbi_span *span, const char *word, pqbi_span *tail);

/* Takes the next item of a list with commas; false when none is left. */
bool pqbi_span_next_item(pqbi_span *list, pqbi_span *item);

/* Takes the next operand of a chain of ANDs; false when none is left. */
bool pqbi_span_next_conjunct(pqbi_span *chain, pqbi_span *conjunct);

/* True if the span is exactly this keyword or sign. */
bool pqbi_span_is(pqbi_span span, const char *word);

bool pqbi_span_has_parameter(pqbi_span span);

/* True if the list that follows a SET assigns to the column, or to a part of it. */
bool pqbi_span_assigns(pqbi_span assignments, pqbi_dialect dialect, const char *column);

/* True for * and t.*, which the server expands also in parentheses or with a label. */
bool pqbi_may_be_several_columns(pqbi_span item);

#endif
