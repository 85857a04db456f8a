#include "sql/classify.h"

enum {
    BLOCK = PQBI_SQL_NEEDS_BLOCK,
    ONCE = PQBI_SQL_UNREPEATABLE,
    DEFINES = BLOCK | PQBI_SQL_CHANGES_MEANING,
    KEEPS = PQBI_SQL_KEEPS_DEFINITIONS,
    COMMITS = BLOCK | PQBI_SQL_MAY_COMMIT,
    RUNS_CODE = COMMITS | PQBI_SQL_MAY_SET_READ_ONLY,
    DROPS_STATEMENTS = PQBI_SQL_CHANGES_MEANING | PQBI_SQL_DEALLOCATES | ONCE,
    WRITES = PQBI_SQL_WRITES,
    EITHER = PQBI_SQL_QUERIES | WRITES
};

static bool starts_with(pqbi_reader reader, const char *phrase)
{
    return pqbi_reader_match(&reader, phrase, NULL);
}

static bool has_phrase(pqbi_reader reader, const char *phrase)
{
    while (reader.token.kind != PQBI_TOKEN_END && !starts_with(reader, phrase))
        pqbi_reader_advance(&reader);
    return reader.token.kind != PQBI_TOKEN_END;
}

/* ---- Transaction control ---- */

/*
 * The first match counts. The keyword SAVEPOINT, where it is optional, is itself a valid name. A
 * bad token may be a string that some servers accept; the others report a syntax error.
 */
static const struct control {
    const char *phrase;
    pqbi_sql_kind kind;
} controls[] = {{"begin [work|transaction]", PQBI_SQL_BEGIN},
                {"commit|end [work|transaction]", PQBI_SQL_COMMIT},
                {"rollback [work|transaction] to savepoint <name>", PQBI_SQL_ROLLBACK_TO},
                {"rollback [work|transaction] to <name>", PQBI_SQL_ROLLBACK_TO},
                {"rollback|abort [work|transaction]", PQBI_SQL_ROLLBACK},
                {"savepoint <name>", PQBI_SQL_SAVEPOINT},
                {"release savepoint <name>", PQBI_SQL_RELEASE},
                {"release <name>", PQBI_SQL_RELEASE},
                {"start transaction", PQBI_SQL_BEGIN},
                {"prepare transaction <string>|<bad>", PQBI_SQL_PREPARE_TRANSACTION},
                {NULL, PQBI_SQL_UTILITY}};

static bool take_mode(pqbi_reader *reader)
{
    return pqbi_reader_match(reader, "read only|write", NULL) ||
           pqbi_reader_match(reader, "[not] deferrable", NULL) ||
           pqbi_reader_match(reader, "isolation level serializable", NULL) ||
           pqbi_reader_match(reader, "isolation level repeatable read", NULL) ||
           pqbi_reader_match(reader, "isolation level read committed|uncommitted", NULL);
}

/* False unless the reader stands at the start of well-formed transaction control. */
static bool read_control(pqbi_reader reader, pqbi_sql_class *what, pqbi_token *name)
{
    const struct control *known = controls;
    bool wants_mode = false;

    *name = (pqbi_token){PQBI_TOKEN_END, .text = ""};
    while (known->phrase != NULL && !pqbi_reader_match(&reader, known->phrase, name))
        known++;
    what->kind = known->kind;
    while (known->kind == PQBI_SQL_BEGIN && take_mode(&reader))
        wants_mode = pqbi_reader_match(&reader, ",", NULL);
    if (name->kind != PQBI_TOKEN_END)
        (void)pqbi_reader_match(&reader, "uescape <string>|<bad>", NULL);
    if ((known->kind == PQBI_SQL_COMMIT || known->kind == PQBI_SQL_ROLLBACK) &&
        !pqbi_reader_match(&reader, "and no chain", NULL))
        what->traits = pqbi_reader_match(&reader, "and chain", NULL) ? PQBI_SQL_AND_CHAIN : 0;
    return known->phrase != NULL && !wants_mode && pqbi_reader_ends(&reader);
}

bool pqbi_savepoint_name(const char *sql, pqbi_dialect dialect, char name[PQBI_NAME_SIZE])
{
    pqbi_token savepoint;

    return read_control(pqbi_reader_start(sql, dialect), &(pqbi_sql_class){0}, &savepoint) &&
           pqbi_token_name(savepoint, name);
}

