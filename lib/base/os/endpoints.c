/* Addresses as text: those of a host's name, and those of both ends of a connection's socket. */
#include "config.h"

#include "base/os/socket.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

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
