/* Splits SQL into tokens where the server's scanner would. Pure: no allocation, no I/O. */
#ifndef PQBI_SQL_SCAN_H
#define PQBI_SQL_SCAN_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/* The two settings that change where a token ends. */
typedef struct pqbi_dialect {
    int encoding;          /* libpq's number for the client encoding; 0 is SQL_ASCII */
    bool standard_strings; /* standard_conforming_strings */
} pqbi_dialect;

typedef enum {
    PQBI_TOKEN_END,
    PQBI_TOKEN_WORD,        /* a keyword or a bare name */
    PQBI_TOKEN_QUOTED_NAME, /* "name" or U&"name" */
    PQBI_TOKEN_STRING,      /* any string, with its prefix, quotes and continuations */
    PQBI_TOKEN_NUMBER,
    PQBI_TOKEN_PARAMETER,   /* $n */
    PQBI_TOKEN_OPERATOR,    /* + = <> || and the like */
    PQBI_TOKEN_PUNCTUATION, /* ( ) [ ] , ; . : :: .. := => */
    PQBI_TOKEN_BAD          /* unterminated, or read differently by some supported server */
} pqbi_token_kind;

typedef struct pqbi_token {
    pqbi_token_kind kind;
    const char *text; /* points into the SQL */
    size_t length;
} pqbi_token;

/* It starts as {sql, dialect}. A plain value: copy it to look ahead. */
typedef struct pqbi_scanner {
    const char *next;
    pqbi_dialect dialect;
} pqbi_scanner;

/* Skips white space and comments. Always advances, until PQBI_TOKEN_END. */
pqbi_token pqbi_scan_next(pqbi_scanner *scanner);

/* For what lies between two tokens: true if a comment there may steer a planner or a proxy. */
bool pqbi_has_hint(const char *gap, const char *end);

/* True if the text, in any letter case, is in a list of lower-case words with spaces between. */
bool pqbi_is_listed(const char *text, size_t length, const char *list);

/* The same, for a word, an operator or punctuation. */
bool pqbi_token_in(pqbi_token token, const char *list);

/* For a list of one. Most tokens differ in their length or their first byte, whatever its case. */
static inline bool pqbi_token_is(pqbi_token token, const char *text)
{
    return token.length == strlen(text) && (token.text[0] | ' ') == (text[0] | ' ') &&
           pqbi_token_in(token, text);
}

static inline bool pqbi_token_is_name(const pqbi_token *token)
{
    return token->kind == PQBI_TOKEN_WORD || token->kind == PQBI_TOKEN_QUOTED_NAME;
}

enum { PQBI_NAME_SIZE = 64 };

/*
 * The name that a word or quoted name stands for: folded, unquoted and terminated. False if the
 * token is no name, or if the client cannot be sure what the server makes of it.
 */
bool pqbi_token_name(pqbi_token token, pqbi_dialect dialect, char name[PQBI_NAME_SIZE]);

#endif
