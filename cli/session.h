/* The connection to the server, which a script can replace, and the interrupts that cancel on it.
 */
#ifndef PQBATCH_CLI_SESSION_H
#define PQBATCH_CLI_SESSION_H

#include "options.h"

#include <pqbatch.h>

enum { MOST_SETTINGS = 128 };

/* As PQconnectdbParams takes them. All zeroes is none. */
typedef struct settings {
    const char *keywords[MOST_SETTINGS + 1];
    const char *values[MOST_SETTINGS + 1];
    size_t count;
    bool expands_dbname;
} settings;

/* Does nothing for a NULL value. A later one overrides an earlier one. */
void settings_add(settings *to, const char *keyword, const char *value);

typedef struct session {
    PGconn *pg;
    pqb_conn *conn;
    password_prompt prompt;
} session;

/* Each says why it has failed. */
bool session_open(session *s, const options *given);
bool session_replace(session *s, settings *wanted, const place *at);

void session_close(session *s);

/* Whether Ctrl-C or the like has come. It cancels what is in flight, too. */
bool session_is_interrupted(void);

#endif
