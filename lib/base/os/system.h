/* The system's own headers for sockets. They supply POLLIN and POLLOUT. */
#ifndef PQBI_OS_SYSTEM_H
#define PQBI_OS_SYSTEM_H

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

#endif
