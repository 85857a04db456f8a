/*
 * A transaction shows in its time, its id and its end. Functions that give its id, or that leave
 * something in it, never merge or move, so the id is left to xmin and xmax.
 *
 * The time may be stored in a column, which is then "stamped". Neither the time nor such a column
 * may be used in any other way than to be stored again, or returned by the write.
 *
 * The same goes for clock_timestamp(), in any merged statement. Its rows can follow each other
 * within a microsecond, and then share a time where single statements never would.
 */
#include "catalog/footprint.h"

enum { MOST_STAMPED = 16 };

typedef struct walk {
    const pqbi_facts *facts;
    bool follows_clock; /* the time is that of clock_timestamp(), and not the transaction's */
    const pqbi_column *stamped[MOST_STAMPED];
    size_t stamped_count;
    ptrdiff_t uses; /* of the time, in the text at hand, that have not been shown to be harmless */
    bool tells;
} walk;

/* ---- Uses of the time ---- */

/* It reads every value of an independent run, so it skips to the rarest letter. */
static bool has_word_now(const char *text, size_t length)
{
    const char *const end = text + length;

    for (const char *letter = "wW"; *letter != '\0'; letter++)
        for (const char *at = text; (at = memchr(at, *letter, (size_t)(end - at))) != NULL; at++)
            if (at - text >= 2 && pqbi_fold(at[-2]) == 'n' && pqbi_fold(at[-1]) == 'o' &&
                (at - text == 2 || !pqbi_is_letter(at[-3])) &&
                (at + 1 == end || !pqbi_is_letter(at[1])))
                return true;
    return false;
}

/* CURRENT_DATE is left out: it is the same for transactions that follow each other. */
static bool gives_time(const walk *w, const pqbi_token *token)
{
    static const char keywords[] = "current_timestamp current_time localtimestamp localtime";

    if (w->follows_clock)
        return pqbi_token_names(token, "clock_timestamp");
    if (token->kind == PQBI_TOKEN_STRING)
        return has_word_now(token->text, token->length);
    return pqbi_is_keyword(token, keywords) || pqbi_token_names(token, "now") ||
           pqbi_token_names(token, "transaction_timestamp");
}

static bool defaults_to_time(const walk *w, const pqbi_column *column)
{
    return column->default_calls.effect &
           (w->follows_clock ? PQBI_SEES_CLOCK : PQBI_SEES_TRANSACTION);
}

static bool is_whole_row(const walk *w, const pqbi_token *token)
{
    if (!pqbi_token_is_name(token) ||
        (pqbi_token_is(token[1], ".") && !pqbi_token_is(token[2], "*")))
        return false;
    return pqbi_token_names(token, "new") || pqbi_token_names(token, "old") ||
           pqbi_token_names(token, "excluded") || pqbi_same_name(w->facts->shape->alias, token);
}

static bool holds_time(const walk *w, const pqbi_token *token)
{
    for (size_t i = 0; i < w->stamped_count; i++)
        if (pqbi_token_names(token, w->stamped[i]->name))
            return true;
    return gives_time(w, token) || (w->stamped_count > 0 && is_whole_row(w, token));
}

static ptrdiff_t count_uses(const walk *w, pqbi_span span)
{
    ptrdiff_t uses = 0;

    for (const pqbi_token *at = span.first; at != span.end; at++)
        uses += holds_time(w, at);
    return uses;
}

static void allow(walk *w, pqbi_span span)
{
    w->uses -= count_uses(w, span);
}

/* ---- Storing it ---- */

/* column is NULL if the client cannot tell which it is. */
static void stamp(walk *w, const pqbi_column *column)
{
    for (size_t i = 0; i < w->stamped_count; i++)
        if (w->stamped[i] == column)
            return;
    if (column == NULL || column->is_unique || column->is_tested ||
        w->stamped_count == MOST_STAMPED)
        w->tells = true;
    else
        w->stamped[w->stamped_count++] = column;
}

static bool may_compare(pqbi_span value)
{
    static const char words[] = "case between in is overlaps nullif greatest least select";

    for (const pqbi_token *at = value.first; at != value.end; at++)
        if (pqbi_is_keyword(at, words) ||
            (at->kind == PQBI_TOKEN_OPERATOR &&
             !(at->length == 1 && strchr("+-*/", at->text[0]) != NULL)))
            return true;
    return false;
}

