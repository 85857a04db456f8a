/* The state of the model test, and the calls that it picks from. */
#ifndef MODEL_H
#define MODEL_H

#include "books.h"
#include "sweep.h"

enum { MODEL_LINKS = 2, MODEL_BATCHES = 5 };

/* Any member may be NULL, and the calls pass it on all the same. */
typedef struct {
    PGconn *pg;
    pqb_conn *conn;
    pqb_stream *stream;
} model_link;

typedef struct {
    dice dice;
    model_link links[MODEL_LINKS];
    model_batch batches[MODEL_BATCHES];
    uint64_t seals;
} model;

typedef struct {
    const char *name;
    size_t weight;
    void (*call)(model *w, model_link *link, model_batch *m);
} model_call;

/* Each list ends with a NULL name. */
extern const model_call batch_calls[];
extern const model_call connection_calls[];

void model_new_batch(model *w, model_link *link, model_batch *m);
void model_free_batch(model *w, model_link *link, model_batch *m);
void model_connect(model *w, model_link *link, model_batch *m);
void model_detach(model *w, model_link *link, model_batch *m);
void model_finish(model *w, model_link *link, model_batch *m);
void model_free_stream(model *w, model_link *link, model_batch *m);

/** Mostly a sound set of flags; now and then any bits. */
unsigned model_flags(model *w);

/** Calls every reader on statement i, which need not exist. */
void model_read(const pqb_batch *batch, size_t i);

#endif
