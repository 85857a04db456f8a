/*
 * Decides whether a statement is sent prepared, and prepares and closes statements in place.
 *
 * A statement must do what a fresh parse would, though the server does not keep all of it up to
 * date: see sql/reliance.h. Its locks protect it in the epoch in which it is prepared. Later it
 * needs values that no other type would read differently, or else its check must go before it.
 * Nothing can check a function, so a statement that calls one serves a single batch.
 */
#include "core/plan/internal.h"

#include <stdio.h>

enum {
    /* About what the server keeps, in bytes. */
    WEIGHT_OF_A_BYTE = 16,
    WEIGHT_OF_A_VALUE = 100,
    /* Large statements, such as inserts of many rows, seldom repeat. One is named only while the
     * cache is small. */
    LARGE = 128 * 1024,
    SMALL_CACHE = 768 * 1024,
    /* What the server may keep for each statement of PQB_OPT_CACHE_SIZE, or of so many. */
    ALLOWANCE = 32 * 1024,
    LEAST_ALLOWED = 256,
    /* The server makes five plans before it keeps one. */
    USES_THAT_REPAY_A_NAME = 8
};

/* PQB_POOLER_NO allows names behind a pooler, which may keep the statements itself. */
static bool may_be_tracked(const pqbi_plan *plan)
{
    return plan->option[PQB_OPT_POOLER] == PQB_POOLER_NO && plan->session->route.may_meet_pooler;
}

/* Such a pooler has other names for them on the server. */
static bool can_deallocate(const pqbi_plan *plan)
{
    const pqbi_session *const session = plan->session;
    return session->deallocating == 0 && !plan->avoids_old && !plan->session->route.is_pooled &&
           !(may_be_tracked(plan) && (session->route.looks_pooled || session->vanishings > 0 ||
                                      session->route.kind >= PQBI_ROUTE_BALANCED)) &&
           pqbi_can_be_undone(plan);
}

/* Whether the server will have the statement by the time that it reads the next step. */
static bool is_there(const pqbi_session *session, const pqbi_cached *entry)
{
    return entry->confirmed || entry->segment == session->segment;
}

/* For the statement of a step, and with its fate. entry is NULL for the unnamed statement. */
static void send_before(pqbi_plan *plan, pqbi_step step, pqbi_action action, pqbi_role role,
                        pqbi_cached *entry)
{
    step.action = action;
    step.name = entry == NULL ? "" : step.purpose.of_check ? entry->check : entry->name;
    step.purpose.role = role;
    step.purpose.entry = entry;
    pqbi_send(plan, &step);
}

static pqbi_step for_check(pqbi_step step)
{
    step.purpose.of_check = true;
    return step;
}

static void send_close(pqbi_plan *plan, pqbi_step step, pqbi_cached *entry, const char *name)
{
    char sql[sizeof "DEALLOCATE " + PQBI_STATEMENT_NAME_SIZE];

    (void)snprintf(sql, sizeof sql, "DEALLOCATE %s", name);
    step.request = (pqbi_request){.sql = sql};
    send_before(plan, step, plan->planner->closes_quietly ? PQBI_DO_CLOSE : PQBI_DO_QUERY,
                PQBI_FOR_CLOSE, entry);
}

/*
 * DEALLOCATE takes a snapshot, so it goes just before a statement that takes one too. It fails if
 * the statement has gone, so it needs a second attempt to be possible.
 */
static bool close_entry(pqbi_plan *plan, const pqbi_step *step, pqbi_cached *entry)
{
    const bool is_quiet = plan->planner->closes_quietly;

    if (!is_there(plan->session, entry) || plan->transaction.state == PQBI_TX_FAILED ||
        (!is_quiet && !can_deallocate(plan)))
        return false;
    if (!is_quiet)
        pqbi_open_savepoint(plan);
    pqbi_cache_set_state(&plan->session->cache, entry, PQBI_CLOSING);
    if (*entry->check != '\0')
        send_close(plan, for_check(*step), entry, entry->check);
    send_close(plan, *step, entry, entry->name);
    return true;
}

