#include "sql/scan.h"

/* Where a token ends, and what it is. */
typedef struct lexeme {
    pqbi_token_kind kind;
    const char *end;
} lexeme;

/* A vertical tab is white space only to newer servers, so it is left to become a bad token. */
static bool is_space(char c)
{
    return c == ' ' || c == '\n' || c == '\t' || c == '\r' || c == '\f';
}

static bool starts_line_comment(const char *at)
{
    return at[0] == '-' && at[1] == '-';
}

static bool starts_block_comment(const char *at)
{
    return at[0] == '/' && at[1] == '*';
}

/* No encoding uses a line end, a star or a slash within a character, so comments go by bytes. */
static const char *line_end(const char *at)
{
    return at + strcspn(at, "\r\n");
}

/* NULL if the comment is never closed. */
static const char *block_comment_end(const char *at)
{
    for (ptrdiff_t depth = 0; (at = strpbrk(at, "*/")) != NULL; at++) {
        const int step = starts_block_comment(at) - (at[0] == '*' && at[1] == '/');
        at += step != 0;
        depth += step;
        if (depth == 0)
            return at + 1;
    }
    return NULL;
}

/* Stops at a token, at the terminator, or at a comment that is never closed. */
static const char *skip_space(const char *at)
{
    for (;;) {
        if (is_space(*at)) {
            at++;
        } else if (starts_line_comment(at)) {
            at = line_end(at);
        } else {
            const char *end = starts_block_comment(at) ? block_comment_end(at) : NULL;
            if (!end)
                return at;
            at = end;
        }
    }
}

/*
 * A string goes on after its closing quote if only white space with a line end in it, and line
 * comments, come before another quote. Returns that quote, or NULL.
 */
static const char *continuation(const char *at, bool *disputed)
{
    bool new_line = false;
    bool vertical_tab = false;

    while (is_space(*at) || *at == '\v' || starts_line_comment(at)) {
        new_line |= *at == '\n' || *at == '\r';
        vertical_tab |= *at == '\v';
        at = *at == '-' ? line_end(at) : at + 1;
    }
    if (!new_line || *at != '\'')
        return NULL;
    *disputed |= vertical_tab;
    return at;
}

/* These two turn into a backslash and a tilde, but only on the way to some server encodings. */
static bool may_become_ascii(const char *at, int encoding)
{
    return at[0] == '\x81' && (at[1] == '\x5F' || at[1] == '\xB0') &&
           encoding == pg_char_to_encoding("SHIFT_JIS_2004");
}

/* The prefix is the string's letter, in lower case. One that has none is quoted as N'' is. */
static lexeme scan_string(const char *quote, char prefix, pqbi_dialect dialect)
{
    const bool has_escapes = prefix == 'e' || (prefix == 'n' && !dialect.standard_strings);
    const bool is_bits = prefix == 'b' || prefix == 'x'; /* which even a doubled quote ends */
    const char *at = quote + 1;
    bool disputed = false;

    for (const char *plain_end = quote; *at;) {
        if (at > plain_end) {
            plain_end = at + strcspn(at, "'\\");
            at = pqbi_is_all_ascii(at, (size_t)(plain_end - at)) ? plain_end : at;
        } else if (*at != '\'') {
            if (*at == '\\' && has_escapes && at[1])
                at++;
            disputed |= has_escapes && may_become_ascii(at, dialect.encoding);
            at = pqbi_next_char(at, dialect.encoding);
        } else if (at[1] == '\'' && !is_bits) {
            at += 2;
        } else {
            const char *more = continuation(at + 1, &disputed);
            if (!more)
                return (lexeme){disputed ? PQBI_TOKEN_BAD : PQBI_TOKEN_STRING, at + 1};
            at = more + 1;
        }
    }
    return (lexeme){PQBI_TOKEN_BAD, at};
}

static lexeme scan_quoted_name(const char *quote, int encoding)
{
    const char *at = quote + 1;

    while (*at) {
        if (*at != '"')
            at = pqbi_next_char(at, encoding);
        else if (at[1] == '"')
            at += 2;
        else
            return (lexeme){at == quote + 1 ? PQBI_TOKEN_BAD : PQBI_TOKEN_QUOTED_NAME, at + 1};
    }
    return (lexeme){PQBI_TOKEN_BAD, at};
}

static const char *digits_end(const char *at)
{
    while (pqbi_is_digit(*at))
        at++;
    return at;
}

/* A name straight after digits is a new token, an error or more digits, by server version. */
static lexeme unless_joined(pqbi_token_kind kind, const char *end)
{
    return (lexeme){pqbi_starts_name(*end) || *end == '$' ? PQBI_TOKEN_BAD : kind, end};
}

