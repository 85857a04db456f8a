#include "calls/pool/pool.h"

#include "catalog/footprint.h"

#include <stdlib.h>

enum {
    /* Rows are hot once one use in PQBI_PENALTY_FACTOR repeats a key, and for so many uses more. */
    REPEATS_TOLERATED = 4,
    LONGEST_HEAT = 2000,
    /* Or from the second wait for a lock, until the first is forgiven. */
    ONE_WAIT = PQBI_PENALTY_FACTOR * PQBI_POOL_WAIT_COST,
    LEAST_QUICK_RUNS = 8,
    RUNS_AFTER_A_SLOW_ONE = 1000,
    RISK_OF_A_FAILURE = PQBI_RISKY / 2,
    MOST_RISK = 4 * RISK_OF_A_FAILURE,
    DOUBT_OF_A_SUCCESS = 4 * RISK_OF_A_FAILURE,
    MOST_DOUBT = 16 * DOUBT_OF_A_SUCCESS
};

static const pqbi_sharing unasked = {PQBI_UNDER_RESET, PQBI_WHY_POOL_UNASKED};
static const pqbi_sharing harmful = {PQBI_UNDER_RESET, PQBI_WHY_POOL_NOT_HARMLESS};

static const struct {
    uint64_t waste;
    uint64_t tolerance;
    size_t forgiven;          /* by each use */
    pqbi_sharing_level level; /* during a pause */
} troubles[PQBI_TROUBLE_NONE] = {
    [PQBI_TROUBLE_FAILED] = {1, PQBI_POOL_FAILURE_TOLERANCE, PQBI_POOL_SHARING_GAIN,
                             PQBI_SHARES_SEND},
    [PQBI_TROUBLE_BLOCKED] = {PQBI_POOL_WAIT_COST, PQBI_POOL_WAIT_TOLERANCE, 1, PQBI_SHARES_SEND},
    [PQBI_TROUBLE_SLOW] = {PQBI_POOL_SLOWNESS_COST, PQBI_POOL_SLOWNESS_TOLERANCE, 1, PQBI_ALONE}};

/* ---- Finding and keeping them ---- */

static uint64_t hash_of(const pqbi_form *form, const char *role)
{
    uint64_t hash = form->hash;

    while (*role != '\0')
        hash = pqbi_mix_hash(hash, (unsigned char)*role++);
    return hash;
}

static bool is_record_of(const pqbi_pool_record *record, const pqbi_form *form, const char *role)
{
    const pqbi_inquiry *const inquiry = &record->inquiry;

    return inquiry->sql == NULL ||
           (strcmp(record->role, role) == 0 && record->sql_length == form->sql_length &&
            record->width == form->value_count &&
            memcmp(inquiry->sql, form->sql, form->sql_length) == 0 &&
            (form->value_count == 0 ||
             memcmp(inquiry->types, form->types, form->value_count * sizeof(Oid)) == 0));
}

pqbi_pool_record *pqbi_record_of(const pqb_pool *pool, const pqbi_pool_request *request, size_t n)
{
    const pqbi_form *const form = &request->batch->forms.items[n];
    const uint64_t hash = hash_of(form, request->tenant.role);
    pqbi_pool_record *const *const set = pool->records[hash % PQBI_RECORD_SETS];

    for (size_t k = 0; n >= request->tenant.forms && k < PQBI_RECORDS_IN_SET && set[k] != NULL; k++)
        if (set[k]->hash == hash && is_record_of(set[k], form, request->tenant.role))
            return set[k];
    return NULL;
}

pqbi_pool_record *pqbi_record_at(const pqb_pool *pool, const pqbi_pool_request *request, size_t i)
{
    return pqbi_record_of(pool, request, request->batch->statements[i].form);
}

/* Leaves it as that of a form which is seen for the first time. */
static void start_over(pqbi_pool_record *record, uint64_t hash)
{
    pqbi_inquiry_free(&record->inquiry);
    pqbi_buffer_free(&record->guard);
    pqbi_buffer_free(&record->quick_guard);
    free(record->stamps);
    *record = (pqbi_pool_record){
        .hash = hash, .sharing = unasked, .asking = {PQBI_POOL_FORM_DELAY, true}};
}

void pqbi_pool_records_free(pqb_pool *pool)
{
    for (size_t n = 0; n < PQBI_RECORD_SETS; n++)
        for (size_t k = 0; k < PQBI_RECORDS_IN_SET && pool->records[n][k] != NULL; k++) {
            start_over(pool->records[n][k], 0);
            free(pool->records[n][k]);
        }
}

