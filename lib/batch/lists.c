/* Reads a result's arrays of integers or strings, from text or binary format. */
#include "base/codec/binary.h"
#include "base/codec/number.h"
#include "batch/batch.h"

#include <stdlib.h>

/* A binary array starts with its dimensions, flags, element type, length and lower bound. */
enum { WORD = 4, LENGTH_AT = 3 * WORD, HEADER = 5 * WORD };

typedef struct list {
    const char *at; /* the next element; end if there is none */
    const char *end;
    size_t most;         /* elements */
    bool trusts_escapes; /* no character's last byte can pass for a backslash */
} list;

/* PQB_E_RANGE if it has several dimensions. */
static int open_list(const pqbi_cell *cell, list *l)
{
    l->at = l->end = cell->bytes + cell->length;
    if (cell->binary) {
        if (cell->length < HEADER)
            return PQB_OK;
        l->at = cell->bytes + HEADER;
        l->most = pqbi_binary_unsigned(cell->bytes + LENGTH_AT, WORD);
        return pqbi_binary_unsigned(cell->bytes, WORD) == 1 && l->most <= cell->length / WORD
                   ? PQB_OK
                   : PQB_E_RANGE;
    }
    /* Bounds such as [0:2]= may come first. */
    const char *const brace = strchr(cell->bytes, '{');
    if (brace == NULL || brace[1] == '{')
        return PQB_E_RANGE;
    if (brace[1] != '}')
        l->at = brace + 1;
    for (const char *comma = brace; comma != NULL; comma = strchr(comma + 1, ','))
        l->most++;
    return PQB_OK;
}

/* Each of these two copies the next element to out. PQB_E_NULL if that is NULL. */
static int take_binary(list *l, char *out, size_t *length)
{
    const int64_t size = l->end - l->at >= WORD ? pqbi_binary_signed(l->at, WORD) : INT64_MAX;
    if (size > l->end - l->at - WORD)
        return PQB_E_TYPE;
    *length = size > 0 ? (size_t)size : 0;
    memcpy(out, l->at + WORD, *length);
    l->at += WORD + *length;
    return size < 0 ? PQB_E_NULL : PQB_OK;
}

static int take_text(list *l, char *out, size_t *length)
{
    const bool is_quoted = *l->at == '"';
    const char *at = l->at + is_quoted;

    for (; at < l->end - 1 && *at != (is_quoted ? '"' : ','); at++) {
        const bool escapes = is_quoted && *at == '\\';
        at += escapes;
        if (escapes && (!l->trusts_escapes || (*at != '\\' && *at != '"')))
            return PQB_E_AMBIGUOUS;
        out[(*length)++] = *at;
    }
    at += is_quoted;
    if (at >= l->end || (*at != ',' && at != l->end - 1))
        return PQB_E_AMBIGUOUS;
    l->at = at + 1;
    return !is_quoted && *length == 4 && memcmp(out, "NULL", 4) == 0 ? PQB_E_NULL : PQB_OK;
}

static bool holds(Oid type, bool integers)
{
    return integers ? type == PQBI_OID_INT2_ARRAY || type == PQBI_OID_INT4_ARRAY ||
                          type == PQBI_OID_INT8_ARRAY
                    : type == PQBI_OID_TEXT_ARRAY || type == PQBI_OID_VARCHAR_ARRAY ||
                          type == PQBI_OID_BPCHAR_ARRAY || type == PQBI_OID_NAME_ARRAY;
}

/* Into whichever of the two is not NULL. The strings lie behind the pointers to them. */
static int read_list(const pqb_batch *batch, const pqbi_cell *cell, int64_t **integers,
                     char ***strings, size_t *count)
{
    list l = {.trusts_escapes = !pqbi_characters_can_end_in_ascii(batch->forms.dialect.encoding)};
    int code = holds(cell->type, integers != NULL) ? open_list(cell, &l) : PQB_E_TYPE;
    if (code != PQB_OK)
        return code;
    const bool fits = l.most < (SIZE_MAX - cell->length) / sizeof(int64_t);
    void *const block = fits ? malloc(l.most * sizeof(int64_t) + cell->length + 1) : NULL;
    if (block == NULL)
        return PQB_E_MEMORY;

    char *text = (char *)block + l.most * sizeof(int64_t);
    size_t n = 0;
    for (; code == PQB_OK && n < l.most && l.at < l.end; n++) {
        size_t length = 0;
        code = (cell->binary ? take_binary : take_text)(&l, text, &length);
        text[length] = '\0';
        if (strings != NULL) {
            ((char **)block)[n] = code == PQB_OK ? text : NULL;
            text += length + 1;
        } else if (code == PQB_OK && cell->binary) {
            ((int64_t *)block)[n] = pqbi_binary_signed(text, length);
        } else if (code == PQB_OK) {
            code = pqbi_read_decimal(text, 0, (int64_t *)block + n);
        }
        if (code == PQB_E_NULL)
            code = strings != NULL ? PQB_OK : PQB_E_RANGE;
    }
    if (code != PQB_OK) {
        free(block);
        return code;
    }
    if (strings != NULL)
        *strings = (char **)block;
    else
        *integers = block;
    *count = n;
    return PQB_OK;
}

int pqb_get_int_array(const pqb_batch *batch, size_t i, size_t row, size_t column, int64_t **out,
                      size_t *count)
{
    pqbi_cell cell;
    const int code =
        out != NULL && count != NULL ? pqbi_batch_cell(batch, i, row, column, &cell) : PQB_E_USAGE;
    return code == PQB_OK ? read_list(batch, &cell, out, NULL, count) : code;
}

int pqb_get_text_array(const pqb_batch *batch, size_t i, size_t row, size_t column, char ***out,
                       size_t *count)
{
    pqbi_cell cell;
    const int code =
        out != NULL && count != NULL ? pqbi_batch_cell(batch, i, row, column, &cell) : PQB_E_USAGE;
    return code == PQB_OK ? read_list(batch, &cell, NULL, out, count) : code;
}

void pqb_free(void *elements)
{
    free(elements);
}
