/* The check, on the server, that what a candidate was told still holds. */
#ifndef PQBI_MERGE_GUARD_H
#define PQBI_MERGE_GUARD_H

#include "merge/facts.h"

/* The one column of a guard's result, and the starts of the errors that it raises. */
#define PQBI_GUARD_COLUMN PQBI_OWN_PREFIX "guard"
#define PQBI_TABLE_CHANGED "pqbatch: the table has changed"
#define PQBI_SNAPSHOT_TOO_OLD "pqbatch: the snapshot may hide a change to the table"

/*
 * Writes the guard: a query that fails unless the table is as the questions found it. It is sent
 * after the merged statement, whose locks keep the table from changing any more.
 *
 * Above READ COMMITTED the catalog may have changed behind the snapshot. Most changes show in the
 * xmax of a row that is visible, but a second trigger does not. So on a table that has triggers,
 * as every foreign key gives it, the guard passes only if it was prepared in an earlier
 * transaction and has not been invalidated since. Its result tells whether that is needed now.
 */
void pqbi_write_guard(pqbi_buffer *sql, const pqbi_facts *facts);

/*
 * Writes an expression that changes with anything about table c that the verdict rests on, but not
 * with VACUUM, ANALYZE or TRUNCATE.
 */
void pqbi_write_fingerprint(pqbi_buffer *sql, const pqbi_shape *shape);

#endif
