/* The statements of a batch as they lie in memory: their forms, values, answers and order. */
#ifndef PQBI_BATCH_STATEMENT_H
#define PQBI_BATCH_STATEMENT_H

#include "pqbatch.h"
#include "sql/classify.h"

/* What like statements share. A batch holds each distinct form once. */
typedef struct pqbi_form {
    const char *sql;
    size_t sql_length;
    const Oid *types; /* one for each value; 0 lets the server infer it */
    size_t value_count;
    uint64_t hash; /* of the SQL and the types */
    int result_format;
    pqbi_sql_class what;
    pqbi_sql_kind copy; /* the kind of COPY that it was added as, or PQBI_SQL_PLAIN */
    uint32_t first_use; /* of a text as written: 1 + a statement that was read for it, or 0 */
    size_t uses;        /* statements of the batch that have this form */
    bool is_own_form;   /* of a text as written: reading it has changed nothing */
} pqbi_form;

static inline uint64_t pqbi_mix_hash(uint64_t hash, uint64_t more)
{
    hash = (hash ^ more) * UINT64_C(0x9E3779B97F4A7C15);
    return hash ^ hash >> 32;
}

/* A result that has the rows of several statements, or columns of ours. The batch owns it. */
typedef struct pqbi_shared_rows {
    struct pqbi_shared_rows *next;
    PGresult *result;
    int columns;      /* the leading columns, which are the caller's */
    int *order;       /* from malloc: row numbers grouped by statement; NULL if they came so */
    int described_at; /* where as many columns begin that give them their descriptions */
    bool same_tag;    /* each of its statements had the result's command tag */
} pqbi_shared_rows;

/* Hands a result to the batch. Returns NULL if memory ran out, and has then freed it. */
pqbi_shared_rows *pqbi_batch_share_rows(pqb_batch *batch, PGresult *result, int columns);

enum {
    PQBI_ROWS_SHARED = 1, /* rows.shared is set, not rows.own */
    PQBI_WAS_MERGED = 2,
    PQBI_MISSED_COUNT = 4,
    PQBI_CALLBACK_FAILED = 8,
    PQBI_MAY_BE_STALE = 16, /* it was sent as a prepared statement */
    PQBI_BAD_REFERENCE = 32
};

/* The ways in which a statement was rewritten: see carry/carry.h. */
enum {
    PQBI_TAKES = 1,
    PQBI_GIVES = 2,
    PQBI_COUNTS = 4,
    PQBI_RETURNS_COUNT = 8, /* in a row, since it has none of its own */
    PQBI_VARIANT_SHIFT = 4  /* above those bits: which of its carrier's variants it was */
};

typedef struct pqbi_statement {
    const unsigned char *values; /* packed: read them with pqbi_param_next */
    union {
        PGresult *own; /* rows or a server error, or NULL */
        const pqbi_shared_rows *shared;
    } rows;
    int64_t affected;
    uint32_t form;
    uint32_t extra;     /* 0, or 1 + an index into the batch's extras */
    int32_t first_row;  /* in the shared rows, of which it has `affected` */
    uint8_t outcome;    /* a pqb_outcome */
    uint8_t marks;      /* PQBI_ROWS_SHARED and the like */
    uint8_t why_single; /* a pqbi_merge_reason */
    uint8_t carries;    /* PQBI_TAKES and the like */
    /* See written.c. */
    uint32_t written;   /* 0, or 1 + an index into the batch's texts as written */
    uint16_t row_count; /* its values are those of its form, so many times over */
    bool has_literals;  /* they were taken out of its text */
    bool has_backslash; /* so the reading of that text rests on the session's settings */
} pqbi_statement;

/* ---- Values ---- */

/* One command for the server, with its values laid out as libpq takes them. */
typedef struct pqbi_request {
    const char *sql;
    int count;
    const Oid *types;          /* NULL: all inferred */
    const char *const *values; /* text values are terminated */
    const int *lengths;        /* of every value, text too; or NULL if all are short texts */
    const int *formats;        /* NULL: all text */
    int result_format;
} pqbi_request;