static void store(walk *w, const pqbi_column *column, pqbi_span value)
{
    const ptrdiff_t uses = count_uses(w, value);

    if (uses == 1 && !may_compare(value)) {
        w->uses--;
        stamp(w, column);
    } else if (column != NULL && pqbi_span_is(value, "default") && defaults_to_time(w, column)) {
        stamp(w, column);
    }
}

/* Only the statement's own text shows which defaults are taken. */
static void stamp_defaults(walk *w, const pqbi_table *table, bool is_own)
{
    for (size_t i = 0; i < table->column_count; i++)
        if (defaults_to_time(w, &table->columns[i]) && (!is_own || table->columns[i].takes_default))
            stamp(w, &table->columns[i]);
}

/* Items after a star cannot be matched with their columns. */
static void read_row(walk *w, const pqbi_table *table, pqbi_span columns, pqbi_span values)
{
    const bool is_listed = !pqbi_span_is_empty(columns);
    pqbi_span value;

    allow(w, columns);
    for (size_t n = 0; pqbi_span_next_item(&values, &value); n++) {
        const pqbi_column *column = n < table->column_count ? &table->columns[n] : NULL;
        pqbi_span name;
        if (pqbi_span_is_empty(value) || pqbi_token_is(value.end[-1], "*"))
            return;
        if (is_listed)
            column =
                pqbi_span_next_item(&columns, &name) ? pqbi_column_in(table, name.first) : NULL;
        store(w, column, value);
    }
}

static void read_assignments(walk *w, const pqbi_table *table, pqbi_span list)
{
    for (pqbi_span item, value; pqbi_span_next_item(&list, &item);) {
        if (pqbi_span_cut(&item, "=", &value) && pqbi_span_length(item) == 1) {
            allow(w, item);
            store(w, pqbi_column_in(table, item.first), value);
        } else {
            stamp_defaults(w, table, false);
        }
    }
}

/* ---- Texts ---- */

static void read_write(walk *w)
{
    const pqbi_shape *const shape = w->facts->shape;
    const pqbi_table *const table = pqbi_target(w->facts);
    pqbi_span returned = shape->returning;

    w->uses = count_uses(w, shape->all);
    allow(w, shape->target);
    for (pqbi_span item; pqbi_span_next_item(&returned, &item);)
        if (count_uses(w, item) == 1 && !may_compare(item))
            w->uses--;
    /* What is stamped from here on has not been counted, and calls for another turn. */
    read_row(w, table, shape->columns, shape->values);
    read_assignments(w, table, shape->assignments);
    if (pqbi_shape_does(shape, PQBI_INSERTS))
        stamp_defaults(w, table, true);
}

/* For a statement of a trigger's: allows NEW.column := value, and RETURN. */
static void read_simple_statement(walk *w, pqbi_span statement)
{
    const pqbi_token *const first = statement.first;

    if (!pqbi_is_keyword(first - 1, "begin then else ;"))
        return;
    statement.end = pqbi_span_find(statement, ";");
    /* That THEN or ELSE is part of an expression. */
    if (pqbi_span_has(statement, "end"))
        return;
    if (pqbi_is_keyword(first, "return")) {
        allow(w, statement);
    } else if (pqbi_span_length(statement) > 4 && pqbi_token_names(first, "new") &&
               (pqbi_token_is(first[3], ":=") || pqbi_token_is(first[3], "="))) {
        allow(w, (pqbi_span){first, first + 3});
        store(w, pqbi_column_in(pqbi_target(w->facts), first + 2),
              (pqbi_span){first + 4, statement.end});
    }
}

static void read_trigger(walk *w, const pqbi_trigger *trigger)
{
    const pqbi_trigger_body *const body = &trigger->body;

    w->uses = count_uses(w, body->all);
    for (const pqbi_token *at = body->all.first; at != body->all.end; at++)
        read_simple_statement(w, (pqbi_span){at, body->all.end});
    for (size_t i = 0; i < body->write_count; i++) {
        const pqbi_trigger_write *const write = &body->writes[i];
        /* Only a trigger that has been called harmless gets this far with an unknown table. */
        if (trigger->written[i] == SIZE_MAX)
            continue;
        const pqbi_table *const table = &w->facts->tables[trigger->written[i]];
        read_row(w, table, write->columns, write->values);
        read_assignments(w, table, write->assignments);
        if (pqbi_verb_does(write->verb, PQBI_INSERTS))
            stamp_defaults(w, table, false);
    }
}

