#include "config.h"

#include "base/os/socket.h"

#include <stdbool.h>

static void watch(fd_set *set, int socket)
{
    if (socket >= 0)
        set->fd_array[set->fd_count++] = (SOCKET)socket;
}

static bool has(fd_set *set, int socket)
{
    return socket >= 0 && FD_ISSET((SOCKET)socket, set);
}

/* With select, since WSAPoll on all but recent Windows never tells of a refused connection. */
short pqbi_socket_wait(int socket, short events, int wake_fd, int timeout_ms)
{
    fd_set reading = {0};
    fd_set writing = {0};
    fd_set failing = {0};
    struct timeval limit = {timeout_ms / 1000, timeout_ms % 1000 * 1000L};

    watch(&reading, events & POLLIN ? socket : -1);
    watch(&reading, timeout_ms != 0 ? wake_fd : -1);
    watch(&writing, events & POLLOUT ? socket : -1);
    watch(&failing, socket);

    /* Winsock refuses to wait for no socket. */
    if (reading.fd_count == 0 && failing.fd_count == 0) {
        if (timeout_ms != 0)
            Sleep(timeout_ms < 0 ? INFINITE : (DWORD)timeout_ms);
        return 0;
    }
    const int ready = select(0, &reading, &writing, &failing, timeout_ms < 0 ? NULL : &limit);
    /* Only a read tells libpq what went wrong. */
    if (ready < 0 ? socket >= 0 : has(&failing, socket))
        return POLLIN | POLLOUT;
    if (ready <= 0)
        return 0;
    return (short)((has(&reading, socket) ? POLLIN : 0) | (has(&writing, socket) ? POLLOUT : 0));
}
