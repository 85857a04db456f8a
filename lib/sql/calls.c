#include "sql/span.h"

#include <stdio.h>

/* The operators that the server looks up by name for a keyword, or for another sign. */
static const struct {
    const char *written;
    const char *sign;
} implied[] = {
    {"in", "="},       {"in", "<>"},      {"case", "="},     {"nullif", "="},  {"distinct", "="},
    {"using", "="},    {"natural", "="},  {"!=", "<>"},      {"between", "<"}, {"between", ">"},
    {"between", "<="}, {"between", ">="}, {"like", "~~"},    {"like", "!~~"},  {"ilike", "~~*"},
    {"ilike", "!~~*"}, {"similar", "~"},  {"similar", "!~"},
};

static bool read_call(const pqbi_token *at, bool with_operators, pqbi_call *call)
{
    /* Words before a parenthesis that can name a function only after a schema. */
    static const char syntax[] = "values in any and or not where exists coalesce";

    if (at->kind == PQBI_TOKEN_OPERATOR) {
        (void)snprintf(call->name, sizeof call->name, "%.*s", (int)at->length, at->text);
        return with_operators;
    }
    if (pqbi_is_keyword(at, syntax) && !pqbi_token_is(at[-1], "."))
        return false;
    call->is_field = !pqbi_token_is(at[1], "(");
    /* After AS, parentheses hold the columns of an alias or the length of a type. */
    return (call->is_field ? pqbi_token_is(at[-1], ".") : !pqbi_is_keyword(at - 1, "as")) &&
           !at->is_table && pqbi_token_name(*at, call->name);
}

bool pqbi_next_call(pqbi_span *rest, bool with_operators, pqbi_call *call)
{
    while (!pqbi_span_is_empty(*rest)) {
        call->is_field = false;
        while (with_operators && call->implied < sizeof implied / sizeof *implied) {
            const size_t n = call->implied++;
            if (pqbi_token_is(*rest->first, implied[n].written)) {
                (void)snprintf(call->name, sizeof call->name, "%s", implied[n].sign);
                return true;
            }
        }
        call->implied = 0;
        if (read_call(rest->first++, with_operators, call))
            return true;
    }
    return false;
}
