/*
 * Chooses the guard's conditions from those in guard.sql. Each catalog that the guard reads costs
 * as much as several statements, even if it has no rows, so it reads only those that it must.
 */
#include "catalog/guard.h"

#include "catalog/dependencies.h"
#include "catalog/template.h"

#include <string.h>

/* Conditions, each after an AND. */
typedef struct conditions {
    pqbi_buffer sql;
    pqbi_buffer newest;
    pqbi_buffer quick; /* those of the quick guard */
    bool has_no_quick;
} conditions;

/* Adds a condition that a new parse would show to be in doubt. False if it is there already. */
static bool require_on_parse(conditions *all, const pqbi_template *condition,
                             const pqbi_filling *fillings)
{
    pqbi_buffer *const newest = &all->newest;

    pqbi_buffer_reset(newest);
    pqbi_buffer_text(newest, " AND ");
    pqbi_add_template(newest, condition, fillings);
    all->sql.failed |= newest->failed;
    if (all->sql.failed || (all->sql.length > 0 && strstr(all->sql.bytes, newest->bytes) != NULL))
        return false;
    pqbi_buffer_text(&all->sql, newest->bytes);
    return true;
}

/* Adds one that the quick guard must ask too. It cannot use the table's row. */
static void require(conditions *all, const pqbi_template *condition, const pqbi_filling *fillings)
{
    if (require_on_parse(all, condition, fillings))
        pqbi_buffer_text(&all->quick, all->newest.bytes);
}

/* Adds one that no parse shows, and that needs the table's row. */
static void require_slowly(conditions *all, const pqbi_template *condition,
                           const pqbi_filling *fillings)
{
    require_on_parse(all, condition, fillings);
    all->has_no_quick = true;
}

static void require_same_functions(conditions *all, pqbi_calls calls)
{
    for (size_t i = 0; i < calls.function_count; i++)
        require(all, pqbi_same_function_sql,
                PQBI_FILL({"oid", .number = calls.functions[i].oid},
                          {"version", .number = calls.functions[i].version}));
    for (size_t i = 0; (calls.effect & PQBI_EFFECT_VOUCHED) && i < calls.function_count; i++)
        require(all, pqbi_still_harmless_sql, PQBI_FILL({"oid", .number = calls.functions[i].oid}));
}

static bool is_guarded(const pqbi_table *table)
{
    return table->uses != 0 && table->oid != InvalidOid;
}

/* ---- Conditions on one table ---- */

static void add_oids(pqbi_buffer *out, pqbi_oids list, const char *before, const char *after)
{
    for (size_t i = 0; i < list.count; i++)
        pqbi_buffer_format(out, "%s%s%u%s", i > 0 ? "," : "", before, list.oids[i], after);
}

/* The members, as the literal of an array. */
static void add_member_array(pqbi_buffer *out, const pqbi_table *table)
{
    pqbi_buffer_text(out, "'{");
    add_oids(out, table->members, "", "");
    pqbi_buffer_text(out, "}'");
}

/* The members, as the right side of an =. */
static void add_member_operand(pqbi_buffer *out, const pqbi_table *table)
{
    if (!table->is_partitioned) {
        pqbi_buffer_text(out, "c.oid");
        return;
    }
    pqbi_buffer_text(out, "ANY (");
    add_member_array(out, table);
    pqbi_buffer_text(out, ")");
}

static void require_same_members(conditions *all, const pqbi_table *table)
{
    pqbi_buffer array = {0};

    add_member_array(&array, table);
    require_on_parse(all, pqbi_same_members_sql, PQBI_FILL({"members", .sql = array.bytes}));
    all->sql.failed |= array.failed;
    pqbi_buffer_free(&array);
}

static void require_same_list(conditions *all, const pqbi_template *condition, const char *members,
                              const char *list)
{
    require_on_parse(all, condition, PQBI_FILL({"tables", .sql = members}, {"list", .sql = list}));
}

