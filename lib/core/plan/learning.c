/*
 * Whether the next statement may have a part in carrying, and the questions that it needs for that.
 *
 * A carried statement is like one that was prepared earlier: it rests on what the server once said.
 * So it is sent only where it could have a second attempt, which goes the plain way.
 */
#include "base/codec/binary.h"
#include "core/plan/internal.h"

enum { LONGEST_CARRIED_SQL = 64 * 1024, MOST_VALUES = 65535 };

/*
 * To learn about a statement, and to parse it as rewritten, costs more than a wait nearby. It pays
 * for those that come again and stay prepared. So a batch with many forms carries nothing.
 */
enum { MOST_FORMS = PQBI_MOST_LEARNT / 2 };

static bool may_carry(const pqbi_plan *plan)
{
    const pqbi_tx tx = plan->transaction.state;

    return !plan->avoids_old && !(plan->batch->flags & PQB_NO_PREPARE) &&
           plan->option[PQB_OPT_CACHE_SIZE] > 0 && plan->batch->forms.count <= MOST_FORMS &&
           plan->batch->written.count <= MOST_FORMS && (tx == PQBI_TX_IDLE || tx == PQBI_TX_OPEN) &&
           plan->next >= plan->carrying.plain_end && !pqbi_is_in_stretch(plan) &&
           !plan->session->route.has_citus && !plan->session->route.splits_transactions;
}

/* The server reports a new encoding or string syntax only with its next ReadyForQuery. */
static bool suits(const pqbi_plan *plan, const pqbi_form *form)
{
    return form->what.kind == PQBI_SQL_PLAIN && !(form->what.traits & PQBI_SQL_CHANGES_MEANING) &&
           form->sql_length <= LONGEST_CARRIED_SQL &&
           form->value_count <= MOST_VALUES - PQBI_MOST_ADDED_VALUES &&
           !(plan->changed_meaning && pqbi_form_depends_on_dialect(form));
}

pqbi_carrier *pqbi_next_carrier(pqbi_plan *plan)
{
    pqbi_session *const session = plan->session;
    const pqbi_form *const form = pqbi_written_at(plan->batch, plan->next);
    pqbi_carrier *const carrier =
        may_carry(plan) && suits(plan, form)
            ? pqbi_carrier_for(&session->records, form, plan->planner->dialect)
            : NULL;

    /* Once it has run, its locks keep its tables as they are. */
    return carrier != NULL &&
                   (carrier->used_epoch == session->epoch + 1 || pqbi_can_be_undone(plan))
               ? carrier
               : NULL;
}

void pqbi_expect_fallback(pqbi_plan *plan)
{
    pqbi_open_savepoint(plan);
    plan->savepoint.holds_merge |= plan->savepoint.depth > 0;
    if (pqbi_is_independent(plan->batch))
        plan->wants_review = true;
    else
        plan->holds_back = true;
}

pqbi_carrier *pqbi_learner(pqbi_plan *plan, const pqbi_ties *ties)
{
    const pqbi_references *const all = &plan->batch->references;
    /* What is learnt after a change of meaning is dropped when the transaction ends. */
    pqbi_carrier *const carrier =
        plan->session->may_revert == PQBI_CHANGE_NONE ? pqbi_next_carrier(plan) : NULL;

    if (carrier == NULL || carrier->failing.pauses || carrier->is_known)
        return NULL;
    for (size_t n = 0; n < ties->reference_count; n++)
        if (pqbi_source_of(all, ties, n)->carriage.epoch != 0 &&
            pqbi_may_take(carrier, all->items[ties->first_reference + n].value))
            return carrier;
    return NULL;
}

static void ask_for_key(pqbi_plan *plan, const pqbi_carrier *carrier)
{
    static const Oid types[] = {PQBI_OID_TEXT, PQBI_OID_TEXT_ARRAY};
    pqbi_buffer *const text = &plan->planner->carried.text;

    pqbi_buffer_reset(text);
    pqbi_write_target(text, carrier);
    const size_t name = text->length;
    pqbi_buffer_append(text, "", 1);
    pqbi_write_fixed_columns(text, carrier);
    if (text->failed)
        return;

    const char *const values[] = {name > 0 ? text->bytes : NULL, text->bytes + name + 1};
    const int lengths[] = {(int)name, (int)(text->length - name - 1)};
    pqbi_send_cached(plan, (pqbi_request){pqbi_key_sql, 2, types, values, lengths, NULL, 0},
                     pqbi_for_next(plan, PQBI_FOR_CONVERSIONS, plan->session->carriers.generation),
                     PQBI_REUSE_IF_SEEN);
}

/* If it does not parse, the statement would have failed in the same way. */
void pqbi_learn(pqbi_plan *plan, const pqbi_ties *ties)
{
    pqbi_carrier *const carrier = pqbi_learner(plan, ties);
    if (carrier == NULL || carrier->described_by == plan->sequence)
        return;

    const pqbi_form *const form = &carrier->form;
    carrier->described_by = plan->sequence;
    pqbi_expect_fallback(plan);
    pqbi_keep_on_primary(plan);
    pqbi_send_described(
        plan, (pqbi_request){form->sql, (int)form->value_count, .types = form->types},
        pqbi_for_next(plan, PQBI_FOR_PARAMETERS, plan->session->carriers.generation));
    ask_for_key(plan, carrier);
}
