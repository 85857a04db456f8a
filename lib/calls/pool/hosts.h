/*
 * When it must not block, libpq goes on to the next address if one refuses, but has no timeout for
 * one that is silent. So after a timeout we start again, with a list of all the other addresses.
 */
#ifndef PQBI_POOL_HOSTS_H
#define PQBI_POOL_HOSTS_H

#include "base/util/buffer.h"

#include <libpq-fe.h>

enum { PQBI_HOST, PQBI_HOSTADDR, PQBI_PORT, PQBI_HOST_LISTS };

/* The values of those three keywords. All zeroes leaves them to the conninfo. */
typedef struct pqbi_hosts {
    pqbi_buffer lists[PQBI_HOST_LISTS];
    size_t count;
} pqbi_hosts;

/*
 * Takes the lists that pg was started with, less the address that it waits for. Looks names up.
 * False if no address is left.
 */
bool pqbi_hosts_skip(pqbi_hosts *hosts, const char *const lists[PQBI_HOST_LISTS], const PGconn *pg);
void pqbi_hosts_reset(pqbi_hosts *hosts);

#endif
