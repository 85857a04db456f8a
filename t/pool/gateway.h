/* What stands between a pool and its server: a TCP relay that can forget links, or lead elsewhere.
 */
#ifndef POOL_GATEWAY_H
#define POOL_GATEWAY_H

#include "harness.h"

typedef struct gateway gateway;

/** It leads to the test server. */
gateway *gateway_open(void);

/** The connection string of this run, but through the gateway. */
const char *gateway_dsn(const gateway *way);

/** New links go to this port of the loopback address. */
void gateway_lead_to(gateway *way, int port);

/** The present links swallow all that is sent, and neither end is told. */
void gateway_forget(gateway *way);

/** On the present links, what the server says or does arrives only once the client has spoken. */
void gateway_delay_server(gateway *way);

/** Bytes that clients have sent into forgotten links. */
size_t gateway_swallowed(gateway *way);

void gateway_close(gateway *way);

#endif
