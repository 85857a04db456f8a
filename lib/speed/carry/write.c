/* Rewrites a statement so that it takes values from slots, and leaves values or its count there. */
#include "speed/carry/carry.h"
#include "speed/carry/pieces.h"

#define ROWS "\"pqb:rows\""

enum { BEFORE_TEXT, AFTER_TEXT, MOST_COLUMNS = 1600 };

typedef struct writer {
    pqbi_buffer *out;
    const pqbi_carrier *carrier;
    const pqbi_transfer *transfer;
} writer;

bool pqbi_may_take(const pqbi_carrier *carrier, size_t value)
{
    return carrier->places[value] == PQBI_PLACE_FREE ||
           (carrier->places[value] == PQBI_PLACE_KEYED &&
            (carrier->columns == NULL ||
             *PQgetvalue(carrier->columns, 0, PQBI_COLUMNS_HOLD_KEY) == 't'));
}

bool pqbi_can_take(const pqbi_carrier *carrier, size_t value)
{
    return carrier->knowledge == PQBI_PARAMETERS_KNOWN && pqbi_may_take(carrier, value) &&
           !PQgetisnull(carrier->conversions, (int)value, BEFORE_TEXT);
}

bool pqbi_can_count(const pqbi_carrier *carrier)
{
    return carrier->outline.kind > PQBI_OUTLINE_OPAQUE;
}

bool pqbi_needs_rules_check(const pqbi_carrier *carrier)
{
    return carrier->outline.kind != PQBI_OUTLINE_QUERY && !carrier->outline.reads_target;
}

bool pqbi_can_give(const pqbi_carrier *carrier, size_t column)
{
    const pqbi_outline *const outline = &carrier->outline;
    pqbi_span items;
    size_t place = 0;

    return column < MOST_COLUMNS && (outline->kind == PQBI_OUTLINE_QUERY ||
                                     (outline->kind == PQBI_OUTLINE_RETURNING &&
                                      pqbi_outline_find_column(outline, column, &items, &place)));
}

/* ---- Taking ---- */

/*
 * slot is the number of one parameter, and tokens that of the first of two. 18 is the place after
 * the token and its sign.
 */
static void write_taken(pqbi_buffer *out, const pqbi_carrier *carrier, size_t value, size_t slot,
                        size_t tokens)
{
    pqbi_buffer_format(out,
                       "(%sCASE WHEN pg_catalog.starts_with(pg_catalog.current_setting($%zu), $%zu)"
                       " THEN pg_catalog.substr(pg_catalog.current_setting($%zu), 18)"
                       " WHEN NOT pg_catalog.starts_with(pg_catalog.current_setting($%zu), $%zu)"
                       " THEN " PQBI_RAISE("a reference has no value") " END%s)",
                       PQgetvalue(carrier->conversions, (int)value, BEFORE_TEXT), slot, tokens,
                       slot, slot, tokens + 1,
                       PQgetvalue(carrier->conversions, (int)value, AFTER_TEXT));
}

void pqbi_write_value_check(pqbi_buffer *out, const pqbi_carrier *carrier, size_t value)
{
    pqbi_buffer_text(out, "SELECT ");
    write_taken(out, carrier, value, 1, 2);
    pqbi_buffer_text(out, " IS NULL" PQBI_STAY_ON_PRIMARY);
}

/*
 * ANY and the like would take a subquery for a set of rows. And where a cast or a CASE names a
 * column after itself, a subquery's name would prevail.
 */
static bool must_hide_subquery(const pqbi_token *parameter)
{
    static const char *const before[] = {"any", "all", "some", "in", NULL};
    static const char *const after[] = {"::", "as", "end", "collate", NULL};
    const pqbi_token *previous = parameter - 1;
    const pqbi_token *next = parameter + 1;

    while (pqbi_token_is(*previous, "("))
        previous--;
    while (pqbi_token_is(*next, ")"))
        next++;
    return (previous->kind == PQBI_TOKEN_WORD && pqbi_is_any_keyword(previous, before)) ||
           pqbi_is_any_keyword(next, after);
}

