/*
 * A pool, for the files of this folder. docs/internals/architecture.md tells how they fit together.
 *
 * One lock guards the pool and its requests, and is never held over I/O or a callback. At any time
 * one thread, its driver, works on a connection and the batches on it, and needs no lock for them.
 */
#ifndef PQBI_POOL_POOL_H
#define PQBI_POOL_POOL_H

#include "base/os/clock.h"
#include "base/os/lock.h"
#include "base/os/process.h"
#include "base/util/assertion.h"
#include "calls/pool/login.h"
#include "calls/pool/records.h"
#include "calls/pool/session.h"
#include "calls/pool/width.h"
#include "calls/retry.h"

typedef struct pqbi_connection pqbi_connection;

typedef enum {
    PQBI_REQUEST_QUEUED,
    PQBI_REQUEST_ASSIGNED, /* it has a connection */
    PQBI_REQUEST_DONE
} pqbi_request_state;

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

/* A batch to run, or a wish to borrow. A late wake-up may come, so requests are reused and never
 * freed. */
typedef struct pqbi_pool_request {
    pqbi_semaphore semaphore;
    pqbi_list place;      /* in the queue, or among the finished or the spare requests */
    pqbi_list unfinished; /* until it is done */

    pqb_batch *batch; /* NULL for a borrower */
    int deadline_ms;
    bool has_thread; /* if not, it was submitted, and the loop works for it */
    bool may_follow; /* under a reset it may share a send, as far as its flags and SQL go */
    pqbi_tenant tenant;

    pqbi_request_state state;
    pqbi_sharing sharing; /* by its flags and its past; its forms may allow less */
    pqbi_crowd *crowd;
    uint64_t sequence;
    unsigned sends;
    bool has_run;                 /* or may have, and was undone */
    pqbi_pool_record *culprit_of; /* the form at which it gave way, which it holds; or NULL */
    int64_t arrived_at;
    int64_t queued_at;
    int64_t stop_at; /* 0, or its deadline, or when it was cancelled */
    int stop_code;   /* and in a borrower's request that is done, why */

    pqbi_connection *connection;
    pqbi_connection *opening;  /* a connection that its thread is opening */
    pqbi_connection *watching; /* where its thread sleeps; NULL for the semaphore */
    bool is_away;              /* its thread is opening a connection, in a step that may block */
    bool is_asleep;            /* on its semaphore, and nobody is about to post it */
    int64_t alarm;             /* when it will look again by itself, or 0 */
} pqbi_pool_request;

typedef enum {
    PQBI_MEMBER_WAITING,
    PQBI_MEMBER_FINISHED, /* the batch has its status */
    PQBI_MEMBER_AGAIN     /* the server has confirmed that nothing of it was kept */
} pqbi_member_state;

/* A batch in a send. With no lock, the driver reads only what does not change in its request. */
typedef struct pqbi_send_member {
    pqbi_pool_request *request;
    pqb_batch *batch;
    pqbi_sharing sharing;
    /* Its statements that a shared transaction takes, besides its tenant's: all, but in a trial. */
    size_t from;
    size_t to;
    /* The places there of its tenant's statements, and of those. */
    size_t first_setting;
    size_t first;
    bool is_last_try; /* if it is skipped again, that stands */
    int overdue_code; /* not 0 once it has been stopped, and the grace has passed too */

    pqbi_member_state state;
    /* If it goes again: */
    bool has_run;
    pqbi_sharing next; /* the most that it may share from then on */
    pqbi_trouble trouble;
    size_t failed; /* the statement that caused that */
} pqbi_send_member;

/*
 * What a connection carries at one time: one batch alone; or harmless batches with a transaction
 * each, and then a transaction that others share; or batches with a reset each; or the questions
 * about a form.
 */
