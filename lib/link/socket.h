/* The socket under a PGconn, and the little else that the library asks of the system. */
#ifndef PQBI_LINK_SOCKET_H
#define PQBI_LINK_SOCKET_H

#include <libpq-fe.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

/* Both as SO_SNDBUF reports them. Each is 0 where it was not read or not set. */
typedef struct pqbi_send_buffer {
    int found;
    int set;
} pqbi_send_buffer;

/* Raises a TCP socket's send buffer if it is below minimum. Never lowers it, and never fails. */
pqbi_send_buffer pqbi_socket_raise_send_buffer(const PGconn *pg, int minimum);

/*
 * Lets a send block for up to patience_ms, and a read for a moment. 0 makes the socket
 * non-blocking again, as libpq keeps it. False if it could not, and is left non-blocking.
 */
bool pqbi_socket_set_patience(int fd, int patience_ms);

/* Defers this thread's signals, but for faults and requests to quit. Returns the former mask. */
sigset_t pqbi_signals_defer(void);
void pqbi_signals_resume(const sigset_t *former);

/* True if OpenSSL holds decrypted bytes, which poll cannot see. */
bool pqbi_socket_holds_input(PGconn *pg);

/*
 * Sleeps until the socket has one of events, wake_fd (which may be -1) is readable, the time is
 * up or a signal comes. Returns the socket's events. socket may be -1 too.
 */
short pqbi_socket_wait(int socket, short events, int wake_fd, int timeout_ms);

enum { PQBI_NS_PER_MS = 1000000 };

/* CLOCK_MONOTONIC. Never 0, which stands for "no time set". */
int64_t pqbi_now_ns(void);
/* Rounded up; 0 if that time has come. */
int pqbi_ms_until(int64_t time_ns);
uint64_t pqbi_random(void);
int64_t pqbi_process_id(void);

#endif
