#include "sql/effects.h"

enum {
    BLOCK = PQBI_SQL_NEEDS_BLOCK,
    ONCE = PQBI_SQL_UNREPEATABLE,
    DEFINES = BLOCK | PQBI_SQL_CHANGES_MEANING,
    COMMITS = BLOCK | PQBI_SQL_MAY_COMMIT,
    RUNS_CODE = COMMITS | PQBI_SQL_MAY_SET_READ_ONLY,
    DROPS_STATEMENTS = PQBI_SQL_CHANGES_MEANING | PQBI_SQL_DEALLOCATES | ONCE,
    WRITES = PQBI_SQL_WRITES,
    EITHER = PQBI_SQL_QUERIES | WRITES
};

/* Which traits a statement takes from the rest of its text. */
typedef enum {
    REST_ADDS_NOTHING,
    REST_IS_QUERY, /* or has arguments that are evaluated */
    REST_IS_SETTING,
    REST_DEFINES
} rest_kind;

/* Other statements, by their first word and perhaps their second. The first match counts. */
static const struct utility {
    const char *first;
    const char *second;
    rest_kind rest;
    unsigned traits;
    unsigned access;
    pqbi_reach reach;
} utilities[] = {
    {"set reset", .rest = REST_IS_SETTING},
    {"copy", .rest = REST_IS_QUERY, .access = WRITES},
    {"show", .access = PQBI_SQL_SHOWS},
    {"listen", .access = WRITES, .reach = PQBI_REACH_LISTENING},
    {"unlisten notify truncate checkpoint", .access = WRITES},
    {"execute explain", .rest = REST_IS_QUERY, .access = EITHER},
    {"declare", .rest = REST_IS_QUERY, .traits = BLOCK, .access = WRITES},
    {"fetch move close", .traits = ONCE, .access = WRITES},
    {"prepare", .traits = ONCE, .access = EITHER, .reach = PQBI_REACH_STATEMENTS},
    {"deallocate", .traits = DROPS_STATEMENTS, .access = WRITES, .reach = PQBI_REACH_STATEMENTS},
    {"discard", "sequences", .traits = BLOCK | ONCE, .access = WRITES, .reach = PQBI_REACH_SETTING},
    {"discard", "all", .traits = COMMITS | DROPS_STATEMENTS, .access = WRITES,
     .reach = PQBI_REACH_SETTING},
    {"discard", .traits = DEFINES | ONCE | PQBI_SQL_KEEPS_DEFINITIONS, .access = WRITES,
     .reach = PQBI_REACH_SETTING},
    {"call", .rest = REST_IS_QUERY, .traits = RUNS_CODE, .access = WRITES},
    {"do", .traits = RUNS_CODE | DEFINES, .access = WRITES},
    {"vacuum analyze analyse cluster reindex", .traits = COMMITS, .access = WRITES},
    {"commit rollback", "prepared", .traits = COMMITS, .access = WRITES},
    {"create alter drop", "database tablespace subscription system", .traits = DEFINES | COMMITS,
     .access = WRITES},
    {"create alter drop", .rest = REST_DEFINES, .traits = DEFINES, .access = WRITES},
    {"grant revoke reassign import", .traits = DEFINES, .access = WRITES},
    {"load", .traits = DEFINES, .access = WRITES, .reach = PQBI_REACH_SETTING},
    {NULL, .traits = BLOCK, .access = WRITES}};

/* ---- Transaction control ---- */

/* A bad token may be a string that some servers accept. The others report a syntax error. */
static bool take_string(pqbi_reader *reader)
{
    const pqbi_token_kind kind = pqbi_reader_advance(reader).kind;
    return kind == PQBI_TOKEN_STRING || kind == PQBI_TOKEN_BAD;
}

static bool take_mode(pqbi_reader *reader)
{
    if (pqbi_reader_take(reader, "read"))
        return pqbi_reader_take(reader, "only write");
    if (pqbi_reader_take(reader, "not") || !pqbi_reader_take(reader, "isolation"))
        return pqbi_reader_take(reader, "deferrable");
    if (!pqbi_reader_take(reader, "level"))
        return false;
    if (pqbi_reader_take(reader, "read"))
        return pqbi_reader_take(reader, "committed uncommitted");
    return pqbi_reader_take(reader, "serializable") ||
           (pqbi_reader_take(reader, "repeatable") && pqbi_reader_take(reader, "read"));
}

static bool ends_after_modes(pqbi_reader reader)
{
    for (bool is_first = true; reader.token.length > 0 && reader.token.text[0] != ';';
         is_first = false) {
        if (!is_first)
            pqbi_reader_take(&reader, ",");
        if (!take_mode(&reader))
            return false;
    }
    return pqbi_reader_ends(&reader);
}

static bool ends_after_escape_clause(pqbi_reader reader)
{
    return (!pqbi_reader_take(&reader, "uescape") || take_string(&reader)) &&
           pqbi_reader_ends(&reader);
}

/* The keyword SAVEPOINT, where it is optional, is itself a valid name. */
static bool ends_after_name(pqbi_reader reader, bool may_have_keyword, pqbi_token *name)
{
    *name = pqbi_reader_advance(&reader);
    if (may_have_keyword && pqbi_token_is(*name, "savepoint") && pqbi_token_is_name(&reader.token))
        *name = pqbi_reader_advance(&reader);
    return pqbi_token_is_name(name) && ends_after_escape_clause(reader);
}

