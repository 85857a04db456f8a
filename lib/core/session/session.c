#include "core/session/session.h"

/* Once may be a DEALLOCATE inside a function. This often, it is a pooler. */
enum { VANISHINGS_OF_A_POOLER = 3 };

void pqbi_session_init(pqbi_session *session, uint64_t name_prefix)
{
    *session = (pqbi_session){.cache = {&session->records, .name_prefix = name_prefix},
                              .merger.learning = {PQBI_CONNECTION_DELAY, .pauses = true},
                              .epoch = 1};
    pqbi_list_init(&session->records.learnt);
    pqbi_list_init(&session->cache.live);
    pqbi_list_init(&session->cache.retired);
}

void pqbi_session_free(pqbi_session *session)
{
    pqbi_cache_drop_all(&session->cache, true);
    pqbi_records_free(&session->records);
    pqbi_stretch_free(&session->stretch);
    pqbi_workspace_free(&session->merger.workspace);
    if (!session->merger.shares_store)
        pqbi_store_free(session->merger.store);
}

void pqbi_session_doubt(pqbi_session *session, pqbi_change change)
{
    if (change == PQBI_CHANGE_NONE)
        return;
    pqbi_cache_retire_all(&session->cache);
    pqbi_records_doubt(&session->records, change == PQBI_CHANGE_GUARDED);
    /* The first questions about each form show a new role, search path or table of that name. */
    if (change == PQBI_CHANGE_ANY)
        pqbi_store_empty(session->merger.store);
    session->carriers.generation++;
    session->merger.knows_timeout = false;
}

void pqbi_session_meaning_changed(pqbi_session *session, unsigned traits)
{
    const pqbi_change change =
        traits & PQBI_SQL_KEEPS_DEFINITIONS ? PQBI_CHANGE_GUARDED : PQBI_CHANGE_ANY;

    pqbi_session_doubt(session, change);
    session->has_changed_meaning = true;
    if (change > session->may_revert)
        session->may_revert = change;
}

void pqbi_session_transaction_ended(pqbi_session *session, bool for_good)
{
    session->epoch++;
    pqbi_session_doubt(session, session->may_revert);
    if (for_good) {
        session->may_revert = PQBI_CHANGE_NONE;
        session->savepoints_spent = 0;
    }
}

/* The others have most likely gone too, and closing one that has would raise an error. */
void pqbi_session_statement_vanished(pqbi_session *session)
{
    pqbi_route *const route = &session->route;

    pqbi_cache_drop_all(&session->cache, false);
    /* Unlike a made-up id, they do not rule a load balancer out. */
    if (++session->vanishings >= VANISHINGS_OF_A_POOLER && route->pooler_option != PQB_POOLER_NO &&
        route->kind < PQBI_ROUTE_BALANCED)
        pqbi_route_set(route,
                       route->kind == PQBI_ROUTE_DIRECT ? PQBI_ROUTE_POOLED : PQBI_ROUTE_BALANCED);
}

void pqbi_session_note_deallocation(pqbi_session *session, const char *tag)
{
    if (strcmp(tag, "DEALLOCATE ALL") == 0 || strcmp(tag, "DISCARD ALL") == 0)
        pqbi_cache_drop_all(&session->cache, false);
}

void pqbi_session_note_direct(pqbi_session *session, const char *tag)
{
    const unsigned traits = pqbi_classify(tag, (pqbi_dialect){.standard_strings = true}).traits;

    if (traits & PQBI_SQL_DEALLOCATES)
        pqbi_session_note_deallocation(session, tag);
    if (traits & PQBI_SQL_CHANGES_MEANING)
        pqbi_session_meaning_changed(session, traits);

    /* A COMMIT that fails has no tag, so the next BEGIN stands in for it. */
    const bool surely_ended = strcmp(tag, "COMMIT") == 0 || strcmp(tag, "BEGIN") == 0 ||
                              strcmp(tag, "START TRANSACTION") == 0 ||
                              strcmp(tag, "PREPARE TRANSACTION") == 0;
    /* ROLLBACK TO has this tag too. */
    if (surely_ended || strcmp(tag, "ROLLBACK") == 0)
        pqbi_session_transaction_ended(session, false);
    if (surely_ended)
        session->savepoints_spent = 0;
}
