/* Waits for a socket. Events are POLLIN and POLLOUT, which this header supplies. */
#ifndef PQBI_OS_WAIT_H
#define PQBI_OS_WAIT_H

#include "base/os/system.h"

/*
 * Sleeps until the socket has one of events, wake_fd (which may be -1) is readable, the time is
 * up or a signal comes. Returns the socket's events. socket may be -1 too.
 */
short pqbi_socket_wait(int socket, short events, int wake_fd, int timeout_ms);

#endif
