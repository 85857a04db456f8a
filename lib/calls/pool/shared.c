/* Copies callers' statements into a shared transaction, and brings each its own answers back. */
#include "calls/pool/pool.h"

#include "catalog/footprint.h"

#include <stdlib.h>

/* A shorter transaction costs little more than its trial. */
enum { LEAST_IN_TRIAL = 16 };

/*
 * Transactions that lock the same rows in different orders would deadlock, so each first takes its
 * turn. It holds no row while it waits for that, and so needs no short limit.
 */
static const char turn_sql[] = "SELECT pg_catalog.set_config('lock_timeout', '0', true),"
                               " pg_catalog.pg_advisory_xact_lock(1886478964, $1),"
                               " pg_catalog.set_config('lock_timeout', $2, true) FOR UPDATE";

/* ---- Trials ---- */

/* Its last risky statement; with all before it, if one of those may bear on it or is risky too. */
static void choose_statements(const pqb_pool *pool, pqbi_pool_request *member)
{
    const size_t start = member->from;

    while (member->to > start && pqbi_record_at(pool, member, member->to - 1)->risk < PQBI_RISKY)
        member->to--;
    if (member->to == start || member->batch->reference_count > 0)
        return;

    const pqbi_footprint *const risky =
        pqbi_record_at(pool, member, member->to - 1)->inquiry.facts.footprint;
    for (size_t i = start; i < member->to - 1; i++) {
        const pqbi_pool_record *const earlier = pqbi_record_at(pool, member, i);
        if (earlier->risk >= PQBI_RISKY ||
            pqbi_judge_passing(earlier->inquiry.facts.footprint, risky).rule != PQBI_PASSES)
            return;
    }
    member->from = member->to - 1;
}

/*
 * A caller who is refused undoes all the work of a shared transaction. Where that keeps happening,
 * a trial goes first: a shared transaction of only the statements that tend to fail, which is
 * always rolled back. It only sorts the callers. Each still gets its answer from a whole run.
 */
void pqbi_consider_trial(pqbi_connection *connection)
{
    pqbi_pool_send *const send = &connection->send;
    size_t tried = 0;
    size_t all = 0;
    bool is_risky = false;

    for (size_t n = 0; n < send->guard_count; n++)
        is_risky |= connection->guards[n].record->risk >= PQBI_RISKY;
    /* Those who go again have had their trial. */
    if (!is_risky || connection->members[0]->sends > 1)
        return;

    for (size_t n = 0; n < send->count; n++) {
        pqbi_pool_request *const member = connection->members[n];
        if (!pqbi_shares(member))
            continue;
        all += member->to - member->from;
        choose_statements(connection->pool, member);
        tried += member->to - member->from;
    }
    const int64_t least = pqb_option_value(connection->conn, PQB_OPT_MERGE_LEAST);
    send->is_trial = tried >= (size_t)(least > 0 ? least : LEAST_IN_TRIAL) && all >= 2 * tried;
    for (size_t n = 0; !send->is_trial && n < send->count; n++) {
        connection->members[n]->from = connection->members[n]->tenant.statements;
        connection->members[n]->to = connection->members[n]->batch->count;
    }
}

/* ---- Copies ---- */

static pqb_value value_of(const pqb_batch *from, size_t i, size_t n, pqbi_param param, size_t shift)
{
    const pqbi_source *const source =
        from->reference_count > 0 ? pqbi_reference_at(from, i, n) : NULL;

    if (source != NULL)
        return pqb_ref(shift + source->statement, source->column);
    if (param.bytes == NULL)
        return pqb_null();
    return param.binary ? pqb_binary(0, param.bytes, param.length)
                        : pqb_text_n(param.bytes, param.length);
}

/* sql is NULL for its own. */
static void copy_statement(pqb_batch *to, const pqb_batch *from, size_t i, const char *sql)
{
    const size_t shift = to->count - i;
    const pqbi_form *const form = pqbi_written_of(from, i);
    const pqbi_extra *const extra = pqbi_extra_of(from, i);
    const unsigned char *cursor = from->statements[i].values;
    const unsigned flags = to->flags;

    if (!PQBI_GROW(to->params, to->param_capacity, form->value_count)) {
        to->add_status = pqbi_batch_fail(to, PQB_E_MEMORY, "");
        return;
    }
    for (size_t n = 0; n < form->value_count; n++)
        to->params[n] =
            pqb_typed(form->types[n], value_of(from, i, n, pqbi_param_next(&cursor), shift));

    to->flags = form->result_format == 1 ? flags | PQB_BINARY_RESULTS
                                         : flags & ~(unsigned)PQB_BINARY_RESULTS;
    pqb_add_values(to, sql != NULL ? sql : form->sql, form->value_count, to->params);
    to->flags = flags;
    if (extra != NULL && extra->least >= 0)
        pqb_expect(to, extra->least, extra->most);
}

