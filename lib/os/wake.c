#include "config.h"

#include "os/wait.h"
#include "os/wake.h"

#include <errno.h>
#include <stdint.h>
#include <unistd.h>

#ifdef HAVE_SYS_EVENTFD_H
#include <sys/eventfd.h>
#endif

/* How often to look at the flag where no descriptor can announce it. */
enum { LONGEST_NAP_MS = 50 };

void pqbi_wake_init(pqbi_wake *wake)
{
    atomic_init(&wake->raised, false);
    atomic_init(&wake->fd, -1);
    atomic_init(&wake->unread, 0);
}

void pqbi_wake_free(pqbi_wake *wake)
{
    const int fd = atomic_load(&wake->fd);
    if (fd >= 0)
        close(fd);
}

void pqbi_wake_raise(pqbi_wake *wake)
{
    atomic_store(&wake->raised, true);
    const int fd = atomic_load(&wake->fd);
    if (fd < 0)
        return;

    const int callers_errno = errno;
    const uint64_t one = 1;
    atomic_fetch_add(&wake->unread, 1);
    if (write(fd, &one, sizeof one) < 0)
        atomic_fetch_sub(&wake->unread, 1);
    errno = callers_errno;
}

bool pqbi_wake_is_raised(const pqbi_wake *wake)
{
    return atomic_load(&wake->raised);
}

bool pqbi_wake_take(pqbi_wake *wake)
{
    uint64_t count = 0;
    if (atomic_load(&wake->unread) > 0 && read(atomic_load(&wake->fd), &count, sizeof count) > 0)
        atomic_fetch_sub(&wake->unread, (unsigned)count);
    return pqbi_wake_is_raised(wake) && atomic_exchange(&wake->raised, false);
}

int pqbi_wake_fd(pqbi_wake *wake)
{
#ifdef HAVE_SYS_EVENTFD_H
    if (atomic_load(&wake->fd) < 0)
        atomic_store(&wake->fd, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
#endif
    return atomic_load(&wake->fd);
}

short pqbi_wake_wait(pqbi_wake *wake, int socket, short events, int timeout_ms)
{
    /* The descriptor comes first, so that no raise falls between the look and the sleep. */
    const int fd = pqbi_wake_fd(wake);

    if (pqbi_wake_is_raised(wake))
        timeout_ms = 0;
    else if (fd < 0 && (timeout_ms < 0 || timeout_ms > LONGEST_NAP_MS))
        timeout_ms = LONGEST_NAP_MS;
    return pqbi_socket_wait(socket, events, fd, timeout_ms);
}
