#include "speed/records.h"

#include <stdlib.h>
#include <string.h>

static pqbi_record *record_at(pqbi_list *link)
{
    return PQBI_CONTAINER(link, pqbi_record, node);
}

static pqbi_record **bucket_of(const pqbi_records *records, const pqbi_form *form)
{
    return &records->buckets[form->hash & (records->bucket_count - 1)];
}

static bool is_same(const pqbi_form *a, const pqbi_form *b)
{
    if (a->hash != b->hash || a->sql_length != b->sql_length || a->value_count != b->value_count)
        return false;
    for (size_t n = 0; n < a->value_count; n++)
        if (a->types[n] != b->types[n])
            return false;
    return memcmp(a->sql, b->sql, a->sql_length) == 0;
}

pqbi_record *pqbi_record_find(const pqbi_records *records, const pqbi_form *form)
{
    pqbi_record *record = records->count > 0 ? *bucket_of(records, form) : NULL;

    while (record != NULL && !is_same(&record->form, form))
        record = record->same_bucket;
    return record;
}

static void insert(pqbi_records *records, pqbi_record *record)
{
    record->same_bucket = *bucket_of(records, &record->form);
    *bucket_of(records, &record->form) = record;
    records->count++;
}

static bool grow(pqbi_records *records)
{
    pqbi_records grown = {.bucket_count = records->count > 0 ? 2 * records->count : 32};

    grown.buckets = (pqbi_record **)calloc(grown.bucket_count, sizeof(pqbi_record *));
    if (grown.buckets == NULL)
        return false;
    for (size_t n = 0; n < records->bucket_count; n++) {
        for (pqbi_record *record; (record = records->buckets[n]) != NULL;) {
            records->buckets[n] = record->same_bucket;
            insert(&grown, record);
        }
    }
    free((void *)records->buckets);
    records->buckets = grown.buckets;
    records->bucket_count = grown.bucket_count;
    return true;
}

/* One allocation holds the record, the types and the SQL. */
pqbi_record *pqbi_record_for(pqbi_records *records, const pqbi_form *form)
{
    const size_t types_size = form->value_count * sizeof(Oid);
    pqbi_record *record = pqbi_record_find(records, form);

    if (record != NULL || (records->count == records->bucket_count && !grow(records)))
        return record;
    record = calloc(1, sizeof *record + types_size + form->sql_length + 1);
    if (record == NULL)
        return NULL;

    Oid *const types = (Oid *)(record + 1);
    if (types_size > 0)
        memcpy(types, form->types, types_size);
    record->form =
        (pqbi_form){.sql = memcpy(types + form->value_count, form->sql, form->sql_length),
                    .sql_length = form->sql_length,
                    .types = types,
                    .value_count = form->value_count,
                    .hash = form->hash};
    insert(records, record);
    return record;
}

void pqbi_record_tidy(pqbi_records *records, pqbi_record *record)
{
    pqbi_record **link = bucket_of(records, &record->form);

    if (record->prepared != NULL || record->node.next != NULL)
        return;
    while (*link != record)
        link = &(*link)->same_bucket;
    *link = record->same_bucket;
    records->count--;
    free(record);
}

/* ---- Candidates and carriers ---- */

static void drop_learnt_parts(pqbi_record *record)
{
    pqbi_candidate_release(record->candidate);
    pqbi_carrier_free(record->carrier);
    record->candidate = NULL;
    record->carrier = NULL;
}

static void evict(pqbi_records *records)
{
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a record leaves the list before it is freed */
    pqbi_record *const record = record_at(records->learnt.previous);

    drop_learnt_parts(record);
    pqbi_list_remove(&record->node);
    records->learnt_count--;
    pqbi_record_tidy(records, record);
}

static pqbi_record *use(pqbi_records *records, const pqbi_form *form, pqbi_dialect dialect)
{
    pqbi_record *const record = pqbi_record_for(records, form);
    if (record == NULL)
        return NULL;

    if (record->node.next == NULL && records->learnt_count++ == PQBI_MOST_LEARNT)
        evict(records);
    pqbi_list_remove(&record->node);
    pqbi_list_insert_after(&records->learnt, &record->node);
    if (record->dialect.encoding != dialect.encoding ||
        record->dialect.standard_strings != dialect.standard_strings)
        drop_learnt_parts(record);
    record->dialect = dialect;
    return record;
}

pqbi_candidate *pqbi_candidate_for(pqbi_records *records, const pqbi_form *form,
                                   pqbi_dialect dialect)
{
    pqbi_record *const record = use(records, form, dialect);

    if (record != NULL && record->candidate == NULL)
        record->candidate = pqbi_candidate_new(form, dialect);
    return record != NULL ? record->candidate : NULL;
}

pqbi_carrier *pqbi_carrier_for(pqbi_records *records, const pqbi_form *form, pqbi_dialect dialect)
{
    pqbi_record *const record = use(records, form, dialect);

    if (record != NULL && record->carrier == NULL)
        record->carrier = pqbi_carrier_new(&record->form, dialect);
    return record != NULL ? record->carrier : NULL;
}

pqbi_carrier *pqbi_carrier_find(const pqbi_records *records, const pqbi_form *form)
{
    const pqbi_record *const record = pqbi_record_find(records, form);
    return record != NULL ? record->carrier : NULL;
}

void pqbi_records_doubt(pqbi_records *records, bool is_guarded)
{
    for (pqbi_list *link = records->learnt.next; link != &records->learnt; link = link->next) {
        const pqbi_record *const record = record_at(link);
        if (record->carrier != NULL)
            pqbi_carrier_doubt(record->carrier);
        if (record->candidate != NULL)
            (is_guarded ? pqbi_candidate_doubt : pqbi_candidate_forget)(record->candidate);
    }
}

void pqbi_records_init(pqbi_records *records)
{
    *records = (pqbi_records){0};
    pqbi_list_init(&records->learnt);
}

void pqbi_records_free(pqbi_records *records)
{
    while (records->learnt_count > 0)
        evict(records);
    free((void *)records->buckets);
}