static void require_same_for_writing(conditions *all, const pqbi_facts *facts,
                                     const pqbi_table *table, const char *members)
{
    const pqbi_shape *const shape = facts->shape;
    const bool is_target = table == pqbi_target(facts);

    if (table->is_partitioned || table->may_have_triggers)
        require_same_list(all, pqbi_same_triggers_sql, members, table->triggers_literal);
    else
        require_on_parse(all, pqbi_no_triggers_sql, NULL);
    if (table->is_partitioned || table->has_checks)
        require_same_list(all, pqbi_same_checks_sql, members, table->checks_literal);
    else
        require_on_parse(all, pqbi_no_checks_sql, NULL);
    /* To an insert that fails on a conflict, a new index can only bring an error. */
    if (!is_target || pqbi_shape_does(shape, PQBI_SEARCHES) ||
        shape->conflict != PQBI_CONFLICT_FAILS)
        require_same_list(all, pqbi_same_indexes_sql, members, table->indexes_literal);

    require_same_functions(all, table->checks);
    for (size_t i = 0; i < table->column_count; i++) {
        const pqbi_column *const column = &table->columns[i];
        require_same_functions(all, column->default_calls);
        /* The merged statement leaves such a column out, so the server no longer checks this. */
        if (is_target && pqbi_is_given_default(facts, column))
            require_slowly(all, pqbi_may_insert_sql,
                           PQBI_FILL({"column", .number = column->number}));
    }
}

static void require_same_queries(conditions *all, const pqbi_table *table)
{
    if (table->is_view || pqbi_applies_policies(table)) {
        require_on_parse(all, pqbi_same_queries_sql,
                         PQBI_FILL({"list", .sql = table->queries_literal}));
        require_same_functions(all, table->queries.calls);
    } else if (table->has_row_security) {
        require(all, pqbi_spares_role_sql, PQBI_FILL({"oid", .number = table->oid}));
    }
}

static void require_same_table(conditions *all, const pqbi_facts *facts, const pqbi_table *table)
{
    pqbi_buffer members = {0};

    add_member_operand(&members, table);
    if (facts->database.has_citus)
        require_slowly(all, pqbi_not_distributed_sql, PQBI_FILL({"tables", .sql = members.bytes}));
    /* A partition that is written could become one of a table that is read. */
    if (table->is_partitioned && pqbi_shape_does(facts->shape, PQBI_MODIFIES))
        require_same_members(all, table);
    if (pqbi_is_written(table))
        require_same_for_writing(all, facts, table, members.bytes);
    require_same_queries(all, table);
    all->sql.failed |= members.failed;
    pqbi_buffer_free(&members);
}

/* ---- Conditions on the rest ---- */

static void require_same_types(conditions *all, const pqbi_facts *facts)
{
    for (size_t i = 0; i < facts->type_count; i++) {
        const pqbi_type *const type = &facts->types[i];
        require_same_functions(all, type->checks);
        require_same_functions(all, type->casts);
        if (type->kind == PQBI_KIND_DOMAIN)
            require(all, pqbi_same_domain_sql,
                    PQBI_FILL({"oid", .number = type->oid}, {"version", .number = type->version},
                              {"list", .sql = type->checks_literal}));
    }
}

/* The triggers' own rows are among the conditions on their table. */
static void require_same_triggers(conditions *all, const pqbi_facts *facts)
{
    for (size_t i = 0; i < facts->trigger_count; i++) {
        const pqbi_trigger *const trigger = &facts->triggers[i];
        if (trigger->depends_on_role)
            require(all, pqbi_same_replica_sql,
                    PQBI_FILL({"setting", .sql = facts->session.is_replica ? "true" : "false"}));
        if (trigger->fires && trigger->voucher != InvalidOid)
            require(all, pqbi_is_vouched_for_sql, PQBI_FILL({"oid", .number = trigger->voucher}));
        if (trigger->fires && trigger->is_harmless)
            require(all, pqbi_still_harmless_sql, PQBI_FILL({"oid", .number = trigger->function}));
        /* One that does not fire may yet have been read, to see whether rows change partitions. */
        if (pqbi_is_judged_by_body(trigger) || pqbi_target(facts)->is_partitioned)
            require(all, pqbi_same_function_sql,
                    PQBI_FILL({"oid", .number = trigger->function},
                              {"version", .number = trigger->version}));
    }
    require_same_functions(all, pqbi_target(facts)->queries.condition_calls);
}