static pqbi_cached *least_used(const pqbi_cache *cache)
{
    return PQBI_CONTAINER(cache->live.previous, pqbi_cached, node);
}

static void close_retired(pqbi_plan *plan, const pqbi_step *step, size_t capacity)
{
    pqbi_cache *const cache = &plan->session->cache;

    while (cache->live_count > capacity)
        pqbi_cache_retire(cache, least_used(cache));
    while (!pqbi_list_is_empty(&cache->retired) &&
           close_entry(plan, step, PQBI_CONTAINER(cache->retired.next, pqbi_cached, node)))
        continue;
}

/* Closes the statements that were used least lately, until one of this weight fits. */
static bool make_room(pqbi_plan *plan, const pqbi_step *step, size_t weight)
{
    const pqbi_cache *const cache = &plan->session->cache;
    const uint64_t capacity = (uint64_t)plan->option[PQB_OPT_CACHE_SIZE];
    const uint64_t allowance = (capacity > LEAST_ALLOWED ? capacity : LEAST_ALLOWED) * ALLOWANCE;

    /* A batch with more statements than the cache holds would evict each before its reuse. */
    while (cache->size >= capacity || cache->weight + weight > allowance)
        if (cache->size > capacity || cache->live_count == 0 ||
            least_used(cache)->used_by == plan->sequence ||
            !close_entry(plan, step, least_used(cache)))
            return false;
    return true;
}

static const char *role_of(const pqbi_plan *plan)
{
    return plan->asides.role != NULL ? plan->asides.role : "";
}

/* A pooler that keeps one statement for each text would pass an old one off as new. */
static void send_parse(pqbi_plan *plan, pqbi_step step, pqbi_cached *entry)
{
    pqbi_session *const session = plan->session;
    pqbi_buffer unique = {0};

    if (may_be_tracked(plan)) {
        /* The comment is ended, since Citus puts more SQL behind the text of a SET LOCAL. */
        pqbi_buffer_format(&unique, "%s\n-- %s\n", step.request.sql, entry->name);
        if (unique.failed)
            pqbi_cache_retire(&session->cache, entry);
        else
            step.request.sql = unique.bytes;
    }
    entry->segment = session->segment;
    entry->prepared_epoch = entry->used_epoch = entry->checked_epoch = session->epoch;
    entry->prepared_by = plan->sequence;
    memcpy(entry->role, role_of(plan), strlen(role_of(plan)) + 1);
    send_before(plan, step, PQBI_DO_PREPARE, PQBI_FOR_PREPARE, entry);
    pqbi_buffer_free(&unique);
}

/* An error on a standby would not keep the primary from committing. */
static bool needs_check_on_primary(const pqbi_plan *plan, const pqbi_form *form)
{
    return plan->session->route.may_have_standby &&
           (plan->on_primary || (form->what.access & PQBI_SQL_WRITES));
}

/* The check is described and never run. Pgpool-II may send the EXPLAIN of a query to a standby. */
static void prepare_check(pqbi_plan *plan, const pqbi_step *step, const pqbi_form *form,
                          pqbi_cached *entry, const char *query)
{
    pqbi_buffer sql = {0};

    entry->checks_on_primary = needs_check_on_primary(plan, form);
    pqbi_buffer_format(&sql, "EXPLAIN %s%s",
                       entry->checks_on_primary ? "CREATE TABLE pqb_none AS " : "", query);
    if (!sql.failed) {
        pqbi_cache_name(&plan->session->cache, entry, entry->check, sql.length * WEIGHT_OF_A_BYTE);
        send_parse(plan, for_check((pqbi_step){.request.sql = sql.bytes, .purpose = step->purpose}),
                   entry);
    }
    pqbi_buffer_free(&sql);
}

#define IS " OPERATOR(pg_catalog.=) "

