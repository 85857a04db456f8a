#include "script.h"

#include "progress.h"

#include <string.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define BINARY_COPY "PGCOPY\n\377"

/* How far to read on for the end of a statement's last line. */
enum { LONGEST_LINE_REST = 64 * 1024 };

static void restore_input(script *from)
{
    if (from->terminator != NULL)
        *from->terminator = from->hidden;
    from->terminator = NULL;
}

static void terminate(script *from, char *end)
{
    restore_input(from);
    from->terminator = end;
    from->hidden = *end;
    *end = '\0';
}

static bool starts_with(const input *in, const char *start)
{
    return strncmp(in->text, start, strlen(start)) == 0;
}

static place place_on(const script *from, uint64_t line)
{
    return (place){from->in.name, from->file, line,
                   line == from->last.line ? from->last.nth + 1 : 0};
}

place script_place(const script *from)
{
    return place_on(from, from->in.line);
}

/* ---- The data of a COPY ---- */

/* The length of the line that ends the data, if it comes next; else 0. */
static size_t end_marker(const input *in)
{
    if (in->text[0] != '\\' || in->text[1] != '.')
        return 0;
    if (starts_with(in, "\\.\n") || starts_with(in, "\\.\r\n"))
        return in->text[2] == '\n' ? 3 : 4;
    return in->has_ended && in->length == 2 ? 2 : 0;
}

/* Whether enough has been read to tell the line that ends the data, and a line end, from others. */
static bool sees_enough(const script *from)
{
    const input *const in = &from->in;

    if (in->has_ended || in->length >= strlen(BINARY_COPY))
        return true;
    return memchr(in->text, '\n', in->length) != NULL &&
           !(from->copy == COPY_START && starts_with(in, "PGCOPY\n"));
}

/* Copies up to the end of a line, and returns the number of bytes that it has given. */
static size_t copy_line(script *from, char *to, size_t room)
{
    input *const in = &from->in;
    const bool is_text = from->copy != COPY_BINARY;
    size_t length = in->length < room ? in->length : room;
    const char *const end = is_text ? memchr(in->text, '\n', length) : NULL;

    if (end != NULL)
        length = (size_t)(end - in->text) + 1;
    else if (length > 1 && in->text[length - 1] == '\r')
        length--;
    memcpy(to, in->text, length);
    input_take(in, length);
    if (is_text)
        from->copy = end != NULL ? COPY_LINE_START : COPY_IN_LINE;
    if (end != NULL && from->ends_with_crlf && length > 1 && to[length - 2] == '\r')
        to[--length - 1] = '\n';
    return length;
}

int64_t script_read_copy(void *data, void *buffer, size_t capacity)
{
    script *const from = data;
    input *const in = &from->in;
    size_t given = 0;

    restore_input(from);
    while (from->copy != COPY_NONE && given + strlen("\r\n") <= capacity) {
        if (!sees_enough(from)) {
            if (given > 0)
                break;
            from->copy_status = input_read_more(in);
            if (from->copy_status != STATUS_OK)
                return -1;
        } else if (from->copy == COPY_START) {
            from->copy = starts_with(in, BINARY_COPY) ? COPY_BINARY : COPY_LINE_START;
        } else if (in->length == 0 || (from->copy == COPY_LINE_START && end_marker(in) > 0)) {
            input_take(in, end_marker(in));
            from->copy = COPY_NONE;
        } else {
            given += copy_line(from, (char *)buffer + given, capacity - given);
        }
    }
    progress_note(from->start_offset + in->offset, 0);
    return (int64_t)given;
}

/* ---- Line ends ---- */

static bool is_crlf(const char *text, const char *line_feed)
{
    return line_feed > text && line_feed[-1] == '\r';
}