/* ---- Settings ---- */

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

/* For SET or RESET. A custom setting has a dot, and may start with a keyword, as local.x does. */
static pqbi_sql_class classify_setting(pqbi_reader reader)
{
    enum { OF_TRANSACTION = BLOCK | PQBI_SQL_NEEDS_TOP_LEVEL };
    pqbi_sql_class what = {PQBI_SQL_UTILITY, .reach = PQBI_REACH_SETTING};
    const bool sets = pqbi_token_is(pqbi_reader_advance(&reader), "set");
    char name[PQBI_NAME_SIZE];

    while (!starts_with(reader, "<name> .")) {
        const pqbi_token word = pqbi_reader_advance(&reader);
        if (sets && pqbi_token_in(word, "local transaction constraints"))
            what.reach = PQBI_REACH_NOTHING;
        if (pqbi_token_in(word, "local constraints"))
            what.traits = BLOCK;
        if (pqbi_token_in(word, "local session"))
            continue;
        what.traits |= pqbi_token_name(word, name)
                           ? traits_of_setting(name, strlen(name), OF_TRANSACTION)
                           : OF_TRANSACTION | PQBI_SQL_CHANGES_MEANING;
        break;
    }
    if (what.traits & PQBI_SQL_CHANGES_MEANING)
        what.traits |= KEEPS;
    return what;
}

/* The reader stands after set_config. Only a simple literal proves which setting is meant. */
static unsigned traits_of_set_config(pqbi_reader reader)
{
    pqbi_token name;

    return pqbi_reader_match(&reader, "( <string> ,", &name) && name.text[0] == '\'' &&
                   strcspn(name.text + 1, "'\\") == name.length - 2
               ? traits_of_setting(name.text + 1, name.length - 2, PQBI_SQL_MAY_SET_READ_ONLY)
               : PQBI_SQL_CHANGES_MEANING | PQBI_SQL_MAY_SET_READ_ONLY;
}

/* The same. Only a last argument of TRUE proves it. */
static bool sets_config_locally(pqbi_reader reader)
{
    int depth = 0;

    do {
        depth += pqbi_nesting(pqbi_reader_advance(&reader));
        if (depth == 1 && starts_with(reader, ", [is_local =>|:=] true )"))
            return true;
    } while (depth > 0 && reader.token.kind != PQBI_TOKEN_END);
    return false;
}

/* ---- What comes from within a statement ---- */

/*
 * True if it has a word such as "now", as '[now,)' and 'today 10:00' do. A continuation or an
 * escape could spell any word, so most of them count.
 */
static bool may_hold_moving_time(pqbi_token string, pqbi_dialect dialect)
{
    const char *const end = string.text + string.length - 1;
    const char prefix = pqbi_fold(string.text[0]);
    const bool escapes = prefix == 'e' || (prefix != '$' && !dialect.standard_strings);

    for (const char *at = string.text + 1 + pqbi_is_letter(prefix); at < end;) {
        const char *const word = at;
        while (pqbi_is_letter(*at))
            at++;
        if (at == word && ((*at == '\'' && prefix != '$' && *++at != '\'') ||
                           (*at == '\\' && escapes && !strchr("bfnrt\\'", *++at))))
            return true;
        if (!pqbi_is_letter(*word))
            at = pqbi_next_char(at, dialect.encoding);
        else if (strchr("nty", pqbi_fold(*word)) &&
                 pqbi_is_listed(word, (size_t)(at - word), "now today tomorrow yesterday"))
            return true;
    }
    return prefix == 'u';
}

typedef struct walk {
    pqbi_sql_class what;
    pqbi_reader reader; /* it has the token after the one that is being read */
    pqbi_token previous;
    bool previous_is_qualified;
    int depth;
    bool in_main_select;
    bool in_update_target;
    /*
     * Without its values, as in a generic plan, the server cannot match this with an index, nor
     * simplify that one's condition to one that it supports.
     */
    bool in_conflict_target;
    bool in_full_join;
} walk;

/* A quoted name that differs from a known one only in its letter case is taken for it. */
static pqbi_token unquoted(pqbi_token name)
{
    return name.kind == PQBI_TOKEN_QUOTED_NAME
               ? (pqbi_token){PQBI_TOKEN_WORD, .text = name.text + 1, .length = name.length - 2}
               : name;
}

