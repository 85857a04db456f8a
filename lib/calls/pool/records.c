#include "calls/pool/records.h"

#include "catalog/footprint.h"
#include "catalog/guard.h"

#include <stdlib.h>

enum {
    MOST_RECORDS = 1024,
    /* Rows are hot once one use in PQBI_PENALTY_FACTOR repeats a key, and for so many uses more. */
    REPEATS_TOLERATED = 4,
    LONGEST_HEAT = 2000,
    /* Or from the second wait for a lock, until the first is forgiven. */
    ONE_WAIT = PQBI_PENALTY_FACTOR * PQBI_POOL_WAIT_COST,
    LEAST_QUICK_RUNS = 8,
    RUNS_AFTER_A_SLOW_ONE = 1000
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

    return strcmp(record->role, role) == 0 && record->sql_length == form->sql_length &&
           record->width == form->value_count &&
           memcmp(inquiry->sql, form->sql, form->sql_length) == 0 &&
           (record->width == 0 ||
            memcmp(inquiry->types, form->types, record->width * sizeof(Oid)) == 0);
}

pqbi_pool_record *pqbi_pool_record_of(const pqbi_pool_records *records, const pqb_batch *batch,
                                      const pqbi_tenant *tenant, size_t n)
{
    const pqbi_form *const form = &batch->forms.items[n];
    const uint64_t hash = hash_of(form, tenant->role);
    pqbi_pool_record *record =
        n >= tenant->forms ? records->buckets[hash % PQBI_POOL_BUCKETS] : NULL;

    while (record != NULL && (record->hash != hash || !is_record_of(record, form, tenant->role)))
        record = record->next;
    return record;
}

static void free_record(pqbi_pool_record *record)
{
    pqbi_inquiry_free(&record->inquiry);
    pqbi_buffer_free(&record->guard);
    pqbi_buffer_free(&record->quick_guard);
    free(record->stamps);
    free(record);
}

static void remove_record(pqbi_pool_records *records, pqbi_pool_record **link)
{
    pqbi_pool_record *const record = *link;

    *link = record->next;
    records->count--;
    free_record(record);
}

void pqbi_pool_records_free(pqbi_pool_records *records)
{
    for (size_t n = 0; n < PQBI_POOL_BUCKETS; n++)
        while (records->buckets[n] != NULL)
            remove_record(records, &records->buckets[n]);
}

static void remove_least_used(pqbi_pool_records *records)
{
    pqbi_pool_record **oldest = NULL;

    for (size_t n = 0; n < PQBI_POOL_BUCKETS; n++)
        for (pqbi_pool_record **link = &records->buckets[n]; *link != NULL; link = &(*link)->next)
            if ((*link)->holders == 0 && (oldest == NULL || (*link)->used_at < (*oldest)->used_at))
                oldest = link;
    if (oldest != NULL)
        remove_record(records, oldest);
}

/* NULL if memory ran out. */
static pqbi_pool_record *add_record(pqbi_pool_records *records, const pqb_batch *batch,
                                    const pqbi_form *form, const pqbi_tenant *tenant,
                                    size_t connections)
{
    pqbi_pool_record *const record = calloc(1, sizeof *record);
    if (record == NULL)
        return NULL;
    record->stamps = calloc(connections, sizeof *record->stamps);
    if (pqbi_inquiry_init(&record->inquiry, form, batch->forms.dialect) == PQBI_WHY_NO_MEMORY ||
        record->stamps == NULL) {
        free_record(record);
        return NULL;
    }

    if (records->count >= MOST_RECORDS)
        remove_least_used(records);
    record->hash = hash_of(form, tenant->role);
    memcpy(record->role, tenant->role, sizeof record->role);
    record->sql_length = form->sql_length;
    record->width = form->value_count;
    record->sharing = record->inquiry.is_readable ? unasked : harmful;
    record->next = records->buckets[record->hash % PQBI_POOL_BUCKETS];
    records->buckets[record->hash % PQBI_POOL_BUCKETS] = record;
    records->count++;
    return record;
}

/* A new form takes the place of the one that has been seen less. */
static struct pqbi_sighting *sighting_of(pqbi_pool_records *records, uint64_t hash)
{
    struct pqbi_sighting *const pair = records->sightings[hash % PQBI_POOL_BUCKETS];

