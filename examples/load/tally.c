#include "tally.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

struct waiting_row {
    waiting_row *next;
    uint64_t line;
    size_t length;
    char bytes[]; /* the row as it was read, then a reason, which is empty if the row was sent */
};

static bool is_file_of_size(const char *path, bool empty)
{
    struct stat status;

    return lstat(path, &status) == 0 && S_ISREG(status.st_mode) && (status.st_size == 0) == empty;
}

bool tally_open(tally *self, const layout *table, const char *path, bool append)
{
    const bool holds_rows = is_file_of_size(path, false);

    *self = (tally){.table = table, .path = path, .needs_header = !holds_rows};
    if (holds_rows && !append) {
        fprintf(stderr, "load: %s holds an earlier run's rows; move it, or give --refused\n", path);
        return false;
    }
    self->file = fopen(path, "a");
    if (!self->file)
        perror(path);
    return self->file != NULL;
}

static bool write_refusal(tally *self, const waiting_row *row, const char *reason)
{
    const char delimiter = self->table->delimiter;

    if (self->needs_header)
        fprintf(self->file, LINE_COLUMN "%c" REASON_COLUMN "%c%s\n", delimiter, delimiter,
                self->table->header);
    self->needs_header = false;
    fprintf(self->file, "%" PRIu64 "%c\"", row->line, delimiter);
    for (; *reason; reason++) {
        if (*reason == '"')
            fputc('"', self->file);
        fputc(*reason, self->file);
    }
    fprintf(self->file, "\"%c", delimiter);
    fwrite(row->bytes, 1, row->length, self->file);
    fputc('\n', self->file);
    if (fflush(self->file) == 0 && !ferror(self->file))
        return true;
    perror(self->path);
    return false;
}

static void settle_oldest(tally *self, const char *reason)
{
    waiting_row *row = self->oldest;

    if (self->broken || (reason && !write_refusal(self, row, reason))) {
        self->broken = true;
        return;
    }
    *(reason ? &self->refused : &self->loaded) += 1;
    self->oldest = row->next;
    free(row);
}

static void settle_unsent(tally *self)
{
    while (!self->broken && self->oldest && self->oldest->bytes[self->oldest->length] != '\0')
        settle_oldest(self, self->oldest->bytes + self->oldest->length);
}

bool tally_add(tally *self, const csv_record *record, const char *reason)
{
    const char *const text = reason ? reason : "";
    const size_t text_size = strlen(text) + 1;
    waiting_row *row = malloc(sizeof *row + record->raw_length + text_size);

    if (!row)
        return false;
    row->next = NULL;
    row->line = record->line;
    row->length = record->raw_length;
    memcpy(row->bytes, record->raw, row->length);
    memcpy(row->bytes + row->length, text, text_size);
    *(self->oldest ? &self->newest->next : &self->oldest) = row;
    self->newest = row;
    settle_unsent(self);
    return true;
}

void tally_answer(tally *self, const char *reason)
{
    settle_oldest(self, reason);
    settle_unsent(self);
}

uint64_t tally_first_unsettled(const tally *self)
{
    return self->oldest ? self->oldest->line : 0;
}

void tally_close(tally *self)
{
    while (self->oldest) {
        waiting_row *row = self->oldest;

        self->oldest = row->next;
        free(row);
    }
    fclose(self->file);
    if (is_file_of_size(self->path, true))
        remove(self->path);
}