static lexeme scan_number(const char *at)
{
    at = digits_end(at);
    if (at[0] == '.' && at[1] != '.')
        at = digits_end(at + 1);
    if (pqbi_fold(*at) == 'e') {
        const char *exponent = at + (at[1] == '+' || at[1] == '-' ? 2 : 1);
        if (pqbi_is_digit(*exponent))
            at = digits_end(exponent);
    }
    return unless_joined(PQBI_TOKEN_NUMBER, at);
}

static lexeme scan_dollar(const char *start, int encoding)
{
    const char *at = start + 1;

    if (pqbi_is_digit(*at))
        return unless_joined(PQBI_TOKEN_PARAMETER, digits_end(at));
    while (pqbi_starts_name(*at) || pqbi_is_digit(*at))
        at = pqbi_next_char(at, encoding);
    if (*at != '$')
        return (lexeme){PQBI_TOKEN_BAD, start + 1};

    const size_t delimiter_length = (size_t)(++at - start);
    for (; *at; at = pqbi_next_char(at, encoding)) {
        if (*at == '$' && strncmp(at, start, delimiter_length) == 0)
            return (lexeme){PQBI_TOKEN_STRING, at + delimiter_length};
    }
    return (lexeme){PQBI_TOKEN_BAD, at};
}

static lexeme scan_word_or_prefixed(const char *at, pqbi_dialect dialect)
{
    const char prefix = pqbi_fold(*at);

    if (at[1] == '\'' && strchr("benx", prefix) != NULL)
        return scan_string(at + 1, prefix, dialect);
    if (at[1] == '&' && prefix == 'u' && at[2] == '\'')
        return scan_string(at + 2, prefix, dialect);
    if (at[1] == '&' && prefix == 'u' && at[2] == '"')
        return scan_quoted_name(at + 2, dialect.encoding);

    bool disputed = false;
    while (pqbi_is_letter(*at)) /* most words have nothing else */
        at++;
    while (pqbi_starts_name(*at) || pqbi_is_digit(*at) || *at == '$') {
        disputed |= may_become_ascii(at, dialect.encoding);
        at = pqbi_next_char(at, dialect.encoding);
    }
    return (lexeme){disputed ? PQBI_TOKEN_BAD : PQBI_TOKEN_WORD, at};
}

static bool is_one_of(char c, const char *set)
{
    return c != '\0' && strchr(set, c) != NULL;
}

static lexeme scan_operator(const char *start)
{
    const char *at = start;
    bool standard = true;

    for (; !starts_line_comment(at) && !starts_block_comment(at); at++) {
        if (is_one_of(*at, "~!@#%^&|`?"))
            standard = false;
        else if (!is_one_of(*at, "=<>+-*/"))
            break;
    }
    if (at == start)
        return (lexeme){PQBI_TOKEN_BAD, start + 1};
    /* Too long for an operator. Taking the whole run also keeps a run of signs linear. */
    if (at - start >= PQBI_NAME_SIZE)
        return (lexeme){PQBI_TOKEN_BAD, at};
    /* After the standard's own operators a sign belongs to the operand, as in a=-1. */
    while (standard && at - start > 1 && (at[-1] == '+' || at[-1] == '-'))
        at--;
    if (at - start == 2 && start[0] == '=' && start[1] == '>')
        return (lexeme){PQBI_TOKEN_PUNCTUATION, at};
    return (lexeme){PQBI_TOKEN_OPERATOR, at};
}

static lexeme scan_token(const char *at, pqbi_dialect dialect)
{
    if (pqbi_starts_name(*at))
        return scan_word_or_prefixed(at, dialect);
    switch (*at) {
    case '\0':
        return (lexeme){PQBI_TOKEN_END, at};
    case '(':
    case ')':
    case '[':
    case ']':
    case ',':
    case ';':
        return (lexeme){PQBI_TOKEN_PUNCTUATION, at + 1};
    case ':':
        return (lexeme){PQBI_TOKEN_PUNCTUATION, at + (at[1] == ':' || at[1] == '=' ? 2 : 1)};
    case '.':
        if (pqbi_is_digit(at[1]))
            return scan_number(at);
        return (lexeme){PQBI_TOKEN_PUNCTUATION, at + (at[1] == '.' ? 2 : 1)};
    case '$':
        return scan_dollar(at, dialect.encoding);
    case '\'':
        return scan_string(at, 'n', dialect);
    case '"':
        return scan_quoted_name(at, dialect.encoding);
    default:
        if (starts_block_comment(at))
            return (lexeme){PQBI_TOKEN_BAD, at + strlen(at)};
        return pqbi_is_digit(*at) ? scan_number(at) : scan_operator(at);
    }
}

