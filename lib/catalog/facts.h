/*
 * What the server has told of a statement, and ways to look things up in it. The SQL files in
 * catalog/ have a column for each member of the same name.
 */
#ifndef PQBI_CATALOG_FACTS_H
#define PQBI_CATALOG_FACTS_H

#include "base/util/arena.h"
#include "base/util/buffer.h"
#include "sql/trigger.h"

#include <postgres_ext.h>
#include <stdint.h>

typedef struct pqbi_oids {
    const Oid *oids;
    size_t count;
} pqbi_oids;

/* What functions may do, as bits from harmless to worst. questions.c has a word for each. */
typedef uint32_t pqbi_effect;
enum {
    PQBI_EFFECT_NONE = 0,
    PQBI_EFFECT_UUID = 1,     /* a random one, which shows nothing of the order of drawing */
    PQBI_EFFECT_VARIES = 2,   /* other random values, and the clock */
    PQBI_EFFECT_SEQUENCE = 4, /* nextval */
    PQBI_EFFECT_SETS = 8,     /* returns a set */
    PQBI_EFFECT_READS = 16,   /* a user's STABLE function, which may read any table */
    PQBI_EFFECT_VOUCHED = 32, /* a volatile function that a user has called harmless */
    PQBI_EFFECT_UNKNOWN = 64,
    /* Only stored expressions have these, and only sharing.c heeds them. */
    PQBI_SEES_TRANSACTION = 128, /* its time, or xmin */
    PQBI_SEES_CLOCK = 256        /* clock_timestamp() */
};

typedef struct pqbi_function {
    Oid oid;
    uint32_t version; /* the xmin of its row */
} pqbi_function;

/* The functions that some expressions may call. */
typedef struct pqbi_calls {
    pqbi_effect effect;             /* of all of them */
    const pqbi_function *functions; /* those that users made, and so can replace */
    size_t function_count;
} pqbi_calls;

/* All that a name or a sign may call. */
typedef struct pqbi_named_calls {
    const char *name;
    pqbi_calls calls;
    const char *name_literal;      /* as an SQL string; empty if it is no function's name */
    const char *namesake_versions; /* the users' functions of that name */
} pqbi_named_calls;

enum { PQBI_ANY_SEQUENCE = InvalidOid };

/* How far a parameter fixes a column, in the rows that a statement finds or inserts. */
typedef enum {
    PQBI_UNMATCHED,
    PQBI_MATCHED, /* the condition compares the two with =, or VALUES gives the one the other */
    PQBI_MATCHED_PLAINLY, /* and two values match one row only if their own type calls them equal */
    PQBI_MATCHED_AS_KEY   /* and nothing changes it, so that other values mean other rows */
} pqbi_match;

typedef struct pqbi_column {
    const char *name;
    uint32_t number; /* pg_attribute.attnum */
    Oid type;
    Oid collation;
    const char *modifier; /* as it follows the name of a number's or a time's type; or empty */
    bool is_not_null;
    pqbi_calls default_calls;
    Oid default_sequence;    /* if it is just a sequence's next value; or PQBI_ANY_SEQUENCE */
    uint32_t domain_version; /* as its default was read; 0 if the type is no domain */
    bool is_generated;       /* in any member */
    bool is_deterministic;   /* its collation is, or it has none */
    bool is_unique;          /* a unique index or exclusion constraint reads it */
    bool is_constrained;     /* it is tested, and not only by the table's check_conditions */
    bool is_tested; /* a constraint, generated column, policy or WHEN of any member reads it */
    bool is_partition_key; /* of any member */
    bool refers;           /* a foreign key may act if it changes: one from its table */
    bool is_referred_to;   /* or one to it */
    bool is_in_arbiter;    /* of ON CONFLICT: in its constraint, or a whole item of its list */
    bool keeps_value;      /* it has no length, collation or identity that could alter a value */
    bool may_select;       /* the current role */
    bool starts_index;
    uint64_t unique_indexes; /* a bit for each plain unique index that has it as a key */

    /* What the statement does to a column of its target: see pqbi_bind_columns. */
    pqbi_span given;    /* its item in VALUES; empty if there is none, or that is DEFAULT */
    pqbi_span assigned; /* the expression in an item "column = expression" of SET, or empty */
    pqbi_match match;
    size_t parameter; /* that it is matched with, under this cast or none */
    pqbi_span cast;
    bool is_given_default; /* in so many words */
    bool takes_default;    /* in an INSERT, as far as its text shows */
    bool is_assigned;      /* by SET, in whole or in part */
    bool is_updated;       /* by that, or by a trigger */
    bool is_updated_by_trigger;
    bool is_filled_by_trigger; /* one may change it in a row that is being inserted */
} pqbi_column;

