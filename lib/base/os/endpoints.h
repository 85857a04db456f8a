/* Both ends of a connection's socket, to compare with those that the backend sees. */
#ifndef PQBI_OS_ENDPOINTS_H
#define PQBI_OS_ENDPOINTS_H

#include <libpq-fe.h>

enum { PQBI_ENDPOINTS_SIZE = 128 };

/*
 * What a backend on the other end of this very socket would report: the client's address and port
 * and then its own, with spaces between; or "" on a Unix socket. NULL if it cannot be a backend's.
 */
const char *pqbi_socket_endpoints(const PGconn *pg, char text[PQBI_ENDPOINTS_SIZE]);

#endif
