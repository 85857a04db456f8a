#include "config.h"

#include "base/os/socket.h"
#include "base/os/wake.h"

#include <errno.h>
#include <stdint.h>
#include <unistd.h>

#ifdef HAVE_SYS_EVENTFD_H
#include <sys/eventfd.h>

bool pqbi_channel_open(pqbi_channel *channel)
{
    channel->read_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    channel->write_fd = channel->read_fd;
    return channel->read_fd >= 0;
}

#else

bool pqbi_channel_open(pqbi_channel *channel)
{
    int ends[2];
    if (pipe(ends) != 0)
        return false;

    *channel = (pqbi_channel){ends[0], ends[1]};
    if (pqbi_descriptor_set_flags(ends[0]) && pqbi_descriptor_set_flags(ends[1]))
        return true;
    pqbi_channel_close(channel);
    return false;
}

#endif

void pqbi_channel_close(const pqbi_channel *channel)
{
    close(channel->read_fd);
    if (channel->write_fd != channel->read_fd)
        close(channel->write_fd);
}

bool pqbi_channel_post(const pqbi_channel *channel)
{
    const int callers_errno = errno;
    const uint64_t one = 1;
    const bool posted = write(channel->write_fd, &one, sizeof one) > 0;
    errno = callers_errno;
    return posted;
}

bool pqbi_channel_take(const pqbi_channel *channel)
{
    uint64_t post = 0;
    return read(channel->read_fd, &post, sizeof post) > 0;
}
