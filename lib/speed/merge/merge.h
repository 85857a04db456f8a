/*
 * Candidates for merging: whether a run of like statements may go as one, what to send for it, and
 * how to split its result again. No I/O: the planner sends the requests and brings the answers.
 *
 * Nothing here needs to get an error right. If a question or a merged statement fails, the
 * pipeline undoes the work and sends the statements unmerged. But a merged statement that
 * succeeds may already be committed when its answer comes, so every check belongs on the server.
 */
#ifndef PQBI_MERGE_MERGE_H
#define PQBI_MERGE_MERGE_H

#include "base/util/penalty.h"
#include "batch/statement.h"
#include "catalog/store.h"
#include "speed/merge/limits.h"
#include "speed/merge/workspace.h"

/* What a session knows of a form for merging it. speed/records.h finds it. */
typedef struct pqbi_candidate pqbi_candidate;

/* What one session's candidates share. */
typedef struct pqbi_merger {
    pqbi_store *store; /* made on first use, unless it is shared */
    bool shares_store;
    pqbi_workspace workspace;
    pqbi_penalty learning; /* for questions and planning; the planner forgives it for each batch */
    /*
     * The statement_timeout that the server told of last, in microseconds; 0 for none. Chunks ask
     * for it now and then, and the next one does if it may have changed.
     */
    int64_t timeout;
    bool knows_timeout;
} pqbi_merger;

/* For a plain statement's form. It has one holder; NULL if memory ran out. */
pqbi_candidate *pqbi_candidate_new(const pqbi_form *form, pqbi_dialect dialect);
void pqbi_candidate_hold(pqbi_candidate *candidate);
void pqbi_candidate_release(pqbi_candidate *candidate);

/*
 * Names may now mean something else. If a guard can see the change, what the server told must be
 * proved before it is used. If not, that is dropped, with the failures.
 */
void pqbi_candidate_doubt(pqbi_candidate *candidate, bool is_guarded);

/* A run of like statements, or the rest of one, and the terms on which it could merge. */
typedef struct pqbi_offer {
    size_t length;       /* in rows of VALUES, where a statement has several */
    size_t least;        /* PQB_OPT_MERGE_LEAST */
    size_t chunk_limit;  /* PQB_OPT_MERGE_CHUNK */
    int64_t allowance;   /* PQB_OPT_MERGE_ALLOWANCE_MS, in microseconds */
    bool may_draw;       /* PQB_OPT_MERGE_SEQUENCES */
    bool can_be_undone;  /* as it must be, if a question or a chunk fails */
    bool is_independent; /* unmerged, each statement may commit */
    bool recurs;         /* so often that its chunks will soon have the quick guard */
} pqbi_offer;

/* True if no statement could merge in such a run, so that it needs no candidate. */
bool pqbi_is_too_short(pqbi_offer offer);

typedef enum {
    PQBI_MERGE_NOT,
    PQBI_MERGE_ASK, /* put the questions; if no singles follow them, wait for the answers */
    PQBI_MERGE_CHUNK
} pqbi_merge_choice;

typedef struct pqbi_verdict {
    pqbi_merge_choice choice;
    size_t singles; /* statements to send unmerged, before the next verdict on the run */
    bool is_sample; /* the server is to time those */
    size_t longest; /* for a chunk: the most statements */
    pqbi_merge_reason why;
} pqbi_verdict;

/* What to do next with a run. It is taken to be done. */
pqbi_verdict pqbi_merger_verdict(pqbi_merger *merger, pqbi_candidate *candidate, pqbi_offer offer);

/* A chunk of count statements was sent. planned: some request of it was not yet prepared. */
void pqbi_merger_sent(pqbi_merger *merger, pqbi_candidate *candidate, size_t count, bool planned);

/*
 * Starts a series of questions, and returns the number of its first. Answers that are still due to
 * earlier ones will be ignored. A series may be dropped at any point.
 */
unsigned pqbi_candidate_first_question(pqbi_merger *merger, pqbi_candidate *candidate);

/*
 * Question n; false when there are no more. If *describe is set, the SQL is parsed and described,
 * not executed. The request lasts until the next call on the candidate.
 */
bool pqbi_candidate_question(pqbi_candidate *candidate, unsigned n, pqbi_request *request,
                             bool *describe);

/* The successful answer to question n. The caller keeps it. */
void pqbi_candidate_answer(pqbi_candidate *candidate, unsigned n, const PGresult *answer);

/* The leading statements of a run, merged. Its requests last until the merger's next build. */
typedef struct pqbi_chunk {
    size_t count;          /* statements covered, at least 1 */
    pqbi_merge_reason why; /* if there are no requests: why those statements go unmerged */
    bool may_catch_errors; /* it runs code that could hide a lock timeout */
    unsigned request_count;
    /* Sent in order, in one transaction, through the statement cache. The same SQL may recur. */
    const pqbi_chunk_request *requests;
} pqbi_chunk;

typedef struct pqbi_chunk_terms {
    bool discards_rows;    /* nobody will read them */
    bool has_several_rows; /* some statement may, in its VALUES */
    int result_format;
    pqbi_dialect dialect; /* in which the statements were read */
    size_t batch_length;
    bool gives_way; /* a limit on waits is in force already */
} pqbi_chunk_terms;

/*
 * Builds a chunk from the first statements of a run, which has the candidate's form. If the run's
 * forms differ in their types, and those would show, the reason is PQBI_WHY_ALONE.
 */
void pqbi_merger_build(pqbi_merger *merger, pqbi_candidate *candidate, const pqbi_run *run,
                       pqbi_chunk_terms terms, pqbi_chunk *chunk);

/* For rows that are to be dropped: takes each part of the result before its end, and frees it. */
int pqbi_count_discarded(pqbi_chunk_role role, PGresult *part, const pqbi_run *chunk);

/*
 * Splits the successful result of a chunk's request n, counted from 0; call it for each request
 * in turn. Together the calls set affected on the chunk's statements, and, if they return
 * rows, rows.shared, first_row and PQBI_ROWS_SHARED. None of that holds until the last request has
 * succeeded. Takes over the result. Returns PQB_OK, PQB_E_MEMORY, or PQB_E_CONNECTION for a result
 * that makes no sense.
 */
int pqbi_candidate_split_result(pqbi_candidate *candidate, pqbi_chunk_role role, unsigned n,
                                PGresult *result, pqb_batch *batch, const pqbi_run *chunk);

/* The clock before a sample, with a count of 0; or after one of so many statements. */
void pqbi_candidate_timed(pqbi_candidate *candidate, size_t count, int64_t now);

/* For one that has a footprint: the SQL of its guard, which each of its chunks brings. */
const char *pqbi_candidate_guard(const pqbi_candidate *candidate);

/*
 * A question or a chunk of this candidate raised error, which undid so many statements. The
 * candidate may ask again, or pause. With independent statements, bad rows are expected, and the
 * planner narrows the chunks itself. Returns false if the request that failed must stay prepared:
 * it can pass only once it is older than the transaction.
 */
bool pqbi_candidate_failed(pqbi_candidate *candidate, const PGresult *error, bool independent,
                           size_t undone);

/* In the place of that, if the error was this statement timeout. */
void pqbi_candidate_timed_out(pqbi_candidate *candidate, int64_t timeout, size_t undone);

#endif
