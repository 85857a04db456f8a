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
#include "catalog/inquiry.h"
#include "speed/merge/workspace.h"

/* The default of PQB_OPT_MERGE_ALLOWANCE_MS. */
enum { PQBI_USUAL_ALLOWANCE_MS = 40 };

/* See timing.c. All zeroes is a statement that has not been timed. */
typedef struct pqbi_timing {
    int64_t allowance;    /* the option, at the last verdict; the thresholds are parts of it */
    double unmerged;      /* the time of one statement; 0 before the first sample */
    size_t sample_gap;    /* merged statements between the last sample and the next */
    size_t until_sample;  /* of those */
    int64_t started;      /* the sample or chunk that is being answered */
    unsigned losses;      /* chunks in a row that were clearly slower */
    pqbi_penalty penalty; /* its unit is this statement, however slow that is */
} pqbi_timing;

static inline bool pqbi_has_sample(const pqbi_timing *timing)
{
    return timing->unmerged > 0;
}

typedef enum {
    PQBI_CANDIDATE_HOPELESS, /* its text alone forbids merging */
    PQBI_CANDIDATE_UNASKED,
    PQBI_CANDIDATE_REFUSED,
    PQBI_CANDIDATE_READY
} pqbi_candidate_state;

/* What a session knows of a form for merging it. speed/records.h finds it. */
typedef struct pqbi_candidate {
    unsigned holders;
    pqbi_inquiry inquiry;

    pqbi_candidate_state state;
    pqbi_merge_reason why; /* if it is hopeless or refused */
    pqbi_recipe recipe;

    bool is_forced;  /* by PQB_OPT_MERGE_LEAST, at its last verdict */
    bool is_doubted; /* by pqbi_candidate_doubt, since its last verdict */

    pqbi_timing timing;
    uint64_t unmerged;     /* statements sent that way */
    bool awaits_sample;    /* its first has been sent */
    unsigned chunks;       /* that could have been timed */
    unsigned bad_rows;     /* failures of independent chunks since the last success */
    pqbi_penalty asking;   /* for its questions; clear its pause to have the next series follow */
    pqbi_penalty planning; /* for chunks that were not prepared, and too short to repay that */
    pqbi_penalty failing;  /* for errors */
} pqbi_candidate;

/* For one that is ready. A plain INSERT has no plan that could be a bad one. */
static inline bool pqbi_is_timed(const pqbi_candidate *candidate)
{
    return !candidate->is_forced && (pqbi_shape_does(&candidate->inquiry.shape, PQBI_SEARCHES) ||
                                     pqbi_reads_more(&candidate->inquiry.facts));
}

/* True if no value could earn it a better plan: on one table, it inserts, or names a unique key. */
static inline bool pqbi_has_one_plan(const pqbi_facts *facts)
{
    return !pqbi_reads_more(facts) && (!pqbi_shape_does(facts->shape, PQBI_SEARCHES) ||
                                       pqbi_hold_unique_key(facts, PQBI_MATCHED_PLAINLY));
}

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
void pqbi_candidate_release(pqbi_candidate *candidate);

/*
 * Names may now mean something else. If a guard can see the change, what the server told must be
 * proved before it is used. If not, that is dropped, with the failures.
 */
void pqbi_candidate_doubt(pqbi_candidate *candidate, bool is_guarded);

void pqbi_candidate_ask_again(pqbi_candidate *candidate);

/* Acts on a doubt, or a change of PQB_OPT_MERGE_LEAST. repays: the run pays for questions. */
void pqbi_candidate_refresh(pqbi_candidate *candidate, bool forced, bool repays);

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

/* For one that is unasked. These two are as pqbi_inquiry_start and pqbi_inquiry_answer. */
unsigned pqbi_candidate_first_question(pqbi_merger *merger, pqbi_candidate *candidate);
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

/* Counts and frees a part of a result whose rows are dropped. False if one fits no statement. */
bool pqbi_count_discarded(pqbi_chunk_role role, PGresult *part, const pqbi_run *chunk);

/*
 * Splits the successful result of a chunk's request; call it for each request
 * in turn. Together the calls set affected on the chunk's statements, and, if they return
 * rows, rows.shared, first_row and PQBI_ROWS_SHARED. None of that holds until the last request has
 * succeeded. Takes over the result. Returns PQB_OK, PQB_E_MEMORY, or PQB_E_CONNECTION for a result
 * that makes no sense.
 */
int pqbi_candidate_split_result(pqbi_candidate *candidate, pqbi_chunk_role role, PGresult *result,
                                pqb_batch *batch, const pqbi_run *chunk);

/*
 * A question or a chunk of this candidate raised error, which undid so many statements. The
 * candidate may ask again, or pause. With independent statements, bad rows are expected, and the
 * planner narrows the chunks itself. Returns false if the request that failed must stay prepared:
 * it can pass only once it is older than the transaction.
 */
bool pqbi_candidate_failed(pqbi_candidate *candidate, const PGresult *error, bool independent,
                           size_t undone);

/* ---- timing.c ---- */

/* In the place of pqbi_candidate_failed, if the error was this statement timeout. */
void pqbi_candidate_timed_out(pqbi_candidate *candidate, int64_t timeout, size_t undone);

/* The clock before a sample, with a count of 0; or after one of so many statements. */
void pqbi_candidate_timed(pqbi_candidate *candidate, size_t count, int64_t now);

/* The clock after a chunk of so many statements, with its guard. */
void pqbi_end_chunk(pqbi_timing *timing, size_t count, bool recurs, int64_t now);

/* Whether statements should go unmerged now, to be timed. It is taken to be done. */
bool pqbi_take_sample(pqbi_timing *timing);

/* The most statements for one chunk, whose time must stay well below any usual timeout. */
size_t pqbi_longest_chunk(const pqbi_timing *timing);

/* ---- For a form whose statements are scattered, and so make no run that gets a verdict ---- */

/*
 * Whether or not it can merge; NULL if any fact is missing. It lasts until its next verdict or
 * answer, or the next change of meaning. forced is for PQB_OPT_MERGE_LEAST.
 */
const pqbi_footprint *pqbi_candidate_footprint(pqbi_candidate *candidate, bool forced);

/*
 * For a candidate whose facts are missing or of no use, though it stands in the way of share
 * statements. Whether to put its questions; the verdict is taken to be done.
 */
pqbi_verdict pqbi_merger_study(pqbi_merger *merger, pqbi_candidate *candidate, size_t share,
                               bool forced);

/* The shortest run that would merge, or SIZE_MAX. If count is less, so many count as sent. */
size_t pqbi_candidate_least_run(pqbi_candidate *candidate, size_t count, bool stays_prepared,
                                bool recurs);

#endif
