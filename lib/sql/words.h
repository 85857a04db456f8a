/* The keywords and built-in functions that the library knows without asking the server. Pure. */
#ifndef PQBI_SQL_WORDS_H
#define PQBI_SQL_WORDS_H

#include "sql/scan.h"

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

#endif
