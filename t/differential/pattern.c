#include "pattern.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The next bar or closing brace that is not within other braces, or the terminator. */
static const char *choice_end(const char *at)
{
    for (int depth = 0; *at && (depth > 0 || (*at != '|' && *at != '}')); at++)
        depth += (*at == '{') - (*at == '}');
    return at;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the patterns, which are fixed. */
static void expand_choice(dice *d, const vocabulary *words, const char *at, FILE *out)
{
    for (const char *const end = choice_end(at); at < end; at++) {
        if (*at == '{') {
            const char *chosen = NULL;
            for (size_t seen = 1; *at != '}'; seen++) {
                CHECK(*at != '\0');
                if (roll(d, seen) == 0)
                    chosen = at + 1;
                at = choice_end(at + 1);
            }
            expand_choice(d, words, chosen, out);
        } else if (*at != '@') {
            fputc(*at, out);
        } else if (*++at == '+') {
            fputs("||", out);
        } else {
            CHECK(words->of[(size_t)*at] != NULL);
            expand_choice(d, words, words->of[(size_t)*at], out);
        }
    }
}

const char *expand(dice *d, const vocabulary *words, const char *pattern)
{
    test_text written;
    FILE *const out = test_text_open(&written);

    expand_choice(d, words, pattern, out);
    char *const text = test_text_close(&written);
    const char *kept = test_format("%s", text);
    free(text);
    return kept;
}

slotted_sql expand_statement(dice *d, const vocabulary *words, const char *pattern)
{
    const char *rest = expand(d, words, pattern);
    slotted_sql made = {.sql = ""};
    int count = 0;

    for (const char *mark; (mark = strchr(rest, '?')) != NULL; rest = mark + 2) {
        CHECK(count < MAX_VALUES);
        made.slots[count++] = mark[1];
        made.sql = test_format("%s%.*s$%d", made.sql, (int)(mark - rest), rest, count);
    }
    made.sql = test_format("%s%s", made.sql, rest);
    return made;
}
