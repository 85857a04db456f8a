/* What the larger examples share: connecting, and reading a number. */
#ifndef EXAMPLES_COMMON_H
#define EXAMPLES_COMMON_H

#include <pqbatch.h>

/* Connects, or says why not and returns NULL. The PG variables fill in what dsn leaves out. */
PGconn *connect_or_report(const char *dsn);

/* True if all of text is a decimal integer from least to most. */
bool parse_integer(const char *text, int64_t least, int64_t most, int64_t *out);

#endif
