#include "calls/pool/login.h"

#include "base/codec/number.h"

#include <limits.h>
#include <string.h>

enum { DEFAULT_TIMEOUT_MS = 10000, MS_PER_SECOND = 1000, SQLSTATE_LENGTH = 5 };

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

/* A later keyword overrules the conninfo, unless its value is NULL or empty. */
typedef struct parameters {
    const char *keywords[MOST_PARAMETERS + 1];
    const char *values[MOST_PARAMETERS + 1];
    size_t count;
} parameters;

static void add(parameters *list, const char *keyword, const char *value)
{
    list->keywords[list->count] = keyword;
    list->values[list->count++] = value;
}

static parameters parameters_of(const char *conninfo, const char *password)
{
    parameters list = {0};

    /* Blanks alone would be taken for a database's name. */
    add(&list, "dbname", conninfo + strspn(conninfo, " \t\n\v\f\r"));
    add(&list, "password", password);
    return list;
}

/*
 * Only libpq can say what the environment and a service file add to a conninfo, and only by
 * starting to connect. With port 0 it reads and checks them all, and stops before it looks up a
 * name or opens a socket. With a password it leaves the password file alone.
 */
static parameters dry_run(const char *conninfo)
{
    parameters list = parameters_of(conninfo, "-");

    add(&list, "port", "0");
    return list;
}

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

PGconn *pqbi_login_start(pqbi_login *login, const char *conninfo, const char *password)
{
    const parameters dry = dry_run(conninfo);
    PGconn *const reader = PQconnectStartParams(dry.keywords, dry.values, 1);
    PQconninfoOption *const options = PQconninfo(reader);
    parameters list = parameters_of(conninfo, password);

    PQfinish(reader);
    login->is_refused = false;
    if (options == NULL)
        return NULL;
    for (size_t n = 0; n < DEFAULTS; n++)
        if (*value_of(options, defaults[n].keyword) == '\0')
            add(&list, defaults[n].keyword, defaults[n].value);
    for (size_t n = 0; n < PQBI_HOST_LISTS; n++)
        add(&list, list_names[n], login->hosts.lists[n].bytes);
    login->has_own_user_timeout = *value_of(options, "tcp_user_timeout") == '\0';
    login->timeout_ms = timeout_ms_of(options);
    const char *const target = value_of(options, "target_session_attrs");
    login->wants_standby = strstr(target, "standby") != NULL || strcmp(target, "read-only") == 0;
    free_options(options);

    PGconn *const pg = PQconnectStartParams(list.keywords, list.values, 1);
    if (PQstatus(pg) == CONNECTION_BAD)
        login->is_refused = PQpingParams(dry.keywords, dry.values, 1) == PQPING_NO_ATTEMPT;
    /* A login's error has no PGresult, so this is the only way to its SQLSTATE. */
    (void)PQsetErrorVerbosity(pg, PQERRORS_VERBOSE);
    return pg;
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

PostgresPollingStatusType pqbi_login_poll(pqbi_login *login, PGconn *pg)
{
    const size_t before = strlen(PQerrorMessage(pg));
    const PostgresPollingStatusType status = PQconnectPoll(pg);

    if (status == PGRES_POLLING_OK)
        (void)PQsetErrorVerbosity(pg, PQERRORS_DEFAULT);
    else if (status == PGRES_POLLING_FAILED)
        login->is_refused = PQconnectionNeedsPassword(pg) || is_refusal(PQerrorMessage(pg), before);
    return status;
}

bool pqbi_login_skip_address(pqbi_login *login, PGconn *pg)
{
    PQconninfoOption *const options = PQconninfo(pg);
    const char *lists[PQBI_HOST_LISTS];

    for (size_t n = 0; n < PQBI_HOST_LISTS; n++)
        lists[n] = value_of(options, list_names[n]);
    const bool goes_on = options != NULL && pqbi_hosts_skip(&login->hosts, lists, pg);
    free_options(options);
    return goes_on;
}
