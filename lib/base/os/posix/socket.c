#include "config.h"

#include "base/os/posix/descriptor.h"
#include "base/os/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/time.h>
#include <unistd.h>

/* macOS has no flag for one send, but an option for the socket. */
#if HAVE_DECL_SO_NOSIGPIPE
enum { SEND_FLAGS = 0 };

static bool silence(int fd)
{
    const int on = 1;
    return setsockopt(fd, SOL_SOCKET, SO_NOSIGPIPE, &on, sizeof on) == 0;
}
#else
enum { SEND_FLAGS = MSG_NOSIGNAL };

static bool silence(int fd)
{
    (void)fd;
    return true;
}
#endif

int pqbi_socket_open(int family)
{
#if HAVE_DECL_SOCK_CLOEXEC
    const int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    const bool has_flags = fd >= 0;
#else
    const int fd = socket(family, SOCK_STREAM, 0);
    const bool has_flags = fd >= 0 && pqbi_descriptor_set_flags(fd);
#endif
    if (has_flags && silence(fd))
        return fd;
    if (fd >= 0)
        close(fd);
    return -1;
}

int pqbi_socket_connect(const pqbi_address *address)
{
    const int fd = pqbi_socket_open(address->storage.ss_family);
    if (fd < 0)
        return -1;
    if (connect(fd, (const struct sockaddr *)&address->storage, address->length) == 0 ||
        errno == EINPROGRESS)
        return fd;
    close(fd);
    return -1;
}

bool pqbi_socket_send(int fd, const void *bytes, size_t length)
{
    return send(fd, bytes, length, SEND_FLAGS) == (ssize_t)length;
}

bool pqbi_socket_is_silent(int fd)
{
    char byte;
    return recv(fd, &byte, 1, 0) < 0 && pqbi_socket_would_block();
}

void pqbi_socket_shut_down(int fd)
{
    shutdown(fd, SHUT_RDWR);
}

void pqbi_socket_close(int fd)
{
    close(fd);
}

int pqbi_socket_tuned_send_buffer(int fd)
{
    (void)fd;
    return 0;
}

/* Only Linux times a send as a whole. The BSDs start again whenever some of it has gone. */
bool pqbi_socket_allow_blocking(int fd, int limit_ms)
{
#ifdef __linux__
    const struct timeval sending = {limit_ms / 1000, (suseconds_t)(limit_ms % 1000) * 1000};
    const struct timeval reading = {0, limit_ms > 0 ? 1 : 0};
    const int flags = fcntl(fd, F_GETFL);
    const bool timed = setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &sending, sizeof sending) == 0 &&
                       setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &reading, sizeof reading) == 0;
    const int wanted = timed && limit_ms > 0 ? flags & ~O_NONBLOCK : flags | O_NONBLOCK;

    return flags >= 0 && fcntl(fd, F_SETFL, wanted) == 0 && timed;
#else
    (void)fd;
    return limit_ms == 0;
#endif
}

void pqbi_socket_clear_error(void)
{
    errno = 0;
}

bool pqbi_socket_would_block(void)
{
    return errno == EAGAIN;
}
