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

#include "batch/order.h"
#include "merge/reason.h"
#include "util/request.h"

/* One connection's candidates, bounded in number, and the space in which requests are built. */
typedef struct pqbi_merger pqbi_merger;
typedef struct pqbi_candidate pqbi_candidate;

pqbi_merger *pqbi_merger_new(void);
void pqbi_merger_free(pqbi_merger *merger);

/* Drops what the server told us, since names may now mean something else. */
void pqbi_merger_forget(pqbi_merger *merger);

/*
 * The candidate for a plain statement's form, or NULL if memory ran out. It lasts until the next
 * call on the merger, or for as long as it is held.
 */
pqbi_candidate *pqbi_merger_candidate(pqbi_merger *merger, const pqbi_form *form,
                                      pqbi_dialect dialect);
void pqbi_candidate_hold(pqbi_candidate *candidate);
void pqbi_candidate_release(pqbi_candidate *candidate);

typedef enum {
    PQBI_VERDICT_SINGLE, /* send this run unmerged; *why is set */
    PQBI_VERDICT_ASK,    /* put the candidate's questions, wait for the answers, and call again */
    PQBI_VERDICT_MERGE
} pqbi_verdict;

/* What to do with a run of this many statements (at least 2; it may be longer). */
pqbi_verdict pqbi_candidate_verdict(pqbi_candidate *candidate, size_t run_length,
                                    pqbi_merge_reason *why);

/*
 * Question n, counted from 0; false when there are no more. If *describe is set,
 * the SQL is parsed and described, not executed. The request lasts until the next call on the
 * candidate. The questions may be dropped at any point, and are then put again from 0.
 */
bool pqbi_candidate_question(pqbi_candidate *candidate, unsigned n, pqbi_request *request,
                             bool *describe);

/* The successful answer to question n. The caller keeps it. */
void pqbi_candidate_answer(pqbi_candidate *candidate, unsigned n, const PGresult *answer);

/* What one request of a chunk is for, and so what its result holds. */
typedef enum {
    PQBI_CHUNK_EARLY_GUARD,      /* the guard, sent before any work when it is likely to fail */
    PQBI_CHUNK_PLANNER_SETTINGS, /* changes the server planner's settings, or puts them back */
    PQBI_CHUNK_ONE_ROW_EACH,     /* a merged statement in which every original affects one row */
    PQBI_CHUNK_POSITIONED_ROWS,  /* one whose last column says which original each row is from */
    PQBI_CHUNK_GUARD             /* checks that the catalog is as the questions found it */
} pqbi_chunk_role;

typedef struct pqbi_chunk_request {
    pqbi_chunk_role role;
    pqbi_request request;
} pqbi_chunk_request;

/* The leading statements of a run, merged. Its requests last until the merger's next build. */
typedef struct pqbi_chunk {
    size_t count;          /* statements covered, at least 1 */
    pqbi_merge_reason why; /* if there are no requests: why those statements go unmerged */
    unsigned request_count;
    /* Sent in order, in one transaction, through the statement cache. The same SQL may recur. */
    const pqbi_chunk_request *requests;
} pqbi_chunk;

/*
 * Builds a chunk from the first statements of a run, which has the candidate's form. follows
 * is true if a chunk of this candidate was sent earlier in this transaction, with only plain
 * statements since: its locks are held, so checks of the catalog need not be repeated.
 */
void pqbi_merger_build(pqbi_merger *merger, pqbi_candidate *candidate, const pqbi_run *run,
                       bool follows, pqbi_chunk *chunk);

/*
 * Splits the successful result of a chunk's request n, counted from 0; call it for each request
 * in turn. Together the calls set affected on the chunk's statements, and, if they return
 * rows, rows.shared, first_row and PQBI_ROWS_SHARED. None of that holds until the last request has
 * succeeded. Takes over the result. Returns PQB_OK, PQB_E_MEMORY, or PQB_E_CONNECTION for a result
 * that makes no sense.
 */
int pqbi_candidate_split_result(pqbi_candidate *candidate, pqbi_chunk_role role, unsigned n,
                                PGresult *result, pqb_batch *batch, const pqbi_run *chunk);

/*
 * A question or a chunk of this candidate raised error. The candidate may ask again, or rest for a
 * while. With independent statements, bad rows are expected, and the planner narrows the chunks
 * itself. Returns false if the request that failed must stay prepared: it can pass only once it is
 * older than the transaction.
 */
bool pqbi_candidate_failed(pqbi_candidate *candidate, const PGresult *error, bool independent);

#endif
