/* The classifier's view of a statement: a scanner with one token in hand. */
#ifndef PQBI_SQL_READER_H
#define PQBI_SQL_READER_H

#include "sql/scan.h"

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

/* Advances if the token in hand is one of these words or signs. */
static inline bool pqbi_reader_take(pqbi_reader *reader, const char *list)
{
    if (!pqbi_token_in(reader->token, list))
        return false;
    pqbi_reader_advance(reader);
    return true;
}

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
