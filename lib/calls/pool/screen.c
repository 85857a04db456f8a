/* Judges a batch before it is queued: whether a shared connection can take it, and in what company.
 */
#include "calls/pool/pool.h"

enum { MOST_BYTES = 32 * 1024 };

enum {
    FLAGS_TO_SHARE_A_TRANSACTION = PQB_MERGE | PQB_REGROUP | PQB_BINARY_RESULTS | PQB_DISCARD_ROWS,
    FLAGS_TO_SHARE_A_SEND = FLAGS_TO_SHARE_A_TRANSACTION | PQB_NO_PREPARE | PQBI_MODE_FLAGS
};

#define OR_BORROW "pqb_pool_borrow gives a connection for that"

static const char *refusal_of(pqbi_reach reach)
{
    switch (reach) {
    case PQBI_REACH_NOTHING:
        break;
    case PQBI_REACH_SETTING:
        return "it would change a connection that others share. Use SET LOCAL, set_config with a "
               "last argument of TRUE, or the pool's setup hook; or " OR_BORROW;
    case PQBI_REACH_LISTENING:
        return "it would listen on a connection that others share; " OR_BORROW;
    case PQBI_REACH_STATEMENTS:
        return "it would change the prepared statements of a connection that others "
               "share; " OR_BORROW;
    case PQBI_REACH_CURSOR:
        return "it would leave a cursor on a connection that others share; " OR_BORROW;
    case PQBI_REACH_TEMPORARY:
        return "it would leave a temporary object on a connection that others share. Add ON COMMIT "
               "DROP; or " OR_BORROW;
    case PQBI_REACH_LOCK:
        return "it would leave a lock on a connection that others share. Use "
               "pg_advisory_xact_lock; or " OR_BORROW;
    }
    return NULL;
}

/* The statement that opens a transaction which the batch does not end, or PQB_NO_STATEMENT. */
static size_t open_begin(const pqb_batch *batch)
{
    size_t begin = PQB_NO_STATEMENT;

    for (size_t i = 0; i < batch->count; i++) {
        const pqbi_sql_class what = pqbi_form_of(batch, i)->what;
        if (what.kind == PQBI_SQL_BEGIN || (what.traits & PQBI_SQL_AND_CHAIN))
            begin = i;
        else if (what.kind == PQBI_SQL_COMMIT || what.kind == PQBI_SQL_ROLLBACK ||
                 what.kind == PQBI_SQL_PREPARE_TRANSACTION)
            begin = PQB_NO_STATEMENT;
    }
    return begin;
}

static int refuse_statement(pqb_batch *batch, size_t i, const char *why)
{
    pqbi_end_batch(batch, PQB_E_USAGE, PQB_SKIPPED);
    return pqbi_batch_refuse_statement(batch, PQB_E_USAGE, i, pqb_sql(batch, i), why);
}

static int refuse_form(pqb_batch *batch, size_t form, pqbi_reach reach)
{
    size_t i = 0;

    while (batch->statements[i].form != form)
        i++;
    return refuse_statement(batch, i, refusal_of(reach));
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

int pqbi_screen(pqb_pool *pool, pqb_batch *batch, pqbi_pool_request *model)
{
    const pqbi_dialect dialect = {atomic_load(&pool->encoding),
                                  atomic_load(&pool->standard_strings)};
    bool all_plain = true;

    if (batch->add_status != PQB_OK || (batch->flags & PQB_CHAINED))
        return pqbi_refuse(NULL, batch, PQB_E_USAGE,
                           "a pool's batches have no order, so none can be PQB_CHAINED");
    pqbi_batch_reopen(batch);
    if (!pqbi_batch_read_as(batch, dialect))
        return pqbi_refuse(NULL, batch, PQB_E_MEMORY, "");
    pqbi_read_tenant(&model->tenant, batch);
    for (size_t n = model->tenant.forms; n < batch->forms.count; n++) {
        const pqbi_sql_class what = batch->forms.items[n].what;
        if (what.reach != PQBI_REACH_NOTHING && batch->forms.items[n].uses > 0)
            return refuse_form(batch, n, what.reach);
        all_plain &=
            what.kind == PQBI_SQL_PLAIN && (what.traits & ~(unsigned)PQBI_SQL_NEVER_PREPARE) == 0;
    }
    const size_t begin = all_plain ? PQB_NO_STATEMENT : open_begin(batch);
    if (begin != PQB_NO_STATEMENT)
        return refuse_statement(
            batch, begin,
            "it would leave a transaction open on a connection that others share; " OR_BORROW);

    if (!all_plain || !may_be_harmless(batch))
        model->sharing = (pqbi_sharing){PQBI_UNDER_RESET, all_plain ? PQBI_WHY_POOL_BATCH
                                                                    : PQBI_WHY_POOL_NOT_HARMLESS};
    else if (!(batch->flags & PQB_MERGE) ||
             (batch->flags & FLAGS_TO_SHARE_A_SEND & ~FLAGS_TO_SHARE_A_TRANSACTION))
        model->sharing = (pqbi_sharing){PQBI_SHARES_SEND, PQBI_WHY_POOL_BATCH};
    else
        model->sharing = (pqbi_sharing){PQBI_SHARES_TRANSACTION, PQBI_WHY_NONE};
    /* No limit can end the batches ahead of it, so it must have asked for speed, and have time. */
    model->may_follow = model->sharing.level != PQBI_UNDER_RESET && (batch->flags & PQB_MERGE) &&
                        batch->deadline_ms == 0 && model->tenant.role[0] == '\0';
    return PQB_OK;
}
