/* One file or pipe, read through a window that grows only to hold a long statement. */
#ifndef PQBATCH_CLI_INPUT_H
#define PQBATCH_CLI_INPUT_H

#include "messages.h"

/* The protocol's limit on a message, less room for its other fields. */
enum { LONGEST_STATEMENT = 0x3FFFFFFF - 1024 };

/* Called when no input has come for a moment, and then now and again. Its failure ends the read. */
typedef status (*input_quiet_fn)(void *data);

typedef struct input {
    const char *name;
    input_quiet_fn on_quiet;
    void *data;

    char *text;      /* what has been read and not taken, with a terminator */
    size_t length;   /* of that; it may hold zero bytes too */
    bool has_ended;  /* there is no more to read */
    uint64_t line;   /* that text starts on */
    uint64_t offset; /* the bytes that have been taken */

    int descriptor;
    char *window;
    size_t capacity;
    int64_t waited_ms; /* since on_quiet was last called */
} input;

/* The size of a regular file; else 0. "-" is standard input. */
uint64_t input_size(const char *path);

/* Refuses a file that is no text. Close it in any case. */
status input_open(input *in, const char *path, input_quiet_fn on_quiet, void *data);
void input_close(input *in);

/* Adds to the text, or finds that the file has ended. The text moves. */
status input_read_more(input *in);

/* The number of line ends in so many bytes of the text. */
uint64_t input_count_lines(const input *in, size_t length);

/* Passes over so many bytes of the text. They stay where they are until the next read. */
void input_take(input *in, size_t length);

#endif
