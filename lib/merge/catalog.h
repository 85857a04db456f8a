/* What the server is asked about a statement, and the fields of its answers. */
#ifndef PQBI_MERGE_CATALOG_H
#define PQBI_MERGE_CATALOG_H

#include "batch/statement.h"
#include "sql/shape.h"
#include "util/buffer.h"
#include "util/request.h"

typedef enum {
    PQBI_ASK_DESCRIPTION, /* the statement itself: its parameters' types and columns' names */
    PQBI_ASK_TABLE,       /* one row, of pqbi_table_field */
    PQBI_ASK_COLUMNS,     /* a row of pqbi_column_field for each, in order */
    PQBI_ASK_TYPES,       /* a row of pqbi_type_field for each that the statement may touch */
    PQBI_QUESTION_COUNT
} pqbi_question;

/*
 * The worst that the functions in an expression may do. In an answer, the number is followed by
 * pins, each after a semicolon: conditions that hold until a user's function or domain changes.
 */
typedef enum {
    PQBI_EFFECT_NONE,
    PQBI_EFFECT_VARIES,   /* random values and the clock */
    PQBI_EFFECT_SEQUENCE, /* nextval */
    PQBI_EFFECT_UNKNOWN
} pqbi_effect;

typedef enum {
    PQBI_TABLE_FINGERPRINT,
    PQBI_TABLE_NAME_LITERAL, /* the statement's name for it, as an SQL string */
    PQBI_TABLE_MEMBERS,      /* it and its partitions, as a list of regclass constants */
    PQBI_TABLE_MEMBER_COUNT,
    PQBI_TABLE_IS_ORDINARY,
    PQBI_TABLE_IS_PARTITIONED,
    PQBI_TABLE_HAS_HEIRS,
    PQBI_TABLE_HAS_ROW_SECURITY,
    PQBI_TABLE_HAS_RULES,
    PQBI_TABLE_HAS_CHECKS,
    PQBI_TABLE_MAY_HAVE_TRIGGERS,
    PQBI_TABLE_TRIGGER_EVENTS, /* of its enabled triggers, those behind constraints aside */
    PQBI_TABLE_REFERS_TO_ITSELF,
    PQBI_TABLE_IS_REFERRED_TO,
    PQBI_TABLE_CASCADES_DELETES,
    PQBI_TABLE_DEFERS_UNIQUENESS,
    PQBI_TABLE_DEFERS_REFERENCES,
    PQBI_TABLE_DERIVES_VALUES, /* in generated columns, or the expressions of indexes */
    PQBI_TABLE_CHECK_EFFECT,
    PQBI_TABLE_STATEMENT_EFFECT, /* of the statement's own functions and operators */
    PQBI_TABLE_SAME_ENCODING,    /* the server does not convert what the client sends */
    PQBI_TABLE_ARRAY_NULLS,
    PQBI_TABLE_NEEDS_OLD_GUARD /* see pqbi_write_guard */
} pqbi_table_field;

/* The bits of PQBI_TABLE_TRIGGER_EVENTS, as pg_trigger.tgtype has them. */
enum { PQBI_ON_INSERT = 4, PQBI_ON_DELETE = 8, PQBI_ON_UPDATE = 16 };

typedef enum {
    PQBI_COLUMN_NAME,
    PQBI_COLUMN_TYPE,
    PQBI_COLUMN_DEFAULT_EFFECT,
    PQBI_COLUMN_IS_GENERATED,
    PQBI_COLUMN_IS_DETERMINISTIC,
    PQBI_COLUMN_IS_UNIQUE,      /* a unique index or exclusion constraint reads it */
    PQBI_COLUMN_IS_CONSTRAINED, /* any constraint but NOT NULL reads it */
    PQBI_COLUMN_IS_IN_ARBITER,  /* of ON CONFLICT ON CONSTRAINT */
    PQBI_COLUMN_ECHOES_VALUE,   /* we may read it, and it has no length or collation of its own */
    PQBI_COLUMN_LEADS_INDEX,
    PQBI_COLUMN_UNIQUE_KEYS /* a bit for each plain unique index that has it as a key */
} pqbi_column_field;

typedef enum {
    PQBI_TYPE_OID,
    PQBI_TYPE_ARRAY,
    PQBI_TYPE_BASE,
    PQBI_TYPE_ITEM, /* of an array */
    PQBI_TYPE_KIND, /* pg_type.typtype, or A for an array */
    PQBI_TYPE_DELIMITER,
    PQBI_TYPE_NAME,
    PQBI_TYPE_CHECK_EFFECT,
    PQBI_TYPE_CAST_EFFECT /* of the casts between all these types */
} pqbi_type_field;

enum { PQBI_QUESTION_VALUES = 4 };

/* The space in which a question is built. All zeroes is empty. */
typedef struct pqbi_question_space {
    pqbi_buffer sql;
    pqbi_buffer texts[PQBI_QUESTION_VALUES];
    const char *values[PQBI_QUESTION_VALUES];
    int lengths[PQBI_QUESTION_VALUES];
} pqbi_question_space;

/*
 * Builds any question but the first. types are those of the statement's parameters, as far as
 * they are known. False if memory ran out.
 */
bool pqbi_write_question(pqbi_question_space *space, pqbi_question question,
                         const pqbi_shape *shape, const Oid *types, size_t type_count,
                         pqbi_request *request);
void pqbi_question_space_free(pqbi_question_space *space);

#endif