pqbi_token pqbi_scan_next(pqbi_scanner *scanner)
{
    const char *start = skip_space(scanner->next);
    const lexeme found = scan_token(start, scanner->dialect);

    scanner->next = found.end;
    return (pqbi_token){found.kind, (int16_t)scanner->dialect.encoding, false, start,
                        (size_t)(found.end - start)};
}

/* Each of the prefixes is followed by a bar. */
static bool starts_with_any(const char *text, const char *prefixes)
{
    for (; *prefixes; prefixes = strchr(prefixes, '|') + 1)
        if (*text == *prefixes && strncmp(text, prefixes, strcspn(prefixes, "|")) == 0)
            return true;
    return false;
}

/*
 * pg_hint_plan, Pgpool-II and others look at the start of a comment. PgCat, PgDog and SPQR look for
 * a name with a colon.
 */
bool pqbi_has_hint(const char *gap, const char *end)
{
    for (const char *at = gap; (at = memchr(at, '*', (size_t)(end - at))) != NULL; at++)
        if (at > gap && at[-1] == '/' &&
            starts_with_any(at + 1 + (at[1] == ' '), "+|!|NO |FORCE|REPLICATION|INSERT LOCK|"))
            return true;
    for (const char *at = gap; (at = memchr(at, ':', (size_t)(end - at))) != NULL; at++) {
        const char *name = at;
        while (name > gap && name[-1] == ' ')
            name--;
        while (name > gap && pqbi_starts_name(name[-1]))
            name--;
        if (starts_with_any(name, "shard|pgdog|__spqr|"))
            return true;
    }
    return false;
}

bool pqbi_is_listed(const char *text, size_t length, const char *list)
{
    for (;; list++) {
        size_t same = 0;
        while (same < length && list[same] > ' ' && pqbi_fold(text[same]) == list[same])
            same++;
        if (same == length && list[same] <= ' ')
            return length > 0;
        for (list += same; *list > ' ';)
            list++;
        if (*list == '\0')
            return false;
    }
}

/* No list has anything that is spelt as a string, a number, a parameter or a quoted name. */
bool pqbi_token_in(pqbi_token token, const char *list)
{
    return token.kind != PQBI_TOKEN_BAD && pqbi_is_listed(token.text, token.length, list);
}

/*
 * Whether the server folds a letter outside ASCII depends on its encoding and its locale. It cuts a
 * long name short, counting in that encoding, which we do not know. U&"name" is left out: its
 * escapes depend on a clause that may follow.
 */
bool pqbi_token_name(pqbi_token token, char name[PQBI_NAME_SIZE])
{
    enum { WIDEST_CHARACTER = 4 };
    const bool is_quoted = token.text[0] == '"';
    size_t length_at_worst = 0;

    if (token.kind != (is_quoted ? PQBI_TOKEN_QUOTED_NAME : PQBI_TOKEN_WORD))
        return false;
    for (const char *at = token.text + is_quoted; at < token.text + token.length - is_quoted;) {
        at += *at == '"';
        length_at_worst += pqbi_is_ascii(*at) ? 1 : WIDEST_CHARACTER;
        if (length_at_worst >= PQBI_NAME_SIZE || !(is_quoted || pqbi_is_ascii(*at)))
            return false;
        for (const char *const end = pqbi_next_char(at, token.encoding); at < end; at++)
            *name++ = (char)(is_quoted ? *at : pqbi_fold(*at));
    }
    *name = '\0';
    return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): brackets do not nest */
bool pqbi_reader_match(pqbi_reader *reader, const char *phrase, pqbi_token *found)
{
    static const char *const kinds[] = {[PQBI_TOKEN_WORD] = "<name>",
                                        [PQBI_TOKEN_QUOTED_NAME] = "<name>",
                                        [PQBI_TOKEN_STRING] = "<string>",
                                        [PQBI_TOKEN_PARAMETER] = "<parameter>",
                                        [PQBI_TOKEN_BAD] = "<bad>"};
    pqbi_reader ahead = *reader;

    for (const char *at = phrase; *at != '\0' && *at != ']'; at += *at == ' ') {
        if (*at == '[') {
            (void)pqbi_reader_match(&ahead, at + 1, NULL);
            at = strchr(at, ']') + 1;
            continue;
        }
        char list[PQBI_NAME_SIZE];
        size_t length = 0;
        for (; *at > ' ' && *at != ']'; at++)
            list[length++] = (char)(*at == '|' ? ' ' : *at);
        list[length] = '\0';
        if (*list == '<' ? kinds[ahead.token.kind] == NULL || !strstr(list, kinds[ahead.token.kind])
                         : !pqbi_token_in(ahead.token, list))
            return false;
        if (*list == '<' && found != NULL)
            *found++ = ahead.token;
        pqbi_reader_advance(&ahead);
    }
    *reader = ahead;
    return true;
}