void pqbi_copy_statements(pqb_batch *to, const pqb_batch *from)
{
    for (size_t i = 0; i < from->count; i++)
        copy_statement(to, from, i, NULL);
}

/* The end of the row, if this is a plain INSERT of one that has lately failed others; or 0. */
static size_t end_of_risky_row(const pqbi_connection *connection, const pqbi_form *form)
{
    for (size_t n = 0; n < connection->send.guard_count; n++) {
        const pqbi_inquiry *const inquiry = &connection->guards[n].record->inquiry;
        const pqbi_shape *const shape = &inquiry->shape;
        if (connection->guards[n].has_failed_lately && shape->conflict == PQBI_CONFLICT_FAILS &&
            !pqbi_span_is_empty(shape->values) && pqbi_token_is(*shape->values.end, ")") &&
            pqbi_target(&inquiry->facts)->is_ordinary &&
            !pqbi_target(&inquiry->facts)->defers_uniqueness &&
            !inquiry->facts.footprint->is_on_citus && strcmp(inquiry->sql, form->sql) == 0)
            return (size_t)(shape->values.end->text + 1 - shape->sql);
    }
    return 0;
}

/*
 * An error shows one culprit, but row counts show all. So such an INSERT is made to miss its count
 * at a duplicate key. If none misses, the clause has changed nothing.
 */
static void copy_work(pqbi_connection *connection, const pqbi_pool_request *member)
{
    const pqb_batch *const batch = member->batch;
    pqbi_buffer sql = {0};

    for (size_t i = member->from; i < member->to; i++) {
        const pqbi_form *const form = pqbi_written_of(batch, i);
        const pqbi_extra *const extra = pqbi_extra_of(batch, i);
        const size_t end =
            extra == NULL || extra->least < 0 ? end_of_risky_row(connection, form) : 0;

        if (end > 0) {
            pqbi_buffer_reset(&sql);
            pqbi_buffer_append(&sql, form->sql, end);
            pqbi_buffer_text(&sql, " ON CONFLICT DO NOTHING ");
            pqbi_buffer_text(&sql, form->sql + end);
        }
        const bool skips = end > 0 && !sql.failed;
        copy_statement(&connection->own, batch, i, skips ? sql.bytes : NULL);
        if (skips)
            pqb_expect(&connection->own, 1, 1);
    }
    pqbi_buffer_free(&sql);
}

/* ---- Their order ---- */

static int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int compare_bytes(const void *a, size_t a_size, const void *b, size_t b_size)
{
    return a_size == b_size && a_size > 0 ? memcmp(a, b, a_size) : compare_numbers(a_size, b_size);
}

/* 0 only if their tenants' statements are the same. */
static int compare_tenants(const pqbi_pool_request *a, const pqbi_pool_request *b)
{
    int order = compare_numbers(a->tenant.statements, b->tenant.statements);

    for (size_t i = 0; order == 0 && i < a->tenant.statements; i++) {
        const pqbi_form *const one = pqbi_written_of(a->batch, i);
        const pqbi_form *const other = pqbi_written_of(b->batch, i);
        const unsigned char *cursors[] = {a->batch->statements[i].values,
                                          b->batch->statements[i].values};

        order = compare_bytes(one->sql, one->sql_length, other->sql, other->sql_length);
        order = order != 0 ? order
                           : compare_bytes(one->types, one->value_count * sizeof(Oid), other->types,
                                           other->value_count * sizeof(Oid));
        order = order != 0 ? order : one->result_format - other->result_format;
        for (size_t n = 0; order == 0 && n < one->value_count; n++) {
            const pqbi_param x = pqbi_param_next(&cursors[0]);
            const pqbi_param y = pqbi_param_next(&cursors[1]);
            order = 2 * ((x.bytes == NULL) - (y.bytes == NULL)) + x.binary - y.binary;
            if (order == 0 && x.bytes != NULL && y.bytes != NULL)
                order = compare_bytes(x.bytes, x.length, y.bytes, y.length);
        }
    }
    return order;
}

static uint64_t kind_of(const pqbi_pool_request *member)
{
    const pqbi_form *const form = pqbi_form_of(member->batch, member->from);
    return form->hash + (uint64_t)form->result_format;
}

/*
 * Callers who wait at the same time have no order, so in a shared transaction like batches stand
 * together. Those with no tenant come first, and each tenant sets anew all that the last one did.
 */
static int compare_members(const void *left, const void *right)
{
    const pqbi_pool_request *const a = *(pqbi_pool_request *const *)left;
    const pqbi_pool_request *const b = *(pqbi_pool_request *const *)right;
    int order = compare_numbers(b->sharing.level, a->sharing.level);

    if (order == 0 && pqbi_shares(a))
        order = compare_tenants(a, b);
    if (order == 0 && pqbi_shares(a))
        order = compare_numbers(kind_of(a), kind_of(b));
    return order != 0 ? order : compare_numbers(a->sequence, b->sequence);
}

