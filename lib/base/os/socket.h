/* Calls on a socket. Its descriptor is an int, as PQsocket gives it. */
#ifndef PQBI_OS_SOCKET_H
#define PQBI_OS_SOCKET_H

/* The system's own headers supply POLLIN and POLLOUT. */
#ifdef _WIN32
/* Without these, windows.h takes names such as ERROR and min for itself. */
#define WIN32_LEAN_AND_MEAN
#define NOGDI
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <winsock2.h>
#include <ws2tcpip.h>
#else
#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#endif

#include <libpq-fe.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Laid out as libpq keeps an address. */
typedef struct pqbi_address {
    struct sockaddr_storage storage;
    socklen_t length;
} pqbi_address;

/* A new socket that does not block, and that no child process inherits; or -1. */
int pqbi_socket_open(int family, int type);
/* Starts to connect a new socket, and returns it; -1 if it cannot. */
int pqbi_socket_connect(const pqbi_address *address);
/* True if all the bytes went at once. Raises no signal. */
bool pqbi_socket_send(int fd, const void *bytes, size_t length);
/* Ends both directions, and leaves the descriptor open. */
void pqbi_socket_shut_down(int fd);
void pqbi_socket_close(int fd);

/* As PQconsumeInput. *may_be_more tells whether it stopped short of finding the socket empty. */
bool pqbi_consume_input(PGconn *pg, bool *may_be_more);

/*
 * Sleeps until the socket has one of events, wake_fd (which may be -1) is readable, the time is
 * up or a signal comes. Returns the socket's events. socket may be -1 too. Events are POLLIN and
 * POLLOUT.
 */
short pqbi_socket_wait(int socket, short events, int wake_fd, int timeout_ms);

/*
 * Raises a TCP socket's send buffer if it is below minimum. Never lowers it, and never fails. The
 * sizes are as SO_SNDBUF reports them. *found is written if it is 0, and *set if it was raised.
 */
void pqbi_socket_raise_send_buffer(int fd, int minimum, int64_t *found, int64_t *set);
/* As PQflush, but one send may block for up to limit_ms, where the system can time that. */
int pqbi_flush_blocking(PGconn *pg, int limit_ms);

/* Sets TCP_USER_TIMEOUT, and returns what it was; 0 if the socket or the system has none. */
int pqbi_socket_swap_user_timeout(int fd, int timeout_ms);

enum { PQBI_ENDPOINTS_SIZE = 128, PQBI_ADDRESS_SIZE = 64 };

/* Looks a name up as libpq does, which may block. False if it has no address. */
bool pqbi_each_address(const char *name, void (*take)(void *data, const char *address), void *data);

/*
 * What a backend on the other end of this very socket would report: the client's address and port
 * and then its own, with spaces between; or "" on a Unix socket. NULL if it cannot be a backend's.
 */
const char *pqbi_socket_endpoints(const PGconn *pg, char text[PQBI_ENDPOINTS_SIZE]);

#endif
