/*
 * What the server has told of a statement, and ways to look things up in it. The SQL files in
 * catalog/ have a column for each member of the same name.
 */
#ifndef PQBI_MERGE_FACTS_H
#define PQBI_MERGE_FACTS_H

#include "sql/shape.h"
#include "util/arena.h"

#include <postgres_ext.h>
#include <stdint.h>

typedef struct pqbi_oids {
    const Oid *oids;
    size_t count;
} pqbi_oids;

/* What a function may do, from harmless to worst. catalog/expressions.sql has the same numbers. */
typedef enum {
    PQBI_EFFECT_NONE,
    PQBI_EFFECT_VARIES,   /* random values and the clock */
    PQBI_EFFECT_SEQUENCE, /* nextval */
    PQBI_EFFECT_UNKNOWN
} pqbi_effect;

typedef struct pqbi_function {
    Oid oid;
    uint32_t version; /* the xmin of its row */
} pqbi_function;

/* The functions that some expressions may call. */
typedef struct pqbi_calls {
    pqbi_effect effect;             /* the worst of them */
    const pqbi_function *functions; /* those that users made, and so can replace */
    size_t function_count;
} pqbi_calls;

/* A random UUID shows nothing of the order in which it was drawn, so it has no source. */
enum { PQBI_SOURCE_NONE, PQBI_SOURCE_UNKNOWN };

typedef struct pqbi_column {
    const char *name;
    uint32_t number; /* pg_attribute.attnum */
    Oid type;
    pqbi_calls default_calls;
    Oid default_source; /* if the default varies: the sequence that it draws from, or as above */
    bool is_generated;
    bool is_deterministic; /* its collation is, or it has none */
    bool is_unique;        /* a unique index or exclusion constraint reads it */
    bool is_constrained;   /* any constraint but NOT NULL reads it */
    bool is_in_arbiter;    /* of ON CONFLICT ON CONSTRAINT */
    bool keeps_value;      /* it has no length, collation or identity that could alter a value */
    bool may_select;       /* the current role's privileges */
    bool may_insert;
    bool leads_index;
    uint64_t unique_indexes; /* a bit for each plain unique index that has it as a key */
} pqbi_column;

/* The bits of trigger_events, as pg_trigger.tgtype has them. */
enum { PQBI_ON_INSERT = 4, PQBI_ON_DELETE = 8, PQBI_ON_UPDATE = 16 };

typedef struct pqbi_table {
    Oid oid;
    const char *name_literal; /* the statement's name for it, as an SQL string */
    pqbi_oids members;        /* it, and then its partitions */
    const pqbi_column *columns;
    size_t column_count;

    bool is_ordinary; /* no member is a view or a foreign table */
    bool is_partitioned;
    bool is_partition;
    bool is_distributed; /* Citus manages a member */
    bool has_children;   /* by inheritance */
    bool has_row_security;
    bool has_rules;
    bool has_checks;
    bool may_have_triggers;
    uint32_t trigger_events; /* of its enabled triggers, those behind constraints aside */
    bool refers_to_itself;
    bool is_referred_to;
    bool cascades_deletes;
    bool defers_uniqueness;
    bool defers_references;
    pqbi_oids parents;           /* that its foreign keys refer to; for a partition, its root */
    pqbi_oids referring_columns; /* by number; a foreign key of one partition alone is left out */
    pqbi_oids referred_columns;
    bool has_odd_uniqueness; /* that unique_indexes lacks, or that is not by built-in equality */
    bool derives_values;     /* in generated columns, or the expressions of indexes */
    pqbi_calls checks;
    bool is_known_format; /* if not, nothing that was read from its stored expressions is sure */

    /* For the guard. Each changes with that part of the table, but not with VACUUM or TRUNCATE. */
    const char *definition_literal;
    uint64_t trigger_versions;
    uint64_t check_oids;
    uint64_t index_oids;
} pqbi_table;

/* As pg_type.typtype has them, but for arrays. */
enum {
    PQBI_KIND_UNLISTED = '\0',
    PQBI_KIND_ARRAY = 'A',
    PQBI_KIND_BASE = 'b',
    PQBI_KIND_COMPOSITE = 'c',
    PQBI_KIND_DOMAIN = 'd',
    PQBI_KIND_ENUM = 'e',
    PQBI_KIND_MULTIRANGE = 'm',
    PQBI_KIND_RANGE = 'r'
};

