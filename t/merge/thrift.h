/* A connection that merges only where it pays, and counts of what that costs it. */
#ifndef THRIFT_H
#define THRIFT_H

#include "twin.h"

typedef struct {
    test_session session;
    bool has_run;
    /* Of the last batch. */
    int64_t waits;
    int64_t merged;
    int64_t resends;
    int64_t questions; /* series of them, each about one statement's table */
} thrift;

/* The flags are added to PQB_MERGE. The connection has had test_warm_up. */
thrift thrift_open(unsigned flags);
void thrift_close(thrift *t);

/* Adds count statements, whose values are a select list over g, which counts from 1. */
void thrift_add(thrift *t, const char *sql, const char *values, int count);

/* Runs what was added, which must succeed. The next thrift_add starts a new batch. */
void thrift_run(thrift *t);

/* Both of those. */
void thrift_send(thrift *t, const char *sql, const char *values, int count);

/* Why the last batch's last statement was not merged, or "". */
const char *thrift_reason(const thrift *t);

#endif
