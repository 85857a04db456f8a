#include "sql/tokens.h"

#include "base/util/buffer.h"

/* Keeps the stack of open brackets. False if this one does not match, or nests too deep. */
static bool track_brackets(pqbi_token token, char open[PQBI_MAX_DEPTH], size_t *depth)
{
    const char sign = token.text[0];

    if (token.kind != PQBI_TOKEN_PUNCTUATION)
        return true;
    if (sign == ')' || sign == ']')
        return *depth > 0 && open[--*depth] == (sign == ')' ? '(' : '[');
    if (sign == '(' || sign == '[') {
        if (*depth == PQBI_MAX_DEPTH)
            return false;
        open[(*depth)++] = sign;
    }
    return true;
}

pqbi_tokens_status pqbi_read_tokens(const char *sql, pqbi_dialect dialect, size_t most,
                                    pqbi_token **tokens, pqbi_span *all)
{
    pqbi_scanner scanner = pqbi_scan_start(sql, dialect);
    pqbi_token token = {PQBI_TOKEN_END, sql, 0};
    char open[PQBI_MAX_DEPTH];
    size_t depth = 0;
    size_t capacity = 0;
    size_t count = 0;

    for (;;) {
        pqbi_token *const grown = pqbi_grow(*tokens, &capacity, count + 1, sizeof token);
        if (grown == NULL)
            return PQBI_TOKENS_NO_MEMORY;
        *tokens = grown;
        grown[count++] = token;
        if (count > 1 && token.kind == PQBI_TOKEN_END)
            break;
        token = pqbi_scan_next(&scanner);
        if (token.kind == PQBI_TOKEN_BAD || count == most || !track_brackets(token, open, &depth))
            return PQBI_TOKENS_UNSURE;
    }
    *all = (pqbi_span){*tokens + 1, *tokens + count - 1};
    while (pqbi_token_is(all->end[-1], ";"))
        all->end--;
    return depth == 0 ? PQBI_TOKENS_OK : PQBI_TOKENS_UNSURE;
}
