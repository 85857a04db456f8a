/*
 * A round is a random schema and some episodes on it, all decided by one seed. An episode is a
 * few jobs that start and end outside a transaction. Each job runs through the library on one
 * database, the subject, and a statement at a time through plain libpq on its twin.
 */
#ifndef DIFFERENTIAL_ROUND_H
#define DIFFERENTIAL_ROUND_H

#include "dice.h"

/* ---- What is run ---- */

enum { MAX_VALUES = 32, MAX_JOBS = 16 };
/* With default options, a new connection merges a run of this length. */
enum { LONG_RUN = 620 };
enum { MODES = PQB_READ_ONLY | PQB_READ_COMMITTED | PQB_REPEATABLE_READ | PQB_SERIALIZABLE };

typedef enum {
    ROLE_WORK,
    ROLE_COPY_IN,
    ROLE_COPY_OUT,
    /* Transaction control, from here on. */
    ROLE_BEGIN,
    ROLE_COMMIT,
    ROLE_ROLLBACK,
    ROLE_SAVEPOINT,
    ROLE_RELEASE,
    ROLE_ROLLBACK_TO
} statement_role;

typedef struct {
    const char *sql;
    statement_role role;
    const char *writes; /* its table, where the generator tells */
    int savepoint;      /* the number in its name */
    int count;
    Oid types[MAX_VALUES];
    const char *values[MAX_VALUES];
    int lengths[MAX_VALUES];
    int formats[MAX_VALUES];
    bool refers[MAX_VALUES]; /* the value is the one cell that the statement before returns */
    int result_format;
    const char *copy_data;
    bool by_callback; /* rows or COPY data */
    bool lent;        /* added with pqb_add_values, as it must be if it refers */
    bool expects;
    int64_t least, most;
} statement;

/* If value n is spelt as a timestamp, UUID, decimal or array: makes it, and names its tally. */
const char *make_everyday_value(const statement *one, int n, pqb_value *value);
/* That name for the first such value, if a batch with these flags can be given it; or NULL. */
const char *everyday_kind(const statement *one, unsigned flags);

typedef enum {
    JOB_BATCH,
    JOB_STREAM,
    JOB_DIRECT, /* one statement on the PGconn itself */
    JOB_FOREIGN /* one statement on another connection */
} job_kind;

typedef struct {
    job_kind kind;
    unsigned flags;
    statement *statements;
    size_t count;
    size_t cut_at;   /* the size of a stream's batches */
    bool overlaps;   /* the next batch is sealed before this one is waited for */
    bool event_loop; /* waited for with pqb_process */
} job;

/* What the other connection does meanwhile, in a transaction. */
typedef struct {
    const char *holds; /* before the first job; or NULL, for nothing at all */
    const char *then;  /* once a job waits for that; it ends the transaction */
} rival_script;

typedef struct {
    job jobs[MAX_JOBS];
    size_t count;
    rival_script rival;
} episode;

/* A direct or a foreign job. */
job lone_job(job_kind kind, const char *sql);

/* An episode of this job, by itself or between a BEGIN and a COMMIT of the caller's. */
episode episode_of(job work, bool in_transaction);

/* ---- What came of it ---- */

typedef struct {
    pqb_outcome outcome;
    int64_t affected;
    PGresult *result; /* its rows or its error, or NULL */
    const char *copied;
    const char *why_single; /* on the subject; "" if it was merged */
} answer;

typedef struct {
    answer *answers;
    int status;
    size_t error_index;
    const char *sqlstate;
    const char *message;
    pqb_outcome outcome;
    bool nothing_kept;
    uint64_t resume_at;
    PGTransactionStatusType transaction; /* afterwards, if no batch was then in flight */
} report;

/* One of the two databases. */
typedef struct {
    PGconn *pg;
    PGconn *other;
    pqb_conn *conn;  /* on the subject */
    int last_status; /* of the last batch, on the twin */
} side;

void run_on_subject(side *subject, const episode *work, report reports[]);
void run_on_twin(side *twin, const episode *work, report reports[]);

/* A report in which nothing has run yet. */
report report_new(const job *work);
void report_free(const job *work, report *done);

/* Runs one statement through plain libpq. False if it failed or missed its count. If it refers,
 * the answer before out is its source's. */
bool run_plainly(PGconn *pg, const statement *one, answer *out);

/* Runs a direct or a foreign job. */
void run_lone_statement(const side *on, const job *work, report *out);

/* test_query on the other connection, out of the reach of a round's own operators. */
const char *ask_catalog(const side *on, const char *sql);

/* Plays an episode's script. Finishing gives its tags and errors, or "" if no job waited. */
typedef struct rival rival;
rival *start_rival(const side *on, const episode *work);
const char *finish_rival(rival *r);

/* ---- Comparing ---- */

enum { MAX_EPISODES = 64, SERIALS_PER_EPISODE = 1000000 };

/*
 * Sequences restart at a new million for each episode. A second attempt leaves gaps, as the manual
 * says, so the serial values of an episode that had one are compared only by their order.
 */
typedef struct {
    bool gaps[MAX_EPISODES];
} serial_history;

/* Each returns the first difference in words, or NULL. */
const char *differ(const char *what, const char *subject, const char *twin);
const char *compare_rows(const PGresult *subject, const PGresult *twin, bool ordered,
                         const serial_history *serials);
const char *compare_reports(const job *work, const report *subject, const report *twin,
                            const serial_history *serials);

/*
 * The first statement whose errors differ, if those before it have the same counts and rows.
 * Otherwise the job's count.
 */
size_t first_differing_error(const job *work, const report *subject, const report *twin,
                             const serial_history *serials);

void print_job(const job *work, const report *subject, const report *twin);

#endif
