/* Decides whether a statement is sent prepared, and prepares and closes statements in place. */
#include "plan/internal.h"

#include <stdio.h>

enum { LONGEST_CACHED_SQL = 256 * 1024 };

/* Whether the server will have the statement by the time that it reads the next step. */
static bool is_there(const pqbi_session *session, const pqbi_cached *entry)
{
    return entry->confirmed || entry->segment == session->segment;
}

static pqbi_step step_before(const pqbi_step *step, pqbi_action action, pqbi_role role,
                             pqbi_cached *entry)
{
    pqbi_step before = *step;
    before.action = action;
    before.name = entry != NULL ? entry->name : "";
    before.purpose.role = role;
    before.purpose.entry = entry;
    return before;
}

/*
 * DEALLOCATE takes a snapshot, so it goes just before a statement that takes one too. It fails if
 * the statement has gone, so it needs a second attempt to be possible.
 */
static bool close_entry(pqbi_plan *plan, const pqbi_step *step, pqbi_cached *entry)
{
    pqbi_planner *const planner = plan->planner;
    if (entry == NULL || !is_there(planner->session, entry) ||
        plan->transaction.state == PQBI_TX_FAILED)
        return false;

    pqbi_step close = step_before(step, PQBI_DO_CLOSE, PQBI_FOR_CLOSE, entry);
    char sql[sizeof "DEALLOCATE " + PQBI_STATEMENT_NAME_SIZE];
    if (!planner->closes_quietly) {
        if (planner->session->deallocating != 0 || plan->avoids_old ||
            PQBI_ROUTE(is_pooled, plan) || !pqbi_can_be_undone(plan))
            return false;
        pqbi_open_savepoint(plan);
        (void)snprintf(sql, sizeof sql, "DEALLOCATE %s", entry->name);
        close.action = PQBI_DO_QUERY;
        close.request = (pqbi_request){.sql = sql};
    }
    pqbi_cache_begin_close(&planner->session->cache, entry);
    pqbi_send(plan, &close);
    return true;
}

static void close_retired(pqbi_plan *plan, const pqbi_step *step, size_t capacity)
{
    pqbi_cache *const cache = &plan->planner->session->cache;

    while (cache->live_count > capacity)
        pqbi_cache_retire(cache, pqbi_cache_least_used(cache));
    while (close_entry(plan, step, pqbi_cache_oldest_retired(cache)))
        continue;
}

static pqbi_cached *prepare(pqbi_plan *plan, const pqbi_step *step, const pqbi_cache_key *key,
                            size_t capacity)
{
    pqbi_session *const session = plan->planner->session;

    if (session->cache.size >= capacity) {
        /* A batch with more statements than the cache holds would evict each before its reuse. */
        pqbi_cached *const victim = pqbi_cache_least_used(&session->cache);
        if (session->cache.size > capacity || victim == NULL || victim->used_by == plan->sequence ||
            !close_entry(plan, step, victim))
            return NULL;
    }
    pqbi_cached *const entry = pqbi_cache_admit(&session->cache, key);
    if (entry == NULL)
        return NULL;

    entry->segment = session->segment;
    entry->prepared_epoch = session->epoch;
    const pqbi_step parse = step_before(step, PQBI_DO_PREPARE, PQBI_FOR_PREPARE, entry);
    pqbi_send(plan, &parse);
    plan->planner->settings->counter[PQB_COUNT_PREPARES]++;
    return entry;
}

static pqbi_cache_key key_of(const pqbi_request *request, const pqbi_form *form)
{
    if (form != NULL)
        return (pqbi_cache_key){request, form->sql_length, form->hash};
    const size_t length = strlen(request->sql);
    return (pqbi_cache_key){
        request, length,
        pqbi_form_hash(request->sql, length, request->types, (size_t)request->count)};
}

static pqbi_cached *named_statement(pqbi_plan *plan, const pqbi_step *step, const pqbi_form *form,
                                    pqbi_reuse reuse, size_t capacity)
{
    pqbi_session *const session = plan->planner->session;
    const pqbi_cache_key key = key_of(&step->request, form);
    pqbi_cached *const entry = pqbi_cache_find(&session->cache, &key);

    if (entry == NULL) {
        const bool repeated =
            reuse > PQBI_REUSE_IF_SEEN || pqbi_cache_seen_before(&session->cache, key.hash);
        return repeated && key.sql_length <= LONGEST_CACHED_SQL
                   ? prepare(plan, step, &key, capacity)
                   : NULL;
    }

    const bool old = entry->prepared_epoch != session->epoch;
    if (!is_there(session, entry) || (old && plan->avoids_old))
        return NULL;
    if (old && entry->used_epoch != session->epoch) {
        if (!pqbi_can_be_undone(plan))
            return NULL;
        pqbi_open_savepoint(plan);
    }
    if (old && form != NULL)
        pqbi_statement_at(plan->batch, step->purpose.position)->marks |= PQBI_MAY_BE_STALE;
    plan->planner->settings->counter[PQB_COUNT_CACHE_HITS]++;
    return entry;
}

