/* Judges a batch by its text: whether a shared connection can take it, and in what company. */
#include "calls/pool/pool.h"

#include "base/codec/binary.h"
#include "sql/span.h"

enum { MOST_BYTES = 32 * 1024 };

enum {
    FLAGS_TO_SHARE_A_TRANSACTION = PQB_MERGE | PQB_REGROUP | PQB_BINARY_RESULTS | PQB_DISCARD_ROWS,
    FLAGS_TO_SHARE_A_SEND = FLAGS_TO_SHARE_A_TRANSACTION | PQB_NO_PREPARE | PQBI_MODE_FLAGS
};

#define OR_BORROW "pqb_pool_borrow gives a connection for that"

/* ---- Its tenant ---- */

/* The text that a token of statement i stands for. False unless it is short and plain. */
static bool read_text(const pqb_batch *batch, size_t i, pqbi_token token, char text[PQBI_NAME_SIZE])
{
    const pqbi_form *const form = pqbi_written_of(batch, i);
    pqbi_param value = {.bytes = token.text + 1, .length = token.length - 2};

    if (token.kind == PQBI_TOKEN_PARAMETER) {
        const size_t n = pqbi_parameter_index(&token);
        if (pqb_parameter(batch, i, n, &value.bytes, &value.length, NULL) != PQB_OK ||
            (form->types[n] != 0 && !pqbi_is_string_type(form->types[n])))
            return false;
    } else if (token.kind != PQBI_TOKEN_STRING || token.text[0] != '\'') {
        return pqbi_token_name(token, text);
    }
    if (value.length == 0 || value.length >= PQBI_NAME_SIZE)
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

/* It stays all zeroes unless the library is sure of each name, and of the role. */
static void read_tenant(pqbi_tenant *tenant, const pqb_batch *batch)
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

/* ---- The rest ---- */

static const char *const refusals[] = {
    [PQBI_REACH_SETTING] =
        "it would change a connection that others share. Use SET LOCAL, set_config with a "
        "last argument of TRUE, or the pool's setup hook; or " OR_BORROW,
    [PQBI_REACH_LISTENING] = "it would listen on a connection that others share; " OR_BORROW,
    [PQBI_REACH_STATEMENTS] = "it would change the prepared statements of a connection that others "
                              "share; " OR_BORROW,
    [PQBI_REACH_CURSOR] = "it would leave a cursor on a connection that others share; " OR_BORROW,
    [PQBI_REACH_TEMPORARY] =
        "it would leave a temporary object on a connection that others share. Add ON COMMIT "
        "DROP; or " OR_BORROW,
    [PQBI_REACH_LOCK] = "it would leave a lock on a connection that others share. Use "
                        "pg_advisory_xact_lock; or " OR_BORROW};

static int refuse_statement(pqb_batch *batch, size_t i, const char *why)
{
    pqbi_end_batch(batch, PQB_E_USAGE, PQB_SKIPPED);
    return pqbi_batch_refuse_statement(batch, PQB_E_USAGE, i, pqb_sql(batch, i), why);
}

/* Refuses the batch if a statement from this one on would leave state, or an open transaction. */
static int check_statements(pqb_batch *batch, size_t first)
{
    size_t begin = PQB_NO_STATEMENT;

    for (size_t i = first; i < batch->count; i++) {
        const pqbi_sql_class what = pqbi_form_of(batch, i)->what;
        if (what.reach != PQBI_REACH_NOTHING)
            return refuse_statement(batch, i, refusals[what.reach]);
        if (what.kind == PQBI_SQL_BEGIN || (what.traits & PQBI_SQL_AND_CHAIN))
            begin = i;
        else if (what.kind == PQBI_SQL_COMMIT || what.kind == PQBI_SQL_ROLLBACK ||
                 what.kind == PQBI_SQL_PREPARE_TRANSACTION)
            begin = PQB_NO_STATEMENT;
    }
    if (begin == PQB_NO_STATEMENT)
        return PQB_OK;
    return refuse_statement(
        batch, begin,
        "it would leave a transaction open on a connection that others share; " OR_BORROW);
}

/* To give way is to be undone whole and sent again, so that must not show. */
static bool may_be_harmless(const pqb_batch *batch)
{
    const unsigned flags =
        batch->count == 1 ? batch->flags & ~(unsigned)PQB_INDEPENDENT : batch->flags;

    return batch->count > 0 && batch->count <= PQBI_MOST_IN_COMPANY && batch->bytes <= MOST_BYTES &&
           (flags & ~(unsigned)(FLAGS_TO_SHARE_A_SEND | PQB_AUTO_ROLLBACK)) == 0 &&
           batch->groups.count == 0 && !batch->groups.is_open && batch->encoding_matters == 0 &&
           !batch->has_callbacks;
}

int pqbi_screen(pqb_pool *pool, pqbi_pool_request *model)
{
    pqb_batch *const batch = model->batch;
    const pqbi_dialect dialect = {atomic_load(&pool->encoding),
                                  atomic_load(&pool->standard_strings)};
    bool all_plain = true;

    if (batch->add_status != PQB_OK || (batch->flags & PQB_CHAINED))
        return pqbi_refuse(NULL, batch, PQB_E_USAGE,
                           "a pool's batches have no order, so none can be PQB_CHAINED");
    pqbi_batch_reopen(batch);
    if (!pqbi_batch_read_as(batch, dialect))
        return pqbi_refuse(NULL, batch, PQB_E_MEMORY, "");
    read_tenant(&model->tenant, batch);
    for (size_t n = model->tenant.forms; n < batch->forms.count; n++) {
        const pqbi_sql_class what = batch->forms.items[n].what;
        all_plain &= what.kind == PQBI_SQL_PLAIN && what.reach == PQBI_REACH_NOTHING &&
                     (what.traits & ~(unsigned)PQBI_SQL_NEVER_PREPARE) == 0;
    }
    if (!all_plain && check_statements(batch, model->tenant.statements) != PQB_OK)
        return PQB_E_USAGE;

    if (!all_plain || !may_be_harmless(batch))
        model->most = (pqbi_sharing){PQBI_UNDER_RESET,
                                     all_plain ? PQBI_WHY_POOL_BATCH : PQBI_WHY_POOL_NOT_HARMLESS};
    else if (!(batch->flags & PQB_MERGE) ||
             (batch->flags & FLAGS_TO_SHARE_A_SEND & ~FLAGS_TO_SHARE_A_TRANSACTION))
        model->most = (pqbi_sharing){PQBI_SHARES_SEND, PQBI_WHY_POOL_BATCH};
    else
        model->most = (pqbi_sharing){PQBI_SHARES_TRANSACTION, PQBI_WHY_NONE};
    /* No limit can end the batches ahead of it, so it must have asked for speed, and have time. */
    model->may_follow = model->most.level != PQBI_UNDER_RESET && (batch->flags & PQB_MERGE) &&
                        batch->deadline_ms == 0 && model->tenant.role[0] == '\0';
    return PQB_OK;
}
