/*
 * Watches one socket from outside the library. The program's own send and recv
 * take the place of libc's, so they see every call that libpq makes.
 */
#ifndef SPY_H
#define SPY_H

#include <libpq-fe.h>
#include <stddef.h>

typedef struct {
    size_t sends, bytes_sent;
    size_t reads, empty_reads;
    size_t round_trips; /* times that a reply was read after a send */
} spy_counts;

extern spy_counts spy;

/** Starts to count from zero. Nothing may be half sent. */
void spy_on(const PGconn *pg);

/** How many protocol messages of this type were sent: 'S' for Sync. Not for TLS. */
size_t spy_messages(char type);

#endif