/* Only on the way to a table's columns. */
typedef struct pqbi_index {
    Oid owner;             /* a member */
    pqbi_oids unique_key;  /* empty unless it is a plain unique index */
    uint32_t first_column; /* 0 unless it finds all equals of that column, in this collation */
    Oid collation;
} pqbi_index;

/* The bits of pg_trigger.tgtype. */
enum { PQBI_FOR_EACH_ROW = 1, PQBI_BEFORE = 2 };
enum { PQBI_ON_INSERT = 4, PQBI_ON_DELETE = 8, PQBI_ON_UPDATE = 16 };

/* The bits of pqbi_table.uses. */
enum {
    PQBI_USE_WRITTEN = 1,  /* by the statement: its target */
    PQBI_USE_READ = 2,     /* by a lookup, a subquery, a view or a policy */
    PQBI_USE_INDIRECT = 4, /* by a view or a policy, and so maybe with another role's rights */
    PQBI_USE_BEFORE = 8,   /* written by a BEFORE trigger */
    PQBI_USE_AFTER = 16,   /* written by an AFTER trigger */
    PQBI_USE_BY_TRIGGER = PQBI_USE_BEFORE | PQBI_USE_AFTER
};

/* What the queries stored with a table call. They are asked about only where they are executed. */
typedef struct pqbi_stored_queries {
    pqbi_calls calls;           /* a view's query, or the table's policies */
    pqbi_calls condition_calls; /* the WHEN clauses of its triggers */
    bool reads_traces;          /* any of them names ctid, cmin, cmax or xmax */
    bool has_locking_read;      /* FOR UPDATE or the like */
    bool is_known_format;
} pqbi_stored_queries;

/* The parts of pqbi_table.distribution. The method is a letter, as pg_dist_partition has it. */
enum {
    PQBI_DISTRIBUTION_METHOD,
    PQBI_DISTRIBUTION_COLUMN, /* by number, or 0 */
    PQBI_DISTRIBUTION_SHARDS,
    PQBI_DISTRIBUTION_PARTS
};

typedef struct pqbi_table {
    const char *name; /* as SQL has it, an oid, or after a dot: see fragments.sql */
    unsigned uses;
    Oid oid;                  /* 0, like all that follows, if no such table has columns */
    Oid root;                 /* of its tree of partitions, or itself */
    const char *name_literal; /* the name as an SQL string */
    pqbi_oids members;        /* it, and then its partitions */
    pqbi_column *columns;     /* not all is known of them, unless it is the target or is written */
    size_t column_count;

    bool is_complex;  /* table.sql cannot tell all of it */
    bool is_ordinary; /* no member is a view or a foreign table */
    bool is_view;
    bool is_partitioned;
    bool is_partition;
    bool is_temporary;
    bool has_children; /* by inheritance */
    bool has_row_security;
    bool binds_role; /* its row security applies to the current role */
    bool has_rules;
    bool may_have_triggers;
    bool may_select_all; /* the current role, on the whole table */
    bool cascades_deletes;
    bool defers_uniqueness;
    bool defers_references;
    bool has_odd_uniqueness; /* that unique_indexes lacks, or that is not by built-in equality */
    bool derives_values;     /* in generated columns, or the expressions of indexes */
    bool is_known_format;    /* if not, nothing that was read from its stored expressions is sure */
    uint32_t trigger_events; /* of its enabled triggers, those behind constraints aside */

    pqbi_oids distribution; /* empty unless Citus manages it */
    pqbi_oids reads;        /* the tables in a view's query, or in its policies' subqueries */
    pqbi_stored_queries queries;
    pqbi_calls checks;
    const char *check_conditions; /* its plain checks as SQL, each after an AND */
    /* For each foreign key to itself: its column and the one referred to; 0 and 0 for several. */
    pqbi_oids own_references;
    pqbi_oids parents; /* that its foreign keys refer to; for a partition, its root */

    /* Columns of any member, by their numbers there. 0 stands for all. */
    bool renumbers; /* a partition has other numbers for them than the table has */
    pqbi_oids referring_columns;
    pqbi_oids referred_columns;
    pqbi_oids partition_columns;
    pqbi_oids unique_columns;  /* of unique indexes and exclusion constraints */
    pqbi_oids unique_operands; /* in the expressions and conditions of those */
    pqbi_oids checked_columns;
    pqbi_oids constrained_columns; /* by the checks that are not plain */
    pqbi_oids operands;            /* of generated columns, policies and WHEN clauses */

    /* For the guard. Each changes with that part, but not with VACUUM or TRUNCATE. */
    const char *column_versions; /* after the table's oid and kind */
    const char *trigger_versions;
    const char *check_versions;
    const char *index_versions;
    const char *query_versions;
} pqbi_table;

