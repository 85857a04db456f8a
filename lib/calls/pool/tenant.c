#include "calls/pool/tenant.h"

#include "base/codec/binary.h"
#include "catalog/facts.h"
#include "sql/span.h"

/* The text that a token of statement i stands for. False unless it is short and plain. */
static bool read_text(const pqb_batch *batch, size_t i, pqbi_token token, char text[PQBI_NAME_SIZE])
{
    const pqbi_form *const form = pqbi_written_of(batch, i);
    pqbi_param value = {.bytes = token.text + 1, .length = token.length - 2};

    if (token.kind == PQBI_TOKEN_PARAMETER) {
        const unsigned char *cursor = batch->statements[i].values;
        const size_t n = pqbi_parameter_index(&token);
        if (n >= form->value_count || (form->types[n] != 0 && !pqbi_is_string_type(form->types[n])))
            return false;
        for (size_t k = 0; k <= n; k++)
            value = pqbi_param_next(&cursor);
    } else if (token.kind != PQBI_TOKEN_STRING || token.text[0] != '\'') {
        return pqbi_token_name(token, text);
    }
    if (value.bytes == NULL || value.length == 0 || value.length >= PQBI_NAME_SIZE)
        return false;
    memcpy(text, value.bytes, value.length);
    text[value.length] = '\0';
    return strcspn(text, "'\\") == value.length;
}

/* Others, such as synchronous_commit, may act on the whole transaction, or on how SQL is read. */
static bool add_setting(pqbi_tenant *tenant, const pqb_batch *batch, size_t i,
                        const pqbi_local_setting *setting)
{
    const size_t used = strlen(tenant->names);
    char *const name = tenant->names + used;

    if (used + PQBI_NAME_SIZE >= sizeof tenant->names)
        return false;
    if (setting->name.kind == PQBI_TOKEN_WORD && setting->name.length < PQBI_NAME_SIZE)
        memcpy(name, setting->name.text, setting->name.length);
    else if (!read_text(batch, i, setting->name, name))
        return false;
    for (char *at = name; *at != '\0'; at++)
        *at = pqbi_fold(*at);

    const bool is_known = strcmp(name, "role") == 0
                              ? read_text(batch, i, setting->value, tenant->role)
                              : strchr(name, '.') != NULL && strchr(name, ',') == NULL &&
                                    strncmp(name, "pqbatch.", strlen("pqbatch.")) != 0;
    name[strlen(name)] = ',';
    return is_known;
}

void pqbi_read_tenant(pqbi_tenant *tenant, const pqb_batch *batch)
{
    pqbi_local_setting settings[PQBI_MOST_LOCAL_SETTINGS];
    bool is_sure = true;
    size_t i = 0;

    for (; is_sure && i + 1 < batch->count; i++) {
        const pqbi_form *const form = pqbi_written_of(batch, i);
        const size_t count =
            pqbi_read_local_settings(form->sql, form->what, batch->forms.dialect, settings);
        if (count == 0)
            break;
        is_sure = batch->statements[i].extra == 0;
        /* A user's type would bring a user's cast. */
        for (size_t n = 0; n < form->value_count; n++)
            is_sure &= form->types[n] < PQBI_FIRST_USER_OID;
        for (size_t n = 0; is_sure && n < count; n++)
            is_sure = add_setting(tenant, batch, i, &settings[n]);
        tenant->forms += batch->statements[i].form == tenant->forms;
    }
    tenant->statements = i;
    for (; tenant->statements > 0 && i < batch->count; i++)
        is_sure &= batch->statements[i].form >= tenant->forms;
    if (!is_sure)
        *tenant = (pqbi_tenant){0};
}

static int compare_bytes(const void *a, size_t a_size, const void *b, size_t b_size)
{
    if (a_size != b_size)
        return a_size < b_size ? -1 : 1;
    return a_size > 0 ? memcmp(a, b, a_size) : 0;
}

int pqbi_compare_statements(const pqb_batch *a, const pqb_batch *b, size_t count)
{
    int order = 0;

    for (size_t i = 0; order == 0 && i < count; i++) {
        const pqbi_form *const one = pqbi_written_of(a, i);
        const pqbi_form *const other = pqbi_written_of(b, i);
        const unsigned char *cursors[] = {a->statements[i].values, b->statements[i].values};

        order = compare_bytes(one->sql, one->sql_length, other->sql, other->sql_length);
        order = order != 0 ? order
                           : compare_bytes(one->types, one->value_count * sizeof(Oid), other->types,
                                           other->value_count * sizeof(Oid));
        order = order != 0 ? order : one->result_format - other->result_format;
        for (size_t n = 0; order == 0 && n < one->value_count; n++) {
            const pqbi_param x = pqbi_param_next(&cursors[0]);
            const pqbi_param y = pqbi_param_next(&cursors[1]);
            order = 2 * ((x.bytes == NULL) - (y.bytes == NULL)) + x.binary - y.binary;
            if (order == 0 && x.bytes != NULL && y.bytes != NULL)
                order = compare_bytes(x.bytes, x.length, y.bytes, y.length);
        }
    }
    return order;
}
