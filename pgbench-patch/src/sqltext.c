/* The little that has to be read from a command's SQL before the server sees it. */

/* A word, a literal, a whole (group) or one other character. It is empty at the text's end. */
typedef struct {
    const char *start;
    const char *end;
} SqlToken;

static bool is_word_char(char c)
{
    return isalnum((unsigned char)c) || c == '_' || IS_HIGHBIT_SET(c);
}

static const char *skip_block_comment(const char *p)
{
    int depth = 0;

    do {
        if (p[0] == '/' && p[1] == '*') {
            depth++;
            p++;
        } else if (p[0] == '*' && p[1] == '/') {
            depth--;
            p++;
        }
        p++;
    } while (depth > 0 && *p != '\0');
    return p;
}

static const char *skip_blanks(const char *p)
{
    for (;;) {
        if (isspace((unsigned char)*p))
            p++;
        else if (p[0] == '-' && p[1] == '-')
            p += strcspn(p, "\r\n");
        else if (p[0] == '/' && p[1] == '*')
            p = skip_block_comment(p);
        else
            return p;
    }
}

static const char *skip_quoted(const char *p, bool has_escapes)
{
    const char quote = *p++;

    for (; *p != '\0'; p++) {
        if ((has_escapes && p[0] == '\\' && p[1] != '\0') || (p[0] == quote && p[1] == quote))
            p++;
        else if (*p == quote)
            return p + 1;
    }
    return p;
}

/* Skips $tag$...$tag$, or else a parameter such as $1. */
static const char *skip_dollar(const char *tag)
{
    const char *p = tag + 1;
    size_t length;

    while (is_word_char(*p))
        p++;
    if (*p != '$' || isdigit((unsigned char)tag[1]))
        return p;
    length = (size_t)(++p - tag);
    while (*p != '\0' && strncmp(p, tag, length) != 0)
        p++;
    return *p == '\0' ? p : p + length;
}

static const char *skip_atom(const char *p)
{
    if ((p[0] == 'E' || p[0] == 'e') && p[1] == '\'')
        return skip_quoted(p + 1, true);
    if (*p == '\'' || *p == '"')
        return skip_quoted(p, false);
    if (*p == '$')
        return skip_dollar(p);
    if (!is_word_char(*p))
        return *p == '\0' ? p : p + 1;
    while (is_word_char(*p) || *p == '$')
        p++;
    return p;
}

static SqlToken token_at(const char *p)
{
    SqlToken token = {skip_blanks(p), NULL};
    int depth = 0;

    p = token.start;
    do {
        p = skip_blanks(p);
        depth += (*p == '(' || *p == '[') - (*p == ')' || *p == ']');
        p = skip_atom(p);
    } while (depth > 0 && *p != '\0');
    token.end = p;
    return token;
}

static bool ends_statement(SqlToken token)
{
    return *token.start == '\0' || *token.start == ';';
}

/* True if the token is one of the words, which are separated by spaces. */
static bool token_is(SqlToken token, const char *words)
{
    while (*words != '\0') {
        const size_t length = strcspn(words, " ");

        if (token.start + length == token.end && pg_strncasecmp(token.start, words, length) == 0)
            return true;
        words += length + (words[length] == ' ');
    }
    return false;
}

/* The first of the words outside all parentheses, or else the statement's end. */
static SqlToken find_word(const char *sql, const char *words)
{
    SqlToken token = token_at(sql);

    while (!ends_statement(token) && !token_is(token, words))
        token = token_at(token.end);
    return token;
}

static bool has_word(const char *sql, const char *words)
{
    return !ends_statement(find_word(sql, words));
}

/* Where the first statement ends. A BEGIN ATOMIC body has semicolons of its own. */
static const char *statement_end(const char *sql)
{
    if (token_is(token_at(sql), "create") && has_word(sql, "atomic"))
        return sql + strlen(sql);
    return find_word(sql, "").start;
}

/* True for a statement that the server may refuse inside a transaction block. */
static bool must_run_alone(const char *sql)
{
    const SqlToken first = token_at(sql);
    const SqlToken second = token_at(first.end);

    if (token_is(first, "create drop alter"))
        return token_is(second, "database tablespace subscription system") ||
               has_word(sql, "concurrently");
    if (token_is(first, "commit rollback"))
        return token_is(second, "prepared");
    return token_is(first, "vacuum reindex cluster discard");
}

/* The identifier as the server spells it, allocated; NULL if the token is none. */
static char *identifier_of(SqlToken token)
{
    const size_t length = (size_t)(token.end - token.start);
    char *name;

    if (*token.start == '"' && length > 2)
        return pnstrdup(token.start + 1, length - 2);
    if (!is_word_char(*token.start) || isdigit((unsigned char)*token.start) ||
        token.start[1] == '\'')
        return NULL;
    name = pnstrdup(token.start, length);
    for (char *p = name; *p != '\0'; p++)
        *p = (char)pg_ascii_tolower((unsigned char)*p);
    return name;
}

static bool ends_column(SqlToken token)
{
    return ends_statement(token) ||
           token_is(token, ", from where group having window order limit offset fetch for into "
                           "union intersect except");
}

/*
 * Reads one output column, and moves *token to what follows it. Returns the
 * name of "... AS name", "t.name" or "name(...)"; any other form gives NULL.
 */
static char *read_column(SqlToken *token)
{
    SqlToken name = *token;
    SqlToken next = token_at(name.end);

    while (token_is(next, ".")) {
        name = token_at(next.end);
        next = token_at(name.end);
    }
    if (*next.start == '(' && !token_is(name, "cast treat trim not"))
        next = token_at(next.end);
    if (ends_column(next)) {
        *token = next;
        return identifier_of(name);
    }
    for (; !ends_column(*token); *token = token_at(token->end)) {
        if (!token_is(*token, "as"))
            continue;
        name = token_at(token->end);
        next = token_at(name.end);
        if (ends_column(next)) {
            *token = next;
            return identifier_of(name);
        }
    }
    return NULL;
}

/* Appends the prefixed names of a statement's columns. Returns false if some are not evident. */
static bool list_columns(const char *sql, const char *prefix, BatchNames *names)
{
    SqlToken token = find_word(sql, "returning");
    bool is_complete = true;

    if (ends_statement(token)) {
        if (token_is(token_at(sql), "insert update delete"))
            return true;
        if (!token_is(token_at(sql), "select with"))
            return false;
        token = find_word(sql, "select");
        if (ends_statement(token))
            return false;
    }
    do {
        char *name;

        token = token_at(token.end);
        if (token_is(token, "distinct all"))
            token = token_at(token.end);
        name = read_column(&token);
        if (name == NULL)
            is_complete = false;
        else
            BATCH_APPEND(*names, psprintf("%s%s", prefix, name));
        pg_free(name);
    } while (token_is(token, ","));
    return is_complete;
}

static int count_lines(const char *from, const char *to)
{
    int lines = 0;

    for (; from < to; from++)
        lines += *from == '\n';
    return lines;
}
