/*
 * Chooses the guard's conditions from those in guard.sql. Each catalog that the guard reads costs
 * as much as several statements, even if it has no rows, so it reads only those that it must.
 */
#include "catalog/footprint.h"
#include "catalog/questions.h"

#include <string.h>

/* Conditions, each after an AND. */
typedef struct conditions {
    pqbi_buffer sql;
    pqbi_buffer newest;
    pqbi_buffer quick; /* those of the quick guard */
    bool has_no_quick;
} conditions;

/* Adds a condition that a new parse would show to be in doubt. False if it is there already. */
static bool require_on_parse(conditions *all, const char *condition, const pqbi_filling *fillings)
{
    pqbi_buffer *const newest = &all->newest;

    pqbi_buffer_reset(newest);
    pqbi_buffer_text(newest, " AND ");
    pqbi_fill(newest, pqbi_template_named(condition), fillings);
    all->sql.failed |= newest->failed;
    if (all->sql.failed || (all->sql.length > 0 && strstr(all->sql.bytes, newest->bytes) != NULL))
        return false;
    pqbi_buffer_text(&all->sql, newest->bytes);
    return true;
}

/* Adds one that the quick guard must ask too. It cannot use the table's row. */
static void require(conditions *all, const char *condition, const pqbi_filling *fillings)
{
    if (require_on_parse(all, condition, fillings))
        pqbi_buffer_text(&all->quick, all->newest.bytes);
}

/* Adds one that no parse shows, and that needs the table's row. */
static void require_slowly(conditions *all, const char *condition, const pqbi_filling *fillings)
{
    require_on_parse(all, condition, fillings);
    all->has_no_quick = true;
}

static void require_same_functions(conditions *all, pqbi_calls calls)
{
    for (size_t i = 0; i < calls.function_count; i++)
        require(all, "same_function",
                PQBI_FILL({"oid", .number = calls.functions[i].oid},
                          {"version", .number = calls.functions[i].version}));
    for (size_t i = 0; (calls.effect & PQBI_EFFECT_VOUCHED) && i < calls.function_count; i++)
        require(all, "still_harmless", PQBI_FILL({"oid", .number = calls.functions[i].oid}));
}

/* ---- Conditions on one table ---- */

static void require_same_for_writing(conditions *all, const pqbi_facts *facts,
                                     const pqbi_table *table, const pqbi_filling *blanks)
{
    const pqbi_shape *const shape = facts->shape;
    const bool is_target = table == pqbi_target(facts);
    const bool may_have_triggers = table->is_partitioned || table->may_have_triggers;
    const bool may_have_checks = table->is_partitioned || *table->check_versions != '\0';

    require_on_parse(all, may_have_triggers ? "same_triggers" : "no_triggers", blanks);
    require_on_parse(all, may_have_checks ? "same_checks" : "no_checks", blanks);
    /* To an insert that fails on a conflict, a new index can only bring an error. */
    if (!is_target || pqbi_shape_does(shape, PQBI_SEARCHES) ||
        shape->conflict != PQBI_CONFLICT_FAILS)
        require_on_parse(all, "same_indexes", blanks);

    require_same_functions(all, table->checks);
    for (size_t i = 0; i < table->column_count; i++) {
        const pqbi_column *const column = &table->columns[i];
        require_same_functions(all, column->default_calls);
        /* The answer about types may be newer than the one that told a domain's default. */
        if (column->domain_version != 0)
            require(all, "same_domain",
                    PQBI_FILL({"oid", .number = column->type},
                              {"version", .number = column->domain_version}));
        /* INSERT ... SELECT cannot say DEFAULT, and a column left out needs no privilege. */
        if (column->is_given_default)
            require_slowly(all, "may_insert", PQBI_FILL({"column", .number = column->number}));
    }
}

