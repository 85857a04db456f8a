/* The SQL files of this directory, as embed.pl turns them into C. */
#ifndef PQBI_CATALOG_TEMPLATE_H
#define PQBI_CATALOG_TEMPLATE_H

#include "base/util/buffer.h"

#include <stdint.h>

/* A template is an array of these, each either text or a blank's name. The last has neither. */
typedef struct pqbi_template {
    const char *text;
    const char *blank;
} pqbi_template;

/* What goes in a blank: SQL, or, if that is NULL, a number as a literal of no type yet. */
typedef struct pqbi_filling {
    const char *blank;
    const char *sql;
    uint64_t number;
} pqbi_filling;

/* The fillings for one call. */
#define PQBI_FILL(...) ((const pqbi_filling[]){__VA_ARGS__, {0}})

/* fillings may be NULL. A blank that has no filling makes the buffer fail. */
void pqbi_add_template(pqbi_buffer *sql, const pqbi_template *pieces, const pqbi_filling *fillings);

/* The questions. */
extern const pqbi_template pqbi_session_question_sql[];
extern const pqbi_template pqbi_database_question_sql[];
extern const pqbi_template pqbi_simple_columns_question_sql[];
extern const pqbi_template pqbi_simple_indexes_question_sql[];
extern const pqbi_template pqbi_simple_triggers_question_sql[];
extern const pqbi_template pqbi_simple_checks_question_sql[];
extern const pqbi_template pqbi_operators_question_sql[];
extern const pqbi_template pqbi_types_question_sql[];
extern const pqbi_template pqbi_table_question_sql[];
extern const pqbi_template pqbi_columns_question_sql[];
extern const pqbi_template pqbi_queries_question_sql[];
extern const pqbi_template pqbi_triggers_question_sql[];
extern const pqbi_template pqbi_cascade_question_sql[];
extern const pqbi_template pqbi_functions_question_sql[];

/* fragments.sql */
extern const pqbi_template pqbi_is_distributed_sql[];

/* quick_guard.sql */
extern const pqbi_template pqbi_quick_guard_sql[];
extern const pqbi_template pqbi_same_parse_sql[];

/* guard.sql */
extern const pqbi_template pqbi_guard_sql[];
extern const pqbi_template pqbi_guard_of_no_table_sql[];
extern const pqbi_template pqbi_by_name_sql[];
extern const pqbi_template pqbi_by_oid_sql[];
extern const pqbi_template pqbi_in_schema_sql[];
extern const pqbi_template pqbi_same_members_sql[];
extern const pqbi_template pqbi_no_triggers_sql[];
extern const pqbi_template pqbi_same_triggers_sql[];
extern const pqbi_template pqbi_no_checks_sql[];
extern const pqbi_template pqbi_same_checks_sql[];
extern const pqbi_template pqbi_same_indexes_sql[];
extern const pqbi_template pqbi_may_insert_sql[];
extern const pqbi_template pqbi_same_queries_sql[];
extern const pqbi_template pqbi_spares_role_sql[];
extern const pqbi_template pqbi_no_such_table_sql[];
extern const pqbi_template pqbi_no_rules_sql[];
extern const pqbi_template pqbi_same_replica_sql[];
extern const pqbi_template pqbi_not_distributed_sql[];
extern const pqbi_template pqbi_is_vouched_for_sql[];
extern const pqbi_template pqbi_still_harmless_sql[];
extern const pqbi_template pqbi_same_session_sql[];
extern const pqbi_template pqbi_same_array_nulls_sql[];
extern const pqbi_template pqbi_no_citus_sql[];
extern const pqbi_template pqbi_same_function_sql[];
extern const pqbi_template pqbi_same_namesakes_sql[];
extern const pqbi_template pqbi_same_operators_and_casts_sql[];
extern const pqbi_template pqbi_same_domain_sql[];
extern const pqbi_template pqbi_no_cast_from_text_sql[];

#endif
