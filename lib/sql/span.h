/* Stretches of a statement's tokens, and ways to cut them up. Pure. */
#ifndef PQBI_SQL_SPAN_H
#define PQBI_SQL_SPAN_H

#include "base/util/reason.h"
#include "sql/scan.h"

/*
 * The tokens from first up to end. They lie in an array whose brackets match, with a
 * PQBI_TOKEN_END on both sides, so the neighbours of any token in a span may be read.
 */
typedef struct pqbi_span {
    const pqbi_token *first;
    const pqbi_token *end;
} pqbi_span;

enum { PQBI_MAX_DEPTH = 64, PQBI_MAX_TOKENS = 20000 };

/*
 * Reads a whole text into such an array. *tokens must start as NULL, and is the caller's to free in
 * any case. *all leaves out the semicolons at the end. PQBI_WHY_GRAMMAR for a bad token, brackets
 * that do not match, or too much of either; or PQBI_WHY_NO_MEMORY.
 */
pqbi_merge_reason pqbi_read_tokens(const char *sql, pqbi_dialect dialect, pqbi_token **tokens,
                                   pqbi_span *all);

/* Sets is_table for a name that lies in this array. */
void pqbi_mark_table(pqbi_token *tokens, pqbi_span name);

static inline size_t pqbi_span_length(pqbi_span span)
{
    return span.first == span.end ? 0 : (size_t)(span.end - span.first);
}

static inline bool pqbi_span_is_empty(pqbi_span span)
{
    return span.first == span.end;
}

/* True if the token is a name that stands for this one. */
bool pqbi_token_names(const pqbi_token *token, const char *name);

/* True if both are names that stand for the same one. */
bool pqbi_same_name(const pqbi_token *one, const pqbi_token *other);

/*
 * As pqbi_token_in, but false where the word is only a name, after a dot or after AS; and where it
 * starts no clause, in IS DISTINCT FROM, COLLATION FOR and WITHIN GROUP.
 */
bool pqbi_is_keyword(const pqbi_token *token, const char *list);

#define PQBI_SET_OPERATIONS "union intersect except"
/* The first words of a SELECT's FROM, and of its later clauses. */
#define PQBI_QUERY_CLAUSES "from where group having window order limit offset fetch for"

/* True for the first word of a query. */
bool pqbi_starts_query(const pqbi_token *at);

/* 0 for $1, and so on; SIZE_MAX if the token is no parameter. */
size_t pqbi_parameter_index(const pqbi_token *token);

/* The token after this one, or after the bracket that closes it. */
const pqbi_token *pqbi_token_step(const pqbi_token *token);

/* The first of these keywords or signs outside all brackets, or span.end. */
const pqbi_token *pqbi_span_find(pqbi_span span, const char *list);

static inline bool pqbi_span_has(pqbi_span span, const char *list)
{
    return pqbi_span_find(span, list) != span.end;
}

/* The same at any depth. */
bool pqbi_span_mentions(pqbi_span span, const char *list);

/* True if a token at any depth is a name that stands for this one. */
bool pqbi_span_has_name(pqbi_span span, const char *name);

/* The same for any of a list, in any letter case. */
bool pqbi_names_any(pqbi_span span, const char *list);

/* Takes all up to the next clause of a query, a RETURNING, or the end of the parentheses. */
pqbi_span pqbi_span_take_clause(pqbi_span *span);

/* rest follows a SELECT. Gives its items. */
pqbi_span pqbi_select_list(pqbi_span rest);

/* Drops the first token, if it is one of these keywords or signs. */
bool pqbi_span_take(pqbi_span *span, const char *list);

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

/* Drops all up to the end of the next subquery, and gives its inside. False if there is none. */
bool pqbi_next_subquery(pqbi_span *rest, pqbi_span *subquery);

static inline bool pqbi_has_subquery(pqbi_span span)
{
    pqbi_span subquery;
    return pqbi_next_subquery(&span, &subquery);
}

/* True if the span is exactly this keyword or sign. */
bool pqbi_span_is(pqbi_span span, const char *word);

bool pqbi_span_has_parameter(pqbi_span span);

/* True if the list that follows a SET assigns to the column, or to a part of it. */
bool pqbi_span_assigns(pqbi_span assignments, const char *column);

/* True for * and t.*, which the server expands also in parentheses or with a label. */
bool pqbi_may_be_several_columns(pqbi_span item);

/* ---- calls.c ---- */

/* A name by which some SQL may call a function or an operator. It starts as all zeroes. */
typedef struct pqbi_call {
    char name[PQBI_NAME_SIZE]; /* of a function, or the sign of an operator */
    bool is_field;             /* it follows a dot: t.f may be a column, or mean f(t) */
    size_t implied;            /* the operators that have been tried for the next token */
} pqbi_call;

/*
 * Takes the next call; false when none is left. Operators include those that a keyword stands for,
 * as IN does for =. Every name in the span must be one that pqbi_token_name can read.
 */
bool pqbi_next_call(pqbi_span *rest, bool with_operators, pqbi_call *call);

#endif
