#include "sql/effects.h"

#include "sql/chars.h"
#include "sql/classify.h"
#include "sql/words.h"

#include <string.h>

enum { SETS_ANYTHING = PQBI_SQL_CHANGES_MEANING | PQBI_SQL_MAY_SET_READ_ONLY };

/* Settings that decide what a name or a literal stands for, or which rules and triggers apply. */
static const char settings_read_by_parser[] =
    "array_nulls backslash_quote client_encoding datestyle intervalstyle lc_monetary role "
    "row_security search_path session_authorization session_replication_role "
    "standard_conforming_strings timezone timezone_abbreviations transform_null_equals xmloption "
    /* The first words of the special forms, such as SET TIME ZONE and RESET ALL. */
    "all authorization names schema time xml ";

static const char settings_of_transaction[] =
    "transaction transaction_deferrable transaction_isolation transaction_read_only ";

static const char session_lock_functions[] =
    "pg_advisory_lock pg_advisory_lock_shared pg_advisory_unlock pg_advisory_unlock_all "
    "pg_advisory_unlock_shared pg_try_advisory_lock pg_try_advisory_lock_shared ";

static const char moving_times[] = "now today tomorrow yesterday ";

/* Reads a prefix such as LOCAL, unless it is the first part of a name such as local.x. */
static bool take_scope(pqbi_reader *reader, const char *scope)
{
    pqbi_reader ahead = *reader;

    if (!pqbi_reader_take(&ahead, scope) || pqbi_token_is(ahead.token, "."))
        return false;
    *reader = ahead;
    return true;
}

unsigned pqbi_setting_traits(pqbi_reader reader)
{
    unsigned traits = take_scope(&reader, "local") ? PQBI_SQL_NEEDS_BLOCK : 0;
    char name[PQBI_NAME_SIZE];

    while (take_scope(&reader, "session"))
        continue;
    if (!pqbi_token_name(reader.token, reader.rest.dialect, name))
        return PQBI_SQL_NEEDS_BLOCK | PQBI_SQL_CHANGES_MEANING | PQBI_SQL_NEEDS_TOP_LEVEL;
    pqbi_reader_advance(&reader);
    if (pqbi_token_is(reader.token, "."))
        return traits;
    if (pqbi_is_listed(name, strlen(name), "constraints "))
        traits |= PQBI_SQL_NEEDS_BLOCK;
    if (pqbi_is_listed(name, strlen(name), settings_of_transaction))
        traits |= PQBI_SQL_NEEDS_BLOCK | PQBI_SQL_NEEDS_TOP_LEVEL;
    if (pqbi_is_listed(name, strlen(name), settings_read_by_parser))
        traits |= PQBI_SQL_CHANGES_MEANING;
    if (pqbi_is_listed(name, strlen(name), "statement_timeout "))
        traits |= PQBI_SQL_SETS_TIMEOUT;
    return traits;
}

/* The reader stands at set_config. Only a simple literal proves which setting is meant. */
static unsigned set_config_traits(pqbi_reader reader)
{
    pqbi_reader_advance(&reader);
    if (!pqbi_reader_take(&reader, "(") || reader.token.kind != PQBI_TOKEN_STRING ||
        reader.token.text[0] != '\'')
        return SETS_ANYTHING;

    const char *const name = reader.token.text + 1;
    const size_t length = reader.token.length - 2;
    pqbi_reader_advance(&reader);
    if (!pqbi_token_is(reader.token, ",") || strcspn(name, "'\\") != length)
        return SETS_ANYTHING;
    if (pqbi_is_listed(name, length, settings_of_transaction))
        return PQBI_SQL_MAY_SET_READ_ONLY;
    if (pqbi_is_listed(name, length, "statement_timeout "))
        return PQBI_SQL_SETS_TIMEOUT;
    return pqbi_is_listed(name, length, settings_read_by_parser) ? PQBI_SQL_CHANGES_MEANING : 0;
}

/* True if the text has a word such as "now", as '[now,)' and 'today 10:00' do. */
static bool has_moving_time(const char *at, const char *end)
{
    while (at < end) {
        const char *const word = at;
        while (at < end && pqbi_is_letter(*at))
            at++;
        if (at == word)
            at++;
        else if (pqbi_is_listed(word, (size_t)(at - word), moving_times))
            return true;
    }
    return false;
}

/* A continuation or an escape could spell any word, so most of them count. */
static bool may_hold_moving_time(pqbi_token string, pqbi_dialect dialect)
{
    const char *const end = string.text + string.length - 1;
    const char prefix = pqbi_fold(string.text[0]);

    if (prefix == '$')
        return has_moving_time(string.text, end);
    if (prefix == 'b' || prefix == 'x')
        return false;
    if (prefix == 'u')
        return true;

    const bool escapes = prefix == 'e' || !dialect.standard_strings;
    const char *piece = strchr(string.text, '\'') + 1;
    for (const char *at = piece; at < end; at = pqbi_next_char(at, dialect.encoding)) {
        if (*at == '\'' && *++at != '\'')
            return true;
        if (*at == '\\' && escapes) {
            if (has_moving_time(piece, at) || !strchr("bfnrt\\'", *++at))
                return true;
            piece = at + 1;
        }
    }
    return has_moving_time(piece, end);
}

