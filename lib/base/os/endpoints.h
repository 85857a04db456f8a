/* Addresses as text: those of a host's name, and those of both ends of a connection's socket. */
#ifndef PQBI_OS_ENDPOINTS_H
#define PQBI_OS_ENDPOINTS_H

#include <libpq-fe.h>
#include <stdbool.h>

enum { PQBI_ENDPOINTS_SIZE = 128, PQBI_ADDRESS_SIZE = 64 };

/* Looks a name up as libpq does, which may block. False if it has no address. */
bool pqbi_each_address(const char *name, void (*take)(void *data, const char *address), void *data);

/*
 * What a backend on the other end of this very socket would report: the client's address and port
 * and then its own, with spaces between; or "" on a Unix socket. NULL if it cannot be a backend's.
 */
const char *pqbi_socket_endpoints(const PGconn *pg, char text[PQBI_ENDPOINTS_SIZE]);

#endif
