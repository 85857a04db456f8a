#include "core/session/cache.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

pqbi_cached *pqbi_cache_find(pqbi_cache *cache, const pqbi_form *form)
{
    const pqbi_record *const record = pqbi_record_find(cache->records, form);
    pqbi_cached *const entry = record != NULL ? record->prepared : NULL;

    if (entry != NULL && cache->live.next != &entry->node) {
        pqbi_list_remove(&entry->node);
        pqbi_list_insert_after(&cache->live, &entry->node);
    }
    return entry;
}

bool pqbi_cache_seen_before(pqbi_cache *cache, uint64_t hash)
{
    /* Four places for each hash, so that statements that take turns do not hide each other. */
    enum { WAYS = 4 };
    uint32_t *const places = &cache->sightings[hash % (PQBI_SIGHTINGS / WAYS) * WAYS];
    const uint32_t mark = (uint32_t)(hash >> 32) | 1;

    for (size_t n = 0; n < WAYS; n++) {
        if (places[n] == mark) {
            places[n] = 0;
            return true;
        }
    }
    memmove(places + 1, places, (WAYS - 1) * sizeof *places);
    places[0] = mark;
    return false;
}

void pqbi_cache_name(pqbi_cache *cache, pqbi_cached *entry, char *name, size_t weight)
{
    (void)snprintf(name, PQBI_STATEMENT_NAME_SIZE, "pqb_%016" PRIx64 "_%" PRIu64,
                   cache->name_prefix, ++cache->names_given);
    entry->weight += weight;
    cache->weight += weight;
}

pqbi_cached *pqbi_cache_admit(pqbi_cache *cache, const pqbi_form *form, size_t weight)
{
    pqbi_cached *const entry = calloc(1, sizeof *entry + form->value_count * sizeof(Oid));
    pqbi_record *const record = entry != NULL ? pqbi_record_for(cache->records, form) : NULL;
    if (record == NULL) {
        free(entry);
        return NULL;
    }

    record->prepared = entry;
    entry->record = record;
    entry->count = (int)form->value_count;
    pqbi_list_insert_after(&cache->live, &entry->node);
    cache->live_count++;
    cache->size++;
    pqbi_cache_name(cache, entry, entry->name, weight);
    return entry;
}

void pqbi_cache_set_state(pqbi_cache *cache, pqbi_cached *entry, pqbi_cached_state state)
{
    if (entry->state == PQBI_LIVE) {
        entry->record->prepared = NULL;
        pqbi_record_tidy(cache->records, entry->record);
        entry->record = NULL;
        cache->live_count--;
    }
    if (entry->state == PQBI_LIVE || entry->state == PQBI_RETIRED) {
        cache->size--;
        cache->weight -= entry->weight;
    }
    pqbi_list_remove(&entry->node);

    entry->state = state;
    if (state == PQBI_RETIRED) {
        pqbi_list_insert_after(cache->retired.previous, &entry->node);
        cache->size++;
        cache->weight += entry->weight;
    }
}

void pqbi_cache_retire(pqbi_cache *cache, pqbi_cached *entry)
{
    if (entry != NULL && entry->state == PQBI_LIVE)
        pqbi_cache_set_state(cache, entry, PQBI_RETIRED);
}

void pqbi_cache_retire_all(pqbi_cache *cache)
{
    while (cache->live_count > 0)
        pqbi_cache_retire(cache, PQBI_CONTAINER(cache->live.previous, pqbi_cached, node));
    cache->path = PQBI_PATH_UNASKED;
    memset(cache->sightings, 0, sizeof cache->sightings);
}

void pqbi_cache_undo_close(pqbi_cache *cache, pqbi_cached *entry)
{
    if (entry->state == PQBI_CLOSING)
        pqbi_cache_set_state(cache, entry, PQBI_RETIRED);
}

void pqbi_cache_drop(pqbi_cache *cache, pqbi_cached *entry)
{
    pqbi_cache_set_state(cache, entry, PQBI_GONE);
    if (entry->holds == 0)
        free(entry);
}

static void drop_from(pqbi_cache *cache, pqbi_list *list, bool unconfirmed_too)
{
    for (pqbi_list *link = list->next; link != list;) {
        pqbi_cached *const entry = PQBI_CONTAINER(link, pqbi_cached, node);
        link = link->next;
        if (entry->confirmed || unconfirmed_too)
            pqbi_cache_drop(cache, entry);
    }
}

void pqbi_cache_drop_all(pqbi_cache *cache, bool unconfirmed_too)
{
    drop_from(cache, &cache->live, unconfirmed_too);
    drop_from(cache, &cache->retired, unconfirmed_too);
}
