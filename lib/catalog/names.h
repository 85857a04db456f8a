/* A list of distinct names, in the order in which they were added. */
#ifndef PQBI_CATALOG_NAMES_H
#define PQBI_CATALOG_NAMES_H

#include "base/util/buffer.h"

/* All zeroes is empty. A failed allocation sticks in the buffer. */
typedef struct pqbi_names {
    pqbi_buffer bytes; /* each with its terminator */
    size_t count;
} pqbi_names;

/* The name's place in the list; count if it is not there. */
size_t pqbi_names_find(const pqbi_names *names, const char *name);

/* Adds a name, unless it is there already. Returns its place. */
size_t pqbi_names_add(pqbi_names *names, const char *name);

/* It lasts until the next is added. n must be less than count. */
const char *pqbi_names_at(const pqbi_names *names, size_t n);

/* The name that follows one of the list. */
const char *pqbi_names_after(const char *name);

#endif
