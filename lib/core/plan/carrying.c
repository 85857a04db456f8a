/*
 * Decides what each statement carries, gives out the slots, and sends the checks.
 *
 * The client still reads every source and every count, and so knows which statement is at fault and
 * why. The server's part is only to fail, so that nothing commits.
 */
#include "base/codec/binary.h"
#include "base/codec/number.h"
#include "core/plan/internal.h"

#include <inttypes.h>

/* Counting costs the server time for each statement, and waiting only once for them all. */
enum { MOST_COUNTED = 1000 };

enum { SHORT_VALUE = 40 }; /* room for a slot's name, or a token */

static uint64_t epoch_of(const pqbi_plan *plan)
{
    return plan->session->epoch + 1;
}

/* ---- The values that carrying adds ---- */

/* What the next statement carries. Its values lie in the planner, with its own. */
typedef struct load {
    pqbi_transfer transfer;
    pqbi_carriage *taken[PQBI_MOST_CARRIED];
    size_t value_count;
    size_t rooms_used;
    char rooms[PQBI_MOST_CARRIED + PQBI_MOST_ADDED_VALUES][SHORT_VALUE];
} load;

static void put_value(pqbi_planner *planner, size_t n, const char *text)
{
    planner->values[n] = text;
    planner->lengths[n] = (int)strlen(text);
    planner->formats[n] = 0;
}

static void put_slot(pqbi_plan *plan, load *chosen, size_t n, const char *kind, size_t slot)
{
    char *const text = chosen->rooms[chosen->rooms_used++];
    const size_t length = strlen(kind);

    memcpy(text, kind, length + 1);
    text[length + pqbi_write_int(text + length, (int64_t)slot)] = '\0';
    put_value(plan->planner, n, text);
}

/* sign may be the terminator. */
static const char *token_text(char text[SHORT_VALUE], uint64_t token, char sign)
{
    for (size_t n = PQBI_TOKEN_LENGTH; n-- > 0; token >>= 4)
        text[n] = "0123456789abcdef"[token & 15];
    text[PQBI_TOKEN_LENGTH] = sign;
    text[PQBI_TOKEN_LENGTH + 1] = '\0';
    return text;
}

static void add_token(pqbi_plan *plan, load *chosen, uint64_t token, char sign)
{
    put_value(plan->planner, chosen->value_count++,
              token_text(chosen->rooms[chosen->rooms_used++], token, sign));
}

/* Each check has three values, in text. */
static void send_check(pqbi_plan *plan, const char *sql, const Oid *types,
                       const char *const values[3], pqbi_purpose purpose)
{
    const int lengths[] = {(int)strlen(values[0]), (int)strlen(values[1]), (int)strlen(values[2])};

    pqbi_send_cached(plan, (pqbi_request){sql, 3, types, values, lengths, NULL, 0}, purpose,
                     PQBI_REUSE_LATER);
}

/* ---- Counts ---- */

static void write_bounds(pqbi_buffer *out, const int64_t *bounds, size_t count)
{
    for (size_t n = 0; n < count; n++)
        pqbi_buffer_format(out, "%c%" PRId64, n == 0 ? '{' : ',', bounds[n]);
    pqbi_buffer_append(out, "}", sizeof "}");
}

void pqbi_check_counts(pqbi_plan *plan)
{
    static const Oid types[] = {PQBI_OID_TEXT, PQBI_OID_INT8_ARRAY, PQBI_OID_INT8_ARRAY};
    pqbi_carried_values *const carried = &plan->planner->carried;
    const size_t count = plan->carrying.counts;
    char token[SHORT_VALUE];

    plan->carrying.counts = 0;
    pqbi_buffer_reset(&carried->text);
    write_bounds(&carried->text, carried->least, count);
    const size_t second = carried->text.length;
    write_bounds(&carried->text, carried->most, count);
    if (carried->text.failed) {
        pqbi_note_work(plan, PQBI_WORK_UNCHECKED);
        return;
    }

    const char *const values[] = {token_text(token, plan->carrying.count_token, '\0'),
                                  carried->text.bytes, carried->text.bytes + second};
    send_check(plan, pqbi_check_counts_sql, types, values,
               (pqbi_purpose){PQBI_FOR_COUNT_CHECK, .position = plan->next - 1, .count = 1});
}

