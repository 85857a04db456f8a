#include "config.h"

#include "link/cancel_packet.h"

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { CANCEL_REQUEST = 1234 << 16 | 5678, FIRST_UNKNOWN_LIBPQ = 170000 };

/*
 * How a PGcancel begins in libpq 14 to 16. No call gives the key, so this is the one place that
 * looks inside a struct of libpq's. The id beside the key shows that the layout is as expected.
 */
typedef struct target {
    struct {
        struct sockaddr_storage address;
        socklen_t length;
    } server;
    int pid;
    int key;
} target;

static bool find_target(PGconn *pg, target *found)
{
    PGcancel *const opaque = PQlibVersion() < FIRST_UNKNOWN_LIBPQ ? PQgetCancel(pg) : NULL;
    if (opaque == NULL)
        return false;
    memcpy(found, opaque, sizeof *found);
    PQfreeCancel(opaque);
    return found->pid == PQbackendPID(pg) && found->server.length <= sizeof found->server.address;
}

bool pqbi_cancel_packet_open(pqbi_cancel_packet *packet, PGconn *pg)
{
    target to;
    if (!find_target(pg, &to))
        return false;

    const int fd =
        socket(to.server.address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    if (connect(fd, (const struct sockaddr *)&to.server.address, to.server.length) != 0 &&
        errno != EINPROGRESS) {
        close(fd);
        return false;
    }
    *packet = (pqbi_cancel_packet){.socket = fd,
                                   .words = {htonl(sizeof packet->words), htonl(CANCEL_REQUEST),
                                             htonl((uint32_t)to.pid), htonl((uint32_t)to.key)}};
    return true;
}

PostgresPollingStatusType pqbi_cancel_packet_poll(pqbi_cancel_packet *packet)
{
    if (!packet->sent) {
        packet->sent = send(packet->socket, packet->words, sizeof packet->words, MSG_NOSIGNAL) ==
                       (ssize_t)sizeof packet->words;
        return packet->sent ? PGRES_POLLING_READING : PGRES_POLLING_FAILED;
    }

    /* The server says nothing: it closes the socket once it has signalled the backend. */
    char byte;
    return recv(packet->socket, &byte, 1, 0) < 0 && errno == EAGAIN ? PGRES_POLLING_READING
                                                                    : PGRES_POLLING_OK;
}

void pqbi_cancel_packet_close(pqbi_cancel_packet *packet)
{
    close(packet->socket);
}
