#include "calls/pool/login.h"

#include "base/codec/number.h"
#include "base/os/clock.h"
#include "base/os/socket.h"

#include <limits.h>
#include <string.h>

enum { DEFAULT_TIMEOUT_MS = 10000, MS_PER_SECOND = 1000, SQLSTATE_LENGTH = 5, ITEM_SIZE = 1024 };

/* A dead link is noticed within a minute, whether or not something is on its way. */
static const struct {
    char keyword[sizeof "keepalives_interval"];
    char value[sizeof "60000"];
} defaults[] = {{"keepalives_idle", "30"},
                {"keepalives_interval", "10"},
                {"keepalives_count", "3"},
                {"tcp_user_timeout", "60000"}};

static const char list_names[PQBI_HOST_LISTS][sizeof "hostaddr"] = {"host", "hostaddr", "port"};

enum {
    DEFAULTS = sizeof defaults / sizeof *defaults,
    MOST_PARAMETERS = 2 + DEFAULTS + PQBI_HOST_LISTS
};

static const char *value_of(const PQconninfoOption *option, const char *keyword)
{
    for (; option != NULL && option->keyword != NULL; option++)
        if (strcmp(option->keyword, keyword) == 0 && option->val != NULL)
            return option->val;
    return "";
}

void pqbi_wipe(char *secret, size_t size)
{
    for (volatile char *byte = secret; size > 0; size--)
        *byte++ = '\0';
}

static void free_options(PQconninfoOption *options)
{
    for (PQconninfoOption *option = options; option != NULL && option->keyword != NULL; option++)
        if (option->val != NULL)
            pqbi_wipe(option->val, strlen(option->val));
    PQconninfoFree(options);
}

static int timeout_ms_of(const PQconninfoOption *options)
{
    int64_t seconds = 0;

    (void)pqbi_read_decimal(value_of(options, "connect_timeout"), 0, &seconds);
    if (seconds <= 0)
        return DEFAULT_TIMEOUT_MS;
    /* Before 17, libpq takes 1 for 2. */
    if (seconds == 1 && PQlibVersion() < 170000)
        seconds = 2;
    return seconds < INT_MAX / MS_PER_SECOND ? (int)seconds * MS_PER_SECOND : INT_MAX;
}

/* Nobody may have looked for a long time, so the timeout counts from the last sign of life. */
static pqbi_opening_state go_on(pqbi_login *login, short events)
{
    login->events = events;
    login->is_ready = false;
    login->give_up_at = pqbi_now_ns() + (int64_t)login->timeout_ms * PQBI_NS_PER_MS;
    return PQBI_GOES_ON;
}

/*
 * Only libpq can say what the environment and a service file add to a conninfo, and only by
 * starting to connect. With port 0 it reads and checks them all, and stops before it looks up a
 * name or opens a socket. With a password it leaves the password file alone.
 */
pqbi_opening_state pqbi_login_start(pqbi_login *login, PGconn **pg, const char *conninfo,
                                    const char *password)
{
    /* Blanks alone would be taken for a database's name. */
    const char *const name = conninfo + strspn(conninfo, " \t\n\v\f\r");
    const char *const dry_keywords[] = {"dbname", "password", "port", NULL};
    const char *const dry_values[] = {name, "-", "0", NULL};
    const char *keywords[MOST_PARAMETERS + 1] = {"dbname", "password"};
    const char *values[MOST_PARAMETERS + 1] = {name, password};
    size_t count = 2;
    PGconn *const reader = PQconnectStartParams(dry_keywords, dry_values, 1);
    PQconninfoOption *const options = PQconninfo(reader);

    PQfinish(reader);
    if (options == NULL)
        return PQBI_HAS_FAILED;
    /* A later keyword overrules the conninfo, unless its value is NULL or empty. */
    for (size_t n = 0; n < DEFAULTS; n++, count++) {
        keywords[count] = defaults[n].keyword;
        values[count] = *value_of(options, keywords[count]) == '\0' ? defaults[n].value : NULL;
    }
    for (size_t n = 0; n < PQBI_HOST_LISTS; n++, count++) {
        keywords[count] = list_names[n];
        values[count] = login->lists[n].bytes;
    }
    login->has_own_user_timeout = *value_of(options, "tcp_user_timeout") == '\0';
    login->timeout_ms = timeout_ms_of(options);
    const char *const target = value_of(options, "target_session_attrs");
    login->wants_standby = strstr(target, "standby") != NULL || strcmp(target, "read-only") == 0;
    free_options(options);

    *pg = PQconnectStartParams(keywords, values, 1);
    /* A login's error has no PGresult, so this is the only way to its SQLSTATE. */
    (void)PQsetErrorVerbosity(*pg, PQERRORS_VERBOSE);
    if (PQstatus(*pg) != CONNECTION_BAD)
        return go_on(login, POLLOUT);
    return *pg != NULL && PQpingParams(dry_keywords, dry_values, 1) == PQPING_NO_ATTEMPT
               ? PQBI_IS_REFUSED
               : PQBI_HAS_FAILED;
}

bool pqbi_is_lasting_error(const char *sqlstate)
{
    /* A missing feature, a bad value, authorization, a database, a schema, a name or a right. */
    static const char classes[][sizeof "0A"] = {"0A", "22", "28", "3D", "3F", "42"};

    for (size_t n = 0; n < sizeof classes / sizeof *classes; n++)
        if (strncmp(sqlstate, classes[n], 2) == 0)
            return true;
    return false;
}

