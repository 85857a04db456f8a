/*
 * What pgbench.c needs to know of batches before it declares its own types.
 * The logic follows later, in batch.c.
 */
#ifndef PGBENCH_BATCH_H
#define PGBENCH_BATCH_H

#include <pqbatch.h>

#ifndef POLL_USING_PPOLL
#error "pgbench-batch needs ppoll(): pgbench's select() loop cannot wait to write"
#endif

#define BATCH_USAGE                                                                                \
    "  --batch[=merge|regroup]  run each transaction as one batch\n"                               \
    "  --batch-passes=NUM       make each such batch of NUM passes through the script\n"           \
    "  --batch-option=NAME=VALUE\n"                                                                \
    "                           set an option of the batch library (\"list\" names them)\n"        \
    "  --pool=NUM               send all clients' batches through one pool of NUM connections\n"

/* Well clear of pgbench's own codes, which are letters and small numbers. */
enum { BATCH_FLAG = 1000, BATCH_OPTION_FLAG, BATCH_PASSES_FLAG, BATCH_POOL_FLAG };

/* clang-format off */
#define BATCH_LONG_OPTIONS \
    {"batch", optional_argument, NULL, BATCH_FLAG}, \
    {"batch-option", required_argument, NULL, BATCH_OPTION_FLAG}, \
    {"batch-passes", required_argument, NULL, BATCH_PASSES_FLAG}, \
    {"pool", required_argument, NULL, BATCH_POOL_FLAG},
/* clang-format on */

/* An array that grows at its end. */
#define BATCH_LIST(type)                                                                           \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count;                                                                              \
        size_t capacity;                                                                           \
    }

#define BATCH_APPEND(list, ...)                                                                    \
    do {                                                                                           \
        if ((list).count == (list).capacity) {                                                     \
            (list).capacity = 2 * (list).capacity + 4;                                             \
            (list).items = pg_realloc((list).items, (list).capacity * sizeof(*(list).items));      \
        }                                                                                          \
        (list).items[(list).count++] = (__VA_ARGS__);                                              \
    } while (0)

typedef BATCH_LIST(char *) BatchNames;

typedef enum {
    BATCH_ROLE_NONE,     /* stays in pgbench's hands, and may come in the middle of a batch */
    BATCH_ROLE_SQL,      /* joins a batch */
    BATCH_ROLE_LONE_SQL, /* cannot share a transaction, so --batch leaves it out */
    BATCH_ROLE_BARRIER,  /* --batch finishes the statements before it first */
    BATCH_ROLE_PIPELINE, /* one of pgbench's pipeline commands */
    BATCH_ROLE_BEGIN,
    BATCH_ROLE_END
} BatchRole;

/* One statement of an SQL command, which has several where they are joined by \; */
typedef struct {
    char *sql;
    int line;
    int command;  /* its command's index in the script */
    bool is_kept; /* \gset or \aset stores its result */
} BatchStatement;

typedef struct {
    char *name;
    bool is_quoted; /* like the :MI of 'HH24:MI', it may be no variable at all */
} BatchRead;

/* Part of pgbench's Command. It is constant once the clients run. */
typedef struct {
    BatchRole role;
    int line;
    unsigned flags;   /* of \beginbatch */
    bool opens_frame; /* see passes.c */
    bool closes_frame;
    BATCH_LIST(BatchStatement) statements;
    BATCH_LIST(BatchRead) reads;
    BatchNames sets;   /* the variables that its \gset or \aset is known to set */
    bool may_set_more; /* and others, whose names only the server knows */
} BatchCommand;

/* What the open batch does to a variable. A position is the batch's size at that moment. */
typedef struct {
    const char *name;
    bool is_prefix;     /* stands for every name that starts so */
    int promised_line;  /* of the last \gset that will set it */
    size_t promised_at; /* the position after that \gset, or 0 */
    size_t column;      /* of that statement which sets it, or PQB_NO_COLUMN if that is not sure */
    size_t assigned_at; /* the position of the last \set, or 0 */
} BatchVariable;

/* A read that came too early if one of these statements turns out to set the variable. */
typedef struct {
    const char *name;
    int command;
    size_t first;
    size_t end;
} BatchDoubt;

typedef enum {
    BATCH_CLOSED,
    BATCH_AUTOMATIC, /* opened by --batch */
    BATCH_EXPLICIT   /* opened by \beginbatch */
} BatchKind;

/* The statements that were not merged, for one of the library's static reasons. */
typedef struct {
    const char *why;
    int64 count;
} BatchReason;

/* Part of pgbench's CState. All zeroes is its initial state. */
typedef struct {
    pqb_conn *conn;
    /* By keeping rows, by regrouping, and by the other flags. */
    pqb_batch *reused[2][2][(PQB_MERGE | PQB_INDEPENDENT) + 1];
    pqb_batch *current;
    bool merges; /* the current batch was asked to */
    int pass;    /* counted from 0 */
    BatchKind kind;
    int first_command;
    bool in_flight;
    bool socket_is_ready;
    int64 sealed_at;
    /* With --pool. */
    bool is_in_frame; /* whose BEGIN was left out */
    int thread;
    _Atomic bool is_done;
    BATCH_LIST(BatchStatement) queued;
    BATCH_LIST(BatchVariable) variables;
    BATCH_LIST(BatchDoubt) doubts;
    BATCH_LIST(BatchReason) reasons;
} BatchClient;

#endif
