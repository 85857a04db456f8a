/* Splits a script where psql does, and tells the kinds of its statements. */
#include "sql/classify.h"

/*
 * psql goes by bytes unless a character can end in one that looks like ASCII. So a text in the
 * wrong encoding is split rightly, and it is the server that complains.
 */
static pqbi_dialect dialect_of(const PGconn *pg)
{
    const char *const standard = PQparameterStatus(pg, "standard_conforming_strings");
    const int encoding = PQclientEncoding(pg);

    return (pqbi_dialect){encoding < 0 || pg_valid_server_encoding_id(encoding) ? 0 : encoding,
                          standard == NULL || strcmp(standard, "on") == 0};
}

/* Block comments stay, since they may be hints. A line comment with no end may yet go on. */
static const char *skip_blanks(const char *at)
{
    for (;;) {
        at += strspn(at, " \t\n\r\f\v;");
        const size_t comment = at[0] == '-' && at[1] == '-' ? strcspn(at, "\r\n") : 0;
        if (comment == 0 || at[comment] == '\0')
            return at;
        at += comment;
    }
}

static bool is_unclosed(pqbi_token token)
{
    return token.kind == PQBI_TOKEN_BAD && token.text[token.length] == '\0' &&
           (strpbrk(token.text, "'\"") != NULL || strncmp(token.text, "/*", 2) == 0 ||
            (token.text[0] == '$' && token.length > 1 && !pqbi_is_digit(token.text[1])));
}

pqbi_piece pqbi_split(const char *text, pqbi_dialect dialect)
{
    const char *const start = skip_blanks(text);
    const pqbi_reader first = pqbi_reader_start(start, dialect);
    pqbi_reader ahead = first;
    const bool has_body = pqbi_reader_match(&ahead, "create [or replace] function|procedure", NULL);
    pqbi_piece piece = {PQB_PIECE_NONE, start, first.token.text, first.token.text};
    pqbi_scanner rest = first.rest;
    size_t parentheses = 0;
    size_t body = 0; /* counts the BEGIN of a routine, and each CASE within: END closes both */

    for (pqbi_token token = first.token; token.kind != PQBI_TOKEN_END;
         token = pqbi_scan_next(&rest)) {
        const char sign = token.text[0];
        if (sign == '\\')
            return (pqbi_piece){PQB_PIECE_COMMAND,
                                piece.kind == PQB_PIECE_NONE ? token.text : start, token.text,
                                token.text + strcspn(token.text, "\r\n")};
        if (is_unclosed(token))
            return (pqbi_piece){PQB_PIECE_UNCLOSED, start, token.text, rest.next};
        piece.kind = PQB_PIECE_UNFINISHED;
        piece.end = rest.next;
        if (sign == ';' && parentheses == 0 && body == 0)
            return (pqbi_piece){PQB_PIECE_STATEMENT, start, piece.mark, piece.end};
        parentheses += sign == '(';
        parentheses -= sign == ')' && parentheses > 0;
        if (has_body && parentheses == 0) {
            body += pqbi_token_in(token, body > 0 ? "begin case" : "begin");
            body -= body > 0 && pqbi_token_is(token, "end");
        }
    }
    return piece;
}

pqb_piece pqb_split(const PGconn *pg, const char *text, size_t *start, size_t *mark, size_t *end)
{
    const char *const from = text != NULL ? text : "";
    const pqbi_piece piece = pqbi_split(from, dialect_of(pg));

    if (start != NULL)
        *start = (size_t)(piece.start - from);
    if (mark != NULL)
        *mark = (size_t)(piece.mark - from);
    if (end != NULL)
        *end = (size_t)(piece.end - from);
    return piece.kind;
}

/* A query that reads no table, and calls only set_config and what reads settings or joins texts. */
static bool only_sets_config(pqbi_reader reader)
{
    pqbi_token last = reader.token;
    bool sets = false;

    if (!pqbi_reader_match(&reader, "select", NULL))
        return false;
    for (; reader.token.kind != PQBI_TOKEN_END; pqbi_reader_advance(&reader)) {
        const pqbi_token token = reader.token;
        if (pqbi_token_in(token, "from into table"))
            return false;
        if (token.text[0] == '.' && pqbi_token_is_name(&last) && !pqbi_token_is(last, "pg_catalog"))
            return false;
        if (token.text[0] == '(' && pqbi_token_is_name(&last) &&
            !pqbi_token_in(last, "set_config current_setting concat format quote_ident"))
            return false;
        sets |= token.text[0] == '(' && pqbi_token_is(last, "set_config");
        last = token;
    }
    return sets;
}

pqb_kind pqb_kind_of(const PGconn *pg, const char *sql)
{
    const pqbi_reader reader = pqbi_reader_start(sql != NULL ? sql : "", dialect_of(pg));
    const pqbi_token verb = reader.token;

    if (pqbi_token_in(verb, "insert update delete merge"))
        return PQB_KIND_WRITE;
    if (pqbi_token_in(verb, "set reset discard") || only_sets_config(reader))
        return PQB_KIND_SETTING;

    const pqbi_sql_class what = pqbi_classify(verb.text, reader.rest.dialect);
    if (pqbi_sql_is_control(what.kind))
        return PQB_KIND_CONTROL;
    if (what.kind == PQBI_SQL_COPY_IN || what.kind == PQBI_SQL_COPY_OUT)
        return what.kind == PQBI_SQL_COPY_IN ? PQB_KIND_COPY_IN : PQB_KIND_COPY_OUT;
    if (what.kind == PQBI_SQL_PLAIN || pqbi_token_is(verb, "execute"))
        return (what.traits & PQBI_SQL_CHANGES_MEANING) ? PQB_KIND_OTHER : PQB_KIND_QUERY;
    return !(what.traits & PQBI_SQL_MAY_COMMIT) &&
                   pqbi_token_in(verb, "create alter drop comment security grant revoke truncate")
               ? PQB_KIND_DEFINITION
               : PQB_KIND_OTHER;
}
