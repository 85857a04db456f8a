/* Turns a record into a statement's values, and refuses what the server might misread. */
#ifndef LOAD_ROW_H
#define LOAD_ROW_H

#include "dates.h"
#include "table.h"

typedef struct {
    const char *null_text; /* an unquoted field that means NULL, beside the empty one; or NULL */
    char decimal_mark;     /* '.' or ',', or 0 if the user did not say */
    date_order date_order;
} spelling;

enum { REASON_SIZE = 256 };

/* True for a blank row, and for the header again, as where two files were joined. */
bool row_is_filler(const layout *table, const csv_record *record);

/* Fills values, which point into the record; or writes the reason and returns false. */
bool row_to_values(const layout *table, const spelling *rules, csv_record *record,
                   pqb_value *values, char reason[REASON_SIZE]);

#endif
