/* Where a statement stands in the files of a run. */
#ifndef PQBATCH_CLI_PLACE_H
#define PQBATCH_CLI_PLACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct place {
    const char *name;
    size_t file;   /* its number on the command line, from 0 */
    uint64_t line; /* of the statement's first word, from 1 */
    uint64_t nth;  /* how many statements start on that line before it */
} place;

static inline bool place_is_before(place a, place b)
{
    if (a.file != b.file)
        return a.file < b.file;
    return a.line != b.line ? a.line < b.line : a.nth < b.nth;
}

#endif
