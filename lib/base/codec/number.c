#include "base/codec/number.h"

#include "base/codec/digits.h"
#include "base/util/buffer.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static size_t write_digits(char *out, uint64_t magnitude)
{
    size_t count = 1;

    for (uint64_t power = 10; count < PQBI_INT_TEXT && power <= magnitude; power *= 10)
        count++;
    for (size_t left = count; left > 0; magnitude /= 10)
        out[--left] = (char)('0' + magnitude % 10);
    return count;
}

size_t pqbi_write_int(char *out, int64_t value)
{
    if (value >= 0)
        return write_digits(out, (uint64_t)value);
    *out = '-';
    return 1 + write_digits(out + 1, 0 - (uint64_t)value);
}

/* magnitude / scale, where scale is a power of ten. */
static size_t write_scaled(char *out, bool negative, uint64_t magnitude, uint64_t scale)
{
    size_t length = 0;

    if (negative)
        out[length++] = '-';
    length += write_digits(out + length, magnitude / scale);
    if (scale == 1)
        return length;
    /* A leading 1 keeps the fraction's zeroes, and the point takes its place. */
    const size_t fraction = write_digits(out + length, scale + magnitude % scale);
    out[length] = '.';
    return length + fraction;
}

size_t pqbi_write_decimal(char *out, int64_t units, size_t scale)
{
    uint64_t power = 1;

    while (scale-- > 0)
        power *= 10;
    return write_scaled(out, units < 0, units < 0 ? 0 - (uint64_t)units : (uint64_t)units, power);
}

/*
 * A double of everyday size, in whole numbers: its fraction is rest / 2^shift, and it stands for
 * all that is nearer than margin / 2^shift. Takes the fewest decimals that come so near. For any
 * other size the numbers would not fit.
 */
static size_t write_everyday_float(char *out, double value)
{
    const uint64_t one = 1;
    uint64_t bits = 0;
    uint64_t scale = 1;

    memcpy(&bits, &value, sizeof bits);
    unsigned shift = 1076 - (unsigned)(bits >> 52 & 0x7FF);
    const uint64_t mantissa = 2 * ((bits & ((one << 52) - 1)) | one << 52);
    uint64_t scaled = mantissa >> shift;
    uint64_t rest = mantissa & ((one << shift) - 1);

    for (uint64_t margin = 1; rest >= margin && (one << shift) - rest >= margin; margin *= 5) {
        scale *= 10;
        scaled = 10 * scaled + (5 * rest >> --shift);
        rest = 5 * rest & ((one << shift) - 1);
    }
    return write_scaled(out, value < 0, scaled + (rest >> (shift - 1)), scale);
}

size_t pqbi_write_float(char *out, double value)
{
    if (!isfinite(value))
        return (size_t)snprintf(out, PQBI_FLOAT_TEXT, "%s%s", value < 0 ? "-" : "",
                                isnan(value) ? "NaN" : "Infinity");

    const double size = fabs(value);
    /* Both operands of the division are exact, so it rounds as the server's parser will. */
    for (uint32_t scale = 1; size < 0.001 && scale <= 1000000; scale *= 10) {
        const uint32_t scaled = (uint32_t)(size * scale + 0.5);
        if ((double)scaled / scale == size)
            return write_scaled(out, signbit(value) != 0, scaled, scale);
    }
    if (size >= 0.001 && size < 1e15)
        return write_everyday_float(out, value);

    char local[PQBI_FLOAT_TEXT];
    size_t length = 0;
    for (int digits = 15; digits <= 17; digits++) {
        (void)snprintf(local, sizeof local, "%.*g", digits, value);
        if (strtod(local, NULL) == value)
            break;
    }
    /* Whatever is left over is the locale's decimal point, which may be several bytes. */
    for (const char *at = local; *at != '\0'; at++) {
        if (pqbi_is_digit(*at) || *at == '-' || *at == '+' || *at == 'e')
            out[length++] = *at;
        else if (length == 0 || out[length - 1] != '.')
            out[length++] = '.';
    }
    return length;
}

size_t pqbi_write_uuid(char *out, const unsigned char *bytes)
{
    size_t length = 0;

    for (size_t n = 0; n < 16; n++) {
        if (n == 4 || n == 6 || n == 8 || n == 10)
            out[length++] = '-';
        out[length++] = "0123456789abcdef"[bytes[n] >> 4];
        out[length++] = "0123456789abcdef"[bytes[n] & 15];
    }
    return length;
}

int pqbi_read_decimal(const char *text, size_t scale, int64_t *out)
{
    const int sign = *text == '-' ? -1 : 1;
    int64_t units = 0;
    const char *at = text + pqbi_scan_signed(text, PQBI_TERMINATED, &units);

    if (at == text)
        return PQB_E_RANGE;
    for (at += *at == '.'; scale > 0; scale--)
        if (__builtin_mul_overflow(units, 10, &units) ||
            __builtin_add_overflow(units, pqbi_is_digit(*at) ? sign * (*at++ - '0') : 0, &units))
            return PQB_E_RANGE;
    if (*at != '\0' && at[strspn(at, "0")] != '\0')
        return PQB_E_RANGE;
    *out = units;
    return PQB_OK;
}

static int read_local_float(const char *text, bool single, double *out)
{
    char *end = NULL;
    errno = 0;
    const double value = single ? (double)strtof(text, &end) : strtod(text, &end);
    /* A denormal sets ERANGE too, and is fine. */
    const bool lost = errno == ERANGE && (value == 0 || isinf(value));

    if (lost || end == text || *end != '\0')
        return PQB_E_RANGE;
    *out = value;
    return PQB_OK;
}

/* strtod wants the locale's decimal point, and no portable call sets one thread's locale. */
int pqbi_read_float(const char *text, bool single, double *out)
{
    const int code = read_local_float(text, single, out);
    const char *const point = code != PQB_OK ? strchr(text, '.') : NULL;
    if (point == NULL)
        return code;

    char half[PQBI_FLOAT_TEXT];
    const int length = snprintf(half, sizeof half, "%.1f", 0.5);
    pqbi_buffer local = {0};
    pqbi_buffer_append(&local, text, (size_t)(point - text));
    pqbi_buffer_append(&local, half + 1, (size_t)length - 2);
    pqbi_buffer_text(&local, point + 1);
    const int local_code = local.failed ? PQB_E_MEMORY : read_local_float(local.bytes, single, out);
    pqbi_buffer_free(&local);
    return local_code;
}
