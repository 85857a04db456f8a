#include "sql/conjuncts.h"

#include "sql/words.h"

#include <stdint.h>

static bool take_parameter(pqbi_span *rest, pqbi_equality *equality)
{
    equality->parameter = pqbi_span_take_parameter(rest, &equality->cast);
    return equality->parameter != SIZE_MAX;
}

static bool take_column(pqbi_span *rest, pqbi_equality *equality)
{
    equality->column = pqbi_span_take_name(rest);
    return !pqbi_span_is_empty(equality->column) && !pqbi_is_value_word(*equality->column.first);
}

/* With one item, IN means =. */
static bool take_comparison(pqbi_span *rest, pqbi_equality *equality)
{
    pqbi_span list;

    if (pqbi_span_take(rest, "="))
        return take_parameter(rest, equality);
    return pqbi_span_take(rest, "in") && pqbi_span_take_group(rest, &list) &&
           take_parameter(&list, equality) && pqbi_span_is_empty(list);
}

static bool read_equality(pqbi_span conjunct, pqbi_equality *equality)
{
    const bool matched =
        conjunct.first->kind == PQBI_TOKEN_PARAMETER
            ? take_parameter(&conjunct, equality) && pqbi_span_take(&conjunct, "=") &&
                  take_column(&conjunct, equality)
            : take_column(&conjunct, equality) && take_comparison(&conjunct, equality);
    return matched && pqbi_span_is_empty(conjunct);
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than PQBI_MAX_DEPTH */
static void read_chain(pqbi_shape *shape, pqbi_span chain)
{
    /* A subquery may be a condition by itself, and its own ANDs follow one of these words. */
    static const char *const breaks[] = {"or", "select", "order", "limit", "offset", NULL};

    if (pqbi_span_has_any(chain, breaks))
        return;
    for (pqbi_span conjunct; pqbi_span_next_conjunct(&chain, &conjunct);) {
        pqbi_span after = conjunct;
        pqbi_span inside;
        if (pqbi_span_take_group(&after, &inside) && pqbi_span_is_empty(after))
            read_chain(shape, inside);
        else if (shape->equality_count < PQBI_MAX_EQUALITIES &&
                 read_equality(conjunct, &shape->equalities[shape->equality_count]))
            shape->equality_count++;
    }
}

void pqbi_read_conjuncts(pqbi_shape *shape)
{
    read_chain(shape, shape->condition);
}