static void require_same_cascade(conditions *all, const pqbi_cascade *cascade)
{
    pqbi_buffer tables = {0};

    if (cascade->tables.count == 0)
        return;
    pqbi_buffer_text(&tables, "ANY ('{");
    add_oids(&tables, cascade->tables, "", "");
    pqbi_buffer_text(&tables, "}')");
    require_same_list(all, pqbi_same_triggers_sql, tables.bytes, cascade->triggers_literal);
    require_same_list(all, pqbi_same_checks_sql, tables.bytes, cascade->checks_literal);
    require_on_parse(all, pqbi_no_rules_sql, PQBI_FILL({"tables", .sql = tables.bytes}));
    require_same_functions(all, cascade->checks);
    all->sql.failed |= tables.failed;
    pqbi_buffer_free(&tables);
}

/* The footprint has made sure that the name is plain enough to stand in a string. */
static void require_no_table(conditions *all, const char *name)
{
    pqbi_buffer literal = {0};

    pqbi_buffer_format(&literal, "'%s'", name);
    require(all, pqbi_no_such_table_sql, PQBI_FILL({"name_literal", .sql = literal.bytes}));
    all->sql.failed |= literal.failed;
    pqbi_buffer_free(&literal);
}

static void require_same_statement(conditions *all, const pqbi_facts *facts)
{
    require(all, pqbi_same_array_nulls_sql,
            PQBI_FILL({"setting", .sql = facts->session.array_nulls ? "'on'" : "'off'"}));
    if (facts->outlasts_changes)
        require(all, pqbi_same_session_sql,
                PQBI_FILL({"session", .sql = facts->session.session_literal}));
    if (!facts->database.has_citus)
        require(all, pqbi_no_citus_sql, NULL);
    /* A new operator brings a new parse, and the merged statement sees no new cast until the next.
     */
    require_on_parse(all, pqbi_same_operators_and_casts_sql,
                     PQBI_FILL({"list", .sql = facts->database.operators_and_casts_literal}));
    for (size_t i = 0; i < facts->function_count; i++) {
        const pqbi_named_calls *const named = &facts->functions[i];
        require_same_functions(all, named->calls);
        if (named->name_literal[0] != '\0')
            require(all, pqbi_same_namesakes_sql,
                    PQBI_FILL({"name_literal", .sql = named->name_literal},
                              {"list", .sql = named->namesakes_literal}));
    }
    for (size_t i = 0; i < facts->table_count; i++)
        if (facts->tables[i].uses != 0 && facts->tables[i].oid == InvalidOid)
            require_no_table(all, pqbi_names_at(&facts->dependencies.tables, i));
    require_same_triggers(all, facts);
    require_same_cascade(all, &facts->cascade);
    require_same_types(all, facts);
    for (size_t i = 0; i < facts->width; i++) {
        const Oid type = facts->parameter_types[i];
        if (pqbi_type_kind(facts, type) == PQBI_KIND_ARRAY)
            require(all, pqbi_no_cast_from_text_sql, PQBI_FILL({"oid", .number = type}));
    }
}

/* ---- The whole ---- */

/*
 * True if every change that matters would set the xmax of a row that an old snapshot sees. The
 * first trigger does, in pg_class. Citus adds a trigger to each table that it distributes, so on
 * its servers that matters to lookups too. A new policy replaces no row either.
 */
static bool changes_show(const pqbi_facts *facts, const pqbi_table *table)
{
    if (table->is_view || pqbi_applies_policies(table) ||
        (table->is_partitioned && pqbi_shape_does(facts->shape, PQBI_MODIFIES)))
        return false;
    return !(pqbi_is_written(table) || facts->database.has_citus) ||
           !(table->may_have_triggers || table->is_partitioned);
}

static void add_way_to_find(pqbi_buffer *out, const char *spelling, const pqbi_table *table)
{
    const pqbi_template *way = pqbi_by_name_sql;

    if (spelling[0] == '.')
        way = pqbi_in_schema_sql;
    else if (spelling[0] >= '0' && spelling[0] <= '9')
        way = pqbi_by_oid_sql;
    pqbi_add_template(out, way, PQBI_FILL({"name_literal", .sql = table->name_literal}));
}

