#include "row.h"

#include <stdio.h>
#include <string.h>

static const char digits[] = "0123456789";

bool row_is_filler(const layout *table, const csv_record *record)
{
    if (record->fault)
        return false;
    return csv_is_blank_from(record, 0) ||
           (strncmp(table->header, record->raw, record->raw_length) == 0 &&
            table->header[record->raw_length] == '\0');
}

/* As in 1.234 or 12,345,678.9: one to three digits, then groups of three. */
static bool is_grouped(const char *text, char separator)
{
    text += strspn(text, "+-");
    const size_t first = strspn(text, digits);

    if (first < 1 || first > 3 || *text == '0' || text[first] != separator)
        return false;
    for (text += first; *text == separator; text += 4)
        if (strspn(text + 1, digits) != 3)
            return false;
    return strchr(text, separator) == NULL;
}

/* Rewrites a number as the server reads it. Returns why it cannot, or NULL. */
static const char *respell_number(csv_field *field, char decimal_mark, char delimiter)
{
    const char separator = decimal_mark == ',' ? '.' : ',';
    size_t length = 0;

    if (decimal_mark == '\0') {
        /* Semicolons come from the places that write a thousand as 1.000. */
        const bool unclear =
            strchr(field->text, ',') || (delimiter == ';' && is_grouped(field->text, '.'));

        return unclear ? "can be read in two ways; give --decimal-mark . or ," : NULL;
    }
    if (strchr(field->text, separator) && !is_grouped(field->text, separator))
        return "does not agree with --decimal-mark";
    for (size_t i = 0; i < field->length; i++) {
        if (field->text[i] == decimal_mark)
            field->text[length++] = '.';
        else if (field->text[i] != separator)
            field->text[length++] = field->text[i];
    }
    field->length = length;
    return NULL;
}

/* Returns why the server might misread the field, or NULL. */
static const char *prepare_field(csv_field *field, column_kind kind, const spelling *rules,
                                 char delimiter)
{
    switch (kind) {
    case KIND_NUMBER:
        return respell_number(field, rules->decimal_mark, delimiter);
    case KIND_DATE:
    case KIND_DATES:
        return doubt_about_dates(field->text, rules->date_order, kind == KIND_DATES);
    case KIND_ROW_WITH_DATE:
        /* Its other fields can look like dates, so the option must be able to end every doubt. */
        return rules->date_order == ORDER_UNKNOWN
                   ? doubt_about_dates(field->text, ORDER_UNKNOWN, true)
                   : NULL;
    case KIND_TEXT:
    case KIND_OTHER:
        break;
    }
    return NULL;
}

static bool is_null(const spelling *rules, const csv_field *field, column_kind kind)
{
    if (field->quoted)
        return field->length == 0 && kind != KIND_TEXT;
    return field->length == 0 || (rules->null_text && strcmp(field->text, rules->null_text) == 0);
}

static bool has_right_shape(const layout *table, const csv_record *record, char reason[REASON_SIZE])
{
    if (record->fault) {
        snprintf(reason, REASON_SIZE, "%s", record->fault);
        return false;
    }
    if (record->count < table->width || !csv_is_blank_from(record, table->width)) {
        snprintf(reason, REASON_SIZE, "the header has %zu fields and this row has %zu",
                 table->width, record->count);
        return false;
    }
    for (size_t i = 0; i < table->width; i++) {
        if (table->unnamed[i] && record->fields[i].length > 0) {
            snprintf(reason, REASON_SIZE, "field %zu has a value but no heading", i + 1);
            return false;
        }
    }
    return true;
}

bool row_to_values(const layout *table, const spelling *rules, csv_record *record,
                   pqb_value *values, char reason[REASON_SIZE])
{
    if (!has_right_shape(table, record, reason))
        return false;
    for (size_t i = 0; i < table->column_count; i++) {
        const column *target = &table->columns[i];
        csv_field *field = &record->fields[target->field];

        if (is_null(rules, field, target->kind)) {
            values[i] = pqb_null();
            continue;
        }
        const char *doubt = prepare_field(field, target->kind, rules, table->delimiter);
        if (doubt) {
            snprintf(reason, REASON_SIZE, "%s: %.40s %s", target->name, field->text, doubt);
            return false;
        }
        values[i] = pqb_text_n(field->text, field->length);
    }
    return true;
}
