/* The classifier's view of a statement: a scanner with one token in hand. */
#ifndef PQBI_SQL_READER_H
#define PQBI_SQL_READER_H

#include "sql/scan.h"

/* A plain value: copy it to look ahead. */
typedef struct pqbi_reader {
    pqbi_token token;
    pqbi_scanner rest;
} pqbi_reader;

/* A vertical tab is passed over: to a server it is either white space or a syntax error. */
static inline void pqbi_reader_advance(pqbi_reader *reader)
{
    do {
        reader->token = pqbi_scan_next(&reader->rest);
    } while (reader->token.text[0] == '\v');
}

/* Advances if the token in hand is this word or sign. */
static inline bool pqbi_reader_take(pqbi_reader *reader, const char *text)
{
    if (!pqbi_token_is(reader->token, text))
        return false;
    pqbi_reader_advance(reader);
    return true;
}

static inline bool pqbi_reader_take_either(pqbi_reader *reader, const char *one, const char *other)
{
    return pqbi_reader_take(reader, one) || pqbi_reader_take(reader, other);
}

/* Passes the empty statements that the server allows on both sides of a real one. */
static inline void pqbi_reader_skip_semicolons(pqbi_reader *reader)
{
    while (reader->token.text[0] == ';')
        pqbi_reader_advance(reader);
}

static inline pqbi_reader pqbi_reader_start(const char *sql, pqbi_dialect dialect)
{
    pqbi_reader reader = {.rest = pqbi_scan_start(sql, dialect)};

    pqbi_reader_advance(&reader);
    pqbi_reader_skip_semicolons(&reader);
    return reader;
}

#endif
