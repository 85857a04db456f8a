/* The command line. */
#ifndef PQBATCH_CLI_OPTIONS_H
#define PQBATCH_CLI_OPTIONS_H

#include "place.h"

typedef enum { PASSWORD_IF_NEEDED, PASSWORD_NEVER, PASSWORD_ALWAYS } password_prompt;

typedef struct options {
    /* Each is NULL unless it was given. */
    const char *host;
    const char *port;
    const char *user;
    const char *dbname;
    password_prompt prompt;

    const char **files; /* at least one; "-" is standard input */
    size_t file_count;
    place from; /* the first statement to run */
    bool one_transaction;
    bool keep_going;
    bool quiet;
    bool reasons;
} options;

/* Exits after --help, --version or a mistake. The caller frees files. */
options options_read(int argc, char **argv);

#endif