/* Makes one if need be. NULL if there is no room. Those of the request in hand were used now. */
static pqbi_pool_record *use_record(pqb_pool *pool, const pqbi_pool_request *request, size_t n,
                                    int64_t now)
{
    pqbi_pool_record *record = pqbi_record_of(pool, request, n);

    if (record == NULL) {
        const uint64_t hash = hash_of(&request->batch->forms.items[n], request->tenant.role);
        pqbi_pool_record **const set = pool->records[hash % PQBI_RECORD_SETS];
        size_t k = 0;
        for (; k < PQBI_RECORDS_IN_SET && set[k] != NULL; k++)
            if (set[k]->holders == 0 && set[k]->used_at < (record != NULL ? record->used_at : now))
                record = set[k];
        if (k < PQBI_RECORDS_IN_SET)
            record = set[k] = calloc(1, sizeof *record);
        if (record == NULL)
            return NULL;
        start_over(record, hash);
    }
    record->used_at = now;
    return record;
}

/* ---- Using them ---- */

static void judge_values(const pqbi_facts *facts, const pqb_batch *batch, size_t form,
                         pqbi_sharing *sharing)
{
    for (const pqbi_statement *statement = batch->statements;
         statement < batch->statements + batch->count; statement++) {
        if (statement->form != form)
            continue;
        if (statement->has_literals && !pqbi_literals_keep_meaning(facts, statement))
            pqbi_share_at_most(sharing, harmful.level, harmful.why);
        if (sharing->level == PQBI_SHARES_TRANSACTION && pqbi_has_value_now(facts, statement))
            pqbi_share_at_most(sharing, PQBI_SHARES_SEND, PQBI_WHY_POOL_TELLS);
    }
}

static uint64_t turn_if_hot(const pqbi_pool_record *record)
{
    const bool waits = record->troubles[PQBI_TROUBLE_BLOCKED].statements > ONE_WAIT;
    return record->repeats.pauses || waits ? record->turn : 0;
}

void pqbi_judge_request(const pqb_pool *pool, pqbi_pool_request *request)
{
    const pqb_batch *const batch = request->batch;
    pqbi_sharing *const sharing = &request->sharing;

    *sharing = request->most;
    request->turns = 0;
    for (size_t n = request->tenant.forms;
         sharing->level != PQBI_UNDER_RESET && n < batch->forms.count; n++) {
        const pqbi_pool_record *const record = pqbi_record_of(pool, request, n);
        const pqbi_sharing allowed = record != NULL ? record->sharing : unasked;

        pqbi_share_at_most(sharing, allowed.level, allowed.why);
        request->is_quick =
            record != NULL && allowed.why == harmful.why && record->quick_runs == LEAST_QUICK_RUNS;
        if (record == NULL)
            break;
        for (size_t kind = 0; kind < PQBI_TROUBLE_NONE; kind++)
            if (record->troubles[kind].pauses)
                pqbi_share_at_most(sharing, troubles[kind].level, PQBI_WHY_POOL_TROUBLE);
        if (sharing->level != PQBI_UNDER_RESET)
            judge_values(&record->inquiry.facts, batch, n, sharing);
        /* Only some ways to set a tenant reach the workers, so they could keep the one before. */
        if (sharing->level == PQBI_SHARES_TRANSACTION && request->tenant.statements > 0 &&
            record->inquiry.facts.footprint->is_on_citus)
            pqbi_share_at_most(sharing, PQBI_SHARES_SEND, PQBI_WHY_POOL_WORKERS);
        request->turns |= turn_if_hot(record);
    }
    if (request->turns != 0 && pool->passes_turns)
        pqbi_share_at_most(sharing, PQBI_SHARES_SEND, PQBI_WHY_POOL_TROUBLE);
}

/* False if the client cannot tell. A statement that compares no value always locks the same. */
static bool hash_row(const pqbi_footprint *footprint, const pqbi_statement *statement,
                     uint64_t *hash)
{
    pqbi_key_values keys;

    pqbi_read_keys(&keys, footprint, (pqbi_key_set)((1U << footprint->key_count) - 1), statement);
    *hash = footprint->touches[0].oid;
    for (size_t n = 0; keys.unread == 0 && n < footprint->key_count; n++)
        *hash = pqbi_mix_hash(pqbi_mix_hash(*hash, 0), keys.hashes[n]);
    return footprint->key_count > 0 ? keys.unread == 0
                                    : pqbi_shape_does(footprint->facts->shape, PQBI_SEARCHES) &&
                                          footprint->facts->shape->equality_count == 0;
}