/*
 * A plan that will wait in any case sees the count then. A function's RESET ALL empties the slots,
 * and an empty one stands for no rows, so the server cannot check a count that may be 0.
 */
static bool should_count(const pqbi_plan *plan, const pqbi_carrier *carrier)
{
    const pqb_batch *const batch = plan->batch;

    return pqbi_expects_count(batch, plan->next) && carrier->can_be_rewritten &&
           pqbi_extra_at(batch, plan->next)->least > 0 && plan->work < PQBI_WORK_UNCHECKED &&
           !(batch->flags & PQB_SETTLE) &&
           (pqbi_is_independent(batch) || batch->expectations <= MOST_COUNTED);
}

static void start_count(pqbi_plan *plan, load *chosen, const pqbi_extra *extra)
{
    pqbi_planner *const planner = plan->planner;

    if (plan->carrying.counts == PQBI_COUNT_SLOTS)
        pqbi_check_counts(plan);
    if (plan->carrying.counts == 0)
        plan->carrying.count_token = ++plan->session->carriers.tokens;
    planner->carried.least[plan->carrying.counts] = extra->least;
    planner->carried.most[plan->carrying.counts++] = extra->most;
    put_slot(plan, chosen, chosen->value_count++, PQBI_COUNT_SLOT, plan->carrying.counts);
    add_token(plan, chosen, plan->carrying.count_token, '\0');
}

/* ---- Sources ---- */

/* The slots are used in turn. A statement may fill some before it has read all that it takes. */
static bool is_in_slot(const pqbi_plan *plan, const pqbi_carriage *carriage)
{
    return carriage->token != 0 && carriage->epoch == epoch_of(plan) &&
           plan->carrying.given - carriage->number + PQBI_MOST_CARRIED <= PQBI_VALUE_SLOTS;
}

/* If the first must wait for the source, the others need nothing carried either. */
static bool first_user_can_take(const pqbi_plan *plan, const pqbi_source *source)
{
    const pqb_batch *const batch = plan->batch;
    const pqbi_ties *const ties = &pqbi_extra_of(batch, source->first_user)->ties;
    const pqbi_carrier *const user =
        pqbi_carrier_find(&plan->session->records, pqbi_written_of(batch, source->first_user));

    for (size_t n = 0; user != NULL && !user->failing.pauses && n < ties->reference_count; n++)
        if (pqbi_source_of(&batch->references, ties, n) == source)
            return pqbi_can_take(user, batch->references.items[ties->first_reference + n].value);
    return false;
}

static void choose_gives(pqbi_plan *plan, const pqbi_carrier *carrier, const pqbi_ties *ties,
                         load *chosen)
{
    pqbi_transfer *const transfer = &chosen->transfer;
    const pqbi_references *const all = &plan->batch->references;

    for (pqbi_source *source = pqbi_source_numbered(all, ties->first_source);
         source != NULL && transfer->give_count < PQBI_MOST_CARRIED;
         source = pqbi_source_numbered(all, source->next)) {
        /* Outside a stretch a position is an index. */
        if (!pqbi_can_give(carrier, source->column) ||
            (pqbi_is_independent(plan->batch) && source->first_user >= pqbi_unit_end(plan)))
            continue;
        source->carriage.epoch = epoch_of(plan);
        if (!first_user_can_take(plan, source))
            continue;
        source->carriage.number = plan->carrying.given++;
        source->carriage.token = ++plan->session->carriers.tokens;
        put_slot(plan, chosen, chosen->value_count++, PQBI_VALUE_SLOT,
                 source->carriage.number % PQBI_VALUE_SLOTS);
        add_token(plan, chosen, source->carriage.token, '\0');
        transfer->gives[transfer->give_count++] = (uint16_t)source->column;
    }
}

/* ---- References ---- */

