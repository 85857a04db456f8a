/* Finds the dates that the server would take, but perhaps not as they were meant. */
#ifndef LOAD_DATES_H
#define LOAD_DATES_H

#include <stdbool.h>

typedef enum { ORDER_UNKNOWN, ORDER_YEAR_FIRST, ORDER_YEAR_LAST } date_order;

/*
 * Why a date or timestamp cannot be trusted to the server, or NULL. With several, the text is an
 * array, a range or a row, and a date may follow any comma.
 */
const char *doubt_about_dates(const char *text, date_order order, bool several);

#endif
