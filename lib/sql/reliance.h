/*
 * What a prepared statement relies on that the server does not keep up to date. Pure.
 *
 * When a table changes, the server analyses the statement again, but keeps the types that it first
 * inferred for the parameters. When a function gains an overload, or the row type that it returns
 * changes, the server does nothing at all.
 */
#ifndef PQBI_SQL_RELIANCE_H
#define PQBI_SQL_RELIANCE_H

#include "base/util/buffer.h"
#include "sql/scan.h"

#include <stdint.h>

enum { PQBI_MOST_STORED = 64 };

/* From the least to the most. */
typedef enum {
    PQBI_RELIES_ON_NOTHING,
    PQBI_RELIES_ON_TARGETS,  /* the columns that it inserts into; it compares no value */
    PQBI_RELIES_ON_COLUMNS,  /* the columns that it names */
    PQBI_RELIES_ON_TABLES,   /* tables or columns that cannot be told from its text */
    PQBI_RELIES_ON_FUNCTIONS /* one that may not be built in, or the fields of a composite value */
} pqbi_reliance;

/*
 * For targets and columns it also appends a query to check, unless that is NULL. It must never run,
 * and is to be prepared behind EXPLAIN, which keeps rules and views out of it. The server then
 * refuses to describe it if one of those columns has changed its type, and for no other change.
 *
 * Bit n of *stored is set if the only use of $(n + 1) is as the whole value for a column.
 */
pqbi_reliance pqbi_read_reliance(const char *sql, pqbi_dialect dialect, pqbi_buffer *check,
                                 uint64_t *stored);

#endif
