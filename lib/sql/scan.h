/* Splits SQL into tokens where the server's scanner would. Pure: no allocation, no I/O. */
#ifndef PQBI_SQL_SCAN_H
#define PQBI_SQL_SCAN_H

#include "base/codec/digits.h"

#include <libpq-fe.h>
#include <string.h>

/* ---- The server's classes of character. They are fixed, so the C locale has no say. ---- */

static inline bool pqbi_is_ascii(char c)
{
    return (unsigned char)c < 0x80;
}

static inline bool pqbi_is_all_ascii(const char *text, size_t length)
{
    uint64_t bits = 0;

    for (uint64_t word; length >= sizeof word; text += sizeof word, length -= sizeof word) {
        memcpy(&word, text, sizeof word);
        bits |= word;
    }
    while (length > 0)
        bits |= (unsigned char)text[--length];
    return (bits & UINT64_C(0x8080808080808080)) == 0;
}

static inline char pqbi_fold(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

/* The two cases differ in the bit of a space. */
static inline bool pqbi_is_letter(char c)
{
    return (c | ' ') >= 'a' && (c | ' ') <= 'z';
}

static inline bool pqbi_starts_name(char c)
{
    return pqbi_is_letter(c) || c == '_' || !pqbi_is_ascii(c);
}

/*
 * Steps over one character, which is not the terminator, and never past the terminator. In some
 * client encodings a later byte of a character looks like ASCII: a backslash, for one.
 */
static inline const char *pqbi_next_char(const char *at, int encoding)
{
    return at + (pqbi_is_ascii(*at) ? 1 : PQmblenBounded(at, encoding));
}

/* ---- Tokens ---- */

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
    signed encoding : 16;
    bool is_table : 1; /* part of a table's name: see pqbi_mark_table */
    const char *text;  /* points into the SQL */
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

/* 1 for an opening bracket of either kind, and -1 for a closing one. */
static inline int pqbi_nesting(pqbi_token token)
{
    const int sign = token.length == 1 ? token.text[0] : 0;
    return (sign == '(' || sign == '[') - (sign == ')' || sign == ']');
}

enum { PQBI_NAME_SIZE = 64 };

/*
 * The name that a word or quoted name stands for: folded, unquoted and terminated. False if the
 * token is no name, or if the client cannot be sure what the server makes of it.
 */
bool pqbi_token_name(pqbi_token token, char name[PQBI_NAME_SIZE]);

/* ---- words.c: the keywords and functions that are known without asking the server ---- */

/* From the most harmless to the least, if a parenthesis follows the word. */
typedef enum {
    PQBI_WORD_VALUE,    /* such as NULL and current_user, even beside a column of that name */
    PQBI_WORD_RESERVED, /* the commonest others that cannot be a table's or column's name */
    PQBI_WORD_SYNTAX,   /* another keyword, or a type with its length */
    PQBI_WORD_READS,    /* a function of pg_catalog that changes nothing */
    PQBI_WORD_BUILT_IN, /* one that is volatile, or uses the state of the session or transaction */
    PQBI_WORD_UNKNOWN
} pqbi_word_kind;

pqbi_word_kind pqbi_word_kind_of(pqbi_token word);

/* ---- A scanner with one token in hand, for reading a statement in one pass ---- */

/* A plain value: copy it to look ahead. */
typedef struct pqbi_reader {
    pqbi_token token;
    pqbi_scanner rest;
} pqbi_reader;

/*
 * Returns the token that was in hand. A vertical tab is passed over: to a server it is either white
 * space or a syntax error.
 */
static inline pqbi_token pqbi_reader_advance(pqbi_reader *reader)
{
    const pqbi_token passed = reader->token;

    do {
        reader->token = pqbi_scan_next(&reader->rest);
    } while (reader->token.text[0] == '\v');
    return passed;
}

/*
 * Advances past a phrase, if the tokens fit all of it. In "rollback [work|transaction] to <name>",
 * spaces part the tokens, bars part the choices for one, and square brackets enclose what may be
 * left out. Tokens that are given by their kind, outside those brackets, go to found if it is
 * given.
 */
bool pqbi_reader_match(pqbi_reader *reader, const char *phrase, pqbi_token *found);

/* Passes empty statements, which the server allows. True if nothing else is left. */
static inline bool pqbi_reader_ends(pqbi_reader *reader)
{
    while (reader->token.text[0] == ';')
        pqbi_reader_advance(reader);
    return reader->token.kind == PQBI_TOKEN_END;
}

static inline pqbi_reader pqbi_reader_start(const char *sql, pqbi_dialect dialect)
{
    pqbi_reader reader = {.rest = {sql, dialect}};

    pqbi_reader_advance(&reader);
    (void)pqbi_reader_ends(&reader);
    return reader;
}

#endif