static void write_parameter(const writer *w, const pqbi_token *parameter)
{
    const size_t value = pqbi_parameter_index(parameter);
    size_t n = 0;

    while (n < w->transfer->take_count && w->transfer->takes[n] != value)
        n++;
    if (n == w->transfer->take_count) {
        pqbi_buffer_append(w->out, parameter->text, parameter->length);
        return;
    }

    /* A subquery is evaluated once, however many rows it is compared with. One row needs none. */
    const bool is_bare = pqbi_outline_is_whole_item(&w->carrier->outline, parameter);
    const bool is_hidden = !is_bare && must_hide_subquery(parameter);
    pqbi_buffer_text(w->out, is_hidden ? "(CASE WHEN true THEN " : "");
    pqbi_buffer_text(w->out, is_bare ? "" : "(SELECT ");
    write_taken(w->out, w->carrier, value, value + 1, w->carrier->form.value_count + 2 * n + 1);
    pqbi_buffer_text(w->out, is_bare ? "" : " AS \"?column?\")");
    pqbi_buffer_text(w->out, is_hidden ? " END)" : "");
}

/* With the spaces and comments between its tokens. */
static void write_span(const writer *w, pqbi_span span)
{
    if (pqbi_span_is_empty(span))
        return;

    const char *from = span.first->text;
    for (const pqbi_token *at = span.first; at != span.end; at++) {
        if (at->kind != PQBI_TOKEN_PARAMETER)
            continue;
        pqbi_buffer_append(w->out, from, (size_t)(at->text - from));
        write_parameter(w, at);
        from = at->text + at->length;
    }
    pqbi_buffer_append(w->out, from, (size_t)(span.end[-1].text + span.end[-1].length - from));
}

/* ---- Giving and counting ---- */

/*
 * A view's column may be volatile, and a rule may return rows that the command tag does not count.
 * A system column fails with either, whenever it comes in. But to read a first column would bring
 * in the privilege and the policies for SELECT, so such a write has a check before it instead.
 */
static void write_proof_of_table(const writer *w)
{
    const pqbi_token *const table = w->carrier->outline.table;

    if (pqbi_needs_rules_check(w->carrier))
        pqbi_buffer_text(w->out, "1");
    else
        pqbi_buffer_format(w->out, "%.*s.tableoid", (int)table->length, table->text);
}

/* The ELSE does not parse unless the operator is a built-in one, none of which is volatile. */
static void write_sum(const writer *w, pqbi_span sum)
{
    const pqbi_token *const at = sum.first;

    pqbi_buffer_text(w->out, "CASE WHEN true THEN ");
    write_span(w, sum);
    pqbi_buffer_format(w->out, " ELSE %.*s OPERATOR(pg_catalog.%c) %.*s END", (int)at->length,
                       at->text, *at[1].text, (int)at[2].length, at[2].text);
}

static void write_items(const writer *w, pqbi_span items)
{
    const pqbi_outline *const outline = &w->carrier->outline;
    pqbi_span item;

    for (const char *separator = ""; pqbi_span_next_item(&items, &item); separator = ", ") {
        item = pqbi_outline_plain_item(outline, item);
        pqbi_buffer_text(w->out, separator);
        if (pqbi_span_is(item, "*"))
            pqbi_buffer_format(w->out, "%.*s.", (int)outline->table->length, outline->table->text);
        if (pqbi_span_length(item) == 3 && item.first[1].kind == PQBI_TOKEN_OPERATOR)
            write_sum(w, item);
        else
            write_span(w, item);
    }
}

/*
 * The column's sign and text. concat calls its output function, as sending it does and a cast to
 * text need not. Only a list of aliases can name a column by its place.
 */
static void write_column(const writer *w, size_t column)
{
    const pqbi_outline *const outline = &w->carrier->outline;
    pqbi_span items = {0};
    size_t place = column;

    if (outline->kind == PQBI_OUTLINE_RETURNING)
        (void)pqbi_outline_find_column(outline, column, &items, &place);
    if (pqbi_span_length(items) == 1 && pqbi_token_is_name(items.first)) {
        pqbi_buffer_format(w->out, "pg_catalog.num_nulls(%.*s), %.*s", (int)items.first->length,
                           items.first->text, (int)items.first->length, items.first->text);
        return;
    }

    pqbi_buffer_text(w->out, "(SELECT pg_catalog.concat(pg_catalog.num_nulls(\"pqb:it\"), "
                             "\"pqb:it\") FROM (SELECT ");
    if (outline->kind == PQBI_OUTLINE_QUERY)
        pqbi_buffer_text(w->out, ROWS ".*");
    else
        write_items(w, items);
    pqbi_buffer_text(w->out, ") \"pqb:row\" (");
    for (size_t n = 0; n < place; n++)
        pqbi_buffer_format(w->out, "\"pqb:%zu\", ", n);
    pqbi_buffer_text(w->out, "\"pqb:it\"))");
}