/* Each turn may stamp more columns. Only one that stamps none has counted all uses. */
static bool uses_time(walk w)
{
    const pqbi_facts *const facts = w.facts;
    size_t stamped = 0;
    bool has_other_use = false;

    do {
        stamped = w.stamped_count;
        read_write(&w);
        has_other_use = w.uses != 0;
        for (size_t i = 0; i < facts->trigger_count; i++) {
            /* The body of one that is vouched for is not read. */
            if (pqbi_is_judged_by_body(&facts->triggers[i])) {
                read_trigger(&w, &facts->triggers[i]);
                has_other_use |= w.uses != 0;
            }
        }
    } while (w.stamped_count > stamped);
    return w.tells || has_other_use;
}

/* ---- The whole ---- */

/* RETURNING xmax = 0, which tells an insert from an update, gives the same in any transaction. */
static bool names_id(pqbi_span text, pqbi_span returning)
{
    const pqbi_span work = {text.first, pqbi_span_is_empty(returning) ? text.end : returning.first};

    return pqbi_names_any(text, "xmin") || pqbi_names_any(work, "xmax");
}

static bool sees_transaction(const pqbi_footprint *footprint)
{
    const pqbi_facts *const facts = footprint->facts;
    const pqbi_shape *const shape = facts->shape;

    for (size_t i = 0; i < facts->trigger_count; i++) {
        const pqbi_trigger *const trigger = &facts->triggers[i];
        /* To vouch for a trigger says nothing of transactions. */
        if (!trigger->is_harmless &&
            (trigger->voucher != InvalidOid || names_id(trigger->body.all, (pqbi_span){0})))
            return true;
    }
    /* A STABLE function of the user's may call now(). */
    if (names_id(shape->all, shape->returning) || footprint->tests_transaction ||
        (footprint->effect & (PQBI_EFFECT_READS | PQBI_EFFECT_UNKNOWN)))
        return true;
    if (!pqbi_shape_does(shape, PQBI_MODIFIES))
        return count_uses(&(walk){.facts = facts}, shape->all) > 0;
    return uses_time((walk){.facts = facts});
}

pqbi_merge_reason pqbi_judge_sharing(const pqbi_footprint *footprint, pqbi_company company)
{
    const pqbi_facts *const facts = footprint->facts;
    /* Another form, or a trigger, could later mend what is checked at the commit, or break it. */
    const bool among_others = company == PQBI_AMONG_OTHERS;
    bool defers = among_others && facts->cascade.defers;

    for (size_t i = 0; i < facts->table_count; i++) {
        const pqbi_table *const table = &facts->tables[i];
        if (!pqbi_is_written(table))
            continue;
        /* A commit may empty it: the catalog does not show ON COMMIT. */
        if (table->is_temporary)
            return PQBI_WHY_TEMPORARY;
        defers |= (among_others || (table->uses & PQBI_USE_BY_TRIGGER)) &&
                  (table->defers_references || table->defers_uniqueness);
    }
    for (size_t i = 0; i < facts->trigger_count; i++)
        defers |= facts->triggers[i].is_deferred;
    if (defers)
        return PQBI_WHY_DEFERS_WORK;
    return sees_transaction(footprint) ? PQBI_WHY_SEES_TRANSACTION : PQBI_WHY_NONE;
}

bool pqbi_tests_clock(const pqbi_facts *facts)
{
    return uses_time((walk){.facts = facts, .follows_clock = true});
}

/* A string becomes a time only by a cast. */
static bool may_become_time(const pqbi_facts *facts, size_t parameter)
{
    const pqbi_codec codec = pqbi_codec_of(pqbi_value_type(facts, parameter));

    return codec == PQBI_CODEC_NONE ||
           (codec == PQBI_CODEC_STRING &&
            pqbi_names_any(facts->shape->all, "timestamp timestamptz time timetz"));
}

bool pqbi_has_value_now(const pqbi_facts *facts, const pqbi_statement *statement)
{
    const unsigned char *cursor = statement->values;

    for (size_t i = 0; i < facts->width * statement->row_count; i++) {
        const pqbi_param value = pqbi_param_next(&cursor);
        if (value.bytes != NULL && has_word_now(value.bytes, value.length) &&
            may_become_time(facts, i % facts->width))
            return true;
    }
    return false;
}
