/* The ways to run a workload's statements, which a contest sets against each other. */
#ifndef BENCH_WAY_H
#define BENCH_WAY_H

#include "workload.h"

#include <pqbatch.h>
#include <stdio.h>
#include <sys/types.h>

typedef struct way way;

/* One connection that works in one way. */
typedef struct {
    const way *way;
    const workload *work;
    tally seen;
    PGconn *pg;
    pqb_conn *conn; /* the library's ways only */
    pqb_batch *batch;
    struct {
        pid_t pid;
        FILE *orders, *answers;
        double seconds; /* by its own clock, which leaves out the talk with us */
    } peer;             /* another driver's process */
} client;

struct way {
    const char *name;
    void (*open)(client *self);
    /* Runs count statements as one batch, and reads every count and row into self->seen. */
    void (*run)(client *self, int64_t first, size_t count);
    void (*close)(client *self);
    const char *host;    /* NULL: the environment's */
    unsigned flags;      /* of the library's batch or stream */
    const char *command; /* starts a peer */
    size_t most;         /* cuts longer batches short, where length changes nothing; 0: never */
    bool brief;          /* slow and shown for scale, so it gets shorter and fewer rounds */
};

/* Written by hand on libpq. All but COPY use prepared statements, with numbers in binary. */
way tuned_pipeline(void);
way flushing_pipeline(void);
way syncing_pipeline(void);
way one_at_a_time(void);
way text_copy(void);
way server_limit(void);

way library_batch(unsigned flags);
/* Through pqb_add_params and pqb_result. */
way library_binding(unsigned flags);
way library_stream(unsigned flags);

/* A program in bench/peers. */
way peer_driver(const char *name, const char *command);

#endif
