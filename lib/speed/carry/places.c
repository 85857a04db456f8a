/*
 * Where in a statement a value can be taken from a slot. Two things must hold there.
 *
 * The planner cannot see the value, so it must have no use for it: the value is only stored or
 * returned, or a key finds the one row whatever the condition's values are.
 *
 * Its type is learnt once, so the check of one table's columns must show that it still holds: it is
 * given by a cast, or follows from those columns alone.
 */
#include "speed/carry/carry.h"
#include "sql/words.h"

typedef struct reader {
    const pqbi_carrier *carrier;
    uint8_t *places;
    pqbi_place in_condition;
} reader;

static const char *const subqueries[] = {"select", "values", "table", "with", NULL};

/* A function can be replaced, and a field's type changed, with no change to any column. */
static bool has_call_or_field(pqbi_span item)
{
    for (const pqbi_token *at = item.first; at != item.end; at++)
        if (pqbi_token_is(*at, "(")
                ? pqbi_token_is_name(at - 1) &&
                      (pqbi_word_kind_of(at[-1]) != PQBI_WORD_SYNTAX || pqbi_token_is(at[-2], "."))
                : pqbi_token_is(*at, ".") && !pqbi_token_is_name(at - 1))
            return true;
    return false;
}

static bool is_cast(const pqbi_token *parameter)
{
    return pqbi_token_is(parameter[1], "::") ||
           (pqbi_token_is(parameter[-1], "(") && pqbi_is_keyword(parameter + 1, "as"));
}

static void mark(const reader *r, pqbi_span span, pqbi_place place, bool can_infer)
{
    const pqbi_place untyped = place == PQBI_PLACE_FREE ? PQBI_PLACE_UNTYPED : PQBI_PLACE_PLANNED;

    for (const pqbi_token *at = span.first; at != span.end; at++) {
        if (at->kind != PQBI_TOKEN_PARAMETER)
            continue;
        const size_t value = pqbi_parameter_index(at);
        const bool has_type = can_infer || is_cast(at) || r->carrier->form.types[value] != 0;
        const pqbi_place own = has_type ? place : untyped;
        if (own > r->places[value])
            r->places[value] = (uint8_t)own;
    }
}

static void refuse(const reader *r, pqbi_span span)
{
    mark(r, span, PQBI_PLACE_PLANNED, false);
}

static void read_item(const reader *r, pqbi_span item, pqbi_place place)
{
    if (pqbi_span_mentions_any(item, subqueries))
        refuse(r, item);
    else
        mark(r, item, place,
             pqbi_span_length(item) == 1 ||
                 (!r->carrier->outline.is_joined && !has_call_or_field(item)));
}

static void read_list(const reader *r, pqbi_span list)
{
    for (pqbi_span item; pqbi_span_next_item(&list, &item);)
        read_item(r, item, PQBI_PLACE_FREE);
}

static void read_rows(const reader *r, pqbi_span rows)
{
    for (pqbi_span row; pqbi_span_take_group(&rows, &row); (void)pqbi_span_take(&rows, ","))
        read_list(r, row);
    refuse(r, rows);
}

static void read_assignments(const reader *r, pqbi_span list)
{
    for (pqbi_span item; pqbi_span_next_item(&list, &item);) {
        if (pqbi_span_length(item) > 2 && pqbi_token_is_name(item.first) &&
            pqbi_token_is(item.first[1], "="))
            read_item(r, (pqbi_span){item.first + 2, item.end}, PQBI_PLACE_FREE);
        else
            refuse(r, item);
    }
}

static void read_clause(const reader *r, pqbi_span clause)
{
    if (pqbi_span_take(&clause, "select") || pqbi_span_take(&clause, "returning"))
        read_list(r, clause);
    else if (pqbi_span_take(&clause, "values"))
        read_rows(r, clause);
    else if (pqbi_span_take(&clause, "set"))
        read_assignments(r, clause);
    else if (pqbi_span_take(&clause, "where"))
        for (pqbi_span conjunct; pqbi_span_next_conjunct(&clause, &conjunct);)
            read_item(r, conjunct, r->in_condition);
    else
        refuse(r, clause);
}

static bool starts_clause(const pqbi_token *token)
{
    static const char *const words[] = {"select", "values",    "set", "using",
                                        "on",     "returning", NULL};
    return pqbi_is_any_keyword(token, words) || pqbi_starts_query_clause(token);
}

/* Whether a value's type may come from another query, or from a field that an INSERT names. */
static bool has_remote_types(const pqbi_outline *outline)
{
    return pqbi_has_set_operation(outline->main) || pqbi_span_has(outline->columns, ".");
}

void pqbi_find_places(const pqbi_carrier *carrier, uint8_t *places)
{
    const pqbi_outline *const outline = &carrier->outline;
    const pqbi_span main = outline->main;
    reader r = {carrier, places, PQBI_PLACE_PLANNED};

    if (outline->kind <= PQBI_OUTLINE_OPAQUE || has_remote_types(outline)) {
        memset(places, PQBI_PLACE_PLANNED, carrier->form.value_count);
        return;
    }
    if (!outline->is_joined)
        r.in_condition =
            pqbi_span_is_empty(outline->condition) ? PQBI_PLACE_FREE : PQBI_PLACE_KEYED;
    refuse(&r, outline->with);
    for (const pqbi_token *first = main.first, *at = first; first != main.end; first = at) {
        do
            at = pqbi_token_step(at);
        while (at != main.end && !starts_clause(at));
        read_clause(&r, (pqbi_span){first, at});
    }
}

/* ---- The columns that a condition fixes ---- */

static bool is_constant(pqbi_span side)
{
    const size_t length = pqbi_span_length(side);

    return (length == 1 || (length == 3 && pqbi_token_is(side.first[1], "::"))) &&
           (side.first->kind == PQBI_TOKEN_PARAMETER || side.first->kind == PQBI_TOKEN_NUMBER ||
            side.first->kind == PQBI_TOKEN_STRING);
}

/* NULL unless this side is a column, and the other a constant. */
static const pqbi_token *fixed_column(pqbi_span side, pqbi_span other)
{
    const pqbi_span name = pqbi_span_take_name(&side);
    return !pqbi_span_is_empty(name) && pqbi_span_is_empty(side) && is_constant(other)
               ? name.end - 1
               : NULL;
}

void pqbi_write_fixed_columns(pqbi_buffer *out, const pqbi_carrier *carrier)
{
    pqbi_span chain = carrier->outline.condition;
    const bool is_chain = !pqbi_span_has(chain, "or");
    char name[PQBI_NAME_SIZE];

    pqbi_buffer_text(out, "{\"\"");
    for (pqbi_span left, right; is_chain && pqbi_span_next_conjunct(&chain, &left);) {
        left = pqbi_span_unwrap(left);
        if (!pqbi_span_cut(&left, "=", &right))
            continue;
        const pqbi_token *column = fixed_column(left, right);
        if (column == NULL)
            column = fixed_column(right, left);
        if (column != NULL && pqbi_token_name(*column, carrier->dialect, name) &&
            strpbrk(name, "\"\\") == NULL)
            pqbi_buffer_format(out, ",\"%s\"", name);
    }
    pqbi_buffer_text(out, "}");
}
