#include "sql/reach.h"

#include "sql/chars.h"
#include "sql/reader.h"

#include <string.h>

static const char session_lock_functions[] =
    "pg_advisory_lock pg_advisory_lock_shared pg_try_advisory_lock pg_try_advisory_lock_shared ";

static bool is_one_of(const pqbi_reader *reader, const char *list)
{
    char name[PQBI_NAME_SIZE];
    return pqbi_token_name(reader->token, reader->rest.dialect, name) &&
           pqbi_is_listed(name, strlen(name), list);
}

static bool take_one_of(pqbi_reader *reader, const char *list)
{
    const bool found = reader->token.kind == PQBI_TOKEN_WORD && is_one_of(reader, list);
    if (found)
        pqbi_reader_advance(reader);
    return found;
}

/* Whether these words stand side by side anywhere from here on. */
static bool has_words(pqbi_reader reader, const char *first, const char *second)
{
    while (reader.token.kind != PQBI_TOKEN_END) {
        if (!pqbi_reader_take(&reader, first))
            pqbi_reader_advance(&reader);
        else if (pqbi_token_is(reader.token, second))
            return true;
    }
    return false;
}

static pqbi_reach reach_of_verb(pqbi_reader reader)
{
    if (pqbi_reader_take(&reader, "set"))
        return take_one_of(&reader, "local transaction constraints ") &&
                       !pqbi_token_is(reader.token, ".")
                   ? PQBI_REACH_NOTHING
                   : PQBI_REACH_SETTING;
    if (take_one_of(&reader, "reset discard load "))
        return PQBI_REACH_SETTING;
    if (pqbi_reader_take(&reader, "listen"))
        return PQBI_REACH_LISTENING;
    if (take_one_of(&reader, "prepare deallocate "))
        return PQBI_REACH_STATEMENTS;
    if (pqbi_reader_take(&reader, "declare") && has_words(reader, "with", "hold"))
        return PQBI_REACH_CURSOR;
    return PQBI_REACH_NOTHING;
}

/* The reader stands at set_config's parenthesis. Only a last argument of TRUE proves it. */
static bool sets_locally(pqbi_reader reader)
{
    ptrdiff_t depth = 0;

    do {
        if (depth == 1 && pqbi_reader_take(&reader, ",")) {
            if (pqbi_reader_take(&reader, "is_local"))
                pqbi_reader_advance(&reader);
            if (pqbi_reader_take(&reader, "true") && pqbi_token_is(reader.token, ")"))
                return true;
            continue;
        }
        depth += pqbi_token_is(reader.token, "(") - pqbi_token_is(reader.token, ")");
        pqbi_reader_advance(&reader);
    } while (depth > 0 && reader.token.kind != PQBI_TOKEN_END);
    return false;
}

/* For a token with a parenthesis after it, at which arguments stands. */
static pqbi_reach reach_of_call(const pqbi_reader *name, pqbi_reader arguments)
{
    const pqbi_token_kind kind = name->token.kind;

    if (kind != PQBI_TOKEN_WORD && kind != PQBI_TOKEN_QUOTED_NAME)
        return PQBI_REACH_NOTHING;
    if (is_one_of(name, "set_config "))
        return sets_locally(arguments) ? PQBI_REACH_NOTHING : PQBI_REACH_SETTING;
    if (is_one_of(name, "setseed "))
        return PQBI_REACH_SETTING;
    return is_one_of(name, session_lock_functions) ? PQBI_REACH_LOCK : PQBI_REACH_NOTHING;
}

/* The reader stands after CREATE, or after the INTO of a SELECT. */
static bool makes_temporary(pqbi_reader reader)
{
    while (take_one_of(&reader, "or replace global local "))
        continue;
    if (take_one_of(&reader, "temp temporary "))
        return !has_words(reader, "commit", "drop");
    while (take_one_of(&reader,
                       "unlogged foreign recursive table view sequence function procedure type "
                       "domain aggregate operator if not exists "))
        continue;
    return is_one_of(&reader, "pg_temp ") && !has_words(reader, "commit", "drop");
}

static pqbi_reach reach_of_token(const pqbi_reader *at, pqbi_reader after)
{
    if (pqbi_token_is(after.token, "("))
        return reach_of_call(at, after);
    if ((pqbi_token_is(at->token, "create") || pqbi_token_is(at->token, "into")) &&
        makes_temporary(after))
        return PQBI_REACH_TEMPORARY;
    if (pqbi_token_is(at->token, "update")) {
        (void)pqbi_reader_take(&after, "only");
        if (pqbi_reader_take(&after, "pg_catalog"))
            pqbi_reader_advance(&after);
        if (is_one_of(&after, "pg_settings "))
            return PQBI_REACH_SETTING;
    }
    return PQBI_REACH_NOTHING;
}