void pqbi_send_prepared(pqbi_plan *plan, pqbi_step *step, const pqbi_form *form, pqbi_reuse reuse)
{
    pqbi_planner *const planner = plan->planner;
    const size_t capacity = (size_t)planner->settings->option[PQB_OPT_CACHE_SIZE];

    /* A failed transaction refuses a Parse first of all, but checks a Bind before it does. */
    if (capacity == 0 || (plan->batch->flags & PQB_NO_PREPARE) ||
        plan->transaction.state == PQBI_TX_FAILED)
        reuse = PQBI_REUSE_NEVER;
    close_retired(plan, step, capacity);

    pqbi_cached *const entry = reuse != PQBI_REUSE_NEVER && !PQBI_ROUTE(is_pooled, plan)
                                   ? named_statement(plan, step, form, reuse, capacity)
                                   : NULL;
    step->action = PQBI_DO_EXECUTE;
    step->name = "";
    if (entry != NULL) {
        entry->used_epoch = planner->session->epoch;
        entry->used_by = plan->sequence;
        step->name = entry->name;
        step->purpose.entry = form == NULL ? entry : NULL;
    } else if (form != NULL && plan->unnamed == form) {
        planner->settings->counter[PQB_COUNT_CACHE_HITS]++;
    } else if (reuse == PQBI_REUSE_NEXT) {
        /* The unnamed statement serves a run as well as a named one, and is safe anywhere. */
        const pqbi_step parse = step_before(step, PQBI_DO_PREPARE, PQBI_FOR_PREPARE, NULL);
        pqbi_send(plan, &parse);
        plan->unnamed = form;
    } else {
        step->action = PQBI_DO_QUERY;
    }
    pqbi_send(plan, step);
}

static pqbi_cached *entry_for(pqbi_plan *plan, const pqbi_form *form, pqbi_request *request)
{
    *request = (pqbi_request){form->sql, (int)form->value_count, .types = form->types};
    const pqbi_cache_key key = key_of(request, form);
    return pqbi_cache_find(&plan->planner->session->cache, &key);
}

static void retire(pqbi_plan *plan, const pqbi_form *form)
{
    pqbi_request request;
    pqbi_cached *const entry = entry_for(plan, form, &request);
    if (entry != NULL)
        pqbi_cache_retire(&plan->planner->session->cache, entry);
}

void pqbi_plan_retire(pqbi_plan *plan, pqbi_position position)
{
    pqbi_session *const session = plan->planner->session;
    const pqbi_form *const form = pqbi_form_at(plan->batch, position);
    const pqbi_carrier *const carrier = pqbi_carrier_find(&session->carriers, form);

    retire(plan, form);
    for (size_t n = 0; carrier != NULL && n < PQBI_MOST_VARIANTS; n++)
        if (carrier->variants[n] != NULL)
            retire(plan, &carrier->variants[n]->form);
}

bool pqbi_plan_compare_types(pqbi_plan *plan, pqbi_position position)
{
    const pqbi_form *const form = pqbi_form_at(plan->batch, position);
    pqbi_step base = {.purpose = pqbi_blaming(PQBI_NO_POSITION)};
    pqbi_cached *const entry = pqbi_statement_at(plan->batch, position)->carries == 0
                                   ? entry_for(plan, form, &base.request)
                                   : NULL;
    if (entry == NULL)
        return false;

    const pqbi_step steps[] = {step_before(&base, PQBI_DO_DESCRIBE, PQBI_FOR_OLD_TYPES, entry),
                               step_before(&base, PQBI_DO_PREPARE, PQBI_FOR_FRESH_PARSE, NULL),
                               step_before(&base, PQBI_DO_DESCRIBE, PQBI_FOR_NEW_TYPES, NULL)};
    for (size_t n = 0; n < sizeof steps / sizeof *steps; n++)
        pqbi_send(plan, &steps[n]);
    pqbi_plan_sync(plan);
    return true;
}
