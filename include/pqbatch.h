/*
 * libpqbatch: batches of statements on a libpq connection.
 *
 * Every int result is PQB_OK or a negative PQB_E_ code, unless its call says
 * otherwise. A NULL batch or stream gives PQB_E_MEMORY, and a NULL connection
 * PQB_E_USAGE. Statements, rows and columns are counted from 0. One thread at a
 * time may use a connection and its batches; only pqb_cancel may come from
 * another. A callback may read its batch and call pqb_cancel; a call that
 * would change the connection or a batch in flight is refused there.
 */
#ifndef PQBATCH_H
#define PQBATCH_H

#include <libpq-fe.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PQB_VERSION_MAJOR 1
#define PQB_VERSION_MINOR 2
#define PQB_VERSION_PATCH 0
#define PQB_VERSION (PQB_VERSION_MAJOR * 10000 + PQB_VERSION_MINOR * 100 + PQB_VERSION_PATCH)

#ifdef __cplusplus
extern "C" {
#endif

typedef struct pqb_conn pqb_conn;
typedef struct pqb_batch pqb_batch;
typedef struct pqb_stream pqb_stream;
typedef struct pqb_pool pqb_pool;

/* ---- Codes and versions ---- */

enum {
    PQB_OK = 0,
    PQB_E_STATEMENT = -1,  /* a statement failed, or missed its row count */
    PQB_E_COMMIT = -2,     /* the server refused to commit */
    PQB_E_CONNECTION = -3, /* the connection is dead, or was given up */
    PQB_E_DEADLINE = -4,   /* time ran out */
    PQB_E_MEMORY = -5,     /* memory ran out */
    PQB_E_LIMIT = -6,      /* too large for the protocol or the server */
    PQB_E_USAGE = -7,      /* a bad argument, or a call at the wrong time */
    PQB_E_PENDING = -8,    /* not finished yet */
    PQB_E_CANCELLED = -9,  /* stopped by pqb_cancel, or by a cancel before it began */
    PQB_E_CHAIN = -10,     /* skipped, because the batch before it did not succeed */
    PQB_E_NULL = -11,      /* getters: the value is NULL */
    PQB_E_RANGE = -12,     /* getters: no such row or column, or the value does not fit */
    PQB_E_TYPE = -13,      /* getters: the value is not of the kind asked for */
    PQB_E_AMBIGUOUS = -14  /* getters: the text could mean several values; ask for binary results */
};

/** A short, static description of a PQB_OK or PQB_E_ code. Never NULL. */
const char *pqb_strerror(int code);

/**
 * The PQB_VERSION of the library in use, which may be newer than the header's:
 * 10000 * major + 100 * minor + patch.
 */
int pqb_version(void);

/* ---- Connections ---- */

/**
 * Borrows pg. Returns NULL if pg is NULL or memory ran out; every call accepts
 * that NULL and reports it. While no batch is in flight the caller may use pg
 * directly. PQreset and PQfinish are noticed, and end the batches in flight.
 * A PGconn has one handle at a time: a second one refuses every batch.
 */
pqb_conn *pqb_attach(PGconn *pg);

/**
 * Frees the handle. The PGconn is the caller's again, in the modes it came
 * with. Never blocks or sends; accepts NULL. Batches in flight end with their
 * true outcomes, and the result is then PQB_E_CONNECTION: the PGconn needs
 * PQreset or PQfinish. Prepared statements stay with the PGconn, for the next
 * pqb_attach to use.
 */
int pqb_detach(pqb_conn *conn);

/**
 * The number of batches sealed and not finished. One that was freed or cleared
 * in flight counts until the server has answered it.
 */
size_t pqb_in_flight(const pqb_conn *conn);

/**
 * True if the connection can go back to a pool: alive, with nothing in flight,
 * no stream, and no open or failed transaction. It does no I/O.
 */
bool pqb_is_clean(const pqb_conn *conn);

/** Why the connection takes no more batches, or "". Lasts until the next call on conn. */
const char *pqb_conn_error_message(const pqb_conn *conn);

/* ---- Options and counters ---- */

typedef enum {
    /* Bytes. A smaller TCP send buffer is raised to this. Default 32768; 0: leave it. */
    PQB_OPT_SEND_BUFFER_MIN = 1,
    /* Statements to keep prepared; fewer if they are large. Each may have a second one, which
     * checks its columns. Default 256; 0: prepare nothing. */
    PQB_OPT_CACHE_SIZE = 2,
    /* How long a cancelled connection may stay silent before it is given up; at least 1.
     * Default 5000. */
    PQB_OPT_CANCEL_GRACE_MS = 3,
    /* One of PQB_POOLER_. Default PQB_POOLER_DETECT. */
    PQB_OPT_POOLER = 4,
    /* The most statements to merge into one; at least 2. Default 1000. */
    PQB_OPT_MERGE_CHUNK = 5,
    /* 0, the default: merge where it pays. From 2 up: merge every run this long that can be merged
     * safely, from its first time, whatever that costs in time. For tests and for measuring. */
    PQB_OPT_MERGE_LEAST = 6,
    /* One of PQB_BLOCK_: whether a batch gets a BEGIN and a COMMIT. Default PQB_BLOCK_DETECT. */
    PQB_OPT_BLOCK = 7,
    /* The most savepoints to spend on preparing and merging in one transaction of the caller's.
     * Independent statements, and runs of 1000 that merge, take theirs even so. Default 32. */
    PQB_OPT_SAVEPOINT_LIMIT = 8,
    /* How much longer than unmerged the merged statements of a transaction may take, before they
     * are stopped and sent again. Raise it for a server that stalls. From 1 to 3600000; default 40.
     */
    PQB_OPT_MERGE_ALLOWANCE_MS = 9,
    /* 1, the default: merge statements that draw from a sequence, though a second attempt then
     * leaves a gap and gives their rows other numbers. 0: send those unmerged. */
    PQB_OPT_MERGE_SEQUENCES = 10
} pqb_option;

enum {
    PQB_POOLER_DETECT = 0, /* assume one on port 6432, or if the backend's id is made up */
    PQB_POOLER_NO = 1,     /* none, or one that keeps prepared statements: name them */
    PQB_POOLER_YES = 2     /* name no statement, and send nothing behind an unanswered commit */
};

/* Pgpool-II and Citus see a batch as one transaction only between a BEGIN and a COMMIT. */
enum {
    PQB_BLOCK_DETECT = 0, /* send them, unless the way is found to be direct and Citus absent */
    PQB_BLOCK_NO = 1,     /* only where a statement, a flag, Citus or a balancer needs them */
    PQB_BLOCK_YES = 2,    /* send them */
    PQB_BLOCK_CHECKED = 3 /* and commit writes only once the queries beside them are answered */
};

/** Sets an option. PQB_E_USAGE for an unknown one, or a value below its least or above INT_MAX. */
int pqb_set_option(pqb_conn *conn, pqb_option option, int64_t value);

/** An option's value, or -1 for an unknown one. */
int64_t pqb_option_value(const pqb_conn *conn, pqb_option option);

typedef enum {
    PQB_COUNT_BATCHES = 1,    /* batches sealed */
    PQB_COUNT_STATEMENTS = 2, /* the statements in them */
    PQB_COUNT_FLUSHES = 3,    /* times that libpq was told to send what it held */
    PQB_COUNT_READS = 4,      /* calls of PQconsumeInput */
    PQB_COUNT_WAITS = 5,      /* round trips; batches that share the wire share theirs */
    PQB_COUNT_CACHE_HITS = 6, /* executions of a statement that was already prepared */
    PQB_COUNT_PREPARES = 7,   /* statements prepared under a name */
    PQB_COUNT_MERGED = 8,     /* statements answered as part of a merged one */
    PQB_COUNT_RESENDS = 9,    /* second attempts, as after a stale or failed merged statement */
    PQB_COUNT_SEND_BUFFER_FOUND = 10, /* SO_SNDBUF as first read; 0 on a Unix socket */
    PQB_COUNT_SEND_BUFFER_SET = 11    /* SO_SNDBUF as read after raising it; 0 if left alone */
} pqb_counter_id;

/** A counter's value since pqb_attach, or -1 for an unknown one. */
int64_t pqb_counter(const pqb_conn *conn, pqb_counter_id which);

/* ---- Batches ---- */

enum {
    /* Each statement has its own fate, and the batch goes on after a failure. */
    PQB_INDEPENDENT = 1,
    /* Send runs of like statements as one, where that gives the same results and is faster. */
    PQB_MERGE = 2,
    /* Skip the batch unless the one sealed before it on the connection ended with PQB_OK. */
    PQB_CHAINED = 4,
    /* Have the server plan every statement afresh, as it is written. References and row counts
     * then cost round trips. */
    PQB_NO_PREPARE = 8,
    /* Statements added with pqb_add or pqb_add_values return rows in binary format. */
    PQB_BINARY_RESULTS = 16,
    /* Roll back a transaction that the batch's own BEGIN left open or failed. One that was
     * left open with no error ends the batch with PQB_E_USAGE. */
    PQB_AUTO_ROLLBACK = 32,
    /* Learn the transaction's id before each commit, for pqb_settle. Costs a round trip. */
    PQB_SETTLE = 64,
    /* The mode of the batch's transaction. These are refused inside the caller's transaction,
     * and in a batch that begins or ends one. */
    PQB_READ_ONLY = 128,
    PQB_READ_COMMITTED = 256,
    PQB_REPEATABLE_READ = 512,
    PQB_SERIALIZABLE = 1024,
    /* For pqb_stream_new only: the whole stream is one transaction. */
    PQB_ONE_TRANSACTION = 2048,
    /* Keep row counts and errors, but no rows. */
    PQB_DISCARD_ROWS = 4096,
    /* With PQB_MERGE: statements may change places, so that like ones meet. A constraint that is
     * broken only in passing may go unnoticed. */
    PQB_REGROUP = 8192,
    /* For pqb_stream_new only: each statement has its own fate, and none runs after a failure. */
    PQB_AUTOCOMMIT = 16384
};

/**
 * A new, empty batch, which belongs to no connection until it is sealed.
 * Returns NULL if memory ran out; every call accepts that NULL, and pqb_run
 * reports it. Unknown flags, two isolation levels, PQB_INDEPENDENT with
 * PQB_SETTLE, and PQB_REGROUP without PQB_MERGE give a batch whose adds and
 * runs fail with PQB_E_USAGE.
 */
pqb_batch *pqb_batch_new(unsigned flags);

/**
 * Empties the batch, and forgets a failed add. Keeps its flags, deadline, data
 * pointer and memory. In flight, it acts as pqb_batch_free does.
 */
void pqb_batch_clear(pqb_batch *batch);

/**
 * Frees the batch and its results. Never blocks or sends; accepts NULL. A batch
 * in flight may still commit if its commit has gone, and is rolled back if not;
 * pqb_drain or pqb_process sees it out. A callback must not free or clear the
 * batch that it was called for.
 */
void pqb_batch_free(pqb_batch *batch);

/** The number of statements in the batch. */
size_t pqb_batch_size(const pqb_batch *batch);

/** The index of the statement added last; PQB_NO_STATEMENT if there is none. */
size_t pqb_last_index(const pqb_batch *batch);

/** Stores a pointer of the caller's in the batch. The library never follows it. */
void pqb_batch_set_data(pqb_batch *batch, void *data);

/** The pointer given to pqb_batch_set_data, or NULL. */
void *pqb_batch_data(const pqb_batch *batch);

/**
 * Gives each run of the batch timeout_ms from its seal, for sending and for
 * waiting; 0 means no limit. When the time is up the batch is cancelled, and
 * ends with PQB_E_DEADLINE unless it succeeded all the same. So that the cancel
 * can hit no other batch, this one does not share the wire with its neighbours.
 * PQB_E_USAGE if timeout_ms is negative or the batch is in flight.
 */
int pqb_batch_set_deadline(pqb_batch *batch, int timeout_ms);

/* ---- Values ---- */

/**
 * A statement's parameter. Make one with the calls below, and leave its fields
 * alone: their layout is fixed, their meaning is private. All zeroes is invalid.
 * The server infers a value's type as it does for a quoted literal, so
 * pqb_int(7) fits any numeric column.
 */
typedef struct pqb_value {
    uint16_t kind;
    uint16_t flags;
    Oid type;
    union {
        int64_t integer;
        double real;
        const void *pointer;
    } as;
    size_t length;
} pqb_value;

/** SQL's NULL. */
pqb_value pqb_null(void);

/** A boolean. */
pqb_value pqb_bool(bool value);

/** An integer. */
pqb_value pqb_int(int64_t value);

/** A double, sent exactly and in any locale; NaN and the infinities too. */
pqb_value pqb_float(double value);

/** A C string in the connection's client encoding. A NULL pointer fails the add. */
pqb_value pqb_text(const char *text);

/** As pqb_text, but a NULL pointer is SQL's NULL. */
pqb_value pqb_text_or_null(const char *text);

/** Text of the given length, which needs no terminator. A zero byte in it fails the add. */
pqb_value pqb_text_n(const char *text, size_t length);

/** A bytea. */
pqb_value pqb_bytes(const void *bytes, size_t length);

/** A value in the binary format of the given type; 0 lets the server infer the type. */
pqb_value pqb_binary(Oid type, const void *bytes, size_t length);

/**
 * A moment, in microseconds since 1970-01-01 00:00 UTC. INT64_MAX is infinity,
 * and INT64_MIN is -infinity. A timestamp without a time zone, or a date, gets
 * the time or the day in UTC. Neither DateStyle nor TimeZone has a say.
 */
pqb_value pqb_timestamp(int64_t micros);

/** A UUID, from its 16 bytes in the order in which they are written. NULL fails the add. */
pqb_value pqb_uuid(const unsigned char *bytes);

/**
 * An exact decimal with scale digits after the point: pqb_decimal(1999, 2) is
 * 19.99. A scale that is not from 0 to 18 fails the add. For more digits than an
 * int64_t holds, use pqb_text.
 */
pqb_value pqb_decimal(int64_t units, int scale);

/** An array of integers, as for "= ANY($1)". */
pqb_value pqb_int_array(const int64_t *elements, size_t count);

/**
 * An array of C strings; a NULL element is SQL's NULL. In a client encoding
 * such as SJIS, the seal refuses a character that ends in a backslash's byte.
 */
pqb_value pqb_text_array(const char *const *elements, size_t count);

/** The same value with an explicit type, in place of the inferred one. */
pqb_value pqb_typed(Oid type, pqb_value value);

/**
 * The same text, bytes or binary value, lent instead of copied. It must last,
 * unchanged, until the batch is cleared or freed, and is never read after that.
 * libpq wants text terminated, so a lent pqb_text_n is copied for the moment of
 * sending. Other kinds of value are copied as usual.
 */
pqb_value pqb_lend(pqb_value value);

/**
 * The value in this column of the one row that an earlier statement of the batch
 * returns, as if it had been read as text and passed on. If that statement gives
 * no row, several, or no such column, the one that refers to it fails, with no
 * SQLSTATE. So it does in an independent batch if the earlier one was not kept.
 * The add fails with PQB_E_USAGE unless the statement is an earlier one. Once a
 * connection has seen the statements, the server passes the value on by itself.
 */
pqb_value pqb_ref(size_t statement, size_t column);

/* ---- Adding statements ---- */

/**
 * Adds one statement, with count values for $1, $2 and so on, and copies both.
 * Sends nothing. The macro pqb_add(batch, sql, value, ...) counts the values.
 * Values never become SQL text. Two statements in one string fail on the server.
 *
 * Fails with PQB_E_USAGE for NULL SQL, a bad value or a COPY to or from the
 * client; PQB_E_LIMIT for more than 65,535 values or 1 GB; or PQB_E_MEMORY.
 * The batch remembers a failure: it takes no more until it is cleared, and
 * running it sends nothing, so checking pqb_run is enough. An add to a batch in
 * flight is refused and changes nothing; an add to a finished one drops its
 * results, once it has copied what it was given from them.
 */
int pqb_add_values(pqb_batch *batch, const char *sql, size_t count, const pqb_value *values);

/** As pqb_add_values, with the arguments of PQexecParams. Meant for bindings. */
int pqb_add_params(pqb_batch *batch, const char *sql, int count, const Oid *types,
                   const char *const *values, const int *lengths, const int *formats,
                   int result_format);

/**
 * For bindings: makes value n (0 is $1) of the statement added last what pqb_ref
 * gives. It keeps the value's explicit type. Fails as an add does.
 */
int pqb_set_ref(pqb_batch *batch, size_t n, size_t statement, size_t column);

/**
 * Makes the statement added last fail unless it affects or returns from least
 * to most rows (INT64_MAX: no upper bound). A miss acts as a server error does:
 * its transaction cannot commit. It has no SQLSTATE. The server checks the count
 * of an ordinary statement; for a merged one, a COPY or a utility statement, the
 * batch pays a round trip before its commit. Fails as an add does.
 */
int pqb_expect(pqb_batch *batch, int64_t least, int64_t most);

/**
 * Takes some rows of statement i. They last until it returns; the getters read
 * them too. They are not proof of a commit: see the outcome afterwards.
 */
typedef void (*pqb_rows_fn)(void *data, const pqb_batch *batch, size_t i, const PGresult *rows);

/**
 * Hands the rows of the statement added last to take as they arrive, and keeps
 * none. No row is handed over twice in one run, so the batch is not merged.
 * Fails as an add does.
 */
int pqb_on_rows(pqb_batch *batch, pqb_rows_fn take, void *data);

/* ---- Groups ---- */

/**
 * Starts a group: the statements added until pqb_group_end share one fate, also
 * in an independent batch, and a stream does not part them. number is the
 * caller's, such as an offset in its source. Groups do not nest, and a batch
 * with an open one cannot run. Fails as an add does.
 */
int pqb_group_begin(pqb_batch *batch, uint64_t number);

/** Ends the group. One with no statements is forgotten. Fails as an add does. */
int pqb_group_end(pqb_batch *batch);

/**
 * Whether statement i is in a group. If so, it gives the group's number, its
 * first statement and how many it has. Each of the pointers may be NULL.
 */
bool pqb_group_of(const pqb_batch *batch, size_t i, uint64_t *number, size_t *first, size_t *count);

/**
 * The statement that failed in the group of statement i, or PQB_NO_STATEMENT.
 * A statement in no group counts as a group of one.
 */
size_t pqb_group_error_index(const pqb_batch *batch, size_t i);

/* ---- COPY ---- */

/**
 * Adds a COPY ... FROM STDIN with its data, which is copied. It runs in the
 * same transaction as its neighbours, and costs three more round trips. Fails
 * as an add does, also for any other kind of statement.
 */
int pqb_add_copy_in(pqb_batch *batch, const char *sql, const void *bytes, size_t length);

/** Fills buffer. Returns the number of bytes, 0 at the end, or -1 to fail the COPY. */
typedef int64_t (*pqb_source_fn)(void *data, void *buffer, size_t capacity);

/**
 * As pqb_add_copy_in, with the data read from source while the batch runs. The
 * library never runs such a batch a second time by itself.
 */
int pqb_add_copy_source(pqb_batch *batch, const char *sql, pqb_source_fn source, void *data);

/** Takes one row of COPY data. Returns 0, or -1 to fail the COPY. */
typedef int (*pqb_sink_fn)(void *data, const void *bytes, size_t length);

/** As pqb_add_copy_source, for a COPY ... TO STDOUT whose data goes to sink. */
int pqb_add_copy_out(pqb_batch *batch, const char *sql, pqb_sink_fn sink, void *data);

/* ---- Running ---- */

/**
 * Seals the batch and waits for it. PQB_OK means that every statement succeeded
 * and no commit was refused. The batch is one transaction, or part of the
 * caller's open one; its own BEGIN, COMMIT, ROLLBACK and savepoints work.
 */
int pqb_run(pqb_conn *conn, pqb_batch *batch);

/**
 * Queues the batch and starts to send it; never blocks. Batches run in seal
 * order. Sealing a finished batch again, on any connection, drops its results.
 * A seal that fails (a failed add, a busy or dead PGconn, transaction control
 * in an independent batch) finishes the batch at once with every statement
 * skipped, queues nothing, and returns its status. A batch in flight is refused
 * and left as it is. PQB_OK means only that the batch was queued.
 */
int pqb_seal(pqb_conn *conn, pqb_batch *batch);

/**
 * Blocks until the batch has finished, takes it off the finished list, and
 * returns its status. PQB_E_USAGE if it has not been sealed, or if another
 * connection has it in flight or on its finished list.
 */
int pqb_wait(pqb_conn *conn, pqb_batch *batch);

/** Blocks until nothing is in flight. Reports only the connection's own failure. */
int pqb_drain(pqb_conn *conn);

/**
 * As pqb_run, at most max_tries times. It tries again only after a serialization
 * failure or a deadlock, when nothing was kept, the transaction was the batch's
 * own, and the batch has no function for rows or COPY data. The first pause is
 * up to backoff_ms; each later one may be twice as long, up to 64 times the
 * first. The batch's deadline covers all tries, and pqb_cancel ends them. Needs
 * a connection with nothing in flight. If tries is not NULL it receives the
 * number of runs.
 */
int pqb_run_retrying(pqb_conn *conn, pqb_batch *batch, int max_tries, int backoff_ms, int *tries);

/**
 * One try at a transaction. It runs batch, or others, with pqb_run, and clears
 * batch before it adds to it again. What it leaves there unrun goes with the
 * COMMIT. It returns PQB_OK to commit, and anything else to roll back. It must
 * not free batch, and may use the PGconn only once a batch has run.
 */
typedef int (*pqb_transaction_fn)(void *data, pqb_conn *conn, pqb_batch *batch);

/**
 * Runs work as one transaction, and leaves none open. batch is cleared before
 * each try; its flags give the mode, and its deadline covers all tries. The first
 * batch that runs takes the BEGIN along. Transaction control, pqb_seal and
 * streams are refused inside. After a failure, other than that of an independent
 * statement, later batches end with PQB_E_CHAIN and nothing is committed. After
 * a serialization failure or a deadlock it tries again, as pqb_run_retrying does.
 *
 * Returns PQB_OK if it has committed; else what work returned, or if that was
 * PQB_OK, the code of the first failure. The status, outcome, SQLSTATE and
 * message of batch are then those of the whole transaction.
 */
int pqb_transact(pqb_conn *conn, pqb_batch *batch, pqb_transaction_fn work, void *data,
                 int max_tries, int backoff_ms, int *tries);

/**
 * Asks to stop every batch sealed so far. Safe from any thread and from a
 * signal handler, until pqb_detach. It only leaves word: the thread that waits
 * or calls pqb_process does the rest. A batch ends with PQB_E_CANCELLED unless
 * it succeeded all the same, and its outcomes stay true. Work sealed afterwards
 * is never hit. If the server stays silent for PQB_OPT_CANCEL_GRACE_MS, the
 * connection is given up. Fails only for a NULL conn.
 */
int pqb_cancel(pqb_conn *conn);

/**
 * Finds out what became of a PQB_SETTLE batch that ended PQB_UNKNOWN, by asking
 * on conn: a new or reset connection to the same server, with no transaction
 * open. Blocks for up to timeout_ms while the old backend is still at work.
 * PQB_OK means that the question was put; the outcomes are then committed,
 * rolled back, or still unknown where the server's answer cannot be trusted.
 * PQB_E_DEADLINE means that it may be asked again. pqb_status does not change.
 * It returns PQB_OK at once if nothing is unknown, and PQB_E_USAGE if the batch
 * did not learn its transaction's id. Each question gets at least a second.
 */
int pqb_settle(pqb_conn *conn, pqb_batch *batch, int timeout_ms);

/* ---- Event loops ---- */

/** The socket to watch, or -1 if there is none. It changes with PQreset. */
int pqb_socket(const pqb_conn *conn);

/** POLLIN and POLLOUT, as wanted now; 0 with nothing in flight and no hook for notifications. */
short pqb_events(const pqb_conn *conn);

/**
 * Call pqb_process within this many milliseconds even if the socket is quiet;
 * -1 if there is no need. It is 0 while work or a finished batch is waiting.
 * A loop that honours it may be level- or, except on Windows, edge-triggered.
 */
int pqb_timeout_ms(const pqb_conn *conn);

/**
 * Does what can be done without blocking, up to a share that leaves other
 * connections their turn. Reports only the connection's own failure. On Linux
 * without TLS, a value of tens of megabytes is sent far faster from pqb_wait.
 */
int pqb_process(pqb_conn *conn);

/** The next finished batch in seal order, or NULL. Each comes back once, here or from pqb_wait. */
pqb_batch *pqb_next_done(pqb_conn *conn);

/**
 * A descriptor that turns readable after pqb_cancel, until pqb_process is
 * called. Only a loop that is cancelled from another thread needs to watch it.
 * The handle owns it. Returns -1 if none can be made.
 */
int pqb_wake_socket(pqb_conn *conn);

/* ---- Outcomes ---- */

typedef enum {
    PQB_PENDING = 0,     /* not finished yet */
    PQB_COMMITTED = 1,   /* another connection can see it */
    PQB_UNCOMMITTED = 2, /* ran, in a transaction that was still open when the batch ended */
    PQB_FAILED = 3,      /* this statement raised the error */
    PQB_ROLLED_BACK = 4, /* has no effect, although it ran or may have run */
    PQB_SKIPPED = 5,     /* never ran */
    PQB_UNKNOWN = 6      /* its commit may have reached the server, and no sure answer came */
} pqb_outcome;

/** The outcome of statement i; PQB_PENDING until the batch has finished, or if there is no i. */
pqb_outcome pqb_outcome_of(const pqb_batch *batch, size_t i);

/**
 * The outcome of the group of statement i: PQB_FAILED if one of its statements
 * failed, and else that of its first. Outside a group it is the statement's own.
 */
pqb_outcome pqb_group_outcome(const pqb_batch *batch, size_t i);

/**
 * The outcome of the last transaction that a statement of the batch ran in. It
 * is never PQB_FAILED, and it is PQB_SKIPPED if none ran. It is PQB_UNKNOWN too
 * after the failure of a lone statement that can commit part of its work, such
 * as CALL.
 */
pqb_outcome pqb_batch_outcome(const pqb_batch *batch);

/** A static name for an outcome, such as "rolled back". Never NULL. */
const char *pqb_outcome_name(pqb_outcome outcome);

/** What pqb_wait returned; PQB_E_PENDING, or a failed add's code, before the batch has finished. */
int pqb_status(const pqb_batch *batch);

/**
 * The row count of statement i, as PQcmdTuples gives it; -1 if it has none. A
 * statement that was rolled back keeps its count and its rows: only the outcome
 * says what was kept.
 */
int64_t pqb_affected(const pqb_batch *batch, size_t i);

/** True if the batch has finished, and running it again cannot double a write. */
bool pqb_nothing_kept(const pqb_batch *batch);

/**
 * Whether statement i ran as part of a merged statement. If not, and why is not
 * NULL, *why receives a static sentence that gives the reason; else "".
 */
bool pqb_merged(const pqb_batch *batch, size_t i, const char **why);

/* ---- Errors ---- */

/** The index of no statement: the largest size_t. */
#define PQB_NO_STATEMENT SIZE_MAX

/** The first statement that failed, or PQB_NO_STATEMENT. */
size_t pqb_error_index(const pqb_batch *batch);

/** The SQLSTATE of the first failure, or "". */
const char *pqb_error_sqlstate(const pqb_batch *batch);

/**
 * The first failure, for a person: which statement and why, with the server's
 * detail and hint; "" if there is none. Lasts until the batch next changes.
 * Messages follow the PQsetErrorVerbosity of the seal: PQERRORS_TERSE leaves out
 * the SQL, the detail and the hint, and PQERRORS_SQLSTATE all the server's words.
 */
const char *pqb_error_message(const pqb_batch *batch);

/** True if the first failure was a serialization failure or a deadlock (40001, 40P01). */
bool pqb_error_is_transient(const pqb_batch *batch);

/** Why statement i failed, in one line; "" if it did not. Lasts as long as its result. */
const char *pqb_statement_error_message(const pqb_batch *batch, size_t i);

/* ---- Results ---- */

/**
 * The rows of statement i, or its server error; otherwise NULL. The batch owns
 * it until it is cleared, freed, added to or sealed again; it outlives the
 * connection. Where statements share their rows, as merged ones do, the result
 * is made on the first call, which returns NULL if memory ran out. The getters
 * below need no such copy. A merged statement's result has no command tag, so
 * PQcmdStatus and PQcmdTuples give empty strings: use pqb_affected.
 */
const PGresult *pqb_result(pqb_batch *batch, size_t i);

/** As pqb_result, for the caller to keep and PQclear. The batch no longer has it. */
PGresult *pqb_take_result(pqb_batch *batch, size_t i);

/** The number of rows that the batch holds for statement i. */
size_t pqb_row_count(const pqb_batch *batch, size_t i);

/** The number of no column: the largest size_t. */
#define PQB_NO_COLUMN SIZE_MAX

/**
 * The number of statement i's first column with exactly this name, as the server
 * gives it; or PQB_NO_COLUMN, for which every getter returns PQB_E_RANGE.
 */
size_t pqb_column(const pqb_batch *batch, size_t i, const char *name);

/**
 * Reads an int2, int4, int8, oid or whole numeric from statement i's rows, in
 * text or binary format. Getters go by the column's type, not its text. Every
 * getter returns PQB_E_NULL for NULL; PQB_E_RANGE if there is no such row or
 * column, or the value does not fit, as 1.5 does not here; PQB_E_TYPE if it is
 * of another kind; and leaves *out alone when it fails.
 */
int pqb_get_int(const pqb_batch *batch, size_t i, size_t row, size_t column, int64_t *out);

/** Reads a float4, a float8, a numeric or an integer as a double, in any locale. */
int pqb_get_float(const pqb_batch *batch, size_t i, size_t row, size_t column, double *out);

/** Reads a boolean. */
int pqb_get_bool(const pqb_batch *batch, size_t i, size_t row, size_t column, bool *out);

/**
 * Points *out at any value in text format, or at a string in binary format. It
 * is terminated, and lasts as long as the result. length may be NULL.
 */
int pqb_get_text(const pqb_batch *batch, size_t i, size_t row, size_t column, const char **out,
                 size_t *length);

/**
 * Copies a bytea, decoded, into buffer, and sets *length. If capacity is too
 * small it sets *length all the same, and returns PQB_E_RANGE. length must not
 * be NULL.
 */
int pqb_get_bytes(const pqb_batch *batch, size_t i, size_t row, size_t column, void *buffer,
                  size_t capacity, size_t *length);

/**
 * Reads a timestamptz, a timestamp or a date as pqb_timestamp takes it; the last
 * two count as UTC. Binary results, and text under DateStyle ISO, which is the
 * default, can be read in any time zone. The other styles leave out the offset
 * from UTC, so a timestamptz gives PQB_E_AMBIGUOUS. So do the forms that may
 * begin with the day or the month: all of style SQL, and a date of style Postgres.
 */
int pqb_get_timestamp(const pqb_batch *batch, size_t i, size_t row, size_t column, int64_t *micros);

/** Copies a uuid's 16 bytes to out. */
int pqb_get_uuid(const pqb_batch *batch, size_t i, size_t row, size_t column, unsigned char *out);

/**
 * Reads a numeric or an integer as pqb_decimal takes it: at scale 2, 19.9 is
 * 1990. It never rounds, so 19.995 gives PQB_E_RANGE, as NaN does. PQB_E_USAGE
 * for a scale that is not from 0 to 18.
 */
int pqb_get_decimal(const pqb_batch *batch, size_t i, size_t row, size_t column, int scale,
                    int64_t *units);

/**
 * Copies a numeric or an integer of any size into buffer, as the server writes
 * it in text, with a terminator. *length is set as by pqb_get_bytes, and does not
 * count the terminator.
 */
int pqb_get_digits(const pqb_batch *batch, size_t i, size_t row, size_t column, char *buffer,
                   size_t capacity, size_t *length);

/**
 * Points *out at a copy of the elements of an int2[], int4[] or int8[], for the
 * caller to pqb_free, also if *count is 0. The array's lower bound is ignored.
 * PQB_E_RANGE if an element is NULL, or the array has several dimensions.
 */
int pqb_get_int_array(const pqb_batch *batch, size_t i, size_t row, size_t column, int64_t **out,
                      size_t *count);

/**
 * As pqb_get_int_array, for an array of text, varchar, char or name. A NULL
 * element is a NULL pointer. One pqb_free frees the strings too. In a client
 * encoding such as SJIS, text with a backslash's byte may give PQB_E_AMBIGUOUS.
 */
int pqb_get_text_array(const pqb_batch *batch, size_t i, size_t row, size_t column, char ***out,
                       size_t *count);

/** Frees the elements that a getter of arrays gave; accepts NULL. */
void pqb_free(void *elements);

/* ---- Notifications ---- */

/** Takes one notification, and its sender's process id. The texts last until it returns. */
typedef void (*pqb_notify_fn)(void *data, const char *channel, const char *payload, int pid);

/**
 * Sets the connection's one hook for what LISTEN brings. NULL removes it, which
 * leaves notifications to PQnotifies. The hook gets each once and in order, from
 * the calls that run batches and from pqb_process; also those that libpq has read
 * for the caller's own commands. The server sends them only between transactions.
 *
 * While a hook is set, pqb_events, pqb_timeout_ms and pqb_process serve an idle
 * connection too, and pqb_process reports its loss. After PQreset, LISTEN again:
 * what was sent meanwhile is lost. On a pool's connection a hook lasts only for a
 * loan, so listen on a connection of your own.
 */
int pqb_on_notify(pqb_conn *conn, pqb_notify_fn hook, void *data);

/* ---- Tracing ---- */

typedef enum {
    PQB_TRACE_SEALED = 1,
    PQB_TRACE_SENT = 2,    /* its last statement has left libpq */
    PQB_TRACE_RESULT = 3,  /* statement i was answered; again if it is sent again */
    PQB_TRACE_FINISHED = 4 /* the outcomes are final; or pending, if it is being freed in flight */
} pqb_trace_event;

/**
 * Sees one event, at time_ns on CLOCK_MONOTONIC. i is PQB_NO_STATEMENT except
 * for a result. It is given no values: pqb_parameter reads them when asked.
 */
typedef void (*pqb_trace_fn)(void *data, pqb_trace_event event, const pqb_batch *batch, size_t i,
                             int64_t time_ns);

/** Sets the connection's one trace hook; NULL removes it. */
int pqb_on_trace(pqb_conn *conn, pqb_trace_fn hook, void *data);

/** The SQL of statement i, or NULL if there is no i. Lasts until the batch is cleared. */
const char *pqb_sql(const pqb_batch *batch, size_t i);

/**
 * Points *bytes at value n of statement i as it is sent, where 0 is $1. It may
 * lack a terminator, so only binary may be NULL. Returns PQB_E_NULL for NULL,
 * PQB_E_RANGE if there is no such value, and PQB_E_PENDING for a reference whose
 * one row has not come.
 */
int pqb_parameter(const pqb_batch *batch, size_t i, size_t n, const char **bytes, size_t *length,
                  bool *binary);

/* ---- Streams ---- */

/**
 * Starts a stream: statements without end, which the library cuts into batches
 * with these flags. Each batch is a transaction, or part of the caller's; with
 * PQB_ONE_TRANSACTION the stream begins and commits one for all. Nothing runs
 * after a failure, unless the stream is PQB_INDEPENDENT. Transaction control is
 * refused in it, and so are other batches on the connection until it has
 * finished. Returns NULL if memory ran out; every call accepts that NULL.
 * PQB_CHAINED, PQB_AUTO_ROLLBACK, PQB_SETTLE and a connection with batches in
 * flight give a stream that has stopped with PQB_E_USAGE.
 *
 * With PQB_AUTOCOMMIT each statement has a BEGIN and a COMMIT, which merged ones
 * share as independent ones do. It excludes PQB_INDEPENDENT, PQB_ONE_TRANSACTION,
 * PQB_REGROUP, groups, references and expected row counts. Inside the caller's
 * transaction it has no effect.
 */
pqb_stream *pqb_stream_new(pqb_conn *conn, unsigned flags);

typedef enum {
    PQB_STREAM_STATEMENTS = 101, /* seal a batch at this many statements; default 5000 */
    PQB_STREAM_BYTES = 102,      /* or at this many bytes of SQL and values; default 1048576 */
    PQB_STREAM_DEPTH = 103,      /* batches in flight before it pushes back; default 8 */
    PQB_STREAM_DEADLINE_MS = 104 /* for each batch, from its seal; default 0: none */
} pqb_stream_option;

/** Sets an option. PQB_E_USAGE for an unknown option or a value out of its range. */
int pqb_stream_set_option(pqb_stream *stream, pqb_stream_option option, int64_t value);

/**
 * Takes the statement at this position of the stream, which is statement i of
 * the finished batch. Positions count from 0 and come in order, once each. In
 * one transaction a statement that ran is PQB_UNCOMMITTED here.
 */
typedef void (*pqb_report_fn)(void *data, uint64_t position, pqb_batch *batch, size_t i);

/** Sets the function that each statement is reported to. */
int pqb_stream_on_report(pqb_stream *stream, pqb_report_fn report, void *data);

/**
 * The batch to add the next statement to: pqb_add(pqb_stream_next(stream), ...).
 * Statements added before the next call share a batch. It seals a full batch,
 * and blocks while the server is behind. Returns NULL once the stream has
 * stopped. The add then fails as for any NULL batch, whatever the cause:
 * pqb_stream_finish tells why. A failed add stops the stream before that batch.
 * The stream owns the batch, so only add to it. A lent value must last until
 * its statement has been reported.
 */
pqb_batch *pqb_stream_next(pqb_stream *stream);

/**
 * For event loops: does what pqb_process does, reports finished statements, and
 * returns true if pqb_stream_next would not block.
 */
bool pqb_stream_ready(pqb_stream *stream);

/**
 * Seals what has been added, without waiting. For input that has gone quiet.
 * While a group is open it seals nothing. Returns the code that the stream has
 * stopped with, or PQB_OK.
 */
int pqb_stream_flush(pqb_stream *stream);

/**
 * Sends the rest, waits for all of it, and ends the stream's own transaction.
 * Returns the code of the failure that stopped the stream. If none did, it is
 * PQB_E_STATEMENT or PQB_E_COMMIT if an independent statement failed, else PQB_OK.
 */
int pqb_stream_finish(pqb_stream *stream);

/**
 * Where to resume: every statement before this position is committed, or has
 * failed in an independent stream, or is part of the caller's open transaction.
 * If unknown is not NULL it receives how many statements from there on may have
 * been committed. That is 0 unless the connection was lost, or an independent
 * stream was cancelled; their reports tell which they are.
 */
uint64_t pqb_stream_resume_at(const pqb_stream *stream, uint64_t *unknown);

/**
 * Gives the number of the last group before the place to resume, which is never
 * inside a group. False, with *number left alone, if there is no such group.
 */
bool pqb_stream_resume_after(const pqb_stream *stream, uint64_t *number);

/** The failure that pqb_stream_finish reports, with its position; "" if there is none. */
const char *pqb_stream_error_message(const pqb_stream *stream);

/**
 * Frees the stream; never blocks, and accepts NULL. If it has not finished, its
 * batches are freed in flight, and its own transaction is rolled back; pqb_drain
 * sees that out.
 */
void pqb_stream_free(pqb_stream *stream);

/* ---- Scripts ---- */

typedef enum {
    PQB_PIECE_NONE = 0,       /* only white space, comments and empty statements */
    PQB_PIECE_STATEMENT = 1,  /* a statement, up to and with its semicolon */
    PQB_PIECE_UNFINISHED = 2, /* one that has none; at the end of a script it counts as whole */
    PQB_PIECE_UNCLOSED = 3,   /* the text ends within a quote or a comment */
    PQB_PIECE_COMMAND = 4     /* a backslash command of psql's, up to the end of its line */
} pqb_piece;

/**
 * Finds the first piece of a script, where psql would. It follows the client
 * encoding and standard_conforming_strings of pg, which may be NULL, and does no
 * I/O. The text may be a part of the script: unless the piece is a statement, or
 * a command with a line end behind it, read more and split again from *start.
 * The data of a COPY FROM STDIN is the caller's to pass over.
 *
 * The piece lies from the offset *start to *end, with the block comments in
 * front of a statement. *mark is that of a statement's first word, of the quote
 * or comment that is not closed, or of a command's backslash. If that is not
 * *start, the command interrupts a statement. Each pointer may be NULL.
 */
pqb_piece pqb_split(const PGconn *pg, const char *text, size_t *start, size_t *mark, size_t *end);

typedef enum {
    PQB_KIND_OTHER = 0, /* it may need a batch to itself, as VACUUM, CALL and LOCK do */
    PQB_KIND_WRITE = 1, /* INSERT, UPDATE, DELETE or MERGE */
    PQB_KIND_QUERY = 2, /* SELECT, WITH, EXECUTE or the like, with no INTO or change of names */
    PQB_KIND_DEFINITION = 3, /* CREATE, ALTER, GRANT or the like, that can run in a transaction */
    PQB_KIND_SETTING = 4,    /* SET, RESET, DISCARD, or a query that only calls set_config */
    PQB_KIND_CONTROL = 5,    /* transaction control, savepoints included */
    PQB_KIND_COPY_IN = 6,    /* for pqb_add_copy_in or pqb_add_copy_source */
    PQB_KIND_COPY_OUT = 7    /* for pqb_add_copy_out */
} pqb_kind;

/**
 * What kind of statement this is, by its text, which is read as pqb_split reads
 * it. Writes, queries and definitions act in a PQB_AUTOCOMMIT stream as they do
 * when they are sent one at a time.
 */
pqb_kind pqb_kind_of(const PGconn *pg, const char *sql);

/* ---- Pools ---- */

/**
 * Up to this many connections, shared by any number of threads. They are opened
 * when they are needed, with conninfo as PQconnectdb takes it. Returns NULL if
 * memory ran out; every call accepts that NULL, and reports PQB_E_MEMORY. A
 * malformed conninfo, or a number that is not from 1 to 10000, gives a pool that
 * refuses all work with PQB_E_USAGE. A pool belongs to the first process that
 * gives it work. In a child of that process every call fails with PQB_E_USAGE,
 * or does nothing, and leaves the parent's connections alone.
 */
pqb_pool *pqb_pool_new(const char *conninfo, int connections);

/**
 * As pqb_run on a connection of its own, from any thread. Batches that have had
 * to wait leave together, and those with PQB_MERGE share a commit. The deadline
 * counts from this call. PQB_CHAINED, and SQL that would leave a transaction or
 * other state on the connection, are refused with PQB_E_USAGE. A full queue
 * gives PQB_E_LIMIT. A batch that is refused has every statement skipped.
 */
int pqb_pool_run(pqb_pool *pool, pqb_batch *batch);

/**
 * As pqb_run_retrying, with pqb_pool_run for each try. It holds no connection
 * during a pause, and pqb_pool_cancel ends one.
 */
int pqb_pool_run_retrying(pqb_pool *pool, pqb_batch *batch, int max_tries, int backoff_ms,
                          int *tries);

/**
 * Asks to stop one batch that was given to the pool, and no other. Safe from any
 * thread, but not from a signal handler. The batch ends with PQB_E_CANCELLED
 * unless it succeeded all the same. PQB_E_USAGE if the pool does not have it, or
 * it has finished; the batch itself is then not looked at.
 */
int pqb_pool_cancel(pqb_pool *pool, const pqb_batch *batch);

/**
 * Replaces every connection, from any thread. Idle ones are closed now, and the
 * others when their work or loan ends. Work that is given to the pool after this
 * call runs on a new connection.
 */
int pqb_pool_reconnect(pqb_pool *pool);

/**
 * Refuses all new work with PQB_E_CANCELLED, for good. Then waits until every
 * batch has finished and every loan has ended, and closes the connections.
 * Returns PQB_E_DEADLINE after timeout_ms, with nothing cancelled; 0 means no
 * limit. It does the work of pqb_pool_process, so call it in the event loop's
 * place, and not from a callback. The pool must still be freed.
 */
int pqb_pool_drain(pqb_pool *pool, int timeout_ms);

/**
 * Cancels every batch, blocks until each has its true outcome and its caller has
 * left, and frees the pool; accepts NULL. Submitted batches are the caller's
 * again. A borrowed connection stays usable, and must still be given back. No
 * other call on the pool may begin after this one, and no callback may make it.
 */
void pqb_pool_free(pqb_pool *pool);

/**
 * Takes a whole connection, for a transaction of several batches or for state of
 * its own. Waits its turn for up to timeout_ms; 0 means no limit. pg may be NULL.
 * Both stay the pool's: call neither pqb_detach nor PQfinish on them. Fails as
 * pqb_pool_run does, and then sets *conn and *pg to NULL.
 */
int pqb_pool_borrow(pqb_pool *pool, int timeout_ms, pqb_conn **conn, PGconn **pg);

/**
 * Ends the loan; never blocks. The session is put back as the setup left it, and
 * so are the handle's options. The connection is closed unless pqb_is_clean is
 * true. PQB_E_USAGE if it is not on loan from this pool, or from inside one of
 * its callbacks.
 */
int pqb_pool_give_back(pqb_pool *pool, pqb_conn *conn);

/* ---- Pool settings and counters ---- */

/**
 * Writes a password or token into buffer, with a terminator. An empty one leaves
 * the choice to libpq. It is called before each attempt to connect, on the
 * thread of a caller, and perhaps on several at once. The pool wipes the buffer.
 * Returns 0, or -1 to fail the attempt.
 */
typedef int (*pqb_password_fn)(void *data, char *buffer, size_t capacity);

/** Sets the hook for passwords. PQB_E_USAGE once the pool has been given work. */
int pqb_pool_on_password(pqb_pool *pool, pqb_password_fn hook, void *data);

/**
 * Sets up a new connection. It may set options on conn and pg, and add
 * statements such as SET to batch, which the pool then runs; and runs again
 * whenever it resets the session. Behind a pooler such statements are refused.
 * It is called on the thread of a waiting caller. Returns 0, or -1 to fail the
 * attempt to connect.
 */
typedef int (*pqb_setup_fn)(void *data, PGconn *pg, pqb_conn *conn, pqb_batch *batch);

/** Sets the hook for new connections. PQB_E_USAGE once the pool has been given work. */
int pqb_pool_on_setup(pqb_pool *pool, pqb_setup_fn hook, void *data);

/**
 * Sets the trace hook for callers' batches, which several threads may call at
 * once. A batch counts as sealed when the pool takes it. PQB_E_USAGE once the
 * pool has been given work.
 */
int pqb_pool_on_trace(pqb_pool *pool, pqb_trace_fn hook, void *data);

typedef enum {
    /* How many batches and borrowers may wait for a connection; at least 1. Default 4096. */
    PQB_POOL_QUEUE_LIMIT = 201,
    /* How long a statement may run while others wait behind it; at least 1. It may wait a tenth
     * as long for a lock. Its batch is then undone, and goes again alone. Default 100. */
    PQB_POOL_GIVE_WAY_MS = 202,
    /* How long work with no deadline waits while no connection can be made. Default 30000. */
    PQB_POOL_CONNECT_WAIT_MS = 203,
    /* A connection is replaced after this long, less up to a tenth; 0: never. Default 3600000. */
    PQB_POOL_MAX_LIFETIME_MS = 204,
    /* A connection is closed after this long unused; 0: never. Default 600000. */
    PQB_POOL_MAX_IDLE_MS = 205,
    /* So many connections are kept open, even unused; at most the pool's size. Default 0. */
    PQB_POOL_MIN_CONNECTIONS = 206,
    /* How long after its deadline, and a round trip, a batch that has been sent waits for its
     * answer. It then ends as unknown. Default 100. */
    PQB_POOL_DEADLINE_GRACE_MS = 207
} pqb_pool_option;

/** Sets an option, from any thread. PQB_E_USAGE for an unknown one, or a value out of range. */
int pqb_pool_set_option(pqb_pool *pool, pqb_pool_option option, int64_t value);

typedef enum {
    PQB_POOL_COUNT_QUEUED = 101,          /* batches and borrowers that wait now */
    PQB_POOL_COUNT_QUEUE_WAIT_US = 102,   /* the sum of batches' waits for a connection */
    PQB_POOL_COUNT_SENDS = 103,           /* times that one batch left, or several together */
    PQB_POOL_COUNT_BATCHES = 104,         /* the batches in those sends */
    PQB_POOL_COUNT_STATEMENTS = 105,      /* the statements in those batches */
    PQB_POOL_COUNT_MERGED = 106,          /* statements answered as part of a merged one */
    PQB_POOL_COUNT_SHARED = 107,          /* batches that were committed together with others */
    PQB_POOL_COUNT_RESENDS = 108,         /* batches that were undone, and went back to the queue */
    PQB_POOL_COUNT_CONNECTIONS = 109,     /* those that are open now, borrowed ones too */
    PQB_POOL_COUNT_RECONNECTS = 110,      /* connections made in place of a lost or closed one */
    PQB_POOL_COUNT_FAILED_CONNECTS = 111, /* attempts to connect that failed */
    PQB_POOL_COUNT_IN_USE = 112,          /* connections that carry batches now, or are on loan */
    PQB_POOL_COUNT_IDLE = 113,            /* the other open ones */
    PQB_POOL_COUNT_LOST = 114,            /* connections that were found dead */
    PQB_POOL_COUNT_FAILED = 115,          /* batches that failed, or found the queue full */
    PQB_POOL_COUNT_LOANS = 116,           /* times that a connection was borrowed */
    PQB_POOL_COUNT_LOAN_WAIT_US = 117,    /* the sum of the waits for those */
    PQB_POOL_COUNT_ALONE = 118,           /* batches that were sent, and could have no company */
    PQB_POOL_COUNT_SHARED_COMMITS = 119   /* the commits that the shared batches had */
} pqb_pool_counter_id;

/** A counter's value since pqb_pool_new, or -1 for an unknown one. Safe from any thread. */
int64_t pqb_pool_counter(pqb_pool *pool, pqb_pool_counter_id which);

/**
 * Copies why the pool refuses all work, or why its last attempt to connect
 * failed, into buffer; "" if that attempt succeeded. The text is cut to fit, and
 * terminated. Returns buffer. Safe from any thread.
 */
char *pqb_pool_error_message(pqb_pool *pool, char *buffer, size_t capacity);

/* ---- A pool in an event loop ---- */

/**
 * As pqb_pool_run, but it only queues the batch, from any thread; the next
 * pqb_pool_process sends it. Batches finish in any order. After PQB_OK the batch
 * is the pool's until pqb_pool_next_done returns it: do not read it, and calls
 * that would change or free it do nothing. Any other code is the batch's status.
 */
int pqb_pool_submit(pqb_pool *pool, pqb_batch *batch);

/**
 * Fills both arrays with the sockets to watch now, and POLLIN or POLLOUT for
 * each. Returns how many there are, which is at most one more than the pool's
 * connections, and fills no more than capacity. Ask again before each sleep: a
 * socket may have been closed, and its number given to another.
 */
size_t pqb_pool_watch(pqb_pool *pool, int *sockets, short *events, size_t capacity);

/** Call pqb_pool_process within this many milliseconds even if all is quiet; -1 for no need. */
int pqb_pool_timeout_ms(pqb_pool *pool);

/**
 * Does what can be done without blocking. A pool has one loop: one thread at a
 * time may call this, pqb_pool_watch and pqb_pool_timeout_ms. While it has
 * submitted batches, that thread must not wait in pqb_pool_run or
 * pqb_pool_borrow. PQB_E_USAGE from inside a callback.
 */
int pqb_pool_process(pqb_pool *pool);

/** The next submitted batch that has finished, or NULL. Each comes back once. */
pqb_batch *pqb_pool_next_done(pqb_pool *pool);

#ifdef __cplusplus
}
#endif