pqbi_reach pqbi_read_reach(const char *sql, pqbi_sql_class what, pqbi_dialect dialect)
{
    pqbi_reader reader = pqbi_reader_start(sql, dialect);
    pqbi_token before = {PQBI_TOKEN_END, "", 0};

    if (pqbi_sql_is_control(what.kind))
        return PQBI_REACH_NOTHING;
    pqbi_reach reach = what.kind == PQBI_SQL_PLAIN ? PQBI_REACH_NOTHING : reach_of_verb(reader);

    while (reader.token.kind != PQBI_TOKEN_END && reach == PQBI_REACH_NOTHING) {
        const pqbi_reader at = reader;
        pqbi_reader_advance(&reader);
        /* What follows this INTO is a table that is there, with a list that would look like a call.
         */
        if (pqbi_token_is(at.token, "into") &&
            (pqbi_token_is(before, "insert") || pqbi_token_is(before, "merge")))
            pqbi_reader_advance(&reader);
        else
            reach = reach_of_token(&at, reader);
        before = at.token;
    }
    return reach;
}

/* ---- Settings that end with the transaction ---- */

static pqbi_token take_token(pqbi_reader *reader)
{
    const pqbi_token token = reader->token;

    pqbi_reader_advance(reader);
    return token;
}

/* The reader stands after SET LOCAL. */
static bool read_set(pqbi_reader *reader, pqbi_local_setting *setting)
{
    pqbi_token *const name = &setting->name;

    *name = take_token(reader);
    while (pqbi_reader_take(reader, ".")) {
        const pqbi_token part = take_token(reader);
        if (part.kind != PQBI_TOKEN_WORD || part.text != name->text + name->length + 1)
            return false;
        name->length += 1 + part.length;
    }
    if (!pqbi_reader_take_either(reader, "to", "=") && !pqbi_token_is(*name, "role"))
        return false;
    setting->value = take_token(reader);
    return name->kind == PQBI_TOKEN_WORD && setting->value.kind != PQBI_TOKEN_END &&
           setting->value.kind < PQBI_TOKEN_PARAMETER && !pqbi_token_is(setting->value, "default");
}

static bool read_argument(pqbi_reader *reader, pqbi_token *argument)
{
    *argument = take_token(reader);
    return (argument->kind == PQBI_TOKEN_STRING || argument->kind == PQBI_TOKEN_PARAMETER) &&
           (!pqbi_reader_take(reader, "::") || pqbi_reader_take(reader, "text")) &&
           pqbi_reader_take(reader, ",");
}

static bool read_set_config(pqbi_reader *reader, pqbi_local_setting *setting)
{
    return (!pqbi_reader_take(reader, "pg_catalog") || pqbi_reader_take(reader, ".")) &&
           pqbi_reader_take(reader, "set_config") && pqbi_reader_take(reader, "(") &&
           read_argument(reader, &setting->name) && read_argument(reader, &setting->value) &&
           pqbi_reader_take(reader, "true") && pqbi_reader_take(reader, ")") &&
           (!pqbi_reader_take(reader, "as") || take_token(reader).kind != PQBI_TOKEN_END);
}

size_t pqbi_read_local_settings(const char *sql, pqbi_sql_class what, pqbi_dialect dialect,
                                pqbi_local_setting settings[PQBI_MOST_LOCAL_SETTINGS])
{
    /* Most statements only query, or only write. */
    if (what.access == PQBI_SQL_QUERIES || what.access == PQBI_SQL_WRITES)
        return 0;

    pqbi_reader reader = pqbi_reader_start(sql, dialect);
    size_t count = 0;
    if (pqbi_reader_take(&reader, "set")) {
        count = pqbi_reader_take(&reader, "local") && read_set(&reader, settings);
    } else if (pqbi_reader_take(&reader, "select")) {
        do {
            if (count == PQBI_MOST_LOCAL_SETTINGS || !read_set_config(&reader, &settings[count++]))
                return 0;
        } while (pqbi_reader_take(&reader, ","));
    }
    pqbi_reader_skip_semicolons(&reader);
    return reader.token.kind == PQBI_TOKEN_END ? count : 0;
}
