#include "csv.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { READ_SIZE = 256 << 10 };

struct csv_reader {
    int descriptor;
    csv_wait_fn wait;
    void *data;
    const char *error;
    bool ended;
    uint64_t line;
    size_t start, end; /* the unread part of input */
    size_t next_start; /* where the peeked record ends */
    csv_record record;
    /* Only the pages that the longest record touches take up memory. */
    char input[CSV_MAX_RECORD + READ_SIZE];
    char decoded[CSV_MAX_RECORD + READ_SIZE + 1];
};

typedef struct {
    const char *at;
    const char *end;
    char *out;
    char delimiter;
} cursor;

csv_reader *csv_open(int descriptor, csv_wait_fn wait, void *data)
{
    csv_reader *reader = calloc(1, sizeof *reader);

    if (reader) {
        reader->descriptor = descriptor;
        reader->wait = wait;
        reader->data = data;
        reader->line = 1;
    }
    return reader;
}

void csv_close(csv_reader *reader)
{
    free(reader);
}

static void read_more(csv_reader *reader)
{
    reader->end -= reader->start;
    memmove(reader->input, reader->input + reader->start, reader->end);
    reader->start = 0;
    if (reader->end > CSV_MAX_RECORD) {
        reader->error = "a row is longer than 16 MB; is a quote left open?";
    } else if (!reader->wait(reader->data)) {
        reader->error = "interrupted";
    } else {
        const ssize_t got = read(reader->descriptor, reader->input + reader->end, READ_SIZE);

        if (got >= 0) {
            reader->end += (size_t)got;
            reader->ended = got == 0;
        } else if (errno != EINTR && errno != EAGAIN) {
            reader->error = strerror(errno);
        }
    }
}

static bool is_padding(const cursor *c, char byte)
{
    return (byte == ' ' || byte == '\t') && byte != c->delimiter;
}

static bool at_field_end(const cursor *c)
{
    return c->at == c->end || *c->at == c->delimiter || *c->at == '\n' || *c->at == '\r';
}

/* Returns false if the closing quote is missing. */
static bool decode_quoted(cursor *c)
{
    for (c->at++; c->at < c->end; *c->out++ = *c->at++)
        if (*c->at == '"' && (++c->at == c->end || *c->at != '"'))
            return true;
    return false;
}

static csv_field decode_field(cursor *c, const char **fault)
{
    csv_field field = {c->out, 0, false};

    while (c->at < c->end && is_padding(c, *c->at))
        c->at++;
    field.quoted = c->at < c->end && *c->at == '"';
    if (field.quoted && !decode_quoted(c))
        *fault = "a quote is never closed, so the row runs to the end of the input";

    const char *const unquoted = c->out;
    while (!at_field_end(c))
        *c->out++ = *c->at++;
    while (c->out > unquoted && is_padding(c, c->out[-1]))
        c->out--;
    if (field.quoted && c->out > unquoted)
        *fault = "text follows a closing quote; write a quote inside quotes twice";

    field.length = (size_t)(c->out - field.text);
    *c->out++ = '\0';
    return field;
}

/* Returns false if the record may go on in input that has not been read yet. */
static bool split(csv_reader *reader, char delimiter)
{
    cursor c = {reader->input + reader->start, reader->input + reader->end, reader->decoded,
                delimiter};
    csv_record *record = &reader->record;

    record->line = reader->line;
    record->raw = c.at;
    record->fault = NULL;
    record->count = 0;
    for (;; c.at++) {
        const csv_field field = decode_field(&c, &record->fault);

        if (record->count < CSV_MAX_FIELDS)
            record->fields[record->count++] = field;
        else
            record->fault = "too many fields";
        if (c.at == c.end || *c.at != delimiter)
            break;
    }
    record->raw_length = (size_t)(c.at - record->raw);
    if (memchr(record->raw, '\0', record->raw_length))
        record->fault = "a zero byte, which PostgreSQL's text cannot hold";

    if (c.at < c.end && *c.at == '\r')
        c.at++;
    const bool complete = c.at < c.end || reader->ended;
    if (c.at < c.end && *c.at == '\n')
        c.at++;
    reader->next_start = (size_t)(c.at - reader->input);
    return complete;
}

static bool skip_mark(csv_reader *reader, const char *mark)
{
    const size_t length = strlen(mark);

    if (reader->end - reader->start < length ||
        memcmp(reader->input + reader->start, mark, length) != 0)
        return false;
    reader->start += length;
    return true;
}

csv_record *csv_peek(csv_reader *reader, char delimiter)
{
    while (!reader->error) {
        /* On any line, because files that were joined keep their marks. */
        skip_mark(reader, "\xEF\xBB\xBF");
        if (reader->line == 1 && (skip_mark(reader, "\xFF\xFE") || skip_mark(reader, "\xFE\xFF")))
            reader->error = "the input is UTF-16; pass it through iconv -f UTF-16 -t UTF-8";
        else if (reader->ended && reader->start == reader->end)
            break;
        else if (split(reader, delimiter))
            return &reader->record;
        else
            read_more(reader);
    }
    return NULL;
}

void csv_advance(csv_reader *reader)
{
    for (size_t i = reader->start; i < reader->next_start; i++) {
        const bool before_newline = i + 1 < reader->next_start && reader->input[i + 1] == '\n';

        if (reader->input[i] == '\n' || (reader->input[i] == '\r' && !before_newline))
            reader->line++;
    }
    reader->start = reader->next_start;
}

uint64_t csv_line(const csv_reader *reader)
{
    return reader->line;
}

const char *csv_error(const csv_reader *reader)
{
    return reader->error;
}

bool csv_is_blank_from(const csv_record *record, size_t first)
{
    for (size_t i = first; i < record->count; i++)
        if (record->fields[i].length > 0)
            return false;
    return true;
}
