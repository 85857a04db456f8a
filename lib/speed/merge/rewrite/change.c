/* An UPDATE or a DELETE becomes a join of the run with its table. */
#include "speed/merge/rewrite/writer.h"

/* The position, or an error if it is less than that of the row before. No SQL can force a plan. */
/* clang-format off */
#define POSITION_IN_TURN                                                                           \
    PQBI_TEXT_TO_INT4("pg_catalog.set_config('pqbatch.position', CASE WHEN "                       \
                      PQBI_READ_POSITION " OPERATOR(pg_catalog.<=) " PQBI_OWN_POSITION             \
                      " THEN " PQBI_INT4_TO_TEXT(PQBI_OWN_POSITION)                                \
                      " ELSE '" PQBI_GAVE_UP "its plan takes rows out of turn' END, true)")

/* The transaction in a row's xmax. That lacks the epoch, which the snapshot's ids have. */
#define LAST_WRITER                                                                                \
    "pg_catalog.int84mi(pg_catalog.int84pl("                                                       \
    "pg_catalog.txid_snapshot_xmin(pg_catalog.txid_current_snapshot()), "                          \
    "pg_catalog.age(pg_catalog.xid(pg_catalog.pg_snapshot_xmin(pg_catalog.pg_current_snapshot()))))," \
    " pg_catalog.age(@alias.xmax))"

/* clang-format on */

/*
 * With no wait of ours, another transaction can change rows and commit after the snapshot was
 * taken. Single statements would have found the new versions, so the chunk fails at the first such
 * row. If no lock timeout can be set, it also fails at a row that another transaction still holds.
 */
static void put_row_is_current(const pqbi_writer *w)
{
    const bool is_vouched_for = w->recipe->is_vouched_for;

    pqbi_put(w, " AND CASE WHEN pg_catalog.xideq(@alias.xmax, '0') OR "
                "pg_catalog.txid_visible_in_snapshot(" LAST_WRITER
                ", pg_catalog.txid_current_snapshot()) THEN true");
    if (is_vouched_for)
        pqbi_put(w,
                 " WHEN pg_catalog.int8eq(" LAST_WRITER ", pg_catalog.txid_current()) THEN true");
    pqbi_put(w,
             " ELSE " PQBI_TO_INT4 "CASE WHEN pg_catalog.%s(pg_catalog.txid_status(" LAST_WRITER
             "), '%s') THEN '" PQBI_ROW_CHANGED "' END)) IS NULL END",
             is_vouched_for ? "textne" : "texteq", is_vouched_for ? "aborted" : "committed");
}

/* Values are compared by their bytes, as a foreign key compares them to see whether it must act. */
static void put_pin(const pqbi_writer *w, const pqbi_column *column)
{
    pqbi_put(
        w, " AND " PQBI_TO_INT4 "CASE WHEN pg_catalog.record_image_eq(ROW(" PQBI_COLUMN "), ROW((",
        column->name);
    pqbi_put_span(w, column->assigned);
    pqbi_put(w, ")::%s)) THEN '0' ELSE '" PQBI_GAVE_UP "a key changes' END)) IS NOT NULL",
             pqbi_find_type(w->facts, column->type)->name);
}

/*
 * Two conditions that always hold keep the planner from starting with another index than the key's,
 * such as a policy's. Without one that no index serves, it may count the lookup by key twice. And
 * one that looks costly, though its second half never runs, has it fetch as few rows as it can.
 */
static void put_preference_for_key(const pqbi_writer *w)
{
    pqbi_put(w, " AND (" PQBI_OWN_POSITION " IS NOT NULL OR @alias.xmax IS NULL)");
    if (w->recipe->in_order && !pqbi_target(w->facts)->is_partitioned)
        pqbi_put(w,
                 " AND (pg_catalog.xideq(@alias.xmax, @alias.xmax) OR (SELECT pg_catalog.count(*)"
                 " FROM pg_catalog.generate_series(0, pg_catalog.age(@alias.xmax)) " PQBI_OWN(
                     "g") ") IS NULL)");
}

void pqbi_rewrite_change(const pqbi_facts *facts, pqbi_recipe *recipe)
{
    pqbi_writer w = pqbi_writer_to(&recipe->sql, facts, recipe);
    const bool checks_at_join = recipe->in_order && recipe->may_skip_rows;

    recipe->numbered = recipe->returns_positions = recipe->disables_seqscan = true;
    pqbi_put(&w, "@change @outer_run WHERE (@condition)");
    put_row_is_current(&w);
    put_preference_for_key(&w);
    for (size_t i = 0; i < recipe->pin_count; i++)
        put_pin(&w, recipe->pins[i]);
    /* A row that a trigger passes over never reaches RETURNING, so the join must see its turn. */
    if (checks_at_join)
        pqbi_put(&w, " AND CASE WHEN pg_catalog.age(@alias.xmax) IS NOT NULL THEN " POSITION_IN_TURN
                     " END IS NOT NULL");
    pqbi_put(&w, " RETURNING @items%s AS " PQBI_POSITION,
             recipe->in_order && !checks_at_join ? POSITION_IN_TURN : PQBI_OWN_POSITION);
    w.sql = &recipe->summed_sql;
    if (recipe->may_sum)
        pqbi_put_summed_update(&w);
}