/* ---- pqb_add(batch, sql, zero or more pqb_value) ---- */

#ifdef __cplusplus

extern "C++" {
inline pqb_value pqb_only_value_(pqb_value value)
{
    return value;
}

template <typename... Values> int pqb_add_(pqb_batch *batch, const char *sql, Values... values)
{
    const pqb_value list[] = {pqb_only_value_(values)..., pqb_value()};
    return pqb_add_values(batch, sql, sizeof...(values), list);
}
}
#define pqb_add(...) pqb_add_(__VA_ARGS__)

#else

/*
 * An initializer alone would take a bare 7 for a value's first field. So the
 * first sixteen arguments are matched against a prototype, and a later bare one
 * collides with the value after it. Each argument is evaluated once.
 */
/* clang-format off */
#define pqb_add(batch, ...) PQB_SPLIT_(PQB_ADD_(batch, __VA_ARGS__, PQB_END_))
/* Microsoft's preprocessor hands __VA_ARGS__ on as one argument, until it is read once more. */
#define PQB_SPLIT_(call) call
#define PQB_END_ ((pqb_value){0, 0, 0, {0}, 0})
#define PQB_ADD_(batch, sql, ...) \
    pqb_add_values((batch), (sql), \
                   sizeof((pqb_value[]){__VA_ARGS__}) / sizeof(pqb_value) - \
                       PQB_ONE_(__VA_ARGS__, PQB_FOUR_(PQB_END_), PQB_FOUR_(PQB_END_), \
                                PQB_FOUR_(PQB_END_), PQB_FOUR_(PQB_END_)), \
                   (pqb_value[]){__VA_ARGS__})
#define PQB_FOUR_(x) x, x, x, x
#define PQB_ONE_(...) PQB_SPLIT_(PQB_CHECK_(__VA_ARGS__))
#define PQB_CHECK_(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, ...) \
    sizeof(((char (*)(PQB_FOUR_(pqb_value), PQB_FOUR_(pqb_value), PQB_FOUR_(pqb_value), \
                      PQB_FOUR_(pqb_value)))0)(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p))
/* clang-format on */

#endif

#endif
