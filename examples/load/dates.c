/*
 * The server reads a date's numbers from the left. It goes by DateStyle if the first has one or
 * two digits, unless a full year comes next, as in "4 Mar 2024". So two numbers tell the case.
 */
#include "dates.h"

#include <ctype.h>
#include <string.h>

enum { DAY_DIGITS = 2, YEAR_DIGITS = 4, YYMMDD_DIGITS = 6, YYYYDDD_DIGITS = 7 };

static const char digits[] = "0123456789";

typedef struct {
    const char *at;
    char before; /* the character in front of the last number */
    bool past_time;
} scanner;

/* Passes the next number that is no part of a time or a zone. Returns its length; 0 at the end. */
static size_t next_number(scanner *self)
{
    for (;;) {
        const size_t gap = strcspn(self->at, digits);
        const char *number = self->at + gap;
        const size_t length = strspn(number, digits);

        self->before = *(gap > 0 ? number - 1 : "");
        const bool after_space = gap > 1 && isspace((unsigned char)number[-2]);
        const bool is_zone =
            self->before == '+' || (self->before == '-' && (self->past_time || after_space));
        const bool is_time = number[length] == ':';

        self->at = number + (is_time ? strspn(number, "0123456789:.") : length);
        self->past_time |= is_time;
        if (length == 0 || !(is_time || is_zone))
            return length;
    }
}

static const char *doubt_about_next(scanner *self, date_order order)
{
    const size_t first = next_number(self);

    /* The server takes the last four digits of these as month and day, whatever the order. */
    if (first == YYMMDD_DIGITS && order != ORDER_YEAR_FIRST)
        return "would be read as YYMMDD; write the year in full, or give --date-order ymd";
    if (first == YYYYDDD_DIGITS && tolower((unsigned char)self->before) != 'j')
        return "would be read as YYYMMDD under any --date-order; write it as YYYY-MM-DD";
    if (first > DAY_DIGITS || order != ORDER_UNKNOWN)
        return NULL;

    const size_t second = next_number(self);
    if (second == 0 || second == YEAR_DIGITS)
        return NULL;
    return "can be read in several ways; give --date-order dmy, mdy or ymd";
}

const char *doubt_about_dates(const char *text, date_order order, bool several)
{
    const char *doubt = NULL;

    while (text && !doubt) {
        scanner self = {.at = text};

        doubt = doubt_about_next(&self, order);
        text = several ? strchr(self.at, ',') : NULL;
    }
    return doubt;
}
