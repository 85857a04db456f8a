/* The guard: a query that fails unless the catalog still says what the questions were told. */
#ifndef PQBI_CATALOG_GUARD_H
#define PQBI_CATALOG_GUARD_H

#include "base/util/buffer.h"
#include "catalog/facts.h"

/* The starts of the errors that it raises. */
#define PQBI_TABLE_CHANGED "pqbatch: the table has changed"
#define PQBI_SNAPSHOT_TOO_OLD "pqbatch: the snapshot may hide a change to the table"

/*
 * The merged statement takes locks that keep its tables from changing. So a guard that is sent
 * after it, and passes, shows that the facts held while it was executed.
 *
 * Above READ COMMITTED the catalog may have changed behind the snapshot. Most changes show in the
 * xmax of a row that is visible, but a second trigger does not. So on a table that has triggers,
 * as every foreign key gives it, the guard passes only if it was prepared in an earlier
 * transaction and has not been invalidated since.
 *
 * quick_sql gets the quick guard, if there can be one.
 */
void pqbi_write_guard(pqbi_buffer *sql, pqbi_buffer *quick_sql, const pqbi_facts *facts);

/* Adds to a guard that has no quick one: the sequence gives ever larger values. */
void pqbi_guard_rising(pqbi_buffer *sql, Oid sequence);

#endif
