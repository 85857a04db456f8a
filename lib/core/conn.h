/* The connection handle. */
#ifndef PQBI_CORE_CONN_H
#define PQBI_CORE_CONN_H

#include "core/layer.h"
#include "core/plan/plan.h"

typedef struct pqbi_flight pqbi_flight;

typedef struct pqbi_reply {
    /* For the caller's statements, count is the number of replies: neighbours share an entry. */
    pqbi_purpose purpose;
    pqbi_flight *flight;
    bool voided; /* the server skips it, and its batch will start afresh */
} pqbi_reply;

/* The replies that the server owes, in the order that it will give them. All zeroes is none. */
typedef struct pqbi_replies {
    pqbi_reply *items;
    size_t capacity;
    size_t first;
    size_t count;
    size_t awaited;  /* of them, up to the end of the round trip that was counted last */
    bool rows_split; /* libpq has been told to give the first one's rows in parts */
} pqbi_replies;

/* What the server does with the rest of the segment. */
typedef enum {
    PQBI_SEGMENT_RUNNING,
    PQBI_SEGMENT_SKIPPING,      /* after an error, until the next Sync */
    PQBI_SEGMENT_COMMIT_REFUSED /* the same after a commit's error, which mostly ends the block */
} pqbi_segment_state;

/* As the replies have shown it: see pipeline/ledger.c. */
typedef struct pqbi_server_state {
    pqbi_transaction transaction; /* never PQBI_TX_UNSURE */
    pqbi_segment_state segment;
    bool last_commit_refused; /* by an error, and no block has been begun since */
} pqbi_server_state;

/* A COPY runs outside the pipeline. Its reply is the only one that is due meanwhile. */
typedef enum {
    PQBI_COPY_NONE,
    PQBI_COPY_AWAITING, /* a result from libpq */
    PQBI_COPY_SENDING,
    PQBI_COPY_RECEIVING
} pqbi_copy_state;

typedef struct pqbi_copy {
    pqbi_copy_state state;
    size_t sent;
    PGresult *result; /* kept until the server is ready again */
} pqbi_copy;

#define PQBI_READ_ONLY_ERROR "25006"

enum { PQBI_LOSS_MESSAGE_SIZE = 256, PQBI_COUNTER_END = PQB_COUNT_SEND_BUFFER_SET + 1 };

struct pqb_conn {
    pqbi_session *session; /* the PGconn's; NULL after PQfinish, and in a PGconn's second handle */
    int64_t process;       /* a child of fork shares the socket, and must leave it alone */
    pqbi_holder holder;
    pqbi_conn_state state; /* only is_second and the counts are kept up */

    pqbi_link link;
    pqbi_planner planner;
    pqbi_conn_settings settings;
    int64_t counter[PQBI_COUNTER_END];
    pqbi_replies replies;
    pqbi_server_state server;
    pqbi_copy copy;

    /* See pipeline/turn.c. Times are pqbi_now_ns's, or 0 for none. */
    pqbi_wake wake;   /* raised by pqb_cancel */
    uint64_t cancels; /* times that this has been taken up */
    int64_t next_deadline;
    int64_t silent_since; /* when a flight that was interrupted last heard from the server */

    pqbi_list flights; /* in seal order */
    size_t flight_count;
    pqbi_flight *sending; /* the first whose plan is not done */
    pqbi_flight *spare;
    pqbi_list finished;    /* batches, in seal order */
    uint64_t sequence;     /* of the batch that was sealed or refused last */
    uint64_t last_success; /* that of the last one that a chained batch may follow */
    pqbi_tx forecast;      /* the transaction's state after the flights that have started */

    const pqbi_asides *usual_asides; /* of batches whose terms have none; or NULL */

    bool busy;     /* inside the core, perhaps in a callback */
    bool more;     /* there is work that no socket event will announce */
    bool readable; /* the socket was, and has not been read since */
    bool has_sent; /* since there was last nothing to send */
    bool send_buffer_checked;

    const char *loss; /* why it takes no more batches, or NULL */
    char loss_message[PQBI_LOSS_MESSAGE_SIZE];

    pqb_notify_fn notify;
    void *notify_data;
    bool may_hold_notifications; /* libpq may have read some outside a turn, and cannot peek */
};

#endif
