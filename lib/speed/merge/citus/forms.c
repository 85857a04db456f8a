/* Chooses a statement's form on Citus, and writes those of lookups, updates and deletes. */
#include "speed/merge/citus/forms.h"
#include "catalog/casts.h"
#include "speed/merge/rules.h"

/* ---- The SQL ---- */

/*
 * The column stands in for its parameter, if it is given. So does a tenant's first value, since
 * Citus sends a statement to one shard only if it can work the tenant out while it plans.
 */
static void put_routed(const pqbi_writer *w, const char *keyword, pqbi_span span,
                       const pqbi_column *column)
{
    const pqbi_citus_recipe *const citus = &w->recipe->citus;
    const pqbi_token *start = span.first;

    pqbi_put(w, pqbi_span_is_empty(span) ? "" : keyword);
    for (const pqbi_token *at = span.first; at != span.end; at++) {
        if (pqbi_parameter_index(at) != citus->parameter ||
            (citus->route != PQBI_BY_TENANT && column == NULL))
            continue;
        pqbi_put_span(w, (pqbi_span){start, at}, PQBI_SEES_RUN);
        pqbi_put(w, " (");
        if (column != NULL)
            pqbi_put_column(w, column);
        else
            pqbi_buffer_format(w->sql, "$%zu[1]", citus->parameter + 1);
        pqbi_put(w, ") ");
        start = at + 1;
    }
    pqbi_put_span(w, (pqbi_span){start, span.end}, PQBI_SEES_RUN);
}

/* The run, and the condition. ANY leaves out the shards that have none of the keys. */
static void put_join(const pqbi_writer *w, const pqbi_column *column)
{
    const bool is_spread = w->recipe->citus.route == PQBI_SPREAD;

    if (is_spread) {
        pqbi_put(w, " (");
        pqbi_put_arrays(w, true, false);
        pqbi_put(w, ") " PQBI_RUN);
    } else {
        pqbi_put_outer_run(w, 0);
    }
    put_routed(w, " WHERE (", w->shape->condition, NULL);
    pqbi_put(w, is_spread ? ") AND " : ")");
    if (is_spread) {
        pqbi_put_column(w, column);
        pqbi_buffer_format(w->sql, " OPERATOR(pg_catalog.=) ANY ($%zu)",
                           w->recipe->citus.parameter + 1);
    }
}

static void put_change(const pqbi_writer *w, const pqbi_column *column)
{
    pqbi_put_verb(w);
    put_routed(w, " SET ", w->shape->assignments, NULL);
    pqbi_put(w, pqbi_shape_does(w->shape, PQBI_UPDATES) ? " FROM" : " USING");
    put_join(w, column);
    pqbi_put_returning(w, PQBI_RUN "." PQBI_POSITION);
}

static pqbi_span select_list(const pqbi_shape *shape)
{
    return pqbi_select_list((pqbi_span){shape->all.first + 1, shape->all.end});
}

static void put_spread_lookup(const pqbi_writer *w, const pqbi_column *column)
{
    pqbi_put(w, "SELECT ");
    pqbi_put_items(w, select_list(w->shape));
    pqbi_put(w, PQBI_RUN "." PQBI_POSITION " ");
    pqbi_put_verb(w);
    pqbi_put(w, ",");
    put_join(w, column);
}

/*
 * For a lookup whose one value is its key. Each shard is sent the keys once, and searches its index
 * without planning for each of them. Only the coordinator joins the rows with the run.
 */
static void put_lookup_of_keys(const pqbi_writer *w, const pqbi_column *column)
{
    pqbi_put(w, "SELECT ");
    pqbi_put_results(w, "found");
    pqbi_put(w, PQBI_RUN "." PQBI_POSITION " FROM (SELECT ");
    pqbi_put_items(w, select_list(w->shape));
    pqbi_put_column(w, column);
    pqbi_put(w, " ");
    pqbi_put_verb(w);
    put_routed(w, " WHERE (", w->shape->condition, column);
    pqbi_put(w, ") AND ");
    pqbi_put_column(w, column);
    pqbi_put(w, " OPERATOR(pg_catalog.=) ANY (COALESCE((SELECT $1))) OFFSET 0) found (");
    for (size_t i = 0; i < w->facts->result_width; i++)
        pqbi_buffer_format(w->sql, "c%zu, ", i);
    pqbi_put(w, "k), (");
    pqbi_put_arrays(w, true, false);
    pqbi_put(w, ") " PQBI_RUN " WHERE found.k OPERATOR(pg_catalog.=) ");
    pqbi_put_parameter(w, 0, PQBI_SEES_RUN);
}