/* In every language libpq puts it so: the severity, ":  ", the SQLSTATE, ": ". NULL for none. */
static const char *next_sqlstate(const char *text)
{
    while ((text = strstr(text, ":  ")) != NULL) {
        text += strlen(":  ");
        if (strspn(text, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") == SQLSTATE_LENGTH &&
            text[SQLSTATE_LENGTH] == ':')
            return text;
    }
    return NULL;
}

/*
 * The message has an error for each address, and for each of its tries with and without TLS. The
 * last must be a server's, and none may be one that could pass.
 */
static bool is_refusal(const char *message, size_t last_step)
{
    for (const char *code = next_sqlstate(message); code != NULL; code = next_sqlstate(code))
        if (!pqbi_is_lasting_error(code))
            return false;
    return last_step <= strlen(message) && next_sqlstate(message + last_step) != NULL;
}

pqbi_opening_state pqbi_login_poll(pqbi_login *login, PGconn *pg)
{
    const size_t before = strlen(PQerrorMessage(pg));
    const PostgresPollingStatusType status = PQconnectPoll(pg);

    if (status == PGRES_POLLING_FAILED)
        return PQconnectionNeedsPassword(pg) || is_refusal(PQerrorMessage(pg), before)
                   ? PQBI_IS_REFUSED
                   : PQBI_HAS_FAILED;
    if (status != PGRES_POLLING_OK)
        return go_on(login, status == PGRES_POLLING_READING ? POLLIN : POLLOUT);
    (void)PQsetErrorVerbosity(pg, PQERRORS_DEFAULT);
    return PQBI_IS_OPEN;
}

/* ---- A silent address ---- */

/*
 * When it must not block, libpq goes on to the next address if one refuses, but has no timeout for
 * one that is silent. So after a timeout we start again, with a list of all the other addresses.
 */
typedef struct walk {
    pqbi_buffer *lists;
    size_t kept;
    const PGconn *pg;
    char silent[PQBI_ADDRESS_SIZE]; /* "" for a Unix socket */
    char items[PQBI_HOST_LISTS][ITEM_SIZE];
    bool has_skipped;
} walk;

/* An empty item stands for libpq's default. */
static bool matches(const char *item, const char *in_use)
{
    return *item == '\0' || strcmp(item, in_use) == 0;
}

static void consider(void *data, const char *address)
{
    walk *const pass = data;
    const char *const items[] = {pass->items[PQBI_HOST], address, pass->items[PQBI_PORT]};
    /* libpq leaves out the zone of an IPv6 address. */
    const size_t length = strcspn(address, "%");
    const bool is_silent = length == strlen(pass->silent) &&
                           strncmp(address, pass->silent, length) == 0 &&
                           matches(items[PQBI_PORT], PQport(pass->pg)) &&
                           (length > 0 || matches(items[PQBI_HOST], PQhost(pass->pg)));

    for (size_t n = 0; !is_silent && n < PQBI_HOST_LISTS; n++)
        pqbi_buffer_format(&pass->lists[n], "%s%s", pass->kept > 0 ? "," : "", items[n]);
    pass->kept += !is_silent;
    pass->has_skipped |= is_silent;
}

static void note_silent(void *data, const char *address)
{
    walk *const pass = data;
    (void)snprintf(pass->silent, sizeof pass->silent, "%s", address);
}

/* A list of one item, such as one port, holds for every host. */
static void consider_all(walk *pass, const PQconninfoOption *options)
{
    const char *const address = pass->items[PQBI_HOSTADDR];
    const char *rest[PQBI_HOST_LISTS];

    for (size_t n = 0; n < PQBI_HOST_LISTS; n++)
        rest[n] = value_of(options, list_names[n]);
    for (bool has_more = true; has_more;) {
        has_more = false;
        for (size_t n = 0; n < PQBI_HOST_LISTS; n++) {
            const size_t length = strcspn(rest[n], ",");
            (void)snprintf(pass->items[n], ITEM_SIZE, "%.*s", (int)length, rest[n]);
            has_more |= rest[n][length] == ',';
            rest[n] += rest[n][length] == ',' ? length + 1 : 0;
        }
        const char *const name = *address != '\0' ? address : pass->items[PQBI_HOST];
        const bool is_socket = *name == '\0' || *name == '@' || strpbrk(name, "/\\") != NULL;
        if (is_socket || !pqbi_each_address(name, consider, pass))
            consider(pass, address);
    }
}

bool pqbi_login_skip_address(pqbi_login *login, PGconn *pg)
{
    PQconninfoOption *const options = PQconninfo(pg);
    const bool is_first = login->lists[PQBI_HOST].bytes == NULL;
    walk pass = {.lists = login->lists, .pg = pg};

    if (options == NULL)
        return false;
    pqbi_login_end(login);
    /* An address has several spellings, so both sides get the system's. */
    if (*PQhostaddr(pg) != '\0')
        (void)pqbi_each_address(PQhostaddr(pg), note_silent, &pass);
    consider_all(&pass, options);
    /* An empty value would not overrule the conninfo, but a list of two empty items does. */
    if (pass.kept == 1)
        consider_all(&pass, options);
    free_options(options);

    /* A name may have had another address the first time. After that each pass must skip one. */
    return pass.kept > 0 && (pass.has_skipped || is_first) && !login->lists[PQBI_HOST].failed &&
           !login->lists[PQBI_HOSTADDR].failed && !login->lists[PQBI_PORT].failed;
}

void pqbi_login_end(pqbi_login *login)
{
    for (size_t n = 0; n < PQBI_HOST_LISTS; n++)
        pqbi_buffer_free(&login->lists[n]);
}
