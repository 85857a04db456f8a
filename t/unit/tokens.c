/* The scanner, against fixed cases and against the server's own. */
#include "dice.h"
#include "sql/scan.h"

#include <string.h>

static pqbi_dialect dialect_of(const char *encoding, bool standard_strings)
{
    return (pqbi_dialect){pg_char_to_encoding(encoding), standard_strings};
}

/* Each token as a letter for its kind, then its text in angle brackets. */
static const char *tokens_of(const char *sql, pqbi_dialect dialect)
{
    pqbi_scanner scanner = {sql, dialect};
    const char *all = "";

    for (pqbi_token token; (token = pqbi_scan_next(&scanner)).kind != PQBI_TOKEN_END;)
        all =
            test_format("%s%c<%.*s>", all, ".wqsnpo,!"[token.kind], (int)token.length, token.text);
    return all;
}

SCENARIO(kinds_of_token)
{
    static const char *const cases[][2] = {
        {"a$1 $1 \"a\"\"b\" U&\"c\"", "w<a$1>p<$1>q<\"a\"\"b\">q<U&\"c\">"},
        {"/* a /* b */ c */x-- y\rz", "w<x>w<z>"},
        {"'a''b' E'\\'' N'c' B'1''0'", "s<'a''b'>s<E'\\''>s<N'c'>s<B'1'>s<'0'>"},
        {"E'a' -- c\n '\\'' 'b'", "s<E'a' -- c\n '\\''>s<'b'>"},
        {"'a'/**/\n'b'", "s<'a'>s<'b'>"},
        {"$a$ $$ $b$a$ $$;$$", "s<$a$ $$ $b$a$>s<$$;$$>"},
        {"1 1. .5 1e-3 1..2", "n<1>n<1.>n<.5>n<1e-3>n<1>,<..>n<2>"},
        {"=-1 @- <>/**/ => ::", "o<=>o<->n<1>o<@->o<<>>,<=>>,<::>"},
        {"0x1F 1_0 $1a \v", "!<0>w<x1F>!<1>w<_0>!<$1>w<a>!<\v>"},
        {"\"\" $a {", "!<\"\">!<$>w<a>!<{>"},
        {"/* /* */", "!</* /* */>"},
        {"E'\\", "!<E'\\>"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        CHECK_STR(tokens_of(cases[i][0], dialect_of("UTF8", true)), cases[i][1]);
    CHECK_STR(tokens_of("'\\'a'", dialect_of("UTF8", false)), "s<'\\'a'>");
    CHECK_STR(tokens_of("E'\x95\\' a", dialect_of("SJIS", true)), "s<E'\x95\\'>w<a>");
    CHECK_STR(tokens_of("E'\x81_' a\x81\xB0", dialect_of("SHIFT_JIS_2004", true)),
              "!<E'\x81_'>!<a\x81\xB0>");
    CHECK_STR(tokens_of("a\x81", dialect_of("GB18030", true)), "w<a\x81>");
}

static const char *name_of(const char *sql, const char *encoding)
{
    const pqbi_dialect dialect = dialect_of(encoding, true);
    pqbi_scanner scanner = {sql, dialect};
    char *name = test_alloc(PQBI_NAME_SIZE);

    return pqbi_token_name(pqbi_scan_next(&scanner), name) ? name : "(unsure)";
}

SCENARIO(names)
{
    CHECK_STR(name_of("My_Table$1", "UTF8"), "my_table$1");
    CHECK_STR(name_of("\"A \"\"b\"\"\"", "UTF8"), "A \"b\"");
    CHECK_STR(name_of("\"\x83\x41\"", "SJIS"), "\x83\x41");
    CHECK_STR(name_of(test_format("a%062d", 0), "UTF8"), test_format("a%062d", 0));
    CHECK_STR(name_of(test_format("a%063d", 0), "UTF8"), "(unsure)");
    CHECK_STR(name_of(test_format("\"%064d\"", 0), "UTF8"), "(unsure)");
    CHECK_STR(name_of("\xC9t\xC9", "LATIN1"), "(unsure)");
    CHECK_STR(name_of("U&\"\\0061\"", "UTF8"), "(unsure)");
    CHECK_STR(name_of("'a'", "UTF8"), "(unsure)");
}

static const char *random_text(dice *d, const char *wide_character)
{
    static const char *const pieces[] = {
        "'",   "'",    "'",  "''",   "\\", "\\'", "\"",  "\"",  "E'", "e'", "B'", "x'", "N'",
        "U&'", "u&\"", "$",  "$$",   "$$", "$a$", "$a$", "$A$", "$1", "--", "/*", "/*", "*/",
        "*/",  "\n",   "\r", "'\n'", " ",  " ",   "\t",  "\f",  "\v", "a",  "e",  "u",  "_",
        "1",   "0",    ".",  "..",   "1e", "+",   "-",   "*",   "/",  "<",  ">",  "=",  "!",
        "@",   "&",    "|",  "`",    "%",  ":",   ",",   "[",   ")",  "{"};
    const char *text = "";

    for (int left = 1 + roll(d, 12); left > 0; left--)
        text = test_format("%s%s", text, chance(d, 12) ? wide_character : PICK(d, pieces));
    return text;
}

/*
 * Nothing may follow CHECKPOINT, so the server's complaint quotes the first token after it.
 * Returns whether the two scanners could be compared.
 */
static bool compare_first_token(PGconn *pg, const char *text, pqbi_token ours)
{
    /* The server makes two tokens of N'...'. */
    if (ours.length > 1 && strchr("Nn", ours.text[0]) && ours.text[1] == '\'') {
        text = ++ours.text;
        ours.length--;
    }

    PGresult *result = PQprepare(pg, "", test_format("CHECKPOINT %s", text), 0, NULL);
    const char *field = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    const char *complaint = test_format("%s", field ? field : "");

    PQclear(result);
    if (ours.kind == PQBI_TOKEN_END) {
        CHECK_STR(complaint, "");
        return true;
    }
    /* To look for UESCAPE, the server reads on past a U& token. */
    const bool looks_ahead = ours.length > 2 && ours.text[1] == '&';
    if (strncmp(complaint, "syntax error", strlen("syntax error")) != 0) {
        CHECK(ours.kind == PQBI_TOKEN_BAD || looks_ahead || strstr(complaint, "Unicode") ||
              strstr(complaint, "invalid byte") || strstr(complaint, "unsafe use") ||
              strstr(complaint, "parameter number"));
        return false;
    }
    if (ours.kind == PQBI_TOKEN_BAD) {
        /* Only what the versions dispute, or a stray character, is bad to us alone. */
        CHECK(strchr(text, '\v') || strchr("0123456789.$\\{", ours.text[0]));
        return false;
    }
    CHECK_STR(complaint,
              test_format("syntax error at or near \"%.*s\"", (int)ours.length, ours.text));
    return true;
}

static void compare_random_texts(PGconn *pg, dice *d, const char *wide_character)
{
    const pqbi_dialect dialect = {
        PQclientEncoding(pg),
        strcmp(PQparameterStatus(pg, "standard_conforming_strings"), "on") == 0};
    const int texts = test_full() ? 3000 : 150;
    int compared = 0;

    for (int i = 0; i < texts; i++) {
        pqbi_scanner scanner = {random_text(d, wide_character), dialect};
        pqbi_token token;
        do {
            const char *rest = scanner.next;
            test_context("%s, standard strings %d: <%s>", pg_encoding_to_char(dialect.encoding),
                         dialect.standard_strings, rest);
            token = pqbi_scan_next(&scanner);
            compared += compare_first_token(pg, rest, token);
        } while (token.kind != PQBI_TOKEN_END);
    }
    CHECK(compared > 2 * texts);
}

SCENARIO(agrees_with_server)
{
    /* Where the encoding has one, a character that ends in the byte of a backslash or a letter. */
    static const char *const encodings[][2] = {{"UTF8", "\xE8\xA1\xA8"},
                                               {"LATIN1", "\xE9"},
                                               {"EUC_JP", "\xC9\xBD"},
                                               {"SJIS", "\x95\x5C"},
                                               {"SJIS", "\xB1"},
                                               {"SHIFT_JIS_2004", "\x95\x5C"},
                                               {"BIG5", "\xB3\x5C"},
                                               {"GBK", "\x81\x5C"},
                                               {"UHC", "\x81\x45"},
                                               {"GB18030", "\x81\x5C"},
                                               {"GB18030", "\x81\x30\x84\x36"},
                                               {"JOHAB", "\xD0\xA1"}};
    PGconn *pg = test_connect();
    dice d = {1};

    test_watchdog(600);
    test_query(pg, "SET backslash_quote = on; SET client_min_messages = error");
    for (size_t i = 0; i < COUNT_OF(encodings); i++) {
        CHECK_INT(PQsetClientEncoding(pg, encodings[i][0]), 0);
        test_query(pg, "SET standard_conforming_strings = on");
        compare_random_texts(pg, &d, encodings[i][1]);
        test_query(pg, "SET standard_conforming_strings = off");
        compare_random_texts(pg, &d, encodings[i][1]);
    }
    PQfinish(pg);
}

SCENARIO(a_script_is_split_where_psql_splits_it)
{
    static const struct {
        const char *text;
        pqb_piece kind;
        const char *piece, *from_mark;
    } cases[] = {
        {" -- a;\n;; /* b; */ SELECT 1; c", PQB_PIECE_STATEMENT, "/* b; */ SELECT 1;", "SELECT 1;"},
        {"a ';''' E'\\';' \";\" $x$;$$;$x$ (;) /*/*;*/;*/ b$$; c", PQB_PIECE_STATEMENT,
         "a ';''' E'\\';' \";\" $x$;$$;$x$ (;) /*/*;*/;*/ b$$;", NULL},
        {"CREATE OR REPLACE FUNCTION f(begin int) BEGIN ATOMIC a; CASE END; END; b",
         PQB_PIECE_STATEMENT,
         "CREATE OR REPLACE FUNCTION f(begin int) BEGIN ATOMIC a; CASE END; END;", NULL},
        {"BEGIN; END;", PQB_PIECE_STATEMENT, "BEGIN;", NULL},
        {"a); b", PQB_PIECE_STATEMENT, "a);", NULL},
        {"a b -- c", PQB_PIECE_UNFINISHED, "a b", NULL},
        {"a $", PQB_PIECE_UNFINISHED, "a $", NULL},
        {"-- a\n-- b", PQB_PIECE_NONE, "-- b", ""},
        {"a 'b;", PQB_PIECE_UNCLOSED, "a 'b;", "'b;"},
        {"a $$b;", PQB_PIECE_UNCLOSED, "a $$b;", "$$b;"},
        {"a /* b;", PQB_PIECE_UNCLOSED, "a /* b;", "/* b;"},
        {"/* a */ \\c b;\r\nc", PQB_PIECE_COMMAND, "\\c b;", NULL},
        {"a \\gset\n", PQB_PIECE_COMMAND, "a \\gset", "\\gset"},
        {NULL, PQB_PIECE_NONE, "", NULL},
    };

    for (size_t n = 0; n < COUNT_OF(cases); n++) {
        const char *const text = cases[n].text != NULL ? cases[n].text : "";
        size_t start = 0, mark = 0, end = 0;

        test_context("%s", text);
        CHECK_INT(pqb_split(NULL, cases[n].text, &start, &mark, &end), cases[n].kind);
        CHECK_STR(test_format("%.*s", (int)(end - start), text + start), cases[n].piece);
        CHECK_STR(test_format("%.*s", (int)(end - mark), text + mark),
                  cases[n].from_mark != NULL ? cases[n].from_mark : cases[n].piece);
    }
}

SCENARIO(a_statement_has_a_kind)
{
    static const struct {
        const char *sql;
        pqb_kind kind;
    } cases[] = {
        {"/* a */ insert into t values (1)", PQB_KIND_WRITE},
        {"(SELECT 1)", PQB_KIND_QUERY},
        {"SELECT 1 INTO t", PQB_KIND_OTHER},
        {"SELECT pg_catalog.set_config('search_path', '', false);", PQB_KIND_SETTING},
        {"SELECT set_config('search_path', '', false), f()", PQB_KIND_OTHER},
        {"CREATE INDEX ON t (a)", PQB_KIND_DEFINITION},
        {"CREATE INDEX CONCURRENTLY ON t (a)", PQB_KIND_OTHER},
        {"DROP DATABASE d", PQB_KIND_OTHER},
        {"LOCK t", PQB_KIND_OTHER},
        {"END;", PQB_KIND_CONTROL},
        {"COPY t FROM stdin;", PQB_KIND_COPY_IN},
        {"COPY t TO stdout;", PQB_KIND_COPY_OUT},
        {"COPY t TO '/dev/null';", PQB_KIND_OTHER},
        {NULL, PQB_KIND_OTHER},
    };

    for (size_t n = 0; n < COUNT_OF(cases); n++) {
        test_context("case %zu", n);
        CHECK_INT(pqb_kind_of(NULL, cases[n].sql), cases[n].kind);
    }
}
