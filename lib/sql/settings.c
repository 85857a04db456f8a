/* Reads which settings a SET, RESET or set_config changes, and for how long. */
#include "sql/effects.h"

#include <string.h>

/* Settings that decide what a name or a literal stands for, or which rules and triggers apply. */
static const char settings_read_by_parser[] =
    "array_nulls backslash_quote client_encoding datestyle intervalstyle lc_monetary role "
    "row_security search_path session_authorization session_replication_role "
    "standard_conforming_strings timezone timezone_abbreviations transform_null_equals xmloption "
    /* The first words of the special forms, such as SET TIME ZONE and RESET ALL. */
    "all authorization names schema time xml";

static const char settings_of_transaction[] =
    "transaction transaction_deferrable transaction_isolation transaction_read_only";

static unsigned traits_of_setting(const char *name, size_t length, unsigned if_of_transaction)
{
    if (pqbi_is_listed(name, length, settings_of_transaction))
        return if_of_transaction;
    if (pqbi_is_listed(name, length, "statement_timeout"))
        return PQBI_SQL_SETS_TIMEOUT;
    return pqbi_is_listed(name, length, settings_read_by_parser) ? PQBI_SQL_CHANGES_MEANING : 0;
}

/* Takes a prefix such as LOCAL, unless it is the first part of a name such as local.x. */
static bool take_scope(pqbi_reader *reader, const char *scope)
{
    pqbi_reader ahead = *reader;

    if (!pqbi_reader_take(&ahead, scope) || pqbi_token_is(ahead.token, "."))
        return false;
    *reader = ahead;
    return true;
}

pqbi_sql_class pqbi_classify_setting(pqbi_token verb, pqbi_reader reader)
{
    enum { OF_TRANSACTION = PQBI_SQL_NEEDS_BLOCK | PQBI_SQL_NEEDS_TOP_LEVEL };
    pqbi_sql_class what = {PQBI_SQL_UTILITY, .reach = PQBI_REACH_SETTING};
    pqbi_reader ahead = reader;
    char name[PQBI_NAME_SIZE];

    if (pqbi_token_is(verb, "set") && take_scope(&ahead, "local transaction constraints"))
        what.reach = PQBI_REACH_NOTHING;
    if (take_scope(&reader, "local"))
        what.traits = PQBI_SQL_NEEDS_BLOCK;
    while (take_scope(&reader, "session"))
        continue;
    if (!pqbi_token_name(pqbi_reader_advance(&reader), name))
        what.traits = OF_TRANSACTION | PQBI_SQL_CHANGES_MEANING;
    else if (!pqbi_token_is(reader.token, "."))
        what.traits |= pqbi_is_listed(name, strlen(name), "constraints")
                           ? PQBI_SQL_NEEDS_BLOCK
                           : traits_of_setting(name, strlen(name), OF_TRANSACTION);
    if (what.traits & PQBI_SQL_CHANGES_MEANING)
        what.traits |= PQBI_SQL_KEEPS_DEFINITIONS;
    return what;
}

/* Only a simple literal proves which setting is meant. */
unsigned pqbi_set_config_traits(pqbi_reader reader)
{
    const bool is_call = pqbi_reader_take(&reader, "(");
    const pqbi_token name = pqbi_reader_advance(&reader);

    return is_call && name.kind == PQBI_TOKEN_STRING && name.text[0] == '\'' &&
                   pqbi_token_is(reader.token, ",") &&
                   strcspn(name.text + 1, "'\\") == name.length - 2
               ? traits_of_setting(name.text + 1, name.length - 2, PQBI_SQL_MAY_SET_READ_ONLY)
               : PQBI_SQL_CHANGES_MEANING | PQBI_SQL_MAY_SET_READ_ONLY;
}

/* Only a last argument of TRUE proves it. */
bool pqbi_sets_config_locally(pqbi_reader reader)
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

/* ---- Settings that end with the transaction ---- */

/* The reader stands after SET LOCAL. */
static bool read_set(pqbi_reader *reader, pqbi_local_setting *setting)
{
    pqbi_token *const name = &setting->name;

    *name = pqbi_reader_advance(reader);
    while (pqbi_reader_take(reader, ".")) {
        const pqbi_token part = pqbi_reader_advance(reader);
        if (part.kind != PQBI_TOKEN_WORD || part.text != name->text + name->length + 1)
            return false;
        name->length += 1 + part.length;
    }
    if (!pqbi_reader_take(reader, "to =") && !pqbi_token_is(*name, "role"))
        return false;
    setting->value = pqbi_reader_advance(reader);
    return name->kind == PQBI_TOKEN_WORD && setting->value.kind != PQBI_TOKEN_END &&
           setting->value.kind < PQBI_TOKEN_PARAMETER && !pqbi_token_is(setting->value, "default");
}

static bool read_argument(pqbi_reader *reader, pqbi_token *argument)
{
    *argument = pqbi_reader_advance(reader);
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
           (!pqbi_reader_take(reader, "as") || pqbi_reader_advance(reader).kind != PQBI_TOKEN_END);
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
    return pqbi_reader_ends(&reader) ? count : 0;
}
