#include "input.h"

#include "system.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BLOCK = 256 * 1024, PATIENCE_MS = 20, TICK_MS = 100, LONGEST_SIGNATURE = 8 };

/* Well below the speed of pqb_split. */
enum { SPLIT_BYTES_PER_MS = 32 * 1024 };

#define SIGNATURE(bytes) bytes, sizeof(bytes) - 1
#define ARCHIVE "an archive of pg_dump's; use pg_restore, or pipe \"pg_restore -f -\" into pqbatch"
#define WIDE "in UTF-16 or UTF-32; save it as UTF-8, or pipe it through iconv"

static const struct {
    const char *start;
    size_t length;
    const char *what;
} signatures[] = {
    {SIGNATURE("\xFF\xFE"), WIDE},
    {SIGNATURE("\xFE\xFF"), WIDE},
    {SIGNATURE("PGDMP"), ARCHIVE},
    {SIGNATURE("toc.dat\0"), ARCHIVE},
    {SIGNATURE("\x1F\x8B"), "compressed with gzip; pipe it through \"gzip -dc\""},
    {SIGNATURE("BZh"), "compressed with bzip2; pipe it through \"bzip2 -dc\""},
    {SIGNATURE("\xFD\x37zXZ"), "compressed with xz; pipe it through \"xz -dc\""},
    {SIGNATURE("\x28\xB5\x2F\xFD"), "compressed with zstd; pipe it through \"zstd -dc\""},
    {SIGNATURE("\x04\x22\x4D\x18"), "compressed with lz4; pipe it through \"lz4 -dc\""},
    {SIGNATURE("PK\x03\x04"), "compressed with zip; pipe it through \"unzip -p\""},
};

static bool is_standard_input(const char *path)
{
    return strcmp(path, "-") == 0;
}

static bool look_up(const char *path, struct stat *file)
{
    return (is_standard_input(path) ? fstat(STDIN_FILENO, file) : stat(path, file)) == 0;
}

uint64_t input_size(const char *path)
{
    struct stat file;

    return look_up(path, &file) && S_ISREG(file.st_mode) ? (uint64_t)file.st_size : 0;
}

/* NULL if it may be SQL. */
static const char *other_format(const input *in)
{
    for (size_t n = 0; n < sizeof signatures / sizeof *signatures; n++)
        if (in->length >= signatures[n].length &&
            memcmp(in->text, signatures[n].start, signatures[n].length) == 0)
            return signatures[n].what;
    return in->length >= 2 && strlen(in->text) < 2 ? WIDE : NULL;
}

status input_open(input *in, const char *path, input_quiet_fn on_quiet, void *data)
{
    struct stat file;

    *in = (input){.name = is_standard_input(path) ? "<stdin>" : path,
                  .on_quiet = on_quiet,
                  .data = data,
                  .line = 1,
                  .descriptor = -1};
    if (look_up(path, &file) && S_ISDIR(file.st_mode)) {
        say(NULL, "%s is a directory; if it is %s", in->name, ARCHIVE);
        return STATUS_FATAL;
    }
    in->descriptor = system_open(is_standard_input(path) ? NULL : path);
    if (in->descriptor < 0) {
        say(NULL, "cannot open %s: %s", in->name, strerror(errno));
        return STATUS_FATAL;
    }
    do {
        const status result = input_read_more(in);
        if (result != STATUS_OK)
            return result;
    } while (in->length < LONGEST_SIGNATURE && !in->has_ended && strchr(in->text, ';') == NULL);

    const char *const format = other_format(in);
    if (format != NULL) {
        say(NULL, "%s is %s", in->name, format);
        return STATUS_FATAL;
    }
    return STATUS_OK;
}

void input_close(input *in)
{
    if (in->descriptor > STDIN_FILENO)
        close(in->descriptor);
    free(in->window);
}

/* A text that is too short is split again from its start, so it must double to keep that linear. */
static bool make_room(input *in)
{
    const size_t wanted =
        in->length + (in->length < LONGEST_STATEMENT / 2 ? in->length : LONGEST_STATEMENT / 2) +
        BLOCK;
    const size_t capacity = in->length > BLOCK ? wanted : 3 * BLOCK;

    if (in->length > 0)
        memmove(in->window, in->text, in->length);
    in->text = in->window;
    if (capacity == in->capacity)
        return true;

    char *const window = realloc(in->window, capacity + 1);
    if (window == NULL)
        return false;
    in->text = in->window = window;
    in->capacity = capacity;
    return true;
}

/* The waits add up, so that a steady trickle counts as quiet too. */
static bool comes_soon(input *in)
{
    if (system_can_read(in->descriptor, 0))
        return true;
    if (in->waited_ms >= PATIENCE_MS)
        return false;

    const int64_t start = system_now_ms();
    const bool came = system_can_read(in->descriptor, (int)(PATIENCE_MS - in->waited_ms));
    in->waited_ms += system_now_ms() - start;
    return came;
}

status input_read_more(input *in)
{
    const size_t before = in->length;
    /* Where a slow pipe does not double the text, it is given more time than the split will take.
     */
    const int64_t earliest_ms = system_now_ms() + (int64_t)(before / SPLIT_BYTES_PER_MS);

    if (!make_room(in))
        return say_no_memory();
    in->text[in->length] = '\0';
    while (!in->has_ended && in->length <= 2 * before && in->length < in->capacity) {
        if (!comes_soon(in)) {
            if (in->length > before && system_now_ms() >= earliest_ms)
                break;
            in->waited_ms = 0;

            const status result = in->on_quiet(in->data);
            if (result != STATUS_OK)
                return result;
            if (!system_can_read(in->descriptor, TICK_MS))
                continue;
        }

        const size_t room = in->capacity - in->length;
        const ssize_t count =
            read(in->descriptor, in->text + in->length, (unsigned)(room < BLOCK ? room : BLOCK));
        if (count < 0 && errno != EINTR && errno != EAGAIN) {
            say(NULL, "cannot read %s: %s", in->name, strerror(errno));
            return STATUS_FATAL;
        }
        in->has_ended = count == 0;
        in->length += count > 0 ? (size_t)count : 0;
        in->text[in->length] = '\0';
    }
    return STATUS_OK;
}

uint64_t input_count_lines(const input *in, size_t length)
{
    const char *const end = in->text + length;
    uint64_t count = 0;

    for (const char *at = in->text; (at = memchr(at, '\n', (size_t)(end - at))) != NULL; at++)
        count++;
    return count;
}

void input_take(input *in, size_t length)
{
    in->line += input_count_lines(in, length);
    in->text += length;
    in->length -= length;
    in->offset += length;
}
