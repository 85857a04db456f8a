/* Winsock waits only for sockets, so the channel is one that sends datagrams to itself. */
#include "config.h"

#include "base/os/socket.h"
#include "base/os/wake.h"

/* Once it is connected to its own address, the socket takes no other program's datagrams. */
static bool connect_to_itself(SOCKET own)
{
    struct sockaddr_in address = {.sin_family = AF_INET};
    int length = sizeof address;

    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    return bind(own, (const struct sockaddr *)&address, length) == 0 &&
           getsockname(own, (struct sockaddr *)&address, &length) == 0 &&
           connect(own, (const struct sockaddr *)&address, length) == 0;
}

/* A new pool has no connection yet, so libpq may not have started Winsock. */
bool pqbi_channel_open(pqbi_channel *channel)
{
    WSADATA started;
    if (WSAStartup(MAKEWORD(2, 2), &started) != 0)
        return false;

    channel->read_fd = pqbi_socket_open(AF_INET, SOCK_DGRAM);
    channel->write_fd = channel->read_fd;
    if (channel->read_fd >= 0 && connect_to_itself((SOCKET)channel->read_fd))
        return true;
    pqbi_channel_close(channel);
    return false;
}

void pqbi_channel_close(const pqbi_channel *channel)
{
    if (channel->read_fd >= 0)
        closesocket((SOCKET)channel->read_fd);
    WSACleanup();
}

bool pqbi_channel_post(const pqbi_channel *channel)
{
    return send((SOCKET)channel->write_fd, "", 1, 0) == 1;
}

bool pqbi_channel_take(const pqbi_channel *channel)
{
    char post;
    return recv((SOCKET)channel->read_fd, &post, 1, 0) == 1;
}
