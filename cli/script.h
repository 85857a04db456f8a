/* Takes the statements, commands and COPY data out of one input. */
#ifndef PQBATCH_CLI_SCRIPT_H
#define PQBATCH_CLI_SCRIPT_H

#include "input.h"

#include <pqbatch.h>

/* A statement, or a backslash command. */
typedef struct item {
    char *text;       /* NULL at the end of the file. It lasts until the script is next read */
    const char *verb; /* the same, without the comments in front */
    bool is_command;
    pqb_kind kind;
    place at;
    uint64_t first_line; /* of the comments in front */
    uint64_t last_line;
    uint64_t end_offset; /* in all the files together */
} item;

static inline bool prepares_transaction(const item *statement)
{
    return statement->kind == PQB_KIND_CONTROL && (statement->verb[0] | ' ') == 'p';
}

typedef enum {
    COPY_NONE,       /* no data is due */
    COPY_START,      /* none of it has been read */
    COPY_LINE_START, /* the next line may be the one that ends it */
    COPY_IN_LINE,
    COPY_BINARY /* it goes on to the end of the file */
} copy_state;

typedef struct script {
    input in;
    size_t file;
    uint64_t start_offset; /* the size of the files before it */
    place last;            /* of the item that was read last */
    uint64_t previous_end; /* the last line of the item before it, with any data */
    char *terminator;      /* of that item, where the input has the byte below */
    char hidden;
    bool ends_with_crlf; /* the last line that is known to end outside quotes */
    bool may_be_stale;   /* a query on its way could change how strings are read */
    copy_state copy;
    status copy_status; /* why the data could not be read */
} script;

/* pg tells the encoding and the syntax of strings. Data of a COPY that is unread is passed over. */
status script_next(script *from, const PGconn *pg, item *next);

/* Where the run would go on, if the items that have been read were all done. */
place script_place(const script *from);

/* A pqb_source_fn, for the COPY that script_next has given last. */
int64_t script_read_copy(void *data, void *buffer, size_t capacity);

#endif
