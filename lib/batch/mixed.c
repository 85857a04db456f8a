/*
 * Drivers type an integer by its size, and give a NULL no type. So like statements may have forms
 * that are mixed: the same SQL, and types of which one list can hold all their values.
 */
#include "base/codec/binary.h"
#include "batch/batch.h"

/* Stands for no type while the list is made, once a value other than NULL has had none. */
#define INFERRED UINT32_MAX

bool pqbi_differ_only_in_types(const pqbi_form *a, const pqbi_form *b)
{
    return a->sql_length == b->sql_length && a->value_count == b->value_count &&
           a->result_format == b->result_format && memcmp(a->sql, b->sql, a->sql_length) == 0;
}

static int integer_rank(Oid type)
{
    return (type == PQBI_OID_INT2) + 2 * (type == PQBI_OID_INT4) + 3 * (type == PQBI_OID_INT8);
}

/* Widens *held so that it can hold a value of the type too. False if no type can. */
static bool widen(Oid *held, Oid type, pqbi_param value)
{
    if (type == InvalidOid && value.bytes == NULL)
        return true;
    if (type == InvalidOid)
        type = INFERRED;
    if (*held == InvalidOid ||
        (integer_rank(*held) > 0 && integer_rank(type) > integer_rank(*held)))
        *held = type;
    return *held == type || (integer_rank(*held) > 0 && integer_rank(type) > 0);
}

/* The list has one type for each value of a row. With apply unset, it is left as it is. */
static bool take(Oid *types, size_t width, const pqbi_form *form, const pqbi_statement *statement,
                 bool apply)
{
    const unsigned char *cursor = statement->values;

    for (size_t n = 0, i = 0; n < form->value_count; n++, i = i + 1 < width ? i + 1 : 0) {
        Oid held = types[i];
        if (form->types[n] == INFERRED || !widen(&held, form->types[n], pqbi_param_next(&cursor)))
            return false;
        if (apply)
            types[i] = held;
    }
    return true;
}

bool pqbi_widen_types(Oid *types, const pqbi_form *form, const pqbi_statement *statement)
{
    return take(types, form->value_count, form, statement, false) &&
           take(types, form->value_count, form, statement, true);
}

static void end_types(Oid *types, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (types[i] == INFERRED)
            types[i] = InvalidOid;
}

const Oid *pqbi_types_of_row(pqb_batch *batch, size_t width, const pqbi_form *written,
                             const pqbi_statement *statement)
{
    if (!PQBI_GROW(batch->types, batch->type_capacity, width + 1))
        return NULL;
    memset(batch->types, 0, width * sizeof *batch->types);
    const bool holds_all = take(batch->types, width, written, statement, true);
    end_types(batch->types, width);
    return holds_all ? batch->types : NULL;
}

void pqbi_end_wide_types(pqbi_form *wide, Oid *types)
{
    end_types(types, wide->value_count);
    wide->types = types;
    wide->hash = pqbi_form_hash(wide->sql, wide->sql_length, types, wide->value_count);
}

size_t pqbi_count_mixed(pqb_batch *batch, const pqbi_run *run, pqbi_form *wide)
{
    /* Only an add uses this room, and it has held the types of each form. */
    Oid *const types = batch->types;
    const pqbi_form *previous = &batch->forms.items[pqbi_run_at(run, 0)->form];
    size_t count = 0;

    *wide = *previous;
    for (size_t i = 0; i < wide->value_count; i++)
        types[i] = InvalidOid;
    for (; count < run->count; count++) {
        const pqbi_statement *const statement = pqbi_run_at(run, count);
        const pqbi_form *const form = &batch->forms.items[statement->form];
        if ((form != previous && !pqbi_differ_only_in_types(form, wide)) ||
            !pqbi_widen_types(types, form, statement))
            break;
        previous = form;
    }
    pqbi_end_wide_types(wide, types);
    return count;
}