/* A trigger of the target's, other than those behind foreign keys and deferrable uniqueness. */
typedef struct pqbi_trigger {
    uint32_t type;     /* with only the events that the statement causes */
    pqbi_oids columns; /* of UPDATE OF, by number */
    bool is_deferred;
    bool has_condition;
    bool is_enabled; /* under this session_replication_role */
    Oid voucher;     /* the trigger whose comment vouches for it, or 0 */
    Oid function;
    bool is_harmless;  /* a comment on the function says so, which allows no merging */
    uint32_t version;  /* of the function */
    bool has_own_path; /* the function may search other schemas than the session does */
    const char *text;  /* its body, if that is PL/pgSQL */

    /* Read from the text. */
    pqbi_trigger_body body;
    /* For each write: its table's place in the facts, or SIZE_MAX if the client cannot be sure. */
    size_t written[PQBI_MAX_WRITES];
} pqbi_trigger;

/* True if the decision rests on what the trigger's body does. */
static inline bool pqbi_is_judged_by_body(const pqbi_trigger *trigger)
{
    const bool is_readable = trigger->body.is_read && (trigger->type & PQBI_FOR_EACH_ROW);

    return trigger->voucher == InvalidOid && (is_readable || !trigger->is_harmless);
}

/* What a DELETE from the target changes through foreign keys. */
typedef struct pqbi_cascade {
    pqbi_oids tables;
    bool is_orderless; /* it ends the same way, and fires nothing, in whatever order rows go */
    bool defers;       /* a foreign key that it meets is deferrable */
    const char *trigger_versions;
} pqbi_cascade;

/* As pg_type.typtype has them, but for arrays. */
enum {
    PQBI_KIND_ARRAY = 'A',
    PQBI_KIND_COMPOSITE = 'c',
    PQBI_KIND_DOMAIN = 'd',
    PQBI_KIND_ENUM = 'e'
};

typedef struct pqbi_type {
    const char *name; /* as SQL, with its schema */
    Oid oid;
    Oid array_type;
    Oid base_type; /* of a domain */
    char kind;
    char delimiter;
    bool has_cast_from_text; /* in pg_cast, so that such a cast may bypass its input function */
    bool is_known_format;    /* as in pqbi_table */
    pqbi_calls checks;
    pqbi_calls casts; /* those between any of the statement's types, not only this one's */

    /* For the guard. */
    const char *check_versions;
    uint32_t version;

    /* Only as pqbi_find_common_type has it. */
    bool takes_modifier;   /* its input function does */
    const char *input;     /* its input function, if values of the type may be carried */
    const char *spellings; /* the first word of each of its names, as a list */
} pqbi_type;

/* The operators that users made, and that the statement may be using. */
typedef struct pqbi_operators {
    pqbi_oids operands; /* the types, under their domains, that they accept; 0 stands for any */
    pqbi_oids equated;  /* the same, for = alone */
    pqbi_oids mixed;    /* the types that those with two different ones are declared with */
} pqbi_operators;

typedef struct pqbi_session_facts {
    bool is_replica;    /* by session_replication_role */
    bool same_encoding; /* the server does not convert what the client sends */
    bool array_nulls;
    bool fresh_snapshots; /* the questions were answered under READ COMMITTED */
    bool names_type;      /* one of the statement's words is the name of a user's type */
    pqbi_oids tables;     /* what its own names for tables stand for; 0 for none */
    const char *context;
    const char *session_literal; /* for the guard: the schemas searched, and the encoding */
} pqbi_session_facts;

typedef struct pqbi_database_facts {
    bool has_citus;
    bool may_guard_quickly; /* the role may call the function that the quick guard needs */
    const char *context;
    pqbi_oids operators; /* that users made */
    pqbi_oids casts;
} pqbi_database_facts;

