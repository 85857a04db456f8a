/*
 * Rewrites a statement so that it takes values from slots, and leaves values or its count there.
 * The SQL is read under the caller's search_path, so each name is qualified.
 */
#include "base/codec/binary.h"
#include "batch/batch.h"
#include "catalog/facts.h"
#include "speed/carry/carry.h"

#include <stdlib.h>

/* SQL has no RAISE, but the error for a setting that does not exist quotes its name. */
#define RAISE(message) "pg_catalog.current_setting('pqbatch: " message "')"

/* It locks nothing in the queries that end with it, but a load balancer takes them for writes. */
#define STAY_ON_PRIMARY " FOR UPDATE"

#define HOLDS(slot, token)                                                                         \
    "pg_catalog.starts_with(pg_catalog.current_setting(" slot ", true), " token ")"

/* A slot that this use has not written stands for no rows. 17 is the place after the token. */
#define COUNT_IN(slot, token)                                                                      \
    "CASE WHEN " HOLDS(slot, token) " THEN pg_catalog.int8in(pg_catalog.textout("                  \
                                    "pg_catalog.substr(pg_catalog.current_setting(" slot           \
                                    "), 17))) ELSE 0 END"

#define ROWS "\"pqb:rows\""

enum { MOST_COLUMNS = 1600 };

typedef struct writer {
    pqbi_buffer *out;
    const pqbi_carrier *carrier;
    const pqbi_transfer *transfer;
} writer;

bool pqbi_may_take(const pqbi_carrier *carrier, size_t value)
{
    return carrier->places[value] == PQBI_PLACE_FREE ||
           (carrier->places[value] == PQBI_PLACE_KEYED && (!carrier->is_known || carrier->has_key));
}

/*
 * A parameter is read by its type's input function. A cast would not do, since users can create
 * one. A reference of any other type goes the plain way.
 */
bool pqbi_can_take(const pqbi_carrier *carrier, size_t value)
{
    const pqbi_type *const type =
        carrier->is_known ? pqbi_find_common_type(carrier->types[value]) : NULL;
    return type != NULL && type->input != NULL && pqbi_may_take(carrier, value);
}

bool pqbi_can_give(const pqbi_carrier *carrier, size_t column)
{
    return carrier->can_be_rewritten && !carrier->may_scan && column < MOST_COLUMNS &&
           (!pqbi_shape_does(&carrier->shape, PQBI_MODIFIES) ||
            !pqbi_span_is_empty(pqbi_returned_item(carrier, column)));
}

/* ---- Taking ---- */

/*
 * slot is the number of one parameter, and tokens that of the first of two. 18 is the place after
 * the token and its sign.
 */
static void write_taken(pqbi_buffer *out, const pqbi_carrier *carrier, size_t value, size_t slot,
                        size_t tokens)
{
    const pqbi_type *const type = pqbi_find_common_type(carrier->types[value]);

    pqbi_buffer_format(out,
                       "(pg_catalog.%s(pg_catalog.textout("
                       "CASE WHEN pg_catalog.starts_with(pg_catalog.current_setting($%zu), $%zu)"
                       " THEN pg_catalog.substr(pg_catalog.current_setting($%zu), 18)"
                       " WHEN NOT pg_catalog.starts_with(pg_catalog.current_setting($%zu), $%zu)"
                       " THEN " RAISE("a reference has no value") " END)%s))",
                       type->input, slot, tokens, slot, slot, tokens + 1,
                       type->takes_modifier ? ", 0::pg_catalog.oid, -1" : "");
}

/*
 * ANY and the like would take a subquery for a set of rows. And where a cast or a CASE names a
 * column after itself, a subquery's name would prevail.
 */
static bool must_hide_subquery(const pqbi_token *parameter)
{
    const pqbi_token *previous = parameter - 1;
    const pqbi_token *next = parameter + 1;

    while (pqbi_token_is(*previous, "("))
        previous--;
    while (pqbi_token_is(*next, ")"))
        next++;
    return (previous->kind == PQBI_TOKEN_WORD && pqbi_is_keyword(previous, "any all some in")) ||
           pqbi_is_keyword(next, ":: as end collate");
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
    const bool is_bare = parameter == pqbi_whole_item(&w->carrier->shape, value);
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
    const pqbi_token *const table = w->carrier->shape.alias;

    if (w->carrier->needs_rules_check)
        pqbi_buffer_text(w->out, "1");
    else
        pqbi_buffer_format(w->out, "%.*s.tableoid", (int)table->length, table->text);
}

