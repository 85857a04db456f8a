/*
 * A pool, for the files of this folder. docs/internals/architecture.md tells how they fit together.
 *
 * One lock guards the pool and its requests, and is never held over I/O or a callback. At any time
 * one thread, its driver, works on a connection and the batches on it, and needs no lock for them.
 */
#ifndef PQBI_POOL_POOL_H
#define PQBI_POOL_POOL_H

#include "base/os/lock.h"
#include "base/os/process.h"
#include "calls/pool/records.h"
#include "calls/pool/session.h"
#include "calls/pool/width.h"
#include "calls/retry.h"

typedef struct pqbi_connection pqbi_connection;

/* Harmless batches may wait though a connection is free, so that more of them leave together. */
typedef enum {
    PQBI_CROWD_HARMLESS,
    PQBI_CROWD_HOT,    /* harmless too, and they fight over rows */
    PQBI_CROWD_OTHERS, /* these never wait so */
    PQBI_CROWDS
} pqbi_crowd_kind;

typedef struct pqbi_crowd {
    pqbi_width width;
    size_t size; /* its requests in the pool */
    size_t queued;
    size_t sends;        /* that are under way, and not late */
    size_t waking;       /* finished, and their threads have yet to see it */
    int64_t late_at;     /* until then the next send waits for those; or 0 */
    size_t slow_batches; /* since its last quick turn */
    int64_t batch_ns;    /* what a batch with a transaction of its own has lately taken */
} pqbi_crowd;

/* The settings that a batch begins by giving its transaction: custom ones, and a role. */
typedef struct pqbi_tenant {
    size_t statements; /* the batch's first so many */
    size_t forms;      /* the same; no later statement has one of these */
    char names[2 * PQBI_NAME_SIZE];
    char role[PQBI_NAME_SIZE];
} pqbi_tenant;

typedef enum {
    PQBI_REQUEST_QUEUED,
    PQBI_REQUEST_ASSIGNED, /* it has a connection */
    PQBI_REQUEST_DONE
} pqbi_request_state;

typedef enum {
    PQBI_WAITS,
    PQBI_IS_FINISHED, /* the batch has its status */
    PQBI_GOES_AGAIN   /* the server has confirmed that nothing of it was kept */
} pqbi_fate;

/* A batch to run, or a wish to borrow. A late wake-up may come, so requests are reused. */
struct pqbi_pool_request {
    pqbi_semaphore semaphore;
    pqbi_list place;      /* in the queue, or among the finished or the spare requests */
    pqbi_list unfinished; /* until it is done, and its thread has left */

    pqb_batch *batch; /* NULL for a borrower */
    bool has_thread;  /* if not, it was submitted, and the loop works for it */
    bool may_follow;  /* under a reset it may share a send, as far as its flags and SQL go */
    pqbi_tenant tenant;

    pqbi_request_state state;
    pqbi_crowd *crowd;
    uint64_t sequence;
    pqbi_pool_record *culprit_of; /* the form at which it gave way, which it holds; or NULL */
    int64_t arrived_at;
    int64_t queued_at;
    int64_t stop_at; /* 0, or its deadline, or when it was cancelled */
    int stop_code;   /* and in a borrower's request that has failed, why */

    bool is_away;              /* its thread is opening a connection, in a step that may block */
    bool is_asleep;            /* on its semaphore, and nobody is about to post it */
    pqbi_connection *watching; /* where its thread sleeps; NULL for the semaphore */
    int64_t alarm;             /* when it will look again by itself, or 0 */
    pqbi_connection *connection;

    /* While it is a member of a send, the rest belongs to the driver. */
    pqbi_sharing most;    /* by its flags and its past */
    pqbi_sharing sharing; /* by its forms too, when it was last judged */
    uint64_t turns;       /* of those whose rows were hot then */
    bool is_quick;        /* it was not harmless then, but its runs had been quick */
    bool has_run;         /* or may have, and was undone */
    unsigned sends;
    /* Its statements that a shared transaction takes, besides its tenant's: all, but in a trial. */
    size_t from;
    size_t to;
    /* The places there of its tenant's statements, and of those. */
    size_t first_setting;
    size_t first;
    int overdue_code; /* not 0 once it has been stopped, and the grace has passed too */
    pqbi_fate fate;
    pqbi_trouble trouble; /* for which it goes again */
    size_t failed;        /* the statement that caused that */
};

/*
 * What a connection carries at one time: one batch alone; or harmless batches with a transaction
 * each, and then a transaction that others share; or batches with a reset each. Or it is an errand,
 * after which its one member returns to the queue.
 */
