/* Only integers, strings and UUIDs serve as keys, since the client knows their equality. */
#include "catalog/footprint.h"

#include "batch/batch.h"

/* ---- Which columns ---- */

static bool is_key(const pqbi_facts *facts, const pqbi_column *column)
{
    if (column->match != PQBI_MATCHED_AS_KEY || !(column->starts_index || column->is_unique))
        return false;

    const Oid type = pqbi_value_type(facts, column->parameter);
    return (pqbi_is_integer_type(type) || pqbi_is_string_type(type) || type == PQBI_OID_BPCHAR ||
            type == PQBI_OID_UUID) &&
           (pqbi_shape_does(facts->shape, PQBI_INSERTS) ||
            !pqbi_has_own_equality(facts, column->type));
}

void pqbi_find_keys(pqbi_footprint *footprint, const pqbi_facts *facts)
{
    const pqbi_table *const table = pqbi_target(facts);
    uint64_t indexes = 0;

    for (size_t i = 0; i < table->column_count; i++)
        indexes |= table->columns[i].unique_indexes;
    const bool is_plain = !table->has_odd_uniqueness;

    for (size_t i = 0; i < table->column_count && footprint->key_count < PQBI_MOST_KEYS; i++) {
        const pqbi_column *const column = &table->columns[i];
        const bool parts_unique = is_plain && column->unique_indexes == indexes;
        /* An insert that looks for a conflict also touches the row that it finds. */
        if (!is_key(facts, column) || (facts->shape->conflict != PQBI_CONFLICT_FAILS &&
                                       !parts_unique && !(is_plain && column->is_in_arbiter)))
            continue;
        footprint->keys[footprint->key_count++] = (pqbi_key){
            .column = column->number,
            .parameter = column->parameter,
            .element = {.codec = pqbi_codec_of(pqbi_value_type(facts, column->parameter)),
                        .converted = !facts->session.same_encoding},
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