static void put_lookup(const pqbi_writer *w)
{
    pqbi_start_lookup(w);
    put_routed(w, "", w->shape->all, NULL);
    pqbi_end_lookup(w);
}

/* ---- The choice ---- */

/* True if it makes a row of each that it finds, and ANY can stand beside equality n. */
static bool is_plain_lookup(const pqbi_facts *facts, size_t n)
{
    const pqbi_equality *const equality = &facts->shape->equalities[n];
    const pqbi_span list = select_list(facts->shape);
    pqbi_span rest = {facts->shape->condition.end, facts->shape->all.end};

    if (pqbi_span_length(rest) == 2 && pqbi_span_take(&rest, "limit") &&
        rest.first->kind == PQBI_TOKEN_NUMBER && rest.first->text[0] > '0' &&
        rest.first->length <= 2 && pqbi_hold_unique_key(facts, NULL))
        rest.first++;
    return pqbi_span_is_empty(rest) && list.first == facts->shape->all.first + 1 &&
           !pqbi_span_has(list, "(") && !pqbi_span_has(list, "[") &&
           !pqbi_span_has_parameter(list) &&
           pqbi_cast_keeps_value(facts, equality->parameter, equality->cast) &&
           !pqbi_may_be_redefined(facts, "=", pqbi_equality_column(facts, n)->type,
                                  facts->parameter_types[equality->parameter]);
}

/* The column is a tenant if the statement needs other keys beside it. */
static bool find_route(const pqbi_facts *facts, const pqbi_column *column, pqbi_recipe *recipe)
{
    const pqbi_shape *const shape = facts->shape;
    const bool writes = pqbi_shape_does(shape, PQBI_MODIFIES);

    for (size_t n = 0; n < shape->equality_count; n++) {
        const size_t parameter = shape->equalities[n].parameter;
        if (pqbi_equality_column(facts, n) != column || (writes && !recipe->equality_is_key[n]))
            continue;

        bool alone[PQBI_MAX_EQUALITIES] = {false};
        alone[n] = true;
        const bool is_key = shape->equality_count == 1 || pqbi_hold_unique_key(facts, alone);
        recipe->citus.parameter = parameter;
        recipe->citus.route = is_key && pqbi_is_plain_key(facts, column, parameter) &&
                                      (writes || is_plain_lookup(facts, n))
                                  ? PQBI_SPREAD
                                  : PQBI_BY_TENANT;
        return true;
    }
    return false;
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
    const pqbi_writer w = {&recipe->sql, facts, facts->shape, recipe};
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
                                        .parameter = SIZE_MAX,
                                        .shard_count = distribution.oids[PQBI_DISTRIBUTION_SHARDS]};
    recipe->sums_on_server = false;
    if (pqbi_shape_does(facts->shape, PQBI_INSERTS))
        return pqbi_citus_insert(footprint, column, recipe);

    if (writes && (recipe->in_order || recipe->pin_count > 0 ||
                   (column != NULL && pqbi_is_updated(facts, column))))
        return PQBI_WHY_SHARD_ORDER;
    /* Keys that are equal, and do not look it, could change places between tenants' rounds. */
    if ((writes && !recipe->exact_keys) || (column != NULL && !find_route(facts, column, recipe)))
        return PQBI_WHY_SHARD_KEY;
    recipe->numbered = recipe->returns_positions = true;
    if (writes) {
        put_change(&w, column);
    } else if (column == NULL || recipe->citus.route == PQBI_BY_TENANT) {
        put_lookup(&w);
    } else if (recipe->width == 1 && pqbi_parameter_uses(facts, 0) == 1 && column->starts_index) {
        put_lookup_of_keys(&w, column);
        /* Citus cannot see the keys, so even a few go to every shard. */
        recipe->citus.parameter = SIZE_MAX;
    } else {
        put_spread_lookup(&w, column);
    }
    return PQBI_WHY_NONE;
}
