/* The connection handle, for the files of this folder. */
#ifndef PQBI_CONN_H
#define PQBI_CONN_H

#include "core/layer.h"
#include "core/pipeline/pipeline.h"

/* What the library keeps with a PGconn, from the first attach until PQfinish. */
typedef struct pqbi_pgconn_state pqbi_pgconn_state;

struct pqb_conn {
    pqbi_pipeline pipeline;
    pqbi_pgconn_state *pgconn_state; /* NULL after PQfinish, and in a PGconn's second handle */
    bool is_second;
    int64_t process; /* a child of fork shares the socket, and must leave it alone */
    uint64_t resets;
    uint64_t direct_results; /* of commands that the caller ran on the PGconn */
    uint64_t refused_writes; /* times that the server has said 25006 */
    pqbi_holder holder;
};

/* options.c */
void pqbi_set_default_options(pqb_conn *conn);

#endif
