/*
 * Timestamps, UUIDs, decimals and arrays. The twin is given a text that the generator has spelt,
 * and the subject the value that it stands for, of which the library must write that very text.
 */
#include "round.h"

#include <stdlib.h>
#include <string.h>

/* The form has # for a number of four digits. */
static bool is_spelt(const char *text, const char *form, int64_t *number)
{
    const size_t before = strcspn(form, "#");
    char *end = NULL;

    if (strncmp(text, form, before) != 0 || strspn(text + before, "0123456789") != 4)
        return false;
    *number = strtol(text + before, &end, 10);
    return *number >= 1000 && strcmp(end, form + before + 1) == 0;
}

static int64_t days_before(int64_t year)
{
    year--;
    return year * 365 + year / 4 - year / 100 + year / 400;
}

static pqb_value uuid_of(const char *text)
{
    unsigned char *const bytes = test_alloc(16);

    for (size_t n = 0; n < 16; n++, text += 2) {
        text += *text == '-';
        bytes[n] = (unsigned char)strtol(test_format("%.2s", text), NULL, 16);
    }
    return pqb_uuid(bytes);
}

const char *make_everyday_value(const statement *one, int n, pqb_value *value)
{
    const char *const text = one->values[n];
    int64_t number = 0;

    if (text == NULL || one->formats[n] != 0)
        return NULL;
    if (is_spelt(text, "#-01-02 03:00:00.000000+00", &number)) {
        const int64_t hours = (days_before(number) - days_before(1970) + 1) * 24 + 3;
        *value = pqb_timestamp(hours * 3600 * 1000000);
        return "merged_timestamps";
    }
    if (is_spelt(text, "a0eebc99-9c0b-4ef8-bb6d-6bb9bd38#", &number)) {
        *value = uuid_of(text);
        return "merged_uuids";
    }
    if (is_spelt(text, "#.0", &number) || is_spelt(text, "#.5", &number)) {
        *value = pqb_decimal(number * 10 + (text[5] - '0'), 1);
        return "merged_decimals";
    }
    if (is_spelt(text, "{#,1}", &number)) {
        const int64_t integers[] = {number, 1};
        *value = pqb_int_array(memcpy(test_alloc(sizeof integers), integers, sizeof integers), 2);
        return "merged_arrays";
    }
    if (is_spelt(text, "{\"a \\\"b\\\\\",NULL,\"#\"}", &number)) {
        const char *const texts[] = {"a \"b\\", NULL, test_format("%d", (int)number)};
        void *const copy = memcpy(test_alloc(sizeof texts), (const void *)texts, sizeof texts);
        *value = pqb_text_array((const char *const *)copy, 3);
        return "merged_arrays";
    }
    return NULL;
}

const char *everyday_kind(const statement *one, unsigned flags)
{
    const char *kind = NULL;
    pqb_value value;

    for (int n = 0; kind == NULL && n < one->count; n++)
        kind = make_everyday_value(one, n, &value);
    return one->result_format == ((flags & PQB_BINARY_RESULTS) != 0) ? kind : NULL;
}