static size_t first_for_giving(const writer *w)
{
    return w->carrier->form.value_count + 2 * w->transfer->take_count + 1;
}

/* A column that is evaluated for each row. num_nulls is there to make one small value of it all. */
static void write_last_column(const writer *w)
{
    size_t slot = first_for_giving(w);

    pqbi_buffer_text(w->out, ", pg_catalog.num_nulls(");
    for (size_t n = 0; n < w->transfer->give_count; n++, slot += 2) {
        pqbi_buffer_format(w->out,
                           "%spg_catalog.set_config($%zu, CASE WHEN " PQBI_HOLDS(
                               "$%zu", "$%zu") " THEN $%zu ELSE pg_catalog.concat($%zu, ",
                           n > 0 ? ", " : "", slot, slot, slot + 1, slot + 1, slot + 1);
        write_column(w, w->transfer->gives[n]);
        pqbi_buffer_text(w->out, ") END, true)");
    }
    if (w->transfer->counts)
        pqbi_buffer_format(w->out,
                           "%spg_catalog.set_config($%zu, pg_catalog.concat($%zu, "
                           "pg_catalog.int8inc(" PQBI_COUNT_IN("$%zu", "$%zu") ")), true)",
                           w->transfer->give_count > 0 ? ", " : "", slot, slot + 1, slot, slot + 1,
                           slot);
    if (w->carrier->outline.kind == PQBI_OUTLINE_RETURNING) {
        pqbi_buffer_text(w->out, ", ");
        write_proof_of_table(w);
    }
    pqbi_buffer_text(w->out, ") AS \"pqb:carry\"");
}

/* A WITH that writes must be the outermost, so ours joins the statement's own. */
static void open_wrapper(const writer *w)
{
    const pqbi_outline *const outline = &w->carrier->outline;

    write_span(w, outline->with);
    pqbi_buffer_text(w->out, pqbi_span_is_empty(outline->with) ? "WITH " : ", ");
    /* Otherwise a column that is given would be computed twice. */
    pqbi_buffer_text(w->out,
                     w->transfer->give_count > 0 ? ROWS " AS MATERIALIZED (" : ROWS " AS (");
    write_span(w, outline->main);
}

void pqbi_write_variant(pqbi_buffer *out, const pqbi_carrier *carrier,
                        const pqbi_transfer *transfer)
{
    const writer w = {out, carrier, transfer};

    if (transfer->give_count == 0 && !transfer->counts) {
        write_span(&w, carrier->outline.all);
    } else if (carrier->outline.kind == PQBI_OUTLINE_RETURNING) {
        write_span(&w, carrier->outline.all);
        write_last_column(&w);
    } else if (carrier->outline.kind == PQBI_OUTLINE_QUERY) {
        open_wrapper(&w);
        pqbi_buffer_text(out, ") SELECT " ROWS ".*");
        write_last_column(&w);
        pqbi_buffer_text(out, " FROM " ROWS PQBI_STAY_ON_PRIMARY);
    } else {
        open_wrapper(&w);
        pqbi_buffer_text(out, " RETURNING ");
        write_proof_of_table(&w);
        pqbi_buffer_format(out,
                           ") SELECT pg_catalog.count(*), pg_catalog.set_config($%zu, "
                           "pg_catalog.concat($%zu, pg_catalog.count(*)), true) FROM " ROWS,
                           first_for_giving(&w), first_for_giving(&w) + 1);
    }
}

void pqbi_write_target(pqbi_buffer *out, const pqbi_carrier *carrier)
{
    const pqbi_span target = carrier->outline.target;

    for (const pqbi_token *at = target.first; at != target.end; at++)
        pqbi_buffer_append(out, at->text, at->length);
}

/*
 * The WITH never runs, and so needs no privilege. But it takes a lock on the table, which keeps it
 * as it is from the check to the end of the transaction.
 */
void pqbi_write_table_check(pqbi_buffer *out, const pqbi_carrier *carrier, const char *check)
{
    pqbi_buffer_text(out, "WITH \"pqb:lock\" AS (SELECT FROM ONLY ");
    pqbi_write_target(out, carrier);
    pqbi_buffer_format(out, ") %s", check);
}