static void require_same_table(conditions *all, const pqbi_facts *facts, const pqbi_table *table)
{
    const Oid *const parts = table->distribution.oids;
    const pqbi_filling *const blanks = PQBI_FILL(
        {"oid", .number = table->oid}, {"tables", .array = &table->members},
        {"triggers", .string = table->trigger_versions},
        {"checks", .string = table->check_versions}, {"indexes", .string = table->index_versions},
        {"queries", .string = table->query_versions});

    if (table->distribution.count == PQBI_DISTRIBUTION_PARTS)
        require_slowly(all, "same_distribution",
                       PQBI_FILL({"method", .number = parts[PQBI_DISTRIBUTION_METHOD]},
                                 {"column", .number = parts[PQBI_DISTRIBUTION_COLUMN]}));
    else if (facts->database.has_citus)
        require_slowly(all, "not_distributed", NULL);
    /* A partition that is written could become one of a table that is read. */
    if (table->is_partitioned && pqbi_shape_does(facts->shape, PQBI_MODIFIES))
        require_on_parse(all, "same_members", blanks);
    if (pqbi_is_written(table))
        require_same_for_writing(all, facts, table, blanks);
    if (table->is_view || pqbi_applies_policies(table)) {
        require_on_parse(all, "same_queries", blanks);
        require_same_functions(all, table->queries.calls);
    } else if (table->has_row_security) {
        require(all, "spares_role", blanks);
    }
}

/* ---- Conditions on the rest ---- */

static void require_same_types(conditions *all, const pqbi_facts *facts)
{
    for (size_t i = 0; i < facts->type_count; i++) {
        const pqbi_type *const type = &facts->types[i];
        require_same_functions(all, type->checks);
        require_same_functions(all, type->casts);
        if (type->kind != PQBI_KIND_DOMAIN)
            continue;
        require(all, "same_domain",
                PQBI_FILL({"oid", .number = type->oid}, {"version", .number = type->version}));
        require(all, "same_domain_checks",
                PQBI_FILL({"oid", .number = type->oid}, {"list", .string = type->check_versions}));
    }
}

/* The triggers' own rows are among the conditions on their table. */
static void require_same_triggers(conditions *all, const pqbi_facts *facts)
{
    for (size_t i = 0; i < facts->trigger_count; i++) {
        const pqbi_trigger *const trigger = &facts->triggers[i];
        if (trigger->voucher != InvalidOid)
            require(all, "is_vouched_for", PQBI_FILL({"oid", .number = trigger->voucher}));
        if (trigger->is_harmless)
            require(all, "still_harmless", PQBI_FILL({"oid", .number = trigger->function}));
        if (pqbi_is_judged_by_body(trigger))
            require(all, "same_function",
                    PQBI_FILL({"oid", .number = trigger->function},
                              {"version", .number = trigger->version}));
    }
    if (pqbi_is_written(pqbi_target(facts)) && pqbi_target(facts)->trigger_events != 0)
        require(all, "same_replica",
                PQBI_FILL({"setting", .sql = facts->session.is_replica ? "true" : "false"}));
    require_same_functions(all, pqbi_target(facts)->queries.condition_calls);
}

