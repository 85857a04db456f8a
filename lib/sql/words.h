/* The keywords and built-in functions that the library knows without asking the server. Pure. */
#ifndef PQBI_SQL_WORDS_H
#define PQBI_SQL_WORDS_H

#include "sql/scan.h"

/* What a bare word is, if a parenthesis follows it. From the most harmless to the least. */
typedef enum {
    PQBI_WORD_SYNTAX,   /* a keyword, or a type with its length */
    PQBI_WORD_READS,    /* a function of pg_catalog that changes nothing */
    PQBI_WORD_VOLATILE, /* one that is volatile, but leaves nothing that the next caller could use
                         */
    PQBI_WORD_SESSION,  /* one that reads or changes the state of the session or transaction */
    PQBI_WORD_UNKNOWN
} pqbi_word_kind;

pqbi_word_kind pqbi_word_kind_of(pqbi_token word);

/* Such as NULL and current_user: they are values, even in a table with a column of that name. */
bool pqbi_is_value_word(pqbi_token word);

/* True for those, and for the commonest other words that cannot be a table's or column's name. */
bool pqbi_is_reserved_word(pqbi_token word);

#endif