/* A value as it is sent. */
typedef struct pqbi_param {
    const char *bytes; /* NULL for SQL's NULL */
    size_t length;
    bool binary;
    bool terminated; /* bytes[length] is a zero byte */
} pqbi_param;

/*
 * A packed value is a tag; unless it is NULL, its length; and then its bytes with a terminator, or
 * a pointer to them if it is lent.
 */
enum { PQBI_PARAM_HEADER = 1 + sizeof(uint32_t) };
enum {
    PQBI_TAG_NULL = 1,
    PQBI_TAG_BINARY = 2,
    PQBI_TAG_LENT = 4,
    PQBI_TAG_UNTERMINATED = 8,
    PQBI_TAG_KIND_SHIFT = 4 /* above those bits: a literal's kind */
};

typedef enum {
    PQBI_LITERAL_UNTYPED, /* a string, or a NULL with a cast */
    PQBI_LITERAL_BARE_NULL,
    PQBI_LITERAL_BOOLEAN,
    PQBI_LITERAL_STORED_INTEGER, /* a column's whole value, written as the server would */
    PQBI_LITERAL_STORED_NUMBER,
    PQBI_LITERAL_OPERAND /* a number */
} pqbi_literal_kind;

/* Packs a value whose bytes lie behind its header, unless it is NULL or lent. Returns its end. */
static inline unsigned char *pqbi_param_end(unsigned char *out, unsigned tag, const void *lent,
                                            size_t length)
{
    unsigned char *const room = out + PQBI_PARAM_HEADER;

    out[0] = (unsigned char)tag;
    if (tag & PQBI_TAG_NULL)
        return out + 1;
    memcpy(out + 1, &(uint32_t){(uint32_t)length}, sizeof(uint32_t));
    if (tag & PQBI_TAG_LENT)
        return (unsigned char *)memcpy(room, (const void *)&lent, sizeof lent) + sizeof lent;
    room[length] = '\0';
    return room + length + 1;
}

/* Reads the value at *cursor, and moves the cursor past it. */
static inline pqbi_param pqbi_param_next(const unsigned char **cursor)
{
    const unsigned char *at = *cursor;
    const unsigned tag = *at++;
    pqbi_param param = {NULL, 0, (tag & PQBI_TAG_BINARY) != 0, !(tag & PQBI_TAG_UNTERMINATED)};

    if (!(tag & PQBI_TAG_NULL)) {
        uint32_t length = 0;
        memcpy(&length, at, sizeof length);
        at += sizeof length;
        param.length = length;
        param.bytes = (const char *)at;
        if (tag & PQBI_TAG_LENT)
            memcpy((void *)&param.bytes, at, sizeof param.bytes);
        at += (tag & PQBI_TAG_LENT) ? sizeof param.bytes : param.length + 1;
    }
    *cursor = at;
    return param;
}

/* The server refuses a longer message. A little is left for the statement's name. */
#define PQBI_MESSAGE_LIMIT ((size_t)0x3fffffff - 128)

enum { PQBI_SENDING_OVERHEAD = 6 }; /* for each value: its format and its length */

/* What pqb_ref makes: the integer is the statement, the length the column. It is packed as NULL. */
enum { PQBI_KIND_REFERENCE = 10 };

typedef struct pqbi_value_size {
    size_t packed;            /* at most this much of the batch's memory */
    size_t sent;              /* bytes in the message; a number counts as eight */
    bool depends_on_encoding; /* an array is wrong if a character can end in a backslash */
    bool has_references;
} pqbi_value_size;

/*
 * Adds the value's size to *size, which must be within PQBI_MESSAGE_LIMIT and may then be above it.
 * Returns NULL, or the end of a sentence about what is wrong with the value.
 */
const char *pqbi_value_measure(const pqb_value *value, pqbi_value_size *size);