    if (pair[0].hash == hash || pair[1].hash == hash)
        return &pair[pair[1].hash == hash];
    struct pqbi_sighting *const lesser = &pair[pair[1].count < pair[0].count];
    *lesser = (struct pqbi_sighting){.hash = hash};
    return lesser;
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

uint64_t pqbi_judge_forms(const pqbi_pool_records *records, const pqb_batch *batch,
                          const pqbi_tenant *tenant, pqbi_sharing *sharing)
{
    uint64_t turns = 0;

    for (size_t n = tenant->forms; n < batch->forms.count && sharing->level != PQBI_UNDER_RESET;
         n++) {
        const pqbi_pool_record *const record = pqbi_pool_record_of(records, batch, tenant, n);
        const pqbi_sharing allowed = record != NULL ? record->sharing : unasked;

        pqbi_share_at_most(sharing, allowed.level, allowed.why);
        if (record == NULL)
            break;
        for (size_t kind = 0; kind < PQBI_TROUBLE_NONE; kind++)
            if (record->troubles[kind].pauses)
                pqbi_share_at_most(sharing, troubles[kind].level, PQBI_WHY_POOL_TROUBLE);
        if (sharing->level != PQBI_UNDER_RESET)
            judge_values(&record->inquiry.facts, batch, n, sharing);
        /* Only some ways to set a tenant reach the workers, so they could keep the one before. */
        if (sharing->level == PQBI_SHARES_TRANSACTION && tenant->statements > 0 &&
            record->inquiry.facts.footprint->is_on_citus)
            pqbi_share_at_most(sharing, PQBI_SHARES_SEND, PQBI_WHY_POOL_WORKERS);
        turns |= turn_if_hot(record);
    }
    return turns;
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
void pqbi_note_rows(pqbi_pool_records *records, const pqb_batch *batch, const pqbi_tenant *tenant,
                    uint64_t sequence, size_t others)
{
    for (size_t i = tenant->statements; i < batch->count; i++) {
        const pqbi_extra *const extra = pqbi_extra_of(batch, i);
        pqbi_pool_record *const record =
            pqbi_form_of(batch, i)->what.access & PQBI_SQL_WRITES
                ? pqbi_pool_record_of(records, batch, tenant, batch->statements[i].form)
                : NULL;
        uint64_t hash = 0;

        if (record == NULL || record->sharing.level == PQBI_UNDER_RESET ||
            (extra != NULL && extra->ties.reference_count > 0) ||
            !(record->inquiry.facts.footprint->touches[0].acts & PQBI_LOCKS_ROWS) ||
            !hash_row(record->inquiry.facts.footprint, &batch->statements[i], &hash))
            continue;
        struct pqbi_locked_row *const row = &records->rows[hash % PQBI_POOL_BUCKETS];
        pqbi_forgive(&record->repeats, 1);
        if (row->hash == hash && row->sequence != sequence && sequence - row->sequence <= others &&
            record->repeats.statements < LONGEST_HEAT)
            pqbi_penalise(&record->repeats, 1, REPEATS_TOLERATED);
        *row = (struct pqbi_locked_row){hash, sequence};
    }
}

void pqbi_count_uses(pqbi_pool_records *records, const pqb_batch *batch, const pqbi_tenant *tenant,
                     int64_t now)
{
    for (size_t n = tenant->forms; n < batch->forms.count; n++) {
        pqbi_pool_record *const record = pqbi_pool_record_of(records, batch, tenant, n);
        if (record == NULL) {
            struct pqbi_sighting *const sighting =
                sighting_of(records, hash_of(&batch->forms.items[n], tenant->role));
            sighting->count += sighting->count < PQBI_POOL_FORM_DELAY;
            continue;
        }
        record->used_at = now;
        pqbi_forgive(&record->asking, 1);
        for (size_t kind = 0; kind < PQBI_TROUBLE_NONE; kind++)
            pqbi_forgive(&record->troubles[kind], troubles[kind].forgiven);
    }
}

/* Later forms are not asked about, so this one stands for the batch. NULL if there is none. */
static pqbi_pool_record *first_harmful(const pqbi_pool_records *records, const pqb_batch *batch,
                                       const pqbi_tenant *tenant)
{
    for (size_t n = tenant->forms; n < batch->forms.count; n++) {
        pqbi_pool_record *const record = pqbi_pool_record_of(records, batch, tenant, n);
        if (record != NULL && record->sharing.why == harmful.why)
            return record;
    }
    return NULL;
}

void pqbi_note_run(pqbi_pool_records *records, const pqb_batch *batch, const pqbi_tenant *tenant,
                   bool was_quick)
{
    pqbi_pool_record *const record = first_harmful(records, batch, tenant);

    if (record != NULL && was_quick)
        record->quick_runs += record->quick_runs < LEAST_QUICK_RUNS;
    else if (record != NULL)
        record->quick_runs = -RUNS_AFTER_A_SLOW_ONE;
}

bool pqbi_has_been_quick(const pqbi_pool_records *records, const pqb_batch *batch,
                         const pqbi_tenant *tenant)
{
    const pqbi_pool_record *const record = first_harmful(records, batch, tenant);
    return record != NULL && record->quick_runs == LEAST_QUICK_RUNS;
}

/* Turns cure waits, also those of sends that left before the rows were known to be hot. */
void pqbi_note_trouble(pqbi_pool_record *record, pqbi_trouble trouble, bool may_take_turns)
{
    if (trouble != PQBI_TROUBLE_BLOCKED || !may_take_turns || turn_if_hot(record) == 0)
        pqbi_penalise(&record->troubles[trouble], troubles[trouble].waste,
                      troubles[trouble].tolerance);
}

/* ---- Learning ---- */

pqbi_pool_record *pqbi_begin_asking(pqbi_pool_records *records, const pqb_batch *batch,
                                    const pqbi_tenant *tenant, size_t connections, bool is_eager)
{
    for (size_t n = tenant->forms; n < batch->forms.count; n++) {
        const pqbi_form *const form = &batch->forms.items[n];
        pqbi_pool_record *record = pqbi_pool_record_of(records, batch, tenant, n);
        if (record == NULL) {
            struct pqbi_sighting *const sighting =
                sighting_of(records, hash_of(form, tenant->role));
            if (sighting->count < PQBI_POOL_FORM_DELAY && !is_eager)
                continue;
            sighting->count = 0;
            record = add_record(records, batch, form, tenant, connections);
        }
        if (record == NULL || record->sharing.level != PQBI_UNDER_RESET)
            continue;
        /* One such form settles the matter for the whole batch. */
        if (!record->inquiry.is_readable || record->asking.pauses || record->holders > 0)
            return NULL;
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

static void read_footprint(pqbi_pool_record *record, const pqbi_footprint *footprint)
{
    record->draws = footprint->sequences.count > 0 || (footprint->effect & PQBI_EFFECT_VOUCHED);
    record->turn = 0;
    for (size_t n = footprint->touch_count; n-- > 0;)
        if ((footprint->touches[n].acts & PQBI_LOCKS_ROWS) || footprint->has_locking_read)
            record->turn = UINT64_C(1) << footprint->touches[n].oid % PQBI_TURNS;
}

/* A form that is not harmless is asked about again now and then, since it may be vouched for. */
void pqbi_end_asking(pqbi_pool_record *record, pqbi_sharing found)
{
    record->holders--;
    record->sharing = found;
    /* The answers may have come from a store, and be old. */
    record->guarded_at = 0;
    if (found.level != PQBI_UNDER_RESET)
        read_footprint(record, record->inquiry.facts.footprint);
    else if (found.why == harmful.why)
        pqbi_penalise(&record->asking, PQBI_QUESTIONS_COST, 0);
    else
        pqbi_penalise(&record->asking, PQBI_POOL_FORM_DELAY, 0);
}

void pqbi_refute(pqbi_pool_record *record)
{
    if (record->sharing.level != PQBI_UNDER_RESET)
        pqbi_penalise(&record->asking, PQBI_QUESTIONS_COST, PQBI_POOL_ASKING_TOLERANCE);
    record->sharing = unasked;
    record->is_refuted = true;
}
