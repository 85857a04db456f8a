#include "config.h"

#include "base/codec/binary.h"
#include "base/os/socket.h"
#include "core/link/cancel_packet.h"

#include <string.h>

enum { CANCEL_REQUEST = 1234 << 16 | 5678 };

/*
 * How a PGcancel begins in libpq 14 to 16. No call gives the key, so this is the one place that
 * looks inside a struct of libpq's. The id beside the key shows that the layout is as expected.
 */
typedef struct target {
    pqbi_address server;
    int pid;
    int key;
} target;

static bool find_target(PGconn *pg, target *found)
{
    PGcancel *const opaque = PQlibVersion() < PQBI_FIRST_CANCELLING_LIBPQ ? PQgetCancel(pg) : NULL;
    if (opaque == NULL)
        return false;
    memcpy(found, opaque, sizeof *found);
    PQfreeCancel(opaque);
    return found->pid == PQbackendPID(pg) &&
           (size_t)found->server.length <= sizeof found->server.storage;
}

bool pqbi_cancel_packet_open(pqbi_cancel_packet *packet, PGconn *pg)
{
    target to;
    if (!find_target(pg, &to))
        return false;

    const int64_t words[] = {sizeof packet->bytes, CANCEL_REQUEST, to.pid, to.key};
    *packet = (pqbi_cancel_packet){.socket = pqbi_socket_connect(&to.server)};
    for (size_t n = 0; n < sizeof words / sizeof *words; n++)
        pqbi_binary_put(packet->bytes + n * sizeof(int32_t), sizeof(int32_t), words[n]);
    return packet->socket >= 0;
}

PostgresPollingStatusType pqbi_cancel_packet_poll(pqbi_cancel_packet *packet)
{
    if (!packet->sent) {
        packet->sent = pqbi_socket_send(packet->socket, packet->bytes, sizeof packet->bytes);
        return packet->sent ? PGRES_POLLING_READING : PGRES_POLLING_FAILED;
    }

    /* The server says nothing: it closes the socket once it has signalled the backend. */
    return pqbi_socket_is_silent(packet->socket) ? PGRES_POLLING_READING : PGRES_POLLING_OK;
}

void pqbi_cancel_packet_close(pqbi_cancel_packet *packet)
{
    pqbi_socket_close(packet->socket);
}
