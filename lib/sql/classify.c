#include "sql/classify.h"

#include "sql/control.h"
#include "sql/effects.h"

enum {
    DEFINES = PQBI_SQL_NEEDS_BLOCK | PQBI_SQL_CHANGES_MEANING,
    COMMITS = PQBI_SQL_NEEDS_BLOCK | PQBI_SQL_MAY_COMMIT,
    RUNS_CODE = COMMITS | PQBI_SQL_MAY_SET_READ_ONLY,
    DROPS_STATEMENTS = PQBI_SQL_CHANGES_MEANING | PQBI_SQL_DEALLOCATES
};

static unsigned definition_traits(pqbi_reader reader)
{
    if (pqbi_token_is(reader.token, "database") || pqbi_token_is(reader.token, "tablespace") ||
        pqbi_token_is(reader.token, "subscription") || pqbi_token_is(reader.token, "system"))
        return COMMITS;
    for (; reader.token.kind != PQBI_TOKEN_END; pqbi_reader_advance(&reader)) {
        if (pqbi_token_is(reader.token, "concurrently"))
            return COMMITS;
    }
    return 0;
}

static unsigned discard_traits(pqbi_reader reader)
{
    if (pqbi_token_is(reader.token, "sequences"))
        return 0;
    return pqbi_token_is(reader.token, "all") ? COMMITS | DROPS_STATEMENTS
                                              : PQBI_SQL_CHANGES_MEANING;
}

static unsigned two_phase_traits(pqbi_reader reader)
{
    return pqbi_token_is(reader.token, "prepared") ? COMMITS : 0;
}

/* For a utility statement that runs a query or evaluates arguments. */
static unsigned inner_query_traits(pqbi_reader reader)
{
    return pqbi_read_query_effects(reader).traits & ~(unsigned)PQBI_SQL_NEVER_PREPARE;
}

/* A utility statement by its first word, and a function that reads the rest for more traits. */
static const struct utility {
    const char *verb;
    unsigned traits;
    unsigned (*traits_of_rest)(pqbi_reader reader);
} utilities[] = {
    {"set", 0, pqbi_setting_traits},
    {"reset", 0, pqbi_setting_traits},
    {"show", 0, NULL},
    {"listen", 0, NULL},
    {"unlisten", 0, NULL},
    {"notify", 0, NULL},
    {"truncate", 0, NULL},
    {"checkpoint", 0, NULL},
    {"execute", 0, inner_query_traits},
    {"explain", 0, inner_query_traits},
    {"declare", PQBI_SQL_NEEDS_BLOCK, inner_query_traits},
    {"fetch", PQBI_SQL_UNREPEATABLE, NULL},
    {"move", PQBI_SQL_UNREPEATABLE, NULL},
    {"close", PQBI_SQL_UNREPEATABLE, NULL},
    {"prepare", PQBI_SQL_UNREPEATABLE, NULL},
    {"deallocate", DROPS_STATEMENTS | PQBI_SQL_UNREPEATABLE, NULL},
    {"discard", PQBI_SQL_NEEDS_BLOCK | PQBI_SQL_UNREPEATABLE, discard_traits},
    {"call", RUNS_CODE, inner_query_traits},
    {"do", RUNS_CODE | DEFINES, NULL},
    {"vacuum", COMMITS, NULL},
    {"analyze", COMMITS, NULL},
    {"analyse", COMMITS, NULL},
    {"cluster", COMMITS, NULL},
    {"reindex", COMMITS, NULL},
    {"commit", PQBI_SQL_NEEDS_BLOCK, two_phase_traits},
    {"rollback", PQBI_SQL_NEEDS_BLOCK, two_phase_traits},
    {"create", DEFINES, definition_traits},
    {"alter", DEFINES, definition_traits},
    {"drop", DEFINES, definition_traits},
    {"grant", DEFINES, NULL},
    {"revoke", DEFINES, NULL},
    {"reassign", DEFINES, NULL},
    {"import", DEFINES, NULL},
    {"load", DEFINES, NULL},
};

static unsigned utility_traits(pqbi_reader reader)
{
    if (reader.token.kind == PQBI_TOKEN_END)
        return 0;
    for (size_t i = 0; i < sizeof utilities / sizeof *utilities; i++) {
        const struct utility *utility = &utilities[i];
        if (pqbi_reader_take(&reader, utility->verb))
            return utility->traits |
                   (utility->traits_of_rest ? utility->traits_of_rest(reader) : 0);
    }
    return PQBI_SQL_NEEDS_BLOCK;
}

