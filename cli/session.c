#include "session.h"

#include "messages.h"
#include "system.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

/* Tokens that stand in for a password run to kilobytes. */
enum { PASSWORD_SIZE = 16384 };

static _Atomic(pqb_conn *) cancellable;
static atomic_bool interrupted;

static void on_interrupt(int signal)
{
    (void)signal;
    interrupted = true;
    pqb_cancel(cancellable);
}

bool session_is_interrupted(void)
{
    return interrupted;
}

void settings_add(settings *to, const char *keyword, const char *value)
{
    if (value == NULL || to->count == MOST_SETTINGS)
        return;
    to->keywords[to->count] = keyword;
    to->values[to->count++] = value;
}

static void ask_for_password(settings *wanted, const char *user)
{
    static char password[PASSWORD_SIZE];
    char prompt[128] = "Password: ";

    if (user != NULL)
        snprintf(prompt, sizeof prompt, "Password for user %.64s: ", user);
    system_ask_secretly(prompt, password, sizeof password);
    settings_add(wanted, "password", password);
}

bool session_replace(session *s, settings *wanted, const place *at)
{
    PGconn *pg = PQconnectdbParams(wanted->keywords, wanted->values, wanted->expands_dbname);

    if (PQstatus(pg) == CONNECTION_BAD && PQconnectionNeedsPassword(pg) &&
        s->prompt != PASSWORD_NEVER) {
        ask_for_password(wanted, PQuser(pg));
        PQfinish(pg);
        pg = PQconnectdbParams(wanted->keywords, wanted->values, wanted->expands_dbname);
    }
    pqb_conn *const conn = PQstatus(pg) == CONNECTION_OK ? pqb_attach(pg) : NULL;
    if (conn == NULL) {
        say_text(at, pg == NULL || PQstatus(pg) == CONNECTION_OK ? "out of memory"
                                                                 : PQerrorMessage(pg));
        PQfinish(pg);
        return false;
    }
    session_close(s);
    s->pg = pg;
    s->conn = conn;
    cancellable = conn;
    return true;
}

bool session_open(session *s, const options *given)
{
    settings wanted = {.expands_dbname = true};

    *s = (session){.prompt = given->prompt};
    settings_add(&wanted, "host", given->host);
    settings_add(&wanted, "port", given->port);
    settings_add(&wanted, "user", given->user);
    if (given->prompt == PASSWORD_ALWAYS)
        ask_for_password(&wanted, NULL);
    settings_add(&wanted, "fallback_application_name", "pqbatch");
    /* As psql does, it takes the locale's encoding only on a terminal. */
    if (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && getenv("PGCLIENTENCODING") == NULL)
        settings_add(&wanted, "client_encoding", "auto");
    settings_add(&wanted, "dbname", given->dbname);
    if (!session_replace(s, &wanted, NULL))
        return false;
    system_on_interrupt(on_interrupt);
    return true;
}

void session_close(session *s)
{
    cancellable = NULL;
    pqb_detach(s->conn);
    PQfinish(s->pg);
}
