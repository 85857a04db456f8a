/* A flag that any thread or signal handler can raise, with a descriptor to sleep on. */
#ifndef PQBI_OS_WAKE_H
#define PQBI_OS_WAKE_H

#include <stdatomic.h>
#include <stdbool.h>

/* What makes that descriptor readable; each system has its own. The two may be one descriptor. */
typedef struct pqbi_channel {
    int read_fd;
    int write_fd;
} pqbi_channel;

bool pqbi_channel_open(pqbi_channel *channel);
void pqbi_channel_close(const pqbi_channel *channel);
/* Leaves errno as it was. */
bool pqbi_channel_post(const pqbi_channel *channel);
/* Reads one post. False if none has come. */
bool pqbi_channel_take(const pqbi_channel *channel);

/* All zeroes is a flag that is not raised. */
typedef struct pqbi_wake {
    atomic_bool raised;
    atomic_bool is_open;   /* not until someone wants to sleep on it */
    atomic_bool is_posted; /* so that neither an idle channel nor a second raise costs a call */
    pqbi_channel channel;
} pqbi_wake;

void pqbi_wake_free(pqbi_wake *wake);

/* The only call that may come from another thread. */
void pqbi_wake_raise(pqbi_wake *wake);
bool pqbi_wake_is_raised(const pqbi_wake *wake);
/* Lowers the flag, and tells whether it was raised. */
bool pqbi_wake_take(pqbi_wake *wake);

/* Makes the descriptor if need be; -1 if it cannot. */
int pqbi_wake_fd(pqbi_wake *wake);
/* As pqbi_socket_wait, but it also ends once the flag is raised, and may end early. */
short pqbi_wake_wait(pqbi_wake *wake, int socket, short events, int timeout_ms);

#endif
