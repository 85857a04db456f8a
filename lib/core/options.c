/* A connection's options, counters and trace hook. */
#include "core/conn.h"
#include "speed/merge/timing.h"

#include <limits.h>

static const struct {
    int64_t least;
    int64_t usual;
    int64_t most;
} ranges[PQBI_OPTION_END] = {
    [PQB_OPT_SEND_BUFFER_MIN] = {0, 32768, INT_MAX},
    [PQB_OPT_CACHE_SIZE] = {0, 256, INT_MAX},
    [PQB_OPT_CANCEL_GRACE_MS] = {1, 5000, INT_MAX},
    [PQB_OPT_POOLER] = {PQB_POOLER_DETECT, PQB_POOLER_DETECT, PQB_POOLER_YES},
    [PQB_OPT_MERGE_CHUNK] = {2, 1000, INT_MAX},
    [PQB_OPT_MERGE_LEAST] = {0, 0, INT_MAX},
    [PQB_OPT_BLOCK] = {PQB_BLOCK_DETECT, PQB_BLOCK_DETECT, PQB_BLOCK_CHECKED},
    [PQB_OPT_SAVEPOINT_LIMIT] = {0, 32, INT_MAX},
    [PQB_OPT_MERGE_ALLOWANCE_MS] = {1, PQBI_USUAL_ALLOWANCE_MS, 3600000},
    [PQB_OPT_MERGE_SEQUENCES] = {0, 1, 1},
};

static bool is_option(pqb_option option)
{
    return (int)option > 0 && (int)option < PQBI_OPTION_END && ranges[option].most > 0;
}

void pqbi_apply_options(pqb_conn *conn)
{
    if (conn->session != NULL)
        pqbi_route_configure(&conn->session->route, conn->settings.option, conn->link.pg);
}

void pqbi_set_default_options(pqb_conn *conn)
{
    for (int option = 1; option < PQBI_OPTION_END; option++)
        conn->settings.option[option] = ranges[option].usual;
    pqbi_apply_options(conn);
}

int pqb_set_option(pqb_conn *conn, pqb_option option, int64_t value)
{
    if (conn == NULL || conn->busy || !is_option(option) || value < ranges[option].least ||
        value > ranges[option].most || (option == PQB_OPT_MERGE_LEAST && value == 1))
        return PQB_E_USAGE;

    conn->settings.option[option] = value;
    pqbi_apply_options(conn);
    if (option == PQB_OPT_SEND_BUFFER_MIN)
        conn->send_buffer_checked = false;
    return PQB_OK;
}

int64_t pqb_option_value(const pqb_conn *conn, pqb_option option)
{
    return conn != NULL && is_option(option) ? conn->settings.option[option] : -1;
}

int64_t pqb_counter(const pqb_conn *conn, pqb_counter_id which)
{
    if (conn == NULL || (int)which <= 0 || (int)which >= PQBI_COUNTER_END)
        return -1;
    return conn->counter[which];
}

int pqb_on_trace(pqb_conn *conn, pqb_trace_fn hook, void *data)
{
    if (conn == NULL || conn->busy)
        return PQB_E_USAGE;
    conn->settings.trace = hook;
    conn->settings.trace_data = data;
    return PQB_OK;
}

int pqb_on_notify(pqb_conn *conn, pqb_notify_fn hook, void *data)
{
    if (conn == NULL || conn->busy)
        return PQB_E_USAGE;
    conn->notify = hook;
    conn->notify_data = data;
    conn->may_hold_notifications = true;
    return PQB_OK;
}
