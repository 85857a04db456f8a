#include "catalog/quick_guard.h"

#include <string.h>

#define QUOTE "$pqb$"

/*
 * These can change only with a table that the quick guard names, and so only with a new parse. A
 * new operator brings one too, and the merged statement does not see a new cast until the next.
 */
static const pqbi_template *const shown_by_parse[] = {pqbi_same_operators_and_casts_sql,
                                                      pqbi_same_members_sql,
                                                      pqbi_no_triggers_sql,
                                                      pqbi_same_triggers_sql,
                                                      pqbi_no_checks_sql,
                                                      pqbi_same_checks_sql,
                                                      pqbi_same_indexes_sql,
                                                      pqbi_same_queries_sql,
                                                      pqbi_no_rules_sql,
                                                      NULL};

/* These need no row of the table's, and are asked every time. */
static const pqbi_template *const asked_again[] = {
    pqbi_same_session_sql,      pqbi_same_array_nulls_sql, pqbi_no_citus_sql,
    pqbi_same_function_sql,     pqbi_same_namesakes_sql,   pqbi_same_domain_sql,
    pqbi_no_cast_from_text_sql, pqbi_no_such_table_sql,    pqbi_spares_role_sql,
    pqbi_is_replica_sql,        pqbi_is_vouched_for_sql,   NULL};

static bool is_among(const pqbi_template *condition, const pqbi_template *const *list)
{
    while (*list != NULL && *list != condition)
        list++;
    return *list != NULL;
}

void pqbi_note_table(pqbi_quick_conditions *quick, const pqbi_table *table, const char *found,
                     const char *member_constants)
{
    pqbi_buffer_text(&quick->sql, " AND ");
    pqbi_add_template(&quick->sql, pqbi_same_parse_sql,
                      PQBI_FILL({"table", .sql = found}, {"oid", .number = table->members.oids[0]},
                                {"member_constants", .sql = member_constants}));
}

void pqbi_note_condition(pqbi_quick_conditions *quick, const pqbi_template *condition,
                         const char *sql)
{
    if (is_among(condition, asked_again))
        pqbi_buffer_text(&quick->sql, sql);
    else if (!is_among(condition, shown_by_parse))
        quick->impossible = true;
}

void pqbi_write_quick_guard(pqbi_buffer *sql, pqbi_quick_conditions *quick,
                            const pqbi_buffer *guard)
{
    pqbi_buffer literal = {0};

    sql->failed |= quick->sql.failed || guard->failed;
    if (!sql->failed && !quick->impossible && guard->length > 0 &&
        strstr(guard->bytes, QUOTE) == NULL) {
        /* A row IS NOT NULL only once all of its columns have been worked out. */
        pqbi_buffer_format(&literal, QUOTE "SELECT FROM (%s) guard WHERE guard IS NOT NULL" QUOTE,
                           guard->bytes);
        sql->failed = literal.failed;
        if (!sql->failed)
            pqbi_add_template(sql, pqbi_quick_guard_sql,
                              PQBI_FILL({"conditions", .sql = quick->sql.bytes},
                                        {"guard_literal", .sql = literal.bytes}));
    }
    pqbi_buffer_free(&literal);
    pqbi_buffer_free(&quick->sql);
}
