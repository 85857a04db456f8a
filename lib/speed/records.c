#include "speed/records.h"

#include <stdlib.h>
#include <string.h>

static bool is_same(const pqbi_form *a, const pqbi_form *b)
{
    return a->hash == b->hash && a->sql_length == b->sql_length &&
           a->value_count == b->value_count &&
           (a->value_count == 0 || memcmp(a->types, b->types, a->value_count * sizeof(Oid)) == 0) &&
           memcmp(a->sql, b->sql, a->sql_length) == 0;
}

pqbi_record *pqbi_record_find(const pqbi_records *records, const pqbi_form *form)
{
    pqbi_record *record = records->buckets[form->hash % PQBI_RECORD_BUCKETS];

    while (record != NULL && !is_same(&record->form, form))
        record = record->same_bucket;
    return record;
}

/* One allocation holds the record, the types and the SQL. */
pqbi_record *pqbi_record_for(pqbi_records *records, const pqbi_form *form)
{
    const size_t types_size = form->value_count * sizeof(Oid);
    pqbi_record *record = pqbi_record_find(records, form);

    if (record != NULL)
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
    record->same_bucket = records->buckets[form->hash % PQBI_RECORD_BUCKETS];
    records->buckets[form->hash % PQBI_RECORD_BUCKETS] = record;
    return record;
}

void pqbi_record_tidy(pqbi_records *records, pqbi_record *record)
{
    pqbi_record **link = &records->buckets[record->form.hash % PQBI_RECORD_BUCKETS];

    if (record->prepared != NULL || record->node.next != NULL)
        return;
    while (*link != record)
        link = &(*link)->same_bucket;
    *link = record->same_bucket;
    free(record);
}

/* ---- Candidates and carriers ---- */

static void drop_learnt_parts(pqbi_record *record)
{
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a record leaves the list before it is freed */
    pqbi_candidate_release(record->candidate);
    pqbi_carrier_free(record->carrier);
    record->candidate = NULL;
    record->carrier = NULL;
}

static void evict(pqbi_records *records)
{
    pqbi_record *const record = PQBI_CONTAINER(records->learnt.previous, pqbi_record, node);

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
        const pqbi_record *const record = PQBI_CONTAINER(link, pqbi_record, node);
        if (record->carrier != NULL)
            pqbi_carrier_doubt(record->carrier);
        if (record->candidate != NULL)
            pqbi_candidate_doubt(record->candidate, is_guarded);
    }
}

void pqbi_records_free(pqbi_records *records)
{
    while (records->learnt_count > 0)
        evict(records);
}