typedef struct pqbi_pool_send {
    pqbi_send_member *members; /* in that order; room for the most */
    size_t count;
    size_t gathered; /* that count, before any left */
    pqbi_crowd *crowd;
    pqbi_route route;
    bool is_lone;
    bool has_shared;
    bool has_committed; /* that transaction */
    bool is_trial;      /* or it is never to be: see trial.c */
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
    const pqb_batch *opener; /* that batch, while it is in flight */
    pqbi_asides last_asides; /* of the shared transaction, or of the last batch under a reset */
    size_t guard_count;
    size_t check_count; /* of those guards, the ones at the end of the shared transaction */
    bool sets_limits;   /* and is not yet known to have done so */
    bool has_lost_prelude;

    pqbi_pool_record *asked; /* or NULL */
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
    PQBI_CONNECTION_OPENING, /* connecting, or running its setup. It may lack a driver for a while
                              */
    PQBI_CONNECTION_IDLE,
    PQBI_CONNECTION_RESERVED, /* for a request, whose driver has yet to gather the send */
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
    pqbi_pool_request *first;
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
    pqbi_pool_session session;
    int64_t quickest_send; /* which stands for a round trip */

    /* While it is opening. */
    bool is_pinged; /* it has been open, and is only asked for a sign of life */
    pqbi_login login;
    int64_t unattended_ns;
    short wanted_events;
    bool is_ready; /* one of them has come */
    int64_t give_up_at;

    pqbi_pool_send send;
    pqbi_pool_guard *guards;    /* room for the most */
    pqbi_prelude_step *prelude; /* room for those, and for two more */
    const char *role;           /* as the value of a step */
    int role_length;
    pqb_batch own; /* the shared transaction, or the questions */
    pqbi_loan loan;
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
    PQBI_POOL_CLOSING, /* pqb_pool_free waits for its callers */
    PQBI_POOL_FREED    /* it lasts for its borrowers */
} pqbi_pool_state;

/* A call of pqb_pool_run_retrying, which has no request between its tries. */
typedef struct pqbi_retry {
    pqbi_list place;
    const pqb_batch *batch;
    pqbi_semaphore semaphore;
    bool is_cancelled;
} pqbi_retry;

#define PQBI_POOL_IS_INHERITED                                                                     \
    "the pool belongs to another process; a child of fork must make its own"

struct pqb_pool {
    /* These do not change once it has been given work, and need no lock. */
    char *conninfo;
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

    pqbi_owner owner;
    atomic_size_t callers; /* threads inside a call, who may touch the pool without its lock */
    atomic_int encoding;   /* the dialect of the connection that was opened last */
    atomic_bool standard_strings;
    pqbi_wake wake; /* the loop's */

    pqbi_lock lock;
    pqbi_pool_state state;
    bool is_draining;
    int64_t options[PQBI_POOL_OPTIONS];
    int64_t counters[PQBI_POOL_COUNTERS];
    int64_t queue_wait_ns; /* not yet counted, since most waits are under a microsecond */
    pqbi_semaphore *wakeups[PQBI_MOST_WAKEUPS]; /* due when the lock is released */
    size_t wakeup_count;

    uint64_t sequence;
    pqbi_list queue; /* in order of arrival */
    pqbi_list unfinished;
    pqbi_list finished; /* submitted, and not yet collected */
    pqbi_list spares;
    pqbi_list retries;
    int64_t next_stop; /* no queued request stops earlier; 0 if none will */
    int64_t next_look; /* when a pause ends that keeps a queued request waiting, or 0 */
    int64_t next_late; /* no send becomes late earlier; 0 if none will */
    pqbi_crowd crowds[PQBI_CROWDS];

    pqbi_pool_request loop; /* stands for the event loop as a driver */
    size_t submitted;       /* and not finished */
    bool is_processing;

    pqbi_list idle;      /* connections, the last used first */
    int64_t pings;       /* connections that are being pinged */
    int64_t next_upkeep; /* no unused connection is due earlier; 0 if none will be */
    size_t lent;

    pqbi_pool_records *records;
    int64_t guards_count_from; /* what an earlier guard has proven may have changed */
    uint64_t suspicions;       /* times that every session has come to need a reset */

    unsigned failures; /* to connect, in a row */
    int64_t retry_at;
    int64_t last_released_at; /* when a connection last ended a piece of work */
    char message[PQBI_POOL_MESSAGE_SIZE];
};

static inline pqbi_pool_request *pqbi_request_at(pqbi_list *place)
{
    return PQBI_CONTAINER(place, pqbi_pool_request, place);
}

