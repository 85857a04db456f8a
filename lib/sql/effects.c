#include "sql/effects.h"

/* ---- Literals ---- */

/* True if the text has a word such as "now", as '[now,)' and 'today 10:00' do. */
static bool has_moving_time(const char *at, const char *end)
{
    while (at < end) {
        const char *const word = at;
        while (at < end && pqbi_is_letter(*at))
            at++;
        if (at == word)
            at++;
        else if (strchr("nty", pqbi_fold(*word)) &&
                 pqbi_is_listed(word, (size_t)(at - word), "now today tomorrow yesterday"))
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

/* ---- Words ---- */

typedef struct walk {
    pqbi_sql_class what;
    pqbi_reader reader; /* it has the token after the one that is being read */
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

bool pqbi_has_words(pqbi_reader reader, const char *first, const char *second)
{
    while (reader.token.kind != PQBI_TOKEN_END)
        if (pqbi_token_is(pqbi_reader_advance(&reader), first) &&
            (second == NULL || pqbi_token_is(reader.token, second)))
            return true;
    return false;
}

/* A quoted name that differs from a known one only in its letter case is taken for it. */
static pqbi_token unquoted(pqbi_token name)
{
    return name.kind == PQBI_TOKEN_QUOTED_NAME
               ? (pqbi_token){PQBI_TOKEN_WORD, .text = name.text + 1, .length = name.length - 2}
               : name;
}

static void leave_behind(walk *w, pqbi_reach reach)
{
    if (w->what.reach == PQBI_REACH_NOTHING)
        w->what.reach = reach;
}

/* After CREATE, as in EXPLAIN ANALYZE CREATE TABLE, or after the INTO of a SELECT. */
static void read_new_object(walk *w)
{
    pqbi_reader reader = w->reader;

    w->what.traits |= PQBI_SQL_CHANGES_MEANING;
    if (w->what.reach != PQBI_REACH_NOTHING)
        return;
    while (pqbi_reader_take(&reader, "or replace global local"))
        continue;
    const bool is_temporary = pqbi_token_in(reader.token, "temp temporary");
    while (pqbi_reader_take(&reader, "unlogged foreign recursive table view sequence function "
                                     "procedure type domain aggregate operator if not exists"))
        continue;
    if ((is_temporary || pqbi_token_is(unquoted(reader.token), "pg_temp")) &&
        !pqbi_has_words(reader, "commit", "drop"))
        w->what.reach = PQBI_REACH_TEMPORARY;
}

static void read_updated_table(walk *w)
{
    pqbi_reader reader = w->reader;

    w->updates = true;
    pqbi_reader_take(&reader, "only");
    if (pqbi_reader_take(&reader, "pg_catalog"))
        pqbi_reader_advance(&reader);
    if (pqbi_token_is(unquoted(reader.token), "pg_settings"))
        leave_behind(w, PQBI_REACH_SETTING);
}

static void read_name(walk *w, pqbi_token name)
{
    /* After INTO comes a table, with a list that would look like a call. */
    const bool is_call = w->reader.token.text[0] == '(' && !pqbi_token_is(w->previous, "into");

    if (pqbi_token_is(name, "set_config")) {
        w->what.traits |= pqbi_set_config_traits(w->reader);
        if (is_call && !pqbi_sets_config_locally(w->reader))
            leave_behind(w, PQBI_REACH_SETTING);
    } else if (is_call && pqbi_token_is(name, "setseed")) {
        leave_behind(w, PQBI_REACH_SETTING);
    } else if (name.text[2] != '_') {
        return; /* the others start with pg_ */
    } else if (pqbi_token_is(name, "pg_export_snapshot")) {
        /* It fails in a subtransaction, so nothing may call for a savepoint around it. */
        w->what.traits |= PQBI_SQL_NEVER_PREPARE | PQBI_SQL_UNREPEATABLE | PQBI_SQL_NEEDS_TOP_LEVEL;
    } else if (w->updates && pqbi_token_is(name, "pg_settings")) {
        w->what.traits |= PQBI_SQL_CHANGES_MEANING | PQBI_SQL_MAY_SET_READ_ONLY;
    } else if (pqbi_token_in(
                   name, "pg_advisory_unlock pg_advisory_unlock_all pg_advisory_unlock_shared")) {
        w->what.traits |= PQBI_SQL_UNREPEATABLE;
    } else if (pqbi_token_in(name, "pg_advisory_lock pg_advisory_lock_shared pg_try_advisory_lock "
                                   "pg_try_advisory_lock_shared")) {
        w->what.traits |= PQBI_SQL_UNREPEATABLE;
        if (is_call)
            leave_behind(w, PQBI_REACH_LOCK);
    }
}

static void read_keyword(walk *w, pqbi_token word)
{
    w->in_conflict_target =
        w->in_conflict_target ? !pqbi_token_is(word, "do")
                              : pqbi_token_is(word, "conflict") && pqbi_token_is(w->previous, "on");
    w->in_full_join = w->in_full_join ? !pqbi_token_is(word, "where") : pqbi_token_is(word, "full");
    w->in_main_select |= w->depth == 0 && pqbi_token_is(word, "select");
    if (pqbi_token_is(word, "update"))
        read_updated_table(w);
    /* INSERT and MERGE are not reserved: in a select list they are names. */
    if (pqbi_token_is(word, "create") ||
        (pqbi_token_is(word, "into") &&
         (w->in_main_select || !pqbi_token_in(w->previous, "insert merge"))))
        read_new_object(w);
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

pqbi_sql_class pqbi_read_effects(pqbi_reader reader)
{
    walk w = {{PQBI_SQL_PLAIN, .access = PQBI_SQL_QUERIES},
              reader,
              .previous = {PQBI_TOKEN_END, .text = ""}};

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
