#include "calls/pool/hosts.h"

#include "base/codec/number.h"

#include <limits.h>
#include <string.h>

enum { DEFAULT_TIMEOUT_MS = 10000, MS_PER_SECOND = 1000 };

static const char list_names[PQBI_HOST_LISTS][sizeof "hostaddr"] = {"host", "hostaddr", "port"};

PGconn *pqbi_hosts_connect(const pqbi_hosts *hosts, const char *conninfo)
{
    if (hosts->turns == 0)
        return PQconnectStart(conninfo);

    /* A later keyword overrules the conninfo, unless its value is NULL or empty. */
    const char *const keywords[] = {"dbname", list_names[0], list_names[1], list_names[2], NULL};
    const char *const values[] = {conninfo, hosts->lists[0].bytes, hosts->lists[1].bytes,
                                  hosts->lists[2].bytes, NULL};
    return PQconnectStartParams(keywords, values, 1);
}

static const char *value_of(const PQconninfoOption *option, const char *keyword)
{
    for (; option != NULL && option->keyword != NULL; option++)
        if (strcmp(option->keyword, keyword) == 0 && option->val != NULL)
            return option->val;
    return "";
}

int pqbi_hosts_timeout_ms(PGconn *pg)
{
    PQconninfoOption *const options = PQconninfo(pg);
    int64_t seconds = 0;

    (void)pqbi_read_int(value_of(options, "connect_timeout"), &seconds);
    PQconninfoFree(options);
    if (seconds <= 0)
        return DEFAULT_TIMEOUT_MS;
    return seconds < INT_MAX / MS_PER_SECOND ? (int)seconds * MS_PER_SECOND : INT_MAX;
}

/* Returns the number of items. */
static size_t turn_list(pqbi_buffer *turned, const char *list)
{
    const size_t first = strcspn(list, ",");
    size_t count = 1;

    pqbi_buffer_reset(turned);
    if (list[first] == ',')
        pqbi_buffer_format(turned, "%s,", list + first + 1);
    pqbi_buffer_append(turned, list, first);
    for (; *list != '\0'; list++)
        count += *list == ',';
    return count;
}

bool pqbi_hosts_turn(pqbi_hosts *hosts, PGconn *pg)
{
    PQconninfoOption *const options = PQconninfo(pg);
    bool failed = options == NULL;
    size_t most = 0;

    for (size_t n = 0; n < PQBI_HOST_LISTS; n++) {
        const size_t count = turn_list(&hosts->lists[n], value_of(options, list_names[n]));
        most = count > most ? count : most;
        failed |= hosts->lists[n].failed;
    }
    PQconninfoFree(options);
    return ++hosts->turns < most && !failed;
}

void pqbi_hosts_reset(pqbi_hosts *hosts)
{
    for (size_t n = 0; n < PQBI_HOST_LISTS; n++)
        pqbi_buffer_free(&hosts->lists[n]);
    *hosts = (pqbi_hosts){0};
}
