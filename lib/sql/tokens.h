/* Reads a whole text into the array of tokens that spans lie in. Pure. */
#ifndef PQBI_SQL_TOKENS_H
#define PQBI_SQL_TOKENS_H

#include "sql/span.h"

enum { PQBI_MAX_DEPTH = 64 };     /* of brackets */
enum { PQBI_MAX_TOKENS = 20000 }; /* in an array that is kept */

typedef enum {
    PQBI_TOKENS_OK,
    PQBI_TOKENS_NO_MEMORY,
    PQBI_TOKENS_UNSURE /* a bad token, brackets that do not match, or too much of either */
} pqbi_tokens_status;

/*
 * *tokens must start as NULL, and is the caller's to free whatever the status. *all leaves out
 * the semicolons at the end.
 */
pqbi_tokens_status pqbi_read_tokens(const char *sql, pqbi_dialect dialect, size_t most,
                                    pqbi_token **tokens, pqbi_span *all);

#endif