static void note(walk *w, unsigned traits, bool leaves, pqbi_reach reach)
{
    w->what.traits |= traits;
    if (leaves && w->what.reach == PQBI_REACH_NOTHING)
        w->what.reach = reach;
}

/* After CREATE, as in EXPLAIN ANALYZE CREATE TABLE, or after the INTO of a SELECT. */
static bool makes_temporary(pqbi_reader reader)
{
    (void)pqbi_reader_match(&reader, "[or replace] [global|local]", NULL);
    const bool is_temporary = pqbi_token_in(reader.token, "temp temporary");
    while (pqbi_token_in(reader.token, "unlogged foreign recursive table view sequence function "
                                       "procedure type domain aggregate operator if not exists"))
        pqbi_reader_advance(&reader);
    return (is_temporary || pqbi_token_is(unquoted(reader.token), "pg_temp")) &&
           !has_phrase(reader, "commit drop");
}

static void read_name(walk *w, pqbi_token name)
{
    /* After INTO comes a table, with a list that would look like a call. */
    const bool is_call = w->reader.token.text[0] == '(' && !pqbi_token_is(w->previous, "into");

    if (pqbi_token_is(name, "set_config"))
        note(w, traits_of_set_config(w->reader), is_call && !sets_config_locally(w->reader),
             PQBI_REACH_SETTING);
    else if (name.text[2] != '_') /* all below start with pg_ */
        note(w, 0, is_call && pqbi_token_is(name, "setseed"), PQBI_REACH_SETTING);
    else if (pqbi_token_is(name, "pg_export_snapshot"))
        /* It fails in a subtransaction, so nothing may call for a savepoint around it. */
        w->what.traits |= PQBI_SQL_NEVER_PREPARE | ONCE | PQBI_SQL_NEEDS_TOP_LEVEL;
    else if (w->in_update_target && pqbi_token_is(name, "pg_settings"))
        note(w, PQBI_SQL_CHANGES_MEANING | PQBI_SQL_MAY_SET_READ_ONLY, true, PQBI_REACH_SETTING);
    else if (pqbi_token_in(name,
                           "pg_advisory_unlock pg_advisory_unlock_all pg_advisory_unlock_shared"))
        w->what.traits |= ONCE;
    else if (pqbi_token_in(name, "pg_advisory_lock pg_advisory_lock_shared pg_try_advisory_lock "
                                 "pg_try_advisory_lock_shared"))
        note(w, ONCE, is_call, PQBI_REACH_LOCK);
}

static void read_keyword(walk *w, pqbi_token word)
{
    w->in_conflict_target =
        w->in_conflict_target ? !pqbi_token_is(word, "do")
                              : pqbi_token_is(word, "conflict") && pqbi_token_is(w->previous, "on");
    w->in_full_join = w->in_full_join ? !pqbi_token_is(word, "where") : pqbi_token_is(word, "full");
    /* No SET follows FOR UPDATE, so the next query ends it too. */
    w->in_update_target = w->in_update_target ? !pqbi_token_in(word, "set select from")
                                              : pqbi_token_is(word, "update");
    w->in_main_select |= w->depth == 0 && pqbi_token_is(word, "select");
    /* INSERT and MERGE are not reserved: in a select list they are names. */
    if (pqbi_token_is(word, "create") ||
        (pqbi_token_is(word, "into") &&
         (w->in_main_select || !pqbi_token_in(w->previous, "insert merge"))))
        note(w, PQBI_SQL_CHANGES_MEANING,
             w->what.reach == PQBI_REACH_NOTHING && makes_temporary(w->reader),
             PQBI_REACH_TEMPORARY);
}

/* True for a word that writes or locks, and for a call of any but a few well-known functions. */
static bool may_write(const walk *w, pqbi_token token)
{
    const pqbi_token name = w->previous;

    if (token.kind == PQBI_TOKEN_WORD)
        return pqbi_token_is(token, "insert") || pqbi_token_is(token, "into") ||
               pqbi_token_is(token, "update") || pqbi_token_is(token, "delete") ||
               pqbi_token_is(token, "merge") || pqbi_token_is(token, "share");
    if (token.text[0] != '(')
        return false;
    if (name.kind != PQBI_TOKEN_WORD)
        return name.kind == PQBI_TOKEN_QUOTED_NAME || name.kind == PQBI_TOKEN_BAD;
    return w->previous_is_qualified || pqbi_word_kind_of(name) > PQBI_WORD_READS;
}