/* Packs a value that has been measured, and returns the end of what it wrote. */
unsigned char *pqbi_value_pack(const pqb_value *value, unsigned char *out);

/* ---- Order ---- */

/*
 * The order in which a batch's statements are sent and answered. A statement's index is its number
 * for the caller; its position is its place in this order. The planner and the pipeline count in
 * positions, and only what the caller is told has an index.
 */
typedef size_t pqbi_position;
#define PQBI_NO_POSITION SIZE_MAX

/* Arrays, which whoever sets them keeps. All zeroes is the order of adding. */
typedef struct pqbi_order {
    const size_t *indexes; /* by position */
    /*
     * In an independent batch: the statement shares the fate of the one before it. Statements
     * change places only within one unit, so outside it this is by index and position alike.
     */
    const bool *joins_previous;
} pqbi_order;

static inline size_t pqbi_index_at(const pqbi_order *order, pqbi_position position)
{
    return order->indexes == NULL ? position : order->indexes[position];
}

/* The first of the statements that share this one's fate. */
static inline pqbi_position pqbi_fate_start(const pqbi_order *order, pqbi_position position)
{
    while (order->joins_previous != NULL && position > 0 && order->joins_previous[position])
        position--;
    return position;
}

/* The position after the last of them, in a batch of count statements. */
static inline pqbi_position pqbi_fate_end(const pqbi_order *order, pqbi_position position,
                                          size_t count)
{
    do
        position++;
    while (order->joins_previous != NULL && position < count && order->joins_previous[position]);
    return position;
}

/* Like statements at neighbouring positions. */
typedef struct pqbi_run {
    pqbi_statement *statements; /* all of the batch's */
    pqbi_order order;
    pqbi_position first;
    size_t count;
    const pqbi_form *forms; /* all of the batch's */
    const pqbi_form *written;
} pqbi_run;

static inline pqbi_statement *pqbi_run_at(const pqbi_run *run, size_t n)
{
    return &run->statements[pqbi_index_at(&run->order, run->first + n)];
}

/* ---- References ---- */

/*
 * An earlier statement's result supplies their values. A statement's packed values hold a NULL in
 * the place of each, until pqbi_references_resolve packs them again.
 */

/* What a source's statement has returned. */
typedef struct pqbi_reading {
    size_t rows;
    bool has_value;   /* a row has come, and has the column */
    pqbi_param value; /* of the first row; if it is binary, only the server can turn it into text */
    Oid type;
} pqbi_reading;

/* The planner's notes on a source that the server carries: see plan/carrying.c. */
typedef struct pqbi_carriage {
    uint64_t epoch; /* the session's; 0 if it could not have been carried */
    uint64_t token; /* 0 if it is not */
    size_t number;  /* of the values that its plan has had given */
    Oid checked_as; /* a type that the server has read the value as, or 0 */
} pqbi_carriage;

/* A column of one statement, to which later ones refer. */
typedef struct pqbi_source {
    size_t statement;
    size_t column;
    size_t first_user;
    struct pqbi_source *next; /* in the same statement */

    /* All zeroes until the statement is sent. */
    pqbi_position sent_end; /* 1 + its position */
    pqbi_reading reading;
    pqbi_carriage carriage;
} pqbi_source;

typedef struct pqbi_reference {
    size_t value; /* 0 for $1 */
    pqbi_source *source;
} pqbi_reference;

typedef struct pqbi_bad_reference {
    const char *why; /* it has no value; NULL if it has */
    const pqbi_reference *reference;
} pqbi_bad_reference;

/*
 * What ties a statement to others. It lies in the statement's extra, which is then not shared, and
 * points into the batch's arena.
 */
typedef struct pqbi_ties {
    pqbi_reference *references; /* in the order of their values */
    size_t reference_count;
    pqbi_source *sources;
    const unsigned char *values; /* as they were added; NULL if it has no ties */
    pqbi_bad_reference bad;      /* with PQBI_BAD_REFERENCE */
} pqbi_ties;

#endif
