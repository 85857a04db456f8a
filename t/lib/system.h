/* Sockets and poll for the scenarios, the same on every system. */
#ifndef SYSTEM_H
#define SYSTEM_H

#ifdef _WIN32

#define WIN32_LEAN_AND_MEAN
#define NOGDI
#include <winsock2.h>
#include <ws2tcpip.h>

enum { SHUT_WR = SD_SEND, SHUT_RDWR = SD_BOTH, MSG_NOSIGNAL = 0 };
int poll(struct pollfd *watched, size_t count, int timeout_ms);

#else

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#endif

/** What the system needs before a scenario starts. */
void system_start(void);

/** These sockets block, and no child process inherits them. */
int open_tcp_socket(void);
int accept_socket(int listener);
void close_socket(int fd);

#endif
