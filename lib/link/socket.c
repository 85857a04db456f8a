#include "config.h"

#include "link/socket.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#ifdef HAVE_OPENSSL
#include <openssl/ssl.h>
#endif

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

pqbi_send_buffer pqbi_socket_raise_send_buffer(const PGconn *pg, int minimum)
{
    const int fd = PQsocket(pg);
    const int family = family_of(fd);
    pqbi_send_buffer buffer = {0, 0};

    if (family == AF_INET || family == AF_INET6)
        buffer.found = send_buffer_of(fd);
    /* Setting it switches the kernel's tuning off, so the doubled figure is taken at its word. */
    if (buffer.found > 0 && buffer.found < minimum && would_grow(family, buffer.found, minimum))
        buffer.set = set_send_buffer(fd, minimum);
    return buffer;
}

bool pqbi_socket_set_patience(int fd, int patience_ms)
{
    const struct timeval sending = {patience_ms / 1000, (suseconds_t)(patience_ms % 1000) * 1000};
    const struct timeval reading = {0, patience_ms > 0 ? 1 : 0};
    const int flags = fcntl(fd, F_GETFL);
    const bool timed = setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &sending, sizeof sending) == 0 &&
                       setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &reading, sizeof reading) == 0;
    const int wanted = timed && patience_ms > 0 ? flags & ~O_NONBLOCK : flags | O_NONBLOCK;

    return flags >= 0 && fcntl(fd, F_SETFL, wanted) == 0 && timed;
}

/* On Linux, sigprocmask acts on the calling thread alone, and needs no libpthread. */
sigset_t pqbi_signals_defer(void)
{
    static const int urgent[] = {SIGBUS,  SIGFPE, SIGILL, SIGSEGV, SIGSYS,
                                 SIGTRAP, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    sigset_t deferred;
    sigset_t former;

    sigfillset(&deferred);
    for (size_t n = 0; n < sizeof urgent / sizeof *urgent; n++)
        sigdelset(&deferred, urgent[n]);
    sigprocmask(SIG_BLOCK, &deferred, &former);
    return former;
}

void pqbi_signals_resume(const sigset_t *former)
{
    sigprocmask(SIG_SETMASK, former, NULL);
}

/* libpq leaves read-ahead off, so there is never a whole record that SSL_pending would miss. */
bool pqbi_socket_holds_input(PGconn *pg)
{
#ifdef HAVE_OPENSSL
    const SSL *const ssl = PQsslInUse(pg) ? PQsslStruct(pg, "OpenSSL") : NULL;
    return ssl != NULL && SSL_pending(ssl) > 0;
#else
    (void)pg;
    return false;
#endif
}

short pqbi_socket_wait(int socket, short events, int wake_fd, int timeout_ms)
{
    struct pollfd watched[] = {{socket, events, 0}, {wake_fd, POLLIN, 0}};

    if (poll(watched, wake_fd >= 0 && timeout_ms != 0 ? 2 : 1, timeout_ms) <= 0)
        return 0;
    /* Only a read tells libpq what went wrong. */
    if (watched[0].revents & (POLLERR | POLLHUP | POLLNVAL))
        return POLLIN | POLLOUT;
    return watched[0].revents;
}

int64_t pqbi_now_ns(void)
{
    struct timespec now = {0, 0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    const int64_t ns = (int64_t)now.tv_sec * 1000 * PQBI_NS_PER_MS + now.tv_nsec;
    return ns > 0 ? ns : 1;
}

int pqbi_ms_until(int64_t time_ns)
{
    const int64_t ms = (time_ns - pqbi_now_ns() + PQBI_NS_PER_MS - 1) / PQBI_NS_PER_MS;
    if (ms <= 0)
        return 0;
    return ms < INT_MAX ? (int)ms : INT_MAX;
}

uint64_t pqbi_random(void)
{
    uint64_t bits = 0;
    if (getrandom(&bits, sizeof bits, GRND_NONBLOCK) == (ssize_t)sizeof bits)
        return bits;
    return ((uint64_t)pqbi_now_ns() ^ (uint64_t)pqbi_process_id() << 40 ^ (uintptr_t)&bits) *
           UINT64_C(0x9e3779b97f4a7c15);
}

int64_t pqbi_process_id(void)
{
    return getpid();
}