static void require_same_statement(conditions *all, const pqbi_facts *facts)
{
    require(all, "same_array_nulls",
            PQBI_FILL({"setting", .string = facts->session.array_nulls ? "on" : "off"}));
    if (facts->outlasts_changes)
        require(all, "same_session", PQBI_FILL({"session", .sql = facts->session.session_literal}));
    if (!facts->database.has_citus)
        require(all, "no_citus", NULL);
    /* A new operator brings a new parse, and a merged statement sees no new cast until then. */
    require_on_parse(all, "same_operators_and_casts",
                     PQBI_FILL({"operators", .array = &facts->database.operators},
                               {"casts", .array = &facts->database.casts}));
    for (size_t i = 0; i < facts->function_count; i++) {
        const pqbi_named_calls *const named = &facts->functions[i];
        require_same_functions(all, named->calls);
        if (named->name_literal[0] != '\0')
            require(all, "same_namesakes",
                    PQBI_FILL({"name_literal", .sql = named->name_literal},
                              {"list", .string = named->namesake_versions}));
    }
    /* The footprint has made sure that such a name is plain enough to stand in a string. */
    for (size_t i = 0; i < facts->table_count; i++)
        if (facts->tables[i].oid == InvalidOid)
            require(all, "no_such_table",
                    PQBI_FILL({"name_literal", .string = facts->tables[i].name}));
    require_same_triggers(all, facts);
    if (facts->cascade.tables.count > 0)
        require_on_parse(all, "same_cascade",
                         PQBI_FILL({"tables", .array = &facts->cascade.tables},
                                   {"triggers", .string = facts->cascade.trigger_versions}));
    require_same_types(all, facts);
    for (size_t i = 0; i < facts->width; i++) {
        const Oid type = facts->parameter_types[i];
        if (pqbi_is_of_kind(facts, type, PQBI_KIND_ARRAY))
            require(all, "no_cast_from_text", PQBI_FILL({"oid", .number = type}));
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

static void add_constants(pqbi_buffer *out, pqbi_oids tables)
{
    for (size_t i = 0; i < tables.count; i++)
        pqbi_buffer_format(out, "%s'%u'::pg_catalog.regclass", out->length > 0 ? "," : "",
                           tables.oids[i]);
}

/* Adds the conditions on table n to those given. */
static void add_column(pqbi_buffer *sql, const pqbi_facts *facts, size_t n, conditions *all)
{
    const pqbi_table *const table = &facts->tables[n];
    pqbi_buffer constants = {0};
    pqbi_buffer found = {0};

    require_same_table(all, facts, table);
    pqbi_write_table(&found, table->name, table->name_literal);
    add_constants(&constants, table->members);
    if (n == 0)
        add_constants(&constants, facts->cascade.tables);
    pqbi_fill(sql, pqbi_template_named("guard"),
              PQBI_FILL({"table", .sql = found.bytes},
                        {"definition", .string = table->column_versions},
                        {"conditions", .sql = all->sql.length > 0 ? all->sql.bytes : ""},
                        {"changes_show", .sql = changes_show(facts, table) ? "true" : "false"},
                        {"member_constants", .sql = constants.bytes},
                        {"snapshot_too_old", .string = PQBI_SNAPSHOT_TOO_OLD},
                        {"table_changed", .string = PQBI_TABLE_CHANGED}));
    pqbi_buffer_text(&all->quick, " ");
    pqbi_fill(&all->quick, pqbi_template_named("same_parse"),
              PQBI_FILL({"table", .sql = found.bytes}, {"oid", .number = table->oid},
                        {"member_constants", .sql = constants.bytes}));
    sql->failed |= all->sql.failed || constants.failed || found.failed;
    pqbi_buffer_free(&constants);
    pqbi_buffer_free(&found);
}

#define LABEL " AS \"" PQBI_OWN_PREFIX "guard\""

void pqbi_write_guard(pqbi_buffer *sql, pqbi_buffer *quick_sql, const pqbi_facts *facts)
{
    conditions all = {.has_no_quick = !facts->database.may_guard_quickly};
    size_t columns = 0;

    /* These go with the first table. */
    require_same_statement(&all, facts);
    for (size_t i = 0; i < facts->table_count; i++) {
        if (facts->tables[i].oid == InvalidOid)
            continue;
        pqbi_buffer_text(sql, columns++ == 0 ? "SELECT " : ", ");
        add_column(sql, facts, i, &all);
        pqbi_buffer_text(sql, LABEL);
        pqbi_buffer_reset(&all.sql);
    }
    if (columns == 0) {
        pqbi_buffer_text(sql, "SELECT ");
        pqbi_fill(sql, pqbi_template_named("guard_of_no_table"),
                  PQBI_FILL({"conditions", .sql = all.sql.bytes},
                            {"table_changed", .string = PQBI_TABLE_CHANGED}));
        pqbi_buffer_text(sql, LABEL);
        sql->failed |= all.sql.failed;
        all.has_no_quick = true;
    }
    /* The quick guard has the guard in dollar quotes. */
    quick_sql->failed |= all.quick.failed || sql->failed;
    if (!quick_sql->failed && !all.has_no_quick && strstr(sql->bytes, "$pqb$") == NULL)
        pqbi_fill(quick_sql, pqbi_template_named("quick_guard"),
                  PQBI_FILL({"conditions", .sql = all.quick.bytes}, {"guard", .sql = sql->bytes}));
    pqbi_buffer_free(&all.sql);
    pqbi_buffer_free(&all.newest);
    pqbi_buffer_free(&all.quick);
}

void pqbi_guard_rising(pqbi_buffer *sql, Oid sequence)
{
    pqbi_buffer_text(sql, ", ");
    pqbi_fill(sql, pqbi_template_named("rises"), PQBI_FILL({"oid", .number = sequence}));
}