/* The class of a plain statement with these tokens. A query may be found to write too. */
static pqbi_sql_class read_effects(pqbi_reader reader, unsigned access)
{
    walk w = {{PQBI_SQL_PLAIN, .access = access}, reader, .previous = {PQBI_TOKEN_END, .text = ""}};

    while (w.reader.token.kind != PQBI_TOKEN_END) {
        const pqbi_token token = pqbi_reader_advance(&w.reader);

        if (token.kind == PQBI_TOKEN_WORD)
            read_keyword(&w, token);
        else if (token.kind == PQBI_TOKEN_PUNCTUATION)
            w.depth += (token.text[0] == '(') - (token.text[0] == ')');
        else if (token.kind == PQBI_TOKEN_PARAMETER
                     ? w.in_conflict_target || w.in_full_join
                     : token.kind == PQBI_TOKEN_STRING &&
                           may_hold_moving_time(token, reader.rest.dialect))
            w.what.traits |= PQBI_SQL_NEVER_PREPARE;
        /* That is the shortest name that matters. */
        if (token.length >= sizeof "setseed" - 1 && pqbi_token_is_name(&token))
            read_name(&w, unquoted(token));
        if (!(w.what.access & PQBI_SQL_WRITES) && may_write(&w, token))
            w.what.access |= PQBI_SQL_WRITES;
        w.previous_is_qualified = w.previous.length == 1 && w.previous.text[0] == '.';
        w.previous = token;
    }
    return w.what;
}

/* ---- Other statements ---- */

/* By their first words. The first match counts. */
static const struct utility {
    const char *phrase;
    unsigned access;
    unsigned traits;
    pqbi_reach reach;
    bool has_query; /* or arguments that are evaluated */
} utilities[] = {
    {"copy", WRITES, .has_query = true},
    {"show", .access = PQBI_SQL_SHOWS},
    {"listen", WRITES, .reach = PQBI_REACH_LISTENING},
    {"unlisten|notify|truncate|checkpoint", .access = WRITES},
    {"execute|explain", EITHER, .has_query = true},
    {"declare", WRITES, BLOCK, .has_query = true},
    {"fetch|move|close", WRITES, .traits = ONCE},
    {"prepare", EITHER, ONCE, .reach = PQBI_REACH_STATEMENTS},
    {"deallocate", WRITES, DROPS_STATEMENTS, .reach = PQBI_REACH_STATEMENTS},
    {"discard sequences", WRITES, BLOCK | ONCE, .reach = PQBI_REACH_SETTING},
    {"discard all", WRITES, COMMITS | DROPS_STATEMENTS, .reach = PQBI_REACH_SETTING},
    {"discard", WRITES, DEFINES | ONCE | KEEPS, .reach = PQBI_REACH_SETTING},
    {"call", WRITES, RUNS_CODE, .has_query = true},
    {"do", WRITES, .traits = RUNS_CODE | DEFINES},
    {"vacuum|analyze|analyse|cluster|reindex", WRITES, .traits = COMMITS},
    {"commit|rollback prepared", WRITES, .traits = COMMITS},
    {"create|drop [local|global] [temp|temporary] table", WRITES, .traits = DEFINES | KEEPS},
    {"create|alter|drop database|tablespace|subscription|system", WRITES,
     .traits = DEFINES | COMMITS},
    {"create|alter|drop|grant|revoke|reassign|import", WRITES, .traits = DEFINES},
    {"load", WRITES, DEFINES, .reach = PQBI_REACH_SETTING},
    {"", WRITES, .traits = BLOCK}};

/* FROM or TO alone sets the direction: the server takes STDIN and STDOUT for the same thing. */
static pqbi_sql_kind copy_kind(pqbi_reader reader)
{
    for (int depth = 0; reader.token.kind != PQBI_TOKEN_END;) {
        if (depth == 0 && pqbi_token_in(reader.token, "from to"))
            break;
        /* After a dot, even FROM is a name. */
        if (!pqbi_reader_match(&reader, ". <name>", NULL))
            depth += pqbi_nesting(pqbi_reader_advance(&reader));
    }
    if (!starts_with(reader, "from|to stdin|stdout"))
        return PQBI_SQL_UTILITY;
    return pqbi_token_is(reader.token, "from") ? PQBI_SQL_COPY_IN : PQBI_SQL_COPY_OUT;
}

