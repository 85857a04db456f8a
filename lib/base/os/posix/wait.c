#include "config.h"

#include "base/os/socket.h"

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
