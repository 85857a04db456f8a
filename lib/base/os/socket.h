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

/* A new socket that does not block, and that no child process inherits; or -1. */
int pqbi_socket_open(int family, int type);
/* Makes any descriptor so, on a POSIX system that cannot make one with its flags already set. */
bool pqbi_descriptor_set_flags(int fd);
/* Starts to connect a new socket, and returns it; -1 if it cannot. */
int pqbi_socket_connect(const pqbi_address *address);
/* True if all the bytes went at once. Raises no signal. */
bool pqbi_socket_send(int fd, const void *bytes, size_t length);
/* True while the peer has neither sent nor closed. A byte that has come is dropped. */
bool pqbi_socket_is_silent(int fd);
/* Ends both directions, and leaves the descriptor open. */
void pqbi_socket_shut_down(int fd);
void pqbi_socket_close(int fd);

void pqbi_socket_clear_error(void);
/* Whether this thread's last call on a socket, libpq's too, failed only because it would block. */
bool pqbi_socket_would_block(void);

#endif
