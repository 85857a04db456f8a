#include "config.h"

#include "base/os/socket.h"
#include "base/os/wake.h"

/* How often to look at the flag where no descriptor can announce it. */
enum { LONGEST_NAP_MS = 50 };

void pqbi_wake_free(pqbi_wake *wake)
{
    if (atomic_load(&wake->is_open))
        pqbi_channel_close(&wake->channel);
}

void pqbi_wake_raise(pqbi_wake *wake)
{
    atomic_store(&wake->raised, true);
    if (atomic_load(&wake->is_open) && !atomic_exchange(&wake->is_posted, true) &&
        !pqbi_channel_post(&wake->channel))
        atomic_store(&wake->is_posted, false);
}

bool pqbi_wake_is_raised(const pqbi_wake *wake)
{
    return atomic_load(&wake->raised);
}

/* The flag is read last, so a raise that found the old post still standing is seen here. */
bool pqbi_wake_take(pqbi_wake *wake)
{
    if (atomic_load(&wake->is_posted) && pqbi_channel_take(&wake->channel))
        atomic_store(&wake->is_posted, false);
    return pqbi_wake_is_raised(wake) && atomic_exchange(&wake->raised, false);
}

int pqbi_wake_fd(pqbi_wake *wake)
{
    if (!atomic_load(&wake->is_open)) {
        if (!pqbi_channel_open(&wake->channel))
            return -1;
        atomic_store(&wake->is_open, true);
    }
    return wake->channel.read_fd;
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
