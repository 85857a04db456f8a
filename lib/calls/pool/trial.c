/*
 * A caller who is refused undoes all the work of a shared transaction. Where that keeps happening,
 * a trial goes first: a shared transaction of only the statements that tend to fail, which is
 * always rolled back. It only sorts the callers. Each still gets its answer from a whole run.
 */
#include "calls/pool/pool.h"
#include "catalog/passing.h"

enum {
    /* Each shared transaction takes 1 off, a trial too. So they end when few would fail. */
    RISK_OF_A_FAILURE = 6,
    LEAST_RISK = 2 * RISK_OF_A_FAILURE,
    MOST_RISK = 4 * RISK_OF_A_FAILURE,
    DOUBT_OF_A_SUCCESS = 4 * RISK_OF_A_FAILURE,
    MOST_DOUBT = 16 * DOUBT_OF_A_SUCCESS,
    /* A shorter transaction costs little more than its trial. */
    LEAST_IN_TRIAL = 16
};

/*
 * A trial leaves out what may have saved a caller, such as another's credit. One who is blamed and
 * then succeeds has paid for a commit of its own, so that counts against trials.
 */
void pqbi_note_risk(const pqb_pool *pool, const pqbi_send_member *member)
{
    const pqb_batch *const batch = member->batch;
    const bool was_wronged = batch->status == PQB_OK && member->sharing.why == PQBI_WHY_POOL_UNDONE;
    pqbi_pool_record *record = batch->status == PQB_E_STATEMENT && batch->error_index < batch->count
                                   ? pqbi_record_at(pool, member, batch->error_index)
                                   : NULL;

    if (record != NULL && record->risk < MOST_RISK)
        record->risk += RISK_OF_A_FAILURE;
    for (size_t i = 0; was_wronged && i < batch->count; i++) {
        record = pqbi_record_at(pool, member, i);
        if (record != NULL && record->risk > -MOST_DOUBT)
            record->risk -= DOUBT_OF_A_SUCCESS;
    }
}

/* Its last risky statement; with all before it, if one of those may bear on it or is risky too. */
static void choose_statements(const pqb_pool *pool, pqbi_send_member *member)
{
    const size_t start = member->from;

    while (member->to > start && pqbi_record_at(pool, member, member->to - 1)->risk < LEAST_RISK)
        member->to--;
    if (member->to == start || member->batch->references.count > 0)
        return;

    const pqbi_footprint *const risky =
        pqbi_record_at(pool, member, member->to - 1)->inquiry.facts.footprint;
    for (size_t i = start; i < member->to - 1; i++) {
        const pqbi_pool_record *const earlier = pqbi_record_at(pool, member, i);
        if (earlier->risk >= LEAST_RISK ||
            pqbi_judge_passing(earlier->inquiry.facts.footprint, risky).rule != PQBI_PASSES)
            return;
    }
    member->from = member->to - 1;
}

static void choose_all(pqbi_send_member *member)
{
    member->from = member->request->tenant.statements;
    member->to = member->batch->count;
}

void pqbi_consider_trial(pqbi_connection *connection)
{
    pqbi_pool_send *const send = &connection->send;
    size_t tried = 0;
    size_t spared = 0;
    bool is_risky = false;

    for (size_t n = 0; n < send->guard_count; n++)
        is_risky |= connection->guards[n].record->risk >= LEAST_RISK;
    /* Those who go again have had their trial. */
    if (!is_risky || send->members[0].request->sends > 1)
        return;

    for (pqbi_send_member *member = send->members; member < send->members + send->count; member++) {
        if (!pqbi_shares(member))
            continue;
        const size_t whole = member->to - member->from;
        choose_statements(connection->pool, member);
        tried += member->to - member->from;
        spared += whole - (member->to - member->from);
    }
    const int64_t least = pqb_option_value(connection->conn, PQB_OPT_MERGE_LEAST);
    send->is_trial = tried >= (size_t)(least > 0 ? least : LEAST_IN_TRIAL) && spared >= tried;
    for (size_t n = 0; !send->is_trial && n < send->count; n++)
        choose_all(&send->members[n]);
}
