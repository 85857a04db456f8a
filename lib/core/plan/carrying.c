/*
 * Decides what each statement carries, gives out the slots, and sends the questions and the checks.
 *
 * The client still reads every source and every count, and so knows which statement is at fault and
 * why. The server's part is only to fail, so that nothing commits.
 *
 * A carried statement is like one that was prepared earlier: it rests on what the server once said.
 * So it is sent only where it could have a second attempt, which goes the plain way.
 */
#include "base/codec/binary.h"
#include "base/codec/number.h"
#include "core/plan/internal.h"

enum {
    LONGEST_CARRIED_SQL = 64 * 1024,
    MOST_VALUES = 65535,
    /* Counting costs the server time for each statement, and waiting only once for them all. */
    MOST_COUNTED = 1000,
    /*
     * To learn about a statement, and to parse it as rewritten, costs more than a wait nearby. It
     * pays for those that come again and stay prepared. So a batch with many forms carries nothing.
     */
    MOST_FORMS = PQBI_MOST_LEARNT / 2
};

static bool may_carry(const pqbi_plan *plan)
{
    const pqbi_tx tx = plan->transaction.state;

    return !plan->avoids_old && !(plan->batch->flags & PQB_NO_PREPARE) &&
           plan->option[PQB_OPT_CACHE_SIZE] > 0 && plan->batch->forms.count <= MOST_FORMS &&
           plan->batch->written.count <= MOST_FORMS && (tx == PQBI_TX_IDLE || tx == PQBI_TX_OPEN) &&
           plan->next >= plan->carrying.plain_end && !pqbi_is_in_stretch(plan) &&
           !plan->session->route.has_citus && !plan->session->route.splits_transactions;
}

/* The next statement's, or NULL if it must go the plain way. It may be pausing. */
static pqbi_carrier *next_carrier(pqbi_plan *plan)
{
    const pqbi_form *const form = pqbi_written_at(plan->batch, plan->next);

    if (!may_carry(plan) || form->what.kind != PQBI_SQL_PLAIN ||
        (form->what.traits & PQBI_SQL_CHANGES_MEANING) || pqbi_may_be_misread(plan, form) ||
        form->sql_length > LONGEST_CARRIED_SQL ||
        form->value_count > MOST_VALUES - PQBI_MOST_ADDED_VALUES)
        return NULL;

    pqbi_carrier *const carrier =
        pqbi_carrier_for(&plan->session->records, form, plan->planner->dialect);
    /* Once it has run, its locks keep its tables as they are. */
    const bool has_run = carrier != NULL && carrier->used_epoch == plan->session->epoch;
    return has_run || pqbi_can_be_undone(plan) ? carrier : NULL;
}

/* Before a step that may well fail, and must then have a second attempt. */
static void expect_fallback(pqbi_plan *plan)
{
    pqbi_open_savepoint(plan);
    plan->savepoint.holds_merge |= plan->savepoint.depth > 0;
    if (pqbi_is_independent(plan->batch))
        plan->wants_review = true;
    else
        plan->holds_back = true;
}

/* ---- Questions ---- */

/* If it does not parse, the statement would have failed in the same way. */
void pqbi_learn(pqbi_plan *plan, const pqbi_ties *ties)
{
    static const Oid types[] = {PQBI_OID_TEXT, PQBI_OID_TEXT_ARRAY};
    /* What is learnt after a change of meaning is dropped when the transaction ends. */
    pqbi_carrier *const carrier =
        plan->session->may_revert == PQBI_CHANGE_NONE ? next_carrier(plan) : NULL;
    bool could_take = false;

    for (size_t n = 0; carrier != NULL && n < ties->reference_count; n++)
        could_take |= ties->references[n].source->carriage.epoch != 0 &&
                      pqbi_may_take(carrier, ties->references[n].value);
    if (!could_take || carrier->failing.pauses || carrier->is_known ||
        carrier->described_by == plan->sequence)
        return;

    const pqbi_form *const form = &carrier->form;
    const unsigned generation = plan->session->carriers.generation;
    pqbi_buffer table = {0};
    pqbi_buffer columns = {0};

    carrier->described_by = plan->sequence;
    expect_fallback(plan);
    pqbi_keep_on_primary(plan);
    pqbi_send_described(plan,
                        (pqbi_request){form->sql, (int)form->value_count, .types = form->types},
                        pqbi_for_next(plan, PQBI_FOR_PARAMETERS, generation));
    pqbi_write_key(&table, &columns, carrier);
    const char *const values[] = {table.bytes, columns.bytes};
    if (!table.failed && !columns.failed)
        pqbi_send_cached(plan, (pqbi_request){pqbi_key_sql, 2, types, .values = values},
                         pqbi_for_next(plan, PQBI_FOR_CONVERSIONS, generation), PQBI_REUSE_IF_SEEN);
    pqbi_buffer_free(&table);
    pqbi_buffer_free(&columns);
}

