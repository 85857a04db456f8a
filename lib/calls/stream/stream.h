/* A stream: a queue of batches that it fills, seals, reports and uses again. */
#ifndef PQBI_STREAM_STREAM_H
#define PQBI_STREAM_STREAM_H

#include "core/layer.h"

/* A group's number, if there is such a group. */
typedef struct pqbi_bookmark {
    bool is_set;
    uint64_t number;
} pqbi_bookmark;

struct pqb_stream {
    pqb_conn *conn; /* NULL once it has finished, or the handle has gone */
    unsigned flags;
    uint64_t most_statements;
    uint64_t most_bytes;
    uint64_t depth;
    int deadline_ms;
    pqb_report_fn report;
    void *report_data;
    bool reporting;

    pqb_batch *filling;
    pqb_batch **sealed; /* oldest first */
    size_t sealed_count;
    size_t sealed_capacity;
    const pqb_batch *frame; /* the one among them that is its BEGIN or its COMMIT, or NULL */
    pqb_batch *spare;
    bool chained; /* a batch has been sealed, so the next depends on it */
    bool began;   /* its BEGIN has been sealed, and no COMMIT has been answered */
    unsigned calls;
    uint64_t turns_by_size; /* that the batch being filled has called for */
    uint64_t cancels;       /* the connection's, when the stream started */
    uint64_t resets;

    uint64_t position; /* of the first statement that has not been reported */
    bool in_callers_transaction;
    bool undone; /* with that transaction */
    uint64_t resume_at;
    pqbi_bookmark resumed;  /* the last group before that */
    pqbi_bookmark reported; /* the last group that has been reported */
    uint64_t doubt_end;     /* 1 + the last statement from there on that may have been committed */

    bool refused; /* a seal failed: it stops once the batches before that one are reported */
    bool stopped;
    int status;
    pqbi_buffer message;
};

/* report.c */
/* Keeps the first reason to stop. */
void pqbi_stream_stop(pqb_stream *stream, int code, const char *why);
/* Reports the oldest batches, as far as they have finished, and takes them back. */
void pqbi_stream_collect(pqb_stream *stream);

#endif
