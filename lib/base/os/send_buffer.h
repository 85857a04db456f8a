/* The size of a socket's send buffer, and how long bytes may wait in it. */
#ifndef PQBI_OS_SEND_BUFFER_H
#define PQBI_OS_SEND_BUFFER_H

#include <libpq-fe.h>
#include <stdbool.h>

/* Both as SO_SNDBUF reports them. Each is 0 where it was not read or not set. */
typedef struct pqbi_send_buffer {
    int found;
    int set;
} pqbi_send_buffer;

/* Raises a TCP socket's send buffer if it is below minimum. Never lowers it, and never fails. */
pqbi_send_buffer pqbi_socket_raise_send_buffer(int fd, int minimum);

/*
 * Returns flush(data), during which one send on the connection's socket may block for up to
 * limit_ms, where the system can time that.
 */
bool pqbi_flush_blocking(const PGconn *pg, int limit_ms, bool (*flush)(void *data), void *data);

/* Sets TCP_USER_TIMEOUT, and returns what it was; 0 if the socket or the system has none. */
int pqbi_socket_swap_user_timeout(int fd, int timeout_ms);

#endif