/* ---- The values that carrying adds ---- */

static const char *numbered(char text[PQBI_SHORT_VALUE], const char *name, uint64_t number)
{
    const size_t length = strlen(name);

    memcpy(text, name, length + 1);
    text[length + pqbi_write_int(text + length, (int64_t)number)] = '\0';
    return text;
}

/* Value n becomes a name, which may be empty, and a number. */
static void put_value(pqbi_plan *plan, int n, const char *name, uint64_t number)
{
    pqbi_planner *const planner = plan->planner;

    planner->values[n] = numbered(planner->rooms[n], name, number);
    planner->lengths[n] = (int)strlen(planner->values[n]);
    planner->formats[n] = 0;
}

/* ---- Counts ---- */

void pqbi_check_counts(pqbi_plan *plan)
{
    static const Oid types[] = {PQBI_OID_TEXT, PQBI_OID_INT4, PQBI_OID_INT8, PQBI_OID_INT8};
    pqbi_carrying *const carrying = &plan->carrying;
    char rooms[4][PQBI_SHORT_VALUE];

    if (carrying->counts == 0)
        return;
    const char *const values[] = {numbered(rooms[0], "", carrying->count_token),
                                  numbered(rooms[1], "", carrying->counts),
                                  numbered(rooms[2], "", (uint64_t)carrying->least),
                                  numbered(rooms[3], "", (uint64_t)carrying->most)};
    carrying->counts = 0;
    pqbi_send_cached(plan, (pqbi_request){pqbi_check_counts_sql, 4, types, .values = values},
                     (pqbi_purpose){PQBI_FOR_COUNT_CHECK, .position = plan->next - 1, .count = 1},
                     PQBI_REUSE_LATER);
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

static void start_count(pqbi_plan *plan, pqbi_request *request, const pqbi_extra *extra)
{
    pqbi_carrying *const carrying = &plan->carrying;

    if (carrying->counts == PQBI_COUNT_SLOTS || extra->least != carrying->least ||
        extra->most != carrying->most)
        pqbi_check_counts(plan);
    if (carrying->counts++ == 0)
        carrying->count_token = PQBI_FIRST_TOKEN + plan->session->carriers.tokens++;
    carrying->least = extra->least;
    carrying->most = extra->most;
    put_value(plan, request->count++, PQBI_COUNT_SLOT, carrying->counts);
    put_value(plan, request->count++, "", carrying->count_token);
}

/* ---- Sources ---- */

/* The slots are used in turn. A statement may fill some before it has read all that it takes. */
static bool is_in_slot(const pqbi_plan *plan, const pqbi_carriage *carriage)
{
    return carriage->token != 0 && carriage->epoch == plan->session->epoch &&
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
        if (ties->references[n].source == source)
            return pqbi_can_take(user, ties->references[n].value);
    return false;
}

static void choose_gives(pqbi_plan *plan, const pqbi_carrier *carrier, const pqbi_ties *ties,
                         pqbi_transfer *transfer, pqbi_request *request)
{
    for (pqbi_source *source = ties->sources;
         source != NULL && transfer->give_count < PQBI_MOST_CARRIED; source = source->next) {
        /* Outside a stretch a position is an index. */
        if (!pqbi_can_give(carrier, source->column) ||
            (pqbi_is_independent(plan->batch) && source->first_user >= pqbi_unit_end(plan)))
            continue;
        source->carriage.epoch = plan->session->epoch;
        if (!first_user_can_take(plan, source))
            continue;
        source->carriage.number = plan->carrying.given++;
        source->carriage.token = PQBI_FIRST_TOKEN + plan->session->carriers.tokens++;
        put_value(plan, request->count++, PQBI_VALUE_SLOT,
                  source->carriage.number % PQBI_VALUE_SLOTS);
        put_value(plan, request->count++, "", source->carriage.token);
        transfer->gives[transfer->give_count++] = (uint16_t)source->column;
    }
}

/* ---- References ---- */

bool pqbi_can_take_values(pqbi_plan *plan, const pqbi_ties *ties)
{
    const pqbi_carrier *const carrier = next_carrier(plan);

    if (carrier == NULL || carrier->failing.pauses || ties->reference_count > PQBI_MOST_CARRIED)
        return false;
    for (size_t n = 0; n < ties->reference_count; n++) {
        const pqbi_source *const source = ties->references[n].source;
        if (pqbi_is_awaited(plan, source) ? !pqbi_source_has_text(plan->batch, source)
                                          : !is_in_slot(plan, &source->carriage) ||
                                                !pqbi_can_take(carrier, ties->references[n].value))
            return false;
    }
    return true;
}

/* False if the planner needs to see one of the values, which a generic plan would hide too. */
static bool choose_takes(pqbi_plan *plan, const pqbi_carrier *carrier, const pqbi_ties *ties,
                         pqbi_transfer *transfer, pqbi_request *request)
{
    bool may_hide = true;

    for (size_t n = 0; n < ties->reference_count; n++) {
        pqbi_source *const source = ties->references[n].source;
        const size_t value = ties->references[n].value;
        const uint64_t token = 10 * source->carriage.token;
        may_hide &= pqbi_may_take(carrier, value);
        if (pqbi_is_awaited(plan, source))
            continue;
        transfer->takes[transfer->take_count++] = (uint16_t)value;
        put_value(plan, (int)value, PQBI_VALUE_SLOT, source->carriage.number % PQBI_VALUE_SLOTS);
        put_value(plan, request->count++, "", token + PQBI_TEXT_FOLLOWS);
        put_value(plan, request->count++, "", token + PQBI_VALUE_IS_NULL);
    }
    return may_hide;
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

static void send_checks(pqbi_plan *plan, const pqbi_carrier *carrier, pqbi_variant *variant,
                        const pqbi_ties *ties)
{
    static const Oid types[] = {PQBI_OID_TEXT, PQBI_OID_TEXT, PQBI_OID_TEXT};
    const pqbi_purpose purpose = pqbi_for_next(plan, PQBI_FOR_VALUE_CHECK, 0);
    const pqbi_form *const form = &carrier->form;
    const char *const sql = variant->form.sql;

    /* A new variant may have the address of the one that was parsed last. */
    if (variant->used_epoch == 0)
        plan->unnamed = NULL;
    if (variant->used_epoch != plan->session->epoch && variant->check > 0) {
        const pqbi_request check = {sql + variant->check, (int)form->value_count,
                                    .types = form->types};
        pqbi_open_savepoint(plan);
        pqbi_send(plan, &(pqbi_step){PQBI_DO_PREPARE, "", check, .purpose = purpose});
    }
    variant->used_epoch = plan->session->epoch;

    for (size_t k = 0, n = 0; k < ties->reference_count; k++) {
        pqbi_source *const source = ties->references[k].source;
        if (pqbi_is_awaited(plan, source))
            continue;
        const size_t value = variant->transfer.takes[n];
        const char *const *const tokens = plan->planner->values + form->value_count + 2 * n;
        const char *const values[] = {plan->planner->values[value], tokens[0], tokens[1]};
        const size_t check = variant->value_checks[n++];
        if (check > 0 && source->carriage.checked_as != carrier->types[value])
            pqbi_send_cached(plan, (pqbi_request){sql + check, 3, types, .values = values}, purpose,
                             PQBI_REUSE_LATER);
        source->carriage.checked_as = carrier->types[value];
    }
}

const pqbi_form *pqbi_carry(pqbi_plan *plan, pqbi_request *request, pqbi_reuse *reuse)
{
    const pqbi_form *const written = pqbi_written_at(plan->batch, plan->next);
    const pqbi_extra *const extra = pqbi_extra_at(plan->batch, plan->next);
    pqbi_carrier *const carrier = next_carrier(plan);

    if (carrier == NULL)
        return written;
    if (carrier->failing.pauses) {
        pqbi_forgive(&carrier->failing, 1);
        return written;
    }

    pqbi_transfer transfer = {.counts = should_count(plan, carrier)};
    if (!choose_takes(plan, carrier, &extra->ties, &transfer, request))
        *reuse = PQBI_REUSE_NEVER;
    choose_gives(plan, carrier, &extra->ties, &transfer, request);

    const unsigned ways = ways_of(carrier, &transfer);
    pqbi_variant *const variant = ways != 0 ? pqbi_carrier_variant(carrier, &transfer) : NULL;
    if (variant == NULL)
        return ways == 0 ? written : NULL;

    /* What has not been seen to work must not be overtaken, or it could have no second attempt. */
    if (!variant->is_proven || (transfer.counts && !plan->session->carriers.counts_proven))
        expect_fallback(plan);
    else if (carrier->used_epoch != plan->session->epoch)
        pqbi_open_savepoint(plan);
    carrier->used_epoch = plan->session->epoch;
    pqbi_statement_at(plan->batch, plan->next)->carries =
        (uint8_t)(ways | variant->place << PQBI_VARIANT_SHIFT);
    if (transfer.counts)
        start_count(plan, request, extra);
    send_checks(plan, carrier, variant, &extra->ties);

    request->sql = variant->form.sql;
    request->types = variant->form.types;
    request->formats = plan->planner->formats;
    if (ways & PQBI_RETURNS_COUNT)
        request->result_format = 0;
    return &variant->form;
}
