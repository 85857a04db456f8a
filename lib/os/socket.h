/* Calls on a socket. Its descriptor is an int, as PQsocket gives it. */
#ifndef PQBI_OS_SOCKET_H
#define PQBI_OS_SOCKET_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/socket.h>

/* Laid out as libpq keeps an address. */
typedef struct pqbi_address {
    struct sockaddr_storage storage;
    socklen_t length;
} pqbi_address;

/* Starts to connect a new non-blocking socket, and returns it; -1 if it cannot. */
int pqbi_socket_connect(const pqbi_address *address);
/* True if all the bytes went at once. Raises no signal. */
bool pqbi_socket_send(int fd, const void *bytes, size_t length);
/* True while the peer has neither sent nor closed. A byte that has come is dropped. */
bool pqbi_socket_is_silent(int fd);
/* Ends both directions, and leaves the descriptor open. */
void pqbi_socket_shut_down(int fd);
void pqbi_socket_close(int fd);

/*
 * Lets a send block for up to limit_ms, and a read for a moment. 0 makes the socket
 * non-blocking again, as libpq keeps it. False if it could not, and is left non-blocking.
 */
bool pqbi_socket_allow_blocking(int fd, int limit_ms);

static inline void pqbi_socket_clear_error(void)
{
    errno = 0;
}

/* Whether this thread's last call on a socket, libpq's too, failed only because it would block. */
static inline bool pqbi_socket_would_block(void)
{
    return errno == EAGAIN;
}

#endif