bool pqbi_can_take_values(pqbi_plan *plan, const pqbi_ties *ties)
{
    const pqbi_references *const all = &plan->batch->references;
    const pqbi_carrier *const carrier = pqbi_next_carrier(plan);

    if (carrier == NULL || carrier->failing.pauses || ties->reference_count > PQBI_MOST_CARRIED)
        return false;
    for (size_t n = 0; n < ties->reference_count; n++) {
        const pqbi_source *const source = pqbi_source_of(all, ties, n);
        if (pqbi_is_awaited(plan, source)
                ? !pqbi_source_has_text(plan->batch, source)
                : !is_in_slot(plan, &source->carriage) ||
                      !pqbi_can_take(carrier, all->items[ties->first_reference + n].value))
            return false;
    }
    return true;
}

/*
 * The server reads a value as soon as it is sent, but a subquery only if it comes to it. So where
 * the statement might not, a query before it does. False if memory ran out.
 */
static bool check_value(pqbi_plan *plan, const pqbi_carrier *carrier, const load *chosen, size_t n)
{
    static const Oid types[] = {PQBI_OID_TEXT, PQBI_OID_TEXT, PQBI_OID_TEXT};
    pqbi_buffer *const sql = &plan->planner->carried.text;
    const size_t value = chosen->transfer.takes[n];
    const Oid checked_as = chosen->taken[n]->checked_as;

    chosen->taken[n]->checked_as = carrier->types[value];
    if (checked_as == carrier->types[value] || pqbi_whole_item(&carrier->shape, value) != NULL)
        return true;
    pqbi_buffer_reset(sql);
    pqbi_write_value_check(sql, carrier, value);
    if (sql->failed)
        return false;

    const char *const *const tokens = plan->planner->values + carrier->form.value_count + 2 * n;
    const char *const values[] = {plan->planner->values[value], tokens[0], tokens[1]};
    send_check(plan, sql->bytes, types, values, pqbi_for_next(plan, PQBI_FOR_VALUE_CHECK, 0));
    return true;
}

static void choose_takes(pqbi_plan *plan, const pqbi_ties *ties, load *chosen)
{
    const pqbi_references *const all = &plan->batch->references;

    for (size_t n = 0; n < ties->reference_count; n++) {
        pqbi_source *const source = pqbi_source_of(all, ties, n);
        const size_t value = all->items[ties->first_reference + n].value;
        if (pqbi_is_awaited(plan, source))
            continue;
        chosen->taken[chosen->transfer.take_count] = &source->carriage;
        chosen->transfer.takes[chosen->transfer.take_count++] = (uint16_t)value;
        put_slot(plan, chosen, value, PQBI_VALUE_SLOT, source->carriage.number % PQBI_VALUE_SLOTS);
        add_token(plan, chosen, source->carriage.token, PQBI_TEXT_FOLLOWS);
        add_token(plan, chosen, source->carriage.token, PQBI_VALUE_IS_NULL);
    }
}

/* ---- The statement ---- */

static unsigned ways_of(const pqbi_carrier *carrier, const pqbi_transfer *transfer)
{
    return (transfer->take_count > 0 ? PQBI_TAKES : 0U) |
           (transfer->give_count > 0 ? PQBI_GIVES : 0U) | (transfer->counts ? PQBI_COUNTS : 0U) |
           (transfer->counts && pqbi_shape_does(&carrier->shape, PQBI_MODIFIES) &&
                    pqbi_span_is_empty(carrier->shape.returning)
                ? PQBI_RETURNS_COUNT
                : 0U);
}

/*
 * A value is read as the type that was learnt, and the server would silently cast it to a column's
 * new one. So once in a transaction a check goes first. False if memory ran out.
 */
