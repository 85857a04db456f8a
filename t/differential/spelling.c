/* Writes a statement's values into its SQL, in every spelling that a server accepts. */
#include "generate.h"

#include <stdlib.h>
#include <string.h>

static bool is_number(const char *value)
{
    const char *const digits = value + (*value == '-');
    char *end = NULL;

    (void)strtod(digits, &end);
    return strspn(digits, "0123456789.e-") == strlen(digits) && end > digits && *end == '\0';
}

static const char *spell_number(dice *d, const char *value, bool is_rare)
{
    const char *const sign = *value == '-' ? "-" : "";
    const char *const digits = value + strlen(sign);

    switch (is_rare ? roll(d, 8) : -1) {
    case 0:
        return test_format("%s 00%s", sign, digits);
    case 1:
        return test_format("%s%s", value, strpbrk(digits, ".e") ? "" : ".0");
    case 2:
        return test_format("%s%s", value, strchr(digits, 'e') ? "" : "E+0");
    case 3:
        return test_format("%s0x%llx", sign, strtoull(digits, NULL, 10));
    case 4:
        return test_format("%s0_%s", sign, digits);
    case 5:
        return test_format("+ %s", value);
    case 6:
        return test_format("%s::%s", value, chance(d, 50) ? "int8" : "numeric(9, 1)");
    default:
        return value;
    }
}

/* The inside of a string. A wide character stays whole, whatever its bytes look like. */
static const char *quoted(world *w, const char *value, bool has_escapes, bool is_rare)
{
    static const char *const escapes[] = {"\\x%02x", "\\%03o", "\\u%04X", "\\U%08x"};
    const size_t wide = strlen(w->wide_character);
    const char *done = "";

    for (const char *at = value; *at != '\0'; at++) {
        const char *piece = test_format("%c", *at);
        if (strncmp(at, w->wide_character, wide) == 0) {
            piece = w->wide_character;
            at += wide - 1;
        } else if (has_escapes && is_rare && chance(&w->dice, 30)) {
            piece = test_format(PICK(&w->dice, escapes), (unsigned char)*at);
        } else if (*at == '\'') {
            piece = has_escapes && chance(&w->dice, 50) ? "\\'" : "''";
        } else if (has_escapes && (*at == '\\' || *at == '\n')) {
            piece = *at == '\n' ? "\\n" : "\\\\";
        }
        done = test_format("%s%s", done, piece);
    }
    return done;
}

static const char *spell_string(world *w, const char *value, bool is_rare)
{
    dice *d = &w->dice;
    const char *const plain = quoted(w, value, w->escapes_strings, is_rare);

    switch (roll(d, is_rare ? 9 : 5)) {
    case 0:
        return test_format("%c'%s'", chance(d, 50) ? 'E' : 'e', quoted(w, value, true, true));
    case 1:
        return test_format(chance(d, 50) ? "$$%s$$" : "$x$%s$x$", value);
    case 5:
        return test_format("'' -- '\n'%s'", plain);
    case 6:
        return test_format("U&'%s' UESCAPE '!'", quoted(w, value, false, false));
    case 7:
        return test_format("N'%s'", plain);
    case 8:
        return test_format("%c'%s'", chance(d, 50) ? 'B' : 'x', plain);
    default:
        return test_format("'%s'", plain);
    }
}

static const char *spell(world *w, const statement *row, int n, int rare)
{
    dice *d = &w->dice;
    const char *const value = row->values[n];
    const bool is_rare = chance(d, rare);

    if (value == NULL)
        return chance(d, 50) ? "NULL" : "null";
    if (row->types[n] != 0) {
        const char *const string = spell_string(w, value, is_rare);
        const char *const type =
            test_query(w->converter, test_format("SELECT %u::regtype", row->types[n]));
        return !is_rare        ? test_format("%s::%s", string, type)
               : chance(d, 50) ? test_format("%s %s", type, string)
                               : test_format("%s::%s::%s", string, type, type);
    }
    if (strcmp(value, "t") == 0 || strcmp(value, "off") == 0)
        return *value == 't' ? "true" : "FALSE";
    return is_number(value) && chance(d, 90) ? spell_number(d, value, is_rare)
                                             : spell_string(w, value, is_rare);
}

/* A parameter in a string or a comment is replaced too, which both sides then read alike. */
static const char *with_values(world *w, const char *at, const char *end, const statement *row,
                               int rare)
{
    const char *done = "";

    for (const char *mark; (mark = memchr(at, '$', (size_t)(end - at))) != NULL;) {
        char *after = NULL;
        const long n = strtol(mark + 1, &after, 10);
        const bool is_value = n >= 1 && n <= row->count;
        done = test_format("%s%.*s%s", done, (int)(mark - at), at,
                           is_value ? spell(w, row, (int)n - 1, rare) : "$");
        at = is_value ? after : mark + 1;
    }
    return test_format("%s%.*s", done, (int)(end - at), at);
}

static const char *end_of_row(const char *at)
{
    for (int depth = 0; *at != '\0'; at++)
        if ((depth += (*at == '(') - (*at == ')')) == 0)
            return at + 1;
    return at;
}

void write_values(world *w, const shape *form, temper mood, statement *out)
{
    dice *d = &w->dice;
    const char *const sql = out->sql;
    const char *const end = sql + strlen(sql);
    const char *const values = strstr(sql, "VALUES (");
    const char *const row = values != NULL ? strchr(values, '(') : end;
    const char *text = sql;

    if (mood.writing >= WITH_LITERALS) {
        text = with_values(w, sql, end_of_row(row), out, mood.rare_spellings);
        while (mood.writing == WITH_SEVERAL_ROWS && values != NULL && chance(d, 50)) {
            statement more = {0};
            fill_values(w, form, (temper){.repeats = mood.repeats}, &more);
            text = test_format("%s, %s", text,
                               with_values(w, row, end_of_row(row), &more, mood.rare_spellings));
        }
        text = test_format("%s%s", text,
                           with_values(w, end_of_row(row), end, out, mood.rare_spellings));
        out->count = 0;
    }
    out->sql = test_format("%s%s%s", expand(d, NULL, "{||/* '{1|2|3} */|-- \\{1|2}\n| \n}"), text,
                           expand(d, NULL, "{|| /* /* {1|2|3} */ */| --'|\t}"));
}
