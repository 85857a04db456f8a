/* The calls on a socket that all systems share: its addresses, its send buffer and its timeouts. */
#include "config.h"

#include "base/os/socket.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#ifdef _WIN32
#define SOCKET_ERRNO WSAGetLastError()
#define CLEAR_SOCKET_ERRNO() WSASetLastError(0)
enum { WOULD_BLOCK = WSAEWOULDBLOCK, CONNECTING = WSAEWOULDBLOCK, SHUT_RDWR = SD_BOTH };
#else
#include <fcntl.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <sys/time.h>
#define SOCKET_ERRNO errno
#define CLEAR_SOCKET_ERRNO() (errno = 0)
enum { WOULD_BLOCK = EAGAIN, CONNECTING = EINPROGRESS };
#endif

int pqbi_socket_connect(const pqbi_address *address)
{
    const int fd = pqbi_socket_open(address->storage.ss_family, SOCK_STREAM);

    if (fd < 0 || connect(fd, (const struct sockaddr *)&address->storage, address->length) == 0 ||
        SOCKET_ERRNO == CONNECTING)
        return fd;
    pqbi_socket_close(fd);
    return -1;
}

void pqbi_socket_shut_down(int fd)
{
    shutdown(fd, SHUT_RDWR);
}

bool pqbi_consume_input(PGconn *pg, bool *may_be_more)
{
    CLEAR_SOCKET_ERRNO();
    const bool succeeded = PQconsumeInput(pg) == 1;
    *may_be_more = SOCKET_ERRNO != WOULD_BLOCK;
    return succeeded;
}

bool pqbi_each_address(const char *name, void (*take)(void *data, const char *address), void *data)
{
    const struct addrinfo hints = {.ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found = NULL;
    char address[PQBI_ADDRESS_SIZE];

    if (getaddrinfo(name, NULL, &hints, &found) != 0)
        return false;
    for (const struct addrinfo *each = found; each != NULL; each = each->ai_next)
        if (getnameinfo(each->ai_addr, (socklen_t)each->ai_addrlen, address, sizeof address, NULL,
                        0, NI_NUMERICHOST) == 0)
            take(data, address);
    freeaddrinfo(found);
    return true;
}

typedef struct endpoint {
    struct sockaddr_storage address;
    socklen_t length;
    char host[INET6_ADDRSTRLEN];
    char port[sizeof "65535"];
} endpoint;

static bool spell(endpoint *end)
{
    return getnameinfo((const struct sockaddr *)&end->address, end->length, end->host,
                       sizeof end->host, end->port, sizeof end->port,
                       NI_NUMERICHOST | NI_NUMERICSERV) == 0;
}

/* A Unix socket has no address to compare. But only a server keeps a lock file beside its own. */
static bool is_servers_socket(const PGconn *pg)
{
    char path[PATH_MAX];
    const int length = snprintf(path, sizeof path, "%s/.s.PGSQL.%s.lock", PQhost(pg), PQport(pg));
    return length > 0 && (size_t)length < sizeof path && access(path, F_OK) == 0;
}

const char *pqbi_socket_endpoints(const PGconn *pg, char text[PQBI_ENDPOINTS_SIZE])
{
    endpoint own = {.length = sizeof own.address};
    endpoint peer = own;

    if (getsockname(PQsocket(pg), (struct sockaddr *)&own.address, &own.length) != 0 ||
        getpeername(PQsocket(pg), (struct sockaddr *)&peer.address, &peer.length) != 0)
        return NULL;
    if (own.address.ss_family == AF_UNIX)
        return is_servers_socket(pg) ? "" : NULL;
    if (!spell(&own) || !spell(&peer))
        return NULL;
    (void)snprintf(text, PQBI_ENDPOINTS_SIZE, "%s %s %s %s", own.host, own.port, peer.host,
                   peer.port);
    return text;
}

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
    const int spare = pqbi_socket_open(family, SOCK_STREAM);
    if (spare < 0)
        return false;
    const int size = set_send_buffer(spare, wanted);
    pqbi_socket_close(spare);
    return size > found;
}

/* Setting the size switches the system's tuning off, so what it reports is taken at its word. */
void pqbi_socket_raise_send_buffer(int fd, int minimum, int64_t *found, int64_t *set)
{
    const int family = family_of(fd);
    const int size = family == AF_INET || family == AF_INET6 ? send_buffer_of(fd) : -1;
    if (*found == 0 && size > 0)
        *found = size;
    if (size < 0 || size >= minimum)
        return;

#ifdef _WIN32
    /* It grows the buffer to suit the link, but SO_SNDBUF still reports the size it began with. */
    const DWORD ideal_send_backlog_query = _IOR('t', 123, ULONG); /* MinGW has it for drivers */
    ULONG tuned = 0;
    if (WSAIoctl((SOCKET)fd, ideal_send_backlog_query, NULL, 0, &tuned, sizeof tuned, &(DWORD){0},
                 NULL, NULL) == 0 &&
        tuned <= INT_MAX && (int)tuned > minimum)
        minimum = (int)tuned;
#endif
    const int raised = would_grow(family, size, minimum) ? set_send_buffer(fd, minimum) : 0;
    if (raised > 0)
        *set = raised;
}

/*
 * Only Linux times a send as a whole. The BSDs start again whenever some of it has gone, and
 * Winsock leaves a socket unfit for use once a blocking send has timed out.
 */
#ifdef __linux__
/* A read may then block for a moment. 0 makes the socket non-blocking again, as libpq keeps it. */
static bool allow_blocking(int fd, int limit_ms)
{
    const struct timeval sending = {limit_ms / 1000, (suseconds_t)(limit_ms % 1000) * 1000};
    const struct timeval reading = {0, limit_ms > 0 ? 1 : 0};
    const int flags = fcntl(fd, F_GETFL);
    const bool timed = setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &sending, sizeof sending) == 0 &&
                       setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &reading, sizeof reading) == 0;
    const int wanted = timed && limit_ms > 0 ? flags & ~O_NONBLOCK : flags | O_NONBLOCK;

    return flags >= 0 && fcntl(fd, F_SETFL, wanted) == 0 && timed;
}
#endif

int pqbi_flush_blocking(PGconn *pg, int limit_ms)
{
#ifdef __linux__
    static const int urgent[] = {SIGBUS,  SIGFPE, SIGILL, SIGSEGV, SIGSYS,
                                 SIGTRAP, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    const int fd = PQsocket(pg);
    sigset_t deferred;
    sigset_t former;

    if (limit_ms == 0 || !allow_blocking(fd, limit_ms))
        return PQflush(pg);
    /* libpq repeats an interrupted call, so under a fast timer the timeout would never come. */
    sigfillset(&deferred);
    for (size_t n = 0; n < sizeof urgent / sizeof *urgent; n++)
        sigdelset(&deferred, urgent[n]);
    pthread_sigmask(SIG_BLOCK, &deferred, &former);
    const int left = PQflush(pg);
    if (PQsocket(pg) == fd)
        allow_blocking(fd, 0);
    pthread_sigmask(SIG_SETMASK, &former, NULL);
    return left;
#else
    (void)limit_ms;
    return PQflush(pg);
#endif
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