/* What the walk over a query remembers. */
typedef struct walk {
    pqbi_token previous;
    bool previous_is_qualified;
    ptrdiff_t depth;
    bool in_main_select;
    bool updates;
    /*
     * Without its values, as in a generic plan, the server cannot match this with an index, nor
     * simplify that one's condition to one that it supports.
     */
    bool in_conflict_target;
    bool in_full_join;
} walk;

static unsigned name_traits(const pqbi_reader *reader, const walk *state)
{
    pqbi_token name = reader->token;

    if (name.kind == PQBI_TOKEN_QUOTED_NAME)
        name = (pqbi_token){PQBI_TOKEN_WORD, name.text + 1, name.length - 2};
    if (name.length < sizeof "set_config" - 1)
        return 0;
    if (pqbi_token_is(name, "set_config"))
        return set_config_traits(*reader);
    if (name.text[2] != '_')
        return 0;
    /* It fails in a subtransaction, so nothing may call for a savepoint around it. */
    if (pqbi_token_is(name, "pg_export_snapshot"))
        return PQBI_SQL_NEVER_PREPARE | PQBI_SQL_UNREPEATABLE | PQBI_SQL_NEEDS_TOP_LEVEL;
    if (state->updates && pqbi_token_is(name, "pg_settings"))
        return SETS_ANYTHING;
    return pqbi_is_listed(name.text, name.length, session_lock_functions) ? PQBI_SQL_UNREPEATABLE
                                                                          : 0;
}

/* INSERT and MERGE are not reserved: in a select list they are names. */
static bool into_makes_table(const walk *state)
{
    return state->in_main_select ||
           !(pqbi_token_is(state->previous, "insert") || pqbi_token_is(state->previous, "merge"));
}

static unsigned word_traits(const pqbi_reader *reader, walk *state)
{
    const pqbi_token word = reader->token;

    state->in_conflict_target =
        state->in_conflict_target
            ? !pqbi_token_is(word, "do")
            : pqbi_token_is(word, "conflict") && pqbi_token_is(state->previous, "on");
    state->in_full_join =
        state->in_full_join ? !pqbi_token_is(word, "where") : pqbi_token_is(word, "full");
    if (pqbi_token_is(word, "into"))
        return into_makes_table(state) ? PQBI_SQL_CHANGES_MEANING : 0;
    if (word.length != sizeof "select" - 1)
        return name_traits(reader, state);
    state->in_main_select |= state->depth == 0 && pqbi_token_is(word, "select");
    state->updates |= pqbi_token_is(word, "update");
    /* As in EXPLAIN ANALYZE CREATE TABLE. */
    return pqbi_token_is(word, "create") ? PQBI_SQL_CHANGES_MEANING : 0;
}

static bool is_writing_word(pqbi_token word)
{
    return pqbi_token_is(word, "insert") || pqbi_token_is(word, "into") ||
           pqbi_token_is(word, "update") || pqbi_token_is(word, "delete") ||
           pqbi_token_is(word, "merge") || pqbi_token_is(word, "share");
}

static bool may_write(pqbi_token token, const walk *state)
{
    const pqbi_token name = state->previous;

    if (token.kind == PQBI_TOKEN_WORD)
        return is_writing_word(token);
    if (token.text[0] != '(')
        return false;
    if (name.kind != PQBI_TOKEN_WORD)
        return name.kind == PQBI_TOKEN_QUOTED_NAME || name.kind == PQBI_TOKEN_BAD;
    return state->previous_is_qualified || pqbi_word_kind_of(name) > PQBI_WORD_READS;
}

pqbi_query_effects pqbi_read_query_effects(pqbi_reader reader)
{
    walk state = {.previous = {PQBI_TOKEN_END, "", 0}};
    unsigned traits = 0;
    bool only_reads = true;

    for (; reader.token.kind != PQBI_TOKEN_END; pqbi_reader_advance(&reader)) {
        const pqbi_token token = reader.token;

        if (token.kind == PQBI_TOKEN_WORD)
            traits |= word_traits(&reader, &state);
        else if (token.kind == PQBI_TOKEN_PUNCTUATION)
            state.depth += (token.text[0] == '(') - (token.text[0] == ')');
        else if (token.kind == PQBI_TOKEN_QUOTED_NAME)
            traits |= name_traits(&reader, &state);
        else if (token.kind == PQBI_TOKEN_PARAMETER
                     ? state.in_conflict_target || state.in_full_join
                     : token.kind == PQBI_TOKEN_STRING &&
                           may_hold_moving_time(token, reader.rest.dialect))
            traits |= PQBI_SQL_NEVER_PREPARE;
        only_reads = only_reads && !may_write(token, &state);
        state.previous_is_qualified = state.previous.length == 1 && state.previous.text[0] == '.';
        state.previous = token;
    }
    return (pqbi_query_effects){traits, only_reads};
}
