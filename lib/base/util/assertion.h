/* Invariants. They are checked only in a build configured with --enable-assertions. */
#ifndef PQBI_UTIL_ASSERTION_H
#define PQBI_UTIL_ASSERTION_H

#include "config.h"

/* Never assert what a server sent: a wrong reply costs the connection, not the process. */
#ifdef PQBI_ASSERTIONS
#include <assert.h>
#define PQBI_ASSERT(condition) assert(condition)
#else
#define PQBI_ASSERT(condition) ((void)sizeof(condition))
#endif

#endif
