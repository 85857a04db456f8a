#include "core/session/route.h"

#include "base/codec/number.h"
#include "base/os/process.h"
#include "core/session/session.h"

#include <string.h>

static int64_t pooler_option(const pqbi_settings *settings)
{
    return settings->option[PQB_OPT_POOLER];
}

static int64_t block_option(const pqbi_settings *settings)
{
    return settings->option[PQB_OPT_BLOCK];
}

/* A pooler can show before the probe has been sent. */
static bool is_untested(const pqbi_session *session)
{
    return session->route <= PQBI_ROUTE_PROBING ||
           (session->route == PQBI_ROUTE_POOLED && session->probe.primary_pid == 0);
}

bool pqbi_route_is_pooled(const pqbi_session *session, const pqbi_settings *settings)
{
    return pooler_option(settings) == PQB_POOLER_DETECT ? session->route >= PQBI_ROUTE_BALANCED
                                                        : pooler_option(settings) == PQB_POOLER_YES;
}

bool pqbi_route_may_change_server(const pqbi_session *session, const pqbi_settings *settings)
{
    return session->route == PQBI_ROUTE_BALANCED || session->route == PQBI_ROUTE_POOLED ||
           pooler_option(settings) == PQB_POOLER_YES;
}

/* Nothing tells a pooler's version or mode, so PQB_POOLER_NO does not overrule the signs of one. */
bool pqbi_route_may_pass_idle_sync(const pqbi_session *session, const pqbi_settings *settings)
{
    return (session->route == PQBI_ROUTE_DIRECT || session->route == PQBI_ROUTE_RELAYED) &&
           pooler_option(settings) != PQB_POOLER_YES;
}

/* PQB_BLOCK_NO counts only once the probe has shown neither Citus nor a load balancer. */
bool pqbi_route_needs_block(const pqbi_session *session, const pqbi_settings *settings)
{
    const pqbi_route route = session->route;

    if (block_option(settings) == PQB_BLOCK_NO)
        return is_untested(session) || session->probe.has_citus || route == PQBI_ROUTE_BALANCED ||
               route == PQBI_ROUTE_SPLIT;
    return block_option(settings) != PQB_BLOCK_DETECT || route != PQBI_ROUTE_DIRECT ||
           pooler_option(settings) == PQB_POOLER_YES;
}

bool pqbi_route_splits_transactions(const pqbi_session *session, const pqbi_settings *settings)
{
    return session->route == PQBI_ROUTE_SPLIT || block_option(settings) == PQB_BLOCK_CHECKED;
}

/* Pgpool-II passes on a real backend's id, so it is not what makes a route look pooled. */
bool pqbi_route_may_have_standby(const pqbi_session *session, const pqbi_settings *settings)
{
    return session->route != PQBI_ROUTE_DIRECT && session->route != PQBI_ROUTE_POOLED &&
           pqbi_route_needs_block(session, settings);
}

/* Pgpool-II may choose a server for each query, so the probe's staying on the primary is no proof.
 */
bool pqbi_route_may_split(const pqbi_session *session, const pqbi_settings *settings)
{
    return is_untested(session) ||
           (pqbi_route_may_have_standby(session, settings) && !session->probe.lacks_standby);
}

bool pqbi_route_wants_probe(const pqbi_session *session)
{
    return is_untested(session) && session->route != PQBI_ROUTE_PROBING;
}

pqbi_route pqbi_route_after_signs_of_pooler(pqbi_route route, const pqbi_settings *settings)
{
    return pooler_option(settings) == PQB_POOLER_NO || route >= PQBI_ROUTE_BALANCED
               ? route
               : PQBI_ROUTE_POOLED;
}

/* Unlike a made-up id, they do not rule a load balancer out. */
pqbi_route pqbi_route_after_vanishings(pqbi_route route, const pqbi_settings *settings)
{
    const pqbi_route pooled = pqbi_route_after_signs_of_pooler(route, settings);
    return pooled == route || route == PQBI_ROUTE_DIRECT ? pooled : PQBI_ROUTE_BALANCED;
}

/* ---- The probe ---- */

/* FOR UPDATE locks nothing here, but makes a load balancer choose the primary. */
const char *const pqbi_probe_sql[PQBI_PROBE_QUERIES] = {
    [PQBI_PROBE_PRIMARY] =
        "SELECT pg_catalog.pg_backend_pid(),"
        " pg_catalog.concat_ws(' ', pg_catalog.host(pg_catalog.inet_client_addr()),"
        " pg_catalog.inet_client_port(), pg_catalog.host(pg_catalog.inet_server_addr()),"
        " pg_catalog.inet_server_port()),"
        " pg_catalog.current_setting('citus.version', true) IS NULL,"
        " NOT pg_catalog.pg_is_in_recovery()"
        " AND NOT EXISTS (SELECT FROM "
        "pg_catalog.pg_stat_get_wal_senders()), " PQBI_HAS_ONE_SCHEMA_SQL " FOR UPDATE",
    [PQBI_PROBE_QUERY] = "SELECT pg_catalog.pg_backend_pid()"};

enum {
    ANSWER_BACKEND,
    ANSWER_ENDPOINTS,
    ANSWER_LACKS_CITUS,
    ANSWER_LACKS_STANDBY,
    ANSWER_ONE_SCHEMA
};

static const char *field(const PGresult *answer, int column)
{
    return PQntuples(answer) == 1 && column < PQnfields(answer) ? PQgetvalue(answer, 0, column)
                                                                : "?";
}

static int64_t backend_of(const PGresult *answer)
{
    int64_t pid = 0;
    (void)pqbi_read_int(field(answer, ANSWER_BACKEND), &pid);
    return pid;
}

pqbi_probe pqbi_probe_read_primary(const PGresult *answer, const pqbi_client_view *view)
{
    pqbi_probe probe = {backend_of(answer), PQBI_ROUTE_RELAYED,
                        strcmp(field(answer, ANSWER_LACKS_CITUS), "f") == 0,
                        strcmp(field(answer, ANSWER_LACKS_STANDBY), "t") == 0,
                        strcmp(field(answer, ANSWER_ONE_SCHEMA), "t") == 0};

    if (view->looks_pooled || probe.primary_pid != view->backend_pid)
        probe.route =
            pqbi_pid_is_made_up(view->backend_pid) ? PQBI_ROUTE_POOLED : PQBI_ROUTE_BALANCED;
    else if (view->endpoints != NULL &&
             strcmp(field(answer, ANSWER_ENDPOINTS), view->endpoints) == 0 &&
             strcmp(field(answer, ANSWER_LACKS_CITUS), "t") == 0)
        probe.route = PQBI_ROUTE_DIRECT;
    return probe;
}

pqbi_route pqbi_probe_read_query(const pqbi_probe *probe, const PGresult *answer)
{
    return backend_of(answer) == probe->primary_pid ? probe->route : PQBI_ROUTE_SPLIT;
}
