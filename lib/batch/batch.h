/* A batch in memory: its statements while it is built, and their answers once it has run. */
#ifndef PQBI_BATCH_BATCH_H
#define PQBI_BATCH_BATCH_H

#include "base/util/arena.h"
#include "base/util/buffer.h"
#include "base/util/list.h"
#include "batch/pattern.h"

enum {
    PQBI_ISOLATION_FLAGS = PQB_READ_COMMITTED | PQB_REPEATABLE_READ | PQB_SERIALIZABLE,
    PQBI_MODE_FLAGS = PQBI_ISOLATION_FLAGS | PQB_READ_ONLY,
    PQBI_BATCH_FLAGS = PQBI_MODE_FLAGS | PQB_INDEPENDENT | PQB_MERGE | PQB_CHAINED |
                       PQB_NO_PREPARE | PQB_BINARY_RESULTS | PQB_AUTO_ROLLBACK | PQB_SETTLE |
                       PQB_DISCARD_ROWS | PQB_REGROUP
};

/* What few statements have. Neighbours with the same extras and no ties share one. */
typedef struct pqbi_extra {
    int64_t least; /* -1: any row count will do */
    int64_t most;
    pqb_rows_fn take_rows;
    pqb_source_fn source;
    pqb_sink_fn sink;
    void *data;
    const char *copy_bytes;
    size_t copy_length;
    pqbi_ties ties;
} pqbi_extra;

/* Each distinct form once, with an open-addressed index of 1 + its position. */
typedef struct pqbi_forms {
    pqbi_form *items;
    size_t count;
    size_t capacity;
    uint32_t *buckets;
    size_t bucket_count;
    pqbi_dialect dialect; /* by which they were classified */
    pqbi_arena texts;     /* their SQL and types */
    /*
     * A batch is often filled with the same SQL again, which then needs no new scan. So the items
     * from count up to this are those of an earlier filling.
     */
    size_t kept;
    bool has_dead_texts; /* of kept forms that did not come again */
} pqbi_forms;

/* Neighbouring statements that have one fate, and a number of the caller's. */
typedef struct pqbi_group {
    size_t first; /* an index */
    size_t count;
    uint64_t number;
    size_t failed; /* once the batch has finished: that member, or PQB_NO_STATEMENT */
} pqbi_group;

typedef struct pqbi_groups {
    pqbi_group *items; /* those that have ended and are not empty, in order */
    size_t count;
    size_t capacity;
    bool is_open;
    pqbi_group open;
    bool *joins; /* for pqbi_order */
    size_t joins_capacity;
} pqbi_groups;

/* See written.c. */
typedef struct pqbi_patterns {
    pqbi_pattern pair[2]; /* of the statement that was read last, and room for the next */
    bool newer;           /* which of them is the former */
    bool is_unread;       /* that one was known from an earlier filling, so the pair is not its */
    uint32_t last;        /* 1 + that statement, or 0 */
    uint32_t first;       /* the first that was read with its pattern, with no other in between */
    pqbi_buffer sql;
} pqbi_patterns;

typedef enum { PQBI_BUILDING, PQBI_IN_FLIGHT, PQBI_FINISHED } pqbi_batch_state;

struct pqb_batch {
    /* What outlasts pqb_batch_clear. */
    unsigned flags;
    int deadline_ms;
    void *data;
    bool has_owner;      /* a layer above made it, and alone seals and collects it */
    bool is_handed_over; /* to a layer that may work on it on another thread, so no other member may
                            be read */
    bool is_lent;        /* to the function of a transaction, which can only run it there */
    bool recurs;         /* a layer above fills it over and over, from steady traffic */

