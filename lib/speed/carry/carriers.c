/* What a session remembers of a form that has a part in carrying. */
#include "base/codec/binary.h"
#include "batch/batch.h"
#include "speed/carry/carry.h"

#include <stdlib.h>

/* ---- Variants ---- */

static bool same_transfer(const pqbi_transfer *a, const pqbi_transfer *b)
{
    return a->take_count == b->take_count && a->give_count == b->give_count &&
           a->counts == b->counts &&
           memcmp(a->takes, b->takes, a->take_count * sizeof *a->takes) == 0 &&
           memcmp(a->gives, b->gives, a->give_count * sizeof *a->gives) == 0;
}

/* One allocation holds it, its types and its SQL. */
static pqbi_variant *new_variant(const pqbi_carrier *carrier, const pqbi_transfer *transfer)
{
    const size_t own = carrier->form.value_count;
    const size_t count = own + 2 * (transfer->take_count + transfer->give_count + transfer->counts);
    pqbi_buffer sql = {0};

    pqbi_write_variant(&sql, carrier, transfer);
    pqbi_variant *const variant =
        sql.failed ? NULL : calloc(1, sizeof *variant + count * sizeof(Oid) + sql.length + 1);
    if (variant == NULL) {
        pqbi_buffer_free(&sql);
        return NULL;
    }

    Oid *const types = (Oid *)(variant + 1);
    for (size_t n = 0; n < count; n++)
        types[n] = n < own ? carrier->form.types[n] : PQBI_OID_TEXT;
    for (size_t n = 0; n < transfer->take_count; n++)
        types[transfer->takes[n]] = PQBI_OID_TEXT;
    variant->transfer = *transfer;
    variant->form = (pqbi_form){.sql = memcpy(types + count, sql.bytes, sql.length),
                                .sql_length = sql.length,
                                .types = types,
                                .value_count = count,
                                .hash = pqbi_form_hash(sql.bytes, sql.length, types, count)};
    pqbi_buffer_free(&sql);
    return variant;
}

pqbi_variant *pqbi_carrier_variant(pqbi_carrier *carrier, const pqbi_transfer *transfer)
{
    for (size_t n = 0; n < PQBI_MOST_VARIANTS; n++)
        if (carrier->variants[n] != NULL &&
            same_transfer(&carrier->variants[n]->transfer, transfer))
            return carrier->variants[n];

    pqbi_variant *const variant = new_variant(carrier, transfer);
    if (variant == NULL)
        return NULL;
    variant->place = carrier->variants_written++ % PQBI_MOST_VARIANTS;
    free(carrier->variants[variant->place]);
    return carrier->variants[variant->place] = variant;
}

/* ---- What the server has told ---- */

/* The variants that take hold the input functions in their SQL. */
static void forget_types(pqbi_carrier *carrier)
{
    for (size_t n = 0; n < PQBI_MOST_VARIANTS; n++) {
        if (carrier->variants[n] != NULL && carrier->variants[n]->transfer.take_count > 0) {
            free(carrier->variants[n]);
            carrier->variants[n] = NULL;
        }
    }
    carrier->is_known = false;
}

void pqbi_carrier_described(pqbi_carrier *carrier, const PGresult *description)
{
    forget_types(carrier);
    for (int n = 0; (size_t)n < carrier->form.value_count; n++)
        carrier->types[n] = n < PQnparams(description) ? PQparamtype(description, n) : InvalidOid;
}

void pqbi_carrier_succeeded(pqbi_carrier *carrier, unsigned variant)
{
    if (carrier->variants[variant] != NULL)
        carrier->variants[variant]->is_proven = true;
    carrier->failing = (pqbi_penalty){0};
}

void pqbi_carrier_doubt(pqbi_carrier *carrier)
{
    forget_types(carrier);
    for (size_t n = 0; n < PQBI_MOST_VARIANTS; n++)
        if (carrier->variants[n] != NULL)
            carrier->variants[n]->is_proven = false;
}

/* One failure may be a change of the schema, or a bad value. Two in a row are likely to go on. */
void pqbi_carrier_failed(pqbi_carrier *carrier)
{
    pqbi_carrier_doubt(carrier);
    pqbi_penalise(&carrier->failing, PQBI_RESEND_COST, 3 * PQBI_RESEND_COST / 2);
}

/* ---- Its life ---- */

void pqbi_carrier_free(pqbi_carrier *carrier)
{
    if (carrier == NULL)
        return;
    for (size_t n = 0; n < PQBI_MOST_VARIANTS; n++)
        free(carrier->variants[n]);
    pqbi_shape_free(&carrier->shape);
    free(carrier);
}

/* One allocation holds it, the inferred types and the places. */
pqbi_carrier *pqbi_carrier_new(const pqbi_form *form, pqbi_dialect dialect)
{
    const size_t count = form->value_count;
    pqbi_carrier *const carrier = calloc(1, sizeof *carrier + count * (sizeof(Oid) + 1));
    if (carrier == NULL)
        return NULL;

    carrier->form = *form;
    carrier->types = (Oid *)(carrier + 1);
    carrier->places = (uint8_t *)(carrier->types + count);
    if (pqbi_shape_parse(&carrier->shape, form->sql, dialect) == PQBI_WHY_NO_MEMORY) {
        pqbi_carrier_free(carrier);
        return NULL;
    }
    pqbi_find_places(carrier);
    return carrier;
}