/* Whether the text has line ends, and they are all those of Windows. */
static bool has_only_crlf(const char *text, size_t length)
{
    const char *const end = text + length;
    const char *at = memchr(text, '\n', length);

    if (at == NULL)
        return false;
    while (at != NULL && is_crlf(text, at))
        at = memchr(at + 1, '\n', (size_t)(end - at - 1));
    return at == NULL;
}

/* What pqb_split makes of the text before end. */
static pqb_piece split_up_to(script *from, const PGconn *pg, const char *text, char *end)
{
    terminate(from, end);
    const pqb_piece piece = pqb_split(pg, text, NULL, NULL, NULL);
    restore_input(from);
    return piece;
}

/* Returns the new end. */
static char *drop_carriage_returns(char *text, const char *end)
{
    char *to = text;

    for (const char *at = text; at < end; at++)
        if (at[0] != '\r' || at[1] != '\n')
            *to++ = *at;
    return to;
}

/* ---- Items ---- */

static status refuse(const script *from, size_t offset, const char *why)
{
    const place at = place_on(from, from->in.line + input_count_lines(&from->in, offset));
    /* A statement that is still on its way may fail, and that comes first. */
    const status earlier = from->in.on_quiet(from->in.data);

    if (earlier != STATUS_OK)
        return earlier;
    say(&at, "%s", why);
    return STATUS_SCRIPT;
}

static void pass_blanks(script *from, size_t length)
{
    input *const in = &from->in;

    for (size_t n = length; n-- > 0;) {
        if (in->text[n] == '\n') {
            from->ends_with_crlf = is_crlf(in->text, in->text + n);
            break;
        }
    }
    input_take(in, length);
}

typedef struct bounds {
    pqb_piece piece;
    size_t mark;
    size_t end;
} bounds;

static status refuse_unclosed(const script *from, size_t mark)
{
    if (from->in.text[mark] == '/')
        return refuse(from, mark, "the comment that opens here is never closed");
    return refuse(from, mark,
                  from->in.has_ended ? "the quote that opens here is never closed"
                                     : "the quote that opens here is not closed within 1 GB, "
                                       "which is the most that a statement can have");
}

/* Only a backslash before a quote, or outside any, is read differently under other settings. */
static bool rests_on_settings(const char *text, bounds found)
{
    const char *const end = text + found.end;

    for (const char *at = text; (at = memchr(at, '\\', (size_t)(end - at))) != NULL; at++)
        if (at[1] == '\'')
            return true;
    return found.piece == PQB_PIECE_COMMAND;
}

/* Reads until the input starts with a whole piece, or has ended. */
static status find_piece(script *from, const PGconn *pg, bounds *found)
{
    input *const in = &from->in;

    for (;;) {
        size_t start = 0;
        found->piece = pqb_split(pg, in->text, &start, &found->mark, &found->end);
        /* The next read could part the two bytes of a line end. */
        start -= start == in->length && start > 0 && in->text[start - 1] == '\r' && !in->has_ended;
        pass_blanks(from, start);
        found->mark -= start;
        found->end -= start;
        /* Where files were joined, it may stand before any statement. */
        if (starts_with(in, BYTE_ORDER_MARK)) {
            input_take(in, strlen(BYTE_ORDER_MARK));
            continue;
        }

        if (from->may_be_stale && rests_on_settings(in->text, *found)) {
            const status result = in->on_quiet(in->data);
            if (result != STATUS_OK)
                return result;
            from->may_be_stale = false;
            continue;
        }

        const bool is_whole = found->piece == PQB_PIECE_STATEMENT ||
                              (found->piece == PQB_PIECE_COMMAND && in->text[found->end] != '\0');
        const size_t length = is_whole ? found->end : strlen(in->text);
        if (!is_whole && length < in->length)
            return refuse(from, length, "this line has a zero byte, which SQL cannot have");
        if (found->piece == PQB_PIECE_UNCLOSED && (in->has_ended || length > LONGEST_STATEMENT))
            return refuse_unclosed(from, found->mark);
        if (length > LONGEST_STATEMENT)
            return refuse(from, found->mark, "this statement is past the protocol's limit of 1 GB");
        if (is_whole || in->has_ended)
            return STATUS_OK;

        const status result = input_read_more(in);
        if (result != STATUS_OK)
            return result;
    }
}