static bool check_variant(pqbi_plan *plan, const pqbi_carrier *carrier, pqbi_variant *variant)
{
    pqbi_buffer *const text = &plan->planner->carried.text;

    if (variant->checked_epoch == epoch_of(plan) || carrier->shape.table_count == 0 ||
        (variant->transfer.take_count == 0 && !carrier->needs_rules_check))
        return true;
    pqbi_buffer_reset(text);
    pqbi_write_check(text, carrier, &variant->transfer);
    if (text->failed)
        return false;
    variant->checked_epoch = epoch_of(plan);
    pqbi_open_savepoint(plan);
    pqbi_send(plan, &(pqbi_step){
                        PQBI_DO_PREPARE,
                        "",
                        {text->bytes, (int)carrier->form.value_count, .types = carrier->form.types},
                        .purpose = pqbi_for_next(plan, PQBI_FOR_VALUE_CHECK, 0)});
    return true;
}

static bool send_load(pqbi_plan *plan, pqbi_carrier *carrier, load *chosen, pqbi_step *step,
                      pqbi_reuse reuse)
{
    const unsigned ways = ways_of(carrier, &chosen->transfer);
    const unsigned written = carrier->variants_written;
    pqbi_variant *const variant = pqbi_carrier_variant(carrier, &chosen->transfer);
    if (variant == NULL)
        return false;

    /* A new variant may have the address of the one that was parsed last. */
    if (carrier->variants_written != written)
        plan->unnamed = NULL;
    /* What has not been seen to work must not be overtaken, or it could have no second attempt. */
    if (!variant->is_proven || (variant->transfer.counts && !plan->session->carriers.counts_proven))
        pqbi_expect_fallback(plan);
    else if (carrier->used_epoch != epoch_of(plan))
        pqbi_open_savepoint(plan);
    carrier->used_epoch = epoch_of(plan);
    pqbi_statement_at(plan->batch, plan->next)->carries =
        (uint8_t)(ways | variant->place << PQBI_VARIANT_SHIFT);
    if (chosen->transfer.counts)
        start_count(plan, chosen, pqbi_extra_at(plan->batch, plan->next));
    if (!check_variant(plan, carrier, variant))
        return false;
    for (size_t n = 0; n < chosen->transfer.take_count; n++)
        if (!check_value(plan, carrier, chosen, n))
            return false;

    step->request.sql = variant->form.sql;
    step->request.count = (int)variant->form.value_count;
    step->request.types = variant->form.types;
    step->request.formats = plan->planner->formats;
    if (ways & PQBI_RETURNS_COUNT)
        step->request.result_format = 0;
    pqbi_send_prepared(plan, step, &variant->form, reuse);
    return true;
}

/* A prepared statement's generic plan would hide the value from the planner, as carrying does. */
static bool needs_own_plan(const pqbi_plan *plan, const pqbi_carrier *carrier,
                           const pqbi_ties *ties)
{
    for (size_t n = 0; n < ties->reference_count; n++)
        if (!pqbi_may_take(carrier, plan->batch->references.items[ties->first_reference + n].value))
            return true;
    return false;
}

bool pqbi_send_carried(pqbi_plan *plan, pqbi_step *step, pqbi_reuse reuse)
{
    const pqbi_extra *const extra = pqbi_extra_at(plan->batch, plan->next);
    pqbi_carrier *const carrier = pqbi_next_carrier(plan);
    load chosen;

    if (carrier == NULL)
        return false;
    if (carrier->failing.pauses) {
        pqbi_forgive(&carrier->failing, 1);
        return false;
    }
    chosen.transfer = (pqbi_transfer){.counts = should_count(plan, carrier)};
    chosen.value_count = (size_t)step->request.count;
    chosen.rooms_used = 0;
    choose_takes(plan, &extra->ties, &chosen);
    choose_gives(plan, carrier, &extra->ties, &chosen);

    const bool own_plan = needs_own_plan(plan, carrier, &extra->ties);
    if (ways_of(carrier, &chosen.transfer) != 0) {
        if (!send_load(plan, carrier, &chosen, step, own_plan ? PQBI_REUSE_NEVER : reuse))
            plan->halt = PQBI_HALT_NO_MEMORY;
        return true;
    }
    if (own_plan)
        pqbi_send_prepared(plan, step, pqbi_written_at(plan->batch, plan->next), PQBI_REUSE_NEVER);
    return own_plan;
}