static pqbi_sql_class classify_utility(pqbi_reader reader)
{
    const pqbi_sql_class inside = read_effects(reader, WRITES);
    const struct utility *known = utilities;

    while (!starts_with(reader, known->phrase))
        known++;

    pqbi_sql_class what = {PQBI_SQL_UTILITY, known->traits, known->access, known->reach};
    if (known->has_query)
        what.traits |= inside.traits & ~(unsigned)PQBI_SQL_NEVER_PREPARE;
    if (known->traits == DEFINES && has_phrase(reader, "concurrently"))
        what.traits |= COMMITS;
    if (pqbi_token_is(reader.token, "copy"))
        what.kind = copy_kind(reader);
    if (what.kind == PQBI_SQL_COPY_OUT)
        what.access = EITHER;
    if (pqbi_token_is(reader.token, "declare") && has_phrase(reader, "with hold"))
        what.reach = PQBI_REACH_CURSOR;
    if (what.reach == PQBI_REACH_NOTHING)
        what.reach = inside.reach;
    return what;
}

pqbi_sql_class pqbi_classify(const char *sql, pqbi_dialect dialect)
{
    const pqbi_reader reader = pqbi_reader_start(sql, dialect);
    const pqbi_token verb = reader.token;
    const bool is_write = pqbi_token_in(verb, "insert update delete merge");
    pqbi_sql_class what = {.kind = PQBI_SQL_UTILITY};

    if (is_write || pqbi_token_in(verb, "select with values table (")) {
        what = read_effects(reader, is_write ? WRITES : PQBI_SQL_QUERIES);
        /* A query changes meanings by set_config, or by INTO. */
        if ((what.traits & PQBI_SQL_CHANGES_MEANING) && pqbi_token_is(verb, "select"))
            what.traits |= KEEPS;
        return what;
    }
    if (pqbi_token_in(verb, "set reset"))
        return classify_setting(reader);
    return verb.kind == PQBI_TOKEN_END || read_control(reader, &what, &(pqbi_token){0})
               ? what
               : classify_utility(reader);
}

/* ---- Settings that end with the transaction ---- */

/* The reader stands after SET LOCAL. */
static bool read_set(pqbi_reader *reader, pqbi_local_setting *setting)
{
    pqbi_token *const name = &setting->name;

    *name = pqbi_reader_advance(reader);
    while (pqbi_reader_match(reader, ".", NULL)) {
        const pqbi_token part = pqbi_reader_advance(reader);
        if (part.kind != PQBI_TOKEN_WORD || part.text != name->text + name->length + 1)
            return false;
        name->length += 1 + part.length;
    }
    if (!pqbi_reader_match(reader, "to|=", NULL) && !pqbi_token_is(*name, "role"))
        return false;
    setting->value = pqbi_reader_advance(reader);
    return name->kind == PQBI_TOKEN_WORD && setting->value.kind != PQBI_TOKEN_END &&
           setting->value.kind < PQBI_TOKEN_PARAMETER && !pqbi_token_is(setting->value, "default");
}

size_t pqbi_read_local_settings(const char *sql, pqbi_sql_class what, pqbi_dialect dialect,
                                pqbi_local_setting settings[PQBI_MOST_LOCAL_SETTINGS])
{
    static const char set_config[] = "[pg_catalog .] set_config ( <string>|<parameter> [:: text] , "
                                     "<string>|<parameter> [:: text] , true ) [as <name>]";

    /* Most statements only query, or only write. */
    if (what.access == PQBI_SQL_QUERIES || what.access == PQBI_SQL_WRITES)
        return 0;

    pqbi_reader reader = pqbi_reader_start(sql, dialect);
    size_t count = 0;
    if (pqbi_reader_match(&reader, "set local", NULL)) {
        count = read_set(&reader, settings);
    } else if (pqbi_reader_match(&reader, "select", NULL)) {
        do {
            pqbi_token found[2];
            if (count == PQBI_MOST_LOCAL_SETTINGS || !pqbi_reader_match(&reader, set_config, found))
                return 0;
            settings[count++] = (pqbi_local_setting){found[0], found[1]};
        } while (pqbi_reader_match(&reader, ",", NULL));
    }
    return pqbi_reader_ends(&reader) ? count : 0;
}
