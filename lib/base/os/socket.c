#include "config.h"

#include "base/os/socket.h"

#ifdef _WIN32

enum { CONNECTING = WSAEWOULDBLOCK, SHUT_RDWR = SD_BOTH };

static int last_error(void)
{
    return WSAGetLastError();
}

bool pqbi_consume_input(PGconn *pg, bool *may_be_more)
{
    WSASetLastError(0);
    const bool succeeded = PQconsumeInput(pg) == 1;
    *may_be_more = WSAGetLastError() != WSAEWOULDBLOCK;
    return succeeded;
}

void pqbi_socket_close(int fd)
{
    closesocket((SOCKET)fd);
}

/* A SOCKET is as wide as a pointer, but only 32 bits of a handle count. */
int pqbi_socket_open(int family, int type)
{
    const SOCKET made =
        WSASocketW(family, type, 0, NULL, 0, WSA_FLAG_OVERLAPPED | WSA_FLAG_NO_HANDLE_INHERIT);

    if (made == INVALID_SOCKET)
        return -1;
    if (ioctlsocket(made, (long)FIONBIO, &(u_long){1}) == 0)
        return (int)made;
    closesocket(made);
    return -1;
}

#else

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { CONNECTING = EINPROGRESS };

static int last_error(void)
{
    return errno;
}

bool pqbi_consume_input(PGconn *pg, bool *may_be_more)
{
    errno = 0;
    const bool succeeded = PQconsumeInput(pg) == 1;
    *may_be_more = errno != EAGAIN;
    return succeeded;
}

void pqbi_socket_close(int fd)
{
    close(fd);
}

bool pqbi_descriptor_set_flags(int fd)
{
    return fcntl(fd, F_SETFD, FD_CLOEXEC) == 0 && fcntl(fd, F_SETFL, O_NONBLOCK) == 0;
}

int pqbi_socket_open(int family, int type)
{
#if HAVE_DECL_SOCK_CLOEXEC
    return socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
#else
    const int fd = socket(family, type, 0);
    if (fd < 0 || pqbi_descriptor_set_flags(fd))
        return fd;
    close(fd);
    return -1;
#endif
}

#endif

int pqbi_socket_connect(const pqbi_address *address)
{
    const int fd = pqbi_socket_open(address->storage.ss_family, SOCK_STREAM);

    if (fd < 0 || connect(fd, (const struct sockaddr *)&address->storage, address->length) == 0 ||
        last_error() == CONNECTING)
        return fd;
    pqbi_socket_close(fd);
    return -1;
}

/* macOS has no flag for one send, but an option for the socket. Windows has no such signal. */
bool pqbi_socket_send(int fd, const void *bytes, size_t length)
{
#if HAVE_DECL_SO_NOSIGPIPE
    return setsockopt(fd, SOL_SOCKET, SO_NOSIGPIPE, &(int){1}, sizeof(int)) == 0 &&
           send(fd, bytes, length, 0) == (ssize_t)length;
#elif defined(_WIN32)
    return send((SOCKET)fd, bytes, (int)length, 0) == (int)length;
#else
    return send(fd, bytes, length, MSG_NOSIGNAL) == (ssize_t)length;
#endif
}

void pqbi_socket_shut_down(int fd)
{
    shutdown(fd, SHUT_RDWR);
}
