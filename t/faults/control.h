/* Stops, starts, crashes and copies the test's own servers from within a scenario. */
#ifndef CONTROL_H
#define CONTROL_H

#include "harness.h"

/* The variables that name their data directories. Not every test has the second. */
#define MAIN_SERVER "PQB_TEST_DATA_DIR"
#define OTHER_SERVER "PQB_TEST_OTHER_DATA_DIR"

/**
 * Runs a shell command that must succeed, as the server's user, in the folder
 * above its data. PGDATA is set, and the server's programs are on the PATH.
 */
void server_shell(const char *server, const char *command);

void server_start(const char *server);

/** The mode is "fast", or "immediate", which acts as a crash. */
void server_stop(const char *server, const char *mode);

/** Kills a backend of the main server, and waits until the server has recovered. */
void server_kill_backend(int backend);

/** Makes the other server a running copy of the main one: a standby, or on its own. */
void server_clone(bool as_standby);

/** Calls PQreset until it works. */
void reconnect(PGconn *pg);

#endif