/* With a sum, the ELSE does not parse unless the operator is built in, and so is not volatile. */
static void write_item(const writer *w, pqbi_span item)
{
    const pqbi_token *const at = item.first;

    if (pqbi_span_length(item) != 3) {
        write_span(w, item);
        return;
    }
    pqbi_buffer_text(w->out, "CASE WHEN true THEN ");
    write_span(w, item);
    pqbi_buffer_format(w->out, " ELSE %.*s OPERATOR(pg_catalog.%c) %.*s END", (int)at->length,
                       at->text, *at[1].text, (int)at[2].length, at[2].text);
}

/*
 * The column's sign and text. concat calls its output function, as sending it does and a cast to
 * text need not. Only a list of aliases can name a column by its place.
 */
static void write_column(const writer *w, size_t column)
{
    const pqbi_shape *const shape = &w->carrier->shape;
    const pqbi_span item = pqbi_returned_item(w->carrier, column);

    if (!pqbi_span_is_empty(item) && !pqbi_span_is(item, "*")) {
        pqbi_buffer_text(w->out, "pg_catalog.num_nulls(");
        write_item(w, item);
        pqbi_buffer_text(w->out, "), ");
        write_item(w, item);
        return;
    }

    pqbi_buffer_text(w->out, "(SELECT pg_catalog.concat(pg_catalog.num_nulls(\"pqb:it\"), "
                             "\"pqb:it\") FROM (SELECT ");
    if (pqbi_span_is_empty(item))
        pqbi_buffer_text(w->out, ROWS);
    else
        pqbi_buffer_append(w->out, shape->alias->text, shape->alias->length);
    pqbi_buffer_text(w->out, ".*) \"pqb:row\" (");
    for (size_t n = 0; n < column; n++)
        pqbi_buffer_format(w->out, "\"pqb:%zu\", ", n);
    pqbi_buffer_text(w->out, "\"pqb:it\"))");
}

static size_t first_for_giving(const writer *w)
{
    return w->carrier->form.value_count + 2 * (size_t)w->transfer->take_count + 1;
}

/* A column that is evaluated for each row. num_nulls is there to make one small value of it all. */
static void write_last_column(const writer *w)
{
    size_t slot = first_for_giving(w);

    pqbi_buffer_text(w->out, ", pg_catalog.num_nulls(");
    for (size_t n = 0; n < w->transfer->give_count; n++, slot += 2) {
        pqbi_buffer_format(w->out,
                           "%spg_catalog.set_config($%zu, CASE WHEN " HOLDS(
                               "$%zu", "$%zu") " THEN $%zu ELSE pg_catalog.concat($%zu, ",
                           n > 0 ? ", " : "", slot, slot, slot + 1, slot + 1, slot + 1);
        write_column(w, w->transfer->gives[n]);
        pqbi_buffer_text(w->out, ") END, true)");
    }
    if (w->transfer->counts)
        pqbi_buffer_format(w->out,
                           "%spg_catalog.set_config($%zu, pg_catalog.concat($%zu, "
                           "pg_catalog.int8inc(" COUNT_IN("$%zu", "$%zu") ")), true)",
                           w->transfer->give_count > 0 ? ", " : "", slot, slot + 1, slot, slot + 1,
                           slot);
    if (pqbi_shape_does(&w->carrier->shape, PQBI_MODIFIES)) {
        pqbi_buffer_text(w->out, ", ");
        write_proof_of_table(w);
    }
    pqbi_buffer_text(w->out, ") AS \"pqb:carry\"");
}