/* Statements of different callers may always change places, but one caller's only if it says so. */
static bool may_regroup(const pqbi_connection *connection)
{
    bool is_of_use = false;

    for (size_t n = 0; n < connection->send.count; n++) {
        const pqbi_pool_request *const member = connection->members[n];
        if (!pqbi_shares(member) || member->to <= member->from + 1)
            continue;
        if (!(member->batch->flags & PQB_REGROUP))
            return false;
        is_of_use = true;
    }
    return is_of_use;
}

/*
 * The core would prepare all its statements anew after each role. But the checks prove that names
 * mean what they did, and the server itself plans again for a policy.
 */
static void copy_settings(pqb_batch *shared, const pqbi_pool_request *member)
{
    for (size_t i = 0; i < member->tenant.statements; i++) {
        copy_statement(shared, member->batch, i, NULL);
        if (shared->add_status != PQB_OK)
            return;
        const pqbi_statement *const copy = &shared->statements[shared->count - 1];
        shared->forms.items[copy->form].what.traits &= PQBI_SQL_NEEDS_BLOCK;
        shared->written.items[copy->written - 1].what.traits &= PQBI_SQL_NEEDS_BLOCK;
    }
}

void pqbi_fill_shared(pqbi_connection *connection)
{
    pqbi_pool_send *const send = &connection->send;
    const pqbi_limits limits = pqbi_limits_in_force(&connection->session, send->limits);
    pqb_batch *const shared = &connection->own;
    const pqbi_pool_request *previous = NULL;

    qsort((void *)connection->members, send->count, sizeof(pqbi_pool_request *), compare_members);
    shared->flags = may_regroup(connection) ? PQB_MERGE | PQB_REGROUP : PQB_MERGE;
    pqb_batch_clear(shared);
    if (!send->route.overlaps_batches)
        pqb_add(shared, pqbi_local_limits_sql, pqb_int(limits.lock_ms), pqb_int(limits.time_ms));
    for (int turn = 0; turn < PQBI_TURNS; turn++)
        if (send->turns >> turn & 1)
            pqb_add(shared, turn_sql, pqb_int(turn), pqb_int(limits.lock_ms));

    send->first_copy = shared->count;
    for (size_t n = 0; n < send->count; n++) {
        pqbi_pool_request *const member = connection->members[n];
        if (!pqbi_shares(member))
            continue;
        const bool is_same = previous != NULL && compare_tenants(previous, member) == 0;
        member->first_setting = is_same ? previous->first_setting : shared->count;
        if (!is_same)
            copy_settings(shared, member);
        member->first = shared->count;
        copy_work(connection, member);
        previous = member;
    }
    if (send->is_trial)
        pqb_add_values(shared, "ROLLBACK", 0, NULL);
}

size_t pqbi_place_of(const pqbi_pool_request *member, size_t i)
{
    if (i < member->tenant.statements)
        return member->first_setting + i;
    return i >= member->from && i < member->to ? member->first + (i - member->from) : SIZE_MAX;
}

/* ---- Their answers ---- */

/* A merged statement's result holds others' rows too, so the batch gets a copy of its own. */
static bool take_answer(const pqbi_pool_request *member, size_t i, pqb_batch *shared)
{
    pqb_batch *const batch = member->batch;
    const size_t copy = pqbi_place_of(member, i);
    pqbi_statement *const statement = &batch->statements[i];
    const pqbi_statement answered = shared->statements[copy];

    statement->affected = answered.affected;
    statement->marks = answered.marks & PQBI_WAS_MERGED;
    statement->why_single = answered.why_single;
    if (answered.rows.own == NULL)
        return true;

    statement->rows.own = copy < member->first
                              ? PQcopyResult(pqb_result(shared, copy), PG_COPYRES_TUPLES)
                              : pqb_take_result(shared, copy);
    const bool is_whole = statement->rows.own != NULL &&
                          (batch->reference_count == 0 ||
                           pqbi_sources_read(batch, i, (size_t)PQnfields(statement->rows.own)));
    if (batch->flags & PQB_DISCARD_ROWS) {
        PQclear(statement->rows.own);
        statement->rows.own = NULL;
    }
    return is_whole;
}

void pqbi_take_answers(const pqbi_pool_request *member, pqb_batch *shared)
{
    pqb_batch *const batch = member->batch;
    bool is_whole = shared->status == PQB_OK;

    pqbi_end_batch(batch, PQB_OK, PQB_COMMITTED);
    for (size_t i = 0; is_whole && i < batch->count; i++)
        is_whole = take_answer(member, i, shared);
    if (!is_whole)
        pqbi_batch_fail(
            batch, PQB_E_MEMORY,
            "out of memory: row counts and rows are missing, but the outcomes are true");
}
