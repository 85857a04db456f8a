/* One command for the server, with its values laid out as libpq takes them. */
#ifndef PQBI_UTIL_REQUEST_H
#define PQBI_UTIL_REQUEST_H

#include <libpq-fe.h>
#include <stdbool.h>

typedef struct pqbi_request {
    const char *sql;
    int count;
    const Oid *types;          /* NULL: all inferred */
    const char *const *values; /* text values are terminated */
    const int *lengths;        /* of every value, text too */
    const int *formats;        /* NULL: all text */
    int result_format;
} pqbi_request;

#endif
