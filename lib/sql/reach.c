#include "sql/reach.h"

#include "sql/reader.h"

#include <string.h>

/* Keywords, types with a length, and built-in functions that know nothing of the session. */
static const char harmless_before_parenthesis[] =
    "all and any array as between by case cast conflict cube distinct else except exists filter "
    "from group grouping having ilike in intersect join lateral like limit materialized not offset "
    "on or over returning rollup row select set sets some then union using values when where zone "
    "bit char character decimal interval numeric time timestamp timestamptz varchar varying "
    "array_agg avg bool_and bool_or count dense_rank every first_value json_agg json_object_agg "
    "jsonb_agg jsonb_object_agg lag last_value lead max min rank row_number string_agg sum "
    "abs ceil coalesce floor greatest least mod nullif power random round sign sqrt trunc "
    "btrim char_length concat concat_ws decode encode format left length lower lpad ltrim md5 "
    "octet_length position regexp_replace repeat replace right rpad rtrim sha256 split_part "
    "starts_with strpos substr substring to_char trim upper "
    "age clock_timestamp date date_part date_trunc extract make_interval now timezone to_date "
    "to_timestamp gen_random_uuid nextval uuidv4 uuidv7 "
    "array_append array_cat array_length array_position array_remove array_to_string cardinality "
    "generate_series string_to_array unnest "
    "json_build_array json_build_object jsonb_array_elements jsonb_array_length jsonb_build_array "
    "jsonb_build_object jsonb_set row_to_json to_json to_jsonb "
    "plainto_tsquery to_tsquery to_tsvector ts_rank websearch_to_tsquery ";

static const char session_lock_functions[] =
    "pg_advisory_lock pg_advisory_lock_shared pg_try_advisory_lock pg_try_advisory_lock_shared ";

/* Each word of the list is in lower case, and is followed by a space. */
static bool is_one_of(const pqbi_reader *reader, const char *list)
{
    char name[PQBI_NAME_SIZE];
    if (!pqbi_token_name(reader->token, reader->rest.dialect, name))
        return false;

    const size_t length = strlen(name);
    for (; *list != '\0'; list = strchr(list, ' ') + 1)
        if (*list == *name && strncmp(list, name, length) == 0 && list[length] == ' ')
            return true;
    return false;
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
                   ? PQBI_REACH_TRANSACTION
                   : PQBI_REACH_SETTING;
    if (take_one_of(&reader, "reset discard load "))
        return PQBI_REACH_SETTING;
    if (pqbi_reader_take(&reader, "listen"))
        return PQBI_REACH_LISTENING;
    if (take_one_of(&reader, "prepare deallocate "))
        return PQBI_REACH_STATEMENTS;
    if (pqbi_reader_take(&reader, "declare") && has_words(reader, "with", "hold"))
        return PQBI_REACH_CURSOR;
    return PQBI_REACH_TRANSACTION;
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
static pqbi_reach reach_of_call(const pqbi_reader *name, pqbi_token before, pqbi_reader arguments)
{
    const pqbi_token_kind kind = name->token.kind;

    if (kind != PQBI_TOKEN_WORD && kind != PQBI_TOKEN_QUOTED_NAME)
        return PQBI_REACH_ROWS;
    if (is_one_of(name, "set_config "))
        return sets_locally(arguments) ? PQBI_REACH_TRANSACTION : PQBI_REACH_SETTING;
    if (is_one_of(name, "setseed "))
        return PQBI_REACH_SETTING;
    if (is_one_of(name, "currval lastval "))
        return PQBI_REACH_SEQUENCES;
    if (is_one_of(name, session_lock_functions))
        return PQBI_REACH_LOCK;
    /* After AS it is an alias with its columns, or a type with its length. */
    return pqbi_token_is(before, "as") || (kind == PQBI_TOKEN_WORD && !pqbi_token_is(before, ".") &&
                                           is_one_of(name, harmless_before_parenthesis))
               ? PQBI_REACH_ROWS
               : PQBI_REACH_TRANSACTION;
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

/* Passes the name after INSERT INTO, whose list of columns would look like a call. */
static void pass_table_name(pqbi_reader *reader)
{
    do
        pqbi_reader_advance(reader);
    while (pqbi_reader_take(reader, "."));
}

static pqbi_reach reach_of_token(const pqbi_reader *at, pqbi_token before, pqbi_reader after)
{
    if (at->token.kind == PQBI_TOKEN_BAD)
        return PQBI_REACH_TRANSACTION;
    if (pqbi_token_is(after.token, "("))
        return reach_of_call(at, before, after);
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
    return PQBI_REACH_ROWS;
}

pqbi_reach pqbi_read_reach(const char *sql, pqbi_sql_class what, pqbi_dialect dialect)
{
    pqbi_reader reader = pqbi_reader_start(sql, dialect);
    pqbi_token before = {PQBI_TOKEN_END, "", 0};

    if (pqbi_sql_is_control(what.kind))
        return PQBI_REACH_TRANSACTION;
    pqbi_reach reach = what.kind == PQBI_SQL_PLAIN &&
                               (what.traits | PQBI_SQL_NEVER_PREPARE) == PQBI_SQL_NEVER_PREPARE
                           ? PQBI_REACH_ROWS
                           : reach_of_verb(reader);

    while (reader.token.kind != PQBI_TOKEN_END && !pqbi_reaches_session(reach)) {
        const pqbi_reader at = reader;
        pqbi_reader_advance(&reader);
        if (pqbi_token_is(at.token, "into") &&
            (pqbi_token_is(before, "insert") || pqbi_token_is(before, "merge"))) {
            pass_table_name(&reader);
        } else {
            const pqbi_reach found = reach_of_token(&at, before, reader);
            reach = found > reach ? found : reach;
        }
        before = at.token;
    }
    return reach;
}
