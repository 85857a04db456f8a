/* The connection handle, for the files of this folder. */
#ifndef PQBI_CONN_H
#define PQBI_CONN_H

#include "pipeline/pipeline.h"

/* What the library keeps with a PGconn, from the first attach until PQfinish. */
typedef struct pqbi_tenancy pqbi_tenancy;

struct pqb_conn {
    pqbi_pipeline pipeline;
    pqbi_tenancy *tenancy; /* NULL after PQfinish, and in a PGconn's second handle */
    bool is_second;
    int64_t process; /* a child of fork shares the socket, and must leave it alone */
    uint64_t resets;
    pqb_stream *stream;
};

/* options.c */
void pqbi_set_default_options(pqb_conn *conn);

/* run.c */
/* As pqb_seal, for a stream's own batches too. awaited is pqbi_pipeline_seal's. */
int pqbi_seal(pqb_conn *conn, pqb_batch *batch, bool awaited);
/* Sleeps until there is something to do, and does it. Something must be in flight. */
void pqbi_await(pqb_conn *conn);

/* stream/stream.c */
/* Its connection is about to be freed, with nothing in flight. */
void pqbi_stream_lose_connection(pqb_stream *stream);

#endif
