#include "calls/pool/hosts.h"

#include "base/os/socket.h"

#include <stdio.h>
#include <string.h>

enum { ITEM_SIZE = 1024 };

/* One pass over the lists. */
typedef struct walk {
    const PGconn *pg;
    char silent[PQBI_ADDRESS_SIZE]; /* "" for a Unix socket */
    char items[PQBI_HOST_LISTS][ITEM_SIZE];
    pqbi_hosts kept;
    bool has_skipped;
} walk;

static void keep(pqbi_hosts *kept, const char *host, const char *address, const char *port)
{
    const char *const comma = kept->count++ > 0 ? "," : "";

    pqbi_buffer_format(&kept->lists[PQBI_HOST], "%s%s", comma, host);
    pqbi_buffer_format(&kept->lists[PQBI_HOSTADDR], "%s%s", comma, address);
    pqbi_buffer_format(&kept->lists[PQBI_PORT], "%s%s", comma, port);
}

/* An empty item stands for libpq's default. */
static bool matches(const char *item, const char *in_use)
{
    return *item == '\0' || strcmp(item, in_use) == 0;
}

static void consider(void *data, const char *address)
{
    walk *const pass = data;
    const char *const host = pass->items[PQBI_HOST];
    const char *const port = pass->items[PQBI_PORT];
    /* libpq leaves out the zone of an IPv6 address. */
    const size_t length = strcspn(address, "%");

    if (length == strlen(pass->silent) && strncmp(address, pass->silent, length) == 0 &&
        matches(port, PQport(pass->pg)) && (length > 0 || matches(host, PQhost(pass->pg))))
        pass->has_skipped = true;
    else
        keep(&pass->kept, host, address, port);
}

static void consider_host(walk *pass)
{
    const char *const address = pass->items[PQBI_HOSTADDR];
    const char *const name = *address != '\0' ? address : pass->items[PQBI_HOST];
    const bool is_socket = *name == '\0' || *name == '@' || strpbrk(name, "/\\") != NULL;

    if (is_socket || !pqbi_each_address(name, consider, pass))
        consider(pass, address);
}

static void note_silent(void *data, const char *address)
{
    walk *const pass = data;
    (void)snprintf(pass->silent, sizeof pass->silent, "%s", address);
}

/* A list of one item, such as one port, holds for every host. False after the last. */
static bool read_items(walk *pass, const char *rest[PQBI_HOST_LISTS])
{
    bool has_more = false;

    for (size_t n = 0; n < PQBI_HOST_LISTS; n++) {
        const size_t length = strcspn(rest[n], ",");
        (void)snprintf(pass->items[n], ITEM_SIZE, "%.*s", (int)length, rest[n]);
        if (rest[n][length] == ',') {
            rest[n] += length + 1;
            has_more = true;
        }
    }
    return has_more;
}

/* An empty value would not overrule the conninfo, but a list of two empty items does. */
static void repeat_if_empty(walk *pass)
{
    bool has_empty = false;

    for (size_t n = 0; n < PQBI_HOST_LISTS; n++) {
        const pqbi_buffer *const list = &pass->kept.lists[n];
        has_empty |= list->length == 0;
        (void)snprintf(pass->items[n], ITEM_SIZE, "%s", list->length > 0 ? list->bytes : "");
    }
    if (has_empty && pass->kept.count == 1)
        keep(&pass->kept, pass->items[PQBI_HOST], pass->items[PQBI_HOSTADDR],
             pass->items[PQBI_PORT]);
}

bool pqbi_hosts_skip(pqbi_hosts *hosts, const char *const lists[PQBI_HOST_LISTS], const PGconn *pg)
{
    const char *rest[] = {lists[PQBI_HOST], lists[PQBI_HOSTADDR], lists[PQBI_PORT]};
    walk pass = {.pg = pg};

    /* An address has several spellings, so both sides get the system's. */
    if (*PQhostaddr(pg) != '\0')
        (void)pqbi_each_address(PQhostaddr(pg), note_silent, &pass);
    for (bool has_more = true; has_more;) {
        has_more = read_items(&pass, rest);
        consider_host(&pass);
    }
    repeat_if_empty(&pass);

    /* A name may have had another address the first time. After that each pass must skip one. */
    bool goes_on = pass.kept.count > 0 && (pass.has_skipped || hosts->count == 0);
    for (size_t n = 0; n < PQBI_HOST_LISTS; n++)
        goes_on &= !pass.kept.lists[n].failed;
    pqbi_hosts_reset(hosts);
    *hosts = pass.kept;
    return goes_on;
}

void pqbi_hosts_reset(pqbi_hosts *hosts)
{
    for (size_t n = 0; n < PQBI_HOST_LISTS; n++)
        pqbi_buffer_free(&hosts->lists[n]);
    *hosts = (pqbi_hosts){0};
}