/* Whether $1 names tables only in the first schema. Any word not behind a dot may name one. */
static const char first_schema_sql[] =
    "SELECT pg_catalog.split_part(" PQBI_PATH_SQL ", ',', 1)" IS
    "pg_catalog.current_schema() AND NOT EXISTS"
    " (SELECT FROM pg_catalog.regexp_matches($1, '(?<![.[:alnum:]_\"])(\"[^\"]+\"|[[:alnum:]_]+)', "
    "'g') w"
    " WHERE (SELECT n.nspname FROM pg_catalog.pg_class c, pg_catalog.pg_namespace n"
    " WHERE c.oid" IS "pg_catalog.to_regclass(w[1])::pg_catalog.oid AND n.oid" IS
    "c.relnamespace)" IS "ANY ((pg_catalog.current_schemas(false))[2:]))";

static void ask_about_path(pqbi_plan *plan, const pqbi_step *step, const pqbi_form *form,
                           pqbi_cached *entry)
{
    pqbi_cache *const cache = &plan->session->cache;
    pqbi_step question = *step;

    question.purpose.number = cache->path == PQBI_PATH_SEVERAL;
    if (cache->path == PQBI_PATH_SEVERAL) {
        question.request = (pqbi_request){first_schema_sql, 1, .values = &form->sql};
    } else if (cache->path == PQBI_PATH_UNASKED) {
        question.request = (pqbi_request){.sql = "SELECT " PQBI_HAS_ONE_SCHEMA_SQL};
        cache->path = PQBI_PATH_ASKED;
    } else {
        return;
    }
    send_before(plan, question, PQBI_DO_QUERY, PQBI_FOR_PATH, entry);
}

/* A guess at whether the statement will do without a check, before its types are known. */
static bool has_only_integers(const pqbi_request *request)
{
    for (int n = 0; n < request->count; n++) {
        const char *const value = request->values[n];
        if (request->types[n] == 0 && value != NULL &&
            ((request->formats != NULL && request->formats[n]) ||
             value[strspn(value, "-0123456789")] != '\0'))
            return false;
    }
    return true;
}

/* check may be NULL. */
static pqbi_reliance reliance_of(const pqbi_plan *plan, const pqbi_form *form, pqbi_buffer *check,
                                 uint64_t *stored)
{
    bool infers = false;

    if (pqbi_may_be_misread(plan, form))
        return PQBI_RELIES_ON_FUNCTIONS;
    for (size_t n = 0; n < form->value_count; n++)
        infers |= form->types[n] == 0;

    const pqbi_reliance reliance =
        pqbi_read_reliance(form->sql, plan->planner->dialect, infers ? check : NULL, stored);
    return infers || reliance == PQBI_RELIES_ON_FUNCTIONS ? reliance : PQBI_RELIES_ON_NOTHING;
}

/* The unnamed statement serves a run, and needs no closing. */
static bool repays_name_for_one_batch(const pqbi_plan *plan, const pqbi_step *step,
                                      const pqbi_form *form, pqbi_reuse reuse)
{
    return reuse == PQBI_REUSE_LATER && plan->unnamed != form &&
           pqbi_written_at(plan->batch, step->purpose.position)->uses >= USES_THAT_REPAY_A_NAME &&
           (plan->planner->closes_quietly || can_deallocate(plan));
}

static pqbi_cached *admit(pqbi_plan *plan, const pqbi_step *step, const pqbi_form *form,
                          size_t weight)
{
    pqbi_cached *const entry = make_room(plan, step, weight)
                                   ? pqbi_cache_admit(&plan->session->cache, form, weight)
                                   : NULL;

    if (entry != NULL) {
        send_parse(plan, *step, entry);
        plan->planner->counter[PQB_COUNT_PREPARES]++;
    }
    return entry;
}