/* Adds the conditions on table n to those given. */
static void add_column(pqbi_buffer *sql, const pqbi_facts *facts, size_t n, conditions *all)
{
    const pqbi_table *const table = &facts->tables[n];
    pqbi_buffer constants = {0};
    pqbi_buffer found = {0};

    require_same_table(all, facts, table);
    add_way_to_find(&found, pqbi_names_at(&facts->dependencies.tables, n), table);
    add_oids(&constants, table->members, "'", "'::pg_catalog.regclass");
    if (n == 0 && facts->cascade.tables.count > 0) {
        pqbi_buffer_text(&constants, ",");
        add_oids(&constants, facts->cascade.tables, "'", "'::pg_catalog.regclass");
    }
    pqbi_add_template(
        sql, pqbi_guard_sql,
        PQBI_FILL({"table", .sql = found.bytes}, {"definition", .sql = table->definition_literal},
                  {"conditions", .sql = all->sql.length > 0 ? all->sql.bytes : ""},
                  {"changes_show", .sql = changes_show(facts, table) ? "true" : "false"},
                  {"member_constants", .sql = constants.bytes},
                  {"snapshot_too_old", .sql = "'" PQBI_SNAPSHOT_TOO_OLD "'"},
                  {"table_changed", .sql = "'" PQBI_TABLE_CHANGED "'"}));
    pqbi_buffer_text(&all->quick, " ");
    pqbi_add_template(&all->quick, pqbi_same_parse_sql,
                      PQBI_FILL({"table", .sql = found.bytes}, {"oid", .number = table->oid},
                                {"member_constants", .sql = constants.bytes}));
    sql->failed |= all->sql.failed || constants.failed || found.failed;
    pqbi_buffer_free(&constants);
    pqbi_buffer_free(&found);
}

#define LABEL " AS \"" PQBI_OWN_PREFIX "guard\""

#define QUOTE "$pqb$"

static void write_quick_guard(pqbi_buffer *sql, const conditions *all, const pqbi_buffer *guard)
{
    pqbi_buffer literal = {0};

    sql->failed |= all->quick.failed || guard->failed;
    if (sql->failed || all->has_no_quick || strstr(guard->bytes, QUOTE) != NULL)
        return;
    /* A row IS NOT NULL only once all of its columns have been worked out. */
    pqbi_buffer_format(&literal, QUOTE "SELECT FROM (%s) guard WHERE guard IS NOT NULL" QUOTE,
                       guard->bytes);
    pqbi_add_template(sql, pqbi_quick_guard_sql,
                      PQBI_FILL({"conditions", .sql = all->quick.bytes},
                                {"guard_literal", .sql = literal.bytes}));
    sql->failed |= literal.failed;
    pqbi_buffer_free(&literal);
}

void pqbi_write_guard(pqbi_buffer *sql, pqbi_buffer *quick_sql, const pqbi_facts *facts)
{
    conditions all = {.has_no_quick = !facts->database.may_guard_quickly};
    size_t columns = 0;

    /* These go with the first table. */
    require_same_statement(&all, facts);
    for (size_t i = 0; i < facts->table_count; i++) {
        if (!is_guarded(&facts->tables[i]))
            continue;
        pqbi_buffer_text(sql, columns++ == 0 ? "SELECT " : ", ");
        add_column(sql, facts, i, &all);
        pqbi_buffer_text(sql, LABEL);
        pqbi_buffer_reset(&all.sql);
    }
    if (columns == 0) {
        pqbi_buffer_text(sql, "SELECT ");
        pqbi_add_template(sql, pqbi_guard_of_no_table_sql,
                          PQBI_FILL({"conditions", .sql = all.sql.bytes},
                                    {"table_changed", .sql = "'" PQBI_TABLE_CHANGED "'"}));
        pqbi_buffer_text(sql, LABEL);
        sql->failed |= all.sql.failed;
        all.has_no_quick = true;
    }
    write_quick_guard(quick_sql, &all, sql);
    pqbi_buffer_free(&all.sql);
    pqbi_buffer_free(&all.newest);
    pqbi_buffer_free(&all.quick);
}