/* Sets *line_end to the end of the line that offset is on, if only comments come before that. */
static status find_line_end(script *from, const PGconn *pg, size_t offset, char **line_end)
{
    input *const in = &from->in;
    char *found = NULL;

    while ((found = memchr(in->text + offset, '\n', in->length - offset)) == NULL &&
           !in->has_ended && in->length - offset < LONGEST_LINE_REST) {
        const status result = input_read_more(in);
        if (result != STATUS_OK)
            return result;
    }
    if (found == NULL && in->has_ended)
        found = in->text + in->length;
    if (found != NULL && split_up_to(from, pg, in->text + offset, found) != PQB_PIECE_NONE)
        found = NULL;
    if (found != NULL && *found == '\n')
        from->ends_with_crlf = is_crlf(in->text, found);
    *line_end = found;
    return STATUS_OK;
}

/*
 * Within quotes, a Windows line end is data if the file's own lines do not end that way, as where
 * pg_dump has written it. So only line ends outside quotes can tell.
 */
static bool is_from_windows(script *from, const PGconn *pg)
{
    char *const text = from->in.text;

    return from->ends_with_crlf ||
           split_up_to(from, pg, text, strchr(text, '\n')) != PQB_PIECE_UNCLOSED;
}

static status take_item(script *from, const PGconn *pg, bounds found, item *next)
{
    input *const in = &from->in;
    char *line_end = NULL;

    terminate(from, in->text + found.end);
    next->kind = pqb_kind_of(pg, in->text + found.mark);
    restore_input(from);

    bool has_crlf = has_only_crlf(in->text, found.end);
    if (has_crlf || next->kind == PQB_KIND_COPY_IN) {
        const status result = find_line_end(from, pg, found.end, &line_end);
        if (result != STATUS_OK)
            return result;
        has_crlf = has_crlf && is_from_windows(from, pg);
    }
    size_t length = found.end;
    if (next->kind == PQB_KIND_COPY_IN) {
        if (line_end == NULL)
            return refuse(
                from, found.end,
                "a COPY FROM STDIN must be the last on its line, and a line feed must end that");
        length = (size_t)(line_end - in->text) + (*line_end == '\n');
        from->copy = COPY_START;
    }

    const uint64_t lines_before = input_count_lines(in, found.mark);
    next->text = in->text;
    next->verb = in->text + found.mark - (has_crlf ? lines_before : 0);
    next->is_command = found.piece == PQB_PIECE_COMMAND;
    next->at = from->last = place_on(from, in->line + lines_before);
    next->first_line = in->line;
    input_take(in, length);
    next->last_line = in->line - (length > found.end);
    next->end_offset = from->start_offset + in->offset;

    char *const end = next->text + found.end;
    terminate(from, has_crlf ? drop_carriage_returns(next->text, end) : end);
    return STATUS_OK;
}

status script_next(script *from, const PGconn *pg, item *next)
{
    bounds found;

    *next = (item){0};
    restore_input(from);
    const bool skips_data = from->copy != COPY_NONE;
    for (char unread[4096]; from->copy != COPY_NONE;)
        if (script_read_copy(from, unread, sizeof unread) < 0)
            return from->copy_status;
    from->previous_end = from->in.line - skips_data;

    const status result = find_piece(from, pg, &found);
    if (result != STATUS_OK || found.piece == PQB_PIECE_NONE)
        return result;
    if (found.piece == PQB_PIECE_COMMAND && found.mark > 0)
        return refuse(from, found.mark,
                      "a backslash command within a statement is not supported; use psql");
    return take_item(from, pg, found, next);
}
