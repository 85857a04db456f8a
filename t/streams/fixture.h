/* A stream of inserts into t, with a record of what it reports. */
#ifndef SERVICE_STREAMS_FIXTURE_H
#define SERVICE_STREAMS_FIXTURE_H

#include "support.h"

typedef struct {
    test_session s;
    pqb_stream *stream;
    char *outcomes; /* a letter for each position reported */
    uint64_t reported;
    size_t largest_batch;
} fixture;

fixture *start_stream(test_session session, unsigned flags, int64_t batch_size);

/** Adds the ids below count, with bad_id at position bad_at. Returns how many were taken. */
int feed(const fixture *f, int count, int bad_at, int bad_id);

/** Adds a statement that waits at the gate, and then ids for as long as that would not block. */
int fill_behind_the_gate(const fixture *f);

/** Checks the position, and that nothing after it is unknown. */
void check_resumes_at(const fixture *f, uint64_t position);

/** Frees the stream, checks that the connection is usable, and closes it. */
void end_stream(fixture *f);

#endif