/* For a statement of the caller's. */
static pqbi_cached *prepare(pqbi_plan *plan, const pqbi_step *step, const pqbi_form *form,
                            pqbi_reuse reuse, bool with_check)
{
    const size_t weight =
        form->sql_length * WEIGHT_OF_A_BYTE + form->value_count * WEIGHT_OF_A_VALUE;
    if (weight > LARGE && plan->session->cache.weight + weight > SMALL_CACHE)
        return NULL;

    pqbi_buffer check = {0};
    uint64_t stored = 0;
    const pqbi_reliance reliance = reliance_of(plan, form, with_check ? &check : NULL, &stored);
    const bool lasts = reliance != PQBI_RELIES_ON_FUNCTIONS;
    pqbi_cached *const entry = lasts || repays_name_for_one_batch(plan, step, form, reuse)
                                   ? admit(plan, step, form, weight)
                                   : NULL;

    if (entry != NULL) {
        entry->reliance = reliance;
        entry->stored = stored;
        if (lasts && reliance != PQBI_RELIES_ON_NOTHING)
            send_before(plan, *step, PQBI_DO_DESCRIBE, PQBI_FOR_TYPES, entry);
        if (entry->state == PQBI_LIVE && check.length > 0 && !check.failed)
            prepare_check(plan, step, form, entry, check.bytes);
        if (lasts)
            ask_about_path(plan, step, form, entry);
    }
    pqbi_buffer_free(&check);
    return entry;
}

/* What a cached statement needs before it runs with a step's values. */
typedef enum { NEEDS_NOTHING, NEEDS_CHECK, NEEDS_REPLACING, NEEDS_PASSING_OVER } need;

/* For independent statements: all that are sent behind a failed check would fail the same one. */
static bool stops_at_failed_check(const pqbi_plan *plan)
{
    return plan->batch->forms.count == 1 && plan->batch->written.count <= 1 &&
           plan->terms.sequel == PQBI_SEQUEL_NONE;
}

static need need_of(const pqbi_plan *plan, pqbi_step *step, const pqbi_form *form,
                    const pqbi_cached *entry)
{
    const pqbi_session *const session = plan->session;
    const bool has_check = *entry->check != '\0';

    /* Where a plan has folded or inlined a function, the right to call it is not checked again. */
    if (step->purpose.role != PQBI_FOR_ASIDE && strcmp(entry->role, role_of(plan)) != 0)
        return NEEDS_REPLACING;
    if (form == NULL)
        return NEEDS_NOTHING;
    if (entry->reliance == PQBI_RELIES_ON_FUNCTIONS && entry->prepared_by != plan->sequence)
        return NEEDS_REPLACING;
    if (session->cache.path != PQBI_PATH_ONE_SCHEMA && entry->tables != PQBI_TABLES_COME_FIRST &&
        entry->prepared_by != plan->sequence)
        return entry->tables == PQBI_TABLES_UNASKED && session->cache.path != PQBI_PATH_ASKED
                   ? NEEDS_REPLACING
                   : NEEDS_PASSING_OVER;
    if (entry->reliance == PQBI_RELIES_ON_NOTHING || entry->reliance == PQBI_RELIES_ON_FUNCTIONS ||
        entry->checked_epoch == session->epoch)
        return NEEDS_NOTHING;
    /*
     * A pooler prepares each on a server when it is first used there, so they must go together. And
     * an independent statement that did without would overtake one whose check has failed.
     */
    const bool writes_alone =
        pqbi_is_independent(plan->batch) && (form->what.access & PQBI_SQL_WRITES);
    if ((!has_check || !(may_be_tracked(plan) || (writes_alone && stops_at_failed_check(plan)))) &&
        pqbi_cached_reads_alike(entry, &step->request)) {
        step->unchecked = entry;
        return NEEDS_NOTHING;
    }
    /* A good row would be lost if its check failed, and it could not go again in its turn. */
    if (writes_alone && !stops_at_failed_check(plan))
        return NEEDS_PASSING_OVER;
    if (entry->reliance == PQBI_RELIES_ON_TABLES || (!has_check && !entry->described))
        return NEEDS_PASSING_OVER;
    return has_check && (entry->checks_on_primary || !needs_check_on_primary(plan, form))
               ? NEEDS_CHECK
               : NEEDS_REPLACING;
}

