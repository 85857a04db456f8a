/*
 * Starts a connection with no blocking. libpq then goes on to the next host if one refuses, but has
 * no timeout for one that is silent. So after a timeout we start again, with the list turned.
 */
#ifndef PQBI_POOL_HOSTS_H
#define PQBI_POOL_HOSTS_H

#include "base/util/buffer.h"

#include <libpq-fe.h>

enum { PQBI_HOST_LISTS = 3 };

/* All zeroes is the order of the conninfo. */
typedef struct pqbi_hosts {
    pqbi_buffer lists[PQBI_HOST_LISTS]; /* host, hostaddr and port */
    size_t turns;
} pqbi_hosts;

/* As PQconnectStart. */
PGconn *pqbi_hosts_connect(const pqbi_hosts *hosts, const char *conninfo);
/* The connect_timeout of such a connection, or a default if it has none. */
int pqbi_hosts_timeout_ms(PGconn *pg);
/* Moves that connection's first host to the end. False if each has now been the first. */
bool pqbi_hosts_turn(pqbi_hosts *hosts, PGconn *pg);
void pqbi_hosts_reset(pqbi_hosts *hosts);

#endif