/* Requests leave in about the order in which they came, so the last few are those in the pool. */
void pqbi_note_rows(pqb_pool *pool, const pqbi_pool_request *request)
{
    const pqb_batch *const batch = request->batch;
    const uint64_t sequence = request->sequence;
    const size_t others =
        pool->crowds[PQBI_CROWD_HARMLESS].size + pool->crowds[PQBI_CROWD_HOT].size;

    for (size_t i = request->tenant.statements; i < batch->count; i++) {
        const pqbi_extra *const extra = pqbi_extra_of(batch, i);
        pqbi_pool_record *const record = pqbi_form_of(batch, i)->what.access & PQBI_SQL_WRITES
                                             ? pqbi_record_at(pool, request, i)
                                             : NULL;
        uint64_t hash = 0;

        if (record == NULL || record->sharing.level == PQBI_UNDER_RESET ||
            (extra != NULL && extra->ties.reference_count > 0) ||
            !(record->inquiry.facts.footprint->touches[0].acts & PQBI_LOCKS_ROWS) ||
            !hash_row(record->inquiry.facts.footprint, &batch->statements[i], &hash))
            continue;
        struct pqbi_locked_row *const row = &pool->rows[hash % PQBI_LOCKED_ROWS];
        pqbi_forgive(&record->repeats, 1);
        if (row->hash == hash && row->sequence != sequence && sequence - row->sequence <= others &&
            record->repeats.statements < LONGEST_HEAT)
            pqbi_penalise(&record->repeats, 1, REPEATS_TOLERATED);
        *row = (struct pqbi_locked_row){hash, sequence};
    }
}

void pqbi_count_uses(pqb_pool *pool, const pqbi_pool_request *request, int64_t now)
{
    for (size_t n = request->tenant.forms; n < request->batch->forms.count; n++) {
        pqbi_pool_record *const record = use_record(pool, request, n, now);
        if (record == NULL)
            continue;
        pqbi_forgive(&record->asking, 1);
        for (size_t kind = 0; kind < PQBI_TROUBLE_NONE; kind++)
            pqbi_forgive(&record->troubles[kind], troubles[kind].forgiven);
    }
}

/*
 * A trial leaves out what may have saved a caller, such as another's credit. One who is blamed and
 * then succeeds has paid for a commit of its own, so that counts against trials.
 */
void pqbi_note_risk(const pqb_pool *pool, const pqbi_pool_request *request)
{
    const pqb_batch *const batch = request->batch;
    const bool was_wronged =
        batch->status == PQB_OK && request->sharing.why == PQBI_WHY_POOL_UNDONE;
    pqbi_pool_record *record = batch->status == PQB_E_STATEMENT && batch->error_index < batch->count
                                   ? pqbi_record_at(pool, request, batch->error_index)
                                   : NULL;

    if (record != NULL && record->risk < MOST_RISK)
        record->risk += RISK_OF_A_FAILURE;
    for (size_t i = 0; was_wronged && i < batch->count; i++) {
        record = pqbi_record_at(pool, request, i);
        if (record != NULL && record->risk > -MOST_DOUBT)
            record->risk -= DOUBT_OF_A_SUCCESS;
    }
}

/* Later forms are not asked about, so the first that is not harmless stands for the batch. */
void pqbi_note_run(const pqb_pool *pool, const pqbi_pool_request *request, bool was_quick)
{
    for (size_t n = request->tenant.forms; n < request->batch->forms.count; n++) {
        pqbi_pool_record *const record = pqbi_record_of(pool, request, n);
        if (record == NULL || record->sharing.why != harmful.why)
            continue;
        record->quick_runs += record->quick_runs < LEAST_QUICK_RUNS;
        record->quick_runs = was_quick ? record->quick_runs : -RUNS_AFTER_A_SLOW_ONE;
        return;
    }
}

/* Turns cure waits, also those of sends that left before the rows were known to be hot. */
void pqbi_note_trouble(pqbi_pool_record *record, pqbi_trouble trouble, bool may_take_turns)
{
    if (trouble != PQBI_TROUBLE_BLOCKED || !may_take_turns || turn_if_hot(record) == 0)
        pqbi_penalise(&record->troubles[trouble], troubles[trouble].waste,
                      troubles[trouble].tolerance);
}

/* ---- Learning ---- */