static pqbi_cached *named_statement(pqbi_plan *plan, pqbi_step *step, const pqbi_form *form,
                                    pqbi_reuse reuse)
{
    pqbi_session *const session = plan->session;
    const pqbi_request *const request = &step->request;
    pqbi_form own;

    if (form == NULL) {
        own = (pqbi_form){request->sql, strlen(request->sql), .types = request->types,
                          .value_count = (size_t)request->count};
        assert(own.types != NULL || own.value_count == 0);
        own.hash = pqbi_form_hash(own.sql, own.sql_length, own.types, own.value_count);
    }
    const pqbi_form *const key = form != NULL ? form : &own;
    pqbi_cached *const entry = pqbi_cache_find(&session->cache, key);

    if (entry == NULL && reuse == PQBI_REUSE_IF_SEEN &&
        !pqbi_cache_seen_before(&session->cache, key->hash))
        return NULL;
    if (entry == NULL)
        return form != NULL ? prepare(plan, step, form, reuse, !has_only_integers(request))
                            : admit(plan, step, key, 0);

    const bool old = entry->prepared_epoch != session->epoch;
    if (!is_there(session, entry) || (old && plan->avoids_old))
        return NULL;
    const need needs = need_of(plan, step, form, entry);
    if (needs == NEEDS_PASSING_OVER)
        return NULL;
    if (needs == NEEDS_REPLACING) {
        pqbi_cache_retire(&session->cache, entry);
        return form != NULL ? prepare(plan, step, form, reuse, true) : admit(plan, step, key, 0);
    }
    if (old && (entry->used_epoch != session->epoch || needs == NEEDS_CHECK)) {
        if (!pqbi_can_be_undone(plan))
            return NULL;
        pqbi_open_savepoint(plan);
    }
    if (needs == NEEDS_CHECK) {
        entry->checked_epoch = session->epoch;
        send_before(plan, for_check(*step), PQBI_DO_DESCRIBE, PQBI_FOR_COLUMN_CHECK, entry);
    }
    plan->planner->counter[PQB_COUNT_CACHE_HITS]++;
    return entry;
}

void pqbi_send_prepared(pqbi_plan *plan, pqbi_step *step, const pqbi_form *form, pqbi_reuse reuse)
{
    pqbi_planner *const planner = plan->planner;
    const size_t capacity = (size_t)plan->option[PQB_OPT_CACHE_SIZE];
    /* What failed the first attempt may have been a generic plan, which any reuse can bring. */
    const bool is_second_attempt = plan->avoids_old && plan->survey.repeatable;

    /* A failed transaction refuses a Parse first of all, but checks a Bind before it does. */
    if (capacity == 0 || (plan->batch->flags & PQB_NO_PREPARE) ||
        plan->transaction.state == PQBI_TX_FAILED || (is_second_attempt && form != NULL))
        reuse = PQBI_REUSE_NEVER;
    close_retired(plan, step, capacity);

    pqbi_cached *const entry = reuse != PQBI_REUSE_NEVER && !plan->session->route.is_pooled
                                   ? named_statement(plan, step, form, reuse)
                                   : NULL;
    step->action = PQBI_DO_EXECUTE;
    step->name = "";
    if (entry != NULL) {
        entry->used_epoch = plan->session->epoch;
        entry->used_by = plan->sequence;
        step->name = entry->name;
        step->purpose.entry = form == NULL ? entry : NULL;
    } else if (form != NULL && plan->unnamed == form) {
        planner->counter[PQB_COUNT_CACHE_HITS]++;
    } else if (reuse == PQBI_REUSE_NEXT) {
        /* The unnamed statement serves a run as well as a named one, and is safe anywhere. */
        send_before(plan, *step, PQBI_DO_PREPARE, PQBI_FOR_PREPARE, NULL);
        plan->unnamed = form;
    } else {
        step->action = PQBI_DO_QUERY;
    }
    if (form != NULL && step->action == PQBI_DO_EXECUTE)
        pqbi_statement_at(plan->batch, step->purpose.position)->marks |= PQBI_MAY_BE_STALE;
    pqbi_send(plan, step);
}

void pqbi_send_cached(pqbi_plan *plan, pqbi_request request, pqbi_purpose purpose, pqbi_reuse reuse)
{
    pqbi_send_prepared(plan, &(pqbi_step){.request = request, .purpose = purpose}, NULL, reuse);
}