    pqbi_statement *statements;
    size_t count;
    size_t capacity;
    pqbi_order order;
    size_t *own_indexes; /* see pqbi_batch_own_indexes */
    size_t own_index_capacity;
    pqbi_forms forms;
    pqbi_forms written; /* under PQB_MERGE */
    pqbi_patterns patterns;
    size_t row_count; /* of all statements */
    pqbi_extra *extras;
    size_t extra_count;
    size_t extra_capacity;
    size_t expectations; /* statements that have a row count to meet */
    /* What they gave or took cannot be had back, so the library never runs such a batch twice. */
    bool has_callbacks;
    size_t reference_count;
    pqbi_groups groups;
    pqbi_arena arena;
    Oid *types; /* of the statement being added */
    size_t type_capacity;
    pqb_value *params; /* those that pqb_add_params was given last */
    size_t param_capacity;
    size_t bytes; /* of SQL and values, lent ones too */
    /* 0, or 1 + the first statement with a value that is wrong in some client encodings. */
    size_t encoding_matters;
    int add_status;

    pqbi_batch_state state;
    bool in_callback;             /* a callback is looking at it, so it must not change */
    struct pqbi_flight *flight;   /* while in flight */
    pqbi_list finished;           /* its place on a connection's finished list */
    const pqbi_list *finished_on; /* that list */
    uint64_t sequence;

    int status;
    pqb_outcome outcome;
    bool partly_kept; /* a failed statement may have committed some of its work */
    bool has_answers;
    PGVerbosity verbosity; /* of the connection that it was last sealed on */
    size_t error_index;
    char sqlstate[6];
    pqbi_buffer message;
    pqbi_shared_rows *shared_rows;
    pqbi_arena run_memory; /* for those, for readings, and for values that were packed again */
    PGresult *pin;         /* see pin_newest_result */
    PGresult *xact_info;   /* see plan/xact_info.h */
};

/* batch.c */
/* Sets the status and starts the message. Returns code. */
int pqbi_batch_fail(pqb_batch *batch, int code, const char *text);

void pqbi_batch_init(pqb_batch *batch, unsigned flags);
void pqbi_batch_empty(pqb_batch *batch);
void pqbi_batch_release(pqb_batch *batch);
/* Moves the statements and answers to another, and leaves the batch as if it had been cleared. */
void pqbi_batch_move(pqb_batch *batch, pqb_batch *to);
/*
 * The order's indexes, to be changed; at first those of the order of adding, which returns when the
 * batch is reopened. NULL if memory ran out.
 */
size_t *pqbi_batch_own_indexes(pqb_batch *batch);
/* Drops the answers of the statements from first up to end. */
void pqbi_batch_forget_answers(pqb_batch *batch, pqbi_position first, pqbi_position end);
/* Frees all shared rows. No statements but these may have any. */
void pqbi_batch_discard_shared_rows(pqb_batch *batch, pqbi_position first, size_t count);
/* Drops all answers and errors but a failed add's, and takes the batch off its finished list. */
void pqbi_batch_reopen(pqb_batch *batch);
/* Why a batch cannot have these flags, or NULL. */
const char *pqbi_flags_problem(unsigned flags);

/* PQB_OK, or why the batch takes no more. */
static inline int pqbi_batch_may_change(const pqb_batch *batch)
{
    if (batch == NULL)
        return PQB_E_MEMORY;
    if (batch->is_handed_over || batch->state == PQBI_IN_FLIGHT || batch->in_callback)
        return PQB_E_USAGE;
    return batch->add_status;
}

/* Fails the batch as a bad add does. */
static inline int pqbi_batch_refuse_change(pqb_batch *batch, int code, const char *why)
{
    return batch->add_status = pqbi_batch_fail(batch, code, why);
}

/* As pqbi_batch_may_change, and then drops the batch's results. */
static inline int pqbi_batch_begin_change(pqb_batch *batch)
{
    const int code = pqbi_batch_may_change(batch);
    if (code == PQB_OK && batch->state == PQBI_FINISHED)
        pqbi_batch_reopen(batch);
    return code;
}

static inline const pqbi_form *pqbi_form_of(const pqb_batch *batch, size_t i)
{
    return &batch->forms.items[batch->statements[i].form];
}

/* The form in which it was added, and in which it is sent by itself. */
static inline const pqbi_form *pqbi_written_of(const pqb_batch *batch, size_t i)
{
    const uint32_t written = batch->statements[i].written;
    return written != 0 ? &batch->written.items[written - 1] : pqbi_form_of(batch, i);
}

