/*
 * SQL that the questions and the guard share. Such SQL is written with @ for "pg_catalog.", which
 * keeps the caller's search path from changing its meaning, and has no backslashes.
 */
#ifndef PQBI_MERGE_PHRASES_H
#define PQBI_MERGE_PHRASES_H

#include "util/buffer.h"

#include <string.h>

/* A table c, and r.members: it and its partitions. */
#define FROM_TABLE                                                                                 \
    " FROM @pg_class c, LATERAL (SELECT c.oid || ARRAY(SELECT relid::@oid"                         \
    " FROM @pg_partition_tree(c.oid) WHERE level > 0) OFFSET 0) r (members)"

#define WITH_ATTRIBUTES                                                                            \
    ", LATERAL (SELECT @sum(xmin::@text::@int8), @bool_and(xmax = '0') FROM @pg_attribute"         \
    " WHERE attrelid = c.oid AND attnum > 0) attributes (versions, current)"

#define FRESH_SNAPSHOTS "@current_setting('transaction_isolation') LIKE 'read%'"
#define MAY_HIDE_TRIGGERS "(c.relhastriggers OR c.relkind = 'p')"

static inline void pqbi_add_phrase(pqbi_buffer *sql, const char *text)
{
    for (const char *at; (at = strchr(text, '@')) != NULL; text = at + 1) {
        pqbi_buffer_append(sql, text, (size_t)(at - text));
        pqbi_buffer_text(sql, "pg_catalog.");
    }
    pqbi_buffer_text(sql, text);
}

#endif
