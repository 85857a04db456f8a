/* The backslash commands that pg_dump and pg_dumpall write. All others are refused. */
#ifndef PQBATCH_CLI_COMMANDS_H
#define PQBATCH_CLI_COMMANDS_H

#include "script.h"
#include "session.h"

typedef struct commands {
    char *key; /* of a \restrict that is in force, or NULL; the owner frees it */
} commands;

/* The session must have nothing in flight. It changes the command's text. */
status commands_run(commands *state, session *s, const item *command);

#endif
