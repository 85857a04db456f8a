/* Calls on a socket. Its descriptor is an int, as PQsocket gives it. */
#ifndef PQBI_OS_SOCKET_H
#define PQBI_OS_SOCKET_H

#include "base/os/system.h"

#include <stdbool.h>
#include <stddef.h>

/* Laid out as libpq keeps an address. */
typedef struct pqbi_address {
    struct sockaddr_storage storage;
    socklen_t length;
} pqbi_address;

/* A new stream socket that does not block, and that no child process inherits; or -1. */
int pqbi_socket_open(int family);
/* Starts to connect such a socket, and returns it; -1 if it cannot. */
int pqbi_socket_connect(const pqbi_address *address);
/* True if all the bytes went at once. Raises no signal. */
bool pqbi_socket_send(int fd, const void *bytes, size_t length);
/* True while the peer has neither sent nor closed. A byte that has come is dropped. */
bool pqbi_socket_is_silent(int fd);
/* Ends both directions, and leaves the descriptor open. */
void pqbi_socket_shut_down(int fd);
void pqbi_socket_close(int fd);
/* The send buffer that the system's tuning has chosen, where SO_SNDBUF does not show it; or 0. */
int pqbi_socket_tuned_send_buffer(int fd);

/*
 * Lets a send block for up to limit_ms, and a read for a moment. 0 makes the socket
 * non-blocking again, as libpq keeps it. False if it could not, and is left non-blocking.
 */
bool pqbi_socket_allow_blocking(int fd, int limit_ms);

void pqbi_socket_clear_error(void);
/* Whether this thread's last call on a socket, libpq's too, failed only because it would block. */
bool pqbi_socket_would_block(void);

#endif
