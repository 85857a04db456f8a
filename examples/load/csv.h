/* Reads CSV records from a descriptor, with LF, CRLF or CR line ends. */
#ifndef LOAD_CSV_H
#define LOAD_CSV_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { CSV_MAX_RECORD = 16 << 20, CSV_MAX_FIELDS = 1700 };

typedef struct {
    char *text; /* terminated, without its quotes or the spaces around it */
    size_t length;
    bool quoted;
} csv_field;

typedef struct {
    uint64_t line;   /* where it starts, from 1 */
    const char *raw; /* as it was read, without its line end */
    size_t raw_length;
    const char *fault; /* why it is not well formed, or NULL */
    size_t count;
    csv_field fields[CSV_MAX_FIELDS];
} csv_record;

/* Called before each read. Returns when there is input, or false to give up reading. */
typedef bool (*csv_wait_fn)(void *data);

typedef struct csv_reader csv_reader;

/* NULL if memory ran out. */
csv_reader *csv_open(int descriptor, csv_wait_fn wait, void *data);
void csv_close(csv_reader *reader);

/* The next record, split at delimiter; NULL at the end or after an error. Lasts until next time. */
csv_record *csv_peek(csv_reader *reader, char delimiter);

/* Moves past the record that csv_peek returned. */
void csv_advance(csv_reader *reader);

/* The line that the next record starts on. */
uint64_t csv_line(const csv_reader *reader);

/* Why reading stopped short of the end, or NULL. */
const char *csv_error(const csv_reader *reader);

/* True if every field from first on is empty. */
bool csv_is_blank_from(const csv_record *record, size_t first);

#endif
