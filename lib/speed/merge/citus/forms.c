/* Chooses a statement's form on Citus, and writes those of lookups, updates and deletes. */
#include "speed/merge/citus/citus.h"

/* ---- The SQL ---- */

/* Citus sends a statement to one shard only if it can work the tenant out while it plans. */
static void put_tenant(const pqbi_writer *w, size_t parameter)
{
    pqbi_put(w, parameter == w->recipe->citus.parameter ? "($%zu[1])" : PQBI_VALUE, parameter + 1);
}

/* The run, and the condition. ANY leaves out the shards that have none of the keys. */
static void put_join(const pqbi_writer *w)
{
    const pqbi_citus_recipe *const citus = &w->recipe->citus;

    if (citus->route == PQBI_SPREAD)
        pqbi_put(w,
                 " @run WHERE (@condition) AND " PQBI_COLUMN " OPERATOR(pg_catalog.=) ANY ($%zu)",
                 citus->column->name, citus->parameter + 1);
    else
        pqbi_put(w, " @outer_run WHERE (@condition)");
}

static void put_own_column(const pqbi_writer *w, size_t parameter)
{
    (void)parameter;
    pqbi_put(w, "(" PQBI_COLUMN ")", w->recipe->citus.column->name);
}

/*
 * For a lookup whose one value is its key. Each shard is sent the keys once, and searches its index
 * without planning for each of them. Only the coordinator joins the rows with the run.
 */
static void put_lookup_of_keys(pqbi_writer *w)
{
    const char *const key = w->recipe->citus.column->name;

    w->put_parameter = put_own_column;
    pqbi_put(w, "SELECT ");
    pqbi_put_results(w, "found");
    pqbi_put(w,
             PQBI_OWN_POSITION
             " FROM (SELECT @items" PQBI_COLUMN " FROM @target WHERE (@condition)"
             " AND " PQBI_COLUMN " OPERATOR(pg_catalog.=) ANY (COALESCE((SELECT $1))) OFFSET 0)"
             " found (@columns, k), @run WHERE found.k OPERATOR(pg_catalog.=) " PQBI_VALUE,
             key, key, (size_t)1);
}

/* ---- The choice ---- */

/* True if it makes a row of each that it finds, and ANY can stand beside the column's equality. */
static bool is_plain_lookup(const pqbi_facts *facts, const pqbi_column *column)
{
    const pqbi_span list =
        pqbi_select_list((pqbi_span){facts->shape->all.first + 1, facts->shape->all.end});
    pqbi_span rest = {facts->shape->condition.end, facts->shape->all.end};

    if (pqbi_span_length(rest) == 2 && pqbi_span_take(&rest, "limit") &&
        rest.first->kind == PQBI_TOKEN_NUMBER && rest.first->text[0] > '0' &&
        rest.first->length <= 2 && pqbi_hold_unique_key(facts, PQBI_MATCHED))
        rest.first++;
    return pqbi_span_is_empty(rest) && list.first == facts->shape->all.first + 1 &&
           !pqbi_span_has(list, "(") && !pqbi_span_has(list, "[") &&
           !pqbi_span_has_parameter(list) &&
           pqbi_cast_keeps_value(facts, column->parameter, column->cast) &&
           !pqbi_has_own_equality(facts, column->type);
}

/* The column is a tenant if the statement needs other keys beside it. */
static bool is_tenant(const pqbi_facts *facts, const pqbi_column *column)
{
    uint64_t own_indexes = column->unique_indexes;

    for (size_t i = 0; i < pqbi_target(facts)->column_count; i++)
        if (&pqbi_target(facts)->columns[i] != column)
            own_indexes &= ~pqbi_target(facts)->columns[i].unique_indexes;
    return facts->shape->equality_count > 1 && own_indexes == 0;
}

/* A worker would run these under its own settings, and for its shards in any order. */
static bool reaches_more(const pqbi_facts *facts, const pqbi_recipe *recipe)
{
    return pqbi_reads_more(facts) || facts->table_count > 1 || pqbi_target(facts)->is_view ||
           pqbi_applies_policies(pqbi_target(facts)) || recipe->runs_other_queries ||
           recipe->checks_references;
}

pqbi_merge_reason pqbi_citus_rewrite(const pqbi_footprint *footprint, pqbi_recipe *recipe)
{
    const pqbi_facts *const facts = footprint->facts;
    const pqbi_oids distribution = pqbi_target(facts)->distribution;
    pqbi_writer w = pqbi_writer_to(&recipe->sql, facts, recipe);
    const bool writes = pqbi_shape_does(facts->shape, PQBI_MODIFIES);

    if (reaches_more(facts, recipe) || distribution.count != PQBI_DISTRIBUTION_PARTS)
        return PQBI_WHY_DISTRIBUTED;
    /* Some of Citus's ways between its nodes convert text from the client's encoding twice. */
    if (!facts->session.same_encoding)
        return PQBI_WHY_SHARD_ENCODING;

    const Oid method = distribution.oids[PQBI_DISTRIBUTION_METHOD];
    const pqbi_column *const column =
        pqbi_column_numbered(facts, distribution.oids[PQBI_DISTRIBUTION_COLUMN]);
    if (method != (column != NULL ? 'h' : 'n'))
        return PQBI_WHY_DISTRIBUTED;
    recipe->citus = (pqbi_citus_recipe){.route = column != NULL ? PQBI_SPREAD : PQBI_ONE_SHARD,
                                        .column = column,
                                        .parameter = SIZE_MAX,
                                        .shard_count = distribution.oids[PQBI_DISTRIBUTION_SHARDS]};
    recipe->may_sum = false;
    if (pqbi_shape_does(facts->shape, PQBI_INSERTS))
        return pqbi_citus_insert(footprint, recipe);

    if (writes &&
        (recipe->in_order || recipe->pin_count > 0 || (column != NULL && column->is_updated)))
        return PQBI_WHY_SHARD_ORDER;
    /* Keys that are equal, and do not look it, could change places between tenants' rounds. */
    if ((writes && !recipe->exact_keys) ||
        (column != NULL && column->match < (writes ? PQBI_MATCHED_AS_KEY : PQBI_MATCHED)))
        return PQBI_WHY_SHARD_KEY;
    recipe->numbered = recipe->returns_positions = true;
    recipe->citus.parameter = column != NULL ? column->parameter : SIZE_MAX;
    if (column != NULL &&
        (is_tenant(facts, column) || !pqbi_is_plain_key(facts, column, column->parameter) ||
         !(writes || is_plain_lookup(facts, column)))) {
        recipe->citus.route = PQBI_BY_TENANT;
        w.put_parameter = put_tenant;
    }
    if (writes) {
        pqbi_put(&w, "@change");
        put_join(&w);
        pqbi_put(&w, " RETURNING @items" PQBI_OWN_POSITION " AS " PQBI_POSITION);
    } else if (column == NULL || recipe->citus.route == PQBI_BY_TENANT) {
        pqbi_put_lookup(&w);
    } else if (recipe->width == 1 && pqbi_parameter_uses(facts, 0) == 1 && column->starts_index) {
        put_lookup_of_keys(&w);
        /* Citus cannot see the keys, so even a few go to every shard. */
        recipe->citus.parameter = SIZE_MAX;
    } else {
        pqbi_put(&w, "SELECT @items" PQBI_OWN_POSITION " FROM @target,");
        put_join(&w);
    }
    return PQBI_WHY_NONE;
}