static inline const pqbi_extra *pqbi_extra_of(const pqb_batch *batch, size_t i)
{
    const uint32_t extra = batch->statements[i].extra;
    return extra != 0 ? &batch->extras[extra - 1] : NULL;
}

static inline pqbi_extra pqbi_extra_or_none(const pqb_batch *batch, size_t i)
{
    const uint32_t extra = batch->statements[i].extra;
    return extra != 0 ? batch->extras[extra - 1] : (pqbi_extra){.least = -1};
}

static inline pqbi_statement *pqbi_statement_at(const pqb_batch *batch, pqbi_position position)
{
    return &batch->statements[pqbi_index_at(&batch->order, position)];
}

static inline const pqbi_form *pqbi_form_at(const pqb_batch *batch, pqbi_position position)
{
    return pqbi_form_of(batch, pqbi_index_at(&batch->order, position));
}

static inline const pqbi_form *pqbi_written_at(const pqb_batch *batch, pqbi_position position)
{
    return pqbi_written_of(batch, pqbi_index_at(&batch->order, position));
}

static inline const pqbi_extra *pqbi_extra_at(const pqb_batch *batch, pqbi_position position)
{
    return batch->extra_count > 0 ? pqbi_extra_of(batch, pqbi_index_at(&batch->order, position))
                                  : NULL;
}

static inline pqbi_run pqbi_run_from(const pqb_batch *batch, pqbi_position first, size_t count)
{
    return (pqbi_run){batch->statements,  batch->order,        first, count,
                      batch->forms.items, batch->written.items};
}

static inline bool pqbi_is_independent(const pqb_batch *batch)
{
    return (batch->flags & PQB_INDEPENDENT) != 0;
}

/* Whether its statements would each commit, if none were merged. */
static inline bool pqbi_commits_each(const pqb_batch *batch)
{
    return (batch->flags & (PQB_INDEPENDENT | PQB_AUTOCOMMIT)) != 0;
}

static inline bool pqbi_is_copy(const pqbi_form *form)
{
    return form->what.kind == PQBI_SQL_COPY_IN || form->what.kind == PQBI_SQL_COPY_OUT;
}

/* forms.c */
uint64_t pqbi_form_hash(const char *sql, size_t sql_length, const Oid *types, size_t count);
bool pqbi_same_types(const pqbi_form *a, const pqbi_form *b); /* and result format */
/*
 * Finds or adds the form with wanted's SQL, types and result format. It looks at the likely one
 * first, if there is such. False if memory ran out.
 */
bool pqbi_forms_intern(pqbi_forms *forms, uint32_t likely, const pqbi_form *wanted, bool classifies,
                       uint32_t *index);
void pqbi_forms_empty(pqbi_forms *forms);
void pqbi_forms_free(pqbi_forms *forms);
bool pqbi_characters_can_end_in_ascii(int encoding);
bool pqbi_form_depends_on_dialect(const pqbi_form *form);
/* Classifies the forms as a connection with this dialect reads them. True if that may differ. */
bool pqbi_forms_classify(pqbi_forms *forms, pqbi_dialect dialect);
/* Why the form is not the wanted kind of COPY (PQBI_SQL_PLAIN: none), or NULL if it is. */
const char *pqbi_copy_problem(const pqbi_form *form, pqbi_sql_kind wanted, pqbi_dialect dialect);

/* written.c. Both return false if memory ran out. */
/* Gives statement i its form, from its text as written. */
bool pqbi_find_form(pqb_batch *batch, size_t i);
/* Reads the statements as a connection with this dialect does. A failure is as that of an add. */
bool pqbi_batch_read_as(pqb_batch *batch, pqbi_dialect dialect);

