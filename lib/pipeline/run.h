/* One batch in flight, and the calls that the files of this folder make on each other. */
#ifndef PQBI_PIPELINE_RUN_H
#define PQBI_PIPELINE_RUN_H

#include "pipeline/pipeline.h"

/* Why a failure may not be the statement's own. */
typedef enum {
    PQBI_SUSPECT_NOTHING,
    PQBI_SUSPECT_MERGING,
    PQBI_SUSPECT_STALE,
    PQBI_SUSPECT_TYPES /* a value was refused, perhaps for a type that its column no longer has */
} pqbi_suspicion;

struct pqbi_run {
    pqbi_list order;
    pqbi_run *next_spare;
    pqbi_pipeline *pipeline;
    pqb_batch *batch;
    pqbi_plan plan;
    pqbi_ledger ledger;
    size_t savepoint_capacity;
    int64_t deadline;

    bool started;
    bool planned; /* its plan is done; a second attempt or a clean-up may still follow */
    bool sent_traced;
    bool follows_success;
    bool abandoned;
    bool rolls_back; /* whatever is open; it has no statements */
    bool restarts;   /* the server is refusing all of it, because the probe failed */
    bool probe_failed;

    int stop; /* the code that it ends with if this cuts it short, or PQB_OK */
    bool cut_short;
    bool rows_lost; /* for lack of memory */

    bool failed;
    bool stray_is_commit;
    PGresult *stray_error; /* one that belongs to no statement */

    pqbi_suspicion suspicion;
    bool types_doubted;
    bool types_compared;
    size_t suspect; /* the first statement under suspicion */
    size_t suspect_count;
    size_t succeeded_end; /* 1 + the last statement that succeeded */
    size_t retried_end;   /* 1 + the last independent statement that was sent again as stale */
    PGresult *old_types;
    size_t merged; /* statements */

    unsigned rollbacks;
    bool rolled_back_open; /* PQB_AUTO_ROLLBACK undid a transaction that had not failed */

    pqb_batch husk; /* holds the batch's contents once its owner has let go */
};

static inline pqbi_run *pqbi_run_at(const pqbi_pipeline *pipeline, pqbi_list *link)
{
    return link != &pipeline->runs ? PQBI_OWNER(link, pqbi_run, order) : NULL;
}

static inline pqbi_run *pqbi_first_run(const pqbi_pipeline *pipeline)
{
    return pqbi_run_at(pipeline, pipeline->runs.next);
}

static inline pqbi_run *pqbi_next_run(const pqbi_run *run)
{
    return pqbi_run_at(run->pipeline, run->order.next);
}

static inline pqbi_run *pqbi_previous_run(const pqbi_run *run)
{
    return pqbi_run_at(run->pipeline, run->order.previous);
}

static inline bool pqbi_run_is_independent(const pqbi_run *run)
{
    return (run->batch->flags & PQB_INDEPENDENT) != 0;
}

static inline bool pqbi_run_is_answered(const pqbi_run *run)
{
    return run->planned && run->plan.unanswered == 0;
}

static inline bool pqbi_run_is_interrupted(const pqbi_run *run)
{
    return run->stop == PQB_E_CANCELLED || run->stop == PQB_E_DEADLINE;
}

static inline void pqbi_run_resume(pqbi_run *run)
{
    run->planned = false;
    run->pipeline->sending = run;
}

#define PQBI_MODE_IN_TRANSACTION                                                                   \
    "an isolation level or PQB_READ_ONLY cannot be set inside an open transaction"

/* queue.c */
/* Queues a run of the batch, or of an empty one if that is NULL. NULL if memory ran out. */
pqbi_run *pqbi_run_new(pqbi_pipeline *pipeline, pqb_batch *batch);
void pqbi_run_stop(pqbi_run *run, int code);
/* Its batch has its status. Hands the batch back, and frees the run. */
void pqbi_run_retire(pqbi_run *run);
void pqbi_trace(const pqbi_run *run, pqb_trace_event event, size_t i);

/* sender.c */
void pqbi_send_step(void *data, const pqbi_step *step);
void pqbi_feed(pqbi_pipeline *pipeline);

/* receiver.c */
/* Takes every result that libpq has. True if there was one, or a batch ended. */
bool pqbi_collect(pqbi_pipeline *pipeline);
/* True if the server raised it and goes on; if not, the connection has been given up. */
bool pqbi_check_error(pqbi_pipeline *pipeline, PGresult *error);
/* Takes over the final result for the first reply, and pops that. */
void pqbi_take_reply(pqbi_pipeline *pipeline, PGresult *result);

/* answer.c: each takes over the result. */
void pqbi_answer_rows(pqbi_run *run, size_t i, PGresult *part);
void pqbi_answer_success(pqbi_run *run, const pqbi_purpose *purpose, PGresult *result);
void pqbi_answer_error(pqbi_run *run, const pqbi_purpose *purpose, PGresult *error);

/* suspicion.c */
/* Repairs the statement cache if the error speaks against it, and notes what else it may mean. */
void pqbi_suspect(pqbi_run *run, const pqbi_purpose *purpose, const PGresult *error);
/* In its place, for a cancel that is not the library's. blamed: the purpose's statement fails. */
void pqbi_obey_cancel(pqbi_run *run, const pqbi_purpose *purpose, bool blamed);
void pqbi_compare_types(pqbi_run *run, const pqbi_purpose *purpose, PGresult *description);

/* restart.c */
/* After an error in an open-ended run, the server skips the runs behind it. */
void pqbi_void_followers(pqbi_run *run);
void pqbi_answer_probe(pqbi_run *run, const pqbi_purpose *purpose, const PGresult *result);
/* For a run that restarts, once the probe's block has been rolled back. */
void pqbi_restart(pqbi_run *run);

/* recovery.c */
/* For PQBI_PLAN_REVIEW. */
void pqbi_review(pqbi_run *run);
/* For the first run, once it is answered: sends what must follow, or else finishes it. */
void pqbi_conclude(pqbi_run *run);

/* report.c */
/* Gives the batch its outcome, status and message, and retires the run. */
void pqbi_run_finish(pqbi_run *run);
/* The same after a loss. fatal is the server's last word, or NULL. */
void pqbi_run_finish_lost(pqbi_run *run, int code, const PGresult *fatal);

/* loss.c */
/* Gives the connection up after a libpq call has failed. */
void pqbi_lose_link(pqbi_pipeline *pipeline);
/* Gives it up over a result that is fatal or makes no sense, or NULL; and frees that. */
void pqbi_lose_over(pqbi_pipeline *pipeline, PGresult *result);

/* interrupt.c */
void pqbi_interrupts_check(pqbi_pipeline *pipeline);
void pqbi_interrupts_note_reply(pqbi_interrupts *interrupts);
void pqbi_interrupts_add_deadline(pqbi_interrupts *interrupts, int64_t deadline);
/* True if no cancel request can still take effect. Drops one that has not gone yet. */
bool pqbi_interrupts_are_quiet(pqbi_interrupts *interrupts);
void pqbi_interrupts_reset(pqbi_interrupts *interrupts);
int pqbi_interrupts_timeout_ms(const pqbi_pipeline *pipeline);

/* copy.c */
bool pqbi_copy_begin(pqbi_pipeline *pipeline, const char *sql);
void pqbi_copy_send(pqbi_pipeline *pipeline);
/* True if it made progress. */
bool pqbi_copy_receive(pqbi_pipeline *pipeline);
void pqbi_copy_reset(pqbi_copy *copy);

#endif
