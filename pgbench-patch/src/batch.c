/*
 * Batches for pgbench, shared by every patched version.
 *
 * pgbench keeps its types and helpers private to pgbench.c, so the patch
 * includes this file there. Each part uses only the parts above it. The
 * functions that the patch calls are named batch_*.
 */

/* NOLINTBEGIN(bugprone-suspicious-include) */
#include "sqltext.c"

#include "options.c"

#include "passes.c"

#include "script.c"

#include "variables.c"

#include "pool.c"

#include "report.c"

#include "client.c"
/* NOLINTEND(bugprone-suspicious-include) */
