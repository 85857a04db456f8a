/*
 * Every way in which the subject may differ from its twin. Each needs its cause to show in the
 * twin's catalog. t/lib/PQBatch/Differential.pm caps how often each is used.
 */
#include "game.h"

#include <string.h>

static bool excuse(const char *name, bool applies)
{
    if (applies)
        tally(test_format("excused_%s", name), 1);
    return applies;
}

static bool catalog_has(const game *g, const char *rows)
{
    return *ask_catalog(&g->twin, test_format("SELECT EXISTS (SELECT FROM %s)", rows)) == 't';
}

/* ---- Serial values ---- */

void excuse_gaps(game *g)
{
    const char *const sql = "SELECT pg_sequence_last_value(seqrelid) FROM pg_sequence ORDER BY "
                            "seqrelid::regclass::text";

    g->serials.gaps[g->episodes] =
        excuse("gaps", strcmp(ask_catalog(&g->subject, sql), ask_catalog(&g->twin, sql)) != 0);
}

static bool is_update(const statement *one)
{
    return one->writes != NULL && strstr(one->sql, "UPDATE t") != NULL;
}

static bool draws_for_each_row(const game *g, const statement *update)
{
    return strstr(update->sql, "sn = DEFAULT") != NULL ||
           catalog_has(g, test_format("pg_trigger JOIN pg_proc p ON p.oid = tgfoid WHERE tgrelid ="
                                      " '%s'::regclass AND prosrc ~ 'nextval|INTO audit'",
                                      update->writes));
}

bool excuse_order_of_draws(game *g, const job *work, const report *twin)
{
    bool *const gaps = &g->serials.gaps[g->episodes];

    for (size_t i = 0; i < work->count && !*gaps; i++) {
        const statement *const one = &work->statements[i];
        if (is_update(one) && twin->answers[i].affected > 1 && draws_for_each_row(g, one))
            return *gaps = excuse("order_of_draws", true);
    }
    return false;
}

/* ---- An error on one side ---- */

/* The first statement whose errors differ. */
typedef struct {
    const game *g;
    const job *work;
    const statement *one;
    const answer *ours, *theirs;
    size_t later; /* how many follow it */
} parting;

static bool failed_with(const answer *got, const char *sqlstate)
{
    const char *const found = PQresultErrorField(got->result, PG_DIAG_SQLSTATE);
    return found != NULL && strcmp(found, sqlstate) == 0;
}

/* A stale statement cannot be sent again once later work has overtaken it. */
static bool was_overtaken(const parting *p)
{
    bool overtaken = p->work->overlaps;

    for (size_t n = 1; n <= p->later; n++)
        overtaken |= (p->work->flags & PQB_INDEPENDENT) && p->ours[n].outcome != PQB_SKIPPED;
    return overtaken && p->g->columns_changed &&
           (failed_with(p->ours, "0A000") || failed_with(p->ours, "42804") ||
            failed_with(p->ours, "42883"));
}

/* The server checks syntax before it refuses a statement, but the library's may be refused first.
 */
static bool hid_syntax_error(const parting *p)
{
    return p->one == p->work->statements && failed_with(p->ours, "25P02") &&
           failed_with(p->theirs, "42601");
}

/* The server reads a prepared statement's values before it finds that a new rule forbids it. */
static bool had_bad_value_too(const parting *p)
{
    return failed_with(p->theirs, "0A000") &&
           (failed_with(p->ours, "22P02") || failed_with(p->ours, "22003")) &&
           catalog_has(p->g, "pg_rewrite WHERE rulename = 'instead'");
}

/* A generic plan does not look at the values of an UPDATE that finds no row. */
static bool never_assigned(const parting *p)
{
    return failed_with(p->theirs, "22001") && is_update(p->one) && p->ours->affected == 0 &&
           catalog_has(p->g,
                       test_format("pg_attribute WHERE attrelid = '%s'::regclass"
                                   " AND atttypmod > 0 AND strpos('%s', attname || ' = $') > 0",
                                   p->one->writes, p->one->sql));
}