typedef struct pqbi_pool_send {
    size_t count;    /* of its members */
    size_t gathered; /* that count, before any left */
    pqbi_crowd *crowd;
    pqbi_route route;
    bool is_lone;
    bool has_shared;
    bool has_committed; /* that transaction */
    bool is_trial;      /* or it is never to be: see shared.c */
    bool has_resets;    /* its batches are not known to be harmless */
    bool is_dirty;      /* and the last of those resets may not have run */
    bool draws;         /* from a sequence, or may */
    uint64_t turns;     /* that its shared transaction takes first */
    size_t first_copy;  /* the place there of the first statement of a caller's */
    pqbi_tenant tenant; /* the role of all its batches, and the names of those that have settings */
    pqbi_limits limits;
    int64_t deadline; /* as in pqbi_terms: only a lone batch can be cancelled */
    bool is_cancelled;
    int64_t started_at;
    /* Those with a transaction each that have left it, and when the first and the last did. */
    int64_t unshared;
    int64_t first_unshared_at;
    int64_t last_unshared_at; /* at first, started_at */
    int64_t merged;           /* statements, not yet added to the pool's counter */

    pqbi_asides asides;      /* of its first batch */
    pqbi_asides last_asides; /* of the shared transaction, or of the last batch under a reset */
    size_t guard_count;
    size_t check_count; /* of those guards, the ones at the end of the shared transaction */
    bool sets_limits;
    bool has_lost_prelude;

    /* The errands. */
    int64_t clears_until;    /* if not 0, it clears the session, and gives the connection up then */
    bool pings;              /* and then it needs an answer, even if there is nothing to clear */
    bool is_left;            /* unanswered, by a member that was stopped. The next takes it over */
    pqbi_pool_record *asked; /* if not NULL, it asks the catalog about this form */
    unsigned first_question;
    pqbi_sharing found;
} pqbi_pool_send;

enum {
    PQBI_MOST_MEMBERS = 256,
    /* A batch this large gains little from company, and would keep it waiting. */
    PQBI_MOST_IN_COMPANY = 100,
    PQBI_MOST_GUARDS = 2 * PQBI_MOST_IN_COMPANY
};

typedef struct pqbi_pool_guard {
    pqbi_pool_record *record;
    bool is_check;
    bool has_failed_lately;
    const char *stamp;
    const pqbi_prelude_step *step; /* NULL if it was not needed after all */
} pqbi_pool_guard;

typedef enum {
    PQBI_CONNECTION_CLOSED,
    PQBI_CONNECTION_OPENING, /* connecting, or running its setup. It has a driver only for a step */
    PQBI_CONNECTION_IDLE,
    PQBI_CONNECTION_RESERVED, /* for its first member, whose driver has yet to gather the send */
    PQBI_CONNECTION_SENDING,
    PQBI_CONNECTION_LENT
} pqbi_connection_state;

/* A connection as it was when it was lent. */
typedef struct pqbi_loan {
    pqbi_conn_settings settings;
    pqbi_conn_state state;
    pqbi_dialect dialect;
    bool has_pgconn;
    PQnoticeReceiver notice_receiver;
    PQnoticeProcessor notice_processor;
    PGVerbosity verbosity;
    PGContextVisibility visibility;
    int is_nonblocking;
} pqbi_loan;

/* One of the pool's connections. It is allocated with the pool, and may be closed. */
struct pqbi_connection {
    pqb_pool *pool;
    pqbi_wake wake; /* for a driver that sleeps on the socket */
    pqbi_connection_state state;
    pqbi_pool_request *driver;
    pqbi_crowd *crowd; /* among whose sends it counts, or NULL */
    int64_t late_at;   /* from then on it does not */
    pqbi_list idle;
    int64_t idle_since; /* or, while it is opening, when it was last worked on */
    int64_t heard_at;   /* when it was last known to be alive */
    int64_t opened_at;
    int64_t opening_ns;         /* what that took */
    int64_t lifetime_ns_per_ms; /* of the option: a little under a million */
    bool is_retired;            /* it gets no more work */
    bool was_writable;          /* when it was opened */
    bool was_lost;              /* as opposed to closed by us */
    bool was_open;
    uint64_t refused_writes; /* of its handle, when they were last acted on */

    PGconn *pg;
    pqb_conn *conn;
    pqbi_login login;
    pqbi_pool_session session;
    int64_t quickest_send; /* which stands for a round trip */
    pqbi_loan loan;

    pqbi_pool_send send;
    const char *role; /* as the value of a step */
    pqb_batch own;    /* the shared transaction, or the questions */
    pqbi_pool_request *members[PQBI_MOST_MEMBERS];
    pqbi_pool_guard guards[PQBI_MOST_GUARDS];
    pqbi_prelude_step prelude[PQBI_MOST_GUARDS + 2];
};

