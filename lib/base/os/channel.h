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
/* Leaves errno as it was. */
bool pqbi_channel_post(const pqbi_channel *channel);
/* Reads one post. False if none has come. */
bool pqbi_channel_take(const pqbi_channel *channel);

#endif
