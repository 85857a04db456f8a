#include "account.h"

#include "messages.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { REASONS_TO_SAY = 5, MANY_UNMERGED = 10000 };

void account_count(account *books, const char *why_not)
{
    if (books->has_counted_all)
        return;
    books->ran++;
    books->merged += why_not == NULL;
    for (size_t n = 0; why_not != NULL && n < MOST_REASONS; n++) {
        reason *const one = &books->reasons[n];
        if (one->sentence == NULL || one->sentence == why_not) {
            one->sentence = why_not;
            one->count++;
            return;
        }
    }
}

void account_close(account *books)
{
    books->has_done = true;
    books->has_open = books->has_doubt = false;
}

void account_leave_open(account *books, place at)
{
    if (!books->has_open)
        books->open = at;
    books->has_open = true;
}

void account_doubt(account *books, place at, uint64_t last_line)
{
    account_leave_open(books, at);
    books->has_doubt = true;
    books->doubt = at;
    books->doubt.line = last_line;
}

static void say_how_to_resume(const options *given, place from, const char *condition)
{
    const bool several = given->file_count > 1;
    char nth[24] = "";

    if (from.nth > 0)
        snprintf(nth, sizeof nth, "+%" PRIu64, from.nth);
    say(NULL, "%s, run it again with --from-line=%s%s%" PRIu64 "%s", condition,
        several ? given->files[from.file] : "", several ? ":" : "", from.line, nth);
}

void account_say_how_far(const account *books, const options *given, place next)
{
    const place from = books->has_open ? books->open : next;
    const bool has_resumed = place_is_before((place){.line = 1}, given->from);
    char nth[48] = "";

    if (from.nth > 0)
        snprintf(nth, sizeof nth, "statement %" PRIu64 " on ", from.nth + 1);
    if (books->has_done)
        say(NULL, "all before %sline %" PRIu64 " of %s is committed%s%s%s", nth, from.line,
            from.name, books->has_prepared ? " or prepared" : "",
            given->keep_going && books->failed > 0 ? ", except for what has failed" : "",
            books->has_doubt ? "" : ", and nothing from there on");
    else if (!books->has_doubt)
        say(NULL, "nothing was committed%s", has_resumed ? " by this run" : "");

    if (books->has_doubt) {
        say(NULL,
            "it is unknown how much was committed from line %" PRIu64 " of %s to line %" PRIu64
            " of %s; nothing after that was",
            from.line, from.name, books->doubt.line, books->doubt.name);
        say_how_to_resume(given, from, "if none of that was kept");
    } else if (books->has_done) {
        say_how_to_resume(given, from, "to go on");
    }
}

void account_say_summary(const account *books, const options *given, double seconds)
{
    char failures[48] = "";

    if (books->failed > 0)
        snprintf(failures, sizeof failures, ", %" PRIu64 " failed", books->failed);
    say(NULL, "%" PRIu64 " statement%s ran in %.2f s, %" PRIu64 " of them merged%s%s", books->ran,
        books->ran == 1 ? "" : "s", seconds, books->merged, failures,
        !given->reasons && books->ran - books->merged >= MANY_UNMERGED
            ? "; --reasons tells why not all"
            : "");
}

static int commonest_first(const void *one, const void *other)
{
    const uint64_t a = ((const reason *)one)->count;
    const uint64_t b = ((const reason *)other)->count;

    return (a < b) - (a > b);
}

/* A sentence gives its advice behind a semicolon. NULL if that also suits the author of a file. */
static const char *other_advice(const char *advice)
{
    static const char *const replacements[][2] = {
        {"PQB_INDEPENDENT", "; use -1"},
        {"give the numbers as values", "; use -1 without --keep-going, or write the numbers out"},
        {"PQB_REGROUP", "; put statements together that differ only in plain values"},
        {"a batch of its own", "; keep queries apart from runs of writes"},
        {"PQB_", ""}};

    for (size_t n = 0; n < sizeof replacements / sizeof *replacements; n++)
        if (strstr(advice, replacements[n][0]) != NULL)
            return replacements[n][1];
    return NULL;
}

void account_say_reasons(account *books)
{
    qsort(books->reasons, MOST_REASONS, sizeof *books->reasons, commonest_first);
    for (size_t n = 0; n < REASONS_TO_SAY && books->reasons[n].count > 0; n++) {
        const reason *const one = &books->reasons[n];
        const size_t length = strcspn(one->sentence, ";");
        const char *const advice = other_advice(one->sentence + length);
        say(NULL, "%" PRIu64 " not merged: %.*s%s", one->count, (int)length, one->sentence,
            advice != NULL ? advice : one->sentence + length);
    }
}