static void write_statement(pqbi_buffer *out, const pqbi_carrier *carrier,
                            const pqbi_transfer *transfer)
{
    const writer w = {out, carrier, transfer};
    const bool adds = transfer->give_count > 0 || transfer->counts;
    const bool wraps = adds && pqbi_span_is_empty(carrier->shape.returning);

    /* Unless it is materialized, a column that is given would be computed twice. */
    if (wraps)
        pqbi_buffer_format(out, "WITH " ROWS " AS %s(",
                           transfer->give_count > 0 ? "MATERIALIZED " : "");
    write_span(&w, carrier->shape.all);
    if (!adds)
        return;
    if (!wraps) {
        write_last_column(&w);
    } else if (!pqbi_shape_does(&carrier->shape, PQBI_MODIFIES)) {
        pqbi_buffer_text(out, ") SELECT " ROWS ".*");
        write_last_column(&w);
        pqbi_buffer_text(out, " FROM " ROWS STAY_ON_PRIMARY);
    } else {
        pqbi_buffer_text(out, " RETURNING ");
        write_proof_of_table(&w);
        pqbi_buffer_format(out,
                           ") SELECT pg_catalog.count(*), pg_catalog.set_config($%zu, "
                           "pg_catalog.concat($%zu, pg_catalog.count(*)), true) FROM " ROWS,
                           first_for_giving(&w), first_for_giving(&w) + 1);
    }
}

/* ---- Checks. Each follows a terminator, and returns its offset; or 0 if none is needed ---- */

/*
 * A value is read as the type that was learnt, and the server would silently cast it to a column's
 * new one. So once in a transaction this is parsed, and never run. The statement in it gives each
 * parameter its type, and arrays are compared only if they have the same. Its locks then keep that
 * so. It also fails if a write's table is a view or has a rule.
 */
static size_t write_check(pqbi_buffer *out, const pqbi_carrier *carrier,
                          const pqbi_transfer *transfer)
{
    const pqbi_shape *const shape = &carrier->shape;
    const size_t start = out->length + 1;

    if (shape->table_count == 0 || (transfer->take_count == 0 && !carrier->needs_rules_check))
        return 0;
    pqbi_buffer_append(out, "", 1);
    pqbi_buffer_text(out, "WITH " ROWS " AS (");
    write_span(&(writer){out, carrier, &(pqbi_transfer){.counts = 0}}, shape->all);
    if (pqbi_shape_does(shape, PQBI_MODIFIES))
        pqbi_buffer_format(out, "%s %.*s.tableoid",
                           pqbi_span_is_empty(shape->returning) ? " RETURNING" : ",",
                           (int)shape->alias->length, shape->alias->text);
    pqbi_buffer_text(out, ") SELECT WHERE true");
    for (size_t n = 0; n < transfer->take_count; n++)
        pqbi_buffer_format(out, " AND ARRAY[$%d] OPERATOR(pg_catalog.=) NULL::%s[]",
                           transfer->takes[n] + 1,
                           pqbi_find_common_type(carrier->types[transfer->takes[n]])->name);
    pqbi_buffer_text(out, STAY_ON_PRIMARY);
    return start;
}

/*
 * The server reads a value as soon as it is sent, but a subquery only if it comes to it. So where
 * the statement might not, this query goes before it, with the slot's name and the two tokens.
 */
static size_t write_value_check(pqbi_buffer *out, const pqbi_carrier *carrier, size_t value)
{
    const size_t start = out->length + 1;

    if (pqbi_whole_item(&carrier->shape, value) != NULL)
        return 0;
    pqbi_buffer_append(out, "", 1);
    pqbi_buffer_text(out, "SELECT ");
    write_taken(out, carrier, value, 1, 2);
    pqbi_buffer_text(out, " IS NULL" STAY_ON_PRIMARY);
    return start;
}

/* ---- Variants ---- */

/* One allocation holds it, its types and its SQL. */
static pqbi_variant *new_variant(const pqbi_carrier *carrier, const pqbi_transfer *transfer,
                                 pqbi_buffer *sql)
{
    const size_t own = carrier->form.value_count;
    const size_t count =
        own + 2 * ((size_t)transfer->take_count + transfer->give_count + transfer->counts);
    pqbi_variant made = {*transfer, .place = carrier->variants_written % PQBI_MOST_VARIANTS};

    write_statement(sql, carrier, transfer);
    const size_t length = sql->length;
    made.check = write_check(sql, carrier, transfer);
    for (size_t n = 0; n < transfer->take_count; n++)
        made.value_checks[n] = write_value_check(sql, carrier, transfer->takes[n]);
    pqbi_variant *const variant =
        sql->failed ? NULL : malloc(sizeof *variant + count * sizeof(Oid) + sql->length + 1);
    if (variant == NULL)
        return NULL;

    Oid *const types = (Oid *)(variant + 1);
    for (size_t n = 0; n < count; n++)
        types[n] = n < own ? carrier->form.types[n] : PQBI_OID_TEXT;
    for (size_t n = 0; n < transfer->take_count; n++)
        types[transfer->takes[n]] = PQBI_OID_TEXT;
    made.form = (pqbi_form){memcpy(types + count, sql->bytes, sql->length + 1), length, types,
                            count, .hash = pqbi_form_hash(sql->bytes, length, types, count)};
    return memcpy(variant, &made, sizeof made);
}

