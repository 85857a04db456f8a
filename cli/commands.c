#include "commands.h"

#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\f\v"
#define REUSE "-reuse-previous="

/* The name, REUSE, and a database, user, host and port. */
enum { MOST_WORDS = 6 };

typedef struct words {
    const char *items[MOST_WORDS];
    size_t count;
} words;

static status refuse(const item *command, const char *why)
{
    say(&command->at, "%s %s", command->text, why);
    return STATUS_SCRIPT;
}

/*
 * Unquotes the word at *text in place. False where psql would do more than that: run a shell
 * command, put in a variable, read an escape, or begin another command.
 */
static bool read_word(char **text)
{
    char *to = *text;
    char *at = *text;
    char quote = '\0';
    const char *kept = to; /* semicolons from here on are not quoted, and psql drops the last */

    for (; *at != '\0' && (quote != '\0' || strchr(BLANKS, *at) == NULL); at++) {
        if (quote != '"' &&
            (*at == '\\' || (quote == '\0' && (*at == '`' || (*at == ':' && at == *text)))))
            return false;
        if (quote == '\0' && (*at == '"' || *at == '\'')) {
            quote = *at;
        } else if (*at == quote && at[1] != quote) {
            quote = '\0';
            kept = to;
        } else {
            at += *at == quote;
            *to++ = *at;
        }
    }
    *text = at + (*at != '\0');
    while (to > kept && to[-1] == ';')
        to--;
    *to = '\0';
    return quote == '\0';
}

static bool read_words(char *text, words *found)
{
    for (text += strspn(text, BLANKS); *text != '\0'; text += strspn(text, BLANKS)) {
        const char *const word = text;
        if (found->count == MOST_WORDS || !read_word(&text))
            return false;
        if (*word != '\0')
            found->items[found->count++] = word;
    }
    return true;
}

/* ---- \connect ---- */

static const char *value_of(const settings *list, const char *keyword)
{
    for (size_t n = 0; n < list->count; n++)
        if (strcmp(list->keywords[n], keyword) == 0)
            return list->values[n];
    return NULL;
}

static bool changes(const settings *given, const char *keyword, const char *present)
{
    const char *const value = value_of(given, keyword);

    return value != NULL && (present == NULL || strcmp(value, present) != 0);
}

/* A password is for one user on one server, and an address for one host. */
static void inherit(settings *to, const PQconninfoOption *old, const settings *given, PGconn *pg)
{
    const bool new_host = changes(given, "host", PQhost(pg));
    const bool new_login = new_host || changes(given, "hostaddr", PQhostaddr(pg)) ||
                           changes(given, "port", PQport(pg)) || changes(given, "user", PQuser(pg));

    for (; old->keyword != NULL; old++)
        if (!(new_host && strcmp(old->keyword, "hostaddr") == 0) &&
            !(new_login && strcmp(old->keyword, "password") == 0))
            settings_add(to, old->keyword, old->val);
}

static bool connect_with(session *s, const settings *given, bool reuses, const place *at)
{
    PQconninfoOption *const old = PQconninfo(s->pg);
    settings wanted = {0};

    if (old == NULL)
        return say_no_memory() == STATUS_OK;
    settings_add(&wanted, "fallback_application_name", "pqbatch");
    if (reuses)
        inherit(&wanted, old, given, s->pg);
    for (size_t n = 0; n < given->count; n++)
        settings_add(&wanted, given->keywords[n], given->values[n]);

    const bool connected = session_replace(s, &wanted, at);
    PQconninfoFree(old);
    return connected;
}

static bool connect_by_string(session *s, const char *string, bool reuses, const place *at)
{
    char *error = NULL;
    PQconninfoOption *const parsed = PQconninfoParse(string, &error);
    settings given = {0};

    if (parsed == NULL) {
        say_text(at, error != NULL ? error : "out of memory");
        PQfreemem(error);
        return false;
    }
    for (const PQconninfoOption *option = parsed; option->keyword != NULL; option++)
        settings_add(&given, option->keyword, option->val);

    const bool connected = connect_with(s, &given, reuses, at);
    PQconninfoFree(parsed);
    return connected;
}

static bool is_connection_string(const char *word)
{
    return strchr(word, '=') != NULL ||
           strncmp(word, "postgresql://", strlen("postgresql://")) == 0 ||
           strncmp(word, "postgres://", strlen("postgres://")) == 0;
}

static status run_connect(session *s, const item *command, const words *given)
{
    static const char *const keywords[] = {"dbname", "user", "host", "port"};
    const bool has_reuse = given->count > 0 && strncmp(given->items[0], REUSE, strlen(REUSE)) == 0;
    const char *const reuse = has_reuse ? given->items[0] + strlen(REUSE) : NULL;
    const char *const *const names = given->items + has_reuse;
    const size_t count = given->count - has_reuse;
    const bool is_string = count > 0 && is_connection_string(names[0]);
    const bool reuses = has_reuse ? strcmp(reuse, "on") == 0 : !is_string;

    if ((has_reuse && !reuses && strcmp(reuse, "off") != 0) || count > (is_string ? 1U : 4U))
        return refuse(command, "has arguments that are not supported; use psql");
    if (PQtransactionStatus(s->pg) != PQTRANS_IDLE)
        return refuse(command, "would lose the transaction that is open");
    if (is_string)
        return connect_by_string(s, names[0], reuses, &command->at) ? STATUS_OK : STATUS_CONNECTION;

    settings wanted = {0};
    for (size_t n = 0; n < count; n++)
        settings_add(&wanted, keywords[n], strcmp(names[n], "-") != 0 ? names[n] : NULL);
    return connect_with(s, &wanted, reuses, &command->at) ? STATUS_OK : STATUS_CONNECTION;
}

/* ---- The others ---- */

static status run_encoding(const session *s, const item *command, const char *name)
{
    if (PQsetClientEncoding(s->pg, name) == 0)
        return STATUS_OK;
    say_text(&command->at, PQerrorMessage(s->pg));
    return PQstatus(s->pg) == CONNECTION_OK ? STATUS_SCRIPT : STATUS_CONNECTION;
}

static status run_restrict(commands *state, const char *key)
{
    state->key = strdup(key);
    return state->key != NULL ? STATUS_OK : say_no_memory();
}

static status run_unrestrict(commands *state, const item *command, const char *key)
{
    if (state->key == NULL || strcmp(state->key, key) != 0)
        return refuse(command, "does not have the key of a \\restrict before it");
    free(state->key);
    state->key = NULL;
    return STATUS_OK;
}

status commands_run(commands *state, session *s, const item *command)
{
    const char *const name = command->text + 1;
    char *rest = command->text + strcspn(command->text, BLANKS);
    words given = {0};

    if (*rest != '\0')
        *rest++ = '\0';
    const bool is_plain = read_words(rest, &given);
    const char *const argument = is_plain && given.count == 1 ? given.items[0] : NULL;

    if (strcmp(name, "unrestrict") == 0 && argument != NULL)
        return run_unrestrict(state, command, argument);
    if (state->key != NULL)
        return refuse(command, "is not allowed between \\restrict and \\unrestrict");
    if (strcmp(name, "restrict") == 0 && argument != NULL)
        return run_restrict(state, argument);
    if (strcmp(name, "encoding") == 0 && argument != NULL)
        return run_encoding(s, command, argument);
    if (strcmp(name, "connect") == 0 || strcmp(name, "c") == 0)
        return is_plain ? run_connect(s, command, &given)
                        : refuse(command, "has arguments that are not supported; use psql");
    return refuse(command, "is not supported; use psql for this file");
}
