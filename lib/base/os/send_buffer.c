#include "config.h"

#include "base/os/send_buffer.h"
#include "base/os/socket.h"

#ifndef _WIN32
#include <netinet/tcp.h>
#endif

static int family_of(int fd)
{
    struct sockaddr_storage local = {0};
    socklen_t length = sizeof local;
    return getsockname(fd, (struct sockaddr *)&local, &length) == 0 ? local.ss_family : AF_UNSPEC;
}

/* -1 if it cannot be read. On Windows 0 is a size, and means that the program wants no buffer. */
static int send_buffer_of(int fd)
{
    int size = 0;
    socklen_t length = sizeof size;
    return getsockopt(fd, SOL_SOCKET, SO_SNDBUF, (char *)&size, &length) == 0 ? size : -1;
}

static int set_send_buffer(int fd, int size)
{
    const bool set = setsockopt(fd, SOL_SOCKET, SO_SNDBUF, (const char *)&size, sizeof size) == 0;
    const int reported = set ? send_buffer_of(fd) : 0;
    return reported > 0 ? reported : 0;
}

/*
 * Linux doubles what is set and caps it, the BSDs refuse too much, and a system's own tuning may
 * already have gone past its cap. Setting cannot be undone, so it is tried on a spare socket first.
 */
static bool would_grow(int family, int found, int wanted)
{
    const int spare = pqbi_socket_open(family);
    if (spare < 0)
        return false;
    const int size = set_send_buffer(spare, wanted);
    pqbi_socket_close(spare);
    return size > found;
}

/* Setting the size switches the system's tuning off, so what it reports is taken at its word. */
pqbi_send_buffer pqbi_socket_raise_send_buffer(int fd, int minimum)
{
    const int family = family_of(fd);
    const int found = family == AF_INET || family == AF_INET6 ? send_buffer_of(fd) : -1;
    pqbi_send_buffer buffer = {found > 0 ? found : 0, 0};
    if (found < 0 || found >= minimum)
        return buffer;

    const int tuned = pqbi_socket_tuned_send_buffer(fd);
    const int wanted = tuned > minimum ? tuned : minimum;
    if (would_grow(family, found, wanted))
        buffer.set = set_send_buffer(fd, wanted);
    return buffer;
}

int pqbi_socket_swap_user_timeout(int fd, int timeout_ms)
{
    int former = 0;
#ifdef TCP_USER_TIMEOUT
    socklen_t length = sizeof former;
    if (getsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &former, &length) != 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &timeout_ms, sizeof timeout_ms) != 0)
        return 0;
#else
    (void)fd, (void)timeout_ms;
#endif
    return former;
}
