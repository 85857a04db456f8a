#include "backlog.h"

#include "messages.h"
#include "progress.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_BYTES = 8 * 1024 * 1024 };

struct backlog_entry {
    backlog_entry *next;
    place at;
    int64_t attempt;
    bool is_notice;
    size_t length;
    char text[];
};

static backlog_entry *append(backlog *log, place at, int64_t attempt, size_t length)
{
    backlog_entry *const entry = malloc(sizeof *entry + length + 1);

    if (entry == NULL)
        return NULL;
    *entry = (backlog_entry){.at = at, .attempt = attempt, .length = length};
    *(log->first != NULL ? &log->last->next : &log->first) = entry;
    log->last = entry;
    log->size += sizeof *entry + length;
    return entry;
}

static void discard(backlog *log, backlog_entry **link)
{
    backlog_entry *const entry = *link;

    *link = entry->next;
    log->size -= sizeof *entry + entry->length;
    free(entry);
}

void backlog_add_notice(backlog *log, place at, int64_t attempt, const char *text)
{
    backlog_entry *const entry = append(log, at, attempt, strlen(text));

    if (entry == NULL) {
        say_text(&at, text);
        return;
    }
    entry->is_notice = true;
    memcpy(entry->text, text, entry->length + 1);
}

/* Returns their length. With a NULL to, it only measures them. */
static size_t write_rows(char *to, const pqb_batch *batch, size_t i)
{
    size_t total = 0;

    for (size_t row = 0; row < pqb_row_count(batch, i); row++) {
        for (size_t column = 0;; column++) {
            const char *value = "";
            size_t length = 0;
            const int code = pqb_get_text(batch, i, row, column, &value, &length);
            if (code != PQB_OK && code != PQB_E_NULL)
                break;
            if (to != NULL) {
                if (column > 0)
                    to[total - 1] = '|';
                memcpy(to + total, value, length);
                to[total + length] = '\n';
            }
            total += length + 1;
        }
    }
    return total;
}

void backlog_add_rows(backlog *log, place at, int64_t attempt, const pqb_batch *batch, size_t i)
{
    const size_t length = write_rows(NULL, batch, i);
    backlog_entry *const entry = length > 0 ? append(log, at, attempt, length) : NULL;

    if (entry != NULL)
        write_rows(entry->text, batch, i);
    log->has_lost_rows |= entry == NULL && length > 0;
}

void backlog_rewind(backlog *log, place at, int64_t attempt)
{
    for (backlog_entry **link = &log->first; *link != NULL;) {
        backlog_entry *const entry = *link;
        if (entry->attempt < attempt && !place_is_before(entry->at, at)) {
            discard(log, link);
            continue;
        }
        /* It came before it was known where the attempt had begun. */
        if (entry->attempt == attempt)
            entry->at = at;
        log->last = entry;
        link = &entry->next;
    }
}

void backlog_print(backlog *log, const place *at, bool has_succeeded)
{
    while (log->first != NULL && (at == NULL || !place_is_before(*at, log->first->at))) {
        const backlog_entry *const entry = log->first;
        if (entry->is_notice) {
            say_text(&entry->at, entry->text);
        } else if (has_succeeded) {
            progress_hide();
            fwrite(entry->text, 1, entry->length, stdout);
        }
        discard(log, &log->first);
    }
}

void backlog_limit(backlog *log)
{
    if (log->size > MOST_BYTES)
        backlog_print(log, NULL, true);
}
