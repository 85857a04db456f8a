#include "config.h"

#include "link/wake.h"

#include <errno.h>
#include <stdint.h>
#include <unistd.h>

#ifdef HAVE_SYS_EVENTFD_H
#include <sys/eventfd.h>
#endif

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