typedef struct pqbi_facts {
    /* The owner sets these, and they outlast pqbi_facts_forget. */
    const pqbi_shape *shape;
    size_t width;              /* the number of the statement's parameters */
    const Oid *declared_types; /* 0 where the server infers one */
    Oid *parameter_types;      /* as the server last described them */

    const char *const *result_names;
    size_t result_width;
    pqbi_session_facts session;
    pqbi_database_facts database;
    const pqbi_named_calls *functions; /* for each name by which it may call one */
    size_t function_count;
    pqbi_operators operators;
    const pqbi_type *types; /* all that the statement may touch; none if those are all common */
    size_t type_count;
    pqbi_table *tables; /* its own come first; if it has none, there is an empty one */
    size_t table_count;
    pqbi_trigger *triggers; /* those that it fires */
    size_t trigger_count;
    pqbi_cascade cascade;
    bool outlasts_changes; /* they were kept through a change of role or settings */
    const struct pqbi_footprint *footprint; /* kept by pqbi_footprint_of */
    pqbi_arena memory;
} pqbi_facts;

/* Drops what the server has told, and frees its memory. */
void pqbi_facts_forget(pqbi_facts *facts);

/* ---- Tables ---- */

/* By the statement, or by a trigger. */
static inline bool pqbi_is_written(const pqbi_table *table)
{
    return (table->uses & (PQBI_USE_WRITTEN | PQBI_USE_BY_TRIGGER)) != 0;
}

/* True if the server adds the table's policies to the statement. */
static inline bool pqbi_applies_policies(const pqbi_table *table)
{
    return table->has_row_security && (table->binds_role || (table->uses & PQBI_USE_INDIRECT));
}

/* True if it has a query, or reads a table other than its target through a view or a policy. */
bool pqbi_reads_more(const pqbi_facts *facts);

/* The events for triggers that a write to the table may cause. */
uint32_t pqbi_events_of(const pqbi_table *table, pqbi_verb verb, pqbi_span assignments);

bool pqbi_oids_have(pqbi_oids list, Oid oid);
bool pqbi_oids_cover(pqbi_oids list, Oid oid); /* the same, where 0 stands for all */
bool pqbi_oids_meet(pqbi_oids some, pqbi_oids others);

/* ---- Columns ---- */

/* The table that the statement writes; for a lookup, the first that it names. */
static inline const pqbi_table *pqbi_target(const pqbi_facts *facts)
{
    return &facts->tables[0];
}

/* The table's column that a token names, or NULL. */
pqbi_column *pqbi_column_in(const pqbi_table *table, const pqbi_token *token);

/* True if each column of some unique index is matched at least so far. */
bool pqbi_hold_unique_key(const pqbi_facts *facts, pqbi_match least);

/* The target's column of this number, or NULL. */
const pqbi_column *pqbi_column_numbered(const pqbi_facts *facts, uint32_t number);

/* The column that item n of an INSERT's VALUES goes to, or NULL. */
pqbi_column *pqbi_column_of_item(const pqbi_facts *facts, size_t n);

/* binding.c. For whole facts: fills in what the statement does to each of its target's columns. */
void pqbi_bind_columns(pqbi_facts *facts);

/* ---- Types ---- */

bool pqbi_is_integer_type(Oid type);
bool pqbi_is_string_type(Oid type);      /* text or varchar */
bool pqbi_are_alike(Oid one, Oid other); /* the same, or both integers, or both strings */

/* NULL for any but the commonest built-in types, and their arrays. */
const pqbi_type *pqbi_find_common_type(Oid type);
/* The one of those whose name starts with this word, or InvalidOid. */
Oid pqbi_type_spelled(const pqbi_token *word);

/* NULL if the facts do not list the type. */
const pqbi_type *pqbi_find_type(const pqbi_facts *facts, Oid type);
bool pqbi_is_of_kind(const pqbi_facts *facts, Oid type, char kind);

/* The type under any domains. */
Oid pqbi_base_type(const pqbi_facts *facts, Oid type);

/* True if a user's =, or any operator of a user's, may take a value of this type. */
bool pqbi_has_own_equality(const pqbi_facts *facts, Oid type);
bool pqbi_has_own_operator_on(const pqbi_facts *facts, Oid type);

/* ---- Parameters ---- */

/* 0 if the span is just $1, and so on; otherwise SIZE_MAX. */
static inline size_t pqbi_bare_parameter(pqbi_span span)
{
    return pqbi_span_length(span) == 1 ? pqbi_parameter_index(span.first) : SIZE_MAX;
}

/* A parameter's type under any domains. */
static inline Oid pqbi_value_type(const pqbi_facts *facts, size_t parameter)
{
    return pqbi_base_type(facts, facts->parameter_types[parameter]);
}

/* How often a parameter occurs in the statement. */
size_t pqbi_parameter_uses(const pqbi_facts *facts, size_t parameter);

#endif
