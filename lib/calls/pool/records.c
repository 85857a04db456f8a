#include "calls/pool/records.h"

#include "catalog/footprint.h"
#include "catalog/guard.h"

#include <stdlib.h>

enum { MOST_RECORDS = 1024 };

static const pqbi_sharing unasked = {PQBI_UNDER_RESET, PQBI_WHY_POOL_UNASKED};
static const pqbi_sharing harmful = {PQBI_UNDER_RESET, PQBI_WHY_POOL_NOT_HARMLESS};

static const struct {
    uint64_t waste;
    uint64_t tolerance;
    pqbi_sharing_level level; /* during a pause */
} troubles[PQBI_TROUBLE_NONE] = {
    [PQBI_TROUBLE_FAILED] = {PQBI_POOL_FAILURE_COST, PQBI_POOL_FAILURE_TOLERANCE, PQBI_SHARES_SEND},
    [PQBI_TROUBLE_BLOCKED] = {PQBI_POOL_WAIT_COST, PQBI_POOL_WAIT_TOLERANCE, PQBI_SHARES_SEND},
    [PQBI_TROUBLE_SLOW] = {PQBI_POOL_SLOWNESS_COST, PQBI_POOL_SLOWNESS_TOLERANCE, PQBI_ALONE}};

/* ---- Finding and keeping them ---- */

static bool is_record_of(const pqbi_pool_record *record, const pqbi_form *form)
{
    const pqbi_inquiry *const inquiry = &record->inquiry;

    return record->hash == form->hash && record->sql_length == form->sql_length &&
           record->width == form->value_count &&
           memcmp(inquiry->sql, form->sql, form->sql_length) == 0 &&
           (record->width == 0 ||
            memcmp(inquiry->types, form->types, record->width * sizeof(Oid)) == 0);
}

pqbi_pool_record *pqbi_pool_record_of(const pqbi_pool_records *records, const pqbi_form *form)
{
    pqbi_pool_record *record = records->buckets[form->hash % PQBI_POOL_BUCKETS];

    while (record != NULL && !is_record_of(record, form))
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
                                    const pqbi_form *form, size_t connections)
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
    record->hash = form->hash;
    record->sql_length = form->sql_length;
    record->width = form->value_count;
    record->sharing = record->inquiry.is_readable ? unasked : harmful;
    record->next = records->buckets[form->hash % PQBI_POOL_BUCKETS];
    records->buckets[form->hash % PQBI_POOL_BUCKETS] = record;
    records->count++;
    return record;
}

/* A new form takes the place of the one that has been seen less. */
static struct pqbi_sighting *sighting_of(pqbi_pool_records *records, const pqbi_form *form)
{
    struct pqbi_sighting *const pair = records->sightings[form->hash % PQBI_POOL_BUCKETS];

    if (pair[0].hash == form->hash || pair[1].hash == form->hash)
        return &pair[pair[1].hash == form->hash];
    struct pqbi_sighting *const lesser = &pair[pair[1].count < pair[0].count];
    *lesser = (struct pqbi_sighting){.hash = form->hash};
    return lesser;
}

/* ---- Using them ---- */

static bool has_value_now(const pqbi_pool_record *record, const pqb_batch *batch, size_t form)
{
    for (size_t i = 0; i < batch->count; i++)
        if (batch->statements[i].form == form &&
            pqbi_has_value_now(&record->inquiry.facts, &batch->statements[i]))
            return true;
    return false;
}

void pqbi_judge_forms(const pqbi_pool_records *records, const pqb_batch *batch,
                      pqbi_sharing *sharing)
{
    for (size_t n = 0; n < batch->forms.count && sharing->level != PQBI_UNDER_RESET; n++) {
        const pqbi_pool_record *const record = pqbi_pool_record_of(records, &batch->forms.items[n]);
        const pqbi_sharing allowed = record != NULL ? record->sharing : unasked;

        pqbi_share_at_most(sharing, allowed.level, allowed.why);
        for (size_t kind = 0; record != NULL && kind < PQBI_TROUBLE_NONE; kind++)
            if (record->troubles[kind].pauses)
                pqbi_share_at_most(sharing, troubles[kind].level, PQBI_WHY_POOL_TROUBLE);
        if (record != NULL && sharing->level == PQBI_SHARES_TRANSACTION &&
            has_value_now(record, batch, n))
            pqbi_share_at_most(sharing, PQBI_SHARES_SEND, PQBI_WHY_POOL_TELLS);
    }
}

void pqbi_count_uses(pqbi_pool_records *records, const pqb_batch *batch, int64_t now)
{
    for (size_t n = 0; n < batch->forms.count; n++) {
        const pqbi_form *const form = &batch->forms.items[n];
        pqbi_pool_record *const record = pqbi_pool_record_of(records, form);
        if (record == NULL) {
            struct pqbi_sighting *const sighting = sighting_of(records, form);
            sighting->count += sighting->count < PQBI_POOL_FORM_DELAY;
            continue;
        }
        record->used_at = now;
        pqbi_forgive(&record->asking, 1);
        for (size_t kind = 0; kind < PQBI_TROUBLE_NONE; kind++)
            pqbi_forgive(&record->troubles[kind], 1);
    }
}

void pqbi_note_trouble(pqbi_pool_record *record, pqbi_trouble trouble)
{
    pqbi_penalise(&record->troubles[trouble], troubles[trouble].waste, troubles[trouble].tolerance);
}

/* ---- Learning ---- */

pqbi_pool_record *pqbi_begin_asking(pqbi_pool_records *records, const pqb_batch *batch,
                                    size_t connections, bool is_eager)
{
    for (size_t n = 0; n < batch->forms.count; n++) {
        const pqbi_form *const form = &batch->forms.items[n];
        pqbi_pool_record *record = pqbi_pool_record_of(records, form);
        if (record == NULL) {
            struct pqbi_sighting *const sighting = sighting_of(records, form);
            if (sighting->count < PQBI_POOL_FORM_DELAY && !is_eager)
                continue;
            sighting->count = 0;
            record = add_record(records, batch, form, connections);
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

pqbi_sharing pqbi_read_facts(pqbi_pool_record *record, size_t connections)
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
    return footprint->may_share_transaction ? (pqbi_sharing){PQBI_SHARES_TRANSACTION, PQBI_WHY_NONE}
                                            : (pqbi_sharing){PQBI_SHARES_SEND, PQBI_WHY_POOL_TELLS};
}

static bool may_draw(const pqbi_footprint *footprint)
{
    return footprint->sequences.count > 0 || (footprint->effect & PQBI_EFFECT_VOUCHED);
}

/* A form that is not harmless is asked about again now and then, since it may be vouched for. */
void pqbi_end_asking(pqbi_pool_record *record, pqbi_sharing found)
{
    record->holders--;
    record->sharing = found;
    /* The answers may have come from a store, and be old. */
    record->guarded_at = 0;
    if (found.level != PQBI_UNDER_RESET)
        record->draws = may_draw(pqbi_footprint_of(&record->inquiry.facts));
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