pqbi_variant *pqbi_carrier_variant(pqbi_carrier *carrier, const pqbi_transfer *transfer)
{
    for (size_t n = 0; n < PQBI_MOST_VARIANTS; n++)
        if (carrier->variants[n] != NULL &&
            memcmp(&carrier->variants[n]->transfer, transfer, sizeof *transfer) == 0)
            return carrier->variants[n];

    pqbi_buffer sql = {0};
    pqbi_variant *const variant = new_variant(carrier, transfer, &sql);
    pqbi_buffer_free(&sql);
    if (variant == NULL)
        return NULL;
    carrier->variants_written++;
    free(carrier->variants[variant->place]);
    return carrier->variants[variant->place] = variant;
}

/* ---- The library's own queries ---- */

void pqbi_write_key(pqbi_buffer *table, pqbi_buffer *columns, const pqbi_carrier *carrier)
{
    const pqbi_shape *const shape = &carrier->shape;
    char name[PQBI_NAME_SIZE];

    for (const pqbi_token *at = shape->tables[0].first;
         shape->equality_count > 0 && at != shape->tables[0].end; at++)
        pqbi_buffer_append(table, at->text, at->length);
    pqbi_buffer_text(columns, "{\"\"");
    for (size_t n = 0; n < shape->equality_count; n++)
        if (pqbi_token_name(shape->equalities[n].column.end[-1], name) &&
            strpbrk(name, "\"\\") == NULL)
            pqbi_buffer_format(columns, ",\"%s\"", name);
    pqbi_buffer_text(columns, "}");
}

#define IS " OPERATOR(pg_catalog.=) "

/* Citus would run a statement on a worker, whose settings the coordinator does not see. */
#define HAS_CITUS "pg_catalog.current_setting('citus.version', true) IS NOT NULL"

/* clang-format off */
#define COUNT COUNT_IN("pg_catalog.concat('" PQBI_COUNT_SLOT "', slots.slot)", "$1")

/* The subquery hides the number of slots, or the server would plan this anew for each. */
const char pqbi_check_counts_sql[] =
    "SELECT CASE WHEN " HAS_CITUS " THEN " RAISE(PQBI_NOT_CARRIED_ON_CITUS)
    " ELSE " RAISE("a row count is not the expected one") " END"
    " FROM pg_catalog.generate_series(1, (SELECT $2)) slots (slot)"
    " WHERE " HAS_CITUS
    "  OR pg_catalog.int8lt(" COUNT ", $3) OR pg_catalog.int8gt(" COUNT ", $4)" STAY_ON_PRIMARY;

/* With partitions or children, the planner needs the key's value to leave the other tables out. */
const char pqbi_key_sql[] =
    "SELECT EXISTS (SELECT FROM pg_catalog.pg_index i, pg_catalog.pg_class c"
    " WHERE c.oid" IS "pg_catalog.regclassin(pg_catalog.textout($1))"
    "  AND NOT c.relhassubclass AND i.indrelid" IS "c.oid"
    "  AND i.indisunique AND i.indisvalid AND i.indpred IS NULL"
    "  AND i.indnkeyatts" IS "(SELECT pg_catalog.count(*) FROM pg_catalog.pg_attribute k"
    "   WHERE k.attrelid" IS "c.oid AND k.attname" IS "ANY ($2)"
    "   AND pg_catalog.array_position(i.indkey, k.attnum) OPERATOR(pg_catalog.<) i.indnkeyatts))"
    " WHERE NOT " HAS_CITUS
    STAY_ON_PRIMARY;
/* clang-format on */
