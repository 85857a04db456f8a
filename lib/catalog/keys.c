/* Only integers, strings and UUIDs serve as keys, since the client knows their equality. */
#include "catalog/footprint.h"

#include "batch/batch.h"

/* ---- Which columns ---- */

typedef enum { INTEGERS, STRINGS, UUIDS, OTHERS } family;

static family family_of(Oid type)
{
    if (pqbi_codec_is_integer(pqbi_codec_of(type)))
        return INTEGERS;
    if (type == PQBI_OID_TEXT || type == PQBI_OID_VARCHAR || type == PQBI_OID_BPCHAR)
        return STRINGS;
    return type == PQBI_OID_UUID ? UUIDS : OTHERS;
}

/* True if the value reaches the column as it was sent, but for spaces at its end. */
static bool passes_unchanged(const pqbi_facts *facts, const pqbi_column *column, size_t parameter,
                             pqbi_span cast)
{
    if (parameter >= facts->width)
        return false;

    const Oid value = pqbi_value_type(facts, parameter);
    return pqbi_cast_keeps_value(facts, parameter, cast) && family_of(value) != OTHERS &&
           family_of(value) == family_of(pqbi_base_type(facts, column->type));
}

/* Returns the parameter that the condition compares the column with, or SIZE_MAX. */
static size_t compared_with(const pqbi_facts *facts, const pqbi_column *column)
{
    const pqbi_shape *const shape = facts->shape;

    for (size_t n = 0; n < shape->equality_count; n++) {
        const pqbi_equality *const equality = &shape->equalities[n];
        if (pqbi_span_length(equality->column) > sizeof "s.t.c" - 1 ||
            !pqbi_shape_names(shape, equality->column.end - 1, column->name) ||
            !passes_unchanged(facts, column, equality->parameter, equality->cast))
            continue;

        const Oid type = facts->parameter_types[equality->parameter];
        /* A domain may bring a collation of its own. */
        if ((type == pqbi_base_type(facts, type) ||
             family_of(pqbi_base_type(facts, type)) != STRINGS) &&
            !pqbi_may_be_redefined(facts, "=", column->type, type))
            return equality->parameter;
    }
    return SIZE_MAX;
}

/* Returns the parameter that an INSERT gives the column, or SIZE_MAX. */
static size_t inserted_from(const pqbi_facts *facts, const pqbi_column *column)
{
    pqbi_span value = column->given;
    if (pqbi_span_is_empty(value) || column->is_filled_by_trigger ||
        pqbi_span_has(facts->shape->overriding, "user"))
        return SIZE_MAX;

    pqbi_span cast;
    const size_t parameter = pqbi_span_take_parameter(&value, &cast);
    return pqbi_span_is_empty(value) && passes_unchanged(facts, column, parameter, cast) ? parameter
                                                                                         : SIZE_MAX;
}

static bool is_in_arbiter(const pqbi_shape *shape, const pqbi_column *column)
{
    pqbi_span item;

    for (pqbi_span list = shape->arbiter_columns; pqbi_span_next_item(&list, &item);)
        if (pqbi_span_length(item) == 1 && pqbi_shape_names(shape, item.first, column->name))
            return true;
    return column->is_in_arbiter && pqbi_span_is_empty(shape->arbiter_columns);
}

void pqbi_find_keys(pqbi_footprint *footprint, const pqbi_facts *facts)
{
    /* unique_indexes has no room for the indexes after this one. */
    const uint64_t last_index = UINT64_C(1) << 62;
    const pqbi_shape *const shape = facts->shape;
    const pqbi_table *const table = pqbi_target(facts);
    uint64_t indexes = 0;

    for (size_t i = 0; i < table->column_count; i++)
        indexes |= table->columns[i].unique_indexes;
    const bool is_plain = !table->has_odd_uniqueness && !(indexes & last_index);

    for (size_t i = 0; i < table->column_count && footprint->key_count < PQBI_MOST_KEYS; i++) {
        const pqbi_column *const column = &table->columns[i];
        if (!(column->starts_index || column->is_unique) || !column->is_deterministic ||
            column->is_generated || column->is_updated)
            continue;

        const bool parts_unique = is_plain && column->unique_indexes == indexes;
        /* An insert that looks for a conflict also touches the row that it finds. */
        if (shape->conflict != PQBI_CONFLICT_FAILS && !parts_unique &&
            !(is_plain && is_in_arbiter(shape, column)))
            continue;
        const size_t parameter = !pqbi_shape_does(shape, PQBI_SEARCHES)
                                     ? inserted_from(facts, column)
                                     : compared_with(facts, column);
        if (parameter == SIZE_MAX)
            continue;

        const Oid type = pqbi_value_type(facts, parameter);
        footprint->keys[footprint->key_count++] = (pqbi_key){
            .column = column->number,
            .parameter = parameter,
            .element = {.codec = pqbi_codec_of(type), .converted = !facts->session.same_encoding},
            .parts_unique = parts_unique};
    }
}

/* ---- Their values ---- */

static bool hash_value(const pqbi_element *element, pqbi_param value, uint64_t *hash)
{
    char scratch[PQBI_SCRATCH_SIZE];
    pqbi_param binary = value;

    /* A unique index may take NULLs for equal. */
    *hash = 0;
    if (value.bytes == NULL)
        return true;
    if (element->codec == PQBI_CODEC_STRING) {
        /* char(n) ignores spaces at the end, and varchar(n) may drop them. */
        while (value.length > 0 && value.bytes[value.length - 1] == ' ')
            value.length--;
        *hash = pqbi_form_hash(value.bytes, value.length, NULL, 0);
        /* Two characters of the client's encoding may be one of the server's. */
        return pqbi_can_be_escaped(element, value);
    }
    if (!value.binary && !(pqbi_element_fit(element, value, scratch, &binary) & PQBI_FITS_BINARY))
        return false;
    if (!pqbi_codec_is_integer(element->codec)) {
        *hash = pqbi_form_hash(binary.bytes, binary.length, NULL, 0);
        return true;
    }
    /* The statement's own type may be narrower than its form set's. A wrong length is an error. */
    if (binary.length != sizeof(int16_t) && binary.length != sizeof(int32_t) &&
        binary.length != sizeof(int64_t))
        return false;
    *hash = (uint64_t)pqbi_binary_signed(binary.bytes, binary.length);
    return true;
}

void pqbi_read_keys(pqbi_key_values *values, const pqbi_footprint *footprint, pqbi_key_set wanted,
                    const pqbi_statement *statement)
{
    const unsigned char *cursor = statement->values;

    values->unread = 0;
    /* No chunk may follow to check how the server reads a backslash. */
    if (statement->row_count > 1 ||
        (statement->has_literals &&
         (statement->has_backslash || !pqbi_literals_keep_meaning(footprint->facts, statement)))) {
        values->unread = wanted;
        return;
    }
    for (size_t parameter = 0; wanted != 0; parameter++) {
        const pqbi_param value = pqbi_param_next(&cursor);
        for (size_t n = 0; n < footprint->key_count; n++) {
            const pqbi_key *const key = &footprint->keys[n];
            const pqbi_key_set bit = (pqbi_key_set)(1U << n);
            if (key->parameter != parameter || !(wanted & bit))
                continue;
            wanted ^= bit;
            if (!hash_value(&key->element, value, &values->hashes[n]))
                values->unread |= bit;
        }
    }
}