typedef struct pqbi_type {
    Oid oid;
    const char *name; /* as SQL, with its schema */
    char kind;
    Oid array_type;
    Oid base_type; /* of a domain */
    Oid item_type; /* of an array */
    char delimiter;
    bool has_cast_from_text; /* in pg_cast, so that such a cast may bypass its input function */
    pqbi_calls checks;
    pqbi_calls casts;     /* those between any of the statement's types, not only this one's */
    bool is_known_format; /* as in pqbi_table */

    /* For the guard. */
    uint32_t version;
    uint64_t check_oids;
} pqbi_type;

/* An operator that a user made, and that the statement may be using. */
typedef struct pqbi_operator {
    const char *name;
    Oid left_type;
    Oid right_type;
    pqbi_oids left_accepts; /* the types, under their domains, that can stand there; none for any */
    pqbi_oids right_accepts;
} pqbi_operator;

typedef struct pqbi_statement_facts {
    pqbi_calls calls;   /* its own functions and operators */
    bool same_encoding; /* the server does not convert what the client sends */
    bool array_nulls;
    bool fresh_snapshots; /* the questions were answered under READ COMMITTED */
    bool has_citus;
    bool may_guard_quickly;      /* the role may call the function that the quick guard needs */
    const char *session_literal; /* for the guard: the schemas searched, and the encoding */
} pqbi_statement_facts;

/*
 * A merged statement's plan cannot see the values, and neither can a generic plan. So a few
 * statements are sent unmerged, as a trial, to see whether the server itself chooses one for them.
 */
typedef struct pqbi_trial {
    uint64_t generic_plans; /* executions of the prepared statement */
    uint64_t custom_plans;
    bool scans_large_table; /* parallel workers might share that scan, but not once it is merged */
    const char *sizes_literal; /* for the guard: what that choice rests on. NULL before a trial */
} pqbi_trial;

typedef struct pqbi_facts {
    /* The owner sets these, and they outlast pqbi_facts_forget. */
    const pqbi_shape *shape;
    size_t width;              /* the number of the statement's parameters */
    const Oid *declared_types; /* 0 where the server infers one */
    Oid *parameter_types;      /* as the server last described them */

    const char *const *result_names;
    size_t result_width;
    pqbi_statement_facts statement;
    const pqbi_operator *operators;
    size_t operator_count;
    const pqbi_type *types; /* all that the statement may touch */
    size_t type_count;
    pqbi_table *tables; /* one for each of the shape's */
    pqbi_trial trial;
    bool outlasts_changes; /* they were kept through a change of role or settings */
    const struct pqbi_footprint *footprint; /* NULL until lib/regroup keeps one in this memory */
    pqbi_arena memory;
} pqbi_facts;

/* Drops what the server has told, and frees its memory. */
void pqbi_facts_forget(pqbi_facts *facts);

/* ---- Columns ---- */

/* The table that the statement writes; for a lookup, the first that it reads. */
static inline const pqbi_table *pqbi_target(const pqbi_facts *facts)
{
    return &facts->tables[0];
}

/* The target's column that a token names, or NULL. */
const pqbi_column *pqbi_column_named(const pqbi_facts *facts, const pqbi_token *token);

/* The column that item n of an INSERT's VALUES goes to, or NULL. */
const pqbi_column *pqbi_column_of_item(const pqbi_facts *facts, size_t n);

/* What an INSERT gives a column; empty if it leaves the column to its default. */
pqbi_span pqbi_column_value(const pqbi_facts *facts, const pqbi_column *column);

/* True if an INSERT spells out DEFAULT for the column. */
bool pqbi_is_given_default(const pqbi_facts *facts, const pqbi_column *column);

/* ---- Types ---- */

/* NULL if the facts do not list the type. */
const pqbi_type *pqbi_find_type(const pqbi_facts *facts, Oid type);
char pqbi_type_kind(const pqbi_facts *facts, Oid type);

/* The type under any domains. */
Oid pqbi_base_type(const pqbi_facts *facts, Oid type);

/* True if the sign, between values of these types in either order, may be a user's operator. */
bool pqbi_may_be_redefined(const pqbi_facts *facts, const char *sign, Oid one, Oid other);

/* ---- Parameters ---- */

/* How often a parameter occurs in the statement. */
size_t pqbi_parameter_uses(const pqbi_facts *facts, size_t parameter);

#endif