static inline pqbi_pool_request *pqbi_driver_for(pqb_pool *pool, pqbi_pool_request *request)
{
    return request->has_thread ? request : &pool->loop;
}

static inline int pqbi_lock_wait_ms(const pqb_pool *pool)
{
    return (int)((PQBI_POOL_OPTION(pool, GIVE_WAY_MS) + 9) / 10);
}

static inline size_t pqbi_sends_allowed(const pqbi_crowd *crowd)
{
    return (size_t)1 << crowd->width.present;
}

static inline bool pqbi_shares(const pqbi_send_member *member)
{
    return member->sharing.level == PQBI_SHARES_TRANSACTION;
}

/* Of its statement i, or NULL. */
static inline pqbi_pool_record *pqbi_record_at(const pqb_pool *pool, const pqbi_send_member *member,
                                               size_t i)
{
    return pqbi_pool_record_of(pool->records, member->batch, &member->request->tenant,
                               member->batch->statements[i].form);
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

static inline bool pqbi_upkeep_is_due(const pqb_pool *pool, int64_t now)
{
    return pool->next_upkeep != 0 && pool->next_upkeep <= now;
}

static inline bool pqbi_lacks_connections(const pqb_pool *pool)
{
    return PQBI_POOL_COUNT(pool, CONNECTIONS) < PQBI_POOL_OPTION(pool, MIN_CONNECTIONS) &&
           pool->state == PQBI_POOL_OPEN && !pool->is_draining && !pool->is_unusable;
}

/* ---- With the lock held, unless a call says otherwise ---- */

/* request.c */
/* Releases the lock, and then wakes those who are due. */
void pqbi_pool_unlock(pqb_pool *pool);
/* A pool belongs to the first process that has it work. */
typedef enum { PQBI_TO_TEND, PQBI_TO_WORK } pqbi_entry;
/* Take and release the lock at the start and the end of a public call. Anything but PQB_OK is a
 * refusal, with no lock taken. */
int pqbi_pool_enter(pqb_pool *pool, pqbi_entry entry);
void pqbi_pool_leave(pqb_pool *pool);
/* Has the request's thread, or the loop, look again at what there is to do. */
void pqbi_request_wake(pqb_pool *pool, pqbi_pool_request *request);
/* Queues a request like the model. If there can be none, returns the code and sets *why. */
int pqbi_request_issue(pqb_pool *pool, const pqbi_pool_request *model, pqbi_pool_request **request,
                       const char **why);
void pqbi_request_retire(pqb_pool *pool, pqbi_pool_request *request);
/* In its place by the order of arrival. */
void pqbi_request_requeue(pqb_pool *pool, pqbi_pool_request *request);
void pqbi_request_assign(pqb_pool *pool, pqbi_pool_request *request, pqbi_connection *connection,
                         int64_t now);
/* Its batch has its status. */
void pqbi_request_finish(pqb_pool *pool, pqbi_pool_request *request);
/* Ends a queued request, whose batch has kept nothing. */
void pqbi_request_fail(pqb_pool *pool, pqbi_pool_request *request, int code);
void pqbi_request_cancel(pqb_pool *pool, pqbi_pool_request *request);
/* Of this batch, or of all for NULL. False if there are none. */
bool pqbi_cancel_retries(pqb_pool *pool, const pqb_batch *batch);
/* No lock. Finishes a batch that is not in flight, with one outcome for all, and no message yet. */
void pqbi_end_batch(pqb_batch *batch, int code, pqb_outcome outcome);
/* No lock. Appends why the batch was stopped with this code. */
void pqbi_describe_stop(pqb_batch *batch, int code, int deadline_ms);

/* crowd.c */
/* Puts a new request in its crowd, and takes a finished one out. */
void pqbi_crowd_join(pqb_pool *pool, pqbi_pool_request *request);
void pqbi_crowd_leave(pqb_pool *pool, const pqbi_pool_request *request);
/* The connection's send has ended, and took so long beyond a round trip. */
void pqbi_crowd_note_send(const pqbi_connection *connection, int64_t took_ns);
/* Whether batches on hot rows are to have transactions of their own, and take no turns. */
bool pqbi_passes_turns(const pqb_pool *pool);
/* Its send no longer keeps others of its crowd waiting. */
void pqbi_crowd_make_room(pqbi_connection *connection);

/* dispatch.c */
/* Ends the requests whose time is up, and gives free connections to the others. Call after any
 * change. */
void pqbi_dispatch(pqb_pool *pool, int64_t now);

/* A send has ended, and the next is to wait a little for the threads that it has woken. */
void pqbi_await_return(pqb_pool *pool, pqbi_crowd *crowd, int64_t now);

/* opening.c */
/* Has those in the queue open or ping connections, of which so many are wanted. */
void pqbi_assign_openings(pqb_pool *pool, int64_t wanted, int64_t now);
/* The driver leaves it to whoever comes next. */
void pqbi_opening_leave(pqbi_connection *connection);
/* Gives the driver a connection to open, if the pool has too few and one can be begun now. */
bool pqbi_open_for_minimum(pqb_pool *pool, pqbi_pool_request *driver, int64_t now);
/* When that will be so; 0 if time alone will not bring it about. */
int64_t pqbi_minimum_due_at(const pqb_pool *pool, int64_t now);

/* upkeep.c */
typedef enum { PQBI_RETIRE_UNUSED, PQBI_RETIRE_ALL } pqbi_retirees;
void pqbi_retire(pqb_pool *pool, pqbi_retirees which);
void pqbi_connection_begin_life(pqbi_connection *connection, int64_t now);
/* For an idle connection: whether it is to be closed, and whether it can be used with no ping. */
bool pqbi_connection_is_due(const pqbi_connection *connection, int64_t now);
bool pqbi_connection_is_fit(const pqbi_connection *connection, int64_t now);
/* Call when a connection falls out of use, or when all may have become due earlier. */
void pqbi_plan_upkeep(const pqbi_connection *connection);
void pqbi_plan_all_upkeep(pqb_pool *pool);
/* Closes those that are due, and meanwhile releases the lock. */
void pqbi_upkeep(pqb_pool *pool, int64_t now);

/* connection.c */
void pqbi_connection_init(pqbi_connection *connection, pqb_pool *pool);
void pqbi_connection_free(pqbi_connection *connection);
/* No lock. */
void pqbi_connection_disconnect(pqbi_connection *connection);
/* No lock. Sends a reset, which later batches wait for; or disconnects, if there can be none. */
void pqbi_connection_reset(pqbi_connection *connection, const pqbi_asides *reset);
/* As pqbi_connection_disconnect, for one that has been found dead. */
void pqbi_connection_lose(pqbi_connection *connection);

/* release.c */
/* For a reserved connection. False, and disconnected, if the server has closed it. May release the
 * lock.
 */
bool pqbi_connection_check(pqbi_connection *connection, int64_t now);
/* The driver of an open connection is done with it. It is then idle; or closed, if it was
 * disconnected.
 */
void pqbi_connection_release(pqbi_connection *connection, int64_t now);
/* The same, at the end of its setup, and of a ping. */
void pqbi_connection_opened(pqbi_connection *connection, int64_t now);
void pqbi_connection_pinged(pqbi_connection *connection, int64_t now);

/* ping.c */
typedef enum { PQBI_GOES_ON, PQBI_IS_OPEN, PQBI_HAS_FAILED } pqbi_opening_state;
int64_t pqbi_ping_patience_ns(const pqbi_connection *connection, int64_t now);
/* No lock. The first step sends it. */
pqbi_opening_state pqbi_ping_advance(pqbi_connection *connection, int timeout_ms,
                                     int64_t patience_ns);

/* connect.c and send.c. Each takes a step for the connection's driver, and meanwhile releases the
 * lock. A timeout_ms of -1 lets it sleep until there is something to do. */
void pqbi_open_advance(pqbi_connection *connection, int timeout_ms);
/* Returns the time at its end. */
int64_t pqbi_send_advance(pqbi_connection *connection, bool may_sleep, int64_t now);
/* For the driver: how long the connection can do without a step; -1 for as long as its socket is
 * quiet.
 */
int pqbi_open_timeout_ms(const pqbi_connection *connection);
int pqbi_send_timeout_ms(const pqbi_connection *connection);
short pqbi_open_events(const pqbi_connection *connection);

/* guards.c */
/* For each new request. */
void pqbi_note_arrival(pqb_pool *pool, int64_t now);
/* These two are for a harmless batch. The second has the send guard those forms that need it. */
bool pqbi_needs_guard(const pqb_pool *pool, const pqbi_pool_request *request, int64_t now);
void pqbi_rely_on_forms(pqbi_connection *connection, const pqbi_send_member *member, int64_t now);
/* No lock. */
void pqbi_add_guards(pqbi_connection *connection);
/* Once the prelude has been answered, or never will be. */
void pqbi_read_guards(pqbi_connection *connection);

/* gather.c */
/* Fills a reserved connection's send, with its first request and all that may go with that. */
void pqbi_gather(pqbi_connection *connection, int64_t now);

/* trial.c */
/* For a batch that has finished. */
void pqbi_note_risk(const pqb_pool *pool, const pqbi_send_member *member);
/* Makes a gathered send's shared transaction a trial, if that is likely to pay. */
void pqbi_consider_trial(pqbi_connection *connection);

/* callers.c */
/* Works and sleeps on the request's thread, until it is done or, for a borrower, has a connection.
 */
void pqbi_request_await(pqb_pool *pool, pqbi_pool_request *request);
/* No lock. Anything but PQB_OK is a refusal, for the caller to return. */
int pqbi_pool_check_arguments(pqb_pool *pool, pqb_batch *batch);
/* No lock. Gives a finished batch back to its caller. */
void pqbi_hand_back(const pqb_pool *pool, pqb_batch *batch);

/* loop.c */
void pqbi_loop_turn(pqb_pool *pool);

/* ---- With no lock ---- */

/* pool.c */
/* Once it has been freed, and has no borrower left. */
void pqbi_pool_destroy(pqb_pool *pool);

/* settings.c */
void pqbi_pool_set_defaults(pqb_pool *pool);

/* screen.c */
/* Fills in what the batch may share. If it is refused, finishes it and returns the code. */
int pqbi_screen(pqb_pool *pool, pqb_batch *batch, pqbi_pool_request *model);

/* prelude.c */
/* The step lasts until the prelude is cleared. */
const pqbi_prelude_step *pqbi_add_to_prelude(pqbi_connection *connection, pqbi_request request,
                                             pqbi_step_kind kind);
/* Has the rest of the prelude run under the send's role. Returns NULL if that has none. */
const pqbi_prelude_step *pqbi_add_role_to_prelude(pqbi_connection *connection);
void pqbi_clear_prelude(pqbi_connection *connection);
/* Queues a batch of the send. asides may be NULL. */
void pqbi_queue_in_send(pqbi_connection *connection, pqb_batch *batch, const pqbi_asides *asides);

/* asking.c */
void pqbi_start_asking(pqbi_connection *connection);
/* True once the send has what it found. */
bool pqbi_advance_asking(pqbi_connection *connection);

/* launch.c */
/* Seals the send's batches, and starts to send them. */
void pqbi_launch(pqbi_connection *connection);
/* The connection's trace hook, if the pool has one. Its data is the connection. */
void pqbi_forward_trace(void *data, pqb_trace_event event, const pqb_batch *batch, size_t i,
                        int64_t time_ns);

/* outcome.c */
/* Decides, for each batch of the send that has its answer, whether it is finished or goes again. */
void pqbi_decide_outcomes(pqbi_connection *connection);

/* shared.c */
/* Adds copies of a plain batch's statements. */
void pqbi_copy_statements(pqb_batch *to, const pqb_batch *from);
/* Puts the send's members in order, and fills the connection's own batch for those that share. */
void pqbi_fill_shared(pqbi_connection *connection);
/* The place of a member's statement there; SIZE_MAX if it has none. */
size_t pqbi_place_of(const pqbi_send_member *member, size_t i);
/* Finishes its batch with the answers to its copies, once that has been committed. */
void pqbi_take_answers(const pqbi_send_member *member, pqb_batch *shared);

#endif
