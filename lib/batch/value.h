/* Checks the caller's values, and packs them as pqbi_param_next reads them. */
#ifndef PQBI_BATCH_VALUE_H
#define PQBI_BATCH_VALUE_H

#include "pqbatch.h"

/* The server refuses a longer message. A little is left for the statement's name. */
#define PQBI_MESSAGE_LIMIT ((size_t)0x3fffffff - 128)

enum { PQBI_SENDING_OVERHEAD = 6 }; /* for each value: its format and its length */

/* What pqb_ref makes: the statement is the integer, and the column the length. It is packed as
 * NULL. */
enum { PQBI_KIND_REFERENCE = 10 };

typedef struct pqbi_value_size {
    size_t packed; /* at most this much of the batch's memory */
    size_t sent;   /* bytes in the message; a number counts as eight */
    bool
        depends_on_encoding; /* an array's literal is wrong if a character can end in a backslash */
    bool has_references;
} pqbi_value_size;

/*
 * Adds the value's size to *size. Returns PQB_OK; PQB_E_LIMIT when the message would be too long;
 * or PQB_E_USAGE, with the end of a sentence about the value in *problem.
 */
int pqbi_value_measure(const pqb_value *value, pqbi_value_size *size, const char **problem);

/* Packs a value that has been measured, and returns the end of what it wrote. */
unsigned char *pqbi_value_pack(const pqb_value *value, unsigned char *out);

#endif
