/* A descriptor that another thread, or a signal handler, can make readable. */
#ifndef PQBI_OS_CHANNEL_H
#define PQBI_OS_CHANNEL_H

#include <stdbool.h>

/* The two may be one descriptor. */
typedef struct pqbi_channel {
    int read_fd;
    int write_fd;
} pqbi_channel;

bool pqbi_channel_open(pqbi_channel *channel);
void pqbi_channel_close(const pqbi_channel *channel);
/* False if the channel is full, and so readable already. Leaves errno as it was. */
bool pqbi_channel_post(const pqbi_channel *channel);
/* Reads all that has been posted, and returns the number of posts. */
unsigned pqbi_channel_drain(const pqbi_channel *channel);

#endif
