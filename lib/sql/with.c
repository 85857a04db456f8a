#include "sql/with.h"

#include "sql/from.h"

/* A query cannot have two. */
static bool add_place(pqbi_shape *shape, const pqbi_token *query)
{
    const pqbi_token *word = query;

    while (pqbi_token_is(*word, "("))
        word++;
    if (pqbi_is_keyword(word, "with") || shape->with_place_count == PQBI_MAX_WITH_PLACES)
        return false;
    shape->with_places[shape->with_place_count++] = query;
    return true;
}

/* In ((SELECT ...) UNION SELECT ...) the second query has no parenthesis of its own. */
static bool add_subqueries(pqbi_shape *shape, pqbi_span span)
{
    static const char *const set_operations[] = {"union", "intersect", "except", NULL};

    for (const pqbi_token *at = span.first; at != span.end;) {
        const bool opens_query = pqbi_token_is(*at, "(") && pqbi_starts_query(at + 1);
        if (opens_query ? !add_place(shape, at + 1) : pqbi_is_any_keyword(at, set_operations))
            return false;
        at = opens_query ? pqbi_token_step(at) : at + 1;
    }
    return true;
}

/* True if one of its queries may be read twice. Two copies of it might choose different rows. */
static bool is_shared(const pqbi_shape *shape)
{
    char name[PQBI_NAME_SIZE];

    for (const pqbi_token *at = shape->with.first; at != shape->with.end;
         at = pqbi_token_step(at)) {
        size_t readers = 0;
        if (!pqbi_token_name(*at, shape->dialect, name))
            continue;
        for (size_t i = 1; i < shape->table_count; i++)
            readers += pqbi_token_names(shape->tables[i].first, shape->dialect, name);
        if (readers > 1)
            return true;
    }
    return false;
}

bool pqbi_place_with(pqbi_shape *shape)
{
    /* What follows an INSERT's rows cannot see the run, and a FROM cannot hold a parameter. */
    pqbi_span blind[] = {shape->returning, {0}, {0}};
    pqbi_span subquery;

    if (!pqbi_span_has_parameter(shape->with))
        return true;
    if (shape->verb == PQBI_VERB_INSERT) {
        blind[1] = shape->assignments;
        blind[2] = shape->condition;
    }
    for (size_t i = 0; i < sizeof blind / sizeof *blind; i++)
        if (pqbi_next_subquery(&blind[i], &subquery))
            return false;
    if (!pqbi_span_is_empty(shape->from))
        return false;
    if (!pqbi_span_is_empty(shape->query))
        return add_place(shape, shape->query.first);
    return add_subqueries(shape, (pqbi_span){shape->target.end, shape->all.end}) &&
           (shape->with_place_count == 1 || (shape->with_place_count > 1 && !is_shared(shape)));
}