/* False unless the reader stands at the start of well-formed transaction control. */
static bool read_control(pqbi_reader reader, pqbi_sql_class *what, pqbi_token *savepoint)
{
    const pqbi_token verb = pqbi_reader_advance(&reader);

    if (pqbi_token_in(verb, "savepoint release")) {
        what->kind = pqbi_token_is(verb, "release") ? PQBI_SQL_RELEASE : PQBI_SQL_SAVEPOINT;
        return ends_after_name(reader, what->kind == PQBI_SQL_RELEASE, savepoint);
    }
    if (pqbi_token_in(verb, "begin commit end rollback abort"))
        pqbi_reader_take(&reader, "work transaction");
    else if (!pqbi_token_in(verb, "start prepare") || !pqbi_reader_take(&reader, "transaction"))
        return false;

    if (pqbi_token_in(verb, "begin start")) {
        what->kind = PQBI_SQL_BEGIN;
        return ends_after_modes(reader);
    }
    if (pqbi_token_is(verb, "prepare")) {
        what->kind = PQBI_SQL_PREPARE_TRANSACTION;
        return take_string(&reader) && ends_after_escape_clause(reader);
    }
    if (pqbi_token_is(verb, "rollback") && pqbi_reader_take(&reader, "to")) {
        what->kind = PQBI_SQL_ROLLBACK_TO;
        return ends_after_name(reader, true, savepoint);
    }
    what->kind = pqbi_token_in(verb, "commit end") ? PQBI_SQL_COMMIT : PQBI_SQL_ROLLBACK;
    if (!pqbi_reader_take(&reader, "and"))
        return pqbi_reader_ends(&reader);
    what->traits = pqbi_reader_take(&reader, "no") ? 0 : PQBI_SQL_AND_CHAIN;
    return pqbi_reader_take(&reader, "chain") && pqbi_reader_ends(&reader);
}

bool pqbi_savepoint_name(const char *sql, pqbi_dialect dialect, char name[PQBI_NAME_SIZE])
{
    pqbi_token savepoint = {PQBI_TOKEN_END, .text = ""};

    return read_control(pqbi_reader_start(sql, dialect), &(pqbi_sql_class){0}, &savepoint) &&
           pqbi_token_name(savepoint, name);
}

/* ---- Other statements ---- */

/* FROM or TO alone sets the direction: the server takes STDIN and STDOUT for the same thing. */
static pqbi_sql_kind copy_kind(pqbi_reader reader)
{
    ptrdiff_t depth = 0;

    for (; reader.token.kind != PQBI_TOKEN_END; pqbi_reader_advance(&reader)) {
        const bool inward = pqbi_token_is(reader.token, "from");

        if (depth == 0 && (inward || pqbi_token_is(reader.token, "to"))) {
            pqbi_reader_advance(&reader);
            if (!pqbi_token_in(reader.token, "stdin stdout"))
                break;
            return inward ? PQBI_SQL_COPY_IN : PQBI_SQL_COPY_OUT;
        }
        depth += pqbi_token_is(reader.token, "(") - pqbi_token_is(reader.token, ")");
        /* After a dot, even FROM is a name. */
        if (pqbi_token_is(reader.token, "."))
            pqbi_reader_advance(&reader);
    }
    return PQBI_SQL_UTILITY;
}

/* The reader stands after CREATE, ALTER or DROP. */
static unsigned definition_traits(pqbi_token verb, pqbi_reader reader)
{
    const unsigned traits = pqbi_has_words(reader, "concurrently", NULL) ? COMMITS : 0;

    pqbi_reader_take(&reader, "local global");
    pqbi_reader_take(&reader, "temp temporary");
    return !pqbi_token_is(verb, "alter") && pqbi_token_is(reader.token, "table")
               ? traits | PQBI_SQL_KEEPS_DEFINITIONS
               : traits;
}

static pqbi_sql_class classify_utility(pqbi_reader reader)
{
    const pqbi_sql_class inside = pqbi_read_effects(reader);
    const pqbi_token verb = pqbi_reader_advance(&reader);
    const struct utility *known = utilities;

    while (known->first != NULL &&
           !(pqbi_token_in(verb, known->first) &&
             (known->second == NULL || pqbi_token_in(reader.token, known->second))))
        known++;

    pqbi_sql_class what = {PQBI_SQL_UTILITY, known->traits, known->access, known->reach};
    if (known->rest == REST_IS_QUERY)
        what.traits |= inside.traits & ~(unsigned)PQBI_SQL_NEVER_PREPARE;
    if (known->rest == REST_IS_SETTING)
        what = pqbi_classify_setting(verb, reader);
    if (known->rest == REST_DEFINES)
        what.traits |= definition_traits(verb, reader);
    if (pqbi_token_is(verb, "copy"))
        what.kind = copy_kind(reader);
    if (what.kind == PQBI_SQL_COPY_OUT)
        what.access = EITHER;
    if (pqbi_token_is(verb, "declare") && pqbi_has_words(reader, "with", "hold"))
        what.reach = PQBI_REACH_CURSOR;
    if (what.reach == PQBI_REACH_NOTHING)
        what.reach = inside.reach;
    return what;
}

pqbi_sql_class pqbi_classify(const char *sql, pqbi_dialect dialect)
{
    const pqbi_reader reader = pqbi_reader_start(sql, dialect);
    const pqbi_token verb = reader.token;
    pqbi_sql_class what = {.kind = PQBI_SQL_UTILITY};

    if (!pqbi_token_in(verb, "select insert update delete with merge values table ("))
        return verb.kind == PQBI_TOKEN_END || read_control(reader, &what, &(pqbi_token){0})
                   ? what
                   : classify_utility(reader);

    what = pqbi_read_effects(reader);
    if (what.access == EITHER && pqbi_token_in(verb, "insert update delete merge"))
        what.access = WRITES;
    /* A query changes meanings by set_config, or by INTO. */
    if ((what.traits & PQBI_SQL_CHANGES_MEANING) && pqbi_token_is(verb, "select"))
        what.traits |= PQBI_SQL_KEEPS_DEFINITIONS;
    return what;
}
