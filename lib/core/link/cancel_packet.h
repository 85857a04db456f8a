/*
 * The protocol's CancelRequest, on a socket of our own. For libpq 14 to 16, whose only cancel call
 * blocks for as long as the server is silent.
 */
#ifndef PQBI_LINK_CANCEL_PACKET_H
#define PQBI_LINK_CANCEL_PACKET_H

#include <libpq-fe.h>
#include <stdbool.h>
#include <stdint.h>

enum { PQBI_FIRST_CANCELLING_LIBPQ = 170000 }; /* the first that cancels without blocking */

typedef struct pqbi_cancel_packet {
    int socket;
    char bytes[4 * sizeof(int32_t)];
    bool sent;
} pqbi_cancel_packet;

/* Starts to connect. If it cannot, there is nothing to close. */
bool pqbi_cancel_packet_open(pqbi_cancel_packet *packet, PGconn *pg);
/* As PQcancelPoll: call it first when the socket is writable, and then as it asks. */
PostgresPollingStatusType pqbi_cancel_packet_poll(pqbi_cancel_packet *packet);
void pqbi_cancel_packet_close(pqbi_cancel_packet *packet);

#endif