/* For a form that has recurred. */
static void read_text(pqbi_pool_record *record, const pqbi_pool_request *request, size_t n,
                      size_t connections)
{
    const pqbi_forms *const forms = &request->batch->forms;

    memcpy(record->role, request->tenant.role, sizeof record->role);
    record->sql_length = forms->items[n].sql_length;
    record->width = forms->items[n].value_count;
    record->asking = (pqbi_penalty){0};
    record->stamps = calloc(connections, sizeof *record->stamps);
    if (pqbi_inquiry_init(&record->inquiry, &forms->items[n], forms->dialect) ==
            PQBI_WHY_NO_MEMORY ||
        record->stamps == NULL)
        start_over(record, record->hash);
    else if (!record->inquiry.is_readable)
        record->sharing = harmful;
}

pqbi_pool_record *pqbi_begin_asking(pqb_pool *pool, const pqbi_pool_request *request, bool is_eager,
                                    int64_t now)
{
    for (size_t n = request->tenant.forms; n < request->batch->forms.count; n++) {
        pqbi_pool_record *const record = use_record(pool, request, n, now);
        if (record != NULL && record->inquiry.sql == NULL && (is_eager || !record->asking.pauses))
            read_text(record, request, n, pool->connection_count);
        if (record == NULL || record->inquiry.sql == NULL ||
            record->sharing.level != PQBI_UNDER_RESET)
            continue;
        /* One such form settles the matter for the whole batch. */
        if (!record->inquiry.is_readable || record->asking.pauses || record->holders > 0)
            return NULL;
        if (record->is_refuted)
            pqbi_inquiry_refute(&record->inquiry);
        else
            pqbi_inquiry_reset(&record->inquiry);
        record->is_refuted = false;
        record->holders++;
        return record;
    }
    return NULL;
}

pqbi_sharing pqbi_read_facts(pqbi_pool_record *record, size_t connections, bool stays_prepared)
{
    pqbi_facts *const facts = &record->inquiry.facts;
    const pqbi_footprint *const footprint = pqbi_footprint_of(facts);

    if (footprint == NULL || !footprint->is_harmless)
        return footprint == NULL ? unasked : harmful;
    /* The guard is for other connections too. */
    facts->outlasts_changes = true;
    pqbi_buffer_reset(&record->guard);
    pqbi_buffer_reset(&record->quick_guard);
    pqbi_write_guard(&record->guard, &record->quick_guard, facts);
    memset(record->stamps, 0, connections * sizeof *record->stamps);
    if (record->guard.failed || record->quick_guard.failed)
        return unasked;
    /* Above READ COMMITTED a check rests on the age of the whole guard's parse: see guard.h. */
    if (!facts->session.fresh_snapshots)
        pqbi_buffer_reset(&record->quick_guard);
    return footprint->may_share_transaction && (facts->session.fresh_snapshots || stays_prepared)
               ? (pqbi_sharing){PQBI_SHARES_TRANSACTION, PQBI_WHY_NONE}
               : (pqbi_sharing){PQBI_SHARES_SEND, PQBI_WHY_POOL_TELLS};
}

/* A form that is not harmless is asked about again now and then, since it may be vouched for. */
void pqbi_end_asking(pqbi_pool_record *record, pqbi_sharing found)
{
    record->holders--;
    record->sharing = found;
    /* The answers may have come from a store, and be old. */
    record->guarded_at = 0;
    if (found.level == PQBI_UNDER_RESET) {
        pqbi_penalise(&record->asking,
                      found.why == harmful.why ? PQBI_QUESTIONS_COST : PQBI_POOL_FORM_DELAY, 0);
        return;
    }
    const pqbi_footprint *const footprint = record->inquiry.facts.footprint;
    record->draws = footprint->sequences.count > 0 || (footprint->effect & PQBI_EFFECT_VOUCHED);
    record->turn = 0;
    for (size_t n = footprint->touch_count; n-- > 0;)
        if ((footprint->touches[n].acts & PQBI_LOCKS_ROWS) || footprint->has_locking_read)
            record->turn = UINT64_C(1) << footprint->touches[n].oid % PQBI_TURNS;
}

void pqbi_refute(pqbi_pool_record *record)
{
    if (record->sharing.level != PQBI_UNDER_RESET)
        pqbi_penalise(&record->asking, PQBI_QUESTIONS_COST, PQBI_POOL_ASKING_TOLERANCE);
    record->sharing = unasked;
    record->is_refuted = true;
}
