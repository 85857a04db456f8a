#include "base/codec/number.h"

#include "base/codec/binary.h"
#include "base/codec/digits.h"

#include <string.h>

#define MICROS_A_SECOND INT64_C(1000000)
#define MICROS_A_DAY (86400 * MICROS_A_SECOND)

/* Days since 1970-01-01. The year 0 is 1 BC, and the month 13 is the next January. */
static int64_t day_number(int64_t year, int64_t month, int64_t day)
{
    enum { CYCLES = 1000, DAYS_A_CYCLE = 146097, DAYS_BEFORE_1970 = 719468 };
    /* Counted from March, a year ends with its leap day. The cycles keep the count positive. */
    const int64_t years = year - (month < 3) + INT64_C(400) * CYCLES;
    const int64_t months = month + (month < 3 ? 9 : -3);

    return years * 365 + years / 4 - years / 100 + years / 400 + (153 * months + 2) / 5 + day - 1 -
           (int64_t)CYCLES * DAYS_A_CYCLE - DAYS_BEFORE_1970;
}

static char *put(char *out, int64_t number, int width, char next)
{
    for (int n = width; n > 0; n--, number /= 10)
        out[n - 1] = (char)('0' + number % 10);
    out[width] = next;
    return out + width + 1;
}

size_t pqbi_write_timestamp(char *out, int64_t micros)
{
    if (micros == INT64_MAX || micros == INT64_MIN) {
        const char *const word = micros < 0 ? "-infinity" : "infinity";
        return strlen(memcpy(out, word, strlen(word) + 1));
    }
    const bool borrows = micros % MICROS_A_DAY < 0;
    const int64_t days = micros / MICROS_A_DAY - borrows;
    const int64_t time = micros % MICROS_A_DAY + (borrows ? MICROS_A_DAY : 0);
    const int64_t seconds = time / MICROS_A_SECOND;

    int64_t year = 1971 + days * 400 / 146097;
    while (day_number(year, 1, 1) > days)
        year--;
    int64_t month = 1 + (days - day_number(year, 1, 1)) / 31;
    month += day_number(year, month + 1, 1) <= days;

    const int64_t shown = year > 0 ? year : 1 - year;
    char *at = put(out, shown, 4 + (shown > 9999) + (shown > 99999), '-');
    at = put(at, month, 2, '-');
    at = put(at, days - day_number(year, month, 0), 2, ' ');
    at = put(at, seconds / 3600, 2, ':');
    at = put(at, seconds / 60 % 60, 2, ':');
    at = put(at, seconds % 60, 2, '.');
    at = put(at, time % MICROS_A_SECOND, 6, '+');
    memcpy(at, "00 BC", sizeof "00 BC");
    return (size_t)(at - out) + (year > 0 ? 2 : 5);
}

static int add_up(int64_t days, int64_t micros, int64_t *out)
{
    int64_t sum = 0;

    if (__builtin_mul_overflow(days, MICROS_A_DAY, &sum) ||
        __builtin_add_overflow(sum, micros, &sum) || sum == INT64_MAX)
        return PQB_E_RANGE;
    *out = sum;
    return PQB_OK;
}

/* A date is four bytes of days, and a timestamp eight of microseconds, both since 2000. */
int pqbi_read_binary_timestamp(const char *bytes, size_t length, int64_t *out)
{
    const int64_t count = pqbi_binary_signed(bytes, length);
    const bool is_date = length == sizeof(int32_t);
    const int64_t most = is_date ? INT32_MAX : INT64_MAX;

    if (count != most && count != -most - 1)
        return add_up(day_number(2000, 1, 1) + (is_date ? count : 0), is_date ? 0 : count, out);
    *out = count < 0 ? INT64_MIN : INT64_MAX;
    return PQB_OK;
}

/* Adds HH[:MM[:SS[.ffffff]]], times the sign, to *micros. Returns its end. */
static const char *scan_time(const char *at, int sign, int64_t *micros)
{
    int64_t unit = 3600 * MICROS_A_SECOND;

    for (;; at++, unit /= 60) {
        uint64_t number = 0;
        at += pqbi_scan_unsigned(at, 3, &number);
        *micros += sign * unit * (int64_t)number;
        if (*at != ':' || unit == MICROS_A_SECOND)
            break;
    }
    for (at += *at == '.'; pqbi_is_digit(*at); at++)
        *micros += (unit /= 10) * sign * (*at - '0');
    return at;
}

/* A layout has y, m and d for numbers, b for a month's name, w for a day's, t for the time, and z
 * for the offset from UTC. PQB_E_AMBIGUOUS if the text has another layout. */
static int read_as(const char *at, const char *layout, int64_t *out)
{
    static const char months[] = "JanFebMarAprMayJunJulAugSepOctNovDec";
    uint64_t year = 0;
    uint64_t month = 0;
    uint64_t day = 0;
    int64_t micros = 0;

    for (; *layout != '\0'; layout++) {
        const char *const start = at;
        if (*layout == 'y') {
            const size_t digits = pqbi_scan_unsigned(at, 7, &year);
            at += digits >= 4 ? digits : 0;
        } else if (*layout == 'm' || *layout == 'd') {
            at += pqbi_scan_unsigned(at, 2, *layout == 'm' ? &month : &day);
        } else if (*layout == 'b') {
            while (month < 12 && at == start)
                at += strncmp(at, months + 3 * month++, 3) == 0 ? 3 : 0;
        } else if (*layout == 'w') {
            at += strcspn(at, " ./-");
        } else if (*layout == 't') {
            at = scan_time(at, 1, &micros);
        } else if (*layout == 'z' && (*at == '+' || *at == '-')) {
            at = scan_time(at + 1, *at == '-' ? 1 : -1, &micros);
        } else {
            at += *at == *layout;
        }
        if (at == start)
            return PQB_E_AMBIGUOUS;
    }
    if (*at != '\0' && strcmp(at, " BC") != 0)
        return PQB_E_AMBIGUOUS;
    return add_up(
        day_number(*at != '\0' ? 1 - (int64_t)year : (int64_t)year, (int64_t)month, (int64_t)day),
        micros, out);
}

/*
 * The settings under which a row was written cannot be known, since SET LOCAL is not reported. So
 * the text must speak for itself. 01/02 and 01-02 may begin with the day or the month. And only ISO
 * gives an offset: the others name the zone, and even "UTC" is three hours off in the zone 'UTC+3'.
 */
int pqbi_read_timestamp(const char *text, Oid type, int64_t *out)
{
    static const struct {
        Oid type;
        char layout[12];
    } known[] = {{PQBI_OID_TIMESTAMPTZ, "y-m-d tz"},
                 {PQBI_OID_TIMESTAMP, "y-m-d t"},
                 {PQBI_OID_TIMESTAMP, "d.m.y t"},
                 {PQBI_OID_TIMESTAMP, "w b d t y"},
                 {PQBI_OID_TIMESTAMP, "w d b t y"},
                 {PQBI_OID_DATE, "y-m-d"},
                 {PQBI_OID_DATE, "d.m.y"}};
    int code = PQB_E_AMBIGUOUS;

    if (strcmp(text + (*text == '-'), "infinity") == 0) {
        *out = *text == '-' ? INT64_MIN : INT64_MAX;
        return PQB_OK;
    }
    for (size_t n = 0; n < sizeof known / sizeof known[0] && code == PQB_E_AMBIGUOUS; n++)
        if (known[n].type == type)
            code = read_as(text, known[n].layout, out);
    return code;
}