/* The tables whose rows decide whether the broken key holds, and those that cascade to them. */
static const char *tables_of_key(const parting *p)
{
    const char *const key = PQresultErrorField(p->theirs->result, PG_DIAG_CONSTRAINT_NAME);

    return ask_catalog(
        &p->g->twin,
        test_format("WITH RECURSIVE bearing (id) AS ("
                    " SELECT unnest(ARRAY[conrelid, confrelid]) FROM pg_constraint"
                    "  WHERE contype = 'f' AND conname = '%s'"
                    " UNION SELECT indrelid FROM pg_index"
                    "  WHERE indisunique AND indexrelid = to_regclass('%s')"
                    " UNION SELECT confrelid FROM pg_constraint, bearing"
                    "  WHERE conrelid = coalesce(pg_partition_root(id), id)"
                    "  AND ARRAY[confdeltype, confupdtype] && '{c,n}')"
                    "SELECT coalesce(pg_partition_root(id), id::regclass) FROM bearing",
                    key, key));
}

/* Regrouping may miss a broken key, but only if a later statement of the job can mend it. */
static bool broke_key_in_passing(const parting *p)
{
    if (!(p->work->flags & PQB_REGROUP) || p->ours->outcome == PQB_FAILED ||
        !(failed_with(p->theirs, "23503") || failed_with(p->theirs, "23505") ||
          failed_with(p->theirs, "23001")))
        return false;

    const char *const tables = tables_of_key(p);
    for (size_t n = 1; n <= p->later; n++)
        if (p->one[n].writes != NULL && p->ours[n].affected > 0 && strstr(tables, p->one[n].writes))
            return true;
    return false;
}

bool excuse_error(const game *g, const job *work, const report *subject, const report *twin,
                  bool behind_failure)
{
    const size_t i = first_differing_error(work, subject, twin, &g->serials);

    if (i == work->count)
        return false;

    const parting p = {g,
                       work,
                       &work->statements[i],
                       &subject->answers[i],
                       &twin->answers[i],
                       work->count - i - 1};
    return excuse("overtaken", was_overtaken(&p)) ||
           excuse("hidden_syntax_error", behind_failure && hid_syntax_error(&p)) ||
           excuse("bad_value_too", had_bad_value_too(&p)) ||
           excuse("never_assigned", never_assigned(&p)) ||
           excuse("key_in_passing", broke_key_in_passing(&p));
}

static bool broke_deferred_key(const game *g, const answer *got)
{
    return failed_with(got, "23503") &&
           catalog_has(g, test_format("pg_constraint WHERE condeferred AND conname = '%s'",
                                      PQresultErrorField(got->result, PG_DIAG_CONSTRAINT_NAME)));
}

/* Deferred checks run in the order of writing, and the first to fail is named. */
bool excuse_first_violation(const game *g, const answer *subject, const answer *twin)
{
    return excuse("first_violation", broke_deferred_key(g, subject) && broke_deferred_key(g, twin));
}

/* ---- A second attempt ---- */

/*
 * A merged statement gives up if it writes a row before its parent, which an upsert or a deferred
 * key allows; and if a trigger gives two upserts one key.
 */
static bool may_give_up(const game *g, const statement *insert)
{
    const bool upserts = strstr(insert->sql, "DO UPDATE") != NULL;

    return catalog_has(g, test_format("pg_constraint WHERE conrelid = '%s'::regclass"
                                      " AND confrelid = conrelid AND %s",
                                      insert->writes, upserts ? "true" : "condeferred")) ||
           (upserts &&
            catalog_has(g, test_format("pg_trigger JOIN pg_proc p ON p.oid = tgfoid WHERE tgrelid ="
                                       " '%s'::regclass AND prosrc ~ 'NEW.k :='",
                                       insert->writes)));
}

/* A regrouped update may pass another that gives up the unique value which it needs. */
static bool may_take_value_early(const game *g, const job *work)
{
    for (size_t i = 0; (work->flags & PQB_REGROUP) && i < work->count; i++)
        if (is_update(&work->statements[i]) &&
            catalog_has(g, test_format("pg_index WHERE indrelid = '%s'::regclass"
                                       " AND indisunique AND NOT indisprimary",
                                       work->statements[i].writes)))
            return true;
    return false;
}

bool excuse_resend(const game *g, const job *work)
{
    for (size_t i = 0; i < work->count; i++) {
        const statement *const one = &work->statements[i];
        if (one->writes != NULL && strstr(one->sql, "INSERT") != NULL && may_give_up(g, one))
            return excuse("gave_up", true);
    }
    return excuse("stale_guard", g->catalog_changed) ||
           excuse("value_taken_early", may_take_value_early(g, work));
}
