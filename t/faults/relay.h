/* A TCP relay to the test server, which can break one link at a chosen byte. */
#ifndef RELAY_H
#define RELAY_H

#include "harness.h"

typedef enum { TO_SERVER, TO_CLIENT } direction;

typedef enum {
    FAULT_NONE,
    FAULT_RESET,   /* the client gets a reset */
    FAULT_CLOSE,   /* this direction ends, and the other goes on */
    FAULT_SPLIT,   /* the rest comes a moment later */
    FAULT_STALL,   /* the rest comes after relay_release */
    FAULT_OUTAGE,  /* as a stall, and it holds up cancel requests too */
    FAULT_FAREWELL /* to the client, without TLS: last words after a whole message, then the end */
} fault_kind;

typedef struct {
    fault_kind kind;
    direction way;
    size_t offset; /* bytes that pass first */
    const char *last_words;
    size_t last_words_length;
} link_fault;

typedef struct relay relay;

/** Opens a listening socket on a free loopback port. */
int loopback_listen(int *port);

/** Opens a plain TCP connection to a loopback port, or to the test server. */
int loopback_connect(int port);
int loopback_connect_to_server(void);

/** Sends all of it, or as much as the peer takes before it goes away. */
void send_all(int fd, const char *bytes, size_t length);

relay *relay_open(void);

/** The connection string for it. The next link becomes the one that faults apply to. */
const char *relay_next_dsn(relay *r);

/** Connects through the relay. This becomes the link that faults apply to. */
PGconn *relay_connect(relay *r);

/** Sets the fault, and counts bytes afresh. The link must be quiet. */
void relay_arm(relay *r, link_fault fault);

/** Bytes that came to the relay since it was armed. */
size_t relay_count(relay *r, direction way);

bool relay_has_struck(relay *r);

/** Ends a stall or an outage. */
void relay_release(relay *r);

/** Releases, and waits until both ends have closed every link. So their backends are gone. */
void relay_await_quiet(relay *r);

void relay_close(relay *r);

#endif
