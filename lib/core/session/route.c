#include "base/codec/number.h"
#include "base/os/process.h"
#include "base/os/socket.h"
#include "batch/batch.h"
#include "core/session/session.h"

#include <string.h>

#define PGBOUNCER_PORT "6432"

void pqbi_route_set(pqbi_route *route, pqbi_route_kind kind)
{
    const int64_t pooler = route->pooler_option;
    const int64_t block = route->block_option;
    /* A pooler can show before the probe has been sent. */
    const bool is_untested =
        kind <= PQBI_ROUTE_PROBING || (kind == PQBI_ROUTE_POOLED && route->primary_pid == 0);

    route->kind = kind;
    route->wants_probe = is_untested && kind != PQBI_ROUTE_PROBING;
    route->may_meet_pooler = kind != PQBI_ROUTE_DIRECT && kind != PQBI_ROUTE_RELAYED;
    route->is_pooled =
        pooler == PQB_POOLER_DETECT ? kind >= PQBI_ROUTE_BALANCED : pooler == PQB_POOLER_YES;
    route->prepares = route->has_cache && !route->is_pooled;
    /* Nothing tells a pooler's version or mode, so PQB_POOLER_NO does not overrule its signs. */
    route->may_change_server =
        kind == PQBI_ROUTE_BALANCED || kind == PQBI_ROUTE_POOLED || pooler == PQB_POOLER_YES;
    route->overlaps_batches = !route->may_meet_pooler && pooler != PQB_POOLER_YES;
    /* PQB_BLOCK_NO counts only once the probe has shown neither Citus nor a load balancer. */
    route->needs_block =
        block == PQB_BLOCK_NO
            ? is_untested || route->has_citus || kind == PQBI_ROUTE_BALANCED ||
                  kind == PQBI_ROUTE_SPLIT
            : block != PQB_BLOCK_DETECT || kind != PQBI_ROUTE_DIRECT || pooler == PQB_POOLER_YES;
    route->splits_transactions = kind == PQBI_ROUTE_SPLIT || block == PQB_BLOCK_CHECKED;
    /* Pgpool-II passes on a real backend's id, so it is not what makes a route look pooled. */
    route->may_have_standby =
        kind != PQBI_ROUTE_DIRECT && kind != PQBI_ROUTE_POOLED && route->needs_block;
    /* It may choose a server for each query, so the probe's staying on the primary is no proof. */
    route->may_split = is_untested || (route->may_have_standby && !route->lacks_standby);
}

static bool looks_pooled(PGconn *pg)
{
    const char *const port = PQport(pg);
    return pqbi_pid_is_made_up(PQbackendPID(pg)) ||
           (port != NULL && strcmp(port, PGBOUNCER_PORT) == 0);
}

void pqbi_route_configure(pqbi_route *route, const int64_t *option, PGconn *pg)
{
    route->pooler_option = option[PQB_OPT_POOLER];
    route->block_option = option[PQB_OPT_BLOCK];
    route->has_cache = option[PQB_OPT_CACHE_SIZE] > 0;
    route->looks_pooled = looks_pooled(pg);
    pqbi_route_set(route, route->kind);
}

void pqbi_route_note_citus(pqbi_route *route)
{
    route->has_citus = true;
    pqbi_route_set(route, route->kind);
}

void pqbi_route_look_for_pooler(pqbi_route *route, PGconn *pg)
{
    if (route->pooler_option != PQB_POOLER_NO && looks_pooled(pg))
        pqbi_route_set(route, PQBI_ROUTE_POOLED);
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
    (void)pqbi_read_decimal(field(answer, ANSWER_BACKEND), 0, &pid);
    return pid;
}

/* Compares what the backend sees of the connection with what the client does. */
static void read_primary(pqbi_route *route, const PGresult *answer, PGconn *pg)
{
    char room[PQBI_ENDPOINTS_SIZE];
    const char *const endpoints = pqbi_socket_endpoints(pg, room);

    route->primary_pid = backend_of(answer);
    route->has_citus = strcmp(field(answer, ANSWER_LACKS_CITUS), "f") == 0;
    route->lacks_standby = strcmp(field(answer, ANSWER_LACKS_STANDBY), "t") == 0;
    route->way_to_primary = PQBI_ROUTE_RELAYED;
    if (looks_pooled(pg) || route->primary_pid != PQbackendPID(pg))
        route->way_to_primary =
            pqbi_pid_is_made_up(PQbackendPID(pg)) ? PQBI_ROUTE_POOLED : PQBI_ROUTE_BALANCED;
    else if (endpoints != NULL && strcmp(field(answer, ANSWER_ENDPOINTS), endpoints) == 0 &&
             strcmp(field(answer, ANSWER_LACKS_CITUS), "t") == 0)
        route->way_to_primary = PQBI_ROUTE_DIRECT;
}

void pqbi_session_probed(pqbi_session *session, unsigned query, const PGresult *answer, PGconn *pg)
{
    const ExecStatusType status = PQresultStatus(answer);
    pqbi_route *const route = &session->route;
    pqbi_route_kind kind = route->kind;

    if (session->cache.path == PQBI_PATH_ASKED && status != PGRES_TUPLES_OK)
        session->cache.path = PQBI_PATH_UNASKED;
    else if (session->cache.path == PQBI_PATH_ASKED && query == PQBI_PROBE_PRIMARY)
        session->cache.path =
            *field(answer, ANSWER_ONE_SCHEMA) == 't' ? PQBI_PATH_ONE_SCHEMA : PQBI_PATH_SEVERAL;

    if (status == PGRES_TUPLES_OK && query == PQBI_PROBE_PRIMARY)
        read_primary(route, answer, pg);
    else if (status == PGRES_TUPLES_OK)
        kind = backend_of(answer) == route->primary_pid ? route->way_to_primary : PQBI_ROUTE_SPLIT;
    else if (status == PGRES_FATAL_ERROR && !pqbi_error_is(answer, PQBI_QUERY_CANCELED))
        kind = PQBI_ROUTE_BALANCED; /* it cannot answer, so the worst is assumed for good */
    else if (kind == PQBI_ROUTE_PROBING)
        kind = PQBI_ROUTE_UNTESTED;
    pqbi_route_set(route, kind);
}