enum {
    PQBI_POOL_MESSAGE_SIZE = 400,
    PQBI_MOST_WAKEUPS = 128,
    PQBI_POOL_OPTIONS = PQB_POOL_DEADLINE_GRACE_MS - PQB_POOL_QUEUE_LIMIT + 1,
    PQBI_POOL_COUNTERS = PQB_POOL_COUNT_SHARED_COMMITS - PQB_POOL_COUNT_QUEUED + 1
};

#define PQBI_POOL_OPTION(pool, name) ((pool)->options[PQB_POOL_##name - PQB_POOL_QUEUE_LIMIT])
#define PQBI_POOL_COUNT(pool, name)                                                                \
    ((pool)->counters[PQB_POOL_COUNT_##name - PQB_POOL_COUNT_QUEUED])

typedef enum {
    PQBI_POOL_OPEN,
    PQBI_POOL_DRAINING,
    PQBI_POOL_CLOSING, /* pqb_pool_free waits for its callers */
    PQBI_POOL_FREED    /* it lasts for its borrowers */
} pqbi_pool_state;

#define PQBI_POOL_IS_NULL "the pool is NULL: out of memory"
#define PQBI_POOL_IS_INHERITED                                                                     \
    "the pool belongs to another process; a child of fork must make its own"

struct pqb_pool {
    /* These do not change once it has been given work, and need no lock. */
    pqbi_buffer conninfo;
    bool is_unusable; /* the message says why */
    pqb_password_fn password;
    void *password_data;
    pqb_setup_fn setup;
    void *setup_data;
    pqb_trace_fn trace;
    void *trace_data;
    pqbi_connection *connections;
    size_t connection_count;
    pqbi_store *store; /* of the catalog's answers */

    _Atomic int64_t owner; /* the first process that has had it work, or 0 */
    atomic_size_t callers; /* threads inside a call, who may touch the pool without its lock */
    atomic_int encoding;   /* the dialect of the connection that was opened last */
    atomic_bool standard_strings;
    pqbi_wake wake; /* the loop's */

    pqbi_lock lock;
    pqbi_pool_state state;
    bool passes_turns; /* batches on hot rows are to have transactions of their own */
    int64_t options[PQBI_POOL_OPTIONS];
    int64_t counters[PQBI_POOL_COUNTERS];       /* those of waits are in nanoseconds */
    pqbi_semaphore *wakeups[PQBI_MOST_WAKEUPS]; /* due when the lock is released */
    size_t wakeup_count;

    uint64_t sequence;
    pqbi_list queue; /* in order of arrival */
    pqbi_list unfinished;
    pqbi_list finished; /* submitted, and not yet collected */
    pqbi_list spares;
    int64_t wanted;    /* more connections, by those in the queue */
    int64_t next_stop; /* no queued request stops earlier; 0 if none will */
    int64_t next_look; /* when a pause ends that keeps a queued request waiting, or 0 */
    int64_t next_late; /* no send becomes late earlier; 0 if none will */
    pqbi_crowd crowds[PQBI_CROWDS];

    pqbi_pool_request loop; /* stands for the event loop as a driver */
    size_t submitted;       /* and not finished */
    bool is_processing;

    pqbi_list idle;      /* connections, the last used first */
    int64_t next_upkeep; /* no unused connection is due earlier; 0 if none will be */
    size_t lent;

    int64_t guards_count_from; /* what an earlier guard has proven may have changed */
    uint64_t suspicions;       /* times that every session has come to need a reset */

    unsigned failures;        /* to connect, in a row */
    int64_t retry_at;         /* the end of the pause after the last, or 0 */
    int64_t last_released_at; /* when a connection last ended a piece of work */
    char message[PQBI_POOL_MESSAGE_SIZE];

    pqbi_pool_record *records[PQBI_RECORD_SETS][PQBI_RECORDS_IN_SET];
    struct pqbi_locked_row {
        uint64_t hash;
        uint64_t sequence; /* of the last request that named it */
    } rows[PQBI_LOCKED_ROWS];
};

static inline pqbi_pool_request *pqbi_request_at(pqbi_list *place)
{
    return PQBI_CONTAINER(place, pqbi_pool_request, place);
}

static inline size_t pqbi_sends_allowed(const pqbi_crowd *crowd)
{
    return (size_t)1 << crowd->width.present;
}

static inline bool pqbi_shares(const pqbi_pool_request *member)
{
    return member->sharing.level == PQBI_SHARES_TRANSACTION;
}

static inline bool pqbi_is_errand(const pqbi_pool_send *send)
{
    return send->clears_until != 0 || send->asked != NULL;
}

/* -1 is the longest. */
static inline int pqbi_shorter_timeout(int a_ms, int b_ms)
{
    return a_ms < 0 || (b_ms >= 0 && b_ms < a_ms) ? b_ms : a_ms;
}

/* Milliseconds to the earlier of a timeout, which may be -1, and a time, which may be 0. */
static inline int pqbi_timeout_or(int timeout_ms, int64_t time_ns)
{
    return pqbi_shorter_timeout(timeout_ms, time_ns != 0 ? pqbi_ms_until(time_ns) : -1);
}

/* For a time that is 0 for never. */
static inline bool pqbi_has_come(int64_t time_ns, int64_t now)
{
    return time_ns != 0 && time_ns <= now;
}

/* How many connections the pool lacks of its least number. */
static inline int64_t pqbi_lack_of(const pqb_pool *pool)
{
    const int64_t lack =
        PQBI_POOL_OPTION(pool, MIN_CONNECTIONS) - PQBI_POOL_COUNT(pool, CONNECTIONS);
    return lack > 0 && pool->state == PQBI_POOL_OPEN && !pool->is_unusable ? lack : 0;
}

/* ---- With the lock held, unless a call says otherwise ---- */

/* request.c */
/* Releases the lock, and then wakes those who are due. */
void pqbi_pool_unlock(pqb_pool *pool);
typedef enum { PQBI_TO_TEND, PQBI_TO_WORK } pqbi_entry;
/* No lock. False in a process that is not its owner. */
bool pqbi_pool_admits(pqb_pool *pool, pqbi_entry entry);
/* These begin and end a public call. Anything but PQB_OK is a refusal, with no lock taken. */
int pqbi_pool_enter(pqb_pool *pool, pqbi_entry entry);
void pqbi_pool_leave(pqb_pool *pool);
/* Has the request's thread, or the loop, look again at what there is to do. */
void pqbi_request_wake(pqb_pool *pool, pqbi_pool_request *request);
/* In its place by the order of arrival. */
void pqbi_request_queue(pqb_pool *pool, pqbi_pool_request *request, int64_t now);
void pqbi_request_assign(pqb_pool *pool, pqbi_pool_request *request, pqbi_connection *connection,
                         int64_t now);
/* Its batch has its status; or a borrower its connection. */
void pqbi_request_finish(pqb_pool *pool, pqbi_pool_request *request);
/* Ends a queued request, whose batch has kept nothing. */
void pqbi_request_fail(pqb_pool *pool, pqbi_pool_request *request, int code);
/* Of this batch, or all for NULL. False if there is none. */
bool pqbi_cancel_requests(pqb_pool *pool, const pqb_batch *batch);
/* No lock. Finishes a batch that is not in flight, with one outcome for all, and no message yet. */
void pqbi_end_batch(pqb_batch *batch, int code, pqb_outcome outcome);
/* No lock. The same, with a message that says why it was stopped. */
void pqbi_stop_batch(pqb_batch *batch, int code, pqb_outcome outcome);

/* connection.c */
/* No lock. */
void pqbi_connection_disconnect(pqbi_connection *connection);
/* No lock. Sends a reset, which later batches wait for; or disconnects, if there can be none. */
void pqbi_connection_reset(pqbi_connection *connection, const pqbi_asides *reset);
/* For a reserved one. False, and disconnected, if it is of no more use. May release the lock. */
bool pqbi_connection_check(pqbi_connection *connection, int64_t now);
/* Its send no longer keeps others of its crowd waiting. */
void pqbi_connection_leave_crowd(pqbi_connection *connection);
/* Its driver is done with it. It is then idle; or closed, if it was disconnected. */
void pqbi_connection_release(pqbi_connection *connection, int64_t now);
bool pqbi_is_writable(const PGconn *pg);
void pqbi_leave_if_read_only(pqbi_connection *connection, int64_t now);
/* When one that nobody uses is to be closed; 0 for never. */
int64_t pqbi_connection_due_at(const pqbi_connection *connection);
/* An unused connection may be due at that time; 0 for never. */
enum { PQBI_AT_ONCE = 1 };
void pqbi_plan_upkeep(pqb_pool *pool, int64_t due);
typedef enum { PQBI_RETIRE_UNUSED, PQBI_RETIRE_ALL } pqbi_retirees;
void pqbi_retire(pqb_pool *pool, pqbi_retirees which);
/* Closes those that are due, and meanwhile releases the lock. */
void pqbi_upkeep(pqb_pool *pool, int64_t now);

/* dispatch.c */
void pqbi_crowd_join(pqb_pool *pool, pqbi_pool_request *request);
void pqbi_crowd_leave(pqb_pool *pool, const pqbi_pool_request *request);
/* The connection's send of batches has ended. */
void pqbi_crowd_note_send(pqbi_connection *connection, int64_t now);
/* The connection to take a step with now, so that so many more are opened; or NULL. */
pqbi_connection *pqbi_next_opening(const pqb_pool *pool, int64_t wanted, bool may_be_half_open,
                                   int64_t now);
/* Ends the requests whose time is up, and gives the others connections. Call after any change. */
void pqbi_dispatch(pqb_pool *pool, int64_t now);

/* connect.c and send.c. Each takes one step, and meanwhile releases the lock. */
/* A timeout_ms of -1 lets it sleep until there is something to do. */
void pqbi_open_advance(pqbi_connection *connection, pqbi_pool_request *driver, int timeout_ms);
/* Returns the time at its end. */
int64_t pqbi_send_advance(pqbi_connection *connection, bool may_sleep, int64_t now);
/* How long the connection can do without a step; -1 for as long as its socket is quiet. */
int pqbi_open_timeout_ms(const pqbi_connection *connection);
int pqbi_send_timeout_ms(const pqbi_connection *connection);

/* guards.c */
/* These two are for a harmless batch. The second has the send guard those forms that need it. */
bool pqbi_needs_guard(const pqb_pool *pool, const pqbi_pool_request *request, int64_t now);
void pqbi_rely_on_forms(pqbi_connection *connection, const pqbi_pool_request *member, int64_t now);
/* Once the prelude has been answered, or never will be. */
void pqbi_read_guards(pqbi_connection *connection);

/* gather.c */
/* Makes a reserved connection's send. False if its request is a borrower's, and needs no errand. */
bool pqbi_gather(pqbi_connection *connection, int64_t now);

/* callers.c */
/*
 * Queues a request like the model. If that has a thread, works and sleeps until it is done, and
 * leaves a borrower's connection in the model. tries may be NULL. Returns the request's status; but
 * PQB_OK if it has been submitted.
 */
int pqbi_pool_serve(pqb_pool *pool, pqbi_pool_request *model, pqbi_tries *tries);

/* pool.c */
/* As pqbi_pool_leave, and destroys a pool that has been freed and has no borrower left. */
void pqbi_pool_let_go(pqb_pool *pool);

/* loop.c */
void pqbi_loop_turn(pqb_pool *pool);

/* shared.c */
/* Makes a gathered send's shared transaction a trial, if that is likely to pay. */
void pqbi_consider_trial(pqbi_connection *connection);

/* ---- With no lock ---- */

/* Adds copies of a plain batch's statements. */
void pqbi_copy_statements(pqb_batch *to, const pqb_batch *from);
/* Puts the send's members in order, and fills the connection's own batch for those that share. */
void pqbi_fill_shared(pqbi_connection *connection);
/* The place of a member's statement there; SIZE_MAX if it has none. */
size_t pqbi_place_of(const pqbi_pool_request *member, size_t i);
/* Finishes its batch with the answers to its copies, once that has been committed. */
void pqbi_take_answers(const pqbi_pool_request *member, pqb_batch *shared);

/* screen.c */
/* Fills in what the model's batch may share. If it is refused, finishes it and returns the code. */
int pqbi_screen(pqb_pool *pool, pqbi_pool_request *model);

/* prelude.c */
/* The step lasts until the prelude is cleared. */
const pqbi_prelude_step *pqbi_add_to_prelude(pqbi_connection *connection, pqbi_request request,
                                             pqbi_step_kind kind);
/* Has the rest of the prelude run under the send's role. Returns NULL if that has none. */
const pqbi_prelude_step *pqbi_add_role_to_prelude(pqbi_connection *connection);
void pqbi_clear_prelude(pqbi_connection *connection);

/* guards.c */
/* Adds those that go in front, or the checks, which come after all else. Returns their number. */
size_t pqbi_add_guards(pqbi_connection *connection, bool are_checks);

/* launch.c */
/* Seals the send's batches, and starts to send them. */
void pqbi_launch(pqbi_connection *connection);

/* asking.c */
void pqbi_queue_questions(pqbi_connection *connection);
/* True once the send has what it found. */
bool pqbi_advance_asking(pqbi_connection *connection);

/* outcome.c */
/* Gives its fate to each member that has its answer. */
void pqbi_decide_outcomes(pqbi_connection *connection);

#endif