/* mixed.c */
/* True if the forms differ in nothing but their types. */
bool pqbi_differ_only_in_types(const pqbi_form *a, const pqbi_form *b);
/* Widens a list of types, at first zeroes, to hold a statement's values. False if none can. */
bool pqbi_widen_types(Oid *types, const pqbi_form *form, const pqbi_statement *statement);
/* Ends such a list, and gives it to a copy of one of the forms. */
void pqbi_end_wide_types(pqbi_form *wide, Oid *types);
/* The types of one of a statement's rows that can hold the values of all; or NULL if none can. */
const Oid *pqbi_types_of_row(pqb_batch *batch, size_t width, const pqbi_form *written,
                             const pqbi_statement *statement);
/*
 * Counts the leading statements of a run whose forms can be mixed, and makes *wide the form that
 * can hold them all. Its types last until the next call on the batch, or the next add.
 */
size_t pqbi_count_mixed(pqb_batch *batch, const pqbi_run *run, pqbi_form *wide);

/* group.c */
/* At the seal: tells an independent batch's order which statements share a fate. False if memory
 * ran out. */
bool pqbi_groups_join(pqb_batch *batch);
/* When the outcomes are final. */
void pqbi_groups_find_failures(pqb_batch *batch);
/* The group that holds statement i, or NULL. */
const pqbi_group *pqbi_group_of(const pqbi_groups *groups, size_t i);

/* reference.c */
/* The source of value n of statement i, or NULL if that is no reference. */
const pqbi_source *pqbi_reference_at(const pqb_batch *batch, size_t i, size_t n);
/* Each of these that returns a bool gives false if memory ran out. */
/* Notes the rows that statement i has now, after any that it had before. The caller's columns are
 * the first ones. */
bool pqbi_sources_read(pqb_batch *batch, size_t i, size_t columns);
/* The text is terminated. */
bool pqbi_source_set_text(pqb_batch *batch, pqbi_source *source, const char *text, size_t length);
/* Whether it can be passed on, as text or as NULL. */
bool pqbi_source_has_text(const pqb_batch *batch, const pqbi_source *source);
/* Judges statement i's references, by the replies so far. */
pqbi_bad_reference pqbi_find_bad_reference(const pqb_batch *batch, size_t i);
/* Gives statement i the values of those sources that have been read as text. */
bool pqbi_references_resolve(pqb_batch *batch, size_t i);
/* Appends why statement i, which has PQBI_BAD_REFERENCE, has failed. */
void pqbi_describe_bad_reference(const pqb_batch *batch, size_t i, pqbi_buffer *message);

/* outcome.c */
/* Gives every unknown statement this outcome, which is a known one. */
void pqbi_batch_settle(pqb_batch *batch, pqb_outcome outcome);
#define PQBI_QUERY_CANCELED "57014"
#define PQBI_LOCK_NOT_AVAILABLE "55P03"
bool pqbi_error_is(const PGresult *error, const char *sqlstate_or_class);
bool pqbi_error_quotes(const PGresult *error, const char *text);
bool pqbi_was_cancelled(const pqb_batch *batch, size_t i);
/* As pqbi_batch_fail, for statement i, which may not have been added. */
int pqbi_batch_refuse_statement(pqb_batch *batch, int code, size_t i, const char *sql,
                                const char *why);
/* Appends "statement 2 (SELECT ...)" to the message. */
void pqbi_batch_name_statement(pqb_batch *batch, size_t i, const char *sql);
/* The server's message in one line; or only its SQLSTATE, if that is all that is wanted. */
const char *pqbi_error_summary(const PGresult *error, PGVerbosity verbosity);
/* Appends as much of the error as the batch's verbosity asks for, and takes its SQLSTATE if there
 * is none yet. */
void pqbi_batch_quote_server(pqb_batch *batch, const PGresult *error);

/* result.c */
/* A value of a result. If there is none, it has no bytes and no type. */
typedef struct pqbi_cell {
    const char *bytes;
    size_t length;
    Oid type;
    bool binary;
    /* What a getter returns that cannot take it: PQB_E_TYPE, or why there is none. */
    int refusal;
} pqbi_cell;

pqbi_cell pqbi_batch_cell(const pqb_batch *batch, size_t i, size_t row, size_t column);

#endif
