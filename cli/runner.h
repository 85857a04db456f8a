/*
 * Sends statements. Writes, queries and definitions go through a stream. Any other statement waits
 * for the stream to finish and goes alone, since it may change how the next is read, or begin or
 * end a transaction. So a stream lies either wholly inside a transaction of the file's, or outside.
 */
#ifndef PQBATCH_CLI_RUNNER_H
#define PQBATCH_CLI_RUNNER_H

#include "account.h"
#include "backlog.h"
#include "script.h"
#include "session.h"

/* What is remembered of a statement until the stream has reported it. */
typedef struct sent {
    place at;
    uint64_t last_line;
    uint64_t end_offset;
    pqb_kind kind;
} sent;

typedef struct runner {
    session *session;
    account *books;
    bool keep_going;
    status status; /* why the run must stop */
    place lone_at; /* of the statement that goes alone */
    backlog backlog;

    pqb_stream *stream; /* or NULL */
    bool in_transaction;
    bool has_failed_transaction;
    sent *ring;          /* by position in the stream */
    uint64_t added;      /* the next position */
    const sent *running; /* the one after that which the server has answered last */
    int64_t attempt;     /* at that answer */
    bool runs_query;     /* it has taken one */

    /* Of the batch that is being filled. */
    bool has_query;
    size_t writes;    /* at its end */
    size_t returning; /* writes that may return rows */
} runner;

status runner_start(runner *run, session *s, account *books, bool keep_going);
void runner_free(runner *run);

/* After the session's connection has been replaced. */
void runner_listen(runner *run);

/* The statement may not have run yet. from gives the data of a COPY. */
status runner_send(runner *run, const item *statement, script *from);

/* Runs a statement of the program's own, or one that is only repeated for its settings. */
status runner_send_unseen(runner *run, const char *sql, place at);

/* Waits until all that was sent is accounted for. */
status runner_finish(runner *run);

#endif
