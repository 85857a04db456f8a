/* The loader's command line. */
#ifndef LOAD_OPTIONS_H
#define LOAD_OPTIONS_H

#include "row.h"

enum { ALL_LOADED = 0, SOME_REFUSED = 1, NOT_STARTED = 2, STOPPED_EARLY = 3 };

typedef struct {
    const char *dsn;
    const char *table;
    const char *key;
    const char *refused_path;
    const char *encoding;
    const char *date_order; /* NULL leaves the server's */
    int64_t from_line;
    spelling rules;
} options;

/* Exits after --help or a mistake. */
options parse_options(int argc, char **argv);

#endif