/* FROM or TO alone sets the direction: the server takes STDIN and STDOUT for the same thing. */
static pqbi_sql_kind copy_kind(pqbi_reader reader)
{
    ptrdiff_t depth = 0;

    for (; reader.token.kind != PQBI_TOKEN_END; pqbi_reader_advance(&reader)) {
        const bool inward = pqbi_token_is(reader.token, "from");

        if (depth == 0 && (inward || pqbi_token_is(reader.token, "to"))) {
            pqbi_reader_advance(&reader);
            if (!pqbi_token_is(reader.token, "stdin") && !pqbi_token_is(reader.token, "stdout"))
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

static bool starts_plain(pqbi_token first)
{
    static const char *const starts[] = {"select", "insert", "update", "delete", "with",
                                         "merge",  "values", "table",  "("};

    for (size_t i = 0; i < sizeof starts / sizeof *starts; i++) {
        if (pqbi_token_is(first, starts[i]))
            return true;
    }
    return false;
}

static pqbi_sql_class classify_plain(pqbi_reader reader)
{
    const pqbi_token verb = reader.token;
    const pqbi_query_effects effects = pqbi_read_query_effects(reader);
    pqbi_sql_class what = {.kind = PQBI_SQL_PLAIN, .traits = effects.traits};

    if (effects.only_reads)
        what.access = PQBI_SQL_QUERIES;
    else if (pqbi_token_is(verb, "insert") || pqbi_token_is(verb, "update") ||
             pqbi_token_is(verb, "delete") || pqbi_token_is(verb, "merge"))
        what.access = PQBI_SQL_WRITES;
    else
        what.access = PQBI_SQL_QUERIES | PQBI_SQL_WRITES;
    return what;
}

static unsigned access_of_other(pqbi_token verb, pqbi_sql_kind kind)
{
    if (verb.kind == PQBI_TOKEN_END || pqbi_token_is(verb, "set") || pqbi_token_is(verb, "reset"))
        return 0;
    if (pqbi_token_is(verb, "show"))
        return PQBI_SQL_SHOWS;
    if (kind == PQBI_SQL_COPY_OUT || pqbi_token_is(verb, "execute") ||
        pqbi_token_is(verb, "explain") || pqbi_token_is(verb, "prepare"))
        return PQBI_SQL_QUERIES | PQBI_SQL_WRITES;
    return PQBI_SQL_WRITES;
}

static pqbi_sql_class classify_other(pqbi_reader reader)
{
    const pqbi_token verb = reader.token;
    pqbi_control control;
    pqbi_sql_class what;

    if (pqbi_read_control(reader, &control))
        return control.what;
    if (pqbi_reader_take(&reader, "copy"))
        what = (pqbi_sql_class){.kind = copy_kind(reader), .traits = inner_query_traits(reader)};
    else
        what = (pqbi_sql_class){.kind = PQBI_SQL_UTILITY, .traits = utility_traits(reader)};
    what.access = access_of_other(verb, what.kind);
    return what;
}

/* For a statement that changes meanings. A query does so by set_config, or by INTO. */
static bool keeps_definitions(pqbi_reader reader)
{
    if (pqbi_reader_take(&reader, "discard"))
        return !pqbi_reader_take(&reader, "all");
    if (!pqbi_reader_take_either(&reader, "create", "drop"))
        return pqbi_reader_take_either(&reader, "set", "reset") ||
               pqbi_reader_take(&reader, "select");
    pqbi_reader_take_either(&reader, "local", "global");
    pqbi_reader_take_either(&reader, "temp", "temporary");
    return pqbi_reader_take(&reader, "table");
}

pqbi_sql_class pqbi_classify(const char *sql, pqbi_dialect dialect)
{
    const pqbi_reader reader = pqbi_reader_start(sql, dialect);
    pqbi_sql_class what =
        starts_plain(reader.token) ? classify_plain(reader) : classify_other(reader);

    if ((what.traits & PQBI_SQL_CHANGES_MEANING) && keeps_definitions(reader))
        what.traits |= PQBI_SQL_KEEPS_DEFINITIONS;
    return what;
}
