#include "recording.h"

#include "../harness/db.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

enum { MOST_NAMES = 4096, SHORTEST_MESSAGE = 5 };

typedef struct {
    const char *name;
    statement parsed;
} named;

static int32_t take_integer(const char **at, int bytes)
{
    uint32_t value = 0;

    for (int i = 0; i < bytes; i++)
        value = value << 8 | (uint8_t) * (*at)++;
    return (int32_t)value;
}

static const char *take_string(const char **at)
{
    const char *const string = *at;

    *at += strlen(string) + 1;
    return string;
}

static statement *statement_named(const char *name)
{
    static named names[MOST_NAMES];

    for (named *entry = names; entry < names + MOST_NAMES; entry++) {
        if (entry->name == NULL)
            entry->name = name;
        if (strcmp(entry->name, name) == 0)
            return &entry->parsed;
    }
    fail("the recording has more than %d prepared statements", MOST_NAMES);
}

static void read_parse(const char *at)
{
    statement *const parsed = statement_named(take_string(&at));

    parsed->sql = take_string(&at);
    parsed->count = take_integer(&at, 2);

    Oid *const types = allocate((size_t)parsed->count * sizeof *types);
    for (int i = 0; i < parsed->count; i++)
        types[i] = (Oid)take_integer(&at, 4);
    parsed->types = parsed->count > 0 ? types : NULL;
}

static statement read_bind(const char *at)
{
    (void)take_string(&at);

    statement bound = *statement_named(take_string(&at));
    const int format_count = take_integer(&at, 2);
    const char *const formats = at;

    at += 2 * (size_t)format_count;
    bound.count = take_integer(&at, 2);
    bound.values = allocate((size_t)bound.count * sizeof *bound.values);
    bound.lengths = allocate((size_t)bound.count * sizeof *bound.lengths);
    bound.formats = allocate((size_t)bound.count * sizeof *bound.formats);
    for (int i = 0; i < bound.count; i++) {
        /* A single format holds for every value. */
        const char *format = formats + (format_count > 1 ? 2 * i : 0);
        bound.formats[i] = format_count > 0 ? take_integer(&format, 2) : 0;
        bound.lengths[i] = take_integer(&at, 4);
        if (bound.lengths[i] < 0)
            continue;
        bound.values[i] =
            memcpy(allocate((size_t)bound.lengths[i] + 1), at, (size_t)bound.lengths[i]);
        at += bound.lengths[i];
    }
    return bound;
}

static bool is_left_out(const char *sql)
{
    static const char *const words[] = {"BEGIN",     "COMMIT",  "END",       "ROLLBACK",
                                        "SAVEPOINT", "RELEASE", "DEALLOCATE"};

    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        if (strncasecmp(sql, words[i], strlen(words[i])) == 0)
            return true;
    return false;
}

recording read_recording(const char *path)
{
    FILE *const file = fopen(path, "rb");
    struct stat about;

    if (file == NULL || fstat(fileno(file), &about) != 0)
        fail("cannot open %s", path);

    const size_t size = (size_t)about.st_size;
    char *const bytes = allocate(size);
    recording all = {allocate(size / SHORTEST_MESSAGE * sizeof(statement)), 0};

    if (fread(bytes, 1, size, file) != size || fclose(file) != 0)
        fail("cannot read %s", path);
    for (const char *at = bytes; at < bytes + size;) {
        /* A connection's first message has no type, and its length starts with a zero. */
        const int32_t type = take_integer(&at, *at != '\0');
        const int32_t length = take_integer(&at, 4);

        if (type == 'P') {
            read_parse(at);
        } else if (type == 'B' || type == 'Q') {
            const statement one = type == 'B' ? read_bind(at) : (statement){.sql = at};
            if (!is_left_out(one.sql))
                all.statements[all.count++] = one;
        }
        at += length - 4;
    }
    return all;
}
