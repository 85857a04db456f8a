#include "config.h"

#include "base/os/socket.h"
#include "base/os/windows/winsock.h"

#include <limits.h>

/* MinGW-w64 has this request only in the headers for drivers. */
#define IDEAL_SEND_BACKLOG_QUERY _IOR('t', 123, ULONG)

int pqbi_socket_open(int family)
{
    return pqbi_winsock_open(family, SOCK_STREAM);
}

int pqbi_socket_connect(const pqbi_address *address)
{
    const int fd = pqbi_socket_open(address->storage.ss_family);
    if (fd < 0)
        return -1;
    if (connect((SOCKET)fd, (const struct sockaddr *)&address->storage, address->length) == 0 ||
        pqbi_socket_would_block())
        return fd;
    pqbi_socket_close(fd);
    return -1;
}

bool pqbi_socket_send(int fd, const void *bytes, size_t length)
{
    return length <= INT_MAX && send((SOCKET)fd, bytes, (int)length, 0) == (int)length;
}

bool pqbi_socket_is_silent(int fd)
{
    char byte;
    return recv((SOCKET)fd, &byte, 1, 0) < 0 && pqbi_socket_would_block();
}

void pqbi_socket_shut_down(int fd)
{
    shutdown((SOCKET)fd, SD_BOTH);
}

void pqbi_socket_close(int fd)
{
    closesocket((SOCKET)fd);
}

/* Windows grows the buffer to suit the link, but SO_SNDBUF still reports the size it began with. */
int pqbi_socket_tuned_send_buffer(int fd)
{
    ULONG size = 0;
    DWORD length = 0;
    const bool told = WSAIoctl((SOCKET)fd, IDEAL_SEND_BACKLOG_QUERY, NULL, 0, &size, sizeof size,
                               &length, NULL, NULL) == 0;
    return told && size <= INT_MAX ? (int)size : 0;
}

/* Winsock leaves a socket unfit for use once a blocking send has timed out. */
bool pqbi_socket_allow_blocking(int fd, int limit_ms)
{
    (void)fd;
    return limit_ms == 0;
}

void pqbi_socket_clear_error(void)
{
    WSASetLastError(0);
}

bool pqbi_socket_would_block(void)
{
    return WSAGetLastError() == WSAEWOULDBLOCK;
}
