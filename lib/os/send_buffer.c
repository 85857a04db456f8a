#include "config.h"

#include "os/send_buffer.h"

#include <stdbool.h>
#include <sys/socket.h>
#include <unistd.h>

static int family_of(int fd)
{
    struct sockaddr_storage local = {0};
    socklen_t length = sizeof local;
    return getsockname(fd, (struct sockaddr *)&local, &length) == 0 ? local.ss_family : AF_UNSPEC;
}

static int send_buffer_of(int fd)
{
    int size = 0;
    socklen_t length = sizeof size;
    return getsockopt(fd, SOL_SOCKET, SO_SNDBUF, &size, &length) == 0 ? size : 0;
}

static int set_send_buffer(int fd, int size)
{
    return setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &size, sizeof size) == 0 ? send_buffer_of(fd) : 0;
}

/*
 * Linux caps what is set, and its own tuning may already have gone past that cap. Setting cannot
 * be undone, so it is tried on a spare socket first.
 */
static bool would_grow(int family, int found, int minimum)
{
    const int spare = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (spare < 0)
        return false;
    const int size = set_send_buffer(spare, minimum);
    close(spare);
    return size > found;
}

pqbi_send_buffer pqbi_socket_raise_send_buffer(int fd, int minimum)
{
    const int family = family_of(fd);
    pqbi_send_buffer buffer = {0, 0};

    if (family == AF_INET || family == AF_INET6)
        buffer.found = send_buffer_of(fd);
    /* Setting it switches the kernel's tuning off, so the doubled figure is taken at its word. */
    if (buffer.found > 0 && buffer.found < minimum && would_grow(family, buffer.found, minimum))
        buffer.set = set_send_buffer(fd, minimum);
    return buffer;
}
